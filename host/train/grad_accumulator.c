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

static mgpu_model *model_of(const mgpu_grad_accumulator *in) {
    return in->stepper->model;
}

void mgpu_accumulator_init(mgpu_grad_accumulator *in, mgpu_stepper *s) {
    *in = (mgpu_grad_accumulator){.stepper = s};
    const int64_t rows = s->batch_size, inputs = model_of(in)->network.inputs,
                  outputs = model_of(in)->network.outputs;
    mgpu_staging_init(&in->inputs, s->device, "a batch's inputs", rows, inputs);
    mgpu_staging_init(&in->outputs, s->device, "a batch's outputs", rows, outputs);
    mgpu_staging_init(&in->targets, s->device, "a batch's targets", rows,
                      mgpu_score_takes_labels(s->score) ? 1 : outputs);
    mgpu_staging_init(&in->row_weights, s->device, "the rows' weights", rows, 1);
    mgpu_staging_init(&in->column_weights, s->device, "the columns' weights", outputs, 1);
}

void mgpu_accumulator_release(mgpu_grad_accumulator *in) {
    if (!in->stepper)
        return;
    mgpu_staging_buffer *stagings[] = {&in->inputs, &in->outputs, &in->targets, &in->row_weights,
                                       &in->column_weights};
    for (size_t i = 0; i < sizeof stagings / sizeof(mgpu_staging_buffer *); i++)
        mgpu_staging_release(stagings[i]);
    mgpu_plan_release(&in->layered);
}

void mgpu_accumulator_reset(mgpu_grad_accumulator *in) {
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

mgpu_status mgpu_user_batch_make(const mgpu_grad_accumulator *in, mgpu_matrix inputs,
                                 mgpu_matrix targets, const mgpu_step_options *options,
                                 mgpu_user_batch *user_batch) {
    const mgpu_network *network = &model_of(in)->network;
    mgpu_step_options o = defaults;
    MGPU_TRY(mgpu_options_read(&o, options, "mgpu_step_options"));
    *user_batch = (mgpu_user_batch){0};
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
    *user_batch =
        (mgpu_user_batch){inputs, targets, o.row_weights, o.column_weights, o.input_gradient};
    return MGPU_OK;
}

mgpu_status mgpu_user_batch_order_reads(const mgpu_grad_accumulator *in, const mgpu_user_batch *o) {
    const mgpu_matrix arrays[] = {o->inputs, o->targets, o->row_weights, o->column_weights};
    return mgpu_device_order_reads(in->stepper->device, arrays, sizeof arrays / sizeof *arrays);
}

/* ---- Training batches ---- */

mgpu_status mgpu_accumulator_transform_inputs(const mgpu_grad_accumulator *in, mgpu_matrix inputs,
                                              mgpu_column_transform *how) {
    float scale;
    MGPU_TRY(mgpu_model_fix_scale(model_of(in), inputs, &scale));
    return mgpu_model_transform(model_of(in), MGPU_INPUTS_IN, scale, how);
}

mgpu_status mgpu_accumulator_transform(const mgpu_grad_accumulator *in, mgpu_transform_kind kind,
                                       mgpu_column_transform *how) {
    return mgpu_model_transform(model_of(in), kind, model_of(in)->info.input_scale, how);
}

mgpu_train_batch mgpu_accumulator_train_batch(mgpu_grad_accumulator *in, int64_t rows) {
    const mgpu_stepper *s = in->stepper;
    const int ranks = mgpu_comm_size(s->comm);
    mgpu_train_batch train_batch = mgpu_stepper_train_batch(s, (mgpu_batch){.rows = rows});
    /* No rank knows the others' row counts, so each has its share of the masks' 2^32 rows. */
    train_batch.first_row = ((int64_t)1 << 32) / ranks * mgpu_comm_rank(s->comm) + in->rows;
    train_batch.summed = true;
    train_batch.gradient_limit =
        FLT_MAX; /* the update checks the norm, once it knows the divisor */
    train_batch.accumulate = in->has_gradients;
    in->rows += rows;
    return train_batch;
}

static mgpu_status reserve_once(const mgpu_grad_accumulator *in, const char *what, int64_t bytes,
                                void **memory) {
    return *memory ? MGPU_OK : mgpu_plan_reserve(&in->stepper->plan, what, bytes, memory);
}

/* Kernels take weights as packed floats. */
static mgpu_status take_weights(const mgpu_grad_accumulator *in, mgpu_staging_buffer *staging,
                                mgpu_matrix from, void **buffer, const float **weights) {
    mgpu_device *device = in->stepper->device;
    *weights = from.data;
    if (from.type == MGPU_F32 && (from.rows == 1 || from.row_stride == 1) &&
        mgpu_device_holds(device, from.data))
        return MGPU_OK;
    MGPU_TRY(reserve_once(in, "the loss's weights", mgpu_size_mul(staging->max_rows, sizeof(float)),
                          buffer));
    *weights = *buffer;
    return mgpu_staging_copy_in(staging, from, (mgpu_column_transform){.scale = 1},
                                mgpu_matrix_packed(*buffer, MGPU_F32, from.rows, 1));
}

/* Gives the training batch its arrays, from row `first` of the user batch. */
static mgpu_status take_arrays(mgpu_grad_accumulator *in, const mgpu_user_batch *user_batch,
                               int64_t first, mgpu_train_batch *train_batch) {
    mgpu_loss_terms *terms = &train_batch->terms;
    if (user_batch->row_weights.cols > 0)
        MGPU_TRY(take_weights(in, &in->row_weights,
                              mgpu_matrix_rows(user_batch->row_weights, first, train_batch->rows),
                              &in->row_weight_buffer, &terms->row_weights));
    if (user_batch->column_weights.cols > 0)
        MGPU_TRY(take_weights(in, &in->column_weights, user_batch->column_weights,
                              &in->column_weight_buffer, &terms->column_weights));
    mgpu_column_transform how;
    MGPU_TRY(mgpu_accumulator_transform_inputs(in, user_batch->inputs, &how));
    how.row_weights = terms->row_weights;
    MGPU_TRY(mgpu_staging_in(&in->inputs,
                             mgpu_matrix_rows(user_batch->inputs, first, train_batch->rows), how,
                             &train_batch->inputs));
    const mgpu_matrix targets = mgpu_matrix_rows(user_batch->targets, first, train_batch->rows);
    model_of(in)->classifies = mgpu_score_takes_labels(train_batch->score);
    if (mgpu_score_takes_labels(train_batch->score))
        return mgpu_staging_keep_in(&in->targets, targets, &train_batch->targets);
    MGPU_TRY(mgpu_accumulator_transform(in, MGPU_TARGETS_IN, &how));
    return mgpu_staging_in(&in->targets, targets, how, &train_batch->targets);
}

/* ---- Passes ---- */

mgpu_status mgpu_accumulator_plan(const mgpu_grad_accumulator *in, mgpu_plan *plan) {
    *plan = mgpu_plan_like(&in->stepper->plan);
    plan->wanted = MGPU_EXECUTOR_LAYERED;
    const mgpu_status status = mgpu_plan_make(plan);
    if (status != MGPU_OK) {
        mgpu_plan_release(plan);
        *plan = (mgpu_plan){0};
    }
    return status;
}

mgpu_status mgpu_accumulator_backward(mgpu_grad_accumulator *in, const mgpu_plan *plan,
                                      mgpu_train_batch train_batch, mgpu_matrix input_gradient) {
    train_batch.accumulate = in->has_gradients;
    if (input_gradient.cols == 0)
        return mgpu_layered_backward(plan, &train_batch, input_gradient);
    const int64_t ld = mgpu_padded(input_gradient.cols);
    MGPU_TRY(reserve_once(in, "the inputs' gradient",
                          mgpu_size_mul(plan->max_rows, ld * (int64_t)sizeof(float)),
                          &in->input_gradient));
    const mgpu_matrix ours =
        mgpu_layered_input_gradient(plan, in->input_gradient, train_batch.rows);
    MGPU_TRY(mgpu_layered_backward(plan, &train_batch, ours));
    mgpu_column_transform how;
    MGPU_TRY(mgpu_accumulator_transform(in, MGPU_INPUT_GRADIENT_OUT, &how));
    return mgpu_staging_out(&in->inputs, ours, how, input_gradient);
}

static mgpu_status find_gradients(mgpu_grad_accumulator *in, const mgpu_train_batch *train_batch,
                                  mgpu_matrix input_gradient) {
    const mgpu_plan *plan = &in->stepper->plan;
    if (plan->executor->find_gradients && input_gradient.cols == 0)
        return plan->executor->find_gradients(plan, train_batch);
    if (plan->executor != &mgpu_layered) {
        if (!in->layered.executor)
            MGPU_TRY(mgpu_accumulator_plan(in, &in->layered));
        plan = &in->layered;
    }
    MGPU_TRY(mgpu_layered_forward(plan, train_batch));
    MGPU_TRY(mgpu_layered_score(plan, train_batch));
    return mgpu_accumulator_backward(in, plan, *train_batch, input_gradient);
}

static mgpu_status add_weights(mgpu_grad_accumulator *in, const mgpu_train_batch *train_batch) {
    mgpu_device *device = in->stepper->device;
    MGPU_TRY(reserve_once(in, "the loss", device->backend->loss_scratch_size(device),
                          &in->weight_scratch));
    const mgpu_loss_args args = {.score = MGPU_SCORE_MEAN,
                                 .outputs = mgpu_matrix_packed(train_batch->terms.row_weights,
                                                               MGPU_F32, train_batch->rows, 1),
                                 .sums = &train_batch->state->weights,
                                 .accumulate = true,
                                 .scratch = in->weight_scratch};
    return device->backend->loss(device, &args);
}

mgpu_status mgpu_accumulator_add(mgpu_grad_accumulator *in, const mgpu_user_batch *user_batch,
                                 int64_t first, int64_t rows) {
    mgpu_train_batch train_batch = mgpu_accumulator_train_batch(in, rows);
    MGPU_TRY(take_arrays(in, user_batch, first, &train_batch));
    const mgpu_matrix input_gradient =
        user_batch->input_gradient.cols > 0
            ? mgpu_matrix_rows(user_batch->input_gradient, first, rows)
            : user_batch->input_gradient;
    MGPU_TRY(find_gradients(in, &train_batch, input_gradient));
    in->has_gradients = true;
    if (train_batch.terms.row_weights)
        return add_weights(in, &train_batch);
    in->load.plain_rows += rows;
    return MGPU_OK;
}

bool mgpu_accumulator_is_whole_step(const mgpu_grad_accumulator *in,
                                    const mgpu_user_batch *user_batch) {
    const mgpu_stepper *s = in->stepper;
    return !s->comm && !in->has_gradients && user_batch->inputs.rows > 0 &&
           user_batch->inputs.rows <= s->batch_size && user_batch->row_weights.cols == 0 &&
           user_batch->input_gradient.cols == 0 &&
           (user_batch->column_weights.cols == 0 ||
            !mgpu_stepper_plan_for(s, user_batch->inputs.rows)->executor->train);
}

mgpu_status mgpu_accumulator_whole_step(mgpu_grad_accumulator *in,
                                        const mgpu_user_batch *user_batch) {
    MGPU_TRY(mgpu_user_batch_order_reads(in, user_batch));
    mgpu_train_batch train_batch = mgpu_accumulator_train_batch(in, user_batch->inputs.rows);
    train_batch.summed = false;
    train_batch.gradient_limit = mgpu_optimizer_gradient_limit(&in->stepper->optimizer);
    MGPU_TRY(take_arrays(in, user_batch, 0, &train_batch));
    return mgpu_stepper_launch_step(in->stepper, &train_batch);
}
