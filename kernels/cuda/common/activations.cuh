// The activations other than ReLU. Each passes NaN on.
#pragma once

#include "kernels/cuda/common/functions.cuh"

namespace mgpu {

// log(1 + e^-|x|)
__device__ inline float softplus_excess(float x) {
    return log_of_one_plus(exponential(-fabsf(x)));
}

// The standard normal distribution at some point.
struct Normal {
    float below, density;

    __device__ explicit Normal(float x) {
        const float e = power_of_two(-0.5f * LOG2_E * x * x);
        const float t = reciprocal(fmaf(fabsf(x), MGPU_NORMAL_TAIL_K, 1.0f));
        const float tail = __fmul_rn(e * t, polynomial(t, MGPU_NORMAL_TAIL_P));
        below = x < 0.0f ? tail : 1.0f - tail;
        density = MGPU_NORMAL_PEAK * e;
    }
};

// An activation's slope is found from its input z if NEEDS_INPUT, and else from its value y.

struct Tanh {
    static constexpr bool NEEDS_INPUT = false;
    __device__ float value(float z) const { return tanhf(z); }
    __device__ float slope(float y) const { return fmaf(-y, y, 1.0f); }
};

struct Sigmoid {
    static constexpr bool NEEDS_INPUT = false;
    __device__ float value(float z) const { return sigmoid(z); }
    __device__ float slope(float y) const { return fmaf(-y, y, y); }
};

struct Gelu {
    static constexpr bool NEEDS_INPUT = true;
    __device__ float value(float z) const { return __fmul_rn(z, Normal(z).below); }
    __device__ float slope(float z) const {
        const Normal normal(z);
        return fmaf(z, normal.density, normal.below);
    }
};

struct Silu {
    static constexpr bool NEEDS_INPUT = true;
    __device__ float value(float z) const { return __fmul_rn(z, sigmoid(z)); }
    __device__ float slope(float z) const { return fmaf(value(z), 1.0f - sigmoid(z), sigmoid(z)); }
};

struct LeakyRelu {
    static constexpr bool NEEDS_INPUT = false;
    float below_zero;
    __device__ float value(float z) const { return z > 0.0f ? z : below_zero * z; }
    __device__ float slope(float y) const { return y > 0.0f ? 1.0f : below_zero; }
};

// Calls run(function) for a basic activation, so that a loop inside `run` has no choice left to
// make.
template <class Run>
__device__ void with_activation(mgpu_activation activation, float alpha, Run run) {
    if (activation == MGPU_ACTIVATION_TANH)
        run(Tanh{});
    else if (activation == MGPU_ACTIVATION_SIGMOID)
        run(Sigmoid{});
    else if (activation == MGPU_ACTIVATION_GELU)
        run(Gelu{});
    else if (activation == MGPU_ACTIVATION_SILU)
        run(Silu{});
    else
        run(LeakyRelu{alpha});
}

// Of any activation but none and ReLU, as kernels/cpu/common/activations.h has them.

INLINE float activation_value(mgpu_activation activation, float alpha, float z) {
    if (!mgpu_is_basic_activation(activation))
        return extended_activation_value(activation, alpha, z);
    with_activation(activation, alpha, [&](auto function) { z = function.value(z); });
    return z;
}

INLINE float activation_slope(mgpu_activation activation, float alpha, float saved) {
    if (!mgpu_is_basic_activation(activation))
        return extended_activation_slope(activation, alpha, saved);
    with_activation(activation, alpha, [&](auto function) { saved = function.slope(saved); });
    return saved;
}

} // namespace mgpu
