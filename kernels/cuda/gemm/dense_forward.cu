// y = dropout(activation(x w + bias)). In fp32, x is gathered, converted and scaled as it loads.
#include <type_traits>

#include "kernels/cuda/common/nonlinearity.cuh"
#include "kernels/cuda/gemm/gemm.cuh"
#include "kernels/cuda/gemm/gemm_bf16.cuh"
#include "kernels/cuda/gemm/gemm_in_order.cuh"
#include "kernels/cuda/gemm/gemm_tf32.cuh"

namespace mgpu {

// The grid's y is the member of an ensemble.

__device__ inline BatchRows member_inputs(const mgpu_dense_forward_args &args) {
    return {args.x, mgpu_counter_read(args.x.first) + blockIdx.y * args.members.x_rows};
}

struct FinishForward {
    const mgpu_dense_forward_args &args;
    const Nonlinearity after = Nonlinearity(args.after).of_own_member();
    const float *const bias = args.bias + blockIdx.y * args.members.weights;
    const mgpu_matrix y = of_member(args.y, args.members.y);

    __device__ void operator()(int64_t row, int64_t col, Vec4 z) const {
        // Adding zeros turns -0 into 0, as the padding of k does in some tiles and not in others.
        z += load_vec4(bias + col, args.bias ? vec4_length(col, args.y.cols) : 0);
        if (args.pre_activation.data)
            store_vec4(of_member(args.pre_activation, args.members.y), row, col, z);
        store_or_add(y, row, col, after.apply(z, row, col), args.accumulate);
    }
};

template <class T, bool W_ROW_MAJOR>
__global__ void __launch_bounds__(GEMM_THREADS, T::BLOCKS_PER_SM)
    dense_forward_kernel(const __grid_constant__ mgpu_dense_forward_args args) {
    __shared__ __align__(16) float shared[T::SHARED_FLOATS];
    const Origin origin = T::origin(args.y.cols);
    AlongK<T::M, T::DEPTH, BatchRows> x(member_inputs(args), origin.row, args.y.rows);
    auto w = loader_of_b<T, W_ROW_MAJOR>(of_member(args.w, args.members.weights), origin.col);
    Gemm<T> gemm;
    gemm.add(x, w, 0, args.w.rows, shared);
    gemm.hand_over(origin, args.y.rows, args.y.cols, shared, FinishForward{args});
}

__global__ void __launch_bounds__(GEMM_THREADS, 2)
    dense_forward_in_order_kernel(const __grid_constant__ mgpu_dense_forward_args args) {
    using T = InOrderGemm::T;
    __shared__ __align__(16) float shared[T::SHARED_FLOATS];
    const Origin origin = T::origin(args.y.cols);
    AlongK<T::M, T::DEPTH, BatchRows> x(member_inputs(args), origin.row, args.y.rows);
    auto w = loader_of_b<T, true>(of_member(args.w, args.members.weights), origin.col);
    InOrderGemm gemm = {static_cast<int>(smaller(args.y.rows - origin.row, T::M))};
    multiply_panels<T>(gemm, x, w, 0, args.w.rows, shared);
    gemm.hand_over(origin, args.y.cols, shared, FinishForward{args});
}

template <class T>
__global__ void __launch_bounds__(GEMM_THREADS, 1)
    dense_forward_tf32_kernel(const __grid_constant__ mgpu_dense_forward_args args) {
    float *shared = reinterpret_cast<float *>(shared_memory());
    const Origin origin = T::origin(args.y.cols);
    const FloatRows weights = {row_of(of_member(args.w, args.members.weights), 0),
                               args.w.row_stride};
    AlongK<T::M, T::DEPTH, RoundedToTf32<BatchRows>> x({member_inputs(args)}, origin.row,
                                                       args.y.rows);
    AcrossK<T::N, T::DEPTH, RoundedToTf32<FloatRows>> w({weights}, origin.col, args.y.cols);
    GemmTf32<T> gemm = {static_cast<int>(smaller(args.y.rows - origin.row, T::M))};
    multiply_panels<T>(gemm, x, w, 0, args.w.rows, shared);
    gemm.hand_over(origin, args.y.cols, shared, FinishForward{args});
}

template <class T, bool W_ROW_MAJOR>
__global__ void __launch_bounds__(GEMM_THREADS, 2)
    dense_forward_bf16_kernel(const __grid_constant__ mgpu_dense_forward_args args,
                              const __grid_constant__ mgpu_matrix stored_w) {
    const Origin origin = T::origin(args.y.cols);
    GemmBf16<T> gemm;
    const int64_t first = blockIdx.y * args.members.x_rows;
    const mgpu_matrix w = of_member(stored_w, args.members.weights);
    gemm.add(Panels<T::M, true>(args.x.source, first + origin.row, first + args.y.rows),
             Panels<T::N, !W_ROW_MAJOR>(w, origin.col, args.y.cols), args.w.rows);
    gemm.hand_over(origin, args.y.rows, args.y.cols, FinishForward{args});
}

} // namespace mgpu

cudaError_t mgpu_cuda_dense_forward(const mgpu_cuda *gpu, const mgpu_dense_forward_args *args) {
    using namespace mgpu;
    const int members = mgpu_at_least_one(args->members.count);
    const Extent c = {args->y.rows, args->y.cols, args->w.rows, members};
    const bool row_major = args->w.col_stride == 1;
    if (args->w.type == MGPU_BF16)
        return with_tensor_tile(gpu, c, [&](auto tile) {
            using T = decltype(tile);
            const auto kernel = row_major ? dense_forward_bf16_kernel<T, true>
                                          : dense_forward_bf16_kernel<T, false>;
            return launch(gpu, kernel, shape_of<T>(c, members), *args, as_stored(args->w));
        });
    const mgpu_gemm_context &context = args->gemm_context;
    if (context.independent_rows && context.tf32 && gpu->architecture >= 80 &&
        smaller(c.n, c.k) >= MGPU_LEAST_TF32_WIDTH)
        return with_tf32_tile(gpu, c, [&](auto tile) {
            using T = decltype(tile);
            return launch(gpu, dense_forward_tf32_kernel<T>, shape_of<T>(c, members), *args);
        });
    return with_tile(gpu, c, [&](auto tile) {
        using T = decltype(tile);
        if (context.independent_rows && std::is_same_v<T, SmallTile>)
            return launch(gpu, dense_forward_in_order_kernel, shape_of<T>(c, members), *args);
        const auto kernel =
            row_major ? dense_forward_kernel<T, true> : dense_forward_kernel<T, false>;
        return launch(gpu, kernel, shape_of<T>(c, members), *args);
    });
}
