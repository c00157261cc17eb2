/* The inner loop of every GEMM: a strip of a few rows, taken a register tile at a time. */
#ifndef MGPU_KERNELS_CPU_GEMM_TILE_H
#define MGPU_KERNELS_CPU_GEMM_TILE_H

#include "kernels/cpu/elementwise/epilogue.h"

/* The sums, a row of b and an element of a fill 15 of 16 registers, or 29 of 32. */
enum { TILE_ROWS = 6, TILE_VECTORS = HAS_32_REGISTERS ? 4 : 2, TILE_COLS = TILE_VECTORS * LANES };

/* c = carry + a b, followed by the parts of an epilogue that are cheap enough for registers.
 * Each element of a b is one chain of multiply-adds, so it has the same bits in any tile. */
typedef struct strip {
    int64_t depth;
    const float *a; /* (r, k) is a[r * a_row + k * a_step] */
    int64_t a_row, a_step;
    const float *b; /* (k, c) is b[c / TILE_COLS * b_panel + k * b_step + c % TILE_COLS] */
    int64_t b_panel, b_step;
    const float *carry, *bias, *gate; /* each optional */
    int64_t carry_ld, gate_ld;
    bool relu;
    mgpu_finite_check finite_check;
    float *c;
    int64_t c_ld;
} strip;

/* Computes 1 to TILE_ROWS rows. `cols` begins at a multiple of TILE_COLS, and is read and written
 * in whole vectors. */
#define multiply_strip SIMD_NAME(multiply_strip)
void multiply_strip(const strip *s, int64_t rows, mgpu_range cols);

/* The most that one task takes on. A pass's part of b, the largest thing it reuses, fits in L2. */
enum { BLOCK_ROWS = 516, BLOCK_COLS = 256, PASS_DEPTH = 256 };

#endif
