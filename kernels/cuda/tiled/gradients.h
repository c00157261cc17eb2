/* The launcher of the tile kernel that trains, as kernels/cuda/launchers.h has the others. */
#ifndef MGPU_KERNELS_CUDA_TILED_GRADIENTS_H
#define MGPU_KERNELS_CUDA_TILED_GRADIENTS_H

#include "kernels/cuda/launchers.h"
#include "kernels/tile_training.h"

#ifdef __cplusplus
extern "C" {
#endif

mgpu_chain_fit mgpu_cuda_fit_tile_training(const mgpu_cuda *gpu, const mgpu_tile_training *program,
                                           int64_t max_rows);
cudaError_t mgpu_cuda_tile_gradients(const mgpu_cuda *gpu, const mgpu_tile_gradients_args *args);

#ifdef __cplusplus
}
#endif
#endif
