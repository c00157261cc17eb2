/* The activations other than ReLU, which are too dear or too many to go in a GEMM's tile. */
#ifndef MGPU_KERNELS_CPU_COMMON_ACTIVATIONS_H
#define MGPU_KERNELS_CPU_COMMON_ACTIVATIONS_H

#include "kernels/cpu/common/functions.h"
#include "kernels/functions.h"

INLINE vec activation_value(mgpu_activation activation, float alpha, vec z) {
    switch (activation) {
    case MGPU_ACTIVATION_TANH:
        return hyperbolic_tangent(z);
    case MGPU_ACTIVATION_SIGMOID:
        return sigmoid(z);
    case MGPU_ACTIVATION_GELU:
        return z * normal_at(z).below;
    case MGPU_ACTIVATION_SILU:
        return z * sigmoid(z);
    case MGPU_ACTIVATION_LEAKY_RELU:
        return choose(z > 0.0f, z, alpha * z);
    default:
        return extended_activation_value(activation, alpha, z);
    }
}

/* `saved` is the activation's input or its value, as mgpu_gradient_needs_input() says. */
INLINE vec activation_slope(mgpu_activation activation, float alpha, vec saved) {
    switch (activation) {
    case MGPU_ACTIVATION_TANH:
        return multiply_add(-saved, saved, splat(1.0f));
    case MGPU_ACTIVATION_SIGMOID:
        return multiply_add(-saved, saved, saved);
    case MGPU_ACTIVATION_GELU: {
        const normal n = normal_at(saved);
        return multiply_add(saved, n.density, n.below);
    }
    case MGPU_ACTIVATION_SILU: {
        const vec s = sigmoid(saved);
        return multiply_add(saved * s, 1.0f - s, s);
    }
    case MGPU_ACTIVATION_LEAKY_RELU:
        return choose(saved > 0.0f, splat(1.0f), splat(alpha));
    default:
        return extended_activation_slope(activation, alpha, saved);
    }
}

#endif
