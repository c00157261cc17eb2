#include "host/train/hooks/scratch_step.h"

#include <math.h>

#include "host/core/sizes.h"

static mgpu_status reserve_zeros(mgpu_scratch_step *r, int64_t bytes, void *pointer) {
    void **memory = pointer;
    MGPU_TRY(mgpu_plan_reserve(&r->plan, "the summaries' scratch memory", bytes, memory));
    return r->stepper->device->backend->clear(r->stepper->device, *memory, bytes);
}

/* Replaces each buffer that the update writes with a new one. */
static mgpu_status reserve_for_update(mgpu_scratch_step *r, int64_t flat_bytes) {
    float **buffers[] = {&r->optimizer.weights, &r->optimizer.m, &r->optimizer.v};
    for (size_t i = 0; i < sizeof buffers / sizeof *buffers; i++)
        if (*buffers[i])
            MGPU_TRY(reserve_zeros(r, flat_bytes, buffers[i]));
    return r->optimizer.weights_bf16 ? reserve_zeros(r, flat_bytes / 2, &r->optimizer.weights_bf16)
                                     : MGPU_OK;
}

mgpu_status mgpu_scratch_step_init(mgpu_scratch_step *r, const mgpu_stepper *stepper,
                                   int64_t max_rows, bool updates, mgpu_observer observer) {
    const mgpu_model *model = stepper->model;
    *r = (mgpu_scratch_step){.stepper = stepper,
                             .plan = mgpu_plan_like(&stepper->plan),
                             .optimizer = stepper->optimizer};
    r->plan.max_rows = max_rows;
    r->plan.optimizer = &r->optimizer;
    r->plan.observer = observer;
    r->plan.wanted = MGPU_EXECUTOR_LAYERED;
    MGPU_TRY(mgpu_plan_make(&r->plan));
    const int64_t flat_bytes = model->network.parameters.floats * (int64_t)sizeof(float);
    const int64_t row_bytes = mgpu_padded(model->network.outputs) * (int64_t)sizeof(float);
    MGPU_TRY(reserve_zeros(r, flat_bytes, &r->optimizer.gradients));
    MGPU_TRY(reserve_zeros(r, sizeof *r->state, &r->state));
    MGPU_TRY(reserve_zeros(r, mgpu_size_mul(max_rows, row_bytes), &r->outputs));
    return updates ? reserve_for_update(r, flat_bytes) : MGPU_OK;
}

void mgpu_scratch_step_release(mgpu_scratch_step *r) {
    mgpu_plan_release(&r->plan);
}

mgpu_status mgpu_scratch_step_outputs(const mgpu_scratch_step *r, mgpu_batch batch) {
    const int64_t cols = r->plan.network->outputs;
    return r->plan.executor->predict(
        &r->plan, batch.inputs,
        mgpu_matrix_strided(r->outputs, MGPU_F32, batch.rows, cols, mgpu_padded(cols)));
}

mgpu_status mgpu_scratch_step_gradients(mgpu_scratch_step *r, mgpu_batch batch, int64_t step) {
    mgpu_device *device = r->stepper->device;
    MGPU_TRY(device->backend->clear(device, r->state, sizeof *r->state));
    r->plan.step_offset = step;
    const mgpu_train_batch train_batch = {.inputs = batch.inputs,
                                          .targets = batch.targets,
                                          .rows = batch.rows,
                                          .score = r->stepper->score,
                                          .terms = r->stepper->terms,
                                          .state = r->state,
                                          .gradient_limit = INFINITY};
    return r->plan.executor->find_gradients(&r->plan, &train_batch);
}

mgpu_status mgpu_scratch_step_update(const mgpu_scratch_step *r) {
    MGPU_TRY(mgpu_optimizer_apply(&r->optimizer, r->state, NULL, r->stepper->reader.period));
    return r->plan.observer.call(r->plan.observer.context, MGPU_STAGE_UPDATE, 0, (mgpu_matrix){0});
}
