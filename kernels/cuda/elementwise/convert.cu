// Converting a matrix. A tile passes through shared memory, so that each side is visited in the
// order of its own memory.
#include "kernels/convert.h"
#include "kernels/cuda/common/launch.cuh"

namespace mgpu {

constexpr int CONVERT_THREADS = 256;
constexpr int CONVERT_TILE_BITS = 10;
constexpr int CONVERT_TILE = 1 << CONVERT_TILE_BITS;
constexpr int CONVERT_EACH = CONVERT_TILE / CONVERT_THREADS;

// 32 x 32 elements, or taller for a narrower matrix.
struct ConvertTile {
    int64_t first_row, first_col;
    int col_bits;

    struct Place {
        int64_t row, col;
        int slot; // in shared memory, where a gap after every 32 spreads a column over the banks

        __device__ bool is_in(const mgpu_matrix &m) const { return row < m.rows && col < m.cols; }
    };

    // This thread's i-th element, when neighbouring threads take neighbours in `m`.
    __device__ Place place(const mgpu_matrix &m, int i) const {
        const int n = i * CONVERT_THREADS + threadIdx.x, row_bits = CONVERT_TILE_BITS - col_bits;
        const bool down = mgpu_is_feature_major(&m);
        const int row = down ? n & ((1 << row_bits) - 1) : n >> col_bits;
        const int col = down ? n >> row_bits : n & ((1 << col_bits) - 1);
        const int at = (row << col_bits) + col;
        return {first_row + row, first_col + col, at + at / WARP};
    }
};

// All the loads are in flight before the first is used.
template <mgpu_dtype TYPE>
static __device__ void load_tile(const mgpu_convert_args &args, const ConvertTile &tile,
                                 double *values) {
    const mgpu_matrix &from = args.from;
    double loaded[CONVERT_EACH] = {};
#pragma unroll
    for (int i = 0; i < CONVERT_EACH; i++) {
        const auto p = tile.place(from, i);
        if (p.is_in(args.to)) {
            const int64_t row = args.index ? args.index[p.row] : p.row;
            loaded[i] =
                mgpu_element_read(from.data, TYPE, row * from.row_stride + p.col * from.col_stride);
        }
    }
#pragma unroll
    for (int i = 0; i < CONVERT_EACH; i++)
        values[tile.place(from, i).slot] = loaded[i];
}

static __device__ void store_tile(const mgpu_convert_args &args, const ConvertTile &tile,
                                  const double *values) {
    const mgpu_matrix &to = args.to;
#pragma unroll 1
    for (int i = 0; i < CONVERT_EACH; i++) {
        const auto p = tile.place(to, i);
        if (!p.is_in(to))
            continue;
        double value = mgpu_transform_column(&args.how, p.col, values[p.slot]);
        if (args.how.row_weights)
            value = mgpu_transform_row(&args.how, p.row, value);
        mgpu_element_write(to.data, to.type, p.row * to.row_stride + p.col * to.col_stride, value);
    }
}

__global__ void __launch_bounds__(CONVERT_THREADS)
    convert_kernel(const __grid_constant__ mgpu_convert_args args, int col_bits) {
    __shared__ double values[CONVERT_TILE + CONVERT_TILE / WARP];
    ConvertTile tile = {int64_t{blockIdx.x} << (CONVERT_TILE_BITS - col_bits),
                        int64_t{blockIdx.y} << col_bits, col_bits};
    for (; tile.first_col < args.to.cols; tile.first_col += gridDim.y << col_bits) {
        if (args.from.type == MGPU_F32)
            load_tile<MGPU_F32>(args, tile, values);
        else if (args.from.type == MGPU_F64)
            load_tile<MGPU_F64>(args, tile, values);
        else if (args.from.type == MGPU_U8)
            load_tile<MGPU_U8>(args, tile, values);
        else if (args.from.type == MGPU_I32)
            load_tile<MGPU_I32>(args, tile, values);
        else
            load_tile<MGPU_BF16>(args, tile, values);
        __syncthreads();
        store_tile(args, tile, values);
        __syncthreads();
    }
}

} // namespace mgpu

cudaError_t mgpu_cuda_convert(const mgpu_cuda *gpu, const mgpu_convert_args *args) {
    using namespace mgpu;
    int col_bits = 0;
    while (1 << col_bits < smaller(args->to.cols, WARP))
        col_bits++;
    const dim3 grid(blocks_for(args->to.rows, CONVERT_TILE >> col_bits),
                    blocks_for(args->to.cols, 1 << col_bits, UINT16_MAX));
    return launch(gpu, convert_kernel, {grid, CONVERT_THREADS}, *args, col_bits);
}
