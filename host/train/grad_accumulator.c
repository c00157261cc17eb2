#include "host/train/grad_accumulator.h"

#include <float.h>

#include "host/core/options.h"
#include "host/core/sizes.h"
#include "host/executor/layered.h"
#include "host/ops/checks.h"

static const mgpu_step_options defaults = {.size = sizeof defaults};

void mgpu_step_options_init(mgpu_step_options *options, size_t size) {
    mgpu_options_init(options, size, &defaults);
}

static mgpu_model *model_of(const mgpu_intake *in) {
    return in->stepper->optimizer.model;
}

void mgpu_intake_init(mgpu_intake *in, mgpu_stepper *s) {
    *in = (mgpu_intake){.stepper = s};
    const int64_t rows = s->batch_size, inputs = model_of(in)->network.inputs,
                  outputs = model_of(in)->network.outputs;
    mgpu_port_init(&in->inputs, s->device, "a batch's inputs", rows, inputs);
    mgpu_port_init(&in->outputs, s->device, "a batch's outputs", rows, outputs);
    mgpu_port_init(&in->targets, s->device, "a batch's targets", rows,
                   mgpu_score_takes_labels(s->score) ? 1 : outputs);
    mgpu_port_init(&in->row_weights, s->device, "the rows' weights", rows, 1);
    mgpu_port_init(&in->column_weights, s->device, "the columns' weights", outputs, 1);
}

void mgpu_intake_release(mgpu_intake *in) {
    if (!in->stepper)
        return;
    mgpu_port *ports[] = {&in->inputs, &in->outputs, &in->targets, &in->row_weights,
                          &in->column_weights};
    for (size_t i = 0; i < sizeof ports / sizeof(mgpu_port *); i++)
        mgpu_port_release(ports[i]);
    mgpu_plan_release(&in->layered);
}

void mgpu_intake_reset(mgpu_intake *in) {
    in->load = (mgpu_step_load){0};
    in->rows = 0;
    in->has_gradients = false;
    in->number++;
}

/* ---- Checking ---- */

static mgpu_status check_weights(const char *name, mgpu_matrix *weights, int64_t count) {
    if (mgpu_matrix_is_absent(*weights))
        return MGPU_OK;
    if (weights->rows == 1 && weights->cols != 1)
        *weights = mgpu_matrix_transposed(*weights);
    return mgpu_matrix_check_shape(name, weights, MGPU_ROLE_REALS, count, 1);
}

mgpu_status mgpu_offer_make(const mgpu_intake *in, mgpu_matrix inputs, mgpu_matrix targets,
                            const mgpu_step_options *options, mgpu_offer *offer) {
    const mgpu_network *network = &model_of(in)->network;
    mgpu_step_options o = defaults;
    MGPU_TRY(mgpu_options_read(&o, options, "mgpu_step_options"));
    *offer = (mgpu_offer){0};
    if (mgpu_matrix_is_absent(inputs) && mgpu_matrix_is_absent(targets))
        return MGPU_OK;
    const int64_t rows = inputs.rows;
    MGPU_TRY(mgpu_matrix_check_shape("inputs", &inputs, MGPU_ROLE_GIVEN, rows, network->inputs));
    MGPU_TRY(
        mgpu_matrix_check_shape("targets", &targets, MGPU_ROLE_GIVEN_TARGETS, rows, targets.cols));
    MGPU_TRY(mgpu_targets_check(in->stepper->score, targets, network->outputs));
    float scale;
    MGPU_TRY(mgpu_model_scale_for(model_of(in), inputs, &scale));
    MGPU_TRY(check_weights("row_weights", &o.row_weights, rows));
    MGPU_TRY(check_weights("column_weights", &o.column_weights, network->outputs));
    MGPU_REQUIRE(o.column_weights.cols == 0 || !in->stepper->plan.own_loss,
                 "column_weights cannot go with a loss of your own, which must apply them itself");
    if (!mgpu_matrix_is_absent(o.input_gradient))
        MGPU_TRY(mgpu_matrix_check_shape("input_gradient", &o.input_gradient, MGPU_ROLE_RESULTS,
                                         rows, network->inputs));
    *offer = (mgpu_offer){inputs, targets, o.row_weights, o.column_weights, o.input_gradient};
    return MGPU_OK;
}

mgpu_status mgpu_offer_order_reads(const mgpu_intake *in, const mgpu_offer *o) {
    const mgpu_matrix arrays[] = {o->inputs, o->targets, o->row_weights, o->column_weights};
    return mgpu_device_order_reads(in->stepper->device, arrays, sizeof arrays / sizeof *arrays);
}

/* ---- Lessons ---- */

mgpu_status mgpu_intake_recast_inputs(const mgpu_intake *in, mgpu_matrix inputs, mgpu_recast *how) {
    float scale;
    MGPU_TRY(mgpu_model_settle_scale(model_of(in), inputs, &scale));
    return mgpu_model_recast(model_of(in), MGPU_INPUTS_IN, scale, how);
}

mgpu_status mgpu_intake_recast(const mgpu_intake *in, mgpu_crossing crossing, mgpu_recast *how) {
    return mgpu_model_recast(model_of(in), crossing, model_of(in)->info.input_scale, how);
}

mgpu_lesson mgpu_intake_lesson(mgpu_intake *in, int64_t rows) {
    const mgpu_stepper *s = in->stepper;
    const int ranks = mgpu_comm_size(s->comm);
    mgpu_lesson lesson = mgpu_stepper_lesson(s, (mgpu_batch){.rows = rows});
    /* No rank knows the others' row counts, so each has its share of the masks' 2^32 rows. */
    lesson.first_row = ((int64_t)1 << 32) / ranks * mgpu_comm_rank(s->comm) + in->rows;
    lesson.summed = true;
    lesson.gradient_limit = FLT_MAX; /* the update checks the norm, once it knows the divisor */
    lesson.accumulate = in->has_gradients;
    in->rows += rows;
    return lesson;
}

static mgpu_status reserve_once(const mgpu_intake *in, const char *what, int64_t bytes,
                                void **memory) {
    return *memory ? MGPU_OK : mgpu_plan_reserve(&in->stepper->plan, what, bytes, memory);
}

/* Kernels take weights as packed floats. */
static mgpu_status take_weights(const mgpu_intake *in, mgpu_port *port, mgpu_matrix from,
                                void **buffer, const float **weights) {
    mgpu_device *device = in->stepper->device;
    *weights = from.data;
    if (from.type == MGPU_F32 && (from.rows == 1 || from.row_stride == 1) &&
        mgpu_device_holds(device, from.data))
        return MGPU_OK;
    MGPU_TRY(reserve_once(in, "the loss's weights", mgpu_size_mul(port->max_rows, sizeof(float)),
                          buffer));
    *weights = *buffer;
    return mgpu_port_copy_in(port, from, (mgpu_recast){.scale = 1},
                             mgpu_matrix_packed(*buffer, MGPU_F32, from.rows, 1));
}

/* Gives the lesson its arrays, from row `first` of the offer's. */
static mgpu_status take_arrays(mgpu_intake *in, const mgpu_offer *offer, int64_t first,
                               mgpu_lesson *lesson) {
    mgpu_loss_terms *terms = &lesson->terms;
    if (offer->row_weights.cols > 0)
        MGPU_TRY(take_weights(in, &in->row_weights,
                              mgpu_matrix_rows(offer->row_weights, first, lesson->rows),
                              &in->row_weight_buffer, &terms->row_weights));
    if (offer->column_weights.cols > 0)
        MGPU_TRY(take_weights(in, &in->column_weights, offer->column_weights,
                              &in->column_weight_buffer, &terms->column_weights));
    mgpu_recast how;
    MGPU_TRY(mgpu_intake_recast_inputs(in, offer->inputs, &how));
    how.row_weights = terms->row_weights;
    MGPU_TRY(mgpu_port_in(&in->inputs, mgpu_matrix_rows(offer->inputs, first, lesson->rows), how,
                          &lesson->inputs));
    const mgpu_matrix targets = mgpu_matrix_rows(offer->targets, first, lesson->rows);
    model_of(in)->classifies = mgpu_score_takes_labels(lesson->score);
    if (mgpu_score_takes_labels(lesson->score))
        return mgpu_port_keep_in(&in->targets, targets, &lesson->targets);
    MGPU_TRY(mgpu_intake_recast(in, MGPU_TARGETS_IN, &how));
    return mgpu_port_in(&in->targets, targets, how, &lesson->targets);
}

/* ---- Passes ---- */

mgpu_status mgpu_intake_plan(const mgpu_intake *in, mgpu_plan *plan) {
    *plan = mgpu_plan_like(&in->stepper->plan);
    plan->in_layers = true;
    const mgpu_status status = mgpu_plan_make(plan);
    if (status != MGPU_OK) {
        mgpu_plan_release(plan);
        *plan = (mgpu_plan){0};
    }
    return status;
}

mgpu_status mgpu_intake_backward(mgpu_intake *in, const mgpu_plan *plan, mgpu_lesson lesson,
                                 mgpu_matrix input_gradient) {
    lesson.accumulate = in->has_gradients;
    if (input_gradient.cols == 0)
        return mgpu_layered_backward(plan, &lesson, input_gradient);
    const int64_t ld = mgpu_padded(input_gradient.cols);
    MGPU_TRY(reserve_once(in, "the inputs' gradient",
                          mgpu_size_mul(plan->max_rows, ld * (int64_t)sizeof(float)),
                          &in->input_gradient));
    const mgpu_matrix ours = mgpu_layered_input_gradient(plan, in->input_gradient, lesson.rows);
    MGPU_TRY(mgpu_layered_backward(plan, &lesson, ours));
    mgpu_recast how;
    MGPU_TRY(mgpu_intake_recast(in, MGPU_INPUT_GRADIENT_OUT, &how));
    return mgpu_port_out(&in->inputs, ours, how, input_gradient);
}

static mgpu_status find_gradients(mgpu_intake *in, const mgpu_lesson *lesson,
                                  mgpu_matrix input_gradient) {
    const mgpu_plan *plan = &in->stepper->plan;
    if (plan->executor->find_gradients && input_gradient.cols == 0)
        return plan->executor->find_gradients(plan, lesson);
    if (plan->executor != &mgpu_layered) {
        if (!in->layered.executor)
            MGPU_TRY(mgpu_intake_plan(in, &in->layered));
        plan = &in->layered;
    }
    MGPU_TRY(mgpu_layered_forward(plan, lesson));
    MGPU_TRY(mgpu_layered_score(plan, lesson));
    return mgpu_intake_backward(in, plan, *lesson, input_gradient);
}

static mgpu_status add_weights(mgpu_intake *in, const mgpu_lesson *lesson) {
    mgpu_device *device = in->stepper->device;
    MGPU_TRY(reserve_once(in, "the loss", device->backend->loss_scratch_size(device),
                          &in->weight_scratch));
    const mgpu_loss_args args = {
        .score = MGPU_SCORE_MEAN,
        .outputs = mgpu_matrix_packed(lesson->terms.row_weights, MGPU_F32, lesson->rows, 1),
        .sums = &lesson->state->weights,
        .accumulate = true,
        .scratch = in->weight_scratch};
    return device->backend->loss(device, &args);
}

mgpu_status mgpu_intake_add(mgpu_intake *in, const mgpu_offer *offer, int64_t first, int64_t rows) {
    mgpu_lesson lesson = mgpu_intake_lesson(in, rows);
    MGPU_TRY(take_arrays(in, offer, first, &lesson));
    const mgpu_matrix input_gradient = offer->input_gradient.cols > 0
                                           ? mgpu_matrix_rows(offer->input_gradient, first, rows)
                                           : offer->input_gradient;
    MGPU_TRY(find_gradients(in, &lesson, input_gradient));
    in->has_gradients = true;
    if (lesson.terms.row_weights)
        return add_weights(in, &lesson);
    in->load.plain_rows += rows;
    return MGPU_OK;
}

bool mgpu_intake_is_whole_step(const mgpu_intake *in, const mgpu_offer *offer) {
    const mgpu_stepper *s = in->stepper;
    return !s->comm && !in->has_gradients && offer->inputs.rows > 0 &&
           offer->inputs.rows <= s->batch_size && offer->row_weights.cols == 0 &&
           offer->input_gradient.cols == 0 &&
           (offer->column_weights.cols == 0 ||
            !mgpu_stepper_plan_for(s, offer->inputs.rows)->executor->train);
}

mgpu_status mgpu_intake_whole_step(mgpu_intake *in, const mgpu_offer *offer) {
    MGPU_TRY(mgpu_offer_order_reads(in, offer));
    mgpu_lesson lesson = mgpu_intake_lesson(in, offer->inputs.rows);
    lesson.summed = false;
    lesson.gradient_limit = mgpu_optimizer_gradient_limit(&in->stepper->optimizer);
    MGPU_TRY(take_arrays(in, offer, 0, &lesson));
    return mgpu_stepper_launch_step(in->stepper, &lesson);
}
