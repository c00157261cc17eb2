// The operations on a float that kernels/functions.h builds on. Each passes NaN on.
#pragma once

#include <type_traits>

#include "kernels/cuda/common/launch.cuh"
#include "kernels/polynomials.h"

namespace mgpu {

// The highest power comes first.
template <class... Lower>
__device__ float polynomial(float x, float sum, Lower... lower) {
    ((sum = fmaf(sum, x, lower)), ...);
    return sum;
}

// These two are one instruction each, and are within two units in the last place.

__device__ inline float power_of_two(float x) {
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

__device__ inline float reciprocal(float x) {
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

constexpr float LOG2_E = 1.44269504f;

__device__ inline float sigmoid(float x) {
    return reciprocal(1.0f + power_of_two(-LOG2_E * x));
}

// Not fmaxf, which would hide a NaN.
__device__ inline float relu(float z) {
#if __CUDA_ARCH__ >= 800
    asm("max.NaN.f32 %0, %0, 0f00000000;" : "+f"(z));
    return z;
#else
    return z <= 0.0f ? 0.0f : z;
#endif
}

// ---- As kernels/cpu/common/vector.h and functions.h have them, for a vector of one lane ----

using vec = float;
#define INLINE __device__ __forceinline__
#define UNROLL _Pragma("unroll")
#define POLYNOMIAL polynomial
#define LANEWISE(function, x) function(x)

// clang-format off
INLINE vec splat(float x) { return x; }
INLINE vec choose(bool mask, vec yes, vec no) { return mask ? yes : no; }
INLINE bool any_lane(bool mask) { return mask; }
INLINE bool nan_lanes(vec x) { return isnan(x); }
INLINE vec multiply_add(vec a, vec b, vec c) { return fmaf(a, b, c); }
INLINE vec magnitude(vec x) { return fabsf(x); }
INLINE vec clamp(vec x, float limit) { return x > limit ? limit : x < -limit ? -limit : x; }
INLINE vec square_root(vec x) { return sqrtf(x); }
INLINE vec exponential(vec x) { return power_of_two(LOG2_E * x); }
INLINE vec any_exponential(vec x) { return expf(x); }
INLINE vec logarithm(vec x) { return logf(x); }
INLINE vec log_of_one_plus(vec x) { return x * polynomial(x, MGPU_LOG1P_P); }
INLINE vec power(vec a, vec b) { return powf(a, b); }
// clang-format on

INLINE vec exponential_less_one(vec x) {
    const vec series = x * polynomial(x, 1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1.0f);
    return x > -0.25f ? series : exponential(x) - 1.0f;
}

#include "kernels/functions.h"

} // namespace mgpu
