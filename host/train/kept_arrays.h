/* What a rank keeps in checkpoints besides the state that all share: the caller's arrays, and those
 * of its replay buffer. A trainer that is alone has them in the checkpoint itself. */
#ifndef MGPU_HOST_TRAIN_KEPT_ARRAYS_H
#define MGPU_HOST_TRAIN_KEPT_ARRAYS_H

#include "host/formats/tensors.h"
#include "host/train/kept_list.h"
#include "mgpu/online.h"

/* "arrays" or "replay", as accept_changes has them. */
const char *mgpu_kept_kind_name(mgpu_kept_kind kind);

bool mgpu_kept_has(const mgpu_kept_arrays *kept, mgpu_kept_kind kind);
int64_t mgpu_kept_bytes(const mgpu_kept_arrays *kept);

/* For what may be added only while no model folder could have missed it. */
mgpu_status mgpu_kept_check_trainer(const mgpu_trainer *trainer, const char *what);

mgpu_status mgpu_kept_add(mgpu_kept_arrays *kept, const mgpu_kept_array *array);

/* Copies them to the host, and waits. */
mgpu_status mgpu_kept_save(const mgpu_trainer *trainer, mgpu_tensors *contents);

/* The first says whether the trainer may resume from these contents, and the second then does. */
mgpu_status mgpu_kept_check(const mgpu_trainer *trainer, const mgpu_tensors *contents,
                            const char *path);
mgpu_status mgpu_kept_restore(const mgpu_trainer *trainer, const mgpu_tensors *contents);

/* Whether the contents have arrays of that kind. */
bool mgpu_kept_is_in(const mgpu_tensors *contents, mgpu_kept_kind kind);

/* Unless the trainer accepts a change of that kind, fails with the message so far and the remedy.
 */
mgpu_status mgpu_kept_differs(const mgpu_trainer *trainer, mgpu_kept_kind kind);

#endif
