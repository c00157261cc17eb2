/* The functions and activations that both back ends compute by the same formulas. Each passes NaN
 * on. A back end first defines `vec`, a float or a vector of them, and the operations on it that
 * are used here: see kernels/cpu/common/functions.h and kernels/cuda/common/functions.cuh. */
#ifndef MGPU_KERNELS_FUNCTIONS_H
#define MGPU_KERNELS_FUNCTIONS_H

#include "kernels/ops.h"

/* ---- Sine and cosine ---- */

/* The nearest integer, for |x| below 2^22. */
INLINE vec nearest(vec x) {
    return (x + 0x1.8p23f) - 0x1.8p23f;
}

/* The angle within pi / 2 of 0 whose sine is that of x + phase pi. It is exact to a float for |x|
 * up to 2^40. */
MGPU_INLINE float mgpu_reduce_angle(float x, double phase) {
    const double k = rint((double)x * 0.3183098861837907 + phase), half_turns = phase - k;
    const double r =
        fma(half_turns, 1.2246467991473532e-16, fma(half_turns, 3.141592653589793, (double)x));
    return (float)(0.5 * k == rint(0.5 * k) ? r : -r);
}

MGPU_INLINE float mgpu_sine_angle(float x) {
    return mgpu_reduce_angle(x, 0);
}

MGPU_INLINE float mgpu_cosine_angle(float x) {
    return mgpu_reduce_angle(x, 0.5);
}

/* sin(x + phase pi), for a phase of 0 or 1/2, by the Taylor series of that angle. Up to 8,192
 * floats can find it, since the first two parts of pi are so short that their products are exact.
 */
INLINE vec shifted_sine(vec x, float phase) {
    const vec k = nearest(x * 0.318309886f + phase), half_turns = phase - k;
    vec r = multiply_add(half_turns, splat(3.140625f), x);
    r = multiply_add(half_turns, splat(9.67502593994140625e-4f), r);
    r = multiply_add(half_turns, splat(1.50995799e-7f), r);
    r = choose(0.5f * k == nearest(0.5f * k), r, -r);
    if (any_lane(magnitude(x) > 8192.0f))
        r = choose(magnitude(x) > 8192.0f,
                   phase == 0 ? LANEWISE(mgpu_sine_angle, x) : LANEWISE(mgpu_cosine_angle, x), r);
    return clamp(r * POLYNOMIAL(r * r, 1.0f / 6227020800.0f, -1.0f / 39916800, 1.0f / 362880,
                                -1.0f / 5040, 1.0f / 120, -1.0f / 6, 1.0f),
                 1.0f);
}

INLINE vec sine(vec x) {
    return shifted_sine(x, 0.0f);
}

INLINE vec cosine(vec x) {
    return shifted_sine(x, 0.5f);
}

/* ---- The activations for which mgpu_is_basic_activation() is false ---- */

/* ELU, CELU and SELU are `above` z above 0, and else `depth` (e^(`rate` z) - 1). */
typedef struct exponential_unit {
    float above, depth, rate;
} exponential_unit;

INLINE exponential_unit exponential_unit_of(mgpu_activation activation, float alpha) {
    const bool is_selu = activation == MGPU_ACTIVATION_SELU;
    const exponential_unit unit = {is_selu ? 1.05070099f : 1.0f, is_selu ? 1.75809934f : alpha,
                                   activation == MGPU_ACTIVATION_CELU ? 1.0f / alpha : 1.0f};
    return unit;
}

/* 2 sqrt(2 / pi) (z + 0.044715 z^3), since (1 + tanh u) / 2 is the sigmoid of 2 u. */
#define MGPU_GELU_TANH_LINEAR 1.59576912f
#define MGPU_GELU_TANH_CUBIC 0.0713548163f

INLINE vec gelu_tanh_gate(vec z) {
    return sigmoid(z * POLYNOMIAL(z * z, MGPU_GELU_TANH_CUBIC, MGPU_GELU_TANH_LINEAR));
}

/* tanh(softplus z), from e^-|z| so that nothing overflows. */
INLINE vec mish_gate(vec z) {
    const vec e = exponential(-magnitude(z));
    const vec n = choose(z < 0.0f, e * (e + 2.0f), 2.0f * e + 1.0f);
    return n / (n + 2.0f * choose(z < 0.0f, splat(1.0f), e * e));
}

INLINE vec extended_activation_value(mgpu_activation activation, float alpha, vec z) {
    switch (activation) {
    case MGPU_ACTIVATION_SOFTPLUS:
        return choose(z > 0.0f, z, splat(0.0f)) + log_of_one_plus(exponential(-magnitude(z)));
    case MGPU_ACTIVATION_SOFTSIGN:
        return z / (1.0f + magnitude(z));
    case MGPU_ACTIVATION_GELU_TANH:
        return z * gelu_tanh_gate(z);
    case MGPU_ACTIVATION_SIN:
        return sine(alpha * z);
    case MGPU_ACTIVATION_MISH:
        return z * mish_gate(z);
    default: {
        const exponential_unit u = exponential_unit_of(activation, alpha);
        return choose(z > 0.0f, u.above * z, u.depth * exponential_less_one(u.rate * z));
    }
    }
}

/* `saved` is the activation's input or its value, as mgpu_gradient_needs_input() says. */
INLINE vec extended_activation_slope(mgpu_activation activation, float alpha, vec saved) {
    switch (activation) {
    case MGPU_ACTIVATION_SOFTPLUS:
        return -exponential_less_one(-saved);
    case MGPU_ACTIVATION_SOFTSIGN:
        return (1.0f - magnitude(saved)) * (1.0f - magnitude(saved));
    case MGPU_ACTIVATION_GELU_TANH: {
        const vec z = clamp(saved, 100.0f), s = gelu_tanh_gate(z);
        const vec inner = POLYNOMIAL(z * z, 3 * MGPU_GELU_TANH_CUBIC, MGPU_GELU_TANH_LINEAR);
        return multiply_add(z * inner * s, gelu_tanh_gate(-z), s);
    }
    case MGPU_ACTIVATION_SIN:
        return alpha * cosine(alpha * saved);
    case MGPU_ACTIVATION_MISH: {
        const vec t = mish_gate(saved);
        return multiply_add(saved * sigmoid(saved), (1.0f - t) * (1.0f + t), t);
    }
    default: {
        const exponential_unit u = exponential_unit_of(activation, alpha);
        return choose(saved > 0.0f, splat(u.above), u.rate * (saved + u.depth));
    }
    }
}

#endif
