// Visiting every quad of a matrix, a thread each. The block is as wide as a row needs, so narrow
// matrices leave few lanes idle, and no thread has to divide to find its place.
#pragma once

#include "kernels/cuda/quad.cuh"

namespace mgpu {

constexpr int ELEMENTWISE_THREADS = 256;

template <class Visit>
__device__ void for_each_quad(const mgpu_matrix &shape, Visit visit) {
    const int64_t first_row = static_cast<int64_t>(blockIdx.x) * blockDim.y + threadIdx.y;
    const int64_t rows_at_once = static_cast<int64_t>(gridDim.x) * blockDim.y;
    const int first_col = 4 * (blockIdx.y * blockDim.x + threadIdx.x);
    const int cols_at_once = 4 * gridDim.y * blockDim.x;
#pragma unroll 1
    for (int64_t row = first_row; row < shape.rows; row += rows_at_once) {
#pragma unroll 1
        for (int64_t col = first_col; col < shape.cols; col += cols_at_once)
            visit(row, col);
    }
}

template <class Args>
cudaError_t launch_over(const mgpu_cuda *gpu, void (*kernel)(Args), const mgpu_matrix &shape,
                        const Args &args) {
    const int64_t quads = ceil_div(shape.cols, 4);
    unsigned width = 1;
    while (width < quads && width < ELEMENTWISE_THREADS)
        width *= 2;
    const dim3 block(width, ELEMENTWISE_THREADS / width);
    const dim3 grid(blocks_for(shape.rows, block.y), blocks_for(quads, block.x, 65535));
    return launch(gpu, kernel, {grid, block}, args);
}

} // namespace mgpu
