// Calls run(constant), so that a loop inside `run` has no choice left to make.
#pragma once

#include "kernels/cuda/common/activations.cuh"

namespace mgpu {

#include "kernels/function_values.h"

// An activation is no function of this list.
template <class Run>
__device__ void with_function(int function, Run run) {
    switch (function) {
#define CASE(word, onnx, operands)                                                                 \
    case MGPU_FUNCTION_##word:                                                                     \
        return run(std::integral_constant<mgpu_function, MGPU_FUNCTION_##word>{});
        MGPU_FUNCTIONS(CASE)
#undef CASE
    }
}

// For any activation but none.
template <int FIRST = MGPU_ACTIVATION_RELU, class Run>
__device__ void with_any_activation(int activation, Run run) {
    if (activation == FIRST)
        run(std::integral_constant<mgpu_activation, static_cast<mgpu_activation>(FIRST)>{});
    else if constexpr (FIRST < MGPU_ACTIVATION_MISH)
        with_any_activation<FIRST + 1>(activation, run);
}

} // namespace mgpu
