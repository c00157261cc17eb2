// The small fp32 tile for inference. SmallTile shares k out among its warps, and so rounds unlike
// the larger tiles. This one adds the terms of each sum one after another, as they do.
#pragma once

#include "kernels/cuda/gemm/gemm.cuh"

namespace mgpu {

// A warp takes four rows, and a lane one column of them. All the warps load, and those without a
// row skip the arithmetic.
struct InOrderGemm {
    using T = SmallTile;
    static_assert(T::N == WARP);

    const int rows; // of the tile, that are inside C
    Vec4 sums = {};

    __device__ static int first_row() { return 4 * warp(); }

    __device__ void add_panels(const float *a, const float *b) {
        if (first_row() >= rows)
            return;
#pragma unroll
        for (int k = 0; k < T::DEPTH; k++) {
            const Vec4 from_a = load_aligned(a + panel_offset<T::M>(k) + first_row());
            const float from_b = b[panel_offset<T::N>(k) + lane()];
#pragma unroll
            for (int i = 0; i < 4; i++)
                sums[i] = fmaf(from_a[i], from_b, sums[i]);
        }
    }

    // As Gemm's.
    template <class Finish>
    __device__ void hand_over(Origin origin, int64_t n, float *shared, Finish finish) const {
#pragma unroll
        for (int i = 0; i < 4; i++)
            shared[(first_row() + i) * T::N + lane()] = sums[i];
        __syncthreads();
        const int row = threadIdx.x / (T::N / 4), col = threadIdx.x % (T::N / 4) * 4;
        if (row < rows && origin.col + col < n)
            finish(origin.row + row, origin.col + col, load_aligned(shared + 4 * threadIdx.x));
    }
};

} // namespace mgpu
