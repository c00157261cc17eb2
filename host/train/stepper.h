/* The step driver. It launches steps without waiting for them, alone or with other ranks, and on a
 * data set or on the caller's arrays. A step finds gradients, all-reduces them if there are ranks,
 * and updates the weights. */
#ifndef MGPU_HOST_TRAIN_STEPPER_H
#define MGPU_HOST_TRAIN_STEPPER_H

#include <stdatomic.h>

#include "host/data/batch_reader.h"
#include "host/data/shard.h"
#include "host/model/model.h"
#include "host/train/data_parallel.h"

typedef struct mgpu_stepper {
    mgpu_device *device;
    mgpu_model *model;
    const mgpu_dataset *dataset; /* NULL if the caller brings the batches */
    mgpu_comm *comm;             /* optional */
    mgpu_row_score score;
    mgpu_loss_terms terms;
    mgpu_derivative_job derivatives; /* for the plan, if its loss_weight is above 0 */
    int64_t batch_size;      /* no larger than the largest rank's data set; with none, a pass's */
    int64_t steps_per_epoch; /* INT64_MAX with no data set */

    mgpu_optimizer optimizer;
    mgpu_plan plan;
    mgpu_plan small_plan;   /* optional: the resident executor, for a caller's steps of few rows */
    mgpu_shard usual_shard; /* of a full batch */
    mgpu_replayable_step usual_step;
    mgpu_step_state *state; /* device memory */
    /* Device memory: a table of the data set's bounds, or of those of the step under way. */
    uint64_t *new_bounds;
    mgpu_batch_reader reader;
    mgpu_data_parallel parallel;
    int64_t shared_writes; /* the model's count, if the ranks' are still alike; -1 at first */
    atomic_bool stop;      /* has been requested, by any thread */
} mgpu_stepper;

/* The stepper must not move afterwards. After a failure too, it must be released. */
mgpu_status mgpu_stepper_init(mgpu_stepper *stepper, mgpu_model *model, const mgpu_dataset *dataset,
                              const mgpu_trainer_options *options);
void mgpu_stepper_release(mgpu_stepper *stepper);

mgpu_train_batch mgpu_stepper_train_batch(const mgpu_stepper *stepper, mgpu_batch batch);

/* What brings the targets into the network's units. With Jacobians it launches a kernel. The
 * statistics need not be known yet. */
mgpu_status mgpu_stepper_target_transform(const mgpu_stepper *stepper, float input_scale,
                                          mgpu_column_transform *how);

/* The plan that takes a whole step of so many rows. */
const mgpu_plan *mgpu_stepper_plan_for(const mgpu_stepper *stepper, int64_t rows);

/* The part of a step that needs no other rank. For a trainer that is alone, that is all of it.
 * `transforms` is as for mgpu_plan_find_gradients. */
mgpu_status mgpu_stepper_launch_local(mgpu_stepper *stepper, const mgpu_train_batch *batch,
                                      const mgpu_batch_transforms *transforms);

/* Ends a step whose gradients are launched, and is collective. `added` is as for the optimizer.
 * Only ranks with a data set need `next_step`. */
mgpu_status mgpu_stepper_update(mgpu_stepper *stepper, const mgpu_step_rows *added,
                                int64_t next_step);

/* Makes the gradients and the scores those of no rows. */
mgpu_status mgpu_stepper_clear_step(const mgpu_stepper *stepper);

/* Forgets the bounds of a caller's rows that no step will apply. */
mgpu_status mgpu_stepper_drop_bounds(const mgpu_stepper *stepper);

/* The data set's steps that take the count of updates from `step` to `end`. Collective. */
mgpu_status mgpu_stepper_launch(mgpu_stepper *stepper, int64_t step, int64_t end);

/* Takes part in the other ranks' steps from `step` to `end` with no rows, and waits. */
mgpu_status mgpu_stepper_pad_steps(mgpu_stepper *stepper, int64_t step, int64_t end);

/* Replaces the optimizer's lr and final_lr, for the steps that are launched from now on. */
void mgpu_stepper_set_rates(mgpu_stepper *stepper, double lr, double final_lr);

/* By mgpu_trainer_request_stop, or by a signal. */
bool mgpu_stepper_is_asked_to_stop(const mgpu_stepper *stepper);

/* The batch of the step after `step`, whatever the device's place in the data is. */
mgpu_status mgpu_stepper_peek(mgpu_stepper *stepper, int64_t step, mgpu_batch *batch);

/* Steps that are sure to take no noticeable time together; at least 1. */
int64_t mgpu_stepper_least_stride(const mgpu_stepper *stepper);

/* Both wait for the launched steps, and copy the state to the host. The second first waits for the
 * communicator, and so reports its timeout or its failure. */
mgpu_status mgpu_stepper_read_state(const mgpu_stepper *stepper, mgpu_step_state *host_state);
mgpu_status mgpu_stepper_wait(const mgpu_stepper *stepper, mgpu_step_state *host_state);

/* The rows of its epoch that the steps before `step` have used. */
int64_t mgpu_stepper_position(const mgpu_stepper *stepper, int64_t step);

/* Readies the device to go on from the last good step in the host's copy of the state. */
mgpu_status mgpu_stepper_rewind(const mgpu_stepper *stepper, mgpu_step_state *host_state);

mgpu_sizes mgpu_stepper_sizes(const mgpu_stepper *stepper);

#endif
