// The bf16 GEMM C[m, n] = A[m, k] B[k, n] on tensor cores, with sums in fp32.
//
// A block owns one tile of C, and its eight warps, 2 by 4, a part each. Panels of A and B, 64 deep,
// go from global to shared memory by cp.async, two turns before they are multiplied.
#pragma once

#include "kernels/cuda/common/tensor_core.cuh"
#include "kernels/cuda/gemm/tiling.cuh"

namespace mgpu {

constexpr int TENSOR_DEPTH = 64, TENSOR_STAGES = 3;

template <int M_, int N_>
struct TensorTile : Tiling<M_, N_> {
    static constexpr int M = M_, N = N_, DEPTH = TENSOR_DEPTH;
    static constexpr int BANDS = M / 2 / 16, PAIRS = N / 4 / 16; // a warp's fragments of A and B
    static constexpr int A_BYTES = 2 * M * DEPTH, STAGE_BYTES = 2 * (M + N) * DEPTH;
    static constexpr int DYNAMIC_SHARED_BYTES = TENSOR_STAGES * STAGE_BYTES;

    __device__ static int warp_row() { return warp() / 4 * (M / 2); }
    __device__ static int warp_col() { return warp() % 4 * (N / 4); }
};

using LargeTensorTile = TensorTile<128, 128>;
using SmallTensorTile = TensorTile<64, 64>;

template <class Run>
cudaError_t with_tensor_tile(const mgpu_cuda *gpu, const Extent &c, Run run) {
    return with_first_suited<LargeTensorTile, SmallTensorTile>(gpu, c, run);
}

// One operand's panels: WIDTH of its m or n, from `origin` on. K_ACROSS says that k runs along its
// rows in memory. A panel keeps that layout. What lies beyond the operand is zero.
template <int WIDTH, bool K_ACROSS>
struct Panels {
    static constexpr int ROWS = K_ACROSS ? WIDTH : TENSOR_DEPTH;
    static constexpr int COLS = K_ACROSS ? TENSOR_DEPTH : WIDTH;
    static constexpr int ROWS_AT_ONCE = GEMM_THREADS / (COLS / 8);

    const mgpu_matrix &stored; // row-major
    const int64_t origin;
    const int width; // how much of WIDTH exists

    __device__ Panels(const mgpu_matrix &matrix, int64_t from, int64_t extent)
        : stored(matrix), origin(from), width(static_cast<int>(smaller(extent - from, WIDTH))) {}

    // Starts filling a panel from k on, where `depth` of it exists.
    __device__ void copy(char *panel, int64_t k, int depth) const {
        const int row = threadIdx.x / (COLS / 8), col = threadIdx.x % (COLS / 8) * 8;
        const int rows = K_ACROSS ? width : depth, cols = K_ACROSS ? depth : width;
        const int length = min(max(cols - col, 0), 8);
        const bf16 *from =
            row_of<bf16>(stored, (K_ACROSS ? origin : k) + row) + (K_ACROSS ? k : origin) + col;
        char *to = Swizzled<COLS>{panel}.at(row, col);
        const bool aligned = is_aligned(stored.data, 16) && stored.row_stride % 8 == 0 && width > 0;
        if (aligned) {
#pragma unroll
            for (int down = 0; down < ROWS; down += ROWS_AT_ONCE) {
                const bool exists = row + down < rows && length > 0;
                copy_async(to + down * 2 * COLS,
                           exists ? from + down * stored.row_stride : stored.data,
                           exists ? 2 * length : 0);
            }
            return;
        }
#pragma unroll 1
        for (int down = 0; down < ROWS; down += ROWS_AT_ONCE)
            copy_by_elements(to + down * 2 * COLS, from + down * stored.row_stride,
                             row + down < rows ? length : 0);
    }

    __device__ static void copy_by_elements(char *to, const bf16 *from, int length) {
        uint32_t pairs[4] = {};
#pragma unroll
        for (int i = 0; i < 8; i++)
            pairs[i / 2] |= i < length ? static_cast<uint32_t>(from[i]) << i % 2 * 16 : 0;
        *reinterpret_cast<uint4 *>(to) = make_uint4(pairs[0], pairs[1], pairs[2], pairs[3]);
    }

    // `at` is along m or n.
    __device__ static Fragment left(char *panel, int at, int k) {
        return Swizzled<COLS>{panel}.template left_factor<K_ACROSS>(K_ACROSS ? at : k,
                                                                    K_ACROSS ? k : at);
    }
    __device__ static Fragment right(char *panel, int at, int k) {
        return Swizzled<COLS>{panel}.template right_factor<K_ACROSS>(K_ACROSS ? at : k,
                                                                     K_ACROSS ? k : at);
    }
};

// A thread's share of the tile's sums.
template <class T>
struct GemmBf16 {
    float sums[T::BANDS][2 * T::PAIRS][4] = {};

    template <class A, class B, class SeeB>
    __device__ void add_panels(char *stage, SeeB see_b) {
#pragma unroll
        for (int k = 0; k < T::DEPTH; k += 16) {
            Fragment b[T::PAIRS];
#pragma unroll
            for (int pair = 0; pair < T::PAIRS; pair++) {
                b[pair] = B::right(stage + T::A_BYTES, T::warp_col() + 16 * pair, k);
                see_b(pair, b[pair]);
            }
#pragma unroll
            for (int band = 0; band < T::BANDS; band++) {
                const Fragment a = A::left(stage, T::warp_row() + 16 * band, k);
#pragma unroll
                for (int pair = 0; pair < T::PAIRS; pair++)
                    mma(sums[band][2 * pair], sums[band][2 * pair + 1], a, b[pair]);
            }
        }
    }

    // Adds the GEMMs over [k, end), and shows see_b(pair, fragment) each fragment of B that the
    // warp reads. A turn's barrier says both that its panels have landed, and that the stage which
    // is about to be refilled has been read. The first turns only copy.
    template <class A, class B, class SeeB>
    __device__ void add(const A &a, const B &b, int64_t k, int64_t end, SeeB see_b) {
        constexpr int AHEAD = TENSOR_STAGES - 1;
        const int turns = static_cast<int>(ceil_div(end - k, T::DEPTH));
        int filling = 0;
        for (int turn = -AHEAD; turn < turns; turn++, k += T::DEPTH) {
            wait_for_copies<AHEAD - 1>();
            __syncthreads();
            if (turn + AHEAD < turns) {
                char *stage = shared_memory() + filling * T::STAGE_BYTES;
                const int depth = static_cast<int>(smaller(end - k, T::DEPTH));
                a.copy(stage, k, depth);
                b.copy(stage + T::A_BYTES, k, depth);
            }
            end_copy_group();
            filling = filling == AHEAD ? 0 : filling + 1; // which is also the oldest stage
            if (turn >= 0)
                add_panels<A, B>(shared_memory() + filling * T::STAGE_BYTES, see_b);
        }
    }

    template <class A, class B>
    __device__ void add(const A &a, const B &b, int64_t depth) {
        add(a, b, 0, depth, [](int, const Fragment &) {});
    }

    // Calls finish(row, col, vec4) once for each vec4 of the tile that is inside C. The sums pass
    // through shared memory, so that a warp then writes whole rows. Padding the rows there by 8
    // floats puts the four that half a warp stores to on different banks.
    template <class Finish>
    __device__ void hand_over(Origin origin, int64_t m, int64_t n, Finish finish) const {
        constexpr int LD = T::N + 8;
        static_assert(T::M * LD * sizeof(float) <= T::DYNAMIC_SHARED_BYTES);
        float *tile = reinterpret_cast<float *>(shared_memory());
        float *mine = tile + (T::warp_row() + lane() / 4) * LD + T::warp_col() + lane() % 4 * 2;
        __syncthreads();
#pragma unroll
        for (int half = 0; half < 2 * T::BANDS; half++) {
#pragma unroll
            for (int j = 0; j < 2 * T::PAIRS; j++) {
                const float *two = sums[half / 2][j] + half % 2 * 2;
                store_shared(mine + 8 * half * LD + 8 * j,
                             make_uint2(__float_as_uint(two[0]), __float_as_uint(two[1])));
            }
        }
        __syncthreads();
        const int col = threadIdx.x % (T::N / 4) * 4;
        const int rows = origin.col + col < n ? static_cast<int>(smaller(m - origin.row, T::M)) : 0;
#pragma unroll 1
        for (int row = threadIdx.x / (T::N / 4); row < rows; row += GEMM_THREADS / (T::N / 4))
            finish(origin.row + row, origin.col + col, load_aligned(tile + row * LD + col));
    }
};

// A matrix whose either stride is 1, as it lies in memory.
inline mgpu_matrix as_stored(const mgpu_matrix &m) {
    return m.col_stride == 1 ? m : mgpu_matrix_transposed(m);
}

} // namespace mgpu
