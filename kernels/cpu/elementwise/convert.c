/* Converting a matrix, a square at a time: its lines on both sides stay in the first cache,
 * whatever the strides are. The compiler makes vector code of the plain loops. */
#include "kernels/convert.h"

#include "kernels/cpu/common/kernels.h"

enum { SIDE = 32 };

typedef struct square {
    mgpu_range rows, cols;
    double values[SIDE][SIDE];
} square;

INLINE void load_as(const mgpu_convert_args *a, mgpu_dtype type, square *restrict s) {
    const mgpu_matrix m = a->from;
    const int64_t rows = length(s->rows), cols = length(s->cols);
    const int64_t left = s->cols.begin * m.col_stride;
    for (int64_t r = 0; r < rows; r++) {
        const int64_t row = s->rows.begin + r;
        const int64_t at = (a->index ? a->index[row] : row) * m.row_stride + left;
        if (m.col_stride == 1)
            for (int64_t c = 0; c < cols; c++)
                s->values[r][c] = mgpu_element_read(m.data, type, at + c);
        else
            for (int64_t c = 0; c < cols; c++)
                s->values[r][c] = mgpu_element_read(m.data, type, at + c * m.col_stride);
    }
}

static void load_square(const mgpu_convert_args *a, square *s) {
    if (a->from.type == MGPU_F32)
        load_as(a, MGPU_F32, s);
    else if (a->from.type == MGPU_F64)
        load_as(a, MGPU_F64, s);
    else if (a->from.type == MGPU_U8)
        load_as(a, MGPU_U8, s);
    else
        load_as(a, a->from.type == MGPU_I32 ? MGPU_I32 : MGPU_BF16, s);
}

static void transform_square(mgpu_column_transform how, square *restrict s) {
    const int64_t cols = length(s->cols);
    for (int64_t r = 0; r < length(s->rows); r++) {
        for (int64_t c = 0; c < cols; c++)
            s->values[r][c] = mgpu_transform_column(&how, s->cols.begin + c, s->values[r][c]);
        for (int64_t c = 0; how.row_weights && c < cols; c++)
            s->values[r][c] = mgpu_transform_row(&how, s->rows.begin + r, s->values[r][c]);
    }
}

INLINE void store_as(mgpu_matrix m, mgpu_dtype type, const square *restrict s) {
    const int64_t rows = length(s->rows), cols = length(s->cols);
    const int64_t corner = s->rows.begin * m.row_stride + s->cols.begin * m.col_stride;
    if (m.col_stride == 1) {
        for (int64_t r = 0; r < rows; r++)
            for (int64_t c = 0; c < cols; c++)
                mgpu_element_write(m.data, type, corner + r * m.row_stride + c, s->values[r][c]);
        return;
    }
    for (int64_t c = 0; c < cols; c++)
        for (int64_t r = 0; r < rows; r++)
            mgpu_element_write(m.data, type, corner + r * m.row_stride + c * m.col_stride,
                               s->values[r][c]);
}

static void store_square(mgpu_matrix m, const square *s) {
    if (m.type == MGPU_F32)
        store_as(m, MGPU_F32, s);
    else if (m.type == MGPU_F64)
        store_as(m, MGPU_F64, s);
    else
        store_as(m, m.type == MGPU_I32 ? MGPU_I32 : MGPU_BF16, s);
}

static void convert_rows(const void *job, mgpu_range rows) {
    const mgpu_convert_args *a = job;
    square s;
    for (int64_t row = rows.begin; row < rows.end; row += SIDE) {
        s.rows = (mgpu_range){row, min64(row + SIDE, rows.end)};
        for (int64_t col = 0; col < a->to.cols; col += SIDE) {
            s.cols = (mgpu_range){col, min64(col + SIDE, a->to.cols)};
            load_square(a, &s);
            transform_square(a->how, &s);
            store_square(a->to, &s);
        }
    }
}

KERNEL(convert) {
    const mgpu_matrix *to = &args->to;
    mgpu_team_for(cpu, to->rows, to->rows * (to->cols + 8), convert_rows, args);
}
