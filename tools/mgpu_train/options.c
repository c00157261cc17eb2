#include "tools/mgpu_train/options.h"

#include "host/core/error.h"
#include "host/core/limits.h"
#include "mgpu/model.h"
#include "tools/common/data.h"
#include "tools/common/inference.h"

static const flag_choice optimizers[] = {
    {"sgd", MGPU_OPTIMIZER_SGD},     {"momentum", MGPU_OPTIMIZER_MOMENTUM},
    {"adam", MGPU_OPTIMIZER_ADAM},   {"adam_tf1", MGPU_OPTIMIZER_ADAM_TF1},
    {"adamw", MGPU_OPTIMIZER_ADAMW}, {NULL, 0}};

static const flag_choice schedules[] = {
    {"constant", MGPU_SCHEDULE_CONSTANT}, {"step", MGPU_SCHEDULE_STEP},
    {"cosine", MGPU_SCHEDULE_COSINE},     {"linear", MGPU_SCHEDULE_LINEAR},
    {"plateau", SCHEDULE_PLATEAU},        {NULL, 0}};

static const flag_choice hold_outs[] = {
    {"random", HOLD_OUT_RANDOM}, {"last", HOLD_OUT_LAST}, {NULL, 0}};

static const flag_choice standardizings[] = {{"true", MGPU_STANDARDIZE_ALL},
                                             {"false", MGPU_STANDARDIZE_NONE},
                                             {"targets", MGPU_STANDARDIZE_TARGETS},
                                             {NULL, 0}};

/* clang-format off */
#define OPTION(...) FLAG_OF(train_options, __VA_ARGS__)
#define TUNABLE(...) OPTION(__VA_ARGS__, .role = FLAG_TUNABLE)
#define FIXED(...) OPTION(__VA_ARGS__, .role = FLAG_FIXED)

static const flag flags[] = {
    FLAG_HEADING_OF("Data"),
    OPTION(TEXT, data, "NAME|PATH", "fashion-mnist, mnist, a CSV, NetCDF, HDF5 or .npz file, a folder "
           "of .npy or IDX files, or the inputs in one; a quoted pattern joins several",
           .fallback = "fashion-mnist", .synonym = "dataset"),
    TUNABLE(TEXT, test_data, "NAME|PATH",
            "the test set (the one beside the data, else a held-out tenth)"),
    FIXED(TEXT, input_columns, "A,B,...", "the inputs, in this order: NetCDF variables, or "
          "a table's columns (all but the labels)", .synonym = "features"),
    FIXED(TEXT, label_column, "A,B,...", "a NetCDF variable, or a table's column by name or number "
          "from 1; several to regress on (the column called label, else the last)", .synonym = "target"),
    FIXED(TEXT, feature_dims, "A,B,...", "the dimensions of NetCDF variables that make columns; the "
          "others make rows (none)", .may_be_empty = true),
    FIXED(TEXT, ignore_columns, "A,B,...", "columns that are neither inputs nor labels (none)",
          .may_be_empty = true),
    MISSING_FLAGS_OF(train_options, "drop the rows", "", FLAG_FIXED),
    FIXED(CHOICE, task, "TASK", "what to learn (from the labels)", .choices = task_choices),
    FIXED(REAL, input_scale, "X", "multiplies the inputs (1/255 for bytes, else 1)",
          .above_min = true),
    FIXED(SWITCH, standardize, NULL, "give the inputs, and a regression's targets, a mean of 0 and a "
          "deviation of 1 (true for tables and regressions, but pixels stay as they are; as in the "
          "checkpoint, when starting from one)", .synonym = "normalize", .choices = standardizings),
    FIXED(INTEGER, train_sample_size, "N", "train on N rows, drawn by the seed (all)", .min = 1),
    TUNABLE(INTEGER, test_sample_size, "N", "test on N rows, drawn by the seed (all)", .min = 1),
    FIXED(SWITCH, no_shuffle, NULL, "take the rows in the same order each epoch"),
    OPTION(SWITCH, channels_last, NULL, "confirm that, for images whose shape suggests channels first"),

    FLAG_HEADING_OF("Model"),
    FIXED(TEXT, layers, "N,N,...", "the hidden layers' widths, or none. A layer may name its activation, as "
          "128:sin, or be res(128,128), norm or fourier32. For images they may follow "
          "convolutions and max pooling, as in conv32k3,pool2,conv64k5s2v,pool3s2,128: filters, "
          "kernel size, stride, and v for no padding. Also an activation for one layer, residual "
          "blocks, norms and Fourier features, as in fourier32,128:sin,res(128,128),norm. Without it, a "
          "warm start from ONNX, Keras or a checkpoint of such layers takes that network",
          .fallback = "64", .synonym = "hidden-sizes", .may_be_empty = true),
    FIXED(CHOICE, activation, "NAME", "after each hidden layer",
          .fallback = "relu", .choices = activation_choices),
    FIXED(CHOICE, output_activation, "NAME", "after the last layer",
          .fallback = "none", .choices = activation_choices),
    FIXED(REAL, leaky_slope, "X", "of leaky_relu below 0", .fallback = "0.01", .max = 1),
    FIXED(REAL, dropout_keep_prob, "P", "the share of hidden units that training keeps",
          .fallback = "1", .above_min = true, .max = 1),
    FIXED(INTEGER, members, "N", "train an ensemble of so many networks on the same batches, each "
          "from initial weights of its own", .fallback = "1", .min = 1, .max = MGPU_MAX_MEMBERS),
    FIXED(CHOICE, loss, "NAME", "with classes, mse compares the softmax with the one-hot label "
          "(cross_ent; mse to regress)", .choices = loss_choices),
    FIXED(REAL, huber_delta, "X", "the error at which huber turns from quadratic to linear",
          .fallback = "1", .above_min = true),
    FIXED(REAL, derivative_weight, "X", "the loss gains X times the mean squared error of the "
          "derivatives that NumPy data has as dydx_train; 0: ignore them (1 if it has them)",
          .max = 1e30),
    FIXED(TEXT, scope, "NAME", "a prefix for the parameters' names (none)",
          .fallback = "", .may_be_empty = true),
    TUNABLE(CHOICE, precision, "NAME", "of the GEMMs; tf32 needs a GPU; on a GPU both need sm_80",
            .fallback = "fp32", .choices = precision_choices),

    FLAG_HEADING_OF("Training"),
    FIXED(CHOICE, optimizer, "NAME", "", .fallback = "adam", .choices = optimizers),
    TUNABLE(REAL, lr, "X", "the learning rate", .fallback = "0.001", .synonym = "learning-rate"),
    TUNABLE(REAL, momentum, "X", "for the optimizer momentum",
            .fallback = "0.9", .max = 1, .below_max = true),
    FIXED(REAL, beta1, "X", "Adam's decay of the mean gradient",
          .fallback = "0.9", .max = 1, .below_max = true),
    FIXED(REAL, beta2, "X", "Adam's decay of the mean squared gradient",
          .fallback = "0.999", .max = 1, .below_max = true),
    TUNABLE(REAL, eps, "X", "added to Adam's denominator",
            .fallback = "1e-8", .synonym = "epsilon", .above_min = true),
    TUNABLE(REAL, weight_decay, "X", "for the optimizer adamw", .fallback = "0.01"),
    TUNABLE(REAL, clip_norm, "X", "scale a larger gradient down to this global norm; 0: never",
            .fallback = "0", .synonym = "max-grad-norm"),
    TUNABLE(CHOICE, lr_schedule, "NAME", "how the rate falls", .fallback = "constant",
            .choices = schedules),
    TUNABLE(INTEGER, warmup_steps, "N", "over which the rate first rises to --lr", .fallback = "0"),
    TUNABLE(INTEGER, decay_steps, "N", "step: between two falls; cosine, linear: the step at which "
            "the rate reaches --final-lr (the run's last)", .min = 1),
    TUNABLE(REAL, decay_factor, "X", "multiplies the rate at each fall of step or plateau",
            .fallback = "0.1", .max = 1),
    TUNABLE(REAL, final_lr, "X", "where cosine, linear and plateau end", .fallback = "0"),
    FIXED(INTEGER, batch_size, "N", "rows a step, of all the ranks together", .fallback = "64", .min = 1),
    OPTION(INTEGER, test_batch_size, "N", "rows a pass when evaluating",
           .fallback = "1024", .min = 1),
    OPTION(INTEGER, epochs, "N", "passes over the training set; with --patience, 1000 unless given", .fallback = "5"),
    OPTION(INTEGER, steps, "N", "updates in all, across restarts, in place of --epochs"),
    FIXED(INTEGER, seed, "N|random", "for weights, samples, order and dropout",
          .fallback = "0", .word = "random"),

    FLAG_HEADING_OF("Validation, which picks the best checkpoint"),
    FIXED(REAL, validation_fraction, "X", "set this share of the rows apart to validate on (none; "
          "0.1 with --patience or --lr-schedule plateau)",
          .synonym = "validation-split", .above_min = true, .max = 1, .below_max = true),
    OPTION(TEXT, validation_data, "NAME|PATH", "validate on this instead, given as for --test-data",
           .synonym = "val-data"),
    FIXED(CHOICE, hold_out, "HOW", "the rows to set apart for validation and testing: picked by the "
          "seed, or the last, as a time series needs", .fallback = "random", .choices = hold_outs),
    FIXED(INTEGER, hold_out_gap, "N", "with last, leave N rows unused before each of those sets",
          .fallback = "0"),
    TUNABLE(INTEGER, validation_steps, "N", "validate every N steps (each epoch)", .min = 1),
    TUNABLE(INTEGER, patience, "N", "finish after N validations without improvement (never)",
            .min = 1, .synonym = "early-stopping"),
    TUNABLE(INTEGER, plateau_patience, "N", "for the schedule plateau: the rate falls after N "
            "validations without improvement", .fallback = "3", .min = 1),
    TUNABLE(REAL, min_improvement, "X", "the fraction by which the loss must fall to count as one",
            .fallback = "0", .synonym = "min-delta", .max = 1, .below_max = true),

    FLAG_HEADING_OF("Devices"),
    OPTION(TEXT, devices, "NAME,...", "cpu, gpu, gpu:N, a list of GPUs, all, or auto: a GPU if there "
           "is one; under mpirun or srun, one for each rank",
           .fallback = "auto", .synonym = "gpu"),
    OPTION(SWITCH, allow_soft_placement, NULL, "fall back when the named GPU is missing"),
    OPTION(SWITCH, log_device_placement, NULL, "say where each parameter and layer lands"),
    OPTION(INTEGER, threads, "N", "CPU threads; 0: OMP_NUM_THREADS, else the usable cores",
           .fallback = "0", .max = 1024),
    OPTION(INTEGER, io_threads, "N", "threads that gather streamed rows; 0: as --threads, up to 8",
           .fallback = "0", .max = 1024),
    MEMORY_FLAGS_OF(train_options),
    OPTION(CHOICE, executor, "NAME", "how a step runs; auto picks by the shapes and the device",
           .fallback = "auto", .choices = executor_choices),
    OPTION(REAL, collective_timeout, "S", "give up after waiting S seconds for other ranks; 0: never",
           .fallback = "600"),
    OPTION(ACTION, list_devices, NULL, "list the devices, and exit"),
    OPTION(ACTION, dry_run, NULL, "print the plan and its memory, and exit"),

    FLAG_HEADING_OF("State"),
    OPTION(TEXT, model_dir, "DIR", "for checkpoints and run.json; a run that it holds is resumed "
           "(runs/<run name>)", .synonym = "output-dir"),
    OPTION(INTEGER, checkpoint_steps, "N", "save every N steps; 0: not by steps",
           .fallback = "0", .synonym = "save-checkpoints-steps"),
    OPTION(REAL, checkpoint_secs, "S", "save S seconds after the last checkpoint; 0: not by time",
           .fallback = "600", .synonym = "save-checkpoints-secs"),
    OPTION(INTEGER, keep_checkpoint_max, "N", "keep the newest N checkpoints; 0: all",
           .fallback = "5", .synonym = "max-to-keep"),
    OPTION(SWITCH, clear_model, NULL, "remove mgpu's files from the folder, and start afresh; a "
           "requeued Slurm job resumes all the same"),
    OPTION(TEXT, warm_start_from, "PATH", "take the first weights from a checkpoint or model folder: "
           "mgpu's, ONNX, Keras, TensorFlow's, or PyTorch's safetensors", .synonym = "init-checkpoint"),
    OPTION(TEXT, warm_start_exclude, "A,B,...", "scopes that keep their initial values (none)",
           .may_be_empty = true),
    OPTION(TEXT, var_map, "OURS=THEIRS,...", "names or scopes that match, or a file of such pairs",
           .may_be_empty = true),
    OPTION(SWITCH, ignore_missing_vars, NULL, "only warn of parameters that nothing matches"),
    OPTION(SWITCH, reshape_variables, NULL, "take weights of another shape but the same size"),
    LAYER_FLAGS_OF(train_options),
    OPTION(SWITCH, allow_other_function, NULL, "take layers that had another activation, input scale "
           "or standardising, or other names of columns or classes"),
    TUNABLE(TEXT, trainable_scopes, "A,B,...", "train only these, such as mlp/mlp_l1 (all)",
            .fallback = "", .may_be_empty = true),

    FLAG_HEADING_OF("Reports"),
    OPTION(TEXT, run_name, "NAME", "(the Slurm job and array task, else a new name)"),
    OPTION(INTEGER, log_steps, "N", "print the training loss every N steps; 0: no progress reports "
           "(a bar on a terminal, else a line every 10 s)"),
    OPTION(INTEGER, eval_steps, "N", "test every N steps; 0: after the last step only (each epoch)"),
    OPTION(INTEGER, summary_steps, "N", "write TensorBoard's summaries every N steps; 0: none",
           .fallback = "150", .synonym = "save-summary-steps"),
    OPTION(INTEGER, trace_steps, "N", "time each operation of the first step and of every Nth, for "
           "TensorBoard's graph; 0: none", .fallback = "0"),
    PR_THRESHOLDS_OF(train_options),
    OPTION(TEXT, commit, "ID", "for run.json (git's HEAD in the working folder)"),
    OPTION(TEXT, results_file, "FILE", "on finishing, add a line with the accuracy or R^2, the run name and "
           "the options"),
    OPTION(SWITCH, quiet, NULL, "print only warnings, errors, and what a --log option asks for"),

    FLAG_HEADING_OF("Other"),
    OPTION(TEXT, config, "FILE", "read options from a JSON object or a run.json; flags win"),
    OPTION(ACTION, help, NULL, "show this, and exit"),
    OPTION(ACTION, version, NULL, "show the version, and exit"),
};
/* clang-format on */

const flag_table options_table = {flags, sizeof flags / sizeof *flags};

const program_usage options_usage = {
    "usage: mgpu_train [OPTION]...\n"
    "\n"
    "Trains a dense network on GPUs or CPUs, and saves it as safetensors.\n"
    "The same command again resumes a run that was stopped or killed.\n",

    "Examples:\n"
    "  Train 784-64-10 on Fashion-MNIST for five epochs:\n"
    "    mgpu_train\n"
    "  A deeper network with dropout, on the second GPU:\n"
    "    mgpu_train --layers 256,128 --dropout-keep-prob 0.8 --devices gpu:1\n"
    "  Your own .npy or IDX files, into a folder that you name:\n"
    "    mgpu_train --data ~/scans --optimizer momentum --lr 0.01 --model-dir first\n"
    "  Carry that run on to ten epochs, at a lower rate:\n"
    "    mgpu_train --config first/run.json --model-dir first --epochs 10 --lr 0.001\n"
    "  Keep its first layer, and start the second afresh:\n"
    "    mgpu_train --warm-start-from first --warm-start-exclude mlp_l1\n"
    "  A regression on one column of a table:\n"
    "    mgpu_train --data runs.csv --label-column drag\n"
    "  A time series, until it stops improving:\n"
    "    mgpu_train --data runs.csv --hold-out last --patience 10\n"
    "  The loss at each of 20 steps:\n"
    "    mgpu_train --steps 20 --log-steps 1\n"
    "\n"
    "Exit status: 0 finished, 1 failed, 2 bad usage or input, 75 stopped by a signal\n"
    "with its checkpoint safe.\n"};

json_t *options_to_json(const train_options *options) {
    json_t *json = flags_to_json(options_table, options);
    json_object_del(json, "config"); /* its options are there in its place */
    return json;
}
