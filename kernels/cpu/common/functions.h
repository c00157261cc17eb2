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

/* e^x for x <= 0, within 2 units in the last place; 0 below 2^-126.
 * With x = n ln 2 + r and |r| <= ln 2 / 2, it is 2^n times the Taylor series of e^r. */
INLINE vec exponential(vec x) {
    const float round_to_integer = 0x1.8p23f, ln2_high = 0x1.62e4p-1f, ln2_low = 0x1.7f7d1cp-20f;
    x = larger(splat(-88.0f), x); /* there n is -127, whose exponent field gives 0 */
    const vec shifted = multiply_add(x, splat(0x1.715476p0f), splat(round_to_integer + 127.0f));
    const vec n = shifted - (round_to_integer + 127.0f);
    const vec r = multiply_add(n, splat(-ln2_low), multiply_add(n, splat(-ln2_high), x));
    return POLYNOMIAL(r, 1.0f / 5040, 1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1.0f,
                      1.0f) *
           (vec)((uvec)shifted << 23);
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
