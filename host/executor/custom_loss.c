#include "host/executor/custom_loss.h"

#include "host/core/sizes.h"

mgpu_status mgpu_own_loss_reserve(mgpu_plan *plan, mgpu_own_loss_memory *m) {
    const int64_t column = mgpu_size_mul(plan->max_rows, sizeof(float));
    const int64_t matrix = mgpu_size_mul(column, mgpu_padded(plan->network->outputs));
    MGPU_TRY(mgpu_plan_reserve(plan, "the loss", matrix, &m->targets));
    MGPU_TRY(mgpu_plan_reserve(plan, "the loss", matrix, &m->gradient));
    return mgpu_plan_reserve(plan, "the loss", column, &m->row_losses);
}

static mgpu_matrix shaped_as(mgpu_matrix outputs, void *data) {
    return mgpu_matrix_strided(data, MGPU_F32, outputs.rows, outputs.cols,
                               mgpu_padded(outputs.cols));
}

mgpu_status mgpu_own_loss_run(const mgpu_plan *plan, const mgpu_own_loss_memory *m,
                              const mgpu_loss_args *args) {
    mgpu_device *device = plan->device;
    const mgpu_loss_call call = {.stream = mgpu_device_stream(device),
                                 .outputs = args->outputs,
                                 .targets = shaped_as(args->outputs, m->targets),
                                 .row_losses = m->row_losses,
                                 .gradient = shaped_as(args->outputs, m->gradient)};
    MGPU_TRY(device->backend->gather(
        device, &(mgpu_gather_args){.rows = args->targets, .batch = call.targets}));
    const mgpu_status status = plan->own_loss(plan->user, &call);
    if (status == MGPU_ERROR_CALLBACK)
        return MGPU_FAIL(status, "your loss function failed");
    MGPU_TRY(status);

    const mgpu_loss_args mean = {
        .score = MGPU_SCORE_MEAN,
        .terms.row_weights = args->terms.row_weights,
        .outputs = mgpu_matrix_packed(m->row_losses, MGPU_F32, args->outputs.rows, 1),
        .sums = args->sums,
        .accumulate = args->accumulate,
        .non_finite = args->non_finite,
        .scratch = args->scratch};
    MGPU_TRY(device->backend->loss(device, &mean));
    const mgpu_column_transform weighed = {
        .scale = args->gradient_scale, .row_weights = args->terms.row_weights, .weigh = true};
    return device->backend->convert(
        device, &(mgpu_convert_args){.from = call.gradient, .how = weighed, .to = args->gradient});
}
