/* Training while a solver runs: a replay buffer, and the solver's own arrays in the checkpoints.
 *
 *     static double field[4096];
 *     static int32_t t;
 *     mgpu_trainer *trainer;
 *     mgpu_trainer_create(model, NULL, NULL, &trainer);
 *     mgpu_trainer_add_replay(trainer, 1000);
 *     mgpu_trainer_keep_array(trainer, "field", field, MGPU_F64, 4096);
 *     mgpu_trainer_keep_array(trainer, "t", &t, MGPU_I32, 1);
 *     mgpu_trainer_use_folder(trainer, "runs/online", NULL); // restores all of them
 *     for (; t < steps; t++) {
 *         mgpu_trainer_save_if_due(trainer);
 *         mgpu_trainer_replay(trainer, 64, NULL); // earlier rows
 *         mgpu_trainer_remember(trainer, inputs, labels, NULL);
 *         mgpu_trainer_step(trainer, inputs, labels, NULL);
 *     }
 *     mgpu_trainer_finish(trainer);
 *
 * These calls need a trainer with no data set, and follow the rules of mgpu/step.h.
 *
 * Each rank has its own buffer and arrays, and writes them to a file of its own. If one rank has a
 * buffer or arrays, all must, and mgpu_trainer_save and mgpu_trainer_load are then collective.
 *
 * A checkpoint is refused if its buffer, its arrays or its number of ranks differ from the
 * trainer's, unless accept_changes names "replay" or "arrays". A buffer that differs then starts
 * empty, and an array that differs is left as it is. */
#ifndef MGPU_ONLINE_H
#define MGPU_ONLINE_H

#include "mgpu/trainer.h"

#ifdef __cplusplus
extern "C" {
#endif

/* ---- The replay buffer ---- */

/* Reserves device memory for `capacity` rows. Call it once, before loading or using a folder. */
MGPU_API mgpu_status mgpu_trainer_add_replay(mgpu_trainer *trainer, int64_t capacity);

/* Offers rows, as mgpu_trainer_step takes them, to the buffer. It holds a uniform sample of all
 * that it has been offered, which depends on the trainer's seed, and not on the device or on how
 * rows are divided among calls. A row keeps its row weight. One of weight 0 is left out, and so is
 * one with a label that is no class, or with a value that is not finite unless its column weight is
 * 0.
 *
 * A step may save a checkpoint, so call this before the step that the rows belong to. */
MGPU_API mgpu_status mgpu_trainer_remember(mgpu_trainer *trainer, mgpu_matrix inputs,
                                           mgpu_matrix targets, const mgpu_step_options *options);

/* mgpu_trainer_accumulate, on `rows` rows that are drawn from the buffer with replacement. An empty
 * buffer adds nothing. Of the options it takes only column_weights. */
MGPU_API mgpu_status mgpu_trainer_replay(mgpu_trainer *trainer, int64_t rows,
                                         const mgpu_step_options *options);

/* ---- Your own arrays in the checkpoints ---- */

/* Checkpoints then hold these `count` elements of host, device or managed memory, atomically with
 * the weights, and loading or resuming overwrites them. Pass other types as bytes, MGPU_U8. They
 * must stay valid for each call that saves or loads. A name has up to 63 letters, digits and
 * characters of "_.-". Give a new one before loading or using a folder. Give a known one at any
 * time, if the array has moved. */
MGPU_API mgpu_status mgpu_trainer_keep_array(mgpu_trainer *trainer, const char *name, void *data,
                                             mgpu_dtype type, int64_t count);

/* Only the solver knows when its arrays make a whole state. So a trainer that keeps some saves to
 * its model folder only here and at mgpu_trainer_finish, and not in a step or as it is destroyed.
 * Call this once a time step, where the program resumes. It saves if an interval of the folder's
 * options has passed, after reporting any divergence as mgpu_trainer_wait does. Without a folder or
 * kept arrays it does nothing. Collective, but it seldom waits. */
MGPU_API mgpu_status mgpu_trainer_save_if_due(mgpu_trainer *trainer);

#ifdef __cplusplus
}
#endif
#endif
