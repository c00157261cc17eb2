/* A trainer's state on the device, and the arguments of the operations that end a step. */
#ifndef MGPU_KERNELS_STEP_H
#define MGPU_KERNELS_STEP_H

#include <math.h>

#include "kernels/bounds.h"

/* As MGPU_OPERATIONS in kernels/ops.h, which includes them. */
#define MGPU_STEP_OPERATIONS(X)                                                                    \
    X(gradient_squares) X(update) X(write_reduce_header) X(read_reduce_header)

enum { MGPU_SCORE_WINDOWS = 16 };

/* Why no more steps are applied. All ranks reach the same. */
enum { MGPU_RUNNING = 0, MGPU_DIVERGED = 1, MGPU_STOPPED = 2 };

/* A trainer's state on the device. An ensemble's scores are sums over its members, and so count
 * each row once for each of them. */
typedef struct mgpu_step_state {
    int64_t step;          /* steps done */
    int64_t position;      /* rows of this epoch that they used */
    int32_t non_finite;    /* the non-finite flag: while it is set, no update changes a weight */
    uint32_t blocks_ready; /* the CUDA update's own count; 0 between launches */
    mgpu_loss_sums batch;  /* of the step under way */
    mgpu_loss_sums windows[MGPU_SCORE_WINDOWS]; /* running sums that the host clears one by one */
    int64_t stop_reason;
    int64_t skipped; /* those of the steps that were not applied */

    /* Of a summed step under way, besides what its mgpu_step_rows says. */
    mgpu_loss_sums weights; /* its `loss` adds up the rows' weights; see the next function */
    int64_t given;

    /* With several ranks, which leave `position` unused: that of the next batch in its data. */
    int64_t shard_position;
} mgpu_step_state;

/* Of the step under way, or of one that has halted the trainer. */
MGPU_INLINE bool mgpu_has_negative_weight(const mgpu_step_state *state) {
    return state->weights.loss == -(double)INFINITY;
}

/* What the host knows of a step whose gradients are sums over rows, and not yet their mean. */
typedef struct mgpu_step_rows {
    int64_t plain_rows; /* of weight 1 */
    bool given;         /* some gradients came from the caller's own loss */
} mgpu_step_rows;

/* How a trainer's gradients become an update. All zeros takes them as they are. */
typedef struct mgpu_step_policy {
    bool summed; /* divide by the weight of the rows */
    mgpu_step_rows added;
    bool skips;      /* a step that is not finite is passed over, and the non-finite flag cleared */
    double *squares; /* optional: what gradient_squares wrote. The next three need it. */
    int parts;
    double clip_norm;  /* 0: off */
    double norm_limit; /* a larger norm, after clipping, counts as not finite */
} mgpu_step_policy;

enum { MGPU_MOST_SQUARE_PARTS = 128 };

/* By the shape alone, which fixes the order of the sum. */
MGPU_INLINE int mgpu_square_parts(int64_t count) {
    const int64_t parts = 1 + count / 16384;
    return parts < MGPU_MOST_SQUARE_PARTS ? (int)parts : MGPU_MOST_SQUARE_PARTS;
}

/* Partial sums, which add up to the sum of the squares of the gradients. They are found in
 * double, since a weighted sum of gradients may be of any size. */
typedef struct mgpu_gradient_squares_args {
    const float *gradients; /* 256-byte aligned */
    int64_t count;          /* a multiple of 64 */
    double *squares;        /* [members, mgpu_square_parts(count)] */
    mgpu_members members;
} mgpu_gradient_squares_args;

/* kernels/optimizer.h has the arithmetic. */
typedef struct mgpu_update_args {
    mgpu_optimizer_options rule;
    mgpu_optimizer_arrays arrays;
    mgpu_counter step;      /* steps before this one; its offset may point into `state` */
    mgpu_step_state *state; /* optional; the rest needs it */
    mgpu_step_policy policy;
    bool ends_step; /* once it is read, `state` moves on to the next step */
    int64_t epoch_rows;
    mgpu_members members; /* each is clipped by its own norm, and all take the step or none does */
    mgpu_step_bounds bounds; /* only if it ends the step */
} mgpu_update_args;

/* The room for what kernels/reduce_header.h adds to the gradients. It keeps them aligned. */
enum { MGPU_REDUCE_HEADER_FLOATS = 64 };

/* Writes this rank's part of it. */
typedef struct mgpu_write_reduce_header_args {
    float *header;
    const mgpu_step_state *state;
    mgpu_step_rows added;
    bool stop;
} mgpu_write_reduce_header_args;

/* Gives the state the scores, the row weights and the stop reason of all the ranks. */
typedef struct mgpu_read_reduce_header_args {
    const float *header;
    mgpu_step_state *state;
    int64_t next_position;
    bool skips; /* as in the policy */
} mgpu_read_reduce_header_args;

#endif
