/* A trainer's replay buffer. */
#ifndef MGPU_HOST_TRAIN_REPLAY_BUFFER_H
#define MGPU_HOST_TRAIN_REPLAY_BUFFER_H

#include "host/data/staging_buffer.h"

/* The tensor by which a file is known to hold one. */
#define MGPU_REPLAY_SEEN "replay/seen"

/* Rows are in the caller's units, so that later statistics apply to them. A side that is
 * standardised is stored as doubles. All zeros is no buffer. */
typedef struct mgpu_replay {
    mgpu_reservoir reservoir;
    int64_t pass_rows;        /* that are remembered or drawn at once */
    mgpu_weighted_rows drawn; /* of one pass */
    uint64_t *scratch;
    mgpu_staging_buffer inputs, targets; /* for host arrays */
} mgpu_replay;

void mgpu_replay_release(mgpu_replay *replay, mgpu_device *device);

#endif
