#include "host/model/derivative_targets.h"

#include <inttypes.h>

#include "host/core/sizes.h"
#include "host/model/standardizer.h"

int64_t mgpu_columns_with_jacobian(const mgpu_model *model) {
    return mgpu_size_mul(model->network.outputs, 1 + model->network.inputs);
}

mgpu_status mgpu_jacobian_targets_check(const mgpu_model *model, mgpu_matrix targets) {
    MGPU_REQUIRE(mgpu_has_jacobians(model, targets),
                 "with a derivative_weight, a row of targets has %" PRId64
                 " values, the outputs and "
                 "then their Jacobian, but these have %" PRId64 " columns of %s",
                 mgpu_columns_with_jacobian(model), targets.cols, mgpu_dtype_name(targets.type));
    return MGPU_OK;
}

mgpu_status mgpu_jacobian_targets_transform(mgpu_model *model, float input_scale,
                                            mgpu_column_transform *how) {
    mgpu_jacobian_targets *t = &model->jacobian_targets;
    const int64_t cols = mgpu_columns_with_jacobian(model);
    if (!t->table)
        MGPU_TRY(mgpu_device_reserve(model->device, "the derivatives' units",
                                     mgpu_size_mul(cols, 2 * sizeof(double)), &t->table));
    const mgpu_prepare_derivatives_args args = {
        .in = mgpu_model_transform_later(model, MGPU_INPUTS_IN, input_scale),
        .out = mgpu_model_transform_later(model, MGPU_OUTPUTS_OUT, input_scale),
        .units = {(int32_t)model->network.inputs, (int32_t)model->network.outputs, 0, NULL},
        .target_means = t->table,
        .target_factors = (double *)t->table + cols,
        .by_input = model->owner->info.targets_by_input};
    *how = (mgpu_column_transform){
        .scale = 1, .subtract = args.target_means, .multiply = args.target_factors};
    return model->device->backend->prepare_derivatives(model->device, &args);
}

/* ---- In an evaluation ---- */

/* A row has its inputs, its targets, its Jacobian and its loss. */
static int64_t row_floats(const mgpu_model *model) {
    return mgpu_size_add(mgpu_size_mul(2, mgpu_columns_with_jacobian(model)),
                         model->network.inputs + 1);
}

static int64_t rows_at_once(const mgpu_model *model) {
    enum { FLOATS = 1 << 20 };
    return mgpu_min(model->inference.max_rows, mgpu_ceil_div(FLOATS, row_floats(model)));
}

static mgpu_derivative_job job_of(const mgpu_model *model) {
    return (mgpu_derivative_job){.has_jacobian = true,
                                 .by_input = model->owner->info.targets_by_input};
}

mgpu_status mgpu_jacobian_loss_reset(mgpu_model *model) {
    mgpu_jacobian_targets *t = &model->jacobian_targets;
    const mgpu_derivative_call no_rows = {.job = job_of(model)};
    MGPU_TRY(mgpu_derivative_job_check(&no_rows.job, &model->network, false));
    MGPU_TRY(mgpu_derivative_call_run(&model->derivative_plans, &model->inference, &no_rows));
    if (!t->rows)
        MGPU_TRY(mgpu_device_reserve(
            model->device, "the Jacobians",
            rows_at_once(model) * row_floats(model) * (int64_t)sizeof(float), &t->rows));
    if (!t->sums.scratch) {
        mgpu_score_sums_release(&t->sums);
        MGPU_TRY(mgpu_score_sums_init(&t->sums, model->device));
    }
    return mgpu_score_sums_reset(&t->sums);
}

static mgpu_matrix next_matrix(float **memory, int64_t rows, int64_t cols) {
    const mgpu_matrix m = mgpu_matrix_packed(*memory, MGPU_F32, rows, cols);
    *memory += rows * cols;
    return m;
}

static mgpu_status score_jacobians(mgpu_model *model, mgpu_matrix inputs, mgpu_matrix targets,
                                   float *memory) {
    const mgpu_network *n = &model->network;
    const mgpu_matrix jacobian = next_matrix(&memory, inputs.rows, n->outputs * n->inputs),
                      losses = next_matrix(&memory, inputs.rows, 1);
    const mgpu_derivative_call call = {
        .job = job_of(model),
        .arrays = {[MGPU_FIRSTS] = jacobian, [MGPU_CALL_INPUTS] = inputs},
        .in.scale = 1,
        .out.scale = 1};
    MGPU_TRY(mgpu_derivative_call_run(&model->derivative_plans, &model->inference, &call));
    const mgpu_derivative_loss_args args = {.jacobian.first = jacobian,
                                            .count = 1,
                                            .inputs = (int32_t)n->inputs,
                                            .outputs = (int32_t)n->outputs,
                                            .col_step = 1,
                                            .by_input = call.job.by_input,
                                            .targets = mgpu_rows_of(targets),
                                            .weight = model->owner->info.derivative_weight /
                                                      (float)jacobian.cols,
                                            .row_losses = losses.data};
    MGPU_TRY(model->device->backend->clear(model->device, losses.data, mgpu_matrix_span(losses)));
    MGPU_TRY(model->device->backend->derivative_loss(model->device, &args));
    return mgpu_score_sums_add(&model->jacobian_targets.sums, MGPU_SCORE_MEAN, losses,
                               (mgpu_rows){0});
}

mgpu_status mgpu_jacobian_loss_add(mgpu_model *model, mgpu_batch batch) {
    mgpu_column_transform in, wide;
    MGPU_TRY(mgpu_model_transform(model, MGPU_INPUTS_IN, batch.inputs.scale, &in));
    MGPU_TRY(mgpu_jacobian_targets_transform(model, batch.inputs.scale, &wide));
    for (int64_t rows; batch.rows > 0; batch.rows -= rows) {
        rows = mgpu_min(batch.rows, rows_at_once(model));
        float *memory = model->jacobian_targets.rows;
        const mgpu_matrix inputs = next_matrix(&memory, rows, model->network.inputs),
                          targets = next_matrix(&memory, rows, batch.targets.source.cols);
        MGPU_TRY(mgpu_rows_convert(model->device, batch.inputs, in, inputs));
        MGPU_TRY(mgpu_rows_convert(model->device, batch.targets, wide, targets));
        MGPU_TRY(score_jacobians(model, inputs, targets, memory));
        batch.inputs.first.value += rows, batch.targets.first.value += rows;
    }
    return MGPU_OK;
}

mgpu_status mgpu_jacobian_loss_read(const mgpu_model *model, mgpu_comm *comm, mgpu_scores *scores) {
    mgpu_scores own;
    MGPU_TRY(mgpu_score_sums_read(&model->jacobian_targets.sums, comm, MGPU_SCORE_MEAN, 1, &own));
    scores->loss += own.loss;
    return MGPU_OK;
}

void mgpu_jacobian_targets_release(mgpu_model *model) {
    mgpu_score_sums_release(&model->jacobian_targets.sums);
    mgpu_device_free(model->device, model->jacobian_targets.table);
    mgpu_device_free(model->device, model->jacobian_targets.rows);
}
