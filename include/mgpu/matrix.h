/* A view of the caller's array. It owns nothing, and is passed by value.
 *
 *     float a[100][8] = {{0}};
 *     mgpu_matrix all = mgpu_matrix_packed(a, MGPU_F32, 100, 8);
 *     mgpu_matrix first_three_columns = mgpu_matrix_strided(a, MGPU_F32, 100, 3, 8);
 *     mgpu_matrix column_major = mgpu_matrix_transposed(all); // [8, 100]
 */
#ifndef MGPU_MATRIX_H
#define MGPU_MATRIX_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum mgpu_dtype {
    MGPU_F32 = 0,
    MGPU_U8 = 1,
    MGPU_I32 = 2,
    MGPU_BF16 = 3,
    MGPU_F64 = 4
} mgpu_dtype;

/* Element (r, c) is data[r * row_stride + c * col_stride]. Strides count elements.
 * An empty matrix, all zeros, stands for none: (mgpu_matrix){0} in C, and {} in C++. */
typedef struct mgpu_matrix {
    void *data;
    mgpu_dtype type;
    int64_t rows, cols;
    int64_t row_stride, col_stride;
} mgpu_matrix;

/* A row-major matrix whose rows start `ld` elements apart. */
static inline mgpu_matrix mgpu_matrix_strided(const void *data, mgpu_dtype type, int64_t rows,
                                              int64_t cols, int64_t ld) {
    mgpu_matrix matrix = {(void *)data, type, rows, cols, ld, 1};
    return matrix;
}

/* A row-major matrix with no gaps. */
static inline mgpu_matrix mgpu_matrix_packed(const void *data, mgpu_dtype type, int64_t rows,
                                             int64_t cols) {
    return mgpu_matrix_strided(data, type, rows, cols, cols);
}

/* The same memory with rows and columns exchanged: [out, in] weights, feature-major inputs. */
static inline mgpu_matrix mgpu_matrix_transposed(mgpu_matrix m) {
    mgpu_matrix matrix = {m.data, m.type, m.cols, m.rows, m.col_stride, m.row_stride};
    return matrix;
}

#ifdef __cplusplus
}
#endif
#endif
