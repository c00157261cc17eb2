// Widening a table of bounds in a launch of its own, and checking rows against one.
#include "kernels/cuda/statistics/bounds.cuh"

namespace mgpu {

constexpr int BOUNDS_THREADS = 256, BOUNDS_BLOCKS_PER_SM = 4;

__global__ void __launch_bounds__(BOUNDS_THREADS, BOUNDS_BLOCKS_PER_SM)
    widen_bounds_kernel(const __grid_constant__ mgpu_widen_bounds_args args) {
    widen_bounds(args, blockIdx.x * BOUNDS_THREADS + threadIdx.x, gridDim.x * BOUNDS_THREADS);
}

// A block takes BOUNDS_THREADS rows, and as many of their columns at a time, whose intervals it
// works out once. A thread has a row. Where that lies side by side, L1 keeps the rest of a sector.
__global__ void __launch_bounds__(BOUNDS_THREADS, BOUNDS_BLOCKS_PER_SM)
    count_outside_kernel(const __grid_constant__ mgpu_count_outside_args args) {
    __shared__ double lows[BOUNDS_THREADS], highs[BOUNDS_THREADS];
    const mgpu_matrix &x = args.x;
    const int64_t row = int64_t{blockIdx.x} * BOUNDS_THREADS + threadIdx.x;
    int count = 0;
#pragma unroll 1
    for (int64_t first = 0; first < x.cols; first += BOUNDS_THREADS) {
        const int cols = static_cast<int>(smaller(BOUNDS_THREADS, x.cols - first));
        __syncthreads();
        if (threadIdx.x < cols) {
            const mgpu_interval interval = mgpu_interval_of(&args, first + threadIdx.x);
            lows[threadIdx.x] = interval.low, highs[threadIdx.x] = interval.high;
        }
        __syncthreads();
        int64_t at = row * x.row_stride + first * x.col_stride;
#pragma unroll 4
        for (int col = 0; col < (row < x.rows ? cols : 0); col++, at += x.col_stride)
            count += mgpu_is_outside({lows[col], highs[col]},
                                     mgpu_times(args.scale, mgpu_element_read(x.data, x.type, at)));
    }
    if (row < x.rows)
        mgpu_element_write(args.counts.data, args.counts.type, row * args.counts.row_stride, count);
}

} // namespace mgpu

cudaError_t mgpu_cuda_widen_bounds(const mgpu_cuda *gpu, const mgpu_widen_bounds_args *args) {
    using namespace mgpu;
    const unsigned blocks =
        blocks_for_bounds(*args, BOUNDS_THREADS, BOUNDS_BLOCKS_PER_SM * gpu->multiprocessors);
    return launch(gpu, widen_bounds_kernel, {blocks, BOUNDS_THREADS}, *args);
}

cudaError_t mgpu_cuda_count_outside(const mgpu_cuda *gpu, const mgpu_count_outside_args *args) {
    using namespace mgpu;
    return launch(gpu, count_outside_kernel,
                  {blocks_for(args->x.rows, BOUNDS_THREADS), BOUNDS_THREADS}, *args);
}
