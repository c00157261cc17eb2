/* Transcendental functions of vectors. Each passes NaN on. */
#ifndef MGPU_KERNELS_CPU_COMMON_FUNCTIONS_H
#define MGPU_KERNELS_CPU_COMMON_FUNCTIONS_H

#include "kernels/cpu/common/vector.h"
#include "kernels/polynomials.h"

INLINE vec horner(vec x, const float *coefficients, int count) {
    vec sum = splat(coefficients[0]);
    UNROLL for (int i = 1; i < count; i++) sum = multiply_add(sum, x, splat(coefficients[i]));
    return sum;
}

/* The highest power comes first. */
#define POLYNOMIAL(x, ...)                                                                         \
    horner(x, (const float[]){__VA_ARGS__}, sizeof((const float[]){__VA_ARGS__}) / sizeof(float))

/* Gives the r of x = n ln 2 + r with |r| <= ln 2 / 2. The low bits of `exponent` become n + 127. */
INLINE vec reduce_by_ln2(vec x, uvec *exponent) {
    const float round_to_integer = 0x1.8p23f, ln2_high = 0x1.62e4p-1f, ln2_low = 0x1.7f7d1cp-20f;
    const vec shifted = multiply_add(x, splat(0x1.715476p0f), splat(round_to_integer + 127.0f));
    const vec n = shifted - (round_to_integer + 127.0f);
    *exponent = (uvec)shifted;
    return multiply_add(n, splat(-ln2_low), multiply_add(n, splat(-ln2_high), x));
}

/* The Taylor series of (e^r - 1) / r. */
INLINE vec exponential_series(vec r) {
    return POLYNOMIAL(r, 1.0f / 5040, 1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1.0f);
}

INLINE vec reduced_exponential(vec x, uvec *exponent) {
    const vec r = reduce_by_ln2(x, exponent);
    return multiply_add(exponential_series(r), r, splat(1.0f));
}

/* e^x for x <= 0, within 2 units in the last place; 0 below 2^-126. */
INLINE vec exponential(vec x) {
    uvec exponent;
    /* At -88 n is -127, whose exponent field gives 0. */
    const vec series = reduced_exponential(larger(splat(-88.0f), x), &exponent);
    return series * (vec)(exponent << 23);
}

/* e^x - 1 for x <= 0, as 2^n (e^r - 1) + (2^n - 1), which does not cancel near 0. */
INLINE vec exponential_less_one(vec x) {
    uvec exponent;
    const vec r = reduce_by_ln2(larger(splat(-88.0f), x), &exponent);
    const vec scale = (vec)(exponent << 23);
    return multiply_add(scale * r, exponential_series(r), scale - 1.0f);
}

/* e^x for any x. Above 0, 2^n is taken as 2^(n - 1) times 2, since n may be 128. */
INLINE vec any_exponential(vec x) {
    uvec exponent;
    const vec series =
        reduced_exponential(smaller(splat(89.0f), larger(splat(-88.0f), x)), &exponent);
    const ivec is_positive = x > 0.0f;
    return series * (vec)((exponent + (uvec)is_positive) << 23) *
           choose(is_positive, splat(2.0f), splat(1.0f));
}

/* With x = 2^n m and m within a factor sqrt(2) of 1, log m is 2 atanh((m - 1) / (m + 1)). */
INLINE vec logarithm(vec x) {
    const int32_t root_of_half = 0x3F3504F3;
    const ivec n = (ivec)((uvec)x - root_of_half) >> 23;
    const vec m = (vec)((uvec)x - ((uvec)n << 23)), s = (m - 1.0f) / (m + 1.0f);
    const vec series = s * POLYNOMIAL(s * s, 2.0f / 9, 2.0f / 7, 2.0f / 5, 2.0f / 3, 2.0f);
    const vec y = multiply_add(__builtin_convertvector(n, vec), splat(0.693147181f), series);
    const vec special = choose(x == 0.0f, splat(-INFINITY), choose(x < 0.0f, splat(NAN), x));
    return choose((x > 0.0f) & (x < INFINITY), y, special);
}

INLINE vec power(vec a, vec b) {
    for (int i = 0; i < LANES; i++)
        a[i] = powf(a[i], b[i]);
    return a;
}

/* log(1 + x) for x in [0, 1]. */
INLINE vec log_of_one_plus(vec x) {
    return x * POLYNOMIAL(x, MGPU_LOG1P_P);
}

INLINE vec hyperbolic_tangent(vec x) {
    x = clamp(x, 10.0f);
    const vec square = x * x;
    return clamp(x * POLYNOMIAL(square, MGPU_TANH_P) / POLYNOMIAL(square, MGPU_TANH_Q), 1.0f);
}

INLINE vec sigmoid(vec x) {
    const vec e = exponential(-magnitude(x));
    return choose(x < 0.0f, e, splat(1.0f)) / (1.0f + e);
}

/* The standard normal distribution at some point. */
typedef struct normal {
    vec below, density;
} normal;

INLINE normal normal_at(vec x) {
    const vec e = exponential(-0.5f * x * x);
    const vec t = 1.0f / multiply_add(magnitude(x), splat(MGPU_NORMAL_TAIL_K), splat(1.0f));
    const vec tail = e * t * POLYNOMIAL(t, MGPU_NORMAL_TAIL_P);
    return (normal){choose(x < 0.0f, tail, 1.0f - tail), MGPU_NORMAL_PEAK * e};
}

#endif
