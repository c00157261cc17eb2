#include "host/train/saved_forward.h"

#include <inttypes.h>
#include <stdlib.h>

#include "host/core/matrix.h"
#include "host/core/sizes.h"
#include "host/executor/layered.h"

struct mgpu_tape {
    mgpu_plan plan;
    void *inputs; /* a copy, since the caller's may change before the backward pass */
    mgpu_lesson lesson;
    int instance;        /* its number */
    int64_t step_number; /* the intake's at the latest pass; -1 if there is none */
    mgpu_tape *next;
};

void mgpu_tapes_release(mgpu_intake *in) {
    for (mgpu_tape *tape; (tape = in->tapes); free(tape)) {
        in->tapes = tape->next;
        mgpu_plan_release(&tape->plan);
    }
}

static mgpu_status check_instance(const mgpu_intake *in, const mgpu_model *instance) {
    MGPU_REQUIRE(!instance || instance->owner == in->stepper->optimizer.model,
                 "the instance does not share the variables of the trainer's model; make it with "
                 "mgpu_model_share");
    return MGPU_OK;
}

/* The instance's pass in the step under way, or NULL. */
static mgpu_tape *current_tape(const mgpu_intake *in, const mgpu_model *instance) {
    mgpu_tape *tape = in->tapes;
    while (tape &&
           (tape->step_number != in->number || tape->instance != (instance ? instance->number : 0)))
        tape = tape->next;
    return tape;
}

/* One that this step has not used, so there are as many as a step has instances. */
static mgpu_status free_tape(mgpu_intake *in, mgpu_tape **found) {
    mgpu_tape **at = &in->tapes;
    while (*at && (*at)->step_number == in->number)
        at = &(*at)->next;
    if (!*at && !(*at = calloc(1, sizeof **at)))
        return MGPU_OUT_OF_MEMORY("a forward pass");
    mgpu_tape *tape = *found = *at;
    tape->step_number = -1;
    if (!tape->plan.executor)
        MGPU_TRY(mgpu_intake_plan(in, &tape->plan));
    if (tape->inputs)
        return MGPU_OK;
    const int64_t row_bytes =
        mgpu_padded(tape->plan.model->network.inputs) * (int64_t)sizeof(float);
    return mgpu_plan_reserve(&tape->plan, "a batch's inputs",
                             mgpu_size_mul(tape->plan.max_rows, row_bytes), &tape->inputs);
}

static mgpu_status record(mgpu_intake *in, mgpu_tape *tape, mgpu_matrix inputs,
                          mgpu_matrix outputs) {
    const mgpu_matrix copy = mgpu_matrix_strided(tape->inputs, MGPU_F32, inputs.rows, inputs.cols,
                                                 mgpu_padded(inputs.cols));
    mgpu_recast into, back;
    MGPU_TRY(mgpu_intake_recast_inputs(in, inputs, &into));
    MGPU_TRY(mgpu_intake_recast(in, MGPU_OUTPUTS_OUT, &back));
    MGPU_TRY(mgpu_device_order_reads(in->stepper->device, &inputs, 1));
    MGPU_TRY(mgpu_port_copy_in(&in->inputs, inputs, into, copy));
    tape->lesson.inputs = mgpu_rows_of(copy);
    MGPU_TRY(mgpu_layered_forward(&tape->plan, &tape->lesson));
    return mgpu_port_out(&in->outputs, mgpu_layered_outputs(&tape->plan, inputs.rows), back,
                         outputs);
}

mgpu_status mgpu_tape_check_forward(const mgpu_intake *in, const mgpu_model *instance,
                                    mgpu_matrix *inputs, mgpu_matrix *outputs) {
    const mgpu_stepper *s = in->stepper;
    const mgpu_network *network = &s->optimizer.model->network;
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
    return mgpu_model_scale_for(s->optimizer.model, *inputs, &scale);
}

mgpu_status mgpu_tape_forward(mgpu_intake *in, const mgpu_model *instance, mgpu_matrix inputs,
                              mgpu_matrix outputs) {
    mgpu_tape *tape = current_tape(in, instance);
    if (!tape)
        MGPU_TRY(free_tape(in, &tape));
    tape->step_number = -1;
    tape->instance = instance ? instance->number : 0;
    tape->lesson = mgpu_intake_lesson(in, inputs.rows);
    if (inputs.rows > 0)
        MGPU_TRY(record(in, tape, inputs, outputs));
    tape->step_number = in->number;
    return MGPU_OK;
}

mgpu_status mgpu_tape_backward(mgpu_intake *in, const mgpu_model *instance,
                               mgpu_matrix output_gradient, mgpu_matrix input_gradient) {
    const mgpu_stepper *s = in->stepper;
    const mgpu_tape *tape = current_tape(in, instance);
    if (tape->lesson.rows == 0)
        return MGPU_OK;
    mgpu_recast how;
    MGPU_TRY(mgpu_intake_recast(in, MGPU_OUTPUT_GRADIENT_IN, &how));
    MGPU_TRY(mgpu_device_order_reads(s->device, &output_gradient, 1));
    MGPU_TRY(mgpu_port_copy_in(&in->outputs, output_gradient, how,
                               mgpu_layered_output_gradient(&tape->plan, tape->lesson.rows)));
    if (!in->has_gradients) /* no loss will overwrite the step before's */
        MGPU_TRY(s->device->backend->clear(s->device, &s->state->batch, sizeof s->state->batch));
    MGPU_TRY(mgpu_intake_backward(in, &tape->plan, tape->lesson, input_gradient));
    in->has_gradients = in->load.given = true;
    return MGPU_OK;
}

mgpu_status mgpu_tape_check_backward(const mgpu_intake *in, const mgpu_model *instance,
                                     mgpu_matrix *output_gradient, mgpu_matrix *input_gradient) {
    const mgpu_network *network = &in->stepper->optimizer.model->network;
    MGPU_TRY(check_instance(in, instance));
    const mgpu_tape *tape = current_tape(in, instance);
    MGPU_REQUIRE(tape, "this instance has had no forward pass in the step under way; call "
                       "mgpu_trainer_forward first");
    const int64_t rows = tape->lesson.rows;
    MGPU_TRY(mgpu_matrix_check_shape("output_gradient", output_gradient, MGPU_ROLE_REALS, rows,
                                     network->outputs));
    if (!mgpu_matrix_is_absent(*input_gradient))
        MGPU_TRY(mgpu_matrix_check_shape("input_gradient", input_gradient, MGPU_ROLE_RESULTS, rows,
                                         network->inputs));
    return MGPU_OK;
}
