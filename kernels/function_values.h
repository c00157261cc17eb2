/* The value and slopes of each function in kernels/expression.h, for both back ends. As for
 * kernels/functions.h, they first define `vec`, and here their activations too. */
#ifndef MGPU_KERNELS_FUNCTION_VALUES_H
#define MGPU_KERNELS_FUNCTION_VALUES_H

#include "kernels/functions.h"

INLINE vec sign_of(vec a) {
    return choose(a > 0.0f, splat(1.0f), choose(a < 0.0f, splat(-1.0f), a));
}

/* Of the arguments a, b and c. `function` is the instruction's, as a constant. */
INLINE vec function_value(mgpu_function function, const mgpu_instruction *i, vec a, vec b, vec c) {
    const vec one = splat(1.0f), zero = splat(0.0f);
    /* clang-format off */
    switch (function) {
    case MGPU_FUNCTION_identity:   return a;
    case MGPU_FUNCTION_neg:        return -a;
    case MGPU_FUNCTION_abs:        return magnitude(a);
    case MGPU_FUNCTION_sign:       return sign_of(a);
    case MGPU_FUNCTION_floor:      return LANEWISE(floorf, a);
    case MGPU_FUNCTION_ceil:       return LANEWISE(ceilf, a);
    case MGPU_FUNCTION_round:      return LANEWISE(rintf, a);
    case MGPU_FUNCTION_reciprocal: return 1.0f / a;
    case MGPU_FUNCTION_sqrt:       return square_root(a);
    case MGPU_FUNCTION_exp:        return any_exponential(a);
    case MGPU_FUNCTION_log:        return logarithm(a);
    case MGPU_FUNCTION_erf:        return LANEWISE(erff, a);
    case MGPU_FUNCTION_cos:        return cosine(a);
    case MGPU_FUNCTION_tan:        return sine(a) / cosine(a);
    case MGPU_FUNCTION_asin:       return LANEWISE(asinf, a);
    case MGPU_FUNCTION_acos:       return LANEWISE(acosf, a);
    case MGPU_FUNCTION_atan:       return LANEWISE(atanf, a);
    case MGPU_FUNCTION_sinh:       return LANEWISE(sinhf, a);
    case MGPU_FUNCTION_cosh:       return LANEWISE(coshf, a);
    case MGPU_FUNCTION_asinh:      return LANEWISE(asinhf, a);
    case MGPU_FUNCTION_acosh:      return LANEWISE(acoshf, a);
    case MGPU_FUNCTION_atanh:      return LANEWISE(atanhf, a);
    case MGPU_FUNCTION_add:        return a + b;
    case MGPU_FUNCTION_sub:        return a - b;
    case MGPU_FUNCTION_mul:        return a * b;
    case MGPU_FUNCTION_div:        return a / b;
    case MGPU_FUNCTION_pow:        return power(a, b);
    case MGPU_FUNCTION_min:        return choose(nan_lanes(b), b, choose(b < a, b, a));
    case MGPU_FUNCTION_max:        return choose(nan_lanes(b), b, choose(b > a, b, a));
    case MGPU_FUNCTION_prelu:      return choose(a > 0.0f, a, a * b);
    case MGPU_FUNCTION_less:       return choose(a < b, one, zero);
    case MGPU_FUNCTION_less_equal: return choose(a <= b, one, zero);
    case MGPU_FUNCTION_equal:      return choose(a == b, one, zero);
    case MGPU_FUNCTION_where:      return choose(a != 0.0f, b, c);
    case MGPU_FUNCTION_ACTIVATION: break;
    }
    /* clang-format on */
    return i->activation == MGPU_ACTIVATION_RELU
               ? relu(a)
               : activation_value((mgpu_activation)i->activation, i->alpha, a);
}

INLINE vec power_slope(int by, vec a, vec b, vec y) {
    return by == 0 ? choose(b == 0.0f, splat(0.0f), b * power(a, b - 1.0f))
                   : choose(a == 0.0f, splat(0.0f), y * logarithm(a));
}

/* By argument number `by`, where y is the value. At a tie, `min` and `max` follow their first
 * argument, so that a clip passes the gradient at its limits as PyTorch's does. */
INLINE vec function_slope(mgpu_function function, const mgpu_instruction *i, int by, vec a, vec b,
                          vec y) {
    const vec one = splat(1.0f), zero = splat(0.0f);
    const vec first = by == 0 ? one : zero, second = by == 1 ? one : zero;
    /* clang-format off */
    switch (function) {
    case MGPU_FUNCTION_identity:
    case MGPU_FUNCTION_add:        return one;
    case MGPU_FUNCTION_sign:
    case MGPU_FUNCTION_floor:
    case MGPU_FUNCTION_ceil:
    case MGPU_FUNCTION_round:
    case MGPU_FUNCTION_less:
    case MGPU_FUNCTION_less_equal:
    case MGPU_FUNCTION_equal:      return zero;
    case MGPU_FUNCTION_neg:        return -one;
    case MGPU_FUNCTION_abs:        return sign_of(a);
    case MGPU_FUNCTION_reciprocal: return -y * y;
    case MGPU_FUNCTION_sqrt:       return 0.5f / y;
    case MGPU_FUNCTION_exp:        return y;
    case MGPU_FUNCTION_log:        return 1.0f / a;
    case MGPU_FUNCTION_erf:        return 1.12837917f * exponential(-a * a);
    case MGPU_FUNCTION_cos:        return -sine(a);
    case MGPU_FUNCTION_tan:        return 1.0f + y * y;
    case MGPU_FUNCTION_asin:       return 1.0f / square_root((1.0f - a) * (1.0f + a));
    case MGPU_FUNCTION_acos:       return -1.0f / square_root((1.0f - a) * (1.0f + a));
    case MGPU_FUNCTION_atan:       return 1.0f / (1.0f + a * a);
    case MGPU_FUNCTION_sinh:       return LANEWISE(coshf, a);
    case MGPU_FUNCTION_cosh:       return LANEWISE(sinhf, a);
    case MGPU_FUNCTION_asinh:      return 1.0f / square_root(a * a + 1.0f);
    case MGPU_FUNCTION_acosh:      return 1.0f / square_root((a - 1.0f) * (a + 1.0f));
    case MGPU_FUNCTION_atanh:      return 1.0f / ((1.0f - a) * (1.0f + a));
    case MGPU_FUNCTION_sub:        return first - second;
    case MGPU_FUNCTION_mul:        return by == 0 ? b : a;
    case MGPU_FUNCTION_div:        return (by == 0 ? one : -y) / b;
    case MGPU_FUNCTION_pow:        return power_slope(by, a, b, y);
    case MGPU_FUNCTION_min:        return choose(b < a, second, first);
    case MGPU_FUNCTION_max:        return choose(b > a, second, first);
    case MGPU_FUNCTION_prelu:      return choose(a > 0.0f, first, by == 0 ? b : a);
    case MGPU_FUNCTION_where:      return choose(a != 0.0f, second, by == 2 ? one : zero);
    case MGPU_FUNCTION_ACTIVATION: break;
    }
    /* clang-format on */
    const mgpu_activation f = (mgpu_activation)i->activation;
    return f == MGPU_ACTIVATION_RELU
               ? choose(a > 0.0f, one, zero)
               : activation_slope(f, i->alpha, mgpu_gradient_needs_input(f) ? a : y);
}

/* The chain rule, in which a factor of 0 hides the other. */
INLINE vec chained(vec gradient, vec slope) {
    return choose(gradient == 0.0f, splat(0.0f), choose(slope == 0.0f, slope, gradient * slope));
}

#endif
