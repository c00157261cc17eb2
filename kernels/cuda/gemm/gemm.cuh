// The fp32 GEMM C[m, n] = A[m, k] B[k, n] that the three dense kernels are made of.
//
// A block owns one tile of C and walks along k. Each turn, its threads fetch the next panels of A
// and B into registers, multiply the current panels out of shared memory, and then put the fetched
// ones into the other half of shared memory: one barrier a turn, and loads overlap arithmetic.
#pragma once

#include "kernels/cuda/common/sources.cuh"
#include "kernels/cuda/gemm/tiling.cuh"

namespace mgpu {

// A panel is [k][width] floats in shared memory, with 8 floats of padding after every fourth k.
// That puts the transposing stores of AlongK, 8 lines by 4 vec4s a warp, on 32 different banks.
template <int WIDTH>
__host__ __device__ constexpr int panel_offset(int k) {
    return k * WIDTH + k / 4 * 8;
}

// The tile is M x N, and a panel is DEPTH deep. A thread sums SPREAD x SPREAD squares of 4 x 4,
// one in each part of the tile. Where that leaves threads over, SLICES groups of them share out
// the depth, which keeps a block busy when C is too small to fill the GPU.
template <int M_, int N_, int DEPTH_, int SPREAD_>
struct Tile : Tiling<M_, N_> {
    static constexpr int M = M_, N = N_, DEPTH = DEPTH_, SPREAD = SPREAD_;
    static constexpr int PART_M = M / SPREAD, PART_N = N / SPREAD;
    static constexpr int SLICE_THREADS = PART_M / 4 * (PART_N / 4);
    static constexpr int SLICES = GEMM_THREADS / SLICE_THREADS;
    static constexpr int A_FLOATS = panel_offset<M>(DEPTH), B_FLOATS = panel_offset<N>(DEPTH);
    static constexpr int SHARED_FLOATS = 2 * (A_FLOATS + B_FLOATS);
    // Room for two blocks means 128 registers a thread, and four squares then spill.
    static constexpr int BLOCKS_PER_SM = SPREAD == 1 ? 2 : 1;
    static_assert(SHARED_FLOATS >= 16 * GEMM_THREADS, "the results are staged there too");

    __device__ static int slice() { return SLICES > 1 ? threadIdx.x / SLICE_THREADS : 0; }
    __device__ static int row() { return threadIdx.x % SLICE_THREADS / (PART_N / 4) * 4; }
    __device__ static int col() { return threadIdx.x % (PART_N / 4) * 4; }
};

using LargeTile = Tile<128, 128, 16, 2>;
using MediumTile = Tile<64, 64, 32, 1>;
using SmallTile = Tile<16, 32, 64, 1>;

// The small tile suits a narrow result by sharing out k. A short k leaves half of its panel empty,
// and then the medium tile issues 150 instructions a row to its 245, however narrow the result is.
template <class Run>
cudaError_t with_tile(const mgpu_cuda *gpu, const Extent &c, Run run) {
    if (!gpu->forced_tile && c.n <= SmallTile::N && c.k <= MediumTile::DEPTH &&
        MediumTile::fills(gpu, c))
        return run(MediumTile{});
    return with_first_suited<LargeTile, MediumTile, SmallTile>(gpu, c, run);
}

// The two loaders fill panels for WIDTH of an operand's m or n, from `origin` on. Whatever lies
// beyond `extent`, or beyond the end of k, is zero. A thread that is `whole` has only
// aligned vec4s inside the operand, and so fetches a full panel with no further checks.

// For an operand whose rows in memory run along k.
template <int WIDTH, int DEPTH, class Source>
struct AlongK {
    static constexpr int VEC4S = WIDTH * DEPTH / 4 / GEMM_THREADS;
    const Source source;
    const void *rows[VEC4S]; // null beyond the extent
    bool whole;
    Vec4 raw[VEC4S];

    __device__ static int line(int i) { return (threadIdx.x + i * GEMM_THREADS) / 4 % WIDTH; }
    __device__ static int depth(int i) {
        return (threadIdx.x + i * GEMM_THREADS) / 4 / WIDTH * 16 + threadIdx.x % 4 * 4;
    }

    __device__ AlongK(const Source &from, int64_t origin, int64_t extent) : source(from) {
#pragma unroll
        for (int i = 0; i < VEC4S; i++)
            rows[i] = origin + line(i) < extent ? source.row(origin + line(i)) : nullptr;
        whole = source.has_vec4s();
#pragma unroll
        for (int i = 0; i < VEC4S; i++)
            whole &= rows[i] != nullptr;
    }

    // `left` is how much of the panel from k on exists: 1 to DEPTH.
    __device__ void fetch(int64_t k, int left) {
        if (whole && left == DEPTH) {
#pragma unroll
            for (int i = 0; i < VEC4S; i++)
                raw[i] = load_aligned(static_cast<const float *>(rows[i]) + k + depth(i));
            return;
        }
#pragma unroll
        for (int i = 0; i < VEC4S; i++)
            raw[i] = source.fetch(rows[i], k + depth(i), rows[i] ? left - depth(i) : 0);
    }

    __device__ void put(float *panel) const {
#pragma unroll
        for (int i = 0; i < VEC4S; i++) {
            const Vec4 q = source.decode(raw[i]);
#pragma unroll
            for (int j = 0; j < 4; j++)
                panel[panel_offset<WIDTH>(depth(i)) + j * WIDTH + line(i)] = q[j];
        }
    }
};

// For an operand with a row in memory for each k. A thread keeps to the same four columns.
template <int WIDTH, int DEPTH, class Source>
struct AcrossK {
    static constexpr int ROWS_AT_ONCE = GEMM_THREADS / (WIDTH / 4);
    static constexpr int VEC4S = DEPTH / ROWS_AT_ONCE;
    const Source source;
    const int64_t col;
    const int length;
    const bool whole;
    Vec4 raw[VEC4S];

    __device__ static int line() { return threadIdx.x % (WIDTH / 4) * 4; }
    __device__ static int depth(int i) { return threadIdx.x / (WIDTH / 4) + i * ROWS_AT_ONCE; }

    __device__ AcrossK(const Source &from, int64_t origin, int64_t extent)
        : source(from), col(origin + line()), length(vec4_length(col, extent)),
          whole(length == 4 && from.has_vec4s()) {}

    __device__ void fetch(int64_t k, int left) {
        if (whole && left == DEPTH) {
#pragma unroll
            for (int i = 0; i < VEC4S; i++)
                raw[i] = load_aligned(static_cast<const float *>(source.row(k + depth(i))) + col);
            return;
        }
#pragma unroll
        for (int i = 0; i < VEC4S; i++)
            raw[i] = depth(i) < left ? source.fetch(source.row(k + depth(i)), col, length) : Vec4{};
    }

    __device__ void put(float *panel) const {
#pragma unroll
        for (int i = 0; i < VEC4S; i++)
            store_shared(panel + panel_offset<WIDTH>(depth(i)) + line(), source.decode(raw[i]));
    }
};

// Gives gemm.add_panels the panels over [k, end). The first turn only loads, and the last only
// multiplies. `shared` is free again afterwards.
template <class T, class Sums, class A, class B>
__device__ void multiply_panels(Sums &gemm, A &a, B &b, int64_t k, int64_t end, float *shared) {
    float *next = shared, *current = shared + T::SHARED_FLOATS / 2;
    for (bool loaded = false; loaded || k < end; k += T::DEPTH) {
        const bool more = k < end;
        if (more) {
            const int left = static_cast<int>(smaller(end - k, T::DEPTH));
            a.fetch(k, left);
            b.fetch(k, left);
        }
        if (loaded)
            gemm.add_panels(current, current + T::A_FLOATS);
        if (more) {
            a.put(next);
            b.put(next + T::A_FLOATS);
        }
        __syncthreads();
        float *const used = current;
        current = next;
        next = used;
        loaded = more;
    }
}

// A thread's share of the tile's sums.
template <class T>
struct Gemm {
    Vec4 sums[T::SPREAD][T::SPREAD][4] = {}; // [part of m][part of n][row of the square]

    __device__ void add_panels(const float *a, const float *b) {
        constexpr int SLICE_DEPTH = T::DEPTH / T::SLICES;
        a += panel_offset<T::M>(T::slice() * SLICE_DEPTH) + T::row();
        b += panel_offset<T::N>(T::slice() * SLICE_DEPTH) + T::col();
#pragma unroll
        for (int k = 0; k < SLICE_DEPTH; k++) {
            Vec4 from_a[T::SPREAD], from_b[T::SPREAD];
#pragma unroll
            for (int p = 0; p < T::SPREAD; p++) {
                from_a[p] = load_aligned(a + panel_offset<T::M>(k) + p * T::PART_M);
                from_b[p] = load_aligned(b + panel_offset<T::N>(k) + p * T::PART_N);
            }
#pragma unroll
            for (int p = 0; p < T::SPREAD * T::SPREAD; p++)
                add_square(sums[p / T::SPREAD][p % T::SPREAD], from_a[p / T::SPREAD],
                           from_b[p % T::SPREAD]);
        }
    }

    template <class A, class B>
    __device__ void add(A &a, B &b, int64_t k, int64_t end, float *shared) {
        multiply_panels<T>(*this, a, b, k, end, shared);
    }

    // Calls finish(row, col, vec4) once for each vec4 of the tile that is inside C. The sums pass
    // through shared memory, a part at a time. That adds the slices up in order, and lets one copy
    // of `finish` run in a loop, where registers would need a copy for every vec4.
    template <class Finish>
    __device__ void hand_over(Origin origin, int64_t m, int64_t n, float *shared,
                              Finish finish) const {
        constexpr int PART_FLOATS = T::PART_M * T::PART_N;
#pragma unroll 1
        for (int part = 0; part < T::SPREAD * T::SPREAD; part++) {
            stage(part, shared + T::slice() * PART_FLOATS + T::row() * T::PART_N + T::col());
            __syncthreads();
#pragma unroll 1
            for (int at = 4 * threadIdx.x; at < PART_FLOATS; at += 4 * GEMM_THREADS) {
                Vec4 q = load_aligned(shared + at);
#pragma unroll
                for (int slice = 1; slice < T::SLICES; slice++)
                    q += load_aligned(shared + slice * PART_FLOATS + at);
                const int64_t row = origin.row + (part / T::SPREAD * T::PART_M + at / T::PART_N);
                const int64_t col = origin.col + (part % T::SPREAD * T::PART_N + at % T::PART_N);
                if (row < m && col < n)
                    finish(row, col, q);
            }
            __syncthreads();
        }
    }

    // Registers cannot be indexed by a variable, so this tries each part in turn.
    __device__ void stage(int part, float *to) const {
#pragma unroll
        for (int p = 0; p < T::SPREAD * T::SPREAD; p++) {
#pragma unroll
            for (int i = 0; i < 4; i++)
                if (p == part)
                    store_shared(to + i * T::PART_N, sums[p / T::SPREAD][p % T::SPREAD][i]);
        }
    }
};

// The loader of B for a matrix that is [k, n] when ROW_MAJOR, and stored as [n, k] otherwise.
template <class T, bool ROW_MAJOR>
__device__ auto loader_of_b(const mgpu_matrix &b, int64_t origin) {
    const float *data = static_cast<const float *>(b.data);
    if constexpr (ROW_MAJOR)
        return AcrossK<T::N, T::DEPTH, FloatRows>({data, b.row_stride}, origin, b.cols);
    else
        return AlongK<T::N, T::DEPTH, FloatRows>({data, b.col_stride}, origin, b.cols);
}

} // namespace mgpu
