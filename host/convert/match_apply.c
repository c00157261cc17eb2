#include <stdlib.h>

#include "host/convert/match.h"
#include "host/model/model.h"

mgpu_weight_use *mgpu_matches_uses(const mgpu_layers *layers, const mgpu_match *matches,
                                   int count) {
    mgpu_weight_use *uses = calloc((size_t)layers->weight_count + 1, sizeof *uses);
    for (const mgpu_match *match = matches; uses && match < matches + count; match++) {
        mgpu_weight_use *use = match->weight ? &uses[match->weight - layers->weights] : NULL;
        if (use && *use != MGPU_WEIGHT_TAKEN)
            *use = match->excluded ? MGPU_WEIGHT_EXCLUDED : MGPU_WEIGHT_TAKEN;
    }
    return uses;
}

/* A fixed constant may be infinite, as a clip's bound is. */
static mgpu_status stage(const mgpu_parameter *p, const mgpu_weight *w, const char *path,
                         float *values) {
    const mgpu_array *array = &w->tensor->array;
    if (!p->info.fixed || array->rank != 1 || array->type != MGPU_ELEMENT_F32)
        return mgpu_tensor_floats(w->tensor, w->transposed, path, values);
    memcpy(values, array->data, (size_t)mgpu_array_bytes(array));
    return MGPU_OK;
}

/* `staged` has the layout of the weights, but each parameter's rows are packed. Every value is
 * checked before any is written. */
static mgpu_status copy_weights(mgpu_model *model, const char *path, const mgpu_match *matches,
                                float *staged) {
    const mgpu_parameters *parameters = &model->network.parameters;
    for (int i = 0; i < parameters->count; i++)
        if (mgpu_match_is_copied(&matches[i]))
            MGPU_TRY(stage(&parameters->list[i], matches[i].weight, path,
                           staged + parameters->list[i].offset));
    for (int i = 0; i < parameters->count; i++)
        if (mgpu_match_is_copied(&matches[i]))
            MGPU_TRY(mgpu_model_write_flat(model, model->weights, i,
                                           staged + parameters->list[i].offset));
    return MGPU_OK;
}

static void log_match(const mgpu_logger *logger, const char *path, const mgpu_parameter_info *info,
                      const mgpu_match *match) {
    const char *kept = info->filled ? "values" : "initial values";
    if (match->excluded) {
        mgpu_log(logger, MGPU_LOG_INFO, "%s keeps its %s", info->name, kept);
    } else if (!match->weight) {
        mgpu_log(logger, MGPU_LOG_WARNING, "%s has no weight for %s, which keeps its %s", path,
                 info->name, kept);
    } else {
        const mgpu_tensor *tensor = match->weight->tensor;
        mgpu_log(logger, MGPU_LOG_INFO, "%s <- %s %s %s, by %s%s", info->name, tensor->name,
                 mgpu_element_name(tensor->array.type), mgpu_array_shape_text(&tensor->array).text,
                 match->rule, match->weight->transposed ? ", transposed" : "");
    }
}

static void report(const mgpu_model *model, const mgpu_layers *layers, const mgpu_match *matches,
                   const mgpu_weight_use *uses) {
    const mgpu_parameters *parameters = &model->network.parameters;
    const mgpu_logger *logger = &model->device->logger;
    mgpu_log(logger, MGPU_LOG_INFO, "taking weights from %s", layers->path);
    for (int i = 0; i < parameters->count; i++)
        log_match(logger, layers->path, &parameters->list[i].info, &matches[i]);
    mgpu_unused_warn(layers, uses, logger);
}

mgpu_status mgpu_matches_apply(mgpu_model *model, const mgpu_layers *layers,
                               const mgpu_match *matches) {
    float *staged = calloc((size_t)model->network.parameters.floats + 1, sizeof *staged);
    mgpu_weight_use *uses = mgpu_matches_uses(layers, matches, model->network.parameters.count);
    const mgpu_status status = staged && uses ? copy_weights(model, layers->path, matches, staged)
                                              : MGPU_OUT_OF_MEMORY(layers->path);
    if (status == MGPU_OK)
        report(model, layers, matches, uses);
    free(uses);
    free(staged);
    return status;
}
