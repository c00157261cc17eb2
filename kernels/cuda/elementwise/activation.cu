// Bias, activation and dropout on their own, for outputs that no dense kernel of ours made.
#include "kernels/cuda/common/nonlinearity.cuh"
#include "kernels/cuda/elementwise/elementwise.cuh"

namespace mgpu {

__global__ void __launch_bounds__(ELEMENTWISE_THREADS)
    activation_forward_kernel(const __grid_constant__ mgpu_activation_forward_args args) {
    const Nonlinearity after(args.after);
    for_each_column(args.y, [&](int64_t col) {
        const Vec4 bias = load_vec4(args.bias + col, args.bias ? vec4_length(col, args.y.cols) : 0);
        return [&, bias, col](int64_t row) {
            Vec4 z = load_vec4(args.x, row, col);
            if (args.bias)
                z += bias;
            store_vec4(args.y, row, col, after.apply(z, row, col));
        };
    });
}

__global__ void __launch_bounds__(ELEMENTWISE_THREADS)
    activation_backward_kernel(const __grid_constant__ mgpu_activation_backward_args args) {
    const Nonlinearity before(args.before);
    for_each_vec4(args.dx, [&](int64_t row, int64_t col) {
        const Vec4 dy = load_vec4(args.dy, row, col);
        store_vec4(args.dx, row, col, before.gradient(dy, args.y, row, col));
    });
}

} // namespace mgpu

cudaError_t mgpu_cuda_activation_forward(const mgpu_cuda *gpu,
                                         const mgpu_activation_forward_args *args) {
    return mgpu::launch_over(gpu, mgpu::activation_forward_kernel, args->y, *args);
}

cudaError_t mgpu_cuda_activation_backward(const mgpu_cuda *gpu,
                                          const mgpu_activation_backward_args *args) {
    return mgpu::launch_over(gpu, mgpu::activation_backward_kernel, args->dx, *args);
}
