#include "host/convert/dense_export.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "host/checkpoint/checkpoint.h"
#include "host/checkpoint/state.h"

/* ---- Dense layers under new names ---- */

/* A weight of NULL gives zeros. */
static mgpu_status add_weight(const char *path, const mgpu_weight *weight, bool out_first,
                              const char *name, mgpu_array shape, mgpu_tensors *out) {
    void *values;
    MGPU_TRY(mgpu_tensors_add(out, name, &shape, &values));
    memset(values, 0, (size_t)mgpu_array_bytes(&shape));
    if (!weight)
        return MGPU_OK;
    return mgpu_tensor_floats(weight->tensor, shape.rank == 2 && weight->transposed != out_first,
                              path, values);
}

static mgpu_status add_layer(const mgpu_plain *p, int i, bool torch, const char *kernel_name,
                             const char *bias_name, mgpu_tensors *out) {
    const mgpu_found_layer *layer = &p->layers[i];
    mgpu_array kernel = {.type = MGPU_ELEMENT_F32, .rank = 2};
    kernel.shape[torch] = layer->in;
    kernel.shape[!torch] = layer->out;
    const mgpu_array bias = {.type = MGPU_ELEMENT_F32, .rank = 1, .shape = {layer->out}};
    MGPU_TRY(add_weight(p->source->path.text, layer->kernel, torch, kernel_name, kernel, out));
    return add_weight(p->source->path.text, layer->bias, false, bias_name, bias, out);
}

static mgpu_status add_named(const mgpu_plain *p, int i, mgpu_naming naming, mgpu_tensors *out) {
    const mgpu_found_layer *layer = &p->layers[i];
    if (naming == MGPU_NAMING_KEPT) {
        const char *name = layer->kernel->tensor->name;
        return layer->bias
                   ? add_layer(p, i, false, name, layer->bias->tensor->name, out)
                   : MGPU_FAIL(MGPU_ERROR_DATA, "%s of %s has no bias", name, p->source->path.text);
    }
    const bool torch = naming == MGPU_NAMING_TORCH;
    char kernel[48], bias[48];
    snprintf(kernel, sizeof kernel, torch ? "%d.weight" : "mlp/mlp_l%d/kernel", torch ? 2 * i : i);
    snprintf(bias, sizeof bias, torch ? "%d.bias" : "mlp/mlp_l%d/bias", torch ? 2 * i : i);
    return add_layer(p, i, torch, kernel, bias, out);
}

static const mgpu_weight *weight_named(const mgpu_layers *layers, const char *name) {
    const mgpu_name_index found = mgpu_names_equal_to(layers->by_name, mgpu_text_of(name));
    return found.begin < found.end ? &layers->weights[found.begin->place] : NULL;
}

static mgpu_status list_nodes(mgpu_plain *p, const mgpu_network *network) {
    const mgpu_source *source = p->source;
    const mgpu_parameter *list = network->parameters.list;
    MGPU_TRY(mgpu_state_check(&network->parameters, &source->contents, source->path.text));
    for (const mgpu_node *node = network->nodes; p->layer_count < network->count; node++) {
        const mgpu_found_layer layer = {weight_named(&source->layers, list[node->kernel].name),
                                        weight_named(&source->layers, list[node->bias].name),
                                        node->kernel_rows, node->kernel_cols};
        MGPU_REQUIRE(layer.kernel && layer.bias, "%s of %s is named as if it were no weight",
                     node->name, source->path.text);
        p->layers[p->layer_count++] = layer;
    }
    return MGPU_OK;
}

/* A checkpoint of ours says what its nodes are. Any other file's layers follow from its tensors. */
static mgpu_status list_layers(mgpu_plain *p) {
    const mgpu_layers *found = &p->source->layers;
    if (!mgpu_checkpoint_is_ours(&p->source->contents)) {
        MGPU_TRY(mgpu_layers_widths(found, &(mgpu_widths){0}));
        p->layer_count = found->count;
        memcpy(p->layers, found->list, (size_t)found->count * sizeof *p->layers);
        return MGPU_OK;
    }
    mgpu_network network;
    mgpu_status status =
        mgpu_description_network(&p->source->contents, p->source->path.text, NULL, &network);
    if (status == MGPU_OK)
        status = list_nodes(p, &network);
    mgpu_network_release(&network);
    return status;
}

/* ---- Other units ---- */

static mgpu_status describe(const mgpu_source *source, const mgpu_model_options *given,
                            mgpu_description *d) {
    if (given)
        return mgpu_source_describe(source, given, d);
    *d = (mgpu_description){.is_dense = true};
    return source->provenance ? mgpu_source_recorded(source, d) : MGPU_OK;
}

mgpu_status mgpu_plain_read(const mgpu_source *source, const mgpu_model_options *given,
                            bool allow_rounding, mgpu_plain *p) {
    const char *path = source->path.text, *layers = p->description.layers;
    *p = (mgpu_plain){.source = source, .allow_rounding = allow_rounding};
    const mgpu_model_options *options = &p->description.options;
    MGPU_TRY(describe(source, given, &p->description));
    if (!p->description.is_dense)
        return MGPU_FAIL(
            MGPU_ERROR_UNSUPPORTED,
            "%s is no plain chain of dense layers%s%.200s%s, and only that can be exported to "
            "TensorFlow or PyTorch, or compared with their files; use `mgpu_ckpt export --format "
            "onnx`",
            path, *layers ? " (it has '" : "", layers, *layers ? "')" : "");
    MGPU_TRY(list_layers(p));
    MGPU_TRY(mgpu_statistics_find(&source->contents, path, p->saved));
    if (p->saved[MGPU_SIDE_TARGETS].mean && options->output_activation != MGPU_ACTIVATION_NONE)
        return MGPU_FAIL(MGPU_ERROR_UNSUPPORTED,
                         "%s undoes the standardising of its targets after its output activation, "
                         "which dense layers alone cannot; export it with --format onnx",
                         path);
    return MGPU_OK;
}

/* In the user's units, fp32 spends its bits on the mean. */
static mgpu_status check_precision(mgpu_saved_statistics s, mgpu_side side, const char *path,
                                   bool allow_rounding, const mgpu_logger *logger) {
    int64_t worst = 0;
    for (int64_t col = 1; col < s.count; col++)
        if (fabs(s.mean[col]) / s.deviation[col] > fabs(s.mean[worst]) / s.deviation[worst])
            worst = col;
    const double error = FLT_EPSILON * fabs(s.mean[worst]) / s.deviation[worst];
    if (error >= 1)
        return MGPU_FAIL(MGPU_ERROR_UNSUPPORTED,
                         "column %" PRId64 " of the %s of %s has the mean %g and the deviation %g, "
                         "which layers of fp32 cannot resolve; export it with --format onnx",
                         worst, mgpu_side_name(side), path, s.mean[worst], s.deviation[worst]);
    MGPU_REQUIRE(error <= 0x1p-10 || allow_rounding,
                 "in fp32, an export would resolve column %" PRId64
                 " of the %s of %s only to %.2g of its deviation; accept that with "
                 "--allow-rounding, or export it with --format onnx",
                 worst, mgpu_side_name(side), path, error);
    if (error > 0x1p-10)
        mgpu_log(logger, MGPU_LOG_WARNING,
                 "in fp32, the export resolves column %" PRId64 " of the %s only to %.2g of its "
                 "deviation",
                 worst, mgpu_side_name(side), error);
    return MGPU_OK;
}

/* Makes layers that take and give the user's units. `out` holds each one's kernel and then its
 * bias, and nothing else so far. */
static mgpu_status fold_statistics(const mgpu_plain *p, const char *path, bool transposed,
                                   const mgpu_logger *logger, const mgpu_tensors *out) {
    for (mgpu_side side = 0; side < MGPU_SIDES; side++) {
        if (!p->saved[side].mean)
            continue;
        const bool first = side == MGPU_SIDE_INPUTS;
        const mgpu_tensor *kernel = &out->tensors[first ? 0 : out->count - 2];
        if (!out->tensors || kernel->array.shape[first == transposed] != p->saved[side].count)
            return MGPU_FAIL(MGPU_ERROR_DATA, "the statistics of %s do not fit its layers", path);
        MGPU_TRY(check_precision(p->saved[side], side, path, p->allow_rounding, logger));
        mgpu_statistics_fold(side, p->saved[side], &kernel->array, transposed, &kernel[1].array);
        mgpu_log(logger, MGPU_LOG_INFO, "the %s layer now includes the standardising of the %s",
                 first ? "first" : "last", mgpu_side_name(side));
    }
    return MGPU_OK;
}

mgpu_status mgpu_plain_add_layers(const mgpu_plain *p, mgpu_naming naming,
                                  const mgpu_logger *logger, mgpu_tensors *out) {
    for (int i = 0; i < p->layer_count; i++)
        MGPU_TRY(add_named(p, i, naming, out));
    return fold_statistics(p, p->source->path.text, naming == MGPU_NAMING_TORCH, logger, out);
}

mgpu_status mgpu_plain_add_provenance(const mgpu_plain *p, bool as_tensor, mgpu_tensors *out) {
    const mgpu_source *source = p->source;
    json_t *provenance = source->provenance
                             ? json_incref(source->provenance)
                             : mgpu_provenance_of_chain(&source->layers, &p->description.options);
    const mgpu_status status = mgpu_provenance_write(provenance, as_tensor, out);
    json_decref(provenance);
    return status;
}

void mgpu_plain_log_input_scale(const mgpu_plain *p, const mgpu_logger *logger) {
    const float scale = p->description.info.input_scale;
    if (scale != 0 && scale != 1)
        mgpu_log(logger, MGPU_LOG_INFO, "multiply the inputs by %.9g first", (double)scale);
}
