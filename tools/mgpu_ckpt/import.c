#include <stdlib.h>
#include <unistd.h>

#include "host/tool_api/checkpoints.h"
#include "host/tool_api/runtime.h"
#include "tools/common/inference.h"
#include "tools/common/recorded.h"
#include "tools/datafiles/npy.h"
#include "tools/mgpu_ckpt/commands.h"
#include "tools/mgpu_ckpt/named_arrays.h"

typedef struct import_options {
    foreign_options foreign; /* its `activation` is a text here */
    flag_value input_scale, input_mean, input_deviation, output_mean, output_deviation;
    flag_value task, test_rows, test_tolerance, replace;
    flag_list files;
} import_options;

static const flag_choice tasks[] = {{"classify", MGPU_TASK_CLASSIFY}, {NULL, 0}};

/* clang-format off */
#define OPTION(...) FLAG_OF(import_options, __VA_ARGS__)

static const flag flags[] = {
    OPTION(OPERANDS, files, "IN", ""),
    OPTION(SWITCH, replace, NULL, "let OUT be a file that exists, unless that is an input"),
    OPTION(TEXT, test_rows, "FILE", "an .npz of inputs x and their expected outputs y, which are "
           "stored, and checked now and at every load"),
    OPTION(REAL, test_tolerance, "X", "of the largest expected output, in fp32 (1e-4)",
           .above_min = true, .max = 1),
    OPTION(CHOICE, task, "TASK", "record that the outputs are for classes", .choices = tasks),

    FLAG_HEADING_OF("Scalings that the file does not apply: an array in IN, an .npy file, or numbers"),
    OPTION(REAL, input_scale, "X", "multiplies the inputs first", .above_min = true),
    OPTION(TEXT, input_mean, "VALUES", "the network takes (input - mean) / deviation"),
    OPTION(TEXT, input_deviation, "VALUES", "", .synonym = "input-std"),
    OPTION(TEXT, output_mean, "VALUES", "the result is its output * deviation + mean"),
    OPTION(TEXT, output_deviation, "VALUES", "", .synonym = "output-std"),

    FLAG_HEADING_OF("What bare weights do not record"),
    FLAG_OF(foreign_options, TEXT, activation, "NAME,...", "after all the hidden layers, or one for "
            "each, as in tanh,sin=30,none; required, and asserts a plain chain with no skip "
            "connection"),
    FOREIGN_FLAGS_AFTER_ACTIVATION,
};
/* clang-format on */

typedef struct import {
    const import_options *options;
    const char *out;
    mgpu_import_file *files;
    int count;
    mgpu_source test_rows;
} import;

/* ---- Scalings ---- */

static mgpu_status read_numbers(const char *text, const char *path, mgpu_array *array) {
    *array = (mgpu_array){.type = MGPU_ELEMENT_F64, .rank = 1, .shape = {1}};
    for (const char *c = text; *c; c++)
        array->shape[0] += *c == ',';
    MGPU_TRY(mgpu_array_allocate(array, "a scaling"));
    double *values = array->data;
    const char *list = text;
    for (mgpu_text item; mgpu_next_item(&list, &item);) {
        char *end;
        *values++ = strtod(item.start, &end);
        MGPU_REQUIRE(item.length > 0 && end == item.start + item.length,
                     "'%.200s' is no array of %s, no .npy file and no list of numbers", text, path);
    }
    return MGPU_OK;
}

static mgpu_status read_values(const flag_value *option, const mgpu_source *source,
                               mgpu_array *array) {
    if (!option->set)
        return MGPU_OK;
    const mgpu_array *named = mgpu_tensors_find(&source->contents, option->text);
    if (!named)
        return mgpu_has_extension(option->text, ".npy")
                   ? mgpu_npy_read(option->text, NULL, array, NULL)
                   : read_numbers(option->text, source->path.text, array);
    MGPU_REQUIRE(mgpu_element_is_number(named->type) && mgpu_array_count(named) > 0,
                 "%s of %s holds no numbers", option->text, source->path.text);
    *array = *named;
    MGPU_TRY(mgpu_array_allocate(array, "a scaling"));
    memcpy(array->data, named->data, (size_t)mgpu_array_bytes(named));
    return MGPU_OK;
}

/* What is a scaling is no weight. */
static mgpu_status remove_array(const flag_value *option, mgpu_source *source) {
    for (int64_t i = 0; option->set && !source->provenance && i < source->contents.count; i++)
        if (strcmp(source->contents.tensors[i].name, option->text) == 0)
            return mgpu_tensors_remove(&source->contents, i);
    return MGPU_OK;
}

static mgpu_status read_file(const import_options *o, const char *path, mgpu_import_file *file) {
    mgpu_source *source = &file->source;
    mgpu_given_scaling *in = &file->scalings[MGPU_SIDE_INPUTS],
                       *out = &file->scalings[MGPU_SIDE_TARGETS];
    const struct {
        const flag_value *option;
        mgpu_array *array;
    } scalings[] = {{&o->input_mean, &in->mean},
                    {&o->input_deviation, &in->deviation},
                    {&o->output_mean, &out->mean},
                    {&o->output_deviation, &out->deviation}};
    MGPU_TRY(named_arrays_read(path, source));
    mgpu_layers_free(&source->layers);
    for (size_t i = 0; i < sizeof scalings / sizeof *scalings; i++)
        MGPU_TRY(read_values(scalings[i].option, source, scalings[i].array));
    for (size_t i = 0; i < sizeof scalings / sizeof *scalings; i++)
        MGPU_TRY(remove_array(scalings[i].option, source));
    return mgpu_layers_find(&source->contents, source->path.text, source->provenance != NULL,
                            LAYER_HINTS_IN(&o->foreign), &source->layers);
}

/* ---- The other options ---- */

/* Leaves `list` NULL if the text names one activation for all the layers. */
static mgpu_status read_activations(foreign_options *o, int hidden, const char **list) {
    *list = NULL;
    if (!o->activation.set)
        return MGPU_OK;
    const char *rest = o->activation.text;
    mgpu_text first = mgpu_text_of(""), name;
    (void)mgpu_next_item(&rest, &first);
    int count = 1;
    bool all_alike = true;
    for (; mgpu_next_item(&rest, &name); count++)
        all_alike &= mgpu_text_equal(name, first);
    mgpu_activation activation = MGPU_ACTIVATION_NONE;
    const bool is_known =
        mgpu_is_one_of(first, "linear") || mgpu_activation_named(first, &activation);
    MGPU_REQUIRE(is_known || memchr(first.start, '=', first.length) || count > 1,
                 "--activation cannot be '%.200s'; give one as mgpu_train takes it, or a list",
                 o->activation.text);
    o->activation.integer = activation;
    o->activation.given = is_known && all_alike && (count == 1 || count == hidden);
    *list = o->activation.given ? NULL : o->activation.text;
    return MGPU_OK;
}

static mgpu_status read_test_rows(import *im, mgpu_test_rows *rows) {
    const import_options *o = im->options;
    MGPU_REQUIRE(o->test_rows.set || !o->test_tolerance.set,
                 "--test-tolerance has no effect without --test-rows");
    if (!o->test_rows.set)
        return MGPU_OK;
    MGPU_TRY(named_arrays_read(o->test_rows.text, &im->test_rows));
    *rows =
        (mgpu_test_rows){mgpu_tensors_find(&im->test_rows.contents, "x"),
                         mgpu_tensors_find(&im->test_rows.contents, "y"), o->test_tolerance.real};
    MGPU_REQUIRE(rows->inputs && rows->outputs,
                 "--test-rows %s needs the arrays x and y: inputs, and their expected outputs",
                 o->test_rows.text);
    return MGPU_OK;
}

/* A forgotten OUT would make the last input the output. */
static mgpu_status check_out(const import *im) {
    const import_options *o = im->options;
    const char *out = im->out;
    const char *others[] = {o->test_rows.text, o->input_mean.text, o->input_deviation.text,
                            o->output_mean.text, o->output_deviation.text};
    bool is_input = false;
    for (int i = 0; i < im->count; i++)
        is_input |= mgpu_is_same_file(out, im->files[i].source.path.text);
    for (size_t i = 0; i < sizeof others / sizeof *others; i++)
        is_input |= others[i] && mgpu_is_same_file(out, others[i]);
    MGPU_REQUIRE(!is_input, "the import would replace %s, which it is made from; give another OUT",
                 out);
    MGPU_REQUIRE(!mgpu_is_folder(out) && !mgpu_ends_with(out, "/"),
                 "%s is a folder; give OUT as a file, such as model.safetensors", out);
    MGPU_REQUIRE(!is_file_of_a_run(out),
                 "%s names a file of a run or a checkpoint; give another OUT", out);
    if (access(out, F_OK) != 0)
        return MGPU_OK;
    MGPU_REQUIRE(o->replace.integer, "%s exists; give another OUT, or --replace", out);
    /* Any other file could be a part of an input, as the weights beside an ONNX file are. */
    MGPU_REQUIRE(is_our_checkpoint(out),
                 "%s is no checkpoint of mgpu's, and so is not replaced; give another OUT", out);
    return MGPU_OK;
}

static mgpu_status read_and_write(import *im) {
    const import_options *o = im->options;
    for (int i = 0; i < im->count; i++)
        MGPU_TRY(as_bad_input(read_file(o, o->files.items[i], &im->files[i])));
    MGPU_TRY(check_out(im));
    foreign_options foreign = o->foreign;
    mgpu_import_options options = {.classifies = o->task.set};
    MGPU_TRY(read_activations(&foreign, im->files->source.layers.count - 1, &options.activations));
    for (int i = 0; i < im->count; i++)
        if (im->files[i].source.provenance)
            MGPU_TRY(foreign_check(&foreign, &im->files[i].source));
    MGPU_TRY(as_bad_input(read_test_rows(im, &options.test_rows)));
    mgpu_model_options model = foreign_model_options(&foreign);
    model.input_scale = (float)o->input_scale.real;
    options.model = &model;
    return mgpu_import(im->files, im->count, &options, im->out);
}

static mgpu_status import_all(console *c, import *im) {
    const flag_list *files = &im->options->files;
    MGPU_REQUIRE(files->count > 1, "OUT is missing; --help shows the arguments");
    im->out = files->items[files->count - 1];
    MGPU_REQUIRE(strlen(im->out) < MGPU_PATH_BYTES, "OUT is too long a path; use a shorter one");
    if (!(im->files = calloc((size_t)files->count - 1, sizeof *im->files)))
        return MGPU_OUT_OF_MEMORY("the files");
    im->count = files->count - 1;
    MGPU_TRY(read_and_write(im));
    for (int i = 0; i < im->count; i++)
        mgpu_source_log_choice(&im->files[i].source, &(mgpu_logger){console_log, c});
    if (im->count == 1)
        console_line(c, "wrote %s, from %s", im->out, im->files->source.path.text);
    else
        console_line(c, "wrote %s, an ensemble of %d files", im->out, im->count);
    return MGPU_OK;
}

static int run(console *c, const void *values) {
import im = {.options = values };
    const int exit_status = program_end(c, import_all(c, &im));
    for (mgpu_import_file *file = im.files; im.files && file < im.files + im.count; file++) {
        for (mgpu_side side = 0; side < MGPU_SIDES; side++) {
            mgpu_array_free(&file->scalings[side].mean);
            mgpu_array_free(&file->scalings[side].deviation);
        }
        mgpu_source_free(&file->source);
    }
    free(im.files);
    mgpu_source_free(&im.test_rows);
    return exit_status;
}

const command import_command = {
    "import",
    "[OPTION]... IN... OUT",
    "Writes a checkpoint of mgpu's from any checkpoint, or from weights in an .npz or .nc file.\n"
    "Several files of one network become an ensemble.",
    {flags, sizeof flags / sizeof *flags},
    sizeof(import_options),
    run};
