/* A tile program's dense step in bf16. Pairs lie in the thread's memory after the tile: first those
 * of the step's inputs, and then weights. */
#include "kernels/cpu/bf16/bf16.h"
#include "kernels/cpu/chain_sizes.h"
#include "kernels/cpu/tiled/tall.h"

INLINE float *paired_inputs(const row_tile *t) {
    return t->memory + tile_floats(t->program);
}

/* The second term of the last pair may be missing. */
INLINE vec pairs_down(const float *from, int64_t ld, int64_t rows, int64_t lanes) {
    return make_pairs(load_first(from, lanes), rows > 1 ? load_first(from + ld, lanes) : splat(0));
}

/* ---- Rows in the lanes ---- */

static void pair_rows(const float *from, int64_t ld, int64_t rows, int64_t cols, float *to,
                      int64_t to_ld) {
    for (int64_t r = 0; r < rows; r += 2, from += 2 * ld, to += to_ld) {
        int64_t c = 0;
        for (; r + 1 < rows && c + LANES <= cols; c += LANES)
            store(to + c, pairs_down(from + c, ld, 2, LANES));
        for (; c < cols; c += LANES)
            store(to + c, pairs_down(from + c, ld, rows - r, cols - c));
    }
}

/* Every tile takes the same steps, so it finds each step's weights at the same place. Those for
 * which there is no room take turns at the end of the memory. */
static const float *paired_weights(const row_tile *t, const mgpu_tile_step *step, int64_t ld) {
    kept_weights *kept = t->kept;
    const int64_t next = tile_floats(t->program) * 3 / 2 + kept->floats;
    const int64_t spare = MGPU_THREAD_FLOATS - paired_step_floats(t->program);
    const int64_t floats = divide_up(step->depth, 2) * ld;
    const bool stays = kept->are_wanted && next + floats <= spare;
    float *pairs = t->memory + (stays ? next : spare);
    if (!stays || !kept->are_ready)
        pair_rows(t->weights + step->kernel, step->ld, step->depth, step->cols, pairs, ld);
    kept->floats += stays ? floats : 0;
    return pairs;
}

static void tall_step(const row_tile *t, const mgpu_tile_step *step) {
    const int64_t ld = paired_ld(step->cols);
    const tall_factors f = {paired_inputs(t), paired_weights(t, step, ld),
                            divide_up(step->depth, 2), ld};
    pair_rows(place_in(t, step->from[0]), t->height, step->depth, t->height, paired_inputs(t),
              t->height);
    dense_tall(t, step, f, true);
}

/* ---- Columns in the lanes. Each weight is used too seldom to pack, so it is paired on the way. */

enum { MOST_VECTORS = 8, MOST_SUMS = 12 };

#define EACH_ROW UNROLL for (int r = 0; r < SHORT_ROWS; r++) if (r < rows)
#define EACH_VECTOR UNROLL for (int v = 0; v < MOST_VECTORS; v++) if (v < vectors)

/* Each vector has `lanes` columns. A row past the tile's last is multiplied, and never read. */
INLINE void multiply_short(const row_tile *t, const mgpu_tile_step *step, int64_t first, int rows,
                           int vectors, int64_t lanes) {
    const mgpu_tile_step own = *step; /* a copy, which the stores below cannot alias */
    const int64_t ld = own.ld, apart = row_floats(t->program);
    const float *x = paired_inputs(t), *w = t->weights + own.kernel + first;
    float *to = t->memory + own.to + first;
    vec sums[SHORT_ROWS][MOST_VECTORS], pairs[MOST_VECTORS];
    EACH_ROW {
        const float *start =
            own.bias == MGPU_NO_PLACE ? to + r * apart : t->weights + own.bias + first;
        EACH_VECTOR sums[r][v] = load_first(start + v * LANES, lanes);
    }
    static const float zeros[MOST_VECTORS * LANES];
    for (int64_t left = own.depth; left > 0; left -= 2, x++, w += 2 * ld) {
        const float *second = left > 1 ? w + ld : zeros;
        EACH_VECTOR pairs[v] =
            make_pairs(load_first(w + v * LANES, lanes), load_first(second + v * LANES, lanes));
        EACH_SWEEP(true) EACH_ROW {
            EACH_VECTOR sums[r][v] = add_products(x + r * apart, pairs[v], sums[r][v], true, sweep);
        }
    }
    const float *residual = to + (own.from[1] == MGPU_NO_PLACE ? 0 : own.from[1] - own.to);
    EACH_ROW EACH_VECTOR {
        const int64_t at = r * apart + v * LANES;
        store_first(to + at, finished(&own, sums[r][v], residual + at, lanes), lanes);
    }
}

INLINE void dense_short(const row_tile *t, const mgpu_tile_step *step, int rows) {
    const int64_t cols = divide_up(step->cols, MGPU_TILE_GROUP) * MGPU_TILE_GROUP;
    int64_t col = 0;
    UNROLL for (int vectors = MOST_VECTORS; vectors >= 1; vectors /= 2) {
        for (; rows * vectors <= MOST_SUMS && cols - col >= vectors * LANES; col += vectors * LANES)
            multiply_short(t, step, col, rows, vectors, LANES);
    }
    if (LANES > MGPU_TILE_GROUP && col < cols)
        multiply_short(t, step, col, rows, 1, MGPU_TILE_GROUP);
}

static void short_step(const row_tile *t, const mgpu_tile_step *step) {
    const int64_t apart = row_floats(t->program);
    for (int64_t r = 0; r < t->rows; r++) {
        const float *x = t->memory + r * apart + step->from[0];
        for (int64_t c = 0, left = step->depth; left > 0; c += 2 * LANES, left -= 2 * LANES)
            store(paired_inputs(t) + r * apart + c / 2,
                  pair_neighbours(load_first(x + c, left),
                                  load_first(x + c + LANES, max64(0, left - LANES))));
    }
    if (t->rows == 1)
        dense_short(t, step, 1);
    else
        dense_short(t, step, SHORT_ROWS);
}

void dense_step_in_pairs(const row_tile *t, const mgpu_tile_step *step) {
    (t->height > 1 ? tall_step : short_step)(t, step);
}
