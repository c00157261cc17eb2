// The moments of columns: a thread for each part of each column, and then one for each column.
#include "kernels/cuda/common/launch.cuh"
#include "kernels/moments.h"

namespace mgpu {

constexpr int MOMENT_THREADS = 64; // small blocks spread a short batch over more multiprocessors

__global__ void __launch_bounds__(MOMENT_THREADS)
    moment_parts_kernel(const __grid_constant__ mgpu_moments_args args) {
    const int64_t i = int64_t{blockIdx.x} * MOMENT_THREADS + threadIdx.x, cols = args.x.source.cols;
    if (i < mgpu_moments_parts(args.rows) * cols)
        args.parts[i] = mgpu_moments_of_part(&args, i / cols, i % cols);
}

__global__ void __launch_bounds__(MOMENT_THREADS)
    moment_sums_kernel(const __grid_constant__ mgpu_moments_args args) {
    const int64_t col = int64_t{blockIdx.x} * MOMENT_THREADS + threadIdx.x;
    if (col < args.x.source.cols)
        mgpu_moments_add_parts(&args, col);
}

} // namespace mgpu

cudaError_t mgpu_cuda_moments(const mgpu_cuda *gpu, const mgpu_moments_args *args) {
    using namespace mgpu;
    const int64_t cols = args->x.source.cols, parts = mgpu_moments_parts(args->rows) * cols;
    if (const cudaError_t error = launch(
            gpu, moment_parts_kernel, {blocks_for(parts, MOMENT_THREADS), MOMENT_THREADS}, *args))
        return error;
    return launch(gpu, moment_sums_kernel, {blocks_for(cols, MOMENT_THREADS), MOMENT_THREADS},
                  *args);
}
