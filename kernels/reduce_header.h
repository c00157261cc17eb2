/* What rides with the gradients in a step's sum over the ranks. Both back ends share it. */
#ifndef MGPU_KERNELS_REDUCE_HEADER_H
#define MGPU_KERNELS_REDUCE_HEADER_H

#include <math.h>

#include "kernels/ops.h"

/* A count takes two floats, for its low bits and the rest, so that 4,096 ranks add it exactly. */
enum { MGPU_MESSAGE_LOW_BITS = 12 };

enum {
    MGPU_MESSAGE_LOSS = 0,
    MGPU_MESSAGE_CORRECT = 1,
    MGPU_MESSAGE_ROWS = 3,
    MGPU_MESSAGE_NON_FINITE = 5,
    MGPU_MESSAGE_STOP = 6,
    MGPU_MESSAGE_WEIGHT = 7,
    MGPU_MESSAGE_GIVEN = 8
};

MGPU_INLINE void mgpu_message_put_count(float *at, int64_t count) {
    at[0] = (float)(count % (1 << MGPU_MESSAGE_LOW_BITS));
    at[1] = (float)(count >> MGPU_MESSAGE_LOW_BITS);
}

MGPU_INLINE int64_t mgpu_message_count(const float *at) {
    return (int64_t)at[0] + ((int64_t)at[1] << MGPU_MESSAGE_LOW_BITS);
}

MGPU_INLINE void mgpu_message_write(const mgpu_write_message_args *args) {
    const mgpu_step_state *state = args->state;
    args->message[MGPU_MESSAGE_LOSS] = (float)state->batch.loss;
    mgpu_message_put_count(args->message + MGPU_MESSAGE_CORRECT, state->batch.correct);
    mgpu_message_put_count(args->message + MGPU_MESSAGE_ROWS, state->batch.rows);
    args->message[MGPU_MESSAGE_NON_FINITE] = state->non_finite ? 1.0f : 0.0f;
    args->message[MGPU_MESSAGE_STOP] = args->stop ? 1.0f : 0.0f;
    args->message[MGPU_MESSAGE_WEIGHT] =
        (float)(state->weights.loss + (double)args->load.plain_rows);
    args->message[MGPU_MESSAGE_GIVEN] = args->load.given ? 1.0f : 0.0f;
}

MGPU_INLINE void mgpu_message_read(const mgpu_read_message_args *args) {
    const float *message = args->message;
    mgpu_step_state *state = args->state;
    state->batch.loss = message[MGPU_MESSAGE_LOSS];
    state->batch.correct = mgpu_message_count(message + MGPU_MESSAGE_CORRECT);
    state->batch.rows = mgpu_message_count(message + MGPU_MESSAGE_ROWS);
    state->weights.loss = message[MGPU_MESSAGE_WEIGHT];
    state->given = message[MGPU_MESSAGE_GIVEN] > 0;
    state->share_position = args->next_position;
    const bool bad = message[MGPU_MESSAGE_NON_FINITE] > 0 || !isfinite(message[MGPU_MESSAGE_LOSS]);
    if (state->verdict == MGPU_GO_ON && message[MGPU_MESSAGE_STOP] > 0)
        state->verdict = MGPU_STOPPED;
    if (state->verdict == MGPU_GO_ON && bad && !args->skips)
        state->verdict = MGPU_DIVERGED;
    state->non_finite = bad || state->verdict != MGPU_GO_ON;
}

#endif
