// Elementwise functions on all the channels of a value. A thread takes one element of each, so the
// function's derivatives are found once, and each channel is read and written once.
#include "kernels/cuda/common/with_function.cuh"

namespace mgpu {

constexpr int CHAIN_RULE_THREADS = 256;

struct element {
    int64_t row, col;
};

INLINE float read_channel(const mgpu_stack *s, element at, int channel) {
    return channel > 0 && s->apart == 0 ? 0.0f : *mgpu_stack_at(s, channel, at.row, at.col);
}

INLINE void write_channel(const mgpu_stack *s, element at, int channel, float v, bool adds) {
    float *to = mgpu_stack_at(s, channel, at.row, at.col);
    *to = adds ? *to + v : v;
}

#include "kernels/chain_rule.h"

// A pass has fewer than 2^32 elements in a channel.
__device__ inline element own_element(const mgpu_matrix &shape) {
    const unsigned at = blockIdx.x * CHAIN_RULE_THREADS + threadIdx.x, cols = shape.cols;
    return {at / cols, at % cols};
}

__global__ void __launch_bounds__(CHAIN_RULE_THREADS)
    chain_rule_kernel(const __grid_constant__ mgpu_chain_rule_args f) {
    const element at = own_element(f.y.first);
    if (at.row >= f.y.first.rows)
        return;
    if (f.row_weights && f.row_weights[at.row] == 0) {
#pragma unroll 1
        for (int channel = 0; channel < mgpu_channel_count(f.channels); channel++)
            write_channel(&f.y, at, channel, 0, false);
        return;
    }
    const by_argument x = read_arguments(&f, MGPU_MAX_ARGUMENTS, at, 0);
    const float y = function_value(static_cast<mgpu_function>(f.instruction.function),
                                   &f.instruction, x.of[0], x.of[1], x.of[2]);
    write_channel(&f.y, at, 0, y, false);
    const partials p = any_partials(&f.instruction, x.of[0], x.of[1], y);
    if (f.instruction.count == 1)
        forward_channels(&f, 1, &p, at);
    else
        forward_channels(&f, MGPU_MAX_ARGUMENTS, &p, at);
}

__global__ void __launch_bounds__(CHAIN_RULE_THREADS)
    chain_rule_backward_kernel(const __grid_constant__ mgpu_chain_rule_backward_args b) {
    const mgpu_chain_rule_args &f = b.forward;
    const element at = own_element(b.dy.first);
    if (at.row >= b.dy.first.rows)
        return;
    const by_argument x = read_arguments(&f, MGPU_MAX_ARGUMENTS, at, 0);
    const partials p = any_partials(&f.instruction, x.of[0], x.of[1], read_channel(&f.y, at, 0));
    if (b.is_reverse)
        reverse_channels(&b, MGPU_MAX_ARGUMENTS, &p, at);
    else if (f.instruction.count == 1)
        backward_channels(&b, 1, &p, at);
    else
        backward_channels(&b, MGPU_MAX_ARGUMENTS, &p, at);
}

inline Shape shape_over_channel(const mgpu_matrix &m) {
    return {blocks_for(m.rows * m.cols, CHAIN_RULE_THREADS), CHAIN_RULE_THREADS};
}

} // namespace mgpu

cudaError_t mgpu_cuda_chain_rule(const mgpu_cuda *gpu, const mgpu_chain_rule_args *args) {
    using namespace mgpu;
    return launch(gpu, chain_rule_kernel, shape_over_channel(args->y.first), *args);
}

cudaError_t mgpu_cuda_chain_rule_backward(const mgpu_cuda *gpu,
                                          const mgpu_chain_rule_backward_args *args) {
    using namespace mgpu;
    return launch(gpu, chain_rule_backward_kernel, shape_over_channel(args->dy.first), *args);
}
