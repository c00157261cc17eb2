// The squares of the gradients, for their global norm. Each block leaves one partial sum, and the
// update adds those up, which saves a launch. The grid's y is the member of an ensemble.
#include "kernels/cuda/common/reduce.cuh"

namespace mgpu {

constexpr int SQUARE_THREADS = 1024;

__global__ void __launch_bounds__(SQUARE_THREADS)
    gradient_squares_kernel(const __grid_constant__ mgpu_gradient_squares_args args) {
    const float *gradients = args.gradients + blockIdx.y * args.members.floats;
    double sum = 0;
    const int64_t first = 4 * (blockIdx.x * SQUARE_THREADS + threadIdx.x);
#pragma unroll 4
    for (int64_t at = first; at < args.count; at += 4 * SQUARE_THREADS * gridDim.x) {
        const Vec4 g = load_aligned(gradients + at);
#pragma unroll
        for (int i = 0; i < 4; i++)
            sum = fma(double{g[i]}, double{g[i]}, sum);
    }
    sum = all_sum<SQUARE_THREADS>(sum);
    if (threadIdx.x == 0)
        args.squares[blockIdx.y * gridDim.x + blockIdx.x] = sum;
}

} // namespace mgpu

cudaError_t mgpu_cuda_gradient_squares(const mgpu_cuda *gpu,
                                       const mgpu_gradient_squares_args *args) {
    const dim3 blocks(mgpu_square_parts(args->count), mgpu_at_least_one(args->members.count));
    return mgpu::launch(gpu, mgpu::gradient_squares_kernel, {blocks, mgpu::SQUARE_THREADS}, *args);
}
