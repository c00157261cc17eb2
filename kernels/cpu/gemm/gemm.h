/* The GEMM behind the dense operations and convolution. */
#ifndef MGPU_KERNELS_CPU_GEMM_GEMM_H
#define MGPU_KERNELS_CPU_GEMM_GEMM_H

#include "kernels/cpu/gemm/tile.h"

/* result = a b, which is [m, n]. The sum over k is cut into passes, whose totals are added in
 * order. Their length does not depend on m, and so neither do a row's bits. */
typedef struct gemm {
    mgpu_rows a;                        /* [m, k], or [k, m] if transposed */
    mgpu_rows b;                        /* [k, n] */
    const mgpu_window_shape *a_patches; /* optional: a holds images, and stands for their patches */
    bool a_transposed;
    int64_t k;
    const struct mgpu_bf16_kernels *bf16; /* optional: they round a and b, and multiply them */
    epilogue result;
    epilogue column_sums; /* optional: [1, n], the sum of b's rows; b is then a plain matrix */
} gemm;

/* Terms `depth` of these rows and columns of a GEMM. */
typedef struct block {
    mgpu_range rows, cols, depth;
} block;

/* A strip of a transposed a takes a whole cache line for each term, so its passes are shorter.
 * If b is narrow too, a pass over both can stay in L1. In bf16 twice the terms fit. */
INLINE int64_t count_passes(const gemm *p, int64_t depth) {
    const bool is_narrow = p->result.to.cols <= 64;
    const int64_t most = p->bf16 ? 2 * PASS_DEPTH : PASS_DEPTH;
    return max64(1, divide_up(depth, most / (!p->a_transposed ? 1 : is_narrow ? 4 : 2)));
}

/* Computes all of it, on as many threads as pay. With several slabs, each takes a part of the sum
 * over k; `slab_memory` then has room for that many results, with their column sums. */
#define multiply SIMD_NAME(multiply)
void multiply(mgpu_cpu *cpu, const gemm *p, int64_t slabs, float *slab_memory);

/* Whether a block of one row multiplies b where it lies. */
#define reads_b_in_place SIMD_NAME(reads_b_in_place)
bool reads_b_in_place(const gemm *p);

/* Computes a block on this thread, and hands it to `result`, which stands in for p's own. */
#define multiply_block SIMD_NAME(multiply_block)
void multiply_block(const gemm *p, const block *part, const epilogue *result, float *memory);

/* Hands the sums of b's rows `depth` to row 0 of `e`. `totals` has room for a vector more. */
#define sum_columns SIMD_NAME(sum_columns)
void sum_columns(const mgpu_matrix *b, const block *part, const epilogue *e, float *totals);

#endif
