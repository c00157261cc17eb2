// Expressions. Registers cannot be indexed by a variable, so a thread's slots are in shared memory,
// where no other thread touches them. An instruction is decoded once for four elements.
#include "kernels/cuda/common/with_function.cuh"
#include "kernels/cuda/elementwise/elementwise.cuh"

namespace mgpu {

// Slot i of neighbouring threads lies side by side, so there are no bank conflicts.
struct Slots {
    float *own;
    int stride;

    __device__ explicit Slots(int first) : stride(4 * blockDim.x * blockDim.y) {
        own = reinterpret_cast<float *>(shared_memory()) + first * stride +
              4 * (threadIdx.y * blockDim.x + threadIdx.x);
    }
    __device__ Vec4 operator[](int slot) const { return load_aligned(own + slot * stride); }
    __device__ void set(int slot, const Vec4 &q) const { store_shared(own + slot * stride, q); }
};

template <class Run>
__device__ void with_instruction(const mgpu_instruction &now, Run run) {
    if (now.function == MGPU_FUNCTION_ACTIVATION)
        run(std::integral_constant<mgpu_function, MGPU_FUNCTION_ACTIVATION>{});
    else
        with_function(now.function, run);
}

__device__ inline Vec4 load_operand(const mgpu_matrix &x, int64_t row, int64_t col) {
    if (x.col_stride != 0)
        return load_vec4(x, row, col);
    const float scalar = *row_of(x, 0);
    return {{scalar, scalar, scalar, scalar}};
}

__device__ inline Vec4 evaluate(const mgpu_expression &e, const mgpu_matrix *x, const Slots &slots,
                                int64_t row, int64_t col) {
#pragma unroll 1
    for (int i = 0; i < e.operands; i++)
        slots.set(i, load_operand(x[i], row, col));
    Vec4 y = {};
#pragma unroll 1
    for (int i = 0; i < e.length; i++) {
        const mgpu_instruction &now = e.code[i];
        const Vec4 a = slots[now.arguments[0]];
        with_instruction(now, [&](auto function) {
            const Vec4 b = slots[now.arguments[1]], c = slots[now.arguments[2]];
#pragma unroll
            for (int k = 0; k < 4; k++)
                y[k] = function_value(function.value, &now, a[k], b[k], c[k]);
        });
        slots.set(e.operands + i, y);
    }
    return y;
}

__global__ void __launch_bounds__(ELEMENTWISE_THREADS)
    map_kernel(const __grid_constant__ mgpu_map_args args) {
    const Slots slots(0);
    for_each_vec4(args.y, [&](int64_t row, int64_t col) {
        const bool is_hidden = args.row_weights && args.row_weights[row] == 0;
        store_vec4(args.y, row, col,
                   is_hidden ? Vec4{} : evaluate(args.expression, args.x, slots, row, col));
    });
}

// Adds to the gradient by one argument of the instruction whose result is slot `result`.
__device__ inline void pass_gradient(const mgpu_instruction &now, int by, int result,
                                     const Slots &slots, const Slots &gradients) {
    Vec4 slope = {};
    with_instruction(now, [&](auto function) {
        const Vec4 a = slots[now.arguments[0]], b = slots[now.arguments[1]], y = slots[result];
#pragma unroll
        for (int k = 0; k < 4; k++)
            slope[k] = function_slope(function.value, &now, by, a[k], b[k], y[k]);
    });
    const Vec4 dy = gradients[result];
    Vec4 sum = gradients[now.arguments[by]];
#pragma unroll
    for (int k = 0; k < 4; k++)
        sum[k] += chained(dy[k], slope[k]);
    gradients.set(now.arguments[by], sum);
}

__global__ void __launch_bounds__(ELEMENTWISE_THREADS)
    map_backward_kernel(const __grid_constant__ mgpu_map_backward_args args, uint32_t wanted) {
    const mgpu_expression &e = args.expression;
    const int last = mgpu_expression_slots(&e) - 1;
    const Slots slots(0), gradients(last + 1);
    for_each_vec4(args.dy, [&](int64_t row, int64_t col) {
        gradients.set(last, load_vec4(args.dy, row, col));
        evaluate(e, args.x, slots, row, col);
#pragma unroll 1
        for (int i = 0; i < last; i++)
            gradients.set(i, {});
#pragma unroll 1
        for (int i = e.length - 1; i >= 0; i--) {
#pragma unroll 1
            for (int by = 0; by < e.code[i].count; by++)
                if (wanted >> e.code[i].arguments[by] & 1)
                    pass_gradient(e.code[i], by, e.operands + i, slots, gradients);
        }
#pragma unroll 1
        for (int i = 0; i < e.operands; i++)
            if (args.dx[i].data)
                store_or_add(args.dx[i], row, col, gradients[i], args.accumulate >> i & 1);
    });
}

// A long expression gets smaller blocks, so that several still share a multiprocessor.
inline Shape shape_with_slots(const mgpu_cuda *gpu, const mgpu_matrix &over, int slots) {
    constexpr int MOST_BYTES = 32 * 1024;
    const int bytes_each = slots * sizeof(Vec4);
    int threads = ELEMENTWISE_THREADS;
    while (threads * bytes_each > MOST_BYTES)
        threads /= 2;
    Shape shape = shape_over(gpu, over, threads);
    shape.shared_bytes = threads * bytes_each;
    return shape;
}

} // namespace mgpu

cudaError_t mgpu_cuda_map(const mgpu_cuda *gpu, const mgpu_map_args *args) {
    using namespace mgpu;
    const int slots = mgpu_expression_slots(&args->expression);
    return launch(gpu, map_kernel, shape_with_slots(gpu, args->y, slots), *args);
}

cudaError_t mgpu_cuda_map_backward(const mgpu_cuda *gpu, const mgpu_map_backward_args *args) {
    using namespace mgpu;
    const int slots = 2 * mgpu_expression_slots(&args->expression);
    return launch(gpu, map_backward_kernel, shape_with_slots(gpu, args->dy, slots), *args,
                  mgpu_slots_with_gradients(args));
}
