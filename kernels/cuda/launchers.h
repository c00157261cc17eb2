/* The CUDA kernels' launchers, as the host sees them. The GPU is already the current device. */
#ifndef MGPU_KERNELS_CUDA_LAUNCHERS_H
#define MGPU_KERNELS_CUDA_LAUNCHERS_H

#include <cuda_runtime_api.h>

#include "kernels/ops.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Where a launch goes, and what its shape is chosen from. */
typedef struct mgpu_cuda {
    cudaStream_t stream;
    int multiprocessors;
} mgpu_cuda;

/* Fails if the library holds no code that this GPU can run. */
cudaError_t mgpu_cuda_probe(void);

/* Bytes, enough for any batch of up to `rows` rows. */
int64_t mgpu_cuda_dense_scratch_size(const mgpu_cuda *gpu, int64_t rows, int64_t in, int64_t out);
int64_t mgpu_cuda_loss_scratch_size(const mgpu_cuda *gpu);

#define MGPU_DECLARE(name)                                                                         \
    cudaError_t mgpu_cuda_##name(const mgpu_cuda *gpu, const mgpu_##name##_args *args);
MGPU_OPERATIONS(MGPU_DECLARE)
#undef MGPU_DECLARE

#ifdef __cplusplus
}
#endif
#endif
