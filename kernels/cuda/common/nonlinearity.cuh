// Activations and dropout, and their gradients, a vec4 at a time.
#pragma once

// cuRAND's Philox alone: curand_kernel.h would add a megabyte of tables to every compilation.
#include <curand_philox4x32_x.h>

#include "kernels/cuda/common/activations.cuh"
#include "kernels/cuda/common/vec4.cuh"
#include "kernels/random.h"

namespace mgpu {

__device__ inline uint4 philox(mgpu_philox_counter c, uint64_t seed) {
    return curand_Philox4x32_10(
        make_uint4(c.x, c.y, c.z, c.w),
        make_uint2(static_cast<uint32_t>(seed), static_cast<uint32_t>(seed >> 32)));
}

struct Point {
    float value, slope;
};

// Of any basic activation but none.
__device__ inline Point point_at(mgpu_activation activation, float alpha, float z) {
    Point p = {relu(z), z > 0.0f ? 1.0f : 0.0f};
    if (mgpu_is_general_activation(activation))
        with_activation(activation, alpha, [&](auto function) {
            p.value = function.value(z);
            p.slope = function.slope(function.NEEDS_INPUT ? z : p.value);
        });
    return p;
}

// `col` is always a multiple of 4.
struct Nonlinearity {
    const mgpu_nonlinearity &f;
    int64_t step;
    uint32_t layer;
    int member = 0; // of an ensemble

    __device__ Nonlinearity(const mgpu_nonlinearity &description, int64_t at_step,
                            uint32_t of_layer)
        : f(description), step(at_step), layer(of_layer) {}
    __device__ explicit Nonlinearity(const mgpu_nonlinearity &description)
        : Nonlinearity(description, description.dropout ? mgpu_counter_read(description.step) : 0,
                       description.layer) {}

    // In a kernel whose grid's y is the member.
    __device__ Nonlinearity of_own_member() const {
        Nonlinearity own = *this;
        own.member = blockIdx.y;
        return own;
    }

    // Bit i is set if dropout keeps column col + i.
    __device__ uint32_t kept(int64_t row, int64_t col) const {
        const uint4 words =
            philox(mgpu_random_counter(MGPU_PURPOSE_DROPOUT, layer, step, f.first_row + row, col),
                   mgpu_member_seed(f.seed, member));
        return (words.x < f.keep_below) | (words.y < f.keep_below) << 1 |
               (words.z < f.keep_below) << 2 | (words.w < f.keep_below) << 3;
    }

    // A value, or its gradient, after dropout.
    __device__ float pass(float value, bool is_kept) const {
        return is_kept ? __fmul_rn(value, f.dropout ? f.keep_scale : 1.0f) : 0.0f;
    }

    __device__ Vec4 drop(Vec4 q, int64_t row, int64_t col) const {
        const uint32_t bits = kept(row, col);
#pragma unroll
        for (int i = 0; i < 4; i++)
            q[i] = pass(q[i], bits >> i & 1);
        return q;
    }

    __device__ Vec4 apply(Vec4 z, int64_t row, int64_t col) const {
        if (mgpu_is_basic_activation(f.activation))
            return apply_basic(z, row, col);
#pragma unroll
        for (int i = 0; i < 4; i++)
            z[i] = extended_activation_value(f.activation, f.alpha, z[i]);
        return f.dropout ? drop(z, row, col) : z;
    }

    __device__ Vec4 apply_basic(Vec4 z, int64_t row, int64_t col) const {
        if (f.activation == MGPU_ACTIVATION_RELU) {
#pragma unroll
            for (int i = 0; i < 4; i++)
                z[i] = relu(z[i]);
        } else if (f.activation != MGPU_ACTIVATION_NONE) {
            with_activation(f.activation, f.alpha, [&](auto function) {
#pragma unroll
                for (int i = 0; i < 4; i++)
                    z[i] = function.value(z[i]);
            });
        }
        return f.dropout ? drop(z, row, col) : z;
    }

    // The gradient through the activation alone, of an element that dropout kept.
    template <class Activation>
    __device__ float through(Activation function, float dy, float saved) const {
        return __fmul_rn(
            dy, function.slope(function.NEEDS_INPUT ? saved : saved * mgpu_saved_scale(&f)));
    }

    // From the gradient by the output, the gradient by the input.
    __device__ Vec4 gradient(Vec4 dy, const mgpu_matrix &saved, int64_t row, int64_t col) const {
        if (f.activation != MGPU_ACTIVATION_NONE) {
            const Vec4 at = load_vec4(saved, row, col);
            if (f.activation == MGPU_ACTIVATION_RELU) {
#pragma unroll
                for (int i = 0; i < 4; i++)
                    dy[i] = pass(dy[i], at[i] > 0.0f);
                return dy;
            }
            if (mgpu_is_basic_activation(f.activation)) {
                with_activation(f.activation, f.alpha, [&](auto function) {
#pragma unroll
                    for (int i = 0; i < 4; i++)
                        dy[i] = through(function, dy[i], at[i]);
                });
            } else {
#pragma unroll
                for (int i = 0; i < 4; i++)
                    dy[i] *= extended_activation_slope(f.activation, f.alpha,
                                                       at[i] * mgpu_saved_scale(&f));
            }
        }
        return f.dropout ? drop(dy, row, col) : dy;
    }
};

} // namespace mgpu
