/* Going through the operands of an elementwise step, a vector at a time. */
#ifndef MGPU_KERNELS_CPU_TILED_OPERANDS_H
#define MGPU_KERNELS_CPU_TILED_OPERANDS_H

#include "kernels/cpu/tiled/tile.h"

/* The vectors that are `at` floats into each value, in column `col` unless the tile has one row. */
typedef struct operands {
    int64_t at, col, count; /* the last is the floats that are left */
    vec of[MGPU_MAX_ARGUMENTS];
} operands;

INLINE operands operands_at(const row_tile *t, const mgpu_tile_step *step, int64_t at,
                            int64_t col) {
    operands x = {.at = at, .col = col, .count = step->cols * t->height - at};
    UNROLL for (int j = 0; j < MGPU_MAX_ARGUMENTS; j++) {
        const float *weights = t->weights + step->from[j];
        if (x.count <= 0)
            break;
        if (step->operands[j] == MGPU_IN_TILE)
            x.of[j] = load_first(place_in(t, step->from[j]) + at, x.count);
        else if (step->operands[j] == MGPU_ONE_WEIGHT)
            x.of[j] = splat(*weights);
        else
            x.of[j] = t->height == 1 ? load_first(weights + at, x.count) : splat(weights[col]);
    }
    return x;
}

INLINE operands first_operands(const row_tile *t, const mgpu_tile_step *step) {
    return operands_at(t, step, 0, 0);
}

INLINE operands next_operands(const row_tile *t, const mgpu_tile_step *step, operands x) {
    return operands_at(t, step, x.at + LANES, x.col + (x.at + LANES == (x.col + 1) * t->height));
}

#endif
