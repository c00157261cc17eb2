#include "host/train/hooks/scratch_step.h"

#include <math.h>

#include "host/core/sizes.h"

static mgpu_status reserve_zeros(mgpu_scratch_step *s, int64_t bytes, void *pointer) {
    void **memory = pointer;
    MGPU_TRY(mgpu_plan_reserve(&s->plan, "the summaries' scratch memory", bytes, memory));
    return s->stepper->device->backend->clear(s->stepper->device, *memory, bytes);
}

/* Replaces each buffer that the update writes with a new one. */
static mgpu_status reserve_for_update(mgpu_scratch_step *s, int64_t flat_bytes) {
    float **buffers[] = {&s->optimizer.weights, &s->optimizer.m, &s->optimizer.v};
    for (size_t i = 0; i < sizeof buffers / sizeof *buffers; i++)
        if (*buffers[i])
            MGPU_TRY(reserve_zeros(s, flat_bytes, buffers[i]));
    return s->optimizer.weights_bf16 ? reserve_zeros(s, flat_bytes / 2, &s->optimizer.weights_bf16)
                                     : MGPU_OK;
}

mgpu_status mgpu_scratch_step_init(mgpu_scratch_step *s, const mgpu_stepper *stepper,
                                   int64_t max_rows, bool updates, mgpu_observer observer) {
    const mgpu_model *model = stepper->model;
    *s = (mgpu_scratch_step){.stepper = stepper,
                             .plan = mgpu_plan_like(&stepper->plan),
                             .optimizer = stepper->optimizer};
    s->plan.max_rows = max_rows;
    s->plan.optimizer = &s->optimizer;
    s->plan.observer = observer;
    s->plan.wanted = MGPU_EXECUTOR_LAYERED;
    MGPU_TRY(mgpu_plan_make(&s->plan));
    if (stepper->plan.derivatives) {
        s->with_derivatives = mgpu_plan_like(&s->plan);
        s->with_derivatives.derivatives = stepper->plan.derivatives;
        MGPU_TRY(mgpu_plan_make(&s->with_derivatives));
    }
    const int64_t flat_bytes = model->network.parameters.floats * (int64_t)sizeof(float);
    const int64_t row_bytes = mgpu_padded(model->network.outputs) * (int64_t)sizeof(float);
    MGPU_TRY(reserve_zeros(s, flat_bytes, &s->optimizer.gradients));
    MGPU_TRY(reserve_zeros(s, sizeof *s->state, &s->state));
    MGPU_TRY(reserve_zeros(s, mgpu_size_mul(max_rows, row_bytes), &s->outputs));
    return updates ? reserve_for_update(s, flat_bytes) : MGPU_OK;
}

void mgpu_scratch_step_release(mgpu_scratch_step *s) {
    mgpu_plan_release(&s->with_derivatives);
    mgpu_plan_release(&s->plan);
}

mgpu_status mgpu_scratch_step_outputs(const mgpu_scratch_step *s, mgpu_batch batch) {
    const int64_t cols = s->plan.network->outputs;
    return mgpu_plan_outputs(
        &s->plan, batch.inputs,
        mgpu_matrix_strided(s->outputs, MGPU_F32, batch.rows, cols, mgpu_padded(cols)));
}

mgpu_status mgpu_scratch_step_gradients(mgpu_scratch_step *s, mgpu_batch batch, int64_t step) {
    mgpu_device *device = s->stepper->device;
    MGPU_TRY(device->backend->clear(device, s->state, sizeof *s->state));
    s->plan.step_offset = step;
    mgpu_train_batch rows = mgpu_stepper_train_batch(s->stepper, batch);
    rows.state = s->state;
    rows.gradient_limit = INFINITY;
    return mgpu_plan_find_gradients(s->with_derivatives.executor ? &s->with_derivatives : &s->plan,
                                    &rows, NULL);
}

mgpu_status mgpu_scratch_step_update(const mgpu_scratch_step *s) {
    MGPU_TRY(mgpu_optimizer_apply(&s->optimizer, s->state, NULL, s->stepper->reader.period));
    return s->plan.observer.call(s->plan.observer.context, MGPU_STAGE_UPDATE, 0, (mgpu_matrix){0});
}
