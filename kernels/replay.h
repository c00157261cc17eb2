/* The arguments of the operations on a replay buffer. kernels/reservoir.h has their arithmetic. */
#ifndef MGPU_KERNELS_REPLAY_H
#define MGPU_KERNELS_REPLAY_H

#include "kernels/batch.h"

/* As MGPU_OPERATIONS in kernels/ops.h, which includes them. */
#define MGPU_REPLAY_OPERATIONS(X) X(remember_rows) X(draw_rows)

/* Rows of inputs and targets. The matrices have any strides, and any type but MGPU_BF16. */
typedef struct mgpu_weighted_rows {
    mgpu_matrix inputs, targets;
    float *weights; /* NULL, where it is only read: all are 1 */
} mgpu_weighted_rows;

/* A uniform sample of all the rows that it has seen. They are numbered from 1 as they come. */
typedef struct mgpu_reservoir {
    mgpu_weighted_rows slots;
    uint64_t *numbers; /* of the row in each slot; zeros at first */
    uint64_t *seen;
    uint64_t key; /* of its random choices */
} mgpu_reservoir;

enum { MGPU_REMEMBER_BLOCK_ROWS = 256 };

/* The result is as if the rows came one by one. Those that no step could learn from get no number.
 */
typedef struct mgpu_remember_rows_args {
    mgpu_reservoir reservoir;
    mgpu_weighted_rows given;    /* at least one */
    const float *column_weights; /* optional; a value of weight 0 need not be finite */
    bool has_labels;
    int64_t
        outputs; /* further targets are a Jacobian, in which NaN is an entry that is not known */
    uint64_t *scratch; /* [mgpu_remember_scratch_count(rows)] */
} mgpu_remember_rows_args;

MGPU_INLINE int64_t mgpu_remember_scratch_count(int64_t rows) {
    return rows + rows / MGPU_REMEMBER_BLOCK_ROWS + 2;
}

/* Draws with replacement, as a function of the key, the step and the row's place in the step. An
 * empty reservoir, whose slots are zeros, gives rows of weight 0. */
typedef struct mgpu_draw_rows_args {
    mgpu_reservoir reservoir;
    mgpu_counter step;
    int64_t first_row;
    mgpu_weighted_rows drawn;
} mgpu_draw_rows_args;

#endif
