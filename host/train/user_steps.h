/* Steps on the caller's arrays: those of mgpu/step.h, and those of a run on a source of batches. */
#ifndef MGPU_HOST_TRAIN_USER_STEPS_H
#define MGPU_HOST_TRAIN_USER_STEPS_H

#include "host/train/trainer.h"

/* For a new trainer with no data set. */
mgpu_status mgpu_calls_init(mgpu_trainer *trainer);
void mgpu_calls_end_run(mgpu_trainer *trainer); /* if one is open */
void mgpu_calls_release(mgpu_trainer *trainer); /* for any trainer */

/* Launches the steps from *step to `end` on the source's batches. Once asked to stop, a trainer
 * that is alone leaves off, and a rank takes steps with no rows, which tell the others. */
mgpu_status mgpu_calls_launch(mgpu_trainer *trainer, int64_t *step, int64_t end);

#endif
