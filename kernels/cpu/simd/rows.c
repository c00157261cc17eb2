/* Copying rows out of their source: into a product's panels, or into a batch. */
#include "kernels/cpu/simd/rows.h"

enum { ROWS_AHEAD = 8 };

/* Shuffled rows are where no hardware prefetcher would look. */
INLINE void prefetch(const void *from, int64_t bytes) {
    for (int64_t i = 0; i < bytes; i += 64)
        __builtin_prefetch((const char *)from + i);
    __builtin_prefetch((const char *)from + bytes - 1);
}

INLINE void pack_along_rows(const mgpu_rows *source, mgpu_dtype type, int64_t stride,
                            mgpu_range rows, mgpu_range cols, int64_t width, float *to) {
    const mgpu_rows x = *source; /* a copy, which the stores below cannot alias */
    const int64_t count = length(cols), whole = count / LANES * LANES;
    const int64_t next_panel = (length(rows) - 1) * width;
    for (int64_t r = rows.begin; r < rows.end; r++, to += width) {
        if (stride == 1 && r + ROWS_AHEAD < rows.end)
            prefetch(element_at(&x.source, source_row(&x, r + ROWS_AHEAD), cols.begin),
                     type == MGPU_U8 ? count : count * 4);
        const void *from = element_at(&x.source, source_row(&x, r), cols.begin);
        float *panel = to;
        int64_t c = 0;
        for (int64_t end = width; c < whole; end += width) {
            for (const int64_t stop = min64(end, whole); c < stop; c += LANES)
                store(panel + c, x.scale * load_elements(from, type, stride, c, LANES));
            if (c == end)
                panel += next_panel;
        }
        if (c < count)
            store(panel + c, x.scale * load_elements(from, type, stride, c, count - c));
    }
}

/* to[r][c] = scale * from[c][r], for 4 rows and 4 columns. */
INLINE void transpose_4x4(const float *from, int64_t from_ld, float scale, float *to,
                          int64_t to_ld) {
    quad in[4];
    UNROLL for (int c = 0; c < 4; c++) memcpy(&in[c], from + c * from_ld, sizeof(quad));
    UNROLL for (int r = 0; r < 4; r += 2) {
        const quad left = {in[0][r], in[1][r], in[0][r + 1], in[1][r + 1]};
        const quad right = {in[2][r], in[3][r], in[2][r + 1], in[3][r + 1]};
        const quad upper = scale * (quad){left[0], left[1], right[0], right[1]};
        const quad lower = scale * (quad){left[2], left[3], right[2], right[3]};
        memcpy(to + r * to_ld, &upper, sizeof upper);
        memcpy(to + (r + 1) * to_ld, &lower, sizeof lower);
    }
}

/* One panel of a source whose columns are contiguous, such as transposed weights. */
static void pack_along_columns(const float *from, int64_t ld, float scale, int64_t rows,
                               int64_t cols, int64_t width, float *to) {
    if (cols % LANES)
        for (int64_t r = 0; r < rows; r++)
            store(to + r * width + cols / LANES * LANES, splat(0.0f));
    const int64_t quad_rows = rows / 4 * 4, quad_cols = cols / 4 * 4;
    for (int64_t c = 0; c < quad_cols; c += 4)
        for (int64_t r = 0; r < quad_rows; r += 4)
            transpose_4x4(from + c * ld + r, ld, scale, to + r * width + c, width);
    for (int64_t c = 0; c < cols; c++)
        for (int64_t r = c < quad_cols ? quad_rows : 0; r < rows; r++)
            to[r * width + c] = scale * from[c * ld + r];
}

void pack_panels(const mgpu_rows *x, mgpu_range rows, mgpu_range cols, int64_t width, float *to) {
    const mgpu_matrix *m = &x->source;
    if (length(rows) == 0 || length(cols) == 0)
        return;
    if (m->col_stride == 1 && m->type == MGPU_F32) {
        pack_along_rows(x, MGPU_F32, 1, rows, cols, width, to);
    } else if (m->col_stride == 1) {
        pack_along_rows(x, MGPU_U8, 1, rows, cols, width, to);
    } else if (m->row_stride == 1 && m->type == MGPU_F32 && !x->index) {
        for (int64_t c = cols.begin; c < cols.end; c += width, to += length(rows) * width)
            pack_along_columns(element_at(m, source_row(x, rows.begin), c), m->col_stride, x->scale,
                               length(rows), min64(width, cols.end - c), width, to);
    } else {
        pack_along_rows(x, m->type, m->col_stride, rows, cols, width, to);
    }
}

static void gather_rows(const void *job, mgpu_range rows) {
    const mgpu_gather_args a = *(const mgpu_gather_args *)job;
    const mgpu_matrix *source = &a.rows.source;
    for (int64_t r = rows.begin; r < rows.end; r++) {
        const int64_t row = source_row(&a.rows, r);
        const void *from = row >= 0 && row < source->rows ? element_at(source, row, 0) : NULL;
        float *to = row_of(&a.batch, r);
        for (int64_t c = 0; c < a.batch.cols; c += LANES) {
            const int64_t left = a.batch.cols - c;
            vec v = splat(a.fill);
            if (from)
                v = a.rows.scale * load_elements(from, source->type, source->col_stride, c, left);
            store_first(to + c, v, left);
        }
    }
}

KERNEL(gather) {
    const mgpu_matrix *batch = &args->batch;
    if (batch->cols > 0)
        mgpu_team_for(cpu, batch->rows, batch->rows * batch->cols / 2, gather_rows, args);
}
