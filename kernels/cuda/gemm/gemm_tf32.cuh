// The tf32 GEMM on tensor cores, from the fp32 GEMM's panels. Every tile adds a sum's terms in the
// same order.
//
// A warp works on squares of 32 x 32. Which row, column or k a lane's register stands for is free,
// as long as the factors and the result agree. So lane 4 g + t takes the four rows or columns from
// 4 g, which is one vec4 of a panel, and the four k from 4 t of every 16, which the panel's padding
// puts on different banks.
#pragma once

#include "kernels/cuda/common/tensor_core.cuh"
#include "kernels/cuda/gemm/gemm.cuh"

namespace mgpu {

constexpr int TF32_SQUARE = 32;

// A warp has SQUARES squares, one below another. Any warps that are left over only load.
template <int M_, int N_, int DEPTH_, int SQUARES_>
struct Tf32Tile : Tiling<M_, N_> {
    static constexpr int M = M_, N = N_, DEPTH = DEPTH_, SQUARES = SQUARES_;
    static constexpr int A_FLOATS = panel_offset<M>(DEPTH), B_FLOATS = panel_offset<N>(DEPTH);
    static constexpr int SHARED_FLOATS = 2 * (A_FLOATS + B_FLOATS);
    static constexpr int DYNAMIC_SHARED_BYTES = SHARED_FLOATS * sizeof(float);
    static_assert(SHARED_FLOATS >= M * N, "the results are staged there too");

    __device__ static int warp_row() { return warp() / (N / TF32_SQUARE) * SQUARES * TF32_SQUARE; }
    __device__ static int warp_col() { return warp() % (N / TF32_SQUARE) * TF32_SQUARE; }
};

template <class Run>
cudaError_t with_tf32_tile(const mgpu_cuda *gpu, const Extent &c, Run run) {
    return with_first_suited<Tf32Tile<128, 128, 32, 2>, Tf32Tile<64, 64, 64, 1>>(gpu, c, run);
}

// A source whose values are rounded to the nearest tf32.
template <class Source>
struct RoundedToTf32 : Source {
    __device__ Vec4 decode(const Vec4 &raw) const {
        Vec4 q = Source::decode(raw);
#pragma unroll
        for (int i = 0; i < 4; i++)
            q[i] = __uint_as_float(nearest_tf32(q[i]));
        return q;
    }
};

// A thread's share of the tile's sums.
template <class T>
struct GemmTf32 {
    const int rows; // of the tile, that are inside C
    // Of a square's rows from 4 g and columns from 8 t: [square][row][column].
    float sums[T::SQUARES][4][8] = {};

    // Adds 8 of k: each vec4 of `a` and `b` is one k of this lane's two.
    __device__ static void add_products(float (&c)[4][8], const Vec4 (&a)[2], const Vec4 (&b)[2]) {
#pragma unroll
        for (int i = 0; i < 8; i++) {
            const int row = i / 4 * 2, col = i % 4;
            const Fragment rows = {{__float_as_uint(a[0][row]), __float_as_uint(a[0][row + 1]),
                                    __float_as_uint(a[1][row]), __float_as_uint(a[1][row + 1])}};
            mma_tf32(c[row][col], c[row][col + 4], c[row + 1][col], c[row + 1][col + 4], rows,
                     __float_as_uint(b[0][col]), __float_as_uint(b[1][col]));
        }
    }

    __device__ void add_panels(const float *a, const float *b) {
        if (T::warp_row() >= rows)
            return;
        a += panel_offset<T::M>(lane() % 4 * 4) + T::warp_row() + lane() / 4 * 4;
        b += panel_offset<T::N>(lane() % 4 * 4) + T::warp_col() + lane() / 4 * 4;
#pragma unroll
        for (int step = 0; step < T::DEPTH / 8; step++) {
            const int k = step / 2 * 16 + step % 2 * 2;
            const float *of_b = b + panel_offset<T::N>(k);
            const Vec4 from_b[2] = {load_aligned(of_b), load_aligned(of_b + T::N)};
#pragma unroll
            for (int square = 0; square < T::SQUARES; square++) {
                const float *of_a = a + panel_offset<T::M>(k) + square * TF32_SQUARE;
                add_products(sums[square], {load_aligned(of_a), load_aligned(of_a + T::M)}, from_b);
            }
        }
    }

    // Every other four rows swap neighbouring vec4s, so that a quarter of a warp stores to all
    // banks.
    __device__ static int staged_at(int row, int col) {
        return row * T::N + (col ^ (row & 4));
    }

    // As Gemm's.
    template <class Finish>
    __device__ void hand_over(Origin origin, int64_t n, float *shared, Finish finish) const {
        if (T::warp_row() < rows) {
#pragma unroll
            for (int i = 0; i < 8 * T::SQUARES; i++) {
                const float *four = sums[i / 8][i / 2 % 4] + i % 2 * 4;
                const int row = T::warp_row() + i / 8 * TF32_SQUARE + lane() / 4 * 4 + i / 2 % 4;
                store_shared(shared + staged_at(row, T::warp_col() + lane() % 4 * 8 + i % 2 * 4),
                             Vec4{{four[0], four[1], four[2], four[3]}});
            }
        }
        __syncthreads();
        const int col = threadIdx.x % (T::N / 4) * 4;
        if (origin.col + col >= n)
            return;
#pragma unroll 1
        for (int row = threadIdx.x / (T::N / 4); row < rows; row += GEMM_THREADS / (T::N / 4))
            finish(origin.row + row, origin.col + col, load_aligned(shared + staged_at(row, col)));
    }
};

} // namespace mgpu
