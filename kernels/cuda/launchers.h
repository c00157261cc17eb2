/* The CUDA kernels' launchers, as the host sees them. The GPU is already the current device. */
#ifndef MGPU_KERNELS_CUDA_LAUNCHERS_H
#define MGPU_KERNELS_CUDA_LAUNCHERS_H

#include <cuda_runtime_api.h>

#include "kernels/chain.h"
#include "kernels/tile_program.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Where a launch goes, and what its shape is chosen from. */
typedef struct mgpu_cuda {
    cudaStream_t stream;
    int multiprocessors;
    int block_shared_bytes;     /* the most that a block can ask for */
    int processor_shared_bytes; /* a multiprocessor's, with the 1 KiB that each block costs */
    int forced_tile;            /* 0; for benchmarks, n takes the n-th largest dense tile */
    int architecture;           /* that the code it runs was written for: 90 for sm_90 */
    int cluster_blocks;         /* the largest cluster of the resident kernel; 0 if none */
} mgpu_cuda;

/* The fewest blocks that count as filling the GPU: two for every three multiprocessors. A tile of a
 * quarter the area loads twice as much for each multiply-add, which costs more than that idle
 * third. And layers make powers of two, which lie just below many GPUs' counts: 128 of 132. */
static inline int mgpu_cuda_enough_blocks(const mgpu_cuda *gpu) {
    return (2 * gpu->multiprocessors + 2) / 3;
}

/* A layer with fewer inputs or outputs is bound by memory, so tf32 would only cost it digits. */
enum { MGPU_LEAST_TF32_WIDTH = 32 };

/* Sets the last two fields from the others. Fails if there is no code that this GPU can run. */
cudaError_t mgpu_cuda_load_kernels(mgpu_cuda *gpu, bool has_clusters);

mgpu_chain_fit mgpu_cuda_fit_fused(const mgpu_cuda *gpu, const mgpu_chain *chain,
                                   mgpu_chain_use use, int64_t max_rows);
mgpu_chain_fit mgpu_cuda_fit_resident(const mgpu_cuda *gpu, const mgpu_chain *chain,
                                      int64_t max_rows);

mgpu_chain_fit mgpu_cuda_fit_tiles(const mgpu_cuda *gpu, const mgpu_tile_program *program);

/* Bytes, enough for any batch of up to `rows` rows. */
int64_t mgpu_cuda_dense_scratch_size(const mgpu_cuda *gpu, int64_t rows, int64_t in, int64_t out);
int64_t mgpu_cuda_loss_scratch_size(const mgpu_cuda *gpu);
int64_t mgpu_cuda_histogram_scratch_size(const mgpu_cuda *gpu);

/* Applies the finite check to a dw and dbias that something else has computed. */
cudaError_t mgpu_cuda_check_finite(const mgpu_cuda *gpu,
                                   const mgpu_dense_backward_weights_args *args);

#define MGPU_DECLARE(name)                                                                         \
    cudaError_t mgpu_cuda_##name(const mgpu_cuda *gpu, const mgpu_##name##_args *args);
MGPU_OPERATIONS(MGPU_DECLARE)
MGPU_CHAIN_OPERATIONS(MGPU_DECLARE)
MGPU_DECLARE(tile_forward)
#undef MGPU_DECLARE

#ifdef __cplusplus
}
#endif
#endif
