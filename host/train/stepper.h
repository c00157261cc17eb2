/* Gives a device the steps of a training run, without waiting for them. */
#ifndef MGPU_HOST_TRAIN_STEPPER_H
#define MGPU_HOST_TRAIN_STEPPER_H

#include "host/data/batch_reader.h"
#include "host/executor/optimizer.h"
#include "host/model/model.h"
#include "mgpu/trainer.h"

typedef struct mgpu_stepper {
    mgpu_device *device;
    mgpu_model *model;
    const mgpu_dataset
        *dataset;    /* NULL if the caller brings the batches; so is the batch reader's */
    mgpu_comm *comm; /* optional */
    mgpu_row_score score;
    mgpu_loss_terms terms;
    int64_t batch_size;      /* no larger than the largest rank's data set; with none, a pass's */
    int64_t steps_per_epoch; /* INT64_MAX with no data set */

    mgpu_optimizer optimizer;
    mgpu_plan plan;
    mgpu_plan small_plan; /* optional: the resident executor, for a caller's steps of few rows */
    mgpu_replayable_step full_step;
    mgpu_step_state *state; /* device memory */
    mgpu_batch_reader reader;
} mgpu_stepper;

/* The stepper must not move afterwards. After a failure too, it must be released. */
mgpu_status mgpu_stepper_init(mgpu_stepper *stepper, mgpu_model *model, const mgpu_dataset *dataset,
                              const mgpu_trainer_options *options);
void mgpu_stepper_release(mgpu_stepper *stepper);

mgpu_train_batch mgpu_stepper_train_batch(const mgpu_stepper *stepper, mgpu_batch batch);

/* The plan that takes a whole step of so many rows. */
const mgpu_plan *mgpu_stepper_plan_for(const mgpu_stepper *stepper, int64_t rows);

/* One step, with its update. */
mgpu_status mgpu_stepper_launch_step(const mgpu_stepper *stepper,
                                     const mgpu_train_batch *train_batch);

/* Makes the gradients and the scores those of no rows. */
mgpu_status mgpu_stepper_clear_step(const mgpu_stepper *stepper);

/* The steps that take the count of updates from `step` to `end`. */
mgpu_status mgpu_stepper_launch(mgpu_stepper *stepper, int64_t step, int64_t end);

/* The batch of the step after `step`, whatever the device's place in the data is. */
mgpu_status mgpu_stepper_peek(mgpu_stepper *stepper, int64_t step, mgpu_batch *batch);

/* Steps that are sure to take no noticeable time together; at least 1. */
int64_t mgpu_stepper_least_stride(const mgpu_stepper *stepper);

/* Waits for the launched steps, and copies the state to the host. */
mgpu_status mgpu_stepper_read_state(const mgpu_stepper *stepper, mgpu_step_state *host_state);

/* The rows of its epoch that the steps before `step` have used. */
int64_t mgpu_stepper_position(const mgpu_stepper *stepper, int64_t step);

/* Takes the host's copy of the state, and makes the device ready to go on from its last good step.
 */
mgpu_status mgpu_stepper_rewind(const mgpu_stepper *stepper, mgpu_step_state *host_state);

mgpu_sizes mgpu_stepper_sizes(const mgpu_stepper *stepper);

#endif
