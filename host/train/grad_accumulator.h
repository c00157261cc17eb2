/* Gathers the step under way from a caller's arrays. */
#ifndef MGPU_HOST_TRAIN_GRAD_ACCUMULATOR_H
#define MGPU_HOST_TRAIN_GRAD_ACCUMULATOR_H

#include "host/data/staging_buffer.h"
#include "host/train/stepper.h"

typedef struct mgpu_saved_forward mgpu_saved_forward;

typedef struct mgpu_grad_accumulator {
    mgpu_stepper *stepper;
    mgpu_staging_buffer inputs, outputs, targets, row_weights, column_weights;

    /* Each of these is made at first need. */
    mgpu_plan layered; /* for what the stepper's executor cannot do */
    void *row_weight_buffer, *column_weight_buffer, *weight_scratch, *input_gradient;
    mgpu_saved_forward *saved_forwards; /* a list; see saved_forward.h */

    /* The step under way. */
    mgpu_step_load load;
    int64_t rows;       /* that have had their dropout masks */
    bool has_gradients; /* so further ones are added */
    int64_t number;     /* changes whenever a step ends or is dropped */
} mgpu_grad_accumulator;

/* The arrays of one call, checked. Weights are [n, 1]; what is absent has no columns. */
typedef struct mgpu_user_batch {
    mgpu_matrix inputs, targets, row_weights, column_weights, input_gradient;
} mgpu_user_batch;

/* The accumulator must not move afterwards. One that is all zeros may be released. */
void mgpu_accumulator_init(mgpu_grad_accumulator *accumulator, mgpu_stepper *stepper);
void mgpu_accumulator_release(mgpu_grad_accumulator *accumulator);

mgpu_status mgpu_user_batch_make(const mgpu_grad_accumulator *accumulator, mgpu_matrix inputs,
                                 mgpu_matrix targets, const mgpu_step_options *options,
                                 mgpu_user_batch *user_batch);

/* Waits for the stream if its work could be writing a host array of the user batch. */
mgpu_status mgpu_user_batch_order_reads(const mgpu_grad_accumulator *accumulator,
                                        const mgpu_user_batch *user_batch);

/* Adds rows to the step: at least 1, and at most the batch size. */
mgpu_status mgpu_accumulator_add(mgpu_grad_accumulator *accumulator,
                                 const mgpu_user_batch *user_batch, int64_t first, int64_t rows);

/* Whether the user batch can be a step by itself, with nothing left for the device to add up or
 * weigh; and that step, with its update. */
bool mgpu_accumulator_is_whole_step(const mgpu_grad_accumulator *accumulator,
                                    const mgpu_user_batch *user_batch);
mgpu_status mgpu_accumulator_whole_step(mgpu_grad_accumulator *accumulator,
                                        const mgpu_user_batch *user_batch);

/* Starts on another step. */
void mgpu_accumulator_reset(mgpu_grad_accumulator *accumulator);

/* ---- For saved_forward.c ---- */

/* Summed, with no arrays, and with dropout masks that no other rows of this step have. */
mgpu_train_batch mgpu_accumulator_train_batch(mgpu_grad_accumulator *accumulator, int64_t rows);

mgpu_status mgpu_accumulator_transform(const mgpu_grad_accumulator *accumulator,
                                       mgpu_transform_kind kind, mgpu_column_transform *how);

/* For MGPU_INPUTS_IN. The first inputs fix the model's input scale, if it has none yet. */
mgpu_status mgpu_accumulator_transform_inputs(const mgpu_grad_accumulator *accumulator,
                                              mgpu_matrix inputs, mgpu_column_transform *how);

/* A plan like the stepper's, with the layered executor. After a failure it is all zeros. */
mgpu_status mgpu_accumulator_plan(const mgpu_grad_accumulator *accumulator, mgpu_plan *plan);

/* The backward pass of such a plan. `input_gradient` is the caller's, and may be absent. */
mgpu_status mgpu_accumulator_backward(mgpu_grad_accumulator *accumulator, const mgpu_plan *plan,
                                      mgpu_train_batch train_batch, mgpu_matrix input_gradient);

#endif
