/* A dense step on a tile that has its rows in the lanes, from floats or from pairs. */
#ifndef MGPU_KERNELS_CPU_TILED_TALL_H
#define MGPU_KERNELS_CPU_TILED_TALL_H

#include "kernels/cpu/common/pairs.h"
#include "kernels/cpu/tiled/tile.h"

/* The sums take 24 of 32 registers, or 12 of 16. */
enum { MOST_COLS = HAS_32_REGISTERS ? 8 : 4 };

typedef struct tall_factors {
    const float *x, *w; /* [depth, the tile's height] and [depth, ld] */
    int64_t depth, ld;
} tall_factors;

INLINE vec finished(const mgpu_tile_step *step, vec sum, const float *residual, int64_t count) {
    if (step->from[1] != MGPU_NO_PLACE)
        sum += load_first(residual, count);
    return step->activation == MGPU_ACTIVATION_RELU ? relu(sum) : sum;
}

/* As in kernels/cpu/gemm/tile_loops.h, the loops' bounds are constants before inlining. */
#define EACH_TALL_SUM                                                                              \
    UNROLL for (int c = 0; c < MOST_COLS; c++)                                                     \
        UNROLL for (int v = 0; v < TALL_VECTORS; v++) if (c < cols && v < vectors)

INLINE void multiply_tall(const row_tile *t, const mgpu_tile_step *step, tall_factors f,
                          bool in_pairs, int64_t first, int cols, int vectors) {
    const int64_t height = (int64_t)vectors * LANES, ld = f.ld;
    const float *x = f.x, *w = f.w + first;
    float *to = t->memory + (step->to + first) * height;
    vec sums[MOST_COLS][TALL_VECTORS];
    EACH_TALL_SUM {
        sums[c][v] = step->bias == MGPU_NO_PLACE ? load(to + c * height + v * LANES)
                                                 : splat(t->weights[step->bias + first + c]);
    }
    for (const float *end = x + f.depth * height; x < end; x += height, w += ld) {
        vec a[TALL_VECTORS];
        UNROLL for (int v = 0; v < TALL_VECTORS; v++) if (v < vectors) a[v] = load(x + v * LANES);
        __builtin_prefetch(w + 8 * ld); /* the processor follows no stride across pages */
        EACH_SWEEP(in_pairs) EACH_TALL_SUM {
            sums[c][v] = add_products(w + c, a[v], sums[c][v], in_pairs, sweep);
        }
    }
    const mgpu_tile_step own = *step; /* a copy, which the stores below cannot alias */
    const float *residual = to + (own.from[1] == MGPU_NO_PLACE ? 0 : own.from[1] - own.to) * height;
    EACH_TALL_SUM {
        const int64_t at = c * height + v * LANES;
        store(to + at, finished(&own, sums[c][v], residual + at, LANES));
    }
}

INLINE void multiply_all_columns(const row_tile *t, const mgpu_tile_step *step, tall_factors f,
                                 bool in_pairs, int vectors) {
    int64_t col = 0;
    for (; step->cols - col >= MOST_COLS; col += MOST_COLS)
        multiply_tall(t, step, f, in_pairs, col, MOST_COLS, vectors);
    UNROLL for (int cols = MOST_COLS / 2; cols >= 1; cols /= 2) {
        if (step->cols - col >= cols) {
            multiply_tall(t, step, f, in_pairs, col, cols, vectors);
            col += cols;
        }
    }
}

INLINE void dense_tall(const row_tile *t, const mgpu_tile_step *step, tall_factors f,
                       bool in_pairs) {
    if (t->height == TALL_ROWS)
        multiply_all_columns(t, step, f, in_pairs, TALL_VECTORS);
    else
        multiply_all_columns(t, step, f, in_pairs, 2);
}

#endif
