// dx = dy w^T, taken back through the activation and dropout that made x.
#include "kernels/cuda/nonlinearity.cuh"
#include "kernels/cuda/product.cuh"

namespace mgpu {

// `wt` is the view of w^T, [out, in].
template <class T, bool WT_ROW_MAJOR>
__global__ void __launch_bounds__(PRODUCT_THREADS, 2)
    dense_backward_input_kernel(const __grid_constant__ mgpu_dense_backward_input_args args,
                                const __grid_constant__ mgpu_matrix wt) {
    __shared__ __align__(16) float shared[T::SHARED_FLOATS];
    const auto origin = T::origin(args.dx.cols);
    AlongK<T::M, T::DEPTH, FloatRows> dy({row_of(args.dy, 0), args.dy.row_stride}, origin.row,
                                         args.dy.rows);
    auto w = loader_of_b<T, WT_ROW_MAJOR>(wt, origin.col);
    Product<T> product;
    product.add(dy, w, 0, wt.rows, shared);

    const Nonlinearity before(args.before);
    product.hand_over(
        origin, args.dx.rows, args.dx.cols, shared, [&](int64_t row, int64_t col, Quad q) {
            store_or_add(args.dx, row, col, before.gradient(q, args.x, row, col), args.accumulate);
        });
}

} // namespace mgpu

cudaError_t mgpu_cuda_dense_backward_input(const mgpu_cuda *gpu,
                                           const mgpu_dense_backward_input_args *args) {
    using namespace mgpu;
    const int64_t m = args->dx.rows, n = args->dx.cols;
    const mgpu_matrix wt = mgpu_matrix_transposed(args->w);
    return with_tile(gpu, m, n, 1, [&](auto tile) {
        using T = decltype(tile);
        const auto kernel = wt.col_stride == 1 ? dense_backward_input_kernel<T, true>
                                               : dense_backward_input_kernel<T, false>;
        return launch(gpu, kernel, T::count(m, n), PRODUCT_THREADS, *args, wt);
    });
}
