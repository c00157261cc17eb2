#ifndef MGPU_KERNELS_CPU_GEMM_ONE_ROW_H
#define MGPU_KERNELS_CPU_GEMM_ONE_ROW_H

#include "kernels/cpu/common/kernels.h"

enum { ROW_BLOCK_COLS = 2048 }; /* in place of BLOCK_COLS, as one row packs nothing */

/* y (+)= x w, over one pass of a GEMM's terms. */
typedef struct row_pass {
    const float *x, *w; /* w is [depth, cols] */
    int64_t x_step, ld, depth, cols;
    bool adds;
    float *y; /* in whole vectors */
} row_pass;

#define multiply_row SIMD_NAME(multiply_row)
void multiply_row(const row_pass *p);

/* The same bits, for at most ROW_BLOCK_COLS columns. */
#define multiply_wide_row SIMD_NAME(multiply_wide_row)
void multiply_wide_row(const row_pass *p);

/* Whether forward_one_row() has the memory for it. */
INLINE bool is_one_short_row(const mgpu_chain_forward_args *args) {
    return args->outputs.rows == 1 && args->chain.layers[0].in + LANES <= MGPU_SHARED_FLOATS / 2;
}

/* chain_forward on this thread, with the bits that the row has in any batch. */
#define forward_one_row SIMD_NAME(forward_one_row)
void forward_one_row(mgpu_cpu *cpu, const mgpu_chain_forward_args *args);

#endif
