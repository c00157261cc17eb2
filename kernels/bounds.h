/* The arguments of the operations on the bounds of a model's inputs. kernels/bound_values.h has
 * their arithmetic.
 *
 * A table of bounds is [2, cols] keys: of each column's lowest value, negated, and then of its
 * highest. A larger value has a larger key, and the key 0 stands for none. So zeros are an empty
 * table, and an integer maximum widens one, with the same bits in any order. */
#ifndef MGPU_KERNELS_BOUNDS_H
#define MGPU_KERNELS_BOUNDS_H

#include "kernels/batch.h"

/* As MGPU_OPERATIONS in kernels/ops.h, which includes them. */
#define MGPU_BOUND_OPERATIONS(X) X(widen_bounds) X(count_outside)

/* Widens the table to hold the finite values of these rows, times their scale. */
typedef struct mgpu_widen_bounds_args {
    uint64_t *table;
    mgpu_rows x; /* MGPU_F32, MGPU_F64 or MGPU_U8 */
    int64_t rows;
    const float *row_weights; /* optional; a row of weight 0 is left out */
} mgpu_widen_bounds_args;

/* What a step adds to its model's table if it is applied. The operation that ends the step does
 * that, so it takes no launch of its own. All zeros adds nothing. */
typedef struct mgpu_step_bounds {
    mgpu_widen_bounds_args last; /* the step's last rows, or none, with the columns in any case */
    uint64_t *earlier; /* optional: a table of its other rows, which is emptied in any case */
} mgpu_step_bounds;

/* For each row, the number of its values, times the scale, that lie outside the table's bounds. */
typedef struct mgpu_count_outside_args {
    const uint64_t *table;
    mgpu_matrix x; /* MGPU_F32, MGPU_F64 or MGPU_U8, with any strides */
    float scale;
    double margin;      /* on each side, as a fraction of the distance between the bounds */
    mgpu_matrix counts; /* [rows, 1] of MGPU_I32, MGPU_F32 or MGPU_F64, with any stride */
} mgpu_count_outside_args;

#endif
