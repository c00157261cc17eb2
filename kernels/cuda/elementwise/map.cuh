// The kernel of an elementwise operation F, which has value(a, b) and slope(by, a, b). A load that
// F does not use is compiled away, so a sum's gradient reads only dy.
#pragma once

#include "kernels/cuda/elementwise/elementwise.cuh"

namespace mgpu {

template <class F>
__global__ void __launch_bounds__(ELEMENTWISE_THREADS)
    map_kernel(const __grid_constant__ mgpu_elementwise_args args) {
    for_each_vec4(args.to, [&](int64_t row, int64_t col) {
        Vec4 result;
        if (args.dy.data) {
            const Vec4 a = load_vec4(args.x[0], row, col), b = load_vec4(args.x[1], row, col);
            result = load_vec4(args.dy, row, col);
#pragma unroll
            for (int i = 0; i < 4; i++)
                result[i] *= F::slope(args.by, a[i], b[i]);
        } else {
            const Vec4 a = load_vec4(args.x[0], row, col), b = load_vec4(args.x[1], row, col);
#pragma unroll
            for (int i = 0; i < 4; i++)
                result[i] = F::value(a[i], b[i]);
        }
        store_or_add(args.to, row, col, result, args.accumulate);
    });
}

template <class F>
cudaError_t launch_map(const mgpu_cuda *gpu, const mgpu_elementwise_args *args) {
    return launch_over(gpu, map_kernel<F>, args->to, *args);
}

} // namespace mgpu
