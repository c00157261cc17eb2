// The operations on derivatives that only move, convert or compare them.
#include "kernels/cuda/common/reduce.cuh"
#include "kernels/derivative_elements.h"

namespace mgpu {

constexpr int DERIVATIVE_THREADS = 256, DERIVATIVE_WARPS = DERIVATIVE_THREADS / WARP;

// A square at a time through shared memory, so that a transposed block is coalesced on both sides.
__device__ inline void copy_block(const mgpu_weight_block &b, const float *from, float *to) {
    __shared__ float square[WARP][WARP + 1];
    const int64_t across = ceil_div(b.cols, WARP);
    const bool is_transposed = b.to_col_stride != 1;
    for (int64_t i = blockIdx.x; i < across * ceil_div(b.rows, WARP); i += gridDim.x) {
        const int64_t top = i / across * WARP, left = i % across * WARP;
        for (int r = warp(); r < WARP; r += DERIVATIVE_WARPS)
            if (top + r < b.rows && left + lane() < b.cols)
                square[r][lane()] = from[(top + r) * b.from_ld + left + lane()];
        __syncthreads();
        for (int k = warp(); k < WARP; k += DERIVATIVE_WARPS) {
            const int r = is_transposed ? lane() : k, c = is_transposed ? k : lane();
            if (top + r < b.rows && left + c < b.cols)
                to[(top + r) * b.to_row_stride + (left + c) * b.to_col_stride] = square[r][c];
        }
        __syncthreads();
    }
}

// The grid's y is the block of weights, and its z the member. The last y makes the tables.
__global__ void __launch_bounds__(DERIVATIVE_THREADS)
    prepare_derivatives_kernel(const __grid_constant__ mgpu_prepare_derivatives_args p) {
    if (blockIdx.y < gridDim.y - 1) {
        const mgpu_weight_block b = p.blocks[blockIdx.y];
        copy_block(b, p.weights + blockIdx.z * p.member_floats + b.from,
                   p.copy + blockIdx.z * p.copy_floats + b.to);
    } else if (blockIdx.z == 0) {
        mgpu_prepare_units(&p, blockIdx.x * DERIVATIVE_THREADS + threadIdx.x,
                           gridDim.x * DERIVATIVE_THREADS);
    }
}

// The block's x goes along a row, and its y over the rows of every channel.
__global__ void __launch_bounds__(DERIVATIVE_THREADS)
    convert_channels_kernel(const __grid_constant__ mgpu_convert_channels_args c) {
    const int64_t line = int64_t{blockIdx.x} * blockDim.y + threadIdx.y, rows = c.stack.first.rows;
    if (line < rows * c.count)
        mgpu_convert_channel_row(&c, line / rows, line % rows, threadIdx.x, blockDim.x);
}

// A warp takes a row.
__global__ void __launch_bounds__(DERIVATIVE_THREADS)
    derivative_loss_kernel(const __grid_constant__ mgpu_derivative_loss_args l) {
    const int64_t row = int64_t{blockIdx.x} * DERIVATIVE_WARPS + warp();
    const int cols = l.jacobian.first.cols;
    if (row >= l.jacobian.first.rows)
        return;
    float sum = 0;
    for (int entry = lane(); entry < l.count * cols; entry += WARP)
        sum += mgpu_derivative_term(&l, entry / cols, row, entry % cols);
    sum = all_sum<WARP>(sum);
    if (lane() == 0)
        l.row_losses[row] += sum;
}

} // namespace mgpu

cudaError_t mgpu_cuda_prepare_derivatives(const mgpu_cuda *gpu,
                                          const mgpu_prepare_derivatives_args *args) {
    using namespace mgpu;
    const dim3 grid(blocks_for(1 + args->largest_block, 2 * WARP * WARP, gpu->multiprocessors),
                    args->block_count + 1, args->block_count > 0 ? args->members : 1);
    return launch(gpu, prepare_derivatives_kernel, {grid, DERIVATIVE_THREADS}, *args);
}

cudaError_t mgpu_cuda_convert_channels(const mgpu_cuda *gpu,
                                       const mgpu_convert_channels_args *args) {
    using namespace mgpu;
    const mgpu_matrix &m = args->stack.first;
    unsigned width = 1;
    while (width < m.cols && width < WARP)
        width *= 2;
    const dim3 block(width, DERIVATIVE_THREADS / width);
    return launch(gpu, convert_channels_kernel, {blocks_for(m.rows * args->count, block.y), block},
                  *args);
}

cudaError_t mgpu_cuda_derivative_loss(const mgpu_cuda *gpu, const mgpu_derivative_loss_args *args) {
    using namespace mgpu;
    const unsigned blocks = blocks_for(args->jacobian.first.rows, DERIVATIVE_WARPS);
    return launch(gpu, derivative_loss_kernel, {blocks, DERIVATIVE_THREADS}, *args);
}
