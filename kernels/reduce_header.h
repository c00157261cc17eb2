/* The header that goes with the gradients in a step's all-reduce. Both back ends share it. */
#ifndef MGPU_KERNELS_REDUCE_HEADER_H
#define MGPU_KERNELS_REDUCE_HEADER_H

#include <math.h>

#include "kernels/ops.h"

/* A count takes two floats, for its low bits and the rest, so that 4,096 ranks add it exactly. */
enum { MGPU_REDUCE_HEADER_LOW_BITS = 12 };

enum {
    MGPU_REDUCE_HEADER_LOSS = 0,
    MGPU_REDUCE_HEADER_CORRECT = 1,
    MGPU_REDUCE_HEADER_ROWS = 3,
    MGPU_REDUCE_HEADER_NON_FINITE = 5,
    MGPU_REDUCE_HEADER_STOP = 6,
    MGPU_REDUCE_HEADER_WEIGHT = 7,
    MGPU_REDUCE_HEADER_GIVEN = 8
};

MGPU_INLINE void mgpu_reduce_header_put_count(float *at, int64_t count) {
    at[0] = (float)(count % (1 << MGPU_REDUCE_HEADER_LOW_BITS));
    at[1] = (float)(count >> MGPU_REDUCE_HEADER_LOW_BITS);
}

MGPU_INLINE int64_t mgpu_reduce_header_count(const float *at) {
    return (int64_t)at[0] + ((int64_t)at[1] << MGPU_REDUCE_HEADER_LOW_BITS);
}

MGPU_INLINE void mgpu_reduce_header_write(const mgpu_write_reduce_header_args *args) {
    const mgpu_step_state *state = args->state;
    args->header[MGPU_REDUCE_HEADER_LOSS] = (float)state->batch.loss;
    mgpu_reduce_header_put_count(args->header + MGPU_REDUCE_HEADER_CORRECT, state->batch.correct);
    mgpu_reduce_header_put_count(args->header + MGPU_REDUCE_HEADER_ROWS, state->batch.rows);
    args->header[MGPU_REDUCE_HEADER_NON_FINITE] = state->non_finite ? 1.0f : 0.0f;
    args->header[MGPU_REDUCE_HEADER_STOP] = args->stop ? 1.0f : 0.0f;
    args->header[MGPU_REDUCE_HEADER_WEIGHT] =
        (float)(state->weights.loss + (double)args->added.plain_rows);
    args->header[MGPU_REDUCE_HEADER_GIVEN] = args->added.given ? 1.0f : 0.0f;
}

MGPU_INLINE void mgpu_reduce_header_read(const mgpu_read_reduce_header_args *args) {
    const float *header = args->header;
    mgpu_step_state *state = args->state;
    state->batch.loss = header[MGPU_REDUCE_HEADER_LOSS];
    state->batch.correct = mgpu_reduce_header_count(header + MGPU_REDUCE_HEADER_CORRECT);
    state->batch.rows = mgpu_reduce_header_count(header + MGPU_REDUCE_HEADER_ROWS);
    state->weights.loss = header[MGPU_REDUCE_HEADER_WEIGHT];
    state->given = header[MGPU_REDUCE_HEADER_GIVEN] > 0;
    state->shard_position = args->next_position;
    const bool bad =
        header[MGPU_REDUCE_HEADER_NON_FINITE] > 0 || !isfinite(header[MGPU_REDUCE_HEADER_LOSS]);
    if (state->stop_reason == MGPU_RUNNING && header[MGPU_REDUCE_HEADER_STOP] > 0)
        state->stop_reason = MGPU_STOPPED;
    if (state->stop_reason == MGPU_RUNNING && bad && !args->skips)
        state->stop_reason = MGPU_DIVERGED;
    state->non_finite = bad || state->stop_reason != MGPU_RUNNING;
}

#endif
