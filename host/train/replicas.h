/* Ranks stay alike because they have the same job, start alike and apply the same updates. Every
 * call is collective, and does nothing for a trainer that is alone. */
#ifndef MGPU_HOST_TRAIN_REPLICAS_H
#define MGPU_HOST_TRAIN_REPLICAS_H

#include "host/train/validator.h"

/* Fails on every rank if their networks, optimizers, batches or processors differ. */
mgpu_status mgpu_replicas_check_jobs(const mgpu_stepper *stepper);

/* Before a run, every rank takes rank 0's counts of steps and state of validation, and its weights
 * and slots unless nothing but this trainer's runs has changed any rank's since it last did. */
mgpu_status mgpu_replicas_sync(mgpu_stepper *stepper, int64_t last_step, mgpu_step_state *state,
                               mgpu_validation_state *validation);

/* Merges the bounds of the ranks' own rows. A caller that wrote weights or statistics in the run
 * may have made the ranks differ, and nothing else would show it. The models are compared only if
 * one was written to. */
mgpu_status mgpu_replicas_end_run(const mgpu_stepper *stepper);

#endif
