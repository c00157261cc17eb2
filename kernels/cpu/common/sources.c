/* Copying rows out of their source: into a GEMM's panels, or into a batch. */
#include "kernels/cpu/common/sources.h"

#include "kernels/cpu/gemm/tile.h"

INLINE void pack_along_rows(const mgpu_rows *x, mgpu_dtype type, int64_t stride, mgpu_range rows,
                            mgpu_range cols, panels to) {
    /* Copies, since the stores below could alias the originals. */
    const int64_t size = type == MGPU_U8 ? 1 : 4, row_bytes = x->source.row_stride * size;
    const int64_t first = mgpu_counter_read(x->first), *index = x->index, count = length(cols);
    const char *source = element_at(&x->source, 0, cols.begin);
    const vec scale = splat(x->scale);
    const int64_t end = first + rows.end;
    for (int64_t r = first + rows.begin; r < end; r++, to.first += to.row_stride) {
        if (stride == 1 && r + ROWS_AHEAD < end)
            prefetch(source + (index ? index[r + ROWS_AHEAD] : r + ROWS_AHEAD) * row_bytes,
                     count * size);
        const char *from = source + (index ? index[r] : r) * row_bytes;
        float *panel = to.first;
        int64_t c = 0;
        for (; c + TILE_COLS <= count; c += TILE_COLS, panel += to.panel_stride) {
            UNROLL for (int i = 0; i < TILE_COLS; i += LANES) {
                store(panel + i, scale * load_elements(from, type, stride, c + i, LANES));
            }
        }
        for (; c < count; c += LANES, panel += LANES)
            store(panel, scale * load_elements(from, type, stride, c, count - c));
    }
}

/* to[r][c] = scale * from[c][r], for 4 rows and 4 columns. */
INLINE void transpose_4x4(const float *from, int64_t from_ld, float scale, float *to,
                          int64_t to_ld) {
    const vec4 in[4] = {load_vec4(from), load_vec4(from + from_ld), load_vec4(from + 2 * from_ld),
                        load_vec4(from + 3 * from_ld)};
    const vec4 left[2] = {PICK(in[0], in[1], 0, 4, 1, 5), PICK(in[0], in[1], 2, 6, 3, 7)};
    const vec4 right[2] = {PICK(in[2], in[3], 0, 4, 1, 5), PICK(in[2], in[3], 2, 6, 3, 7)};
    UNROLL for (int half = 0; half < 2; half++) {
        const vec4 upper = scale * PICK(left[half], right[half], 0, 1, 4, 5);
        const vec4 lower = scale * PICK(left[half], right[half], 2, 3, 6, 7);
        memcpy(to + 2 * half * to_ld, &upper, sizeof upper);
        memcpy(to + (2 * half + 1) * to_ld, &lower, sizeof lower);
    }
}

/* The same for LANES rows and columns. */
INLINE void transpose_vectors(const float *from, int64_t from_ld, float scale, float *to,
                              int64_t to_ld) {
    vec rows[LANES];
    UNROLL for (int i = 0; i < LANES; i++) rows[i] = scale * load(from + i * from_ld);
    transpose_in_registers(rows);
    UNROLL for (int i = 0; i < LANES; i++) store(to + i * to_ld, rows[i]);
}

/* At a ragged edge, the last square overlaps the one before it. */
INLINE void transpose_squares(int side, const float *from, int64_t ld, float scale, int64_t rows,
                              int64_t cols, int64_t width, float *to) {
    for (int64_t col = 0; col < cols; col += side) {
        for (int64_t row = 0; row < rows; row += side) {
            const int64_t c = min64(col, cols - side), r = min64(row, rows - side);
            if (side == 4)
                transpose_4x4(from + c * ld + r, ld, scale, to + r * width + c, width);
            else
                transpose_vectors(from + c * ld + r, ld, scale, to + r * width + c, width);
        }
    }
}

void transpose(const float *from, int64_t ld, float scale, int64_t rows, int64_t cols,
               int64_t width, float *to) {
    /* NOLINTNEXTLINE(bugprone-branch-clone): the first two are alike only with 4 lanes. */
    if (LANES > 4 && min64(rows, cols) >= LANES) {
        transpose_squares(LANES, from, ld, scale, rows, cols, width, to);
    } else if (min64(rows, cols) >= 4) {
        transpose_squares(4, from, ld, scale, rows, cols, width, to);
    } else {
        for (int64_t c = 0; c < cols; c++)
            for (int64_t r = 0; r < rows; r++)
                to[r * width + c] = scale * from[c * ld + r];
    }
}

/* One panel of a source whose columns are contiguous, such as transposed weights. */
static void pack_along_columns(const float *from, int64_t ld, float scale, int64_t rows,
                               int64_t cols, int64_t width, float *to) {
    if (cols % LANES)
        for (int64_t r = 0; r < rows; r++)
            store(to + r * width + cols / LANES * LANES, splat(0.0f));
    transpose(from, ld, scale, rows, cols, width, to);
}

void pack_block(const mgpu_rows *x, mgpu_range rows, mgpu_range cols, panels to) {
    const mgpu_matrix *m = &x->source;
    if (length(rows) == 0 || length(cols) == 0)
        return;
    if (m->col_stride == 1 && m->type == MGPU_F32) {
        pack_along_rows(x, MGPU_F32, 1, rows, cols, to);
    } else if (m->col_stride == 1) {
        pack_along_rows(x, MGPU_U8, 1, rows, cols, to);
    } else if (m->row_stride == 1 && m->type == MGPU_F32 && !x->index) {
        for (int64_t c = cols.begin; c < cols.end; c += TILE_COLS, to.first += to.panel_stride)
            pack_along_columns(element_at(m, source_row(x, rows.begin), c), m->col_stride, x->scale,
                               length(rows), min64(TILE_COLS, cols.end - c), to.row_stride,
                               to.first);
    } else {
        pack_along_rows(x, m->type, m->col_stride, rows, cols, to);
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
