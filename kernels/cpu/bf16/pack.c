/* Rounding a GEMM's factors into pairs. The last of an odd number of terms is paired with 0. */
#include "kernels/cpu/bf16/bf16.h"
#include "kernels/cpu/common/pairs.h"
#include "kernels/cpu/common/sources.h"
#include "kernels/cpu/gemm/gemm.h"
#include "kernels/cpu/spatial/patches.h"

/* Some columns of a batch. A copy of what the loops need, which their stores cannot alias. */
typedef struct source_block {
    const char *data; /* row 0 of the source, at the first column */
    const int64_t *index;
    int64_t first, rows, cols, row_bytes, stride;
    mgpu_dtype type;
    float scale;
} source_block;

static source_block block_of(const mgpu_rows *x, mgpu_range rows, mgpu_range cols) {
    const mgpu_matrix *m = &x->source;
    return (source_block){.data = element_at(m, 0, cols.begin),
                          .index = x->index,
                          .first = mgpu_counter_read(x->first) + rows.begin,
                          .rows = length(rows),
                          .cols = length(cols),
                          .row_bytes = m->row_stride * (m->type == MGPU_U8 ? 1 : 4),
                          .stride = m->col_stride,
                          .type = m->type,
                          .scale = x->scale};
}

static bool is_column_major(const mgpu_rows *x) {
    return x->source.col_stride != 1 && x->source.row_stride == 1 && !x->index;
}

/* The block's transpose, whose rows are then contiguous. */
static source_block columns_of(const mgpu_rows *x, mgpu_range rows, mgpu_range cols) {
    const int64_t first = mgpu_counter_read(x->first);
    const mgpu_rows columns = {.source = mgpu_matrix_transposed(x->source), .scale = x->scale};
    return block_of(&columns, cols, (mgpu_range){first + rows.begin, first + rows.end});
}

INLINE const char *row_at(const source_block *b, int64_t row) {
    return b->data + (b->index ? b->index[b->first + row] : b->first + row) * b->row_bytes;
}

INLINE const char *start_row(const source_block *b, int64_t row) {
    if (b->stride == 1 && row + ROWS_AHEAD < b->rows)
        prefetch(row_at(b, row + ROWS_AHEAD), b->cols * (b->type == MGPU_U8 ? 1 : 4));
    return row_at(b, row);
}

INLINE bool has_plain_rows(const source_block *b) {
    return b->type == MGPU_F32 && b->stride == 1;
}

/* Bytes and strides are out of line, as they would multiply the loops' code. */
static __attribute__((noinline)) vec load_any(const char *row, mgpu_dtype type, int64_t stride,
                                              int64_t col, int64_t count) {
    return load_elements(row, type, stride, col, count);
}

/* `count` may be negative. */
INLINE vec terms_at(const source_block *b, const char *row, int64_t col, int64_t count) {
    if (count <= 0)
        return splat(0.0f);
    return b->scale * (has_plain_rows(b) ? load_first((const float *)row + col, count)
                                         : load_any(row, b->type, b->stride, col, count));
}

INLINE vec pairs_at(const source_block *b, const char *row, int64_t col, int64_t count) {
    return pair_neighbours(terms_at(b, row, col, count),
                           terms_at(b, row, col + LANES, count - LANES));
}

/* ---- The terms lie along the rows ---- */

INLINE void pair_within(const source_block *b, float *to, int64_t ld) {
    for (int64_t r = 0; r < b->rows; r++, to += ld) {
        const char *row = start_row(b, r);
        int64_t c = 0;
        for (; c + 2 * LANES <= b->cols; c += 2 * LANES)
            store(to + c / 2, pairs_at(b, row, c, 2 * LANES));
        if (c < b->cols)
            store(to + c / 2, pairs_at(b, row, c, b->cols - c));
    }
}

/* ---- The terms lie down the columns ---- */

INLINE void pair_across(const source_block *b, panels to) {
    for (int64_t r = 0; r < b->rows; r += 2, to.first += to.row_stride) {
        const bool is_whole = r + 1 < b->rows;
        const char *first = start_row(b, r), *second = is_whole ? start_row(b, r + 1) : first;
        float *panel = to.first;
        int64_t c = 0;
        for (; is_whole && c + TILE_COLS <= b->cols; c += TILE_COLS, panel += to.panel_stride) {
            UNROLL for (int i = 0; i < TILE_COLS; i += LANES) {
                store(panel + i, make_pairs(terms_at(b, first, c + i, LANES),
                                            terms_at(b, second, c + i, LANES)));
            }
        }
        for (; c < b->cols; c += LANES)
            store(to.first + c / TILE_COLS * to.panel_stride + c % TILE_COLS,
                  make_pairs(terms_at(b, first, c, b->cols - c),
                             terms_at(b, second, c, is_whole ? b->cols - c : 0)));
    }
}

/* ---- Either, compiled apart for contiguous floats ---- */

INLINE source_block as_plain(source_block b) {
    b.type = MGPU_F32, b.stride = 1;
    return b;
}

static void pair_within_rows(source_block b, panels to) {
    const source_block plain = as_plain(b);
    if (has_plain_rows(&b))
        pair_within(&plain, to.first, to.row_stride);
    else
        pair_within(&b, to.first, to.row_stride);
}

static void pair_across_rows(source_block b, panels to) {
    const source_block plain = as_plain(b);
    if (has_plain_rows(&b))
        pair_across(&plain, to);
    else
        pair_across(&b, to);
}

/* ---- Transposed weights ---- */

/* Each row of the block becomes a column of the panels. */
static void pair_and_transpose(source_block b, panels to) {
    enum { RUN = 8 * LANES }; /* pairs of each row at a time */
    float pairs[LANES * RUN] __attribute__((aligned(64)));
    for (int64_t r = 0; r < b.rows; r += LANES) {
        source_block part = b;
        part.first += r, part.rows = min64(LANES, b.rows - r);
        memset(pairs + part.rows * RUN, 0, (size_t)(LANES - part.rows) * RUN * sizeof(float));
        float *out = to.first + r / TILE_COLS * to.panel_stride + r % TILE_COLS;
        for (int64_t c = 0; c < b.cols; c += 2 * RUN) {
            part.data = b.data + c * (b.type == MGPU_U8 ? 1 : 4);
            part.cols = min64(2 * RUN, b.cols - c);
            pair_within_rows(part, (panels){pairs, RUN, 0});
            const int64_t count = divide_up(part.cols, 2);
            for (int64_t k = 0; k < count; k += LANES) {
                vec v[LANES];
                UNROLL for (int i = 0; i < LANES; i++) v[i] = load(pairs + i * RUN + k);
                transpose_in_registers(v);
                UNROLL for (int i = 0; i < LANES; i++) if (k + i < count)
                    store(out + (c / 2 + k + i) * to.row_stride, v[i]);
            }
        }
    }
}

/* ---- The factors ---- */

static void pair_patches(const gemm *p, mgpu_range rows, mgpu_range cols, panels to) {
    enum { ROWS = 16, COLS = 128, LD = COLS + LANES };
    float floats[ROWS * LD];
    const mgpu_rows gathered = mgpu_rows_of(mgpu_matrix_packed(floats, MGPU_F32, ROWS, LD));
    for (int64_t r = 0; r < length(rows); r += ROWS)
        for (int64_t c = 0; c < length(cols); c += COLS) {
            const mgpu_range part_rows = {rows.begin + r, min64(rows.begin + r + ROWS, rows.end)};
            const mgpu_range part_cols = {cols.begin + c, min64(cols.begin + c + COLS, cols.end)};
            gather_patches(p->a_patches, p->a.source.data, part_rows, part_cols, floats, LD);
            const source_block b = block_of(&gathered, (mgpu_range){0, length(part_rows)},
                                            (mgpu_range){0, length(part_cols)});
            panels part = to;
            part.first += p->a_transposed ? r / 2 * to.row_stride + c : r * to.row_stride + c / 2;
            (p->a_transposed ? pair_across_rows : pair_within_rows)(b, part);
        }
}

/* A strip takes any strides, so a keeps the order that it has in memory. */
void pack_a_pairs(const gemm *p, mgpu_range rows, mgpu_range depth, float *to, strip *s) {
    const bool flips = !p->a_patches && is_column_major(&p->a), across = p->a_transposed != flips;
    const int64_t ld =
        divide_up(across ? length(rows) : divide_up(length(depth), 2), LANES) * LANES;
    s->a = to;
    s->a_row = across ? 1 : ld;
    s->a_step = across ? ld : 1;
    if (length(depth) == 0)
        return;
    const mgpu_range a_rows = p->a_transposed ? depth : rows,
                     a_cols = p->a_transposed ? rows : depth;
    const panels packed = {to, ld, TILE_COLS};
    if (p->a_patches)
        pair_patches(p, a_rows, a_cols, packed);
    else
        (across ? pair_across_rows
                : pair_within_rows)((flips ? columns_of : block_of)(&p->a, a_rows, a_cols), packed);
}

void pack_b_pairs(const gemm *p, mgpu_range depth, mgpu_range cols, float *to, strip *s) {
    s->depth = divide_up(length(depth), 2);
    s->b = to;
    s->b_panel = s->depth * TILE_COLS;
    s->b_step = TILE_COLS;
    if (length(depth) == 0)
        return;
    const panels packed = {to, TILE_COLS, s->b_panel};
    if (is_column_major(&p->b))
        pair_and_transpose(columns_of(&p->b, depth, cols), packed);
    else
        pair_across_rows(block_of(&p->b, depth, cols), packed);
}
