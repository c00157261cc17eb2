/* A dense step. Each sum starts from its bias, and adds its terms in order. */
#include "kernels/cpu/gemm/weight_rows.h"
#include "kernels/cpu/tiled/tile.h"

/* The sums take 24 of 32 registers, or 12 of 16. */
#if LANES == 16 || defined(__aarch64__)
enum { MOST_COLS = 8, SHORT_VECTORS = 4 };
#else
enum { MOST_COLS = 4, SHORT_VECTORS = 2 };
#endif
enum { NARROW = 32 };

INLINE vec finished(const mgpu_tile_step *step, vec sum, const float *residual, int64_t count) {
    if (step->from[1] != MGPU_NO_PLACE)
        sum += load_first(residual, count);
    return step->activation == MGPU_ACTIVATION_RELU ? relu(sum) : sum;
}

/* ---- Rows in the lanes ---- */

INLINE void multiply_tall(const row_tile *t, const mgpu_tile_step *step, int64_t first, int cols,
                          int vectors) {
    const int64_t height = (int64_t)vectors * LANES, ld = step->ld;
    const float *x = t->memory + step->from[0] * height, *w = t->weights + step->kernel + first;
    float *to = t->memory + (step->to + first) * height;
    vec sums[MOST_COLS][TALL_VECTORS];
    UNROLL for (int c = 0; c < cols; c++) {
        UNROLL for (int v = 0; v < vectors; v++) {
            sums[c][v] = step->bias == MGPU_NO_PLACE ? load(to + c * height + v * LANES)
                                                     : splat(t->weights[step->bias + first + c]);
        }
    }
    for (const float *end = x + step->depth * height; x < end; x += height, w += ld) {
        vec a[TALL_VECTORS];
        UNROLL for (int v = 0; v < vectors; v++) a[v] = load(x + v * LANES);
        __builtin_prefetch(w + 8 * ld); /* the processor follows no stride across pages */
        UNROLL for (int c = 0; c < cols; c++) {
            UNROLL for (int v = 0; v < vectors; v++) sums[c][v] =
                multiply_add(a[v], splat(w[c]), sums[c][v]);
        }
    }
    const mgpu_tile_step own = *step; /* a copy, which the stores below cannot alias */
    const float *residual = to + (own.from[1] == MGPU_NO_PLACE ? 0 : own.from[1] - own.to) * height;
    UNROLL for (int c = 0; c < cols; c++) {
        UNROLL for (int v = 0; v < vectors; v++) {
            const int64_t at = c * height + v * LANES;
            store(to + at, finished(&own, sums[c][v], residual + at, LANES));
        }
    }
}

INLINE void dense_tall(const row_tile *t, const mgpu_tile_step *step, int vectors) {
    int64_t col = 0;
    for (; step->cols - col >= MOST_COLS; col += MOST_COLS)
        multiply_tall(t, step, col, MOST_COLS, vectors);
    UNROLL for (int cols = MOST_COLS / 2; cols >= 1; cols /= 2) {
        if (step->cols - col >= cols) {
            multiply_tall(t, step, col, cols, vectors);
            col += cols;
        }
    }
}

/* ---- Columns in the lanes ---- */

/* Of the vector that starts at this column, as far as the step's last group of places. */
INLINE int64_t lanes_from(const mgpu_tile_step *step, int64_t col) {
    return LANES <= MGPU_TILE_GROUP
               ? LANES
               : divide_up(step->cols, MGPU_TILE_GROUP) * MGPU_TILE_GROUP - col;
}

INLINE void add_term(const float *x, int64_t apart, const float *w, int rows, int vectors,
                     int64_t last, bool is_shifted, vec sums[SHORT_ROWS][MOST_ROW_VECTORS]) {
    vec b[MOST_ROW_VECTORS];
    load_weights(w, vectors, last, is_shifted, b);
    /* Narrow layers wait for their sums, and meanwhile fetch the next ones, which follow them. */
    UNROLL for (int i = 0; i < NARROW; i += 16) {
        if (i < vectors * LANES && vectors * LANES <= NARROW)
            __builtin_prefetch(w + i + 2 * NARROW * NARROW);
    }
    UNROLL for (int r = 0; r < rows; r++) {
        UNROLL for (int v = 0; v < vectors; v++) sums[r][v] =
            multiply_add(splat(x[r * apart]), b[v], sums[r][v]);
    }
}

/* The last vector may be a part of one. A row past the tile's last is multiplied, and never read.
 */
INLINE void multiply_short(const row_tile *t, const mgpu_tile_step *step, int64_t first, int rows,
                           int vectors) {
    const mgpu_tile_step own = *step;
    const int64_t ld = own.ld, apart = row_floats(t->program);
    const int64_t last = lanes_from(&own, first + (int64_t)(vectors - 1) * LANES);
    const float *x = t->memory + own.from[0], *w = t->weights + own.kernel + first;
    float *to = t->memory + own.to + first;
    vec sums[SHORT_ROWS][MOST_ROW_VECTORS];
#define COUNT(v) ((v) < vectors - 1 ? LANES : last)
    UNROLL for (int r = 0; r < rows; r++) {
        const float *start =
            own.bias == MGPU_NO_PLACE ? to + r * apart : t->weights + own.bias + first;
        UNROLL for (int v = 0; v < vectors; v++) sums[r][v] =
            load_first(start + v * LANES, COUNT(v));
    }
    const float *end = x + own.depth;
    const bool in_pairs = splits_lines(ld);
    for (; in_pairs && end - x >= 2; x += 2, w += 2 * ld) {
        add_term(x, apart, w, rows, vectors, last, false, sums);
        add_term(x + 1, apart, w + ld, rows, vectors, last, true, sums);
    }
    for (; x < end; x++, w += ld)
        add_term(x, apart, w, rows, vectors, last, false, sums);
    const float *residual = to + (own.from[1] == MGPU_NO_PLACE ? 0 : own.from[1] - own.to);
    UNROLL for (int r = 0; r < rows; r++) {
        UNROLL for (int v = 0; v < vectors; v++) {
            const int64_t at = r * apart + v * LANES;
            store_first(to + at, finished(&own, sums[r][v], residual + at, COUNT(v)), COUNT(v));
        }
    }
#undef COUNT
}

/* A sum waits for the one before it, so a pass with few vectors is no faster than one with eight.
 * The passes are therefore as few as can be, and even. */
INLINE void dense_short(const row_tile *t, const mgpu_tile_step *step, int rows) {
    const int most = rows == 1 ? MOST_ROW_VECTORS : SHORT_VECTORS;
    const int64_t vectors = divide_up(step->cols, LANES), passes = divide_up(vectors, most);
    for (int64_t pass = 0; pass < passes; pass++) {
        const mgpu_range part =
            passes == 1 ? (mgpu_range){0, vectors} : part_of(vectors, 1, passes, pass);
        UNROLL for (int count = 1; count <= most; count++) {
            if (length(part) == count)
                multiply_short(t, step, part.begin * LANES, rows, count);
        }
    }
}

void dense_step(const row_tile *t, const mgpu_tile_step *step) {
    if (t->height == TALL_ROWS)
        dense_tall(t, step, TALL_VECTORS);
    else if (t->height > 1)
        dense_tall(t, step, 2);
    else if (t->rows == 1)
        dense_short(t, step, 1);
    else if (t->rows <= 2)
        dense_short(t, step, 2);
    else if (t->rows <= 4)
        dense_short(t, step, 4);
    else
        dense_short(t, step, SHORT_ROWS);
}
