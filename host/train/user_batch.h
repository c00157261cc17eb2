/* The arrays that a caller gives to one call of a step, checked. */
#ifndef MGPU_HOST_TRAIN_USER_BATCH_H
#define MGPU_HOST_TRAIN_USER_BATCH_H

#include "host/train/stepper.h"

/* Weights are [n, 1]; what is absent has no columns. */
typedef struct mgpu_user_batch {
    mgpu_matrix inputs, targets, row_weights, column_weights, input_gradient;
    bool is_replayed; /* its inputs have the model's scale, whatever their type is now */
} mgpu_user_batch;

mgpu_status mgpu_user_batch_make(const mgpu_stepper *s, mgpu_matrix inputs, mgpu_matrix targets,
                                 const mgpu_step_options *options, mgpu_user_batch *given);

/* A batch of the replay buffer's, with no rows yet. */
mgpu_status mgpu_user_batch_make_replayed(const mgpu_stepper *s, const mgpu_step_options *options,
                                          mgpu_user_batch *batch);

/* Waits for the stream if its work could be writing one of the caller's host arrays. */
mgpu_status mgpu_user_batch_order_reads(const mgpu_stepper *s, const mgpu_user_batch *b);

#endif
