/* Checking and slicing views of arrays. */
#ifndef MGPU_HOST_CORE_MATRIX_H
#define MGPU_HOST_CORE_MATRIX_H

#include <stdbool.h>

#include "host/core/error.h"
#include "mgpu/matrix.h"

/* What a matrix is used as, which decides the types and strides that it may have. */
typedef enum mgpu_matrix_role {
    MGPU_ROLE_PLAIN,       /* floats, row-major */
    MGPU_ROLE_ACTIVATIONS, /* floats or bf16, row-major */
    MGPU_ROLE_WEIGHTS,     /* floats, row-major or transposed */
    MGPU_ROLE_FACTOR,      /* floats or bf16, row-major or transposed */
    MGPU_ROLE_INPUTS,      /* floats or bytes, any strides */
    MGPU_ROLE_TARGETS,     /* floats, bytes or integers, any strides */
    MGPU_ROLE_VALUES,      /* floats or bf16, any strides */
    MGPU_ROLE_LABELS,      /* bytes or integers, any strides */
    MGPU_ROLE_IMAGES,      /* floats, bf16 or bytes, any strides */
    MGPU_ROLE_PICTURE,     /* floats, bf16 or bytes, row-major */
    /* A caller's arrays, which may need converting. All take any strides. */
    MGPU_ROLE_GIVEN,         /* floats, doubles or bytes */
    MGPU_ROLE_GIVEN_TARGETS, /* also integers */
    MGPU_ROLE_REALS,         /* floats or doubles */
    MGPU_ROLE_RESULTS,       /* the same, and no two elements in one place */
    MGPU_ROLE_COUNTS         /* as results, or integers */
} mgpu_matrix_role;

/* That a count or an offset is from 0 to MGPU_MOST_ELEMENTS. */
mgpu_status mgpu_count_check(const char *name, int64_t count);

/* Also tidies the strides of sides of length 1, so that kernels can tell the layout from them. */
mgpu_status mgpu_matrix_check(const char *name, mgpu_matrix *matrix, mgpu_matrix_role role);

/* The same, for a matrix whose shape follows from the other arguments. */
mgpu_status mgpu_matrix_check_shape(const char *name, mgpu_matrix *matrix, mgpu_matrix_role role,
                                    int64_t rows, int64_t cols);

int64_t mgpu_dtype_size(mgpu_dtype type);
const char *mgpu_dtype_name(mgpu_dtype type);

/* As an optional argument is when it is left all zeros. */
static inline bool mgpu_matrix_is_absent(mgpu_matrix m) {
    return !m.data && m.rows == 0 && m.cols == 0;
}

static inline bool mgpu_matrix_is_row_major(mgpu_matrix m) {
    return m.col_stride == 1 && m.row_stride >= m.cols;
}

/* `count` of its rows, from row `first`. */
static inline mgpu_matrix mgpu_matrix_rows(mgpu_matrix m, int64_t first, int64_t count) {
    m.data = (char *)m.data + first * m.row_stride * mgpu_dtype_size(m.type);
    m.rows = count;
    return m;
}

/* The same of an optional matrix, which stays absent if it is. */
static inline mgpu_matrix mgpu_matrix_rows_if_any(mgpu_matrix m, int64_t first, int64_t count) {
    return m.data ? mgpu_matrix_rows(m, first, count) : m;
}

static inline mgpu_matrix mgpu_matrix_columns(mgpu_matrix m, int64_t first, int64_t count) {
    return mgpu_matrix_transposed(mgpu_matrix_rows(mgpu_matrix_transposed(m), first, count));
}

/* Whether targets of this type are class numbers, and not values. */
static inline bool mgpu_dtype_is_label(mgpu_dtype type) {
    return type == MGPU_U8 || type == MGPU_I32;
}

/* Between host matrices of one shape and type. It goes along the rows. */
void mgpu_matrix_copy(mgpu_matrix to, mgpu_matrix from);

/* Bytes from the first element to the end of the last. */
int64_t mgpu_matrix_span(mgpu_matrix matrix);

/* True of any two that overlap, and also of some that only interleave. */
static inline bool mgpu_spans_meet(mgpu_matrix a, mgpu_matrix b) {
    return (uintptr_t)b.data - (uintptr_t)a.data < (uintptr_t)mgpu_matrix_span(a) ||
           (uintptr_t)a.data - (uintptr_t)b.data < (uintptr_t)mgpu_matrix_span(b);
}

#endif
