/* The hooks that keep a trainer's checkpoints in a model folder. */
#ifndef MGPU_HOST_TRAIN_HOOKS_CHECKPOINT_HOOK_H
#define MGPU_HOST_TRAIN_HOOKS_CHECKPOINT_HOOK_H

#include "host/core/lock.h"
#include "mgpu/checkpoint.h"

/* The folder's newest whole checkpoint is that of `saved_step`, or it has none and that is -1. On
 * success the trainer has taken over the lock. */
mgpu_status mgpu_checkpoint_hook_attach(mgpu_trainer *trainer, mgpu_lock *lock, int64_t saved_step,
                                        const mgpu_checkpoint_options *options);

/* Saves the current step if its validation has made it the best, or has come after its checkpoint:
 * after the step's hooks, if those are being called, and with kept arrays at the next
 * mgpu_trainer_save_if_due. Does nothing without a model folder. */
mgpu_status mgpu_checkpoint_hook_save_validation(mgpu_trainer *trainer);

/* For the other ranks of a trainer with no data set, which take part in each of rank 0's saves.
 * `options` are rank 0's. */
mgpu_status mgpu_checkpoint_hook_join(mgpu_trainer *trainer,
                                      const mgpu_checkpoint_options *options);

/* The lock of the trainer's model folder; NULL if it has none, or another rank has it. */
const mgpu_lock *mgpu_checkpoint_hook_lock(const mgpu_trainer *trainer);

/* The newest step that is known to be on disk there; -1 if there is none. */
int64_t mgpu_checkpoint_hook_saved_step(const mgpu_trainer *trainer);

#endif
