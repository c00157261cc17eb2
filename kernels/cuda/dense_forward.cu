// y = dropout(activation(x w + bias)), with x gathered, converted and scaled as it is loaded.
#include "kernels/cuda/nonlinearity.cuh"
#include "kernels/cuda/product.cuh"

namespace mgpu {

template <class T, bool W_ROW_MAJOR>
__global__ void __launch_bounds__(PRODUCT_THREADS, 2)
    dense_forward_kernel(const __grid_constant__ mgpu_dense_forward_args args) {
    __shared__ __align__(16) float shared[T::SHARED_FLOATS];
    const auto origin = T::origin(args.y.cols);
    AlongK<T::M, T::DEPTH, BatchRows> x(BatchRows(args.x), origin.row, args.y.rows);
    auto w = loader_of_b<T, W_ROW_MAJOR>(args.w, origin.col);
    Product<T> product;
    product.add(x, w, 0, args.w.rows, shared);

    const Nonlinearity after(args.after);
    product.hand_over(origin, args.y.rows, args.y.cols, shared,
                      [&](int64_t row, int64_t col, Quad z) {
                          if (args.bias)
                              z += load_quad(args.bias + col, quad_length(col, args.y.cols));
                          if (args.pre_activation.data)
                              store_quad(args.pre_activation, row, col, z);
                          store_or_add(args.y, row, col, after.apply(z, row, col), args.accumulate);
                      });
}

} // namespace mgpu

cudaError_t mgpu_cuda_dense_forward(const mgpu_cuda *gpu, const mgpu_dense_forward_args *args) {
    using namespace mgpu;
    const int64_t m = args->y.rows, n = args->y.cols;
    return with_tile(gpu, m, n, 1, [&](auto tile) {
        using T = decltype(tile);
        const auto kernel = args->w.col_stride == 1 ? dense_forward_kernel<T, true>
                                                    : dense_forward_kernel<T, false>;
        return launch(gpu, kernel, T::count(m, n), PRODUCT_THREADS, *args);
    });
}
