/* Converting a matrix, a square at a time: its lines on both sides stay in the first cache,
 * whatever the strides are. The compiler makes vector code of the plain loops. */
#include "kernels/convert.h"

#include "kernels/cpu/common/sources.h"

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

/* ---- Between column-major arrays and rows of floats, as a Fortran code's every call needs ---- */

enum { BAND_ROWS = 64, BAND_COLS = 32, COLS_AHEAD = 8 };

/* Along one column. Subtracting 0 and adding -0 change no value. */
INLINE void convert_column(const mgpu_column_transform *how, int64_t col, int64_t rows,
                           const void *restrict from, mgpu_dtype from_type, void *restrict to,
                           mgpu_dtype to_type) {
    const double scale = how->scale, subtract = how->subtract ? how->subtract[col] : 0;
    const double multiply = how->multiply ? how->multiply[col] : 1;
    const double add = how->add ? how->add[col] : -0.0;
    for (int64_t r = 0; r < rows; r++)
        mgpu_element_write(to, to_type, r,
                           (scale * mgpu_element_read(from, from_type, r) - subtract) * multiply +
                               add);
}

static void band_from_columns(const mgpu_convert_args *a, mgpu_range rows, mgpu_range cols,
                              float band[BAND_COLS][BAND_ROWS]) {
    const int64_t size = a->from.type == MGPU_F64 ? 8 : 4;
    for (int64_t c = cols.begin; c < cols.end; c++) {
        const int64_t at = c * a->from.col_stride + rows.begin;
        /* There are more columns than the processor follows by itself. */
        const char *ahead =
            (const char *)a->from.data + (at + COLS_AHEAD * a->from.col_stride) * size;
        for (int64_t i = 0; c + COLS_AHEAD < a->from.cols && i < length(rows) * size; i += 64)
            __builtin_prefetch(ahead + i, 0, 2);
        if (a->from.type == MGPU_F64)
            convert_column(&a->how, c, length(rows), (const double *)a->from.data + at, MGPU_F64,
                           band[c - cols.begin], MGPU_F32);
        else
            convert_column(&a->how, c, length(rows), (const float *)a->from.data + at, MGPU_F32,
                           band[c - cols.begin], MGPU_F32);
    }
    transpose(band[0], BAND_ROWS, 1, length(rows), length(cols), a->to.row_stride,
              row_of(&a->to, rows.begin) + cols.begin);
}

static void band_to_columns(const mgpu_convert_args *a, mgpu_range rows, mgpu_range cols,
                            float band[BAND_COLS][BAND_ROWS]) {
    transpose(row_of(&a->from, rows.begin) + cols.begin, a->from.row_stride, 1, length(cols),
              length(rows), BAND_ROWS, band[0]);
    for (int64_t c = cols.begin; c < cols.end; c++) {
        const int64_t at = c * a->to.col_stride + rows.begin;
        if (a->to.type == MGPU_F64)
            convert_column(&a->how, c, length(rows), band[c - cols.begin], MGPU_F32,
                           (double *)a->to.data + at, MGPU_F64);
        else
            convert_column(&a->how, c, length(rows), band[c - cols.begin], MGPU_F32,
                           (float *)a->to.data + at, MGPU_F32);
    }
}

static bool are_columns_and_rows(const mgpu_matrix *columns, const mgpu_matrix *rows) {
    return (columns->type == MGPU_F64 || columns->type == MGPU_F32) && columns->row_stride == 1 &&
           columns->col_stride > 1 && rows->type == MGPU_F32 && rows->col_stride == 1;
}

static void convert_bands(const void *job, mgpu_range own) {
    const mgpu_convert_args *a = job;
    _Alignas(64) float band[BAND_COLS][BAND_ROWS];
    const int64_t parts = divide_up(a->to.cols, BAND_COLS);
    for (int64_t row = own.begin; row < own.end; row += BAND_ROWS) {
        const mgpu_range rows = {row, min64(row + BAND_ROWS, own.end)};
        for (int64_t part = 0; part < parts; part++) {
            const mgpu_range cols = {part * BAND_COLS, min64((part + 1) * BAND_COLS, a->to.cols)};
            if (are_columns_and_rows(&a->from, &a->to))
                band_from_columns(a, rows, cols, band);
            else
                band_to_columns(a, rows, cols, band);
        }
    }
}

KERNEL(convert) {
    const mgpu_matrix *to = &args->to;
    const bool takes_bands =
        to->rows >= 4 && !args->index && !args->how.row_weights &&
        (are_columns_and_rows(&args->from, to) || are_columns_and_rows(to, &args->from));
    mgpu_team_for(cpu, to->rows, to->rows * (to->cols + 8),
                  takes_bands ? convert_bands : convert_rows, args);
}
