/* The calls of mgpu/step.h. They make up a run, from the first of them to mgpu_trainer_finish. */
#ifndef MGPU_HOST_TRAIN_USER_STEPS_H
#define MGPU_HOST_TRAIN_USER_STEPS_H

#include "host/train/trainer.h"

mgpu_status mgpu_user_steps_init(mgpu_trainer *trainer); /* for a new one with no data set */
void mgpu_user_steps_release(mgpu_trainer *trainer);     /* for any */

/* That the trainer, which may be NULL, can take such a call now. */
mgpu_status mgpu_user_call_check(const mgpu_trainer *trainer);

/* For a call that adds to a step or ends it. Refuses what a graph of the caller's would replay
 * wrongly. */
mgpu_status mgpu_user_call_note_capture(mgpu_trainer *trainer);

/* That, and it starts the run unless it is open. After a failure too, mgpu_trainer_leave must
 * follow. */
mgpu_status mgpu_user_call_enter(mgpu_trainer *trainer);

/* Waits for the steps so far, and reports a divergence. Ranks call it at the same step. */
mgpu_status mgpu_user_steps_catch_up(mgpu_trainer *trainer);

#endif
