#include "host/checkpoint/statistics.h"

#include <inttypes.h>
#include <stdio.h>

#include "host/checkpoint/checkpoint.h"
#include "host/model/model.h"

typedef struct tensor_name {
    char text[2 * MGPU_MAX_SCOPE + 32];
} tensor_name;

static tensor_name name_of(const char *scope, const char *name, mgpu_side side, const char *part) {
    tensor_name whole;
    snprintf(whole.text, sizeof whole.text, "%.*s%s%.*s/%s/%s", MGPU_MAX_SCOPE, scope,
             *scope ? "/" : "", MGPU_MAX_SCOPE, name, mgpu_side_name(side), part);
    return whole;
}

static mgpu_status add_column(const mgpu_model *model, mgpu_side side, const char *part,
                              const double *values, mgpu_tensors *contents) {
    const mgpu_network *n = &model->network;
    const mgpu_array shape = {
        .type = MGPU_ELEMENT_F64, .rank = 1, .shape = {mgpu_model_columns(model, side)}};
    void *data;
    MGPU_TRY(
        mgpu_tensors_add(contents, name_of(n->scope, n->name, side, part).text, &shape, &data));
    return mgpu_device_copy(model->device, data, values, mgpu_array_bytes(&shape));
}

mgpu_status mgpu_statistics_add(const mgpu_model *model, mgpu_tensors *contents) {
    for (mgpu_side side = 0; side < MGPU_SIDES; side++) {
        const mgpu_standardizer *standardizer = &model->owner->standardizer[side];
        if (!standardizer->known)
            continue;
        MGPU_TRY(add_column(model, side, "mean", standardizer->mean, contents));
        MGPU_TRY(add_column(model, side, "deviation", standardizer->deviation, contents));
    }
    return MGPU_OK;
}

mgpu_status mgpu_statistics_add_side(const mgpu_network *n, mgpu_side side, mgpu_saved_statistics s,
                                     mgpu_tensors *contents) {
    mgpu_array column = {
        .type = MGPU_ELEMENT_F64, .rank = 1, .shape = {s.count}, .data = (double *)s.mean};
    MGPU_TRY(
        mgpu_tensors_add_copy(contents, name_of(n->scope, n->name, side, "mean").text, &column));
    column.data = (double *)s.deviation;
    return mgpu_tensors_add_copy(contents, name_of(n->scope, n->name, side, "deviation").text,
                                 &column);
}

static bool is_column(const mgpu_array *array, int64_t count) {
    return array && array->type == MGPU_ELEMENT_F64 && mgpu_array_count(array) == count;
}

static mgpu_status find_side(const mgpu_tensors *contents, const char *path,
                             const mgpu_description *d, mgpu_side side, mgpu_saved_statistics *s) {
    const bool inputs = side == MGPU_SIDE_INPUTS;
    s->standardized = inputs ? d->options.standardize_inputs : d->options.standardize_targets;
    s->count = inputs ? d->info.inputs : d->info.outputs;
    const mgpu_array *mean =
        mgpu_tensors_find(contents, name_of(d->scope, d->name, side, "mean").text);
    const mgpu_array *deviation =
        mgpu_tensors_find(contents, name_of(d->scope, d->name, side, "deviation").text);
    if (!s->standardized || (!mean && !deviation))
        return MGPU_OK;
    if (!is_column(mean, s->count) || !is_column(deviation, s->count) ||
        mgpu_statistics_first_bad(mean->data, deviation->data, s->count) < s->count)
        return MGPU_FAIL(MGPU_ERROR_DATA,
                         "%s needs %" PRId64 " finite means and positive deviations of its %s, as "
                         "F64; use an earlier checkpoint",
                         path, s->count, mgpu_side_name(side));
    s->mean = mean->data;
    s->deviation = deviation->data;
    return MGPU_OK;
}

mgpu_status mgpu_statistics_find(const mgpu_tensors *contents, const char *path,
                                 mgpu_saved_statistics saved[MGPU_SIDES]) {
    saved[MGPU_SIDE_INPUTS] = saved[MGPU_SIDE_TARGETS] = (mgpu_saved_statistics){0};
    if (!mgpu_checkpoint_is_ours(contents))
        return MGPU_OK;
    mgpu_description d;
    MGPU_TRY(mgpu_description_read(contents, path, &d));
    for (mgpu_side side = 0; side < MGPU_SIDES; side++)
        MGPU_TRY(find_side(contents, path, &d, side, &saved[side]));
    return MGPU_OK;
}

mgpu_status mgpu_statistics_check(const mgpu_model *model,
                                  const mgpu_saved_statistics saved[MGPU_SIDES], const char *path) {
    for (mgpu_side side = 0; side < MGPU_SIDES; side++) {
        const bool ours = mgpu_model_standardizes(model, side);
        MGPU_REQUIRE(saved[side].standardized == ours,
                     "the %s are %s in %s, but %s here; make them the same, or use a warm start",
                     mgpu_side_name(side), ours ? "not standardised" : "standardised", path,
                     ours ? "are" : "not");
    }
    return MGPU_OK;
}

mgpu_status mgpu_statistics_restore(mgpu_model *model, mgpu_side side, mgpu_saved_statistics s) {
    return s.mean ? mgpu_model_write_statistics(model, side, s.mean, s.deviation, s.count)
                  : MGPU_OK;
}

/* The bias is found from the weights as they are rounded, or a large mean would magnify that. */
void mgpu_statistics_fold(mgpu_side side, mgpu_saved_statistics s, const mgpu_array *kernel,
                          bool transposed, const mgpu_array *bias) {
    const int64_t in = kernel->shape[transposed], out = kernel->shape[!transposed];
    const bool inputs = side == MGPU_SIDE_INPUTS;
    float *biases = bias->data;
    for (int64_t j = 0; j < out; j++) {
        double sum = inputs ? biases[j] : biases[j] * s.deviation[j] + s.mean[j];
        for (int64_t i = 0; i < in; i++) {
            float *w = (float *)kernel->data + (transposed ? j * in + i : i * out + j);
            *w = (float)(inputs ? *w / s.deviation[i] : *w * s.deviation[j]);
            sum -= inputs ? *w * s.mean[i] : 0;
        }
        biases[j] = (float)sum;
    }
}
