/* Between the tile and the caller's arrays, in their own type, layout and units. The compiler makes
 * vector code of the plain loops. */
#include "kernels/convert.h"
#include "kernels/cpu/tiled/tile.h"

/* Four rows of four floats, as four columns. */
INLINE void transpose_square(const float *from, int64_t from_stride, float scale, float *to,
                             int64_t to_stride) {
    vec4 r[4];
    UNROLL for (int i = 0; i < 4; i++) r[i] = scale * load_vec4(from + i * from_stride);
    const vec4 low[2] = {PICK(r[0], r[1], 0, 4, 1, 5), PICK(r[2], r[3], 0, 4, 1, 5)};
    const vec4 high[2] = {PICK(r[0], r[1], 2, 6, 3, 7), PICK(r[2], r[3], 2, 6, 3, 7)};
    const vec4 c[4] = {PICK(low[0], low[1], 0, 1, 4, 5), PICK(low[0], low[1], 2, 3, 6, 7),
                       PICK(high[0], high[1], 0, 1, 4, 5), PICK(high[0], high[1], 2, 3, 6, 7)};
    UNROLL for (int i = 0; i < 4; i++) memcpy(to + i * to_stride, &c[i], sizeof c[i]);
}

/* Between the tile and rows of floats, `stride` apart. There are at least 4 x 4, and the last
 * squares overlap the ones before. It goes along the array's rows, and asks for the same part of
 * the next tile's. */
INLINE void transpose(const row_tile *t, float *tile, float *array, int64_t stride, int64_t cols,
                      bool into_tile) {
    const int64_t rows = t->rows, height = t->height;
    const float scale = t->arrays->in.scale;
    for (int64_t i = 0; i < rows; i += 4) {
        const int64_t r = min64(i, rows - 4);
        for (int64_t j = 0; j < cols; j += 4) {
            const int64_t c = min64(j, cols - 4);
            float *in_array = array + r * stride + c, *in_tile = tile + c * height + r;
            __builtin_prefetch(in_array + (rows + j / 4 % 4) * stride, 0, 2);
            if (into_tile)
                transpose_square(in_array, stride, scale, in_tile, height);
            else
                transpose_square(in_tile, height, 1, in_array, stride);
        }
    }
}

static bool can_transpose(const row_tile *t, const mgpu_tile_step *step, const mgpu_matrix *m,
                          const mgpu_column_transform *how) {
    return m->type == MGPU_F32 && m->col_stride == 1 && !how->multiply && t->rows >= 4 &&
           step->cols >= 4;
}

/* ---- In ---- */

INLINE void load_columns(const row_tile *t, const mgpu_tile_step *step, int64_t first,
                         mgpu_dtype type, int64_t row_stride, const int64_t *index) {
    const mgpu_matrix m = t->arrays->inputs.source;
    const mgpu_column_transform how = t->arrays->in;
    const int64_t rows = t->rows, size = type == MGPU_F64 ? 8 : type == MGPU_F32 ? 4 : 1;
    for (int64_t c = 0; c < step->cols; c++) {
        const int64_t col = step->first + c, start = col * m.col_stride;
        const double mean = how.subtract ? how.subtract[col] : 0,
                     inverse = how.multiply ? how.multiply[col] : 1;
        float *restrict to = place_in(t, step->to + c);
        for (int64_t r = 0; r < rows; r++) {
            const int64_t row = index ? index[first + r] : first + r;
            to[r] = (float)((how.scale * mgpu_element_read(m.data, type, start + row * row_stride) -
                             mean) *
                            inverse);
        }
        /* The next tile's rows. There are more columns than the processor follows by itself. */
        for (int64_t at = 0;
             row_stride == 1 && !index && rows == TALL_ROWS && at < TALL_ROWS * size; at += 64)
            __builtin_prefetch((const char *)m.data + (start + first + rows) * size + at, 0, 2);
    }
}

INLINE void load_row(const row_tile *t, const mgpu_tile_step *step, int64_t row, mgpu_dtype type) {
    const mgpu_matrix m = t->arrays->inputs.source;
    const mgpu_column_transform how = t->arrays->in;
    float *restrict to = place_in(t, step->to);
    if (type == MGPU_F32 && m.col_stride == 1 && !how.multiply) {
        const float *from = row_of(&m, row) + step->first;
        for (int64_t c = 0, cols = step->cols; c < cols; c += LANES)
            store_first(to + c, how.scale * load_first(from + c, cols - c), cols - c);
        return;
    }
    for (int64_t c = 0, col = step->first, cols = step->cols; c < cols; c++, col++)
        to[c] = (float)mgpu_transform_column(
            &how, col, mgpu_element_read(m.data, type, row * m.row_stride + col * m.col_stride));
}

INLINE void load_as(const row_tile *t, const mgpu_tile_step *step, int64_t first, mgpu_dtype type) {
    const mgpu_rows *x = &t->arrays->inputs;
    if (t->height == 1)
        load_row(t, step, x->index ? x->index[first] : first, type);
    else if (x->source.row_stride == 1 && !x->index)
        load_columns(t, step, first, type, 1, NULL);
    else
        load_columns(t, step, first, type, x->source.row_stride, x->index);
}

/* Lanes past the last row are zeros. */
void load_step(const row_tile *t, const mgpu_tile_step *step) {
    const mgpu_rows *x = &t->arrays->inputs;
    const mgpu_matrix *m = &x->source;
    const int64_t first = mgpu_counter_read(x->first) + t->first_row;
    if (t->rows < t->height)
        memset(place_in(t, step->to), 0, (size_t)(step->cols * t->height) * sizeof(float));
    if (!x->index && can_transpose(t, step, m, &t->arrays->in))
        transpose(t, place_in(t, step->to), row_of(m, first) + step->first, m->row_stride,
                  step->cols, true);
    else if (m->type == MGPU_F64)
        load_as(t, step, first, MGPU_F64);
    else if (m->type == MGPU_F32)
        load_as(t, step, first, MGPU_F32);
    else
        load_as(t, step, first, MGPU_U8);
}

/* ---- Out ---- */

/* `m` starts at the tile's first row and the step's first column. Adding -0 changes no value. */
INLINE void store_columns(const row_tile *t, const mgpu_tile_step *step, mgpu_matrix m,
                          mgpu_dtype type, int64_t row_stride, int64_t rows) {
    const mgpu_column_transform how = t->arrays->out;
    const bool adds = how.add && step->kind != MGPU_TILE_STORE_SPREAD;
    for (int64_t c = 0; c < step->cols; c++) {
        const double deviation = how.multiply ? how.multiply[step->first + c] : 1,
                     mean = adds ? how.add[step->first + c] : -0.0;
        const float *restrict from = place_in(t, step->from[0] + c);
        for (int64_t r = 0; r < rows; r++)
            mgpu_element_write(m.data, type, c * m.col_stride + r * row_stride,
                               from[r] * deviation + mean);
    }
}

INLINE void store_as(const row_tile *t, const mgpu_tile_step *step, mgpu_matrix m,
                     mgpu_dtype type) {
    if (t->rows == 1)
        store_columns(t, step, m, type, 0, 1);
    else if (m.row_stride == 1)
        store_columns(t, step, m, type, 1, t->rows);
    else
        store_columns(t, step, m, type, m.row_stride, t->rows);
}

void store_step(const row_tile *t, const mgpu_tile_step *step) {
    const mgpu_prediction *p = t->arrays;
    const bool of_members = step->kind == MGPU_TILE_STORE_MEMBER;
    mgpu_matrix m = of_members                             ? p->members
                    : step->kind == MGPU_TILE_STORE_SPREAD ? p->spread
                                                           : p->outputs;
    if (!m.data)
        return;
    const int64_t col = step->first + (of_members ? t->member * p->outputs.cols : 0);
    m.data = (char *)m.data +
             (t->first_row * m.row_stride + col * m.col_stride) * (m.type == MGPU_F64 ? 8 : 4);
    if (can_transpose(t, step, &m, &p->out))
        transpose(t, place_in(t, step->from[0]), m.data, m.row_stride, step->cols, false);
    else if (m.type == MGPU_F64)
        store_as(t, step, m, MGPU_F64);
    else
        store_as(t, step, m, MGPU_F32);
}
