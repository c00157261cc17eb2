#include "host/model/standardizer.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "host/ops/names.h"

static int64_t table_bytes(int64_t cols) {
    return 3 * cols * (int64_t)sizeof(double);
}

mgpu_status mgpu_standardizer_init(mgpu_standardizer *standardizer, mgpu_device *device,
                                   int64_t cols) {
    MGPU_TRY(mgpu_column_moments_init(&standardizer->observed, device, "the statistics", cols,
                                      INT64_MAX));
    void *table;
    MGPU_TRY(mgpu_device_reserve_zeros(device, "the statistics", table_bytes(cols), &table));
    standardizer->mean = table;
    standardizer->deviation = standardizer->mean + cols;
    standardizer->inverse = standardizer->deviation + cols;
    return MGPU_OK;
}

void mgpu_standardizer_release(mgpu_standardizer *standardizer) {
    mgpu_device_free(standardizer->observed.device, standardizer->mean);
    mgpu_column_moments_release(&standardizer->observed);
}

int64_t mgpu_model_columns(const mgpu_model *model, mgpu_side side) {
    return side == MGPU_SIDE_INPUTS ? model->network.inputs : model->network.outputs;
}

bool mgpu_model_standardizes(const mgpu_model *model, mgpu_side side) {
    return model->owner->standardizer[side].mean != NULL;
}

static mgpu_status require_known(const mgpu_model *model, mgpu_side side) {
    MGPU_REQUIRE(!mgpu_model_standardizes(model, side) || model->owner->standardizer[side].known,
                 "the model standardises its %s, but has no statistics of them yet; call "
                 "mgpu_model_observe and mgpu_model_standardize, or mgpu_model_write_statistics",
                 mgpu_side_name(side));
    return MGPU_OK;
}

/* ---- Column transforms ---- */

static mgpu_side side_of(mgpu_transform_kind kind) {
    return kind == MGPU_INPUTS_IN || kind == MGPU_INPUT_GRADIENT_OUT ? MGPU_SIDE_INPUTS
                                                                     : MGPU_SIDE_TARGETS;
}

mgpu_column_transform mgpu_model_transform_later(const mgpu_model *model, mgpu_transform_kind kind,
                                                 float input_scale) {
    const mgpu_standardizer *s = &model->owner->standardizer[side_of(kind)];
    const bool values_in = kind == MGPU_INPUTS_IN || kind == MGPU_TARGETS_IN;
    return (mgpu_column_transform){
        .scale = side_of(kind) == MGPU_SIDE_INPUTS ? input_scale : 1,
        .subtract = values_in ? s->mean : NULL,
        .multiply = values_in || kind == MGPU_INPUT_GRADIENT_OUT ? s->inverse : s->deviation,
        .add = kind == MGPU_OUTPUTS_OUT ? s->mean : NULL};
}

mgpu_status mgpu_model_transform(const mgpu_model *model, mgpu_transform_kind kind,
                                 float input_scale, mgpu_column_transform *how) {
    *how = mgpu_model_transform_later(model, kind, input_scale);
    return require_known(model, side_of(kind));
}

mgpu_status mgpu_model_check_loss(const mgpu_model *model, mgpu_loss_kind loss) {
    MGPU_REQUIRE(mgpu_loss_regresses(loss) || !mgpu_model_standardizes(model, MGPU_SIDE_TARGETS),
                 "the model has standardize_targets, which is for a regression, but the loss is "
                 "%s; set `loss` to MGPU_LOSS_MSE, MGPU_LOSS_L1 or MGPU_LOSS_HUBER",
                 mgpu_loss_name(loss));
    return MGPU_OK;
}

/* ---- Reading and writing ---- */

int64_t mgpu_statistics_first_bad(const double *mean, const double *deviation, int64_t count) {
    int64_t col = 0;
    while (col < count && isfinite(mean[col]) && isfinite(deviation[col]) &&
           deviation[col] >= DBL_MIN)
        col++;
    return col;
}

static mgpu_status check_side(const mgpu_model *model, mgpu_side side, int64_t count) {
    MGPU_REQUIRE(side == MGPU_SIDE_INPUTS || side == MGPU_SIDE_TARGETS, "unknown side %d",
                 (int)side);
    const char *name = mgpu_side_name(side);
    MGPU_REQUIRE(mgpu_model_standardizes(model, side),
                 "the model does not standardise its %s; make it with standardize_%s", name, name);
    MGPU_REQUIRE(count > 0 && count == mgpu_model_columns(model, side),
                 "the model's %s have %" PRId64 " columns, not %" PRId64 "; give that as count",
                 name, mgpu_model_columns(model, side), count);
    return MGPU_OK;
}

mgpu_status mgpu_model_write_statistics(mgpu_model *model, mgpu_side side, const double *mean,
                                        const double *deviation, int64_t count) {
    MGPU_REQUIRE_POINTER(model);
    MGPU_REQUIRE_POINTER(mean);
    MGPU_REQUIRE_POINTER(deviation);
    MGPU_TRY(check_side(model, side, count));
    const int64_t bad = mgpu_statistics_first_bad(mean, deviation, count);
    MGPU_REQUIRE(bad == count,
                 "column %" PRId64 " of the %s has the mean %g and the deviation %g; both must be "
                 "finite, and the deviation above 0",
                 bad, mgpu_side_name(side), mean[bad], deviation[bad]);
    double *table = malloc((size_t)table_bytes(count));
    if (!table)
        return MGPU_OUT_OF_MEMORY("the statistics");
    for (int64_t col = 0; col < count; col++) {
        table[col] = mean[col];
        table[count + col] = deviation[col];
        table[2 * count + col] = 1 / deviation[col];
    }
    mgpu_standardizer *standardizer = &model->owner->standardizer[side];
    const mgpu_status status =
        mgpu_device_copy(model->device, standardizer->mean, table, table_bytes(count));
    free(table);
    model->owner->writes++;
    standardizer->resumed = false;
    standardizer->known |= status == MGPU_OK;
    return status;
}

mgpu_status mgpu_model_read_statistics(mgpu_model *model, mgpu_side side, double *mean,
                                       double *deviation, int64_t count) {
    MGPU_REQUIRE_POINTER(model);
    MGPU_REQUIRE_POINTER(mean);
    MGPU_REQUIRE_POINTER(deviation);
    MGPU_TRY(check_side(model, side, count));
    MGPU_TRY(require_known(model, side));
    const mgpu_standardizer *standardizer = &model->owner->standardizer[side];
    const int64_t bytes = count * (int64_t)sizeof(double);
    MGPU_TRY(mgpu_device_copy(model->device, mean, standardizer->mean, bytes));
    return mgpu_device_copy(model->device, deviation, standardizer->deviation, bytes);
}

/* Statistics that are not known are zeros, which no deviation is. */
mgpu_status mgpu_model_broadcast_statistics(mgpu_model *model, mgpu_comm *comm) {
    for (mgpu_side side = 0; side < (int)MGPU_SIDES; side++) {
        mgpu_standardizer *standardizer = &model->owner->standardizer[side];
        if (!standardizer->mean)
            continue;
        double first;
        MGPU_TRY(mgpu_comm_broadcast(comm, standardizer->mean,
                                     table_bytes(mgpu_model_columns(model, side))));
        MGPU_TRY(mgpu_device_copy(model->device, &first, standardizer->deviation, sizeof first));
        standardizer->known = first > 0;
    }
    return MGPU_OK;
}
