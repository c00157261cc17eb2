// Visiting every vec4 of a matrix. A thread keeps to its columns and goes down the rows. The block
// is as wide as a row needs, so narrow matrices leave few lanes idle, and no thread has to divide
// to find its place.
#pragma once

#include "kernels/cuda/common/vec4.cuh"

namespace mgpu {

constexpr int ELEMENTWISE_THREADS = 256;

constexpr int ELEMENTWISE_BLOCKS_PER_SM = 16; // two rounds of as many as it holds

// Calls for_column(col), and then what that returns with each of the thread's rows.
template <class ForColumn>
__device__ void for_each_column(const mgpu_matrix &shape, ForColumn for_column) {
    const int64_t first_row = static_cast<int64_t>(blockIdx.x) * blockDim.y + threadIdx.y;
    const int first_col = 4 * (blockIdx.y * blockDim.x + threadIdx.x);
#pragma unroll 1
    for (int64_t col = first_col; col < shape.cols; col += 4 * gridDim.y * blockDim.x) {
        const auto visit = for_column(col);
#pragma unroll 1
        for (int64_t row = first_row; row < shape.rows; row += gridDim.x * blockDim.y)
            visit(row);
    }
}

template <class Visit>
__device__ void for_each_vec4(const mgpu_matrix &shape, Visit visit) {
    for_each_column(shape, [&](int64_t col) { return [&, col](int64_t row) { visit(row, col); }; });
}

inline Shape shape_over(const mgpu_cuda *gpu, const mgpu_matrix &shape, unsigned threads) {
    const int64_t vec4s = ceil_div(shape.cols, 4);
    unsigned width = 1;
    while (width < vec4s && width < threads)
        width *= 2;
    const dim3 block(width, threads / width);
    const int most = ELEMENTWISE_BLOCKS_PER_SM * gpu->multiprocessors;
    const unsigned across = blocks_for(vec4s, block.x, most);
    return {dim3(blocks_for(shape.rows, block.y, most / larger(across, 1)), across), block};
}

template <class Args>
cudaError_t launch_over(const mgpu_cuda *gpu, void (*kernel)(Args), const mgpu_matrix &shape,
                        const Args &args) {
    return launch(gpu, kernel, shape_over(gpu, shape, ELEMENTWISE_THREADS), args);
}

} // namespace mgpu
