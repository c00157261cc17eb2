/* The hook that validates a trainer's model. mgpu/validation.h has its public calls. */
#ifndef MGPU_HOST_TRAIN_HOOKS_VALIDATION_HOOK_H
#define MGPU_HOST_TRAIN_HOOKS_VALIDATION_HOOK_H

#include "mgpu/validation.h"

/* Gives every rank's model the weights of the best checkpoint in rank 0's model folder, to score
 * them once a run has ended. The trainer must not run again, as its slots are still the newest.
 * Collective. */
mgpu_status mgpu_trainer_take_best_weights(mgpu_trainer *trainer);

#endif
