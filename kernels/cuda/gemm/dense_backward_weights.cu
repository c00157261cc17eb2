// dw = x^T dy and dbias = the sum of dy's rows, in one pass over x and dy.
#include "kernels/cuda/common/reduce.cuh"
#include "kernels/cuda/gemm/gemm.cuh"
#include "kernels/cuda/gemm/gemm_bf16.cuh"
#include "kernels/cuda/gemm/weight_gradient.cuh"

namespace mgpu {

// Loads dy, and adds up the columns that pass through its thread: the bias gradient for free.
template <class T>
struct SummingLoader : AcrossK<T::N, T::DEPTH, FloatRows> {
    using Loader = AcrossK<T::N, T::DEPTH, FloatRows>;
    using Loader::Loader;
    Vec4 sum = {};

    __device__ void put(float *panel) {
        Loader::put(panel);
#pragma unroll
        for (int i = 0; i < Loader::VEC4S; i++)
            sum += this->raw[i];
    }

    // Called by the whole block. The result is whole in the first N / 4 threads.
    __device__ Vec4 column_sums(float *shared) const {
        store_shared(shared + 4 * threadIdx.x, sum);
        __syncthreads();
        Vec4 total = sum;
        for (int row = 1; threadIdx.x < T::N / 4 && row < Loader::ROWS_AT_ONCE; row++)
            total += load_aligned(shared + row * T::N + 4 * threadIdx.x);
        return total;
    }
};

template <class T>
__global__ void __launch_bounds__(GEMM_THREADS, T::BLOCKS_PER_SM)
    dense_backward_weights_kernel(const __grid_constant__ WeightGradientArgs args,
                                  int64_t split_rows) {
    __shared__ __align__(16) float shared[T::SHARED_FLOATS];
    const int64_t in = args.dw.rows, out = args.dw.cols, first = blockIdx.y * split_rows;
    const Origin origin = T::origin(out);
    const BatchRows inputs(args.x,
                           mgpu_counter_read(args.x.first) + blockIdx.z * args.members.x_rows);
    AcrossK<T::M, T::DEPTH, BatchRows> x(inputs, origin.row, in);
    SummingLoader<T> dy({row_of(args.dy, blockIdx.z * args.dy.rows), args.dy.row_stride},
                        origin.col, out);
    Gemm<T> gemm;
    gemm.add(x, dy, first, smaller(first + split_rows, args.dy.rows), shared);
    gemm.hand_over(origin, in, out, shared, [&](int64_t row, int64_t col, const Vec4 &q) {
        write_gradient(args, row, col, q);
    });

    if (args.dbias && origin.row == 0) {
        const Vec4 sums = dy.column_sums(shared);
        if (threadIdx.x < T::N / 4 && dy.col < out)
            write_gradient(args, in, dy.col, sums);
    }
}

// The bias gradient is a GEMM too: a row of ones by dy. Of the two warps that hold each 16
// columns of dy, each multiplies 8.
template <class T>
struct TensorColumnSums {
    float sums[T::PAIRS][4] = {};

    __device__ void add(int pair, const Fragment &dy) {
        const bool second = T::warp_row() > 0;
        mma(sums[pair], ones(), second ? dy[2] : dy[0], second ? dy[3] : dy[1]);
    }

    // Lanes 0 to 3 hold the first row, two columns each.
    __device__ void write(const WeightGradientArgs &args, int64_t origin) const {
#pragma unroll
        for (int pair = 0; pair < T::PAIRS; pair++) {
            const float *mine = sums[pair];
            const Vec4 q = {{mine[0], mine[1], __shfl_xor_sync(ALL_LANES, mine[0], 1),
                             __shfl_xor_sync(ALL_LANES, mine[1], 1)}};
            const int64_t col =
                origin + (T::warp_col() + 16 * pair + (T::warp_row() > 0 ? 8 : 0) + 2 * lane());
            if ((lane() == 0 || lane() == 2) && col < args.dw.cols)
                write_gradient(args, args.dw.rows, col, q);
        }
    }
};

template <class T>
__global__ void __launch_bounds__(GEMM_THREADS, 2)
    dense_backward_weights_bf16_kernel(const __grid_constant__ WeightGradientArgs args,
                                       int64_t split_rows) {
    const int64_t in = args.dw.rows, out = args.dw.cols, first = blockIdx.y * split_rows;
    const Origin origin = T::origin(out);
    const bool sums_bias = args.dbias && origin.row == 0;
    GemmBf16<T> gemm;
    TensorColumnSums<T> bias;
    mgpu_matrix x = args.x.source, own_dy = args.dy;
    x.data = row_of<bf16>(x, blockIdx.z * args.members.x_rows);
    own_dy.data = row_of<bf16>(own_dy, blockIdx.z * own_dy.rows);
    gemm.add(Panels<T::M, false>(x, origin.row, in), Panels<T::N, false>(own_dy, origin.col, out),
             first, smaller(first + split_rows, args.dy.rows), [&](int pair, const Fragment &dy) {
                 if (sums_bias)
                     bias.add(pair, dy);
             });
    if (sums_bias)
        bias.write(args, origin.col);
    gemm.hand_over(origin, in, out, [&](int64_t row, int64_t col, const Vec4 &q) {
        write_gradient(args, row, col, q);
    });
}

// Only a gradient of at most a tile a multiprocessor is split, so its size fits an int.
__global__ void __launch_bounds__(COPY_SUM_THREADS)
    add_splits_kernel(const __grid_constant__ WeightGradientArgs args, int splits, int floats) {
    const int ld = static_cast<int>(split_ld(args.dw.cols));
    add_copies(split_row(args, blockIdx.z * splits, 0), splits, (args.dw.rows + 1) * ld, floats,
               [&](int at, const Vec4 &sum) { write_final(args, at / ld, at % ld, sum); });
}

template <class T, class Kernel>
cudaError_t launch_splits(const mgpu_cuda *gpu, Kernel kernel, const WeightGradientArgs &args,
                          const Extent &c) {
    const int64_t rows = args.dy.rows;
    const int members = mgpu_at_least_one(args.members.count);
    const int64_t most = splits_for(gpu, args.scratch ? rows : 0, members * T::count(c));
    const int64_t split_rows = larger(1, ceil_div(ceil_div(rows, most), T::DEPTH)) * T::DEPTH;
    const int splits = static_cast<int>(larger(1, ceil_div(rows, split_rows)));
    Shape shape = shape_of<T>(c, splits);
    shape.grid.z = members;
    const cudaError_t error = launch(gpu, kernel, shape, args, split_rows);
    if (error != cudaSuccess || splits == 1)
        return error;
    const int floats = static_cast<int>((args.dw.rows + (args.dbias ? 1 : 0)) * split_ld(c.n));
    const dim3 grid(blocks_for(floats, COPY_SUM_FLOATS), 1, members);
    return launch(gpu, add_splits_kernel, {grid, COPY_SUM_THREADS}, args, splits, floats);
}

} // namespace mgpu

// The largest tile makes the fewest tiles, and so the most splits.
int64_t mgpu_cuda_dense_scratch_size(const mgpu_cuda *gpu, int64_t rows, int64_t in, int64_t out) {
    using namespace mgpu;
    static_assert(LargeTile::M == LargeTensorTile::M && LargeTile::N == LargeTensorTile::N);
    const int64_t splits = splits_for(gpu, rows, LargeTile::count({larger(in, 1), out, rows}));
    return splits > 1 ? splits * (in + 1) * split_ld(out) * sizeof(float) : 0;
}

cudaError_t mgpu_cuda_dense_backward_weights(const mgpu_cuda *gpu,
                                             const mgpu_dense_backward_weights_args *args) {
    using namespace mgpu;
    const int members = mgpu_at_least_one(args->members.count);
    // With no inputs, one row of tiles still sums the bias gradient.
    const Extent c = {larger(args->dw.rows, 1), args->dw.cols, args->dy.rows,
                      members * splits_for(gpu, args->scratch ? args->dy.rows : 0, members)};
    if (args->dy.type == MGPU_BF16)
        return with_tensor_tile(gpu, c, [&](auto tile) {
            using T = decltype(tile);
            return launch_splits<T>(gpu, dense_backward_weights_bf16_kernel<T>, *args, c);
        });
    return with_tile(gpu, c, [&](auto tile) {
        using T = decltype(tile);
        return launch_splits<T>(gpu, dense_backward_weights_kernel<T>, *args, c);
    });
}
