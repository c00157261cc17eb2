#include "host/checkpoint/export.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "host/checkpoint/checkpoint.h"
#include "host/checkpoint/description.h"
#include "host/checkpoint/state.h"
#include "host/checkpoint/statistics.h"
#include "host/formats/json.h"
#include "host/formats/safetensors.h"
#include "host/formats/tf_bundle.h"
#include "host/formats/tf_state.h"

/* ---- Dense layers under new names ---- */

/* A weight of NULL gives zeros. */
static mgpu_status add_weight(const mgpu_layers *layers, const mgpu_weight *weight, bool out_first,
                              const char *name, mgpu_array shape, mgpu_tensors *out) {
    void *values;
    MGPU_TRY(mgpu_tensors_add(out, name, &shape, &values));
    memset(values, 0, (size_t)mgpu_array_bytes(&shape));
    if (!weight)
        return MGPU_OK;
    return mgpu_tensor_floats(weight->tensor, shape.rank == 2 && weight->transposed != out_first,
                              layers->path, values);
}

static mgpu_status add_layer(const mgpu_layers *layers, int i, bool torch, const char *kernel_name,
                             const char *bias_name, mgpu_tensors *out) {
    const mgpu_found_layer *layer = &layers->list[i];
    mgpu_array kernel = {.type = MGPU_ELEMENT_F32, .rank = 2};
    kernel.shape[torch] = layer->in;
    kernel.shape[!torch] = layer->out;
    const mgpu_array bias = {.type = MGPU_ELEMENT_F32, .rank = 1, .shape = {layer->out}};
    MGPU_TRY(add_weight(layers, layer->kernel, torch, kernel_name, kernel, out));
    return add_weight(layers, layer->bias, false, bias_name, bias, out);
}

static mgpu_status add_renamed(const mgpu_layers *layers, int i, bool torch, mgpu_tensors *out) {
    char kernel[48], bias[48];
    snprintf(kernel, sizeof kernel, torch ? "%d.weight" : "mlp/mlp_l%d/kernel", torch ? 2 * i : i);
    snprintf(bias, sizeof bias, torch ? "%d.bias" : "mlp/mlp_l%d/bias", torch ? 2 * i : i);
    return add_layer(layers, i, torch, kernel, bias, out);
}

static mgpu_status add_layers(const mgpu_layers *layers, bool torch, const mgpu_logger *logger,
                              mgpu_tensors *out) {
    mgpu_widths widths;
    MGPU_TRY(mgpu_layers_widths(layers, &widths));
    for (int i = 0; i < layers->count; i++)
        MGPU_TRY(add_renamed(layers, i, torch, out));
    bool *used = calloc((size_t)layers->weight_count, sizeof *used);
    if (!used)
        return MGPU_OUT_OF_MEMORY(layers->path);
    for (const mgpu_found_layer *layer = layers->list; layer < layers->list + layers->count;
         layer++) {
        used[layer->kernel - layers->weights] = true;
        if (layer->bias)
            used[layer->bias - layers->weights] = true;
    }
    mgpu_layers_warn_unused(layers, used, logger);
    free(used);
    return MGPU_OK;
}

mgpu_status mgpu_export_layers(const mgpu_layers *layers, const mgpu_logger *logger,
                               mgpu_tensors *out) {
    return add_layers(layers, false, logger, out);
}

/* ---- Other units ---- */

/* What a file says of its network; the defaults, if it is another framework's. It must not move. */
typedef struct origin {
    mgpu_description description;
    mgpu_saved_statistics saved[MGPU_SIDES];
} origin;

static mgpu_status read_origin(const mgpu_source *source, origin *o) {
    const char *path = source->path.text;
    o->description = (mgpu_description){0};
    mgpu_model_options *options = &o->description.options;
    mgpu_model_options_init(options, sizeof *options);
    if (mgpu_checkpoint_is_ours(&source->contents)) {
        MGPU_TRY(mgpu_description_read(&source->contents, path, &o->description));
        if (!o->description.is_dense)
            return MGPU_FAIL(MGPU_ERROR_UNSUPPORTED,
                             "%s has the layers '%.200s', and only dense ones can be exported; "
                             "read the file itself, as safetensors",
                             path, o->description.layers);
    }
    MGPU_TRY(mgpu_statistics_find(&source->contents, path, o->saved));
    if (o->saved[MGPU_SIDE_TARGETS].mean && options->output_activation != MGPU_ACTIVATION_NONE)
        return MGPU_FAIL(MGPU_ERROR_UNSUPPORTED,
                         "%s undoes the standardising of its targets after its output activation, "
                         "which dense layers alone cannot; read the file itself, as safetensors",
                         path);
    return MGPU_OK;
}

static bool has_statistics(const origin *o) {
    return o->saved[MGPU_SIDE_INPUTS].mean || o->saved[MGPU_SIDE_TARGETS].mean;
}

/* In the user's units, fp32 spends its bits on the mean. */
static mgpu_status check_precision(mgpu_saved_statistics s, mgpu_side side, const char *path,
                                   const mgpu_logger *logger) {
    int64_t worst = 0;
    for (int64_t col = 1; col < s.count; col++)
        if (fabs(s.mean[col]) / s.deviation[col] > fabs(s.mean[worst]) / s.deviation[worst])
            worst = col;
    const double error = FLT_EPSILON * fabs(s.mean[worst]) / s.deviation[worst];
    if (error >= 1)
        return MGPU_FAIL(
            MGPU_ERROR_UNSUPPORTED,
            "column %" PRId64 " of the %s of %s has the mean %g and the deviation %g, "
            "which layers of fp32 cannot resolve; read the file itself, as safetensors",
            worst, mgpu_side_name(side), path, s.mean[worst], s.deviation[worst]);
    if (error > 0x1p-10)
        mgpu_log(logger, MGPU_LOG_WARNING,
                 "in fp32, the export resolves column %" PRId64 " of the %s only to %.2g of its "
                 "deviation",
                 worst, mgpu_side_name(side), error);
    return MGPU_OK;
}

/* Makes layers that take and give the user's units. `out` holds each one's kernel and then its
 * bias, and nothing else so far. */
static mgpu_status fold_statistics(const origin *o, const char *path, bool transposed,
                                   const mgpu_logger *logger, const mgpu_tensors *out) {
    for (mgpu_side side = 0; side < MGPU_SIDES; side++) {
        if (!o->saved[side].mean)
            continue;
        const bool first = side == MGPU_SIDE_INPUTS;
        const mgpu_tensor *kernel = &out->tensors[first ? 0 : out->count - 2];
        if (!out->tensors || kernel->array.shape[first == transposed] != o->saved[side].count)
            return MGPU_FAIL(MGPU_ERROR_DATA, "the statistics of %s do not fit its layers", path);
        MGPU_TRY(check_precision(o->saved[side], side, path, logger));
        mgpu_statistics_fold(side, o->saved[side], &kernel->array, transposed, &kernel[1].array);
        mgpu_log(logger, MGPU_LOG_INFO, "the %s layer now includes the standardising of the %s",
                 first ? "first" : "last", mgpu_side_name(side));
    }
    return MGPU_OK;
}

static void log_input_scale(const origin *o, const mgpu_logger *logger) {
    const float scale = o->description.info.input_scale;
    if (scale != 0 && scale != 1)
        mgpu_log(logger, MGPU_LOG_INFO, "multiply the inputs by %.9g first", (double)scale);
}

/* ---- TensorFlow ---- */

static mgpu_status add_copy(mgpu_tensors *out, const char *name, const mgpu_array *array) {
    void *data;
    MGPU_TRY(mgpu_tensors_add(out, name, array, &data));
    memcpy(data, array->data, (size_t)mgpu_array_bytes(array));
    return MGPU_OK;
}

static mgpu_status add_copies(const mgpu_source *source, const mgpu_logger *logger,
                              mgpu_tensors *out) {
    for (int64_t i = 0; i < source->contents.count; i++) {
        const mgpu_tensor *t = &source->contents.tensors[i];
        if (mgpu_element_is_number(t->array.type))
            MGPU_TRY(add_copy(out, t->name, &t->array));
        else
            mgpu_log(logger, MGPU_LOG_WARNING, "%s is left out, as it holds no numbers", t->name);
    }
    return MGPU_OK;
}

/* After t updates TensorFlow's Adam holds beta^(t + 1), ready for the next. */
static mgpu_status add_beta_powers(const mgpu_source *source, mgpu_tensors *out) {
    json_t *training = mgpu_checkpoint_json(&source->contents, "training");
    const char *kind = "";
    double betas[2];
    const bool adam = json_unpack(training, "{s:{s:s, s:F, s:F}}", "optimizer", "kind", &kind,
                                  "beta1", &betas[0], "beta2", &betas[1]) == 0 &&
                      mgpu_starts_with(kind, "adam");
    const int64_t updates = source->step - json_integer_value(json_object_get(training, "skipped"));
    json_decref(training);
    for (int i = 0; adam && i < 2; i++) {
        float power = (float)pow(betas[i], (double)updates + 1);
        MGPU_TRY(add_copy(out, i == 0 ? "beta1_power" : "beta2_power",
                          &(mgpu_array){.type = MGPU_ELEMENT_F32, .data = &power}));
    }
    return MGPU_OK;
}

/* Whether a Saver could use the names as they are: they are ours, or a Saver's own. */
static bool has_variable_names(const mgpu_tensors *contents) {
    return mgpu_checkpoint_is_ours(contents) ||
           (mgpu_is_from_tensorflow(contents) &&
            !mgpu_tensors_find(contents, "_CHECKPOINTABLE_OBJECT_GRAPH"));
}

/* The optimizer's slots would not suit the weights once they are folded. */
static mgpu_status add_folded(const mgpu_source *source, const origin *o, const mgpu_logger *logger,
                              mgpu_tensors *out) {
    const mgpu_layers *layers = &source->layers;
    mgpu_widths widths;
    MGPU_TRY(mgpu_layers_widths(layers, &widths));
    for (int i = 0; i < layers->count; i++) {
        const mgpu_found_layer *layer = &layers->list[i];
        if (!layer->bias)
            return MGPU_FAIL(MGPU_ERROR_DATA, "%s of %s has no bias", layer->kernel->tensor->name,
                             layers->path);
        MGPU_TRY(add_layer(layers, i, false, layer->kernel->tensor->name, layer->bias->tensor->name,
                           out));
    }
    mgpu_log(logger, MGPU_LOG_WARNING,
             "%s is standardised, so the export has no state of the optimizer", layers->path);
    return fold_statistics(o, layers->path, false, logger, out);
}

static mgpu_status add_variables(const mgpu_source *source, const origin *o,
                                 const mgpu_logger *logger, mgpu_tensors *out) {
    if (has_statistics(o))
        return add_folded(source, o, logger, out);
    MGPU_TRY(has_variable_names(&source->contents)
                 ? add_copies(source, logger, out)
                 : mgpu_export_layers(&source->layers, logger, out));
    return add_beta_powers(source, out);
}

static mgpu_status write_tf(const mgpu_source *source, const char *prefix,
                            const mgpu_logger *logger, mgpu_tensors *out) {
    origin o;
    MGPU_TRY(read_origin(source, &o));
    MGPU_TRY(add_variables(source, &o, logger, out));
    int64_t step = source->step < 0 ? 0 : source->step;
    if (!mgpu_tensors_find(out, MGPU_STEP_NAME))
        MGPU_TRY(
            add_copy(out, MGPU_STEP_NAME, &(mgpu_array){.type = MGPU_ELEMENT_I64, .data = &step}));
    MGPU_TRY(mgpu_make_folders_for(prefix));
    MGPU_TRY(mgpu_tf_bundle_write(prefix, out));
    mgpu_log(logger, MGPU_LOG_INFO, "wrote %s from %s", prefix, source->path.text);
    log_input_scale(&o, logger);
    return mgpu_tf_set_latest(prefix);
}

mgpu_status mgpu_export_tf(const mgpu_source *source, const char *prefix,
                           const mgpu_logger *logger) {
    mgpu_tensors out = {0};
    const mgpu_status status = write_tf(source, prefix, logger, &out);
    mgpu_tensors_free(&out);
    return status;
}

/* ---- PyTorch ---- */

static void print_function(FILE *out, mgpu_activation activation, float leaky_slope) {
    switch (activation) { /* so that the compiler notices a new value */
    case MGPU_ACTIVATION_NONE:
        fputs("nn.Identity()", out);
        break;
    case MGPU_ACTIVATION_RELU:
        fputs("nn.ReLU()", out);
        break;
    case MGPU_ACTIVATION_TANH:
        fputs("nn.Tanh()", out);
        break;
    case MGPU_ACTIVATION_SIGMOID:
        fputs("nn.Sigmoid()", out);
        break;
    case MGPU_ACTIVATION_GELU:
        fputs("nn.GELU()", out);
        break;
    case MGPU_ACTIVATION_SILU:
        fputs("nn.SiLU()", out);
        break;
    case MGPU_ACTIVATION_LEAKY_RELU:
        fprintf(out, "nn.LeakyReLU(%g)", (double)leaky_slope);
        break;
    }
}

/* Whatever follows a layer takes one place, so that the names do not depend on it. */
static void print_activation(FILE *out, mgpu_activation activation, float leaky_slope,
                             float keep_prob) {
    fputs(keep_prob < 1 ? ", nn.Sequential(" : ", ", out);
    print_function(out, activation, leaky_slope);
    if (keep_prob < 1)
        fprintf(out, ", nn.Dropout(%g))", 1 - (double)keep_prob);
}

/* As Python. From malloc, and NULL if there is no memory. */
static char *module_text(const mgpu_layers *layers, const mgpu_model_options *o) {
    char *text = NULL;
    size_t bytes;
    FILE *out = open_memstream(&text, &bytes);
    if (!out)
        return NULL;
    for (int i = 0; i < layers->count; i++) {
        fprintf(out, "%snn.Linear(%" PRId64 ", %" PRId64 ")", i ? ", " : "nn.Sequential(",
                layers->list[i].in, layers->list[i].out);
        if (i < layers->count - 1)
            print_activation(out, o->activation, o->leaky_slope, o->dropout_keep_prob);
    }
    if (o->output_activation != MGPU_ACTIVATION_NONE)
        print_activation(out, o->output_activation, o->leaky_slope, 1);
    fputc(')', out);
    fclose(out);
    return text;
}

static mgpu_status write_torch(const mgpu_source *source, const char *path,
                               const mgpu_logger *logger, mgpu_tensors *out) {
    origin o;
    MGPU_TRY(read_origin(source, &o));
    MGPU_TRY(add_layers(&source->layers, true, logger, out));
    MGPU_TRY(fold_statistics(&o, source->path.text, true, logger, out));
    char *module = module_text(&source->layers, &o.description.options);
    const mgpu_status status =
        module ? mgpu_tensors_set_metadata(out, "module", module) : MGPU_OUT_OF_MEMORY(path);
    free(module);
    MGPU_TRY(status);
    MGPU_TRY(mgpu_tensors_set_metadata(out, "format", "pt"));
    MGPU_TRY(mgpu_make_folders_for(path));
    MGPU_TRY(mgpu_safetensors_write(path, out));
    mgpu_log(logger, MGPU_LOG_INFO, "wrote %s from %s", path, source->path.text);
    mgpu_log(logger, MGPU_LOG_INFO, "it loads into %s", mgpu_tensors_metadata(out, "module"));
    log_input_scale(&o, logger);
    return MGPU_OK;
}

mgpu_status mgpu_export_torch(const mgpu_source *source, const char *path,
                              const mgpu_logger *logger) {
    mgpu_tensors out = {0};
    const mgpu_status status = write_torch(source, path, logger, &out);
    mgpu_tensors_free(&out);
    return status;
}
