#include "host/train/saved_forward.h"

#include <inttypes.h>
#include <stdlib.h>

#include "host/core/matrix.h"
#include "host/core/sizes.h"
#include "host/executor/layered.h"
#include "host/train/user_steps.h"
#include "mgpu/step.h"

struct mgpu_saved_forward {
    mgpu_plan plan;
    void *inputs; /* a copy, since the caller's may change before the backward pass */
    mgpu_train_batch batch;
    int instance;        /* its number */
    int64_t step_number; /* the accumulator's at the latest pass; -1 if there is none */
    mgpu_saved_forward *next;
};

void mgpu_saved_forwards_release(mgpu_grad_accumulator *acc) {
    for (mgpu_saved_forward *saved; (saved = acc->saved_forwards); free(saved)) {
        acc->saved_forwards = saved->next;
        mgpu_plan_release(&saved->plan);
    }
}

static mgpu_status check(const mgpu_trainer *t, const mgpu_model *instance) {
    MGPU_TRY(mgpu_user_call_check(t));
    if (t->stepper.model->network.members > 1)
        return MGPU_FAIL(MGPU_ERROR_UNSUPPORTED,
                         "mgpu_trainer_forward and mgpu_trainer_backward take no ensemble; give "
                         "the trainer your loss as own_loss, which gets each member's outputs");
    MGPU_REQUIRE(!instance || instance->owner == t->stepper.model,
                 "the instance does not share the variables of the trainer's model; make it with "
                 "mgpu_model_share");
    return MGPU_OK;
}

/* The instance's pass in the step under way, or NULL. */
static mgpu_saved_forward *find_current(const mgpu_grad_accumulator *acc,
                                        const mgpu_model *instance) {
    mgpu_saved_forward *saved = acc->saved_forwards;
    while (saved && (saved->step_number != acc->number ||
                     saved->instance != (instance ? instance->number : 0)))
        saved = saved->next;
    return saved;
}

/* One that this step has not used, so there are as many as a step has instances. */
static mgpu_status find_unused(mgpu_grad_accumulator *acc, mgpu_saved_forward **found) {
    mgpu_saved_forward **at = &acc->saved_forwards;
    while (*at && (*at)->step_number == acc->number)
        at = &(*at)->next;
    if (!*at && !(*at = calloc(1, sizeof **at)))
        return MGPU_OUT_OF_MEMORY("a forward pass");
    mgpu_saved_forward *saved = *found = *at;
    saved->step_number = -1;
    if (!saved->plan.executor) /* for the model's own outputs, even if the loss takes its logits */
        MGPU_TRY(mgpu_accumulator_plan(acc, &acc->stepper->model->network, &saved->plan));
    if (saved->inputs)
        return MGPU_OK;
    const int64_t row_bytes = mgpu_padded(saved->plan.network->inputs) * (int64_t)sizeof(float);
    return mgpu_plan_reserve(&saved->plan, "a batch's inputs",
                             mgpu_size_mul(saved->plan.max_rows, row_bytes), &saved->inputs);
}

static mgpu_status record(mgpu_grad_accumulator *acc, mgpu_saved_forward *saved, mgpu_matrix inputs,
                          mgpu_matrix outputs) {
    const mgpu_matrix copy = mgpu_matrix_strided(saved->inputs, MGPU_F32, inputs.rows, inputs.cols,
                                                 mgpu_padded(inputs.cols));
    mgpu_column_transform into, back;
    MGPU_TRY(mgpu_accumulator_transform_inputs(acc, inputs, &into));
    MGPU_TRY(mgpu_accumulator_transform(acc, MGPU_OUTPUTS_OUT, &back));
    MGPU_TRY(mgpu_device_order_reads(acc->stepper->device, &inputs, 1));
    MGPU_TRY(mgpu_accumulator_note_bounds(acc, inputs, into, false));
    MGPU_TRY(mgpu_staging_copy_in(&acc->inputs, inputs, into, copy));
    saved->batch.inputs = mgpu_rows_of(copy);
    MGPU_TRY(mgpu_layered_forward(&saved->plan, &saved->batch));
    return mgpu_staging_out(&acc->outputs, mgpu_layered_outputs(&saved->plan, inputs.rows), back,
                            outputs);
}

static mgpu_status forward(mgpu_trainer *t, const mgpu_model *instance, mgpu_matrix inputs,
                           mgpu_matrix outputs) {
    MGPU_TRY(mgpu_user_call_enter(t));
    mgpu_grad_accumulator *acc = &t->accumulator;
    mgpu_saved_forward *saved = find_current(acc, instance);
    if (!saved)
        MGPU_TRY(find_unused(acc, &saved));
    saved->step_number = -1;
    saved->instance = instance ? instance->number : 0;
    saved->batch = mgpu_accumulator_train_batch(acc, inputs.rows);
    if (inputs.rows > 0)
        MGPU_TRY(record(acc, saved, inputs, outputs));
    saved->step_number = acc->number;
    return MGPU_OK;
}

mgpu_status mgpu_trainer_forward(mgpu_trainer *trainer, const mgpu_model *instance,
                                 mgpu_matrix inputs, mgpu_matrix outputs) {
    MGPU_TRY(check(trainer, instance));
    const mgpu_stepper *s = &trainer->stepper;
    const mgpu_network *network = &s->model->network;
    const int64_t rows = inputs.rows;
    MGPU_TRY(mgpu_matrix_check_shape("inputs", &inputs, MGPU_ROLE_GIVEN, rows, network->inputs));
    MGPU_TRY(
        mgpu_matrix_check_shape("outputs", &outputs, MGPU_ROLE_RESULTS, rows, network->outputs));
    MGPU_REQUIRE(rows <= s->batch_size,
                 "the inputs have %" PRId64 " rows, but a forward pass keeps at most %" PRId64
                 "; give the trainer a larger batch_size",
                 rows, s->batch_size);
    float scale;
    MGPU_TRY(mgpu_model_scale_for(s->model, inputs, &scale));
    return mgpu_trainer_leave(trainer, forward(trainer, instance, inputs, outputs));
}

static mgpu_status backward(mgpu_grad_accumulator *acc, const mgpu_saved_forward *saved,
                            mgpu_matrix output_gradient, mgpu_matrix input_gradient) {
    const mgpu_stepper *s = acc->stepper;
    if (saved->batch.rows == 0)
        return MGPU_OK;
    mgpu_column_transform how;
    MGPU_TRY(mgpu_accumulator_transform(acc, MGPU_OUTPUT_GRADIENT_IN, &how));
    MGPU_TRY(mgpu_device_order_reads(s->device, &output_gradient, 1));
    MGPU_TRY(mgpu_staging_copy_in(&acc->outputs, output_gradient, how,
                                  mgpu_layered_output_gradient(&saved->plan, saved->batch.rows)));
    MGPU_TRY(mgpu_accumulator_clear_scores(acc));
    MGPU_TRY(mgpu_accumulator_backward(acc, &saved->plan, saved->batch, input_gradient));
    acc->has_gradients = acc->added.given = true;
    return MGPU_OK;
}

mgpu_status mgpu_trainer_backward(mgpu_trainer *trainer, const mgpu_model *instance,
                                  mgpu_matrix output_gradient, mgpu_matrix input_gradient) {
    MGPU_TRY(check(trainer, instance));
    mgpu_grad_accumulator *acc = &trainer->accumulator;
    const mgpu_network *network = &trainer->stepper.model->network;
    const mgpu_saved_forward *saved = find_current(acc, instance);
    MGPU_REQUIRE(saved, "this instance has had no forward pass in the step under way; call "
                        "mgpu_trainer_forward first");
    MGPU_TRY(mgpu_matrix_check_shape("output_gradient", &output_gradient, MGPU_ROLE_REALS,
                                     saved->batch.rows, network->outputs));
    if (!mgpu_matrix_is_absent(input_gradient))
        MGPU_TRY(mgpu_matrix_check_shape("input_gradient", &input_gradient, MGPU_ROLE_RESULTS,
                                         saved->batch.rows, network->inputs));
    MGPU_TRY(mgpu_user_call_note_capture(trainer));
    mgpu_trainer_enter(trainer);
    const mgpu_status status = backward(acc, saved, output_gradient, input_gradient);
    return mgpu_trainer_leave(trainer, mgpu_accumulator_or_drop(acc, status));
}
