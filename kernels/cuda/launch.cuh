// Launching a kernel, and the arithmetic of its shape.
#pragma once

#include "kernels/cuda/launchers.h"

namespace mgpu {

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xFFFFFFFFu;

__host__ __device__ constexpr int64_t ceil_div(int64_t size, int64_t unit) {
    return size / unit + (size % unit != 0);
}

__host__ __device__ constexpr int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

__host__ __device__ constexpr int64_t larger(int64_t a, int64_t b) {
    return a > b ? a : b;
}

// Unlike <<<>>>, this returns the launch's own error, and not one that the caller left behind.
// A grid with no blocks is no work.
template <class... Parameters, class... Arguments>
cudaError_t launch(const mgpu_cuda *gpu, void (*kernel)(Parameters...), dim3 grid, dim3 block,
                   const Arguments &...arguments) {
    if (grid.x == 0 || grid.y == 0)
        return cudaSuccess;
    cudaLaunchConfig_t config = {};
    config.gridDim = grid;
    config.blockDim = block;
    config.stream = gpu->stream;
    return cudaLaunchKernelEx(&config, kernel, arguments...);
}

// The blocks for a kernel that strides over its work: all that it can use, up to the grid's limit.
inline unsigned blocks_for(int64_t items, int64_t items_per_block, int64_t most = INT32_MAX) {
    return static_cast<unsigned>(smaller(ceil_div(items, items_per_block), most));
}

} // namespace mgpu
