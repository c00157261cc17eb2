/* Gathers the step under way from a caller's arrays. */
#ifndef MGPU_HOST_TRAIN_GRAD_ACCUMULATOR_H
#define MGPU_HOST_TRAIN_GRAD_ACCUMULATOR_H

#include "host/data/staging_buffer.h"
#include "host/train/user_batch.h"

typedef struct mgpu_saved_forward mgpu_saved_forward;

typedef struct mgpu_grad_accumulator {
    mgpu_stepper *stepper;
    mgpu_staging_buffer inputs, outputs, targets, row_weights, column_weights;

    /* Each of these is made at first need. */
    mgpu_plan layered; /* for what the stepper's executor cannot do */
    void *row_weight_buffer, *column_weight_buffer, *weight_scratch, *input_gradient;
    mgpu_saved_forward *saved_forwards; /* a list; see saved_forward.h */
    mgpu_derivative_plans *derivative_plans;

    /* The step under way. */
    mgpu_step_rows added;
    int64_t rows;       /* that have had their dropout masks */
    bool has_gradients; /* so further ones are added */
    int64_t number;     /* changes whenever a step ends or is dropped */
} mgpu_grad_accumulator;

/* The accumulator must not move afterwards. One that is all zeros may be released. */
void mgpu_accumulator_init(mgpu_grad_accumulator *acc, mgpu_stepper *stepper);
void mgpu_accumulator_release(mgpu_grad_accumulator *acc);

/* Adds the rows to the step, in passes of the batch size. `ends_step` lets ranks sum the upper
 * layers' gradients while the last pass finds the others. */
mgpu_status mgpu_accumulator_add(mgpu_grad_accumulator *acc, const mgpu_user_batch *given,
                                 bool ends_step);

/* Adds the rows, if there are any, and ends the step. Collective. */
mgpu_status mgpu_accumulator_step(mgpu_grad_accumulator *acc, const mgpu_user_batch *given);

/* Both start on another step. The second also clears what this one left on the device. */
void mgpu_accumulator_reset(mgpu_grad_accumulator *acc);
mgpu_status mgpu_accumulator_discard(mgpu_grad_accumulator *acc);

/* For a call that would lose the gradients of a step that is under way. */
mgpu_status mgpu_accumulator_check_empty(const mgpu_grad_accumulator *acc);

/* ---- For the replay buffer ---- */

/* Gives `terms` the weights of one pass, from row `first`. They last until the next pass. */
mgpu_status mgpu_accumulator_take_weights(mgpu_grad_accumulator *acc, const mgpu_user_batch *given,
                                          int64_t first, int64_t rows, mgpu_loss_terms *terms);

/* ---- For the backward passes of a caller's own loss ---- */

/* Before one. No loss will overwrite the scores of the step before. */
mgpu_status mgpu_accumulator_clear_scores(const mgpu_grad_accumulator *acc);

/* Passes `status` on. A failure may leave part of a gradient, so it drops the step. */
mgpu_status mgpu_accumulator_or_drop(mgpu_grad_accumulator *acc, mgpu_status status);

/* Summed, with no arrays, and with dropout masks that no other rows of this step have. */
mgpu_train_batch mgpu_accumulator_train_batch(mgpu_grad_accumulator *acc, int64_t rows);

mgpu_status mgpu_accumulator_transform(const mgpu_grad_accumulator *acc, mgpu_transform_kind kind,
                                       mgpu_column_transform *how);

/* For MGPU_INPUTS_IN. The first inputs fix the model's input scale, if it has none yet. */
mgpu_status mgpu_accumulator_transform_inputs(const mgpu_grad_accumulator *acc, mgpu_matrix inputs,
                                              mgpu_column_transform *how);

/* Has the step add these inputs to the model's bounds, if it is applied. Call it before they go
 * through `acc->inputs`, which takes the bounds of host arrays. With `ends_step` they and their row
 * weights stay as they are until the update, which then reads them itself. */
mgpu_status mgpu_accumulator_note_bounds(mgpu_grad_accumulator *acc, mgpu_matrix inputs,
                                         mgpu_column_transform how, bool ends_step);

/* The same for any number of inputs that do not go through `acc->inputs`. */
mgpu_status mgpu_accumulator_add_bounds(mgpu_grad_accumulator *acc, mgpu_matrix inputs,
                                        float scale);

/* A plan like the stepper's, with the layered executor. After a failure it is all zeros. */
mgpu_status mgpu_accumulator_plan(const mgpu_grad_accumulator *acc, const mgpu_network *network,
                                  mgpu_plan *plan);

/* The backward pass of such a plan. `input_gradient` is the caller's, and may be absent. */
mgpu_status mgpu_accumulator_backward(mgpu_grad_accumulator *acc, const mgpu_plan *plan,
                                      mgpu_train_batch batch, mgpu_matrix input_gradient);

#endif
