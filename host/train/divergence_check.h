/* Finds that a caller's own steps have diverged, without waiting for the latest of them.
 *
 * Every 64 steps the device's stop reason is copied to the host in the stream's order, and 64 steps
 * later the host reads the copy. So the step that reports a divergence follows from the step that
 * diverged, and not from timing: it is the same on every rank and in every run. The host is held
 * back only if it is more than 64 steps ahead, and then the device has work to go on with. */
#ifndef MGPU_HOST_TRAIN_DIVERGENCE_CHECK_H
#define MGPU_HOST_TRAIN_DIVERGENCE_CHECK_H

#include "host/train/stepper.h"

/* One that is all zeros may be released. */
typedef struct mgpu_divergence_check {
    const mgpu_stepper *stepper;
    mgpu_transfer_slots staging;
    int64_t steps; /* since the run began */
    bool copied;   /* in this run */
} mgpu_divergence_check;

/* After a failure too, it must be released. */
mgpu_status mgpu_divergence_check_init(mgpu_divergence_check *check, const mgpu_stepper *stepper);
void mgpu_divergence_check_release(mgpu_divergence_check *check);

/* At the start of a run, which all ranks reach together. */
void mgpu_divergence_check_restart(mgpu_divergence_check *check);

/* After each step. */
mgpu_status mgpu_divergence_check_step(mgpu_divergence_check *check, bool *diverged);

#endif
