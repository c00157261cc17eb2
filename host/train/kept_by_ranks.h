/* What a checkpoint says of the arrays that its ranks keep, each in a file of its own. */
#ifndef MGPU_HOST_TRAIN_KEPT_BY_RANKS_H
#define MGPU_HOST_TRAIN_KEPT_BY_RANKS_H

#include "host/formats/json.h"
#include "host/formats/tensors.h"
#include "mgpu/trainer.h"

#define MGPU_RANKS_KEY "ranks"

/* From what is under that key, or NULL. */
int64_t mgpu_rank_count_in(const json_t *ranks);

/* Whether its checkpoints have such files, so that saving and loading are collective. */
bool mgpu_has_rank_files(const mgpu_trainer *trainer);

/* That the trainer has a use for whatever the checkpoint's ranks kept, or accepts losing it. */
mgpu_status mgpu_kept_by_ranks_check(const mgpu_trainer *trainer, const mgpu_tensors *contents,
                                     const char *path);

#endif
