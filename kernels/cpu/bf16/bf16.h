/* GEMMs in bf16. Every array stays fp32, and factors are rounded as they are packed into the pairs
 * of kernels/cpu/common/pairs.h. This folder is compiled once more for AVX512-BF16, which shares
 * all its other kernels with AVX-512. So those reach it through a table. */
#ifndef MGPU_KERNELS_CPU_BF16_BF16_H
#define MGPU_KERNELS_CPU_BF16_BF16_H

#include "kernels/cpu/gemm/tile.h"
#include "kernels/cpu/tiled/tile.h"

typedef struct gemm gemm; /* kernels/cpu/gemm/gemm.h */

/* Each packs these terms of a factor, and points the strip at them. A row of a takes whole vectors,
 * and b whole panels. */
#define pack_a_pairs BF16_NAME(pack_a_pairs)
void pack_a_pairs(const gemm *p, mgpu_range rows, mgpu_range depth, float *to, strip *s);
#define pack_b_pairs BF16_NAME(pack_b_pairs)
void pack_b_pairs(const gemm *p, mgpu_range depth, mgpu_range cols, float *to, strip *s);

/* multiply_strip, with a depth that counts pairs. */
#define multiply_strip_of_pairs BF16_NAME(multiply_strip_of_pairs)
void multiply_strip_of_pairs(const strip *s, int64_t rows, mgpu_range cols);

#define dense_step_in_pairs BF16_NAME(dense_step_in_pairs)
void dense_step_in_pairs(const row_tile *t, const mgpu_tile_step *step);

struct mgpu_bf16_kernels {
    void (*pack_a)(const gemm *p, mgpu_range rows, mgpu_range depth, float *to, strip *s);
    void (*pack_b)(const gemm *p, mgpu_range depth, mgpu_range cols, float *to, strip *s);
    void (*multiply_pairs)(const strip *s, int64_t rows, mgpu_range cols);
    void (*run_dense_step)(const row_tile *t, const mgpu_tile_step *step);
};

#endif
