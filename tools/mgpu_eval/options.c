#include "tools/mgpu_eval/options.h"

#include "tools/common/data.h"
#include "tools/common/program.h"

/* clang-format off */
#define OPTION(...) FLAG_OF(eval_options, __VA_ARGS__)

static const flag flags[] = {
    FLAG_HEADING_OF("Checkpoints"),
    OPTION(TEXT, model_dir, "PATH", "a model folder, for its best checkpoint if the run "
           "validates, else its newest; or one checkpoint: ours, a TensorFlow prefix or SavedModel, or PyTorch's as safetensors",
           .synonym = "checkpoint"),
    OPTION(SWITCH, watch, NULL, "go on to score each new checkpoint, until the run has finished"),
    OPTION(REAL, timeout, "S", "stop watching after S seconds without a new one (never)"),

    FLAG_HEADING_OF("Data"),
    OPTION(TEXT, data, "NAME|PATH", "as for mgpu_train; its test set is scored (the run's, else "
           "fashion-mnist)", .synonym = "dataset"),
    OPTION(TEXT, test_data, "NAME|PATH",
           "the test set (the one beside the data; else the tenth that training held out, or all "
           "of other data)"),
    OPTION(TEXT, input_columns, "A,B,...", "what stands for the model's inputs, in their order (the "
           "checkpoint's)", .synonym = "features"),
    OPTION(TEXT, label_column, "A,B,...", "NetCDF variables, or a table's names or numbers from 1 (the "
           "checkpoint's; else label, else the last)", .synonym = "target"),
    OPTION(TEXT, feature_dims, "A,B,...", "the dimensions of NetCDF variables that make columns (the "
           "checkpoint's)", .may_be_empty = true),
    OPTION(TEXT, ignore_columns, "A,B,...", "columns that are no inputs, where there are no names "
           "to match (none)", .may_be_empty = true),
    MISSING_FLAGS_OF(eval_options, "drop the rows", " (as in training)", FLAG_FREE),
    OPTION(CHOICE, task, "TASK", "what the model does (the checkpoint's, else as the shapes show)",
           .choices = task_choices),
    OPTION(REAL, input_scale, "X", "multiplies the inputs (the checkpoint's; else 1/255 for bytes, "
           "else 1)", .above_min = true),
    OPTION(INTEGER, test_sample_size, "N", "test on N rows, drawn by the seed (all)", .min = 1),
    OPTION(INTEGER, seed, "N", "picks the sample and the held-out tenth (the checkpoint's, else 0)"),

    FOREIGN_FLAGS,
    OPTION(CHOICE, loss, "NAME", "to report (the checkpoint's; else cross_ent, or mse to regress)",
           .choices = loss_choices),

    DEVICE_FLAGS,
    OPTION(INTEGER, test_batch_size, "N", "rows a pass", .fallback = "1024", .min = 1),

    FLAG_HEADING_OF("Reports"),
    OPTION(TEXT, report, "FILE.html", "write a page with the learning curves, and each output's parity "
           "plot and errors, or a confusion matrix"),
    OPTION(SWITCH, each_output, NULL, "print the scores of every output, however many (the worst)"),
    OPTION(TEXT, log_dir, "DIR", "for TensorBoard's events; empty: none (eval/ in a model folder of mgpu's)",
           .may_be_empty = true),
    PR_THRESHOLDS_OF(eval_options),
    OPTION(SWITCH, quiet, NULL, "print only the scores, warnings and errors"),
    OPTION(ACTION, help, NULL, "show this, and exit"),
    OPTION(ACTION, version, NULL, "show the version, and exit"),
};
/* clang-format on */

static const flag_table table = {flags, sizeof flags / sizeof *flags};

static const program_usage usage = {
    "usage: mgpu_eval --model-dir PATH [OPTION]...\n"
    "\n"
    "Scores a checkpoint on a test set: once, or as a run writes them.\n",

    "Examples:\n"
    "  Follow a run from another node, and give up after an idle hour:\n"
    "    mgpu_eval --model-dir runs/first --watch --timeout 3600\n"
    "  Scores and plots, for a browser:\n"
    "    mgpu_eval --model-dir runs/first --report first.html\n"
    "  A model from PyTorch:\n"
    "    mgpu_eval --model-dir model.safetensors --activation relu --data fashion-mnist\n"
    "\n"
    "Exit status: 0 finished, 1 failed, 2 bad usage or input, 75 stopped by a signal.\n"};

mgpu_status eval_options_parse(console *c, int argc, char *const *argv, eval_options *o) {
    MGPU_TRY(flags_parse(table, argc, argv, o));
    c->quiet = o->quiet.integer;
    o->answered = o->help.integer || o->version.integer;
    if (o->answered)
        return program_answer(c, o->help.integer, table, usage);
    MGPU_REQUIRE(o->model_dir.set, "--model-dir is missing; give a model folder, or a checkpoint");
    MGPU_TRY(pr_thresholds_check(&o->pr_thresholds));
    MGPU_REQUIRE(o->watch.integer || !o->timeout.set,
                 "--timeout %s has no effect without --watch; add that, or drop it",
                 o->timeout.text);
    return MGPU_OK;
}
