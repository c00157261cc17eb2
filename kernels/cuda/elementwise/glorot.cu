// Uniform initial weights.
#include "kernels/cuda/common/nonlinearity.cuh"
#include "kernels/cuda/elementwise/elementwise.cuh"

namespace mgpu {

__global__ void __launch_bounds__(ELEMENTWISE_THREADS)
    glorot_kernel(const __grid_constant__ mgpu_glorot_args args) {
    for_each_vec4(args.w, [&](int64_t row, int64_t col) {
        const uint4 bits = philox(mgpu_weight_counter(args.layer, row, col), args.seed);
        const Vec4 q = {{mgpu_uniform(bits.x, args.limit), mgpu_uniform(bits.y, args.limit),
                         mgpu_uniform(bits.z, args.limit), mgpu_uniform(bits.w, args.limit)}};
        store_vec4(row_of(args.w, row) + col * args.w.col_stride, vec4_length(col, args.w.cols), q,
                   args.w.col_stride);
    });
}

} // namespace mgpu

cudaError_t mgpu_cuda_glorot(const mgpu_cuda *gpu, const mgpu_glorot_args *args) {
    return mgpu::launch_over(gpu, mgpu::glorot_kernel, args->w, *args);
}
