// dw = x^T dy and dbias = the sum of dy's rows, in one pass over x and dy.
#include "kernels/cuda/product.cuh"
#include "kernels/cuda/weight_gradient.cuh"

namespace mgpu {

// Loads dy, and adds up the columns that pass through its thread: the bias gradient for free.
template <class T>
struct SummingLoader : AcrossK<T::N, T::DEPTH, FloatRows> {
    using Loader = AcrossK<T::N, T::DEPTH, FloatRows>;
    using Loader::Loader;
    Quad sum = {};

    __device__ void put(float *panel) {
        Loader::put(panel);
#pragma unroll
        for (int i = 0; i < Loader::QUADS; i++)
            sum += this->raw[i];
    }

    // Called by the whole block. The result is whole in the first N / 4 threads.
    __device__ Quad column_sums(float *shared) const {
        store_aligned(shared + 4 * threadIdx.x, sum);
        __syncthreads();
        Quad total = sum;
        for (int row = 1; threadIdx.x < T::N / 4 && row < Loader::ROWS_AT_ONCE; row++)
            total += load_aligned(shared + row * T::N + 4 * threadIdx.x);
        return total;
    }
};

template <class T>
__global__ void __launch_bounds__(PRODUCT_THREADS, 2)
    dense_backward_weights_kernel(const __grid_constant__ WeightGradientArgs args,
                                  int64_t split_rows) {
    __shared__ __align__(16) float shared[T::SHARED_FLOATS];
    const int64_t in = args.dw.rows, out = args.dw.cols, first = blockIdx.y * split_rows;
    const auto origin = T::origin(out);
    AcrossK<T::M, T::DEPTH, BatchRows> x(BatchRows(args.x), origin.row, in);
    SummingLoader<T> dy({row_of(args.dy, 0), args.dy.row_stride}, origin.col, out);
    Product<T> product;
    product.add(x, dy, first, smaller(first + split_rows, args.dy.rows), shared);
    product.hand_over(origin, in, out, shared, [&](int64_t row, int64_t col, const Quad &q) {
        write_gradient(args, row, col, q);
    });

    if (args.dbias && origin.row == 0) {
        const Quad sums = dy.column_sums(shared);
        if (threadIdx.x < T::N / 4 && dy.col < out)
            write_gradient(args, in, dy.col, sums);
    }
}

constexpr int SUM_WARPS = 8;

// A block takes 32 quads of the gradient. Each of its warps adds every eighth split.
__global__ void __launch_bounds__(SUM_WARPS *WARP)
    add_splits_kernel(const __grid_constant__ WeightGradientArgs args, int splits, int quads) {
    __shared__ Quad partial[SUM_WARPS][WARP];
    const int quad = blockIdx.x * WARP + threadIdx.x;
    Quad sum = {};
#pragma unroll 4
    for (int split = threadIdx.y; quad < quads && split < splits; split += SUM_WARPS)
        sum += load_aligned(split_row(args, split, 0) + 4 * quad);
    partial[threadIdx.y][threadIdx.x] = sum;
    __syncthreads();
    if (threadIdx.y > 0 || quad >= quads)
        return;
    for (int warp = 1; warp < SUM_WARPS; warp++)
        sum += partial[warp][threadIdx.x];
    const int ld = static_cast<int>(split_ld(args.dw.cols));
    write_final(args, 4 * quad / ld, 4 * quad % ld, sum);
}

// Only a gradient of at most a tile a multiprocessor is split, so its size fits an int.
static cudaError_t add_splits(const mgpu_cuda *gpu, const WeightGradientArgs &args, int splits) {
    const int64_t quads = (args.dw.rows + (args.dbias ? 1 : 0)) * split_ld(args.dw.cols) / 4;
    return launch(gpu, add_splits_kernel, blocks_for(quads, WARP), dim3(WARP, SUM_WARPS), args,
                  splits, static_cast<int>(quads));
}

} // namespace mgpu

// The largest tile makes the fewest tiles, and so the most splits.
int64_t mgpu_cuda_dense_scratch_size(const mgpu_cuda *gpu, int64_t rows, int64_t in, int64_t out) {
    using namespace mgpu;
    const int64_t splits = splits_for(gpu, rows, LargeTile::count(larger(in, 1), out));
    return splits > 1 ? splits * (in + 1) * split_ld(out) * sizeof(float) : 0;
}

cudaError_t mgpu_cuda_dense_backward_weights(const mgpu_cuda *gpu,
                                             const mgpu_dense_backward_weights_args *args) {
    using namespace mgpu;
    // With no inputs, one row of tiles still sums the bias gradient.
    const int64_t m = larger(args->dw.rows, 1), n = args->dw.cols;
    const int64_t splittable_rows = args->scratch ? args->dy.rows : 0;
    return with_tile(gpu, m, n, splits_for(gpu, splittable_rows, 1), [&](auto tile) {
        using T = decltype(tile);
        const int64_t rows = args->dy.rows, most = splits_for(gpu, splittable_rows, T::count(m, n));
        const int64_t split_rows = larger(1, ceil_div(ceil_div(rows, most), T::DEPTH)) * T::DEPTH;
        const int splits = static_cast<int>(larger(1, ceil_div(rows, split_rows)));
        const cudaError_t error =
            launch(gpu, dense_backward_weights_kernel<T>, dim3(T::count(m, n), splits),
                   PRODUCT_THREADS, *args, split_rows);
        return error != cudaSuccess || splits == 1 ? error : add_splits(gpu, *args, splits);
    });
}
