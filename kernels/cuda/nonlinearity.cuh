// Activations and dropout, and their gradients, a quad at a time.
#pragma once

// cuRAND's Philox alone: curand_kernel.h would add a megabyte of tables to every compilation.
#include <curand_philox4x32_x.h>

#include "kernels/cuda/quad.cuh"
#include "kernels/random.h"

namespace mgpu {

__device__ inline uint4 philox(mgpu_philox_counter c, uint64_t seed) {
    return curand_Philox4x32_10(
        make_uint4(c.x, c.y, c.z, c.w),
        make_uint2(static_cast<uint32_t>(seed), static_cast<uint32_t>(seed >> 32)));
}

// `col` is always a multiple of 4.
struct Nonlinearity {
    const mgpu_nonlinearity &f;
    int64_t step;

    __device__ explicit Nonlinearity(const mgpu_nonlinearity &description)
        : f(description), step(f.dropout ? mgpu_counter_read(f.step) : 0) {}

    __device__ Quad drop(Quad q, int64_t row, int64_t col) const {
        const uint4 bits = philox(mgpu_dropout_counter(&f, step, row, col), f.seed);
        const uint32_t words[4] = {bits.x, bits.y, bits.z, bits.w};
#pragma unroll
        for (int i = 0; i < 4; i++)
            q[i] = words[i] < f.keep_below ? __fmul_rn(q[i], f.keep_scale) : 0.0f;
        return q;
    }

    __device__ Quad apply(Quad z, int64_t row, int64_t col) const {
        if (f.activation == MGPU_ACTIVATION_RELU) {
#pragma unroll
            for (int i = 0; i < 4; i++)
                z[i] = z[i] <= 0.0f ? 0.0f : z[i]; // not fmaxf, which would hide a NaN
        }
        return f.dropout ? drop(z, row, col) : z;
    }

    // From the gradient by the output y, the gradient by the input.
    __device__ Quad gradient(Quad dy, const mgpu_matrix &y, int64_t row, int64_t col) const {
        if (f.activation == MGPU_ACTIVATION_NONE)
            return f.dropout ? drop(dy, row, col) : dy;
        const Quad output = load_quad(y, row, col);
        const float scale = f.dropout ? f.keep_scale : 1.0f;
#pragma unroll
        for (int i = 0; i < 4; i++)
            dy[i] = output[i] > 0.0f ? __fmul_rn(dy[i], scale) : 0.0f;
        return dy;
    }
};

} // namespace mgpu
