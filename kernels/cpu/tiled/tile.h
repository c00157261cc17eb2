/* A thread takes a tile of rows through the steps of kernels/tile_program.h while it stays in the
 * cache. The rows lie in the vectors' lanes, as a Fortran solver's arrays have them. So no width
 * leaves a lane empty, and weights are broadcast from where they lie.
 *
 * A short tile, for the last few rows, has its columns in the lanes instead. It is a tile of height
 * 1 for each row, and only a dense step takes them together. Both do the same arithmetic on each
 * element, so they give the same bits. */
#ifndef MGPU_KERNELS_CPU_TILED_TILE_H
#define MGPU_KERNELS_CPU_TILED_TILE_H

#include "kernels/cpu/common/kernels.h"

enum { TALL_VECTORS = 3, TALL_ROWS = TALL_VECTORS * LANES, SHORT_ROWS = 6 };

/* In bf16, the weights that a task's first tile rounds and leaves for its others. */
typedef struct kept_weights {
    bool are_wanted, are_ready;
    int64_t floats; /* that the tile's steps so far have taken */
} kept_weights;

typedef struct row_tile {
    const mgpu_tile_program *program;
    const mgpu_prediction *arrays;
    const float *weights; /* of the member */
    int member;
    int64_t first_row, rows;
    int64_t height; /* from one place to the next: 1, or the rows in whole vectors */
    float *memory;
    const mgpu_derivative_arrays *derivatives;
    const struct mgpu_bf16_kernels *bf16; /* NULL in fp32 */
    kept_weights *kept;
} row_tile;

/* From one row of a short tile to the next. */
INLINE int64_t row_floats(const mgpu_tile_program *program) {
    return divide_up(program->places, 16) * 16;
}

INLINE float *place_in(const row_tile *t, int64_t place) {
    return t->memory + place * t->height;
}

#define load_step SIMD_NAME(load_step)
void load_step(const row_tile *t, const mgpu_tile_step *step);
#define store_step SIMD_NAME(store_step)
void store_step(const row_tile *t, const mgpu_tile_step *step);

/* It applies ReLU, and leaves any other activation to the caller. */
#define dense_step SIMD_NAME(dense_step)
void dense_step(const row_tile *t, const mgpu_tile_step *step);

#define activate_step SIMD_NAME(activate_step)
void activate_step(const row_tile *t, const mgpu_tile_step *step);
#define function_step SIMD_NAME(function_step)
void function_step(const row_tile *t, const mgpu_tile_step *step);
#define gather_step SIMD_NAME(gather_step)
void gather_step(const row_tile *t, const mgpu_tile_step *step);
#define row_step SIMD_NAME(row_step)
void row_step(const row_tile *t, const mgpu_tile_step *step);
#define combine_step SIMD_NAME(combine_step)
void combine_step(const row_tile *t, const mgpu_tile_step *step);

#define partial_step SIMD_NAME(partial_step)
void partial_step(const row_tile *t, const mgpu_tile_step *step);
#define chain_step SIMD_NAME(chain_step)
void chain_step(const row_tile *t, const mgpu_tile_step *step);
#define move_derivative_step SIMD_NAME(move_derivative_step)
void move_derivative_step(const row_tile *t, const mgpu_tile_step *step);

#endif
