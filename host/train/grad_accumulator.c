#include "host/train/grad_accumulator.h"

#include <float.h>

#include "host/core/sizes.h"
#include "host/executor/layered.h"
#include "host/ops/checks.h"

static mgpu_model *model_of(const mgpu_grad_accumulator *acc) {
    return acc->stepper->model;
}

void mgpu_accumulator_init(mgpu_grad_accumulator *acc, mgpu_stepper *s) {
    *acc = (mgpu_grad_accumulator){.stepper = s};
    const int64_t rows = s->batch_size, inputs = model_of(acc)->network.inputs,
                  outputs = model_of(acc)->network.outputs;
    mgpu_staging_init(&acc->inputs, s->device, "a batch's inputs", rows, inputs);
    mgpu_staging_init(&acc->outputs, s->device, "a batch's outputs", rows, outputs);
    mgpu_staging_init(&acc->targets, s->device, "a batch's targets", rows,
                      mgpu_score_takes_labels(s->score) ? 1
                      : s->plan.derivatives             ? mgpu_columns_with_jacobian(s->model)
                                                        : outputs);
    mgpu_staging_init(&acc->row_weights, s->device, "the rows' weights", rows, 1);
    mgpu_staging_init(&acc->column_weights, s->device, "the columns' weights", outputs, 1);
}

void mgpu_accumulator_release(mgpu_grad_accumulator *acc) {
    if (!acc->stepper)
        return;
    mgpu_staging_release(&acc->inputs);
    mgpu_staging_release(&acc->outputs);
    mgpu_staging_release(&acc->targets);
    mgpu_staging_release(&acc->row_weights);
    mgpu_staging_release(&acc->column_weights);
    mgpu_plan_release(&acc->layered);
    mgpu_derivative_plans_release(&acc->derivative_plans);
}

void mgpu_accumulator_reset(mgpu_grad_accumulator *acc) {
    acc->added = (mgpu_step_rows){0};
    acc->rows = 0;
    acc->has_gradients = false;
    acc->number++;
    acc->inputs.bounds = NULL;
    if (acc->stepper)
        acc->stepper->optimizer.bounds = (mgpu_step_bounds){.earlier = NULL};
}

mgpu_status mgpu_accumulator_check_empty(const mgpu_grad_accumulator *acc) {
    MGPU_REQUIRE(!acc->has_gradients,
                 "a step is under way; call mgpu_trainer_update or mgpu_trainer_discard first");
    return MGPU_OK;
}

/* ---- Batches for the executors ---- */

mgpu_status mgpu_accumulator_transform_inputs(const mgpu_grad_accumulator *acc, mgpu_matrix inputs,
                                              mgpu_column_transform *how) {
    float scale;
    MGPU_TRY(mgpu_model_fix_scale(model_of(acc), inputs, &scale));
    return mgpu_model_transform(model_of(acc), MGPU_INPUTS_IN, scale, how);
}

mgpu_status mgpu_accumulator_transform(const mgpu_grad_accumulator *acc, mgpu_transform_kind kind,
                                       mgpu_column_transform *how) {
    return mgpu_model_transform(model_of(acc), kind, model_of(acc)->info.input_scale, how);
}

mgpu_train_batch mgpu_accumulator_train_batch(mgpu_grad_accumulator *acc, int64_t rows) {
    const mgpu_stepper *s = acc->stepper;
    const int ranks = mgpu_comm_size(s->comm);
    mgpu_train_batch batch = mgpu_stepper_train_batch(s, (mgpu_batch){.rows = rows});
    /* No rank knows the others' row counts, so each has its share of the masks' 2^32 rows. */
    batch.first_row = ((int64_t)1 << 32) / ranks * mgpu_comm_rank(s->comm) + acc->rows;
    batch.summed = true;
    batch.gradient_limit = FLT_MAX; /* the update checks the norm, once it knows the divisor */
    batch.accumulate = acc->has_gradients;
    acc->rows += rows;
    return batch;
}

static mgpu_status reserve_once(const mgpu_grad_accumulator *acc, const char *what, int64_t bytes,
                                void **memory) {
    return *memory ? MGPU_OK : mgpu_plan_reserve(&acc->stepper->plan, what, bytes, memory);
}

/* Kernels take weights as packed floats. */
static mgpu_status take_weights(const mgpu_grad_accumulator *acc, mgpu_staging_buffer *staging,
                                mgpu_matrix from, void **buffer, const float **weights) {
    mgpu_device *device = acc->stepper->device;
    *weights = from.data;
    if (from.type == MGPU_F32 && (from.rows == 1 || from.row_stride == 1) &&
        mgpu_device_holds(device, from.data))
        return MGPU_OK;
    MGPU_TRY(reserve_once(acc, "the loss's weights",
                          mgpu_size_mul(staging->max_rows, sizeof(float)), buffer));
    *weights = *buffer;
    return mgpu_staging_copy_in(staging, from, (mgpu_column_transform){.scale = 1},
                                mgpu_matrix_packed(*buffer, MGPU_F32, from.rows, 1));
}

mgpu_status mgpu_accumulator_take_weights(mgpu_grad_accumulator *acc, const mgpu_user_batch *given,
                                          int64_t first, int64_t rows, mgpu_loss_terms *terms) {
    if (given->row_weights.cols > 0)
        MGPU_TRY(take_weights(acc, &acc->row_weights,
                              mgpu_matrix_rows(given->row_weights, first, rows),
                              &acc->row_weight_buffer, &terms->row_weights));
    if (given->column_weights.cols > 0)
        MGPU_TRY(take_weights(acc, &acc->column_weights, given->column_weights,
                              &acc->column_weight_buffer, &terms->column_weights));
    return MGPU_OK;
}

mgpu_status mgpu_accumulator_note_bounds(mgpu_grad_accumulator *acc, mgpu_matrix inputs,
                                         mgpu_column_transform how, bool ends_step) {
    mgpu_stepper *s = acc->stepper;
    mgpu_step_bounds *bounds = &s->optimizer.bounds;
    const bool is_held = mgpu_staging_holds(&acc->inputs, inputs);
    mgpu_widen_bounds_args rows = {.table = s->model->bounds.table,
                                   .x = {.source = inputs, .scale = how.scale},
                                   .rows = inputs.rows,
                                   .row_weights = how.row_weights};
    bounds->last = rows;
    if (is_held && ends_step)
        return MGPU_OK;
    bounds->last.rows = 0;
    bounds->earlier = rows.table = s->new_bounds;
    acc->inputs.bounds = is_held ? NULL : s->new_bounds;
    return is_held ? s->device->backend->widen_bounds(s->device, &rows) : MGPU_OK;
}

mgpu_status mgpu_accumulator_add_bounds(mgpu_grad_accumulator *acc, mgpu_matrix inputs,
                                        float scale) {
    const int64_t most =
        mgpu_staging_holds(&acc->inputs, inputs) ? inputs.rows : acc->inputs.max_rows;
    MGPU_TRY(mgpu_device_order_reads(acc->stepper->device, &inputs, 1));
    for (int64_t first = 0; first < inputs.rows; first += most) {
        mgpu_rows held;
        MGPU_TRY(mgpu_staging_keep_in(
            &acc->inputs, mgpu_matrix_rows(inputs, first, mgpu_min(most, inputs.rows - first)),
            &held));
        MGPU_TRY(mgpu_accumulator_note_bounds(acc, held.source,
                                              (mgpu_column_transform){.scale = scale}, false));
    }
    return MGPU_OK;
}

/* `left` is optional, and gets the part of the transform that is left to the executor. */
static mgpu_status take_values(mgpu_staging_buffer *staging, mgpu_matrix from,
                               mgpu_column_transform how, mgpu_rows *rows,
                               mgpu_column_transform *left) {
    if (left && mgpu_staging_holds(staging, from)) {
        *rows = mgpu_rows_of(from);
        *left = how;
        return MGPU_OK;
    }
    MGPU_TRY(mgpu_staging_in(staging, from, how, rows));
    if (left)
        *left = (mgpu_column_transform){.scale = rows->scale};
    return MGPU_OK;
}

/* Gives the batch its arrays, from row `first` of those given. With `left`, those on the device
 * stay as they are. `ends_step` is as for mgpu_accumulator_note_bounds. */
static mgpu_status take_arrays(mgpu_grad_accumulator *acc, const mgpu_user_batch *given,
                               int64_t first, bool ends_step, mgpu_train_batch *batch,
                               mgpu_batch_transforms *left) {
    MGPU_TRY(mgpu_accumulator_take_weights(acc, given, first, batch->rows, &batch->terms));
    mgpu_column_transform how;
    MGPU_TRY(given->is_replayed ? mgpu_accumulator_transform(acc, MGPU_INPUTS_IN, &how)
                                : mgpu_accumulator_transform_inputs(acc, given->inputs, &how));
    how.row_weights = batch->terms.row_weights;
    const mgpu_matrix inputs = mgpu_matrix_rows(given->inputs, first, batch->rows);
    MGPU_TRY(mgpu_accumulator_note_bounds(acc, inputs, how, ends_step));
    MGPU_TRY(take_values(&acc->inputs, inputs, how, &batch->inputs, left ? &left->inputs : NULL));
    const mgpu_matrix targets = mgpu_matrix_rows(given->targets, first, batch->rows);
    model_of(acc)->classifies = mgpu_score_takes_labels(batch->score);
    if (mgpu_score_takes_labels(batch->score))
        return mgpu_staging_keep_in(&acc->targets, targets, &batch->targets);
    MGPU_TRY(mgpu_accumulator_transform(acc, MGPU_TARGETS_IN, &how)); /* that it has statistics */
    MGPU_TRY(mgpu_stepper_target_transform(acc->stepper, model_of(acc)->info.input_scale, &how));
    return take_values(&acc->targets, targets, how, &batch->targets, left ? &left->targets : NULL);
}

/* ---- Passes ---- */

mgpu_status mgpu_accumulator_plan(const mgpu_grad_accumulator *acc, const mgpu_network *network,
                                  mgpu_plan *plan) {
    *plan = mgpu_plan_like(&acc->stepper->plan);
    plan->network = network;
    plan->wanted = MGPU_EXECUTOR_LAYERED;
    const mgpu_status status = mgpu_plan_make(plan);
    if (status != MGPU_OK) {
        mgpu_plan_release(plan);
        *plan = (mgpu_plan){0};
    }
    return status;
}

mgpu_status mgpu_accumulator_backward(mgpu_grad_accumulator *acc, const mgpu_plan *plan,
                                      mgpu_train_batch batch, mgpu_matrix input_gradient) {
    batch.accumulate = acc->has_gradients;
    if (input_gradient.cols == 0)
        return mgpu_layered_backward(plan, &batch, input_gradient);
    const int64_t ld = mgpu_padded(input_gradient.cols);
    MGPU_TRY(reserve_once(acc, "the inputs' gradient",
                          mgpu_size_mul(plan->max_rows, ld * (int64_t)sizeof(float)),
                          &acc->input_gradient));
    const mgpu_matrix ours = mgpu_layered_input_gradient(plan, acc->input_gradient, batch.rows);
    MGPU_TRY(mgpu_layered_backward(plan, &batch, ours));
    mgpu_column_transform how;
    MGPU_TRY(mgpu_accumulator_transform(acc, MGPU_INPUT_GRADIENT_OUT, &how));
    return mgpu_staging_out(&acc->inputs, ours, how, input_gradient);
}

static mgpu_status find_gradients(mgpu_grad_accumulator *acc, const mgpu_train_batch *batch,
                                  const mgpu_batch_transforms *transforms,
                                  mgpu_matrix input_gradient) {
    const mgpu_plan *plan = &acc->stepper->plan;
    if (plan->executor->find_gradients && input_gradient.cols == 0)
        return mgpu_plan_find_gradients(plan, batch, transforms);
    if (plan->executor != &mgpu_layered) {
        if (!acc->layered.executor)
            MGPU_TRY(mgpu_accumulator_plan(acc, plan->network, &acc->layered));
        plan = &acc->layered;
    }
    if (input_gradient.cols == 0)
        return mgpu_plan_find_gradients(plan, batch, NULL);
    MGPU_TRY(mgpu_layered_forward(plan, batch));
    MGPU_TRY(mgpu_layered_score(plan, batch));
    return mgpu_accumulator_backward(acc, plan, *batch, input_gradient);
}

static mgpu_status add_weights(mgpu_grad_accumulator *acc, const mgpu_train_batch *batch) {
    mgpu_device *device = acc->stepper->device;
    MGPU_TRY(reserve_once(acc, "the loss", device->backend->loss_scratch_size(device),
                          &acc->weight_scratch));
    const mgpu_loss_args args = {
        .score = MGPU_SCORE_MEAN,
        .outputs = mgpu_matrix_packed(batch->terms.row_weights, MGPU_F32, batch->rows, 1),
        .sums = &batch->state->weights,
        .accumulate = true,
        .scratch = acc->weight_scratch,
        .rejects_negatives = true};
    return device->backend->loss(device, &args);
}

/* The inputs' gradient takes the layered executor. */
static bool reads_any_arrays(const mgpu_plan *plan, const mgpu_user_batch *given) {
    return plan->executor->find_gradients_of_any && given->input_gradient.cols == 0;
}

static mgpu_status add_pass(mgpu_grad_accumulator *acc, const mgpu_user_batch *given, int64_t first,
                            int64_t rows, bool ends_step) {
    mgpu_train_batch batch = mgpu_accumulator_train_batch(acc, rows);
    mgpu_batch_transforms transforms = {0};
    mgpu_batch_transforms *left = reads_any_arrays(&acc->stepper->plan, given) ? &transforms : NULL;
    /* The inputs' gradient may take their place. */
    MGPU_TRY(
        take_arrays(acc, given, first, ends_step && given->input_gradient.cols == 0, &batch, left));
    const mgpu_matrix input_gradient = given->input_gradient.cols > 0
                                           ? mgpu_matrix_rows(given->input_gradient, first, rows)
                                           : given->input_gradient;
    MGPU_TRY(find_gradients(acc, &batch, left, input_gradient));
    acc->has_gradients = true;
    if (batch.terms.row_weights)
        return add_weights(acc, &batch);
    acc->added.plain_rows += rows;
    return MGPU_OK;
}

/* ---- Steps ---- */

mgpu_status mgpu_accumulator_clear_scores(const mgpu_grad_accumulator *acc) {
    const mgpu_stepper *s = acc->stepper;
    return acc->has_gradients
               ? MGPU_OK
               : s->device->backend->clear(s->device, &s->state->batch, sizeof s->state->batch);
}

mgpu_status mgpu_accumulator_discard(mgpu_grad_accumulator *acc) {
    const mgpu_stepper *s = acc->stepper;
    mgpu_accumulator_reset(acc);
    MGPU_TRY(mgpu_stepper_drop_bounds(s));
    /* The stop reason remembers an earlier step's divergence. */
    MGPU_TRY(
        s->device->backend->clear(s->device, &s->state->non_finite, sizeof s->state->non_finite));
    return s->device->backend->clear(s->device, &s->state->weights, sizeof s->state->weights);
}

mgpu_status mgpu_accumulator_or_drop(mgpu_grad_accumulator *acc, mgpu_status status) {
    if (status != MGPU_OK) {
        mgpu_parallel_drop_step(&acc->stepper->parallel);
        (void)mgpu_accumulator_discard(acc);
    }
    return status;
}

mgpu_status mgpu_accumulator_add(mgpu_grad_accumulator *acc, const mgpu_user_batch *given,
                                 bool ends_step) {
    const int64_t all = given->inputs.rows, most = acc->stepper->batch_size;
    MGPU_TRY(mgpu_user_batch_order_reads(acc->stepper, given));
    for (int64_t first = 0; first < all; first += most) {
        const bool is_last = ends_step && all - first <= most;
        if (is_last)
            mgpu_parallel_open_step(&acc->stepper->parallel);
        MGPU_TRY(mgpu_accumulator_or_drop(
            acc, add_pass(acc, given, first, mgpu_min(most, all - first), is_last)));
    }
    return MGPU_OK;
}

/* Whether one pass makes the step, with nothing left for the device to add up or weigh. */
static bool is_whole_step(const mgpu_grad_accumulator *acc, const mgpu_user_batch *given) {
    const mgpu_stepper *s = acc->stepper;
    const int64_t rows = given->inputs.rows;
    return !s->comm && !acc->has_gradients && rows > 0 && rows <= s->batch_size &&
           given->row_weights.cols == 0 && given->input_gradient.cols == 0 &&
           (given->column_weights.cols == 0 || !mgpu_stepper_plan_for(s, rows)->executor->train);
}

static mgpu_status launch_whole_step(mgpu_grad_accumulator *acc, const mgpu_user_batch *given) {
    MGPU_TRY(mgpu_user_batch_order_reads(acc->stepper, given));
    mgpu_train_batch batch =
        mgpu_stepper_train_batch(acc->stepper, (mgpu_batch){.rows = given->inputs.rows});
    batch.first_row = acc->rows;
    const mgpu_plan *plan = mgpu_stepper_plan_for(acc->stepper, batch.rows);
    mgpu_batch_transforms transforms = {0};
    mgpu_batch_transforms *left = reads_any_arrays(plan, given) ? &transforms : NULL;
    MGPU_TRY(take_arrays(acc, given, 0, true, &batch, left));
    return mgpu_stepper_launch_local(acc->stepper, &batch, left);
}

mgpu_status mgpu_accumulator_step(mgpu_grad_accumulator *acc, const mgpu_user_batch *given) {
    if (given->inputs.rows > 0 || acc->has_gradients || acc->stepper->comm)
        model_of(acc)->bounds.are_missing = false;
    if (is_whole_step(acc, given)) {
        MGPU_TRY(mgpu_accumulator_or_drop(acc, launch_whole_step(acc, given)));
    } else {
        MGPU_TRY(mgpu_accumulator_add(acc, given, true));
        if (!acc->has_gradients)
            MGPU_TRY(mgpu_stepper_clear_step(acc->stepper));
        MGPU_TRY(mgpu_stepper_update(acc->stepper, &acc->added, 0));
    }
    mgpu_accumulator_reset(acc);
    return MGPU_OK;
}
