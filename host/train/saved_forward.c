#include "host/train/saved_forward.h"

#include <inttypes.h>
#include <stdlib.h>

#include "host/core/matrix.h"
#include "host/core/sizes.h"
#include "host/executor/layered.h"

struct mgpu_saved_forward {
    mgpu_plan plan;
    void *inputs; /* a copy, since the caller's may change before the backward pass */
    mgpu_train_batch train_batch;
    int instance;        /* its number */
    int64_t step_number; /* the accumulator's at the latest pass; -1 if there is none */
    mgpu_saved_forward *next;
};

void mgpu_saved_forwards_release(mgpu_grad_accumulator *in) {
    for (mgpu_saved_forward *saved_forward; (saved_forward = in->saved_forwards);
         free(saved_forward)) {
        in->saved_forwards = saved_forward->next;
        mgpu_plan_release(&saved_forward->plan);
    }
}

static mgpu_status check_instance(const mgpu_grad_accumulator *in, const mgpu_model *instance) {
    MGPU_REQUIRE(!instance || instance->owner == in->stepper->model,
                 "the instance does not share the variables of the trainer's model; make it with "
                 "mgpu_model_share");
    return MGPU_OK;
}

/* The instance's pass in the step under way, or NULL. */
static mgpu_saved_forward *current_saved_forward(const mgpu_grad_accumulator *in,
                                                 const mgpu_model *instance) {
    mgpu_saved_forward *saved_forward = in->saved_forwards;
    while (saved_forward && (saved_forward->step_number != in->number ||
                             saved_forward->instance != (instance ? instance->number : 0)))
        saved_forward = saved_forward->next;
    return saved_forward;
}

/* One that this step has not used, so there are as many as a step has instances. */
static mgpu_status free_saved_forward(mgpu_grad_accumulator *in, mgpu_saved_forward **found) {
    mgpu_saved_forward **at = &in->saved_forwards;
    while (*at && (*at)->step_number == in->number)
        at = &(*at)->next;
    if (!*at && !(*at = calloc(1, sizeof **at)))
        return MGPU_OUT_OF_MEMORY("a forward pass");
    mgpu_saved_forward *saved_forward = *found = *at;
    saved_forward->step_number = -1;
    if (!saved_forward->plan.executor)
        MGPU_TRY(mgpu_accumulator_plan(in, &saved_forward->plan));
    if (saved_forward->inputs)
        return MGPU_OK;
    const int64_t row_bytes =
        mgpu_padded(saved_forward->plan.network->inputs) * (int64_t)sizeof(float);
    return mgpu_plan_reserve(&saved_forward->plan, "a batch's inputs",
                             mgpu_size_mul(saved_forward->plan.max_rows, row_bytes),
                             &saved_forward->inputs);
}

static mgpu_status record(mgpu_grad_accumulator *in, mgpu_saved_forward *saved_forward,
                          mgpu_matrix inputs, mgpu_matrix outputs) {
    const mgpu_matrix copy = mgpu_matrix_strided(saved_forward->inputs, MGPU_F32, inputs.rows,
                                                 inputs.cols, mgpu_padded(inputs.cols));
    mgpu_column_transform into, back;
    MGPU_TRY(mgpu_accumulator_transform_inputs(in, inputs, &into));
    MGPU_TRY(mgpu_accumulator_transform(in, MGPU_OUTPUTS_OUT, &back));
    MGPU_TRY(mgpu_device_order_reads(in->stepper->device, &inputs, 1));
    MGPU_TRY(mgpu_staging_copy_in(&in->inputs, inputs, into, copy));
    saved_forward->train_batch.inputs = mgpu_rows_of(copy);
    MGPU_TRY(mgpu_layered_forward(&saved_forward->plan, &saved_forward->train_batch));
    return mgpu_staging_out(&in->outputs, mgpu_layered_outputs(&saved_forward->plan, inputs.rows),
                            back, outputs);
}

mgpu_status mgpu_saved_forward_check_forward(const mgpu_grad_accumulator *in,
                                             const mgpu_model *instance, mgpu_matrix *inputs,
                                             mgpu_matrix *outputs) {
    const mgpu_stepper *s = in->stepper;
    const mgpu_network *network = &s->model->network;
    const int64_t rows = inputs->rows;
    MGPU_TRY(check_instance(in, instance));
    MGPU_TRY(mgpu_matrix_check_shape("inputs", inputs, MGPU_ROLE_GIVEN, rows, network->inputs));
    MGPU_TRY(
        mgpu_matrix_check_shape("outputs", outputs, MGPU_ROLE_RESULTS, rows, network->outputs));
    MGPU_REQUIRE(rows <= s->batch_size,
                 "the inputs have %" PRId64 " rows, but a forward pass keeps at most %" PRId64
                 "; give the trainer a larger batch_size",
                 rows, s->batch_size);
    float scale;
    return mgpu_model_scale_for(s->model, *inputs, &scale);
}

mgpu_status mgpu_saved_forward_forward(mgpu_grad_accumulator *in, const mgpu_model *instance,
                                       mgpu_matrix inputs, mgpu_matrix outputs) {
    mgpu_saved_forward *saved_forward = current_saved_forward(in, instance);
    if (!saved_forward)
        MGPU_TRY(free_saved_forward(in, &saved_forward));
    saved_forward->step_number = -1;
    saved_forward->instance = instance ? instance->number : 0;
    saved_forward->train_batch = mgpu_accumulator_train_batch(in, inputs.rows);
    if (inputs.rows > 0)
        MGPU_TRY(record(in, saved_forward, inputs, outputs));
    saved_forward->step_number = in->number;
    return MGPU_OK;
}

mgpu_status mgpu_saved_forward_backward(mgpu_grad_accumulator *in, const mgpu_model *instance,
                                        mgpu_matrix output_gradient, mgpu_matrix input_gradient) {
    const mgpu_stepper *s = in->stepper;
    const mgpu_saved_forward *saved_forward = current_saved_forward(in, instance);
    if (saved_forward->train_batch.rows == 0)
        return MGPU_OK;
    mgpu_column_transform how;
    MGPU_TRY(mgpu_accumulator_transform(in, MGPU_OUTPUT_GRADIENT_IN, &how));
    MGPU_TRY(mgpu_device_order_reads(s->device, &output_gradient, 1));
    MGPU_TRY(mgpu_staging_copy_in(
        &in->outputs, output_gradient, how,
        mgpu_layered_output_gradient(&saved_forward->plan, saved_forward->train_batch.rows)));
    if (!in->has_gradients) /* no loss will overwrite the step before's */
        MGPU_TRY(s->device->backend->clear(s->device, &s->state->batch, sizeof s->state->batch));
    MGPU_TRY(mgpu_accumulator_backward(in, &saved_forward->plan, saved_forward->train_batch,
                                       input_gradient));
    in->has_gradients = in->load.given = true;
    return MGPU_OK;
}

mgpu_status mgpu_saved_forward_check_backward(const mgpu_grad_accumulator *in,
                                              const mgpu_model *instance,
                                              mgpu_matrix *output_gradient,
                                              mgpu_matrix *input_gradient) {
    const mgpu_network *network = &in->stepper->model->network;
    MGPU_TRY(check_instance(in, instance));
    const mgpu_saved_forward *saved_forward = current_saved_forward(in, instance);
    MGPU_REQUIRE(saved_forward, "this instance has had no forward pass in the step under way; call "
                                "mgpu_trainer_forward first");
    const int64_t rows = saved_forward->train_batch.rows;
    MGPU_TRY(mgpu_matrix_check_shape("output_gradient", output_gradient, MGPU_ROLE_REALS, rows,
                                     network->outputs));
    if (!mgpu_matrix_is_absent(*input_gradient))
        MGPU_TRY(mgpu_matrix_check_shape("input_gradient", input_gradient, MGPU_ROLE_RESULTS, rows,
                                         network->inputs));
    return MGPU_OK;
}
