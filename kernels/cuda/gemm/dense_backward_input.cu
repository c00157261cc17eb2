// dx = dy w^T, taken back through the activation and dropout that made x.
#include "kernels/cuda/common/nonlinearity.cuh"
#include "kernels/cuda/gemm/gemm.cuh"
#include "kernels/cuda/gemm/gemm_bf16.cuh"

namespace mgpu {

struct FinishInputGradient {
    const mgpu_dense_backward_input_args &args;
    const Nonlinearity before{args.before};

    __device__ void operator()(int64_t row, int64_t col, const Vec4 &q) const {
        store_or_add(args.dx, row, col, before.gradient(q, args.x, row, col), args.accumulate);
    }
};

// `wt` is the view of w^T, [out, in].
template <class T, bool WT_ROW_MAJOR>
__global__ void __launch_bounds__(GEMM_THREADS, T::BLOCKS_PER_SM)
    dense_backward_input_kernel(const __grid_constant__ mgpu_dense_backward_input_args args,
                                const __grid_constant__ mgpu_matrix wt) {
    __shared__ __align__(16) float shared[T::SHARED_FLOATS];
    const Origin origin = T::origin(args.dx.cols);
    AlongK<T::M, T::DEPTH, FloatRows> dy({row_of(args.dy, 0), args.dy.row_stride}, origin.row,
                                         args.dy.rows);
    auto w = loader_of_b<T, WT_ROW_MAJOR>(wt, origin.col);
    Gemm<T> gemm;
    gemm.add(dy, w, 0, wt.rows, shared);
    gemm.hand_over(origin, args.dx.rows, args.dx.cols, shared, FinishInputGradient{args});
}

template <class T, bool WT_ROW_MAJOR>
__global__ void __launch_bounds__(GEMM_THREADS, 2)
    dense_backward_input_bf16_kernel(const __grid_constant__ mgpu_dense_backward_input_args args,
                                     const __grid_constant__ mgpu_matrix stored_w) {
    const Origin origin = T::origin(args.dx.cols);
    GemmBf16<T> gemm;
    gemm.add(Panels<T::M, true>(args.dy, origin.row, args.dx.rows),
             Panels<T::N, !WT_ROW_MAJOR>(stored_w, origin.col, args.dx.cols), args.dy.cols);
    gemm.hand_over(origin, args.dx.rows, args.dx.cols, FinishInputGradient{args});
}

} // namespace mgpu

cudaError_t mgpu_cuda_dense_backward_input(const mgpu_cuda *gpu,
                                           const mgpu_dense_backward_input_args *args) {
    using namespace mgpu;
    const Extent c = {args->dx.rows, args->dx.cols, args->dy.cols};
    const mgpu_matrix wt = mgpu_matrix_transposed(args->w);
    const bool row_major = wt.col_stride == 1;
    if (wt.type == MGPU_BF16)
        return with_tensor_tile(gpu, c, [&](auto tile) {
            using T = decltype(tile);
            const auto kernel = row_major ? dense_backward_input_bf16_kernel<T, true>
                                          : dense_backward_input_bf16_kernel<T, false>;
            return launch(gpu, kernel, shape_of<T>(c), *args, as_stored(wt));
        });
    return with_tile(gpu, c, [&](auto tile) {
        using T = decltype(tile);
        const auto kernel = row_major ? dense_backward_input_kernel<T, true>
                                      : dense_backward_input_kernel<T, false>;
        return launch(gpu, kernel, shape_of<T>(c), *args, wt);
    });
}
