// Cutting the result of a GEMM into tiles, a block each, and choosing their size.
#pragma once

#include "kernels/cuda/common/launch.cuh"

namespace mgpu {

constexpr int GEMM_THREADS = 256;

// The result is m x n, and its sums may be cut into this many splits along k. The members of an
// ensemble count as splits too: each has blocks of its own.
struct Extent {
    int64_t m, n;
    int64_t k;
    int64_t splits = 1;
};

struct Origin {
    int64_t row, col;
};

// The matrix of the block's member, where that is the grid's y.
__device__ inline mgpu_matrix of_member(mgpu_matrix m, int64_t elements_apart) {
    m.data =
        static_cast<char *>(m.data) + blockIdx.y * elements_apart * (m.type == MGPU_BF16 ? 2 : 4);
    return m;
}

template <int M, int N>
struct Tiling {
    static constexpr int DYNAMIC_SHARED_BYTES = 0;

    static int64_t count(const Extent &c) { return ceil_div(c.m, M) * ceil_div(c.n, N); }

    static bool fills(const mgpu_cuda *gpu, const Extent &c) {
        return count(c) * c.splits >= mgpu_cuda_enough_blocks(gpu);
    }

    // Whether it fills the GPU, with more than half of the tiles' area in use.
    static bool suits(const mgpu_cuda *gpu, const Extent &c) {
        return fills(gpu, c) && 2 * c.m * c.n > count(c) * M * N;
    }

    // Neighbouring blocks share their rows of the left factor.
    __device__ static Origin origin(int64_t n) {
        const unsigned across = static_cast<unsigned>((n + N - 1) / N);
        return {static_cast<int64_t>(blockIdx.x / across) * M,
                static_cast<int64_t>(blockIdx.x % across) * N};
    }
};

// More tiles than a grid takes must not wrap round to a few: the launch is to fail.
template <class T>
Shape shape_of(const Extent &c, int splits = 1) {
    return {dim3(smaller(T::count(c), UINT32_MAX), splits), GEMM_THREADS, T::DYNAMIC_SHARED_BYTES};
}

// Calls run(tile) with the first tile that suits, or else with the last. A forced tile past the
// last is an error, which tells a sweep where to stop. `place` counts the tiles from 1.
template <class T, class... Smaller, class Run>
cudaError_t with_first_suited(const mgpu_cuda *gpu, const Extent &c, Run run, int place = 1) {
    if constexpr (sizeof...(Smaller) > 0) {
        if (gpu->forced_tile ? gpu->forced_tile > place : !T::suits(gpu, c))
            return with_first_suited<Smaller...>(gpu, c, run, place + 1);
    }
    return gpu->forced_tile > place ? cudaErrorInvalidValue : run(T{});
}

} // namespace mgpu
