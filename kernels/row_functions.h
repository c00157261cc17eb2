/* The arguments of the operations that mix the columns of one row, other than GEMMs and losses.
 * Each matrix is MGPU_F32 or MGPU_BF16. */
#ifndef MGPU_KERNELS_ROW_FUNCTIONS_H
#define MGPU_KERNELS_ROW_FUNCTIONS_H

#include "kernels/batch.h"

/* As MGPU_OPERATIONS in kernels/ops.h, which includes them. */
#define MGPU_ROW_OPERATIONS(X) X(gather_columns) X(row_forward) X(row_backward) X(combine_members)

enum { MGPU_MAX_SOURCES = 8, MGPU_SOURCE_SHIFT = 28 };

MGPU_INLINE int32_t mgpu_source_column(int32_t entry) {
    return entry & ((1 << MGPU_SOURCE_SHIFT) - 1);
}

/* Column j of `to` gets, or gains, the sum of the columns that list[starts[j] .. starts[j + 1])
 * names, in that order. Without `starts` it is list[j] alone. An entry is the number of its matrix
 * << MGPU_SOURCE_SHIFT, plus the column. A matrix of `from` may have strides of 0. */
typedef struct mgpu_gather_columns_args {
    mgpu_matrix from[MGPU_MAX_SOURCES];
    const int32_t *list, *starts;
    mgpu_matrix to;
    bool accumulate;
} mgpu_gather_columns_args;

/* The first three reduce a group of columns to one. Each passes NaN on. */
typedef enum mgpu_row_function {
    MGPU_ROW_SUM,
    MGPU_ROW_MEAN,
    MGPU_ROW_MAX,      /* equal maxima share the gradient */
    MGPU_ROW_NORM,     /* (x - mean) / sqrt(variance + epsilon) gamma + beta */
    MGPU_ROW_RMS_NORM, /* x / sqrt(the mean square + epsilon) gamma */
    MGPU_ROW_SOFTMAX,
    MGPU_ROW_LOG_SOFTMAX
} mgpu_row_function;

MGPU_INLINE bool mgpu_row_reduces(mgpu_row_function function) {
    return function <= MGPU_ROW_MAX;
}

MGPU_INLINE bool mgpu_row_normalizes(mgpu_row_function function) {
    return function == MGPU_ROW_NORM || function == MGPU_ROW_RMS_NORM;
}

/* The function, on each group of `width` neighbouring columns of x. */
typedef struct mgpu_row_forward_args {
    mgpu_row_function function;
    int64_t width;
    float epsilon;
    const float *gamma, *beta; /* [width]; a norm has the first, and the second is optional */
    mgpu_matrix x, y;
} mgpu_row_forward_args;

/* It finds all that it needs from x again, and does not read y. */
typedef struct mgpu_row_backward_args {
    mgpu_row_forward_args forward;
    mgpu_matrix dy, dx;
    bool accumulate;
    bool by_gamma; /* dx gets the terms whose sum down the rows is the gradient by gamma */
} mgpu_row_backward_args;

/* kernels/ensemble.h has the arithmetic. All three are MGPU_F32. */
typedef struct mgpu_combine_members_args {
    mgpu_matrix members;      /* one member's outputs after another's, along a row */
    mgpu_matrix mean, spread; /* the second is optional */
} mgpu_combine_members_args;

#endif
