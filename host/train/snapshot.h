/* A trainer's whole state, to and from a checkpoint's contents. */
#ifndef MGPU_HOST_TRAIN_SNAPSHOT_H
#define MGPU_HOST_TRAIN_SNAPSHOT_H

#include "host/convert/tf_run.h"
#include "mgpu/checkpoint.h"

/* Copies from the device, and waits. After a failure too, the contents must be freed. */
mgpu_status mgpu_snapshot_take(mgpu_trainer *trainer, mgpu_tensors *contents);

/* The same on rank 0, with the bounds of all the ranks. Collective, unless `comm` is NULL. */
mgpu_status mgpu_snapshot_take_together(mgpu_trainer *trainer, mgpu_comm *comm,
                                        mgpu_tensors *contents);

/* Checks everything before it changes anything. `path` is for messages. */
mgpu_status mgpu_snapshot_restore(mgpu_trainer *trainer, const mgpu_tensors *contents,
                                  const char *path);

/* The same from TensorFlow's checkpoint. The place in the data follows from its step. */
mgpu_status mgpu_snapshot_carry_on(mgpu_trainer *trainer, const mgpu_tf_run *run);

#endif
