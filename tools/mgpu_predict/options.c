#include "tools/mgpu_predict/options.h"

#include "host/core/text.h"
#include "tools/common/data.h"
#include "tools/common/program.h"
#include "tools/datafiles/pattern.h"

static const flag_choice ensemble_choices[] = {
    {"mean", ENSEMBLE_MEAN}, {"spread", ENSEMBLE_SPREAD}, {"members", ENSEMBLE_MEMBERS}, {NULL, 0}};

/* clang-format off */
#define OPTION(...) FLAG_OF(predict_options, __VA_ARGS__)

static const flag flags[] = {
    FLAG_HEADING_OF("Files"),
    OPTION(TEXT, model, "PATH", "a model folder, for its newest checkpoint; or one checkpoint: "
           "ours, a TensorFlow prefix or SavedModel, or PyTorch's as safetensors",
           .synonym = "checkpoint"),
    OPTION(TEXT, input, "FILE", "CSV or TSV, NetCDF or HDF5, .npy, .npz or IDX, with a row for each sample; a quoted pattern joins several",
           .synonym = "data"),
    OPTION(TEXT, output, "FILE", "an .npy, .csv or .nc file, for each row's class or values"),
    OPTION(TEXT, jacobian, "FILE", "also write an .npy file of [rows, outputs, inputs], with the "
           "derivatives of each row's values, or of a classifier's logits (none)"),
    OPTION(SWITCH, logits, NULL, "write the network's outputs in place of the class"),
    OPTION(CHOICE, ensemble, "WHAT", "of an ensemble, the mean of its members' outputs, their "
           "standard deviation, or all of them", .fallback = "mean", .choices = ensemble_choices),
    OPTION(SWITCH, outside_bounds, NULL, "in place of predictions, write how many of each row's "
           "inputs lie outside those of training"),
    OPTION(REAL, bounds_margin, "X", "the fraction by which those bounds are widened on each side",
           .fallback = "0"),
    OPTION(TEXT, input_columns, "A,B,...", "what stands for the model's inputs, in their order (the "
           "checkpoint's)", .synonym = "features"),
    OPTION(TEXT, feature_dims, "A,B,...", "the dimensions of NetCDF variables that make columns (the "
           "checkpoint's)", .may_be_empty = true),
    OPTION(TEXT, ignore_columns, "A,B,...", "names or numbers of columns that are no inputs, "
           "where the model or the file has no names to match (none)", .may_be_empty = true),
    MISSING_FLAGS_OF(predict_options, "write NaN or no class for the rows", " (as in training)", FLAG_FREE),
    OPTION(REAL, input_scale, "X", "multiplies the inputs (the checkpoint's; else 1/255 for bytes, "
           "else 1)", .above_min = true),

    FOREIGN_FLAGS,
    OPTION(CHOICE, task, "TASK", "what the model does (the checkpoint's; else the outputs are "
           "written as they are)",
           .choices = task_choices),

    DEVICE_FLAGS,
    OPTION(INTEGER, batch_size, "N", "rows a pass", .fallback = "1024", .min = 1),

    FLAG_HEADING_OF("Other"),
    OPTION(SWITCH, quiet, NULL, "print only warnings and errors"),
    OPTION(ACTION, help, NULL, "show this, and exit"),
    OPTION(ACTION, version, NULL, "show the version, and exit"),
};
/* clang-format on */

static const flag_table table = {flags, sizeof flags / sizeof *flags};

static const program_usage usage = {
    "usage: mgpu_predict --model PATH --input FILE --output FILE [OPTION]...\n"
    "\n"
    "Writes a model's class, values or logits for each row of a file.\n",

    "Examples:\n"
    "  The name of each row's class, with the columns matched by name:\n"
    "    mgpu_predict --model runs/first --input new.csv --output classes.csv\n"
    "  The logits, for NumPy:\n"
    "    mgpu_predict --model runs/first --input x.npy --output logits.npy --logits\n"
    "\n"
    "Exit status: 0 finished, 1 failed, 2 bad usage or input.\n"};

static mgpu_status check_jacobian(const predict_options *o) {
    const char *path = o->jacobian.text;
    if (!o->jacobian.set)
        return MGPU_OK;
    MGPU_REQUIRE(mgpu_has_extension(path, ".npy"),
                 "--jacobian %s is written as a NumPy array; end its name in .npy", path);
    MGPU_REQUIRE(!mgpu_is_folder(path), "--jacobian %s is a folder; name a file", path);
    MGPU_REQUIRE(!mgpu_pattern_includes(o->input.text, path),
                 "--jacobian %s would replace the input; name another file", path);
    MGPU_REQUIRE(!mgpu_is_same_file(path, o->model.text),
                 "--jacobian %s would replace the model; name another file", path);
    MGPU_REQUIRE(o->ensemble.integer == ENSEMBLE_MEAN,
                 "--jacobian is that of an ensemble's mean, and cannot go with --ensemble %s; drop "
                 "one of them",
                 o->ensemble.text);
    return MGPU_OK;
}

mgpu_status predict_options_parse(console *c, int argc, char *const *argv, predict_options *o) {
    MGPU_TRY(flags_parse(table, argc, argv, o));
    c->quiet = o->quiet.integer;
    o->answered = o->help.integer || o->version.integer;
    if (o->answered)
        return program_answer(c, o->help.integer, table, usage);
    MGPU_REQUIRE(o->model.set, "--model is missing; give a model folder, or a checkpoint");
    MGPU_REQUIRE(o->input.set, "--input is missing; give a file of rows to predict for");
    MGPU_REQUIRE(o->output.set, "--output is missing; name an .npy, .csv or .nc file");
    MGPU_REQUIRE(o->outside_bounds.integer || !o->bounds_margin.given,
                 "--bounds-margin has no effect without --outside-bounds; add that, or drop it");
    MGPU_REQUIRE(
        !o->outside_bounds.integer ||
            (!o->logits.integer && !o->jacobian.set && o->ensemble.integer == ENSEMBLE_MEAN),
        "--outside-bounds writes no predictions, so it cannot go with --logits, --ensemble "
        "or --jacobian; run the command once for each");
    const char *output = o->output.text;
    MGPU_REQUIRE(mgpu_has_extension(output, ".npy") || mgpu_has_extension(output, ".csv") ||
                     mgpu_is_netcdf_name(output),
                 "--output %s does not say which format to write; end it in .npy, .csv or .nc",
                 output);
    MGPU_REQUIRE(!mgpu_is_folder(output), "--output %s is a folder; name a file", output);
    MGPU_REQUIRE(!mgpu_pattern_includes(o->input.text, output),
                 "--output %s would replace the input; name another file", output);
    MGPU_REQUIRE(!mgpu_is_same_file(output, o->model.text),
                 "--output %s would replace the model; name another file", output);
    return check_jacobian(o);
}
