/* The partial derivatives of each function and activation, to the third order, for both back ends.
 * They first define `vec` and their activations, as for kernels/function_values.h. */
#ifndef MGPU_KERNELS_FUNCTION_PARTIALS_H
#define MGPU_KERNELS_FUNCTION_PARTIALS_H

#include "kernels/function_values.h"
#include "kernels/tile_program.h"

/* By the arguments a, b and c. Only `where` has a third, and it is linear in that. */
typedef struct partials {
    vec first[MGPU_MAX_ARGUMENTS];
    vec aa, ab, bb;
    vec aaa, aab, abb, bbb;
} partials;

/* Of a function of one argument. */
typedef struct curvature {
    vec second, third;
} curvature;

INLINE curvature curved(vec second, vec third) {
    const curvature c = {second, third};
    return c;
}

/* ---- Activations, from the input a, the value y and the slope s ---- */

INLINE curvature tanh_curvature(vec y, vec s) {
    return curved(-2.0f * y * s, s * (6.0f * y * y - 2.0f));
}

INLINE curvature sigmoid_curvature(vec y, vec s) {
    return curved(s * (1.0f - 2.0f * y), s * (1.0f - 6.0f * s));
}

/* Of a f(u(a)), from the slopes and curvatures of f and u. */
INLINE curvature gated_curvature(vec a, vec f1, curvature f, vec u1, curvature u) {
    const vec g1 = f1 * u1, g2 = f.second * u1 * u1 + f1 * u.second;
    const vec g3 = f.third * u1 * u1 * u1 + 3.0f * f.second * u1 * u.second + f1 * u.third;
    return curved(2.0f * g1 + a * g2, 3.0f * g2 + a * g3);
}

INLINE curvature sigmoid_gated_curvature(vec a, float linear, float cubic) {
    const vec g = sigmoid(a * (linear + cubic * a * a)), s = g * (1.0f - g);
    return gated_curvature(a, s, sigmoid_curvature(g, s), linear + 3 * cubic * a * a,
                           curved(6 * cubic * a, splat(6 * cubic)));
}

INLINE curvature softplus_curvature(vec s) {
    return curved(s * (1.0f - s), s * (1.0f - s) * (1.0f - 2.0f * s));
}

INLINE curvature mish_curvature(vec a) {
    const vec g = mish_gate(a), s = (1.0f - g) * (1.0f + g), u1 = sigmoid(a);
    return gated_curvature(a, s, tanh_curvature(g, s), u1, softplus_curvature(u1));
}

INLINE curvature activation_curvature(mgpu_activation f, float alpha, vec a, vec y, vec s) {
    a = clamp(a, 100.0f); /* beyond which the gates are straight, and their powers could overflow */
    switch (f) {
    case MGPU_ACTIVATION_TANH:
        return tanh_curvature(y, s);
    case MGPU_ACTIVATION_SIGMOID:
        return sigmoid_curvature(y, s);
    case MGPU_ACTIVATION_GELU: {
        const vec density = MGPU_NORMAL_PEAK * exponential(-0.5f * a * a);
        return curved(density * (2.0f - a * a), density * a * (a * a - 4.0f));
    }
    case MGPU_ACTIVATION_SILU:
        return sigmoid_gated_curvature(a, 1, 0);
    case MGPU_ACTIVATION_GELU_TANH:
        return sigmoid_gated_curvature(a, MGPU_GELU_TANH_LINEAR, MGPU_GELU_TANH_CUBIC);
    case MGPU_ACTIVATION_MISH:
        return mish_curvature(a);
    case MGPU_ACTIVATION_SOFTPLUS:
        return softplus_curvature(s);
    case MGPU_ACTIVATION_SOFTSIGN:
        return curved(-2.0f * sign_of(y) * s * (1.0f - magnitude(y)), 6.0f * s * s);
    case MGPU_ACTIVATION_SIN:
        return curved(-alpha * alpha * y, -alpha * alpha * s);
    case MGPU_ACTIVATION_ELU:
    case MGPU_ACTIVATION_CELU:
    case MGPU_ACTIVATION_SELU: {
        const float rate = exponential_unit_of(f, alpha).rate;
        const vec second = choose(y > 0.0f, splat(0.0f), rate * s);
        return curved(second, rate * second);
    }
    default:
        return curved(splat(0.0f), splat(0.0f));
    }
}

/* ---- Functions ---- */

INLINE curvature function_curvature(mgpu_function function, const mgpu_instruction *i, vec a, vec y,
                                    vec s) {
    const vec square = s * s, cube = square * s;
    /* clang-format off */
    switch (function) {
    case MGPU_FUNCTION_reciprocal: return curved(-2.0f * y * s, -6.0f * square);
    case MGPU_FUNCTION_sqrt:       return curved(-2.0f * cube, 12.0f * cube * square);
    case MGPU_FUNCTION_exp:        return curved(y, y);
    case MGPU_FUNCTION_log:        return curved(-square, 2.0f * cube);
    case MGPU_FUNCTION_erf:        return curved(-2.0f * a * s, 4.0f * a * s * a - 2.0f * s);
    case MGPU_FUNCTION_cos:        return curved(-y, -s);
    case MGPU_FUNCTION_tan:        return curved(2.0f * y * s, 2.0f * s * (s + 2.0f * y * y));
    case MGPU_FUNCTION_asin:
    case MGPU_FUNCTION_acos:       return curved(a * cube, cube * (3.0f * a * square * a + 1.0f));
    case MGPU_FUNCTION_atan:       return curved(-2.0f * a * square, square * (6.0f - 8.0f * s));
    case MGPU_FUNCTION_sinh:
    case MGPU_FUNCTION_cosh:       return curved(y, s);
    case MGPU_FUNCTION_asinh:
    case MGPU_FUNCTION_acosh:      return curved(-a * cube, cube * (3.0f * a * square * a - 1.0f));
    case MGPU_FUNCTION_atanh:      return curved(2.0f * a * square, square * (8.0f * s - 6.0f));
    case MGPU_FUNCTION_ACTIVATION:
        return activation_curvature((mgpu_activation)i->activation, i->alpha, a, y, s);
    default:                       return curved(splat(0.0f), splat(0.0f));
    }
    /* clang-format on */
}

INLINE void add_power_partials(partials *p, vec a, vec b, vec y) {
    const vec ln = logarithm(a), once = power(a, b - 1.0f), twice = power(a, b - 2.0f);
    const vec falling = b * (b - 1.0f);
    p->aa = chained(falling, twice);
    p->aaa = chained(falling * (b - 2.0f), power(a, b - 3.0f));
    p->ab = chained(once, 1.0f + b * ln);
    p->aab = chained(twice, 2.0f * b - 1.0f + falling * ln);
    p->abb = chained(once, ln * (2.0f + b * ln));
    p->bb = chained(y, ln * ln);
    p->bbb = chained(y, ln * ln * ln);
}

/* `function` and `arguments` are the instruction's, as constants. Where a function of one argument
 * gives NaN, so does its slope. */
INLINE partials partials_of(mgpu_function function, int arguments, const mgpu_instruction *i, vec a,
                            vec b, vec y) {
    const vec zero = splat(0.0f);
    partials p = {{zero, zero, zero}, zero, zero, zero, zero, zero, zero, zero};
    for (int by = 0; by < arguments; by++)
        p.first[by] = function_slope(function, i, by, a, b, y);
    if (arguments == 1) {
        p.first[0] = choose(nan_lanes(y), y, p.first[0]);
        const curvature c = function_curvature(function, i, a, y, p.first[0]);
        p.aa = c.second, p.aaa = c.third;
    } else if (function == MGPU_FUNCTION_mul) {
        p.ab = splat(1.0f);
    } else if (function == MGPU_FUNCTION_prelu) {
        p.ab = choose(a > 0.0f, zero, splat(1.0f));
    } else if (function == MGPU_FUNCTION_div) {
        const vec r = p.first[0];
        p.ab = -r * r, p.abb = 2.0f * r * r * r;
        p.bb = -2.0f * y * p.ab, p.bbb = -3.0f * y * p.abb;
    } else if (function == MGPU_FUNCTION_pow) {
        add_power_partials(&p, a, b, y);
    }
    return p;
}

/* The same for any instruction. */
INLINE partials any_partials(const mgpu_instruction *i, vec a, vec b, vec y) {
    switch (i->function) {
#define MGPU_CASE(word, onnx, arguments)                                                           \
    case MGPU_FUNCTION_##word:                                                                     \
        return partials_of(MGPU_FUNCTION_##word, arguments, i, a, b, y);
        MGPU_FUNCTIONS(MGPU_CASE)
#undef MGPU_CASE
    default:
        return partials_of(MGPU_FUNCTION_ACTIVATION, 1, i, a, b, y);
    }
}

/* A tile step's choice among them: see MGPU_TILE_PARTIAL. */
INLINE vec partial_number(const partials *p, int number) {
    return number == 0                 ? p->first[0]
           : number == 1               ? p->first[1]
           : number == 2               ? p->first[2]
           : number == MGPU_BY_A_TWICE ? p->aa
           : number == MGPU_BY_A_AND_B ? p->ab
                                       : p->bb;
}

#endif
