// dx = dy w^T, taken back through the activation and dropout that made x. The grid's y is the
// member of an ensemble.
#include "kernels/cuda/common/nonlinearity.cuh"
#include "kernels/cuda/gemm/gemm.cuh"
#include "kernels/cuda/gemm/gemm_bf16.cuh"

namespace mgpu {

__device__ inline int64_t first_own_row(const mgpu_dense_backward_input_args &args) {
    return blockIdx.y * args.dx.rows;
}

struct FinishInputGradient {
    const mgpu_dense_backward_input_args &args;
    const Nonlinearity before = Nonlinearity(args.before).of_own_member();
    const mgpu_matrix x = of_member(args.x, args.dx.rows *args.x.row_stride);

    __device__ void operator()(int64_t row, int64_t col, const Vec4 &q) const {
        store_or_add(args.dx, first_own_row(args) + row, col, before.gradient(q, x, row, col),
                     args.accumulate);
    }
};

// `wt` is the view of w^T, [out, in].
template <class T, bool WT_ROW_MAJOR>
__global__ void __launch_bounds__(GEMM_THREADS, T::BLOCKS_PER_SM)
    dense_backward_input_kernel(const __grid_constant__ mgpu_dense_backward_input_args args,
                                const __grid_constant__ mgpu_matrix wt) {
    __shared__ __align__(16) float shared[T::SHARED_FLOATS];
    const Origin origin = T::origin(args.dx.cols);
    AlongK<T::M, T::DEPTH, FloatRows> dy({row_of(args.dy, first_own_row(args)), args.dy.row_stride},
                                         origin.row, args.dy.rows);
    auto w = loader_of_b<T, WT_ROW_MAJOR>(of_member(wt, args.members.weights), origin.col);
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
    const int64_t first = first_own_row(args);
    const mgpu_matrix w = of_member(stored_w, args.members.weights);
    gemm.add(Panels<T::M, true>(args.dy, first + origin.row, first + args.dx.rows),
             Panels<T::N, !WT_ROW_MAJOR>(w, origin.col, args.dx.cols), args.dy.cols);
    gemm.hand_over(origin, args.dx.rows, args.dx.cols, FinishInputGradient{args});
}

} // namespace mgpu

cudaError_t mgpu_cuda_dense_backward_input(const mgpu_cuda *gpu,
                                           const mgpu_dense_backward_input_args *args) {
    using namespace mgpu;
    const int members = mgpu_at_least_one(args->members.count);
    const Extent c = {args->dx.rows, args->dx.cols, args->dy.cols, members};
    const mgpu_matrix wt = mgpu_matrix_transposed(args->w);
    const bool row_major = wt.col_stride == 1;
    if (wt.type == MGPU_BF16)
        return with_tensor_tile(gpu, c, [&](auto tile) {
            using T = decltype(tile);
            const auto kernel = row_major ? dense_backward_input_bf16_kernel<T, true>
                                          : dense_backward_input_bf16_kernel<T, false>;
            return launch(gpu, kernel, shape_of<T>(c, members), *args, as_stored(wt));
        });
    return with_tile(gpu, c, [&](auto tile) {
        using T = decltype(tile);
        const auto kernel = row_major ? dense_backward_input_kernel<T, true>
                                      : dense_backward_input_kernel<T, false>;
        return launch(gpu, kernel, shape_of<T>(c, members), *args, wt);
    });
}
