/* The ranks of a run must be doing the same job. Both calls are collective. */
#ifndef MGPU_TOOLS_TRAIN_CHECK_RANKS_H
#define MGPU_TOOLS_TRAIN_CHECK_RANKS_H

#include "tools/mgpu_train/checkpoint_note.h"
#include "tools/mgpu_train/options.h"
#include "tools/ranks/world.h"

/* The others take what rank 0 has drawn, or found in the model folder, where they were given
 * nothing. `adopted` is as in checkpoint_note.h, and only rank 0's counts. */
mgpu_status ranks_follow_leader(world *w, train_options *options, json_t *adopted);

/* Refuses ranks whose options or data differ from rank 0's. */
mgpu_status ranks_require_same(world *w, const train_options *options, const data_digests *data);

#endif
