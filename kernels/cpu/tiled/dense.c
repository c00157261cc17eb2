/* A dense step. Each sum starts from its bias, and adds its terms in order. */
#include "kernels/cpu/gemm/weight_rows.h"
#include "kernels/cpu/tiled/tall.h"

enum { SHORT_VECTORS = HAS_32_REGISTERS ? 4 : 2, NARROW = 32 };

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
            multiply_add_scalar(x[r * apart], b[v], sums[r][v]);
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
    const bool by_twos = splits_lines(ld);
    for (; by_twos && end - x >= 2; x += 2, w += 2 * ld) {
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

/* Inlined beside the others, its loop for AVX2 loads one vector four times. */
static __attribute__((noinline)) void tall_step(const row_tile *t, const mgpu_tile_step *step) {
    const tall_factors f = {place_in(t, step->from[0]), t->weights + step->kernel, step->depth,
                            step->ld};
    dense_tall(t, step, f, false);
}

void dense_step(const row_tile *t, const mgpu_tile_step *step) {
    if (t->height > 1)
        tall_step(t, step);
    else if (t->rows == 1)
        dense_short(t, step, 1);
    else if (t->rows <= 2)
        dense_short(t, step, 2);
    else if (t->rows <= 4)
        dense_short(t, step, 4);
    else
        dense_short(t, step, SHORT_ROWS);
}
