// Reductions, norms and softmax as nodes. A group of columns gets as many lanes of one warp as it
// has vec4s, so its sums need only shuffles, in an order that its width alone decides. It is read
// from memory once, and after that from the L1 cache.
#include "kernels/cuda/common/activations.cuh"
#include "kernels/cuda/common/vec4.cuh"

namespace mgpu {

#include "kernels/row_gradient.h"

constexpr int GROUP_THREADS = 256;

// A block is [lanes of a group, groups].
struct ColumnGroup {
    const mgpu_row_forward_args &f;
    int64_t row, number;
    int width; // 0 past the last group: such lanes only take part in the shuffles

    __device__ ColumnGroup(const mgpu_row_forward_args &args, int64_t groups_a_row) : f(args) {
        const int64_t place = static_cast<int64_t>(blockIdx.x) * blockDim.y + threadIdx.y;
        row = groups_a_row == 1 ? place : place / groups_a_row;
        number = place - row * groups_a_row;
        width = row < f.x.rows ? static_cast<int>(f.width) : 0;
    }

    // The group's own part of a matrix, as a row 0 of `cols` columns.
    __device__ mgpu_matrix in(const mgpu_matrix &m, int cols) const {
        const int64_t element = row * m.row_stride + number * cols;
        mgpu_matrix part = m;
        part.data = static_cast<char *>(m.data) + element * (m.type == MGPU_BF16 ? 2 : 4);
        part.cols = cols;
        return part;
    }

    template <class Visit>
    __device__ void for_each(Visit visit) const {
#pragma unroll 1
        for (int64_t col = 4 * threadIdx.x; col < width; col += 4 * blockDim.x)
            visit(col);
    }

    // Combines the elements of terms(col), and gives every lane the result.
    template <class Terms, class Combine>
    __device__ float reduce(float value, Terms terms, Combine combine) const {
        for_each([&](int64_t col) {
            const Vec4 q = terms(col);
#pragma unroll
            for (int i = 0; i < 4; i++)
                value = col + i < width ? combine(value, q[i]) : value;
        });
        for (int distance = blockDim.x / 2; distance > 0; distance /= 2)
            value = combine(value, __shfl_xor_sync(ALL_LANES, value, distance));
        return value;
    }

    template <class Terms>
    __device__ float sum(Terms terms) const {
        return reduce(0.0f, terms, [](float a, float b) { return __fadd_rn(a, b); });
    }

    // function(x, i) for the elements of x from `col` on.
    template <class Function>
    __device__ Vec4 of_x(int64_t col, Function function) const {
        Vec4 q = load_vec4(in(f.x, width), 0, col);
#pragma unroll
        for (int i = 0; i < 4; i++)
            q[i] = function(q[i], i);
        return q;
    }

    template <class Function>
    __device__ float sum_of_x(Function function) const {
        return sum(
            [&](int64_t col) { return of_x(col, [&](float x, int) { return function(x); }); });
    }

    __device__ float maximum() const {
        return reduce(
            -INFINITY, [&](int64_t col) { return load_vec4(in(f.x, width), 0, col); },
            [](float a, float b) { return isnan(a) || isnan(b) ? NAN : fmaxf(a, b); });
    }

    __device__ mgpu_row_statistics statistics() const {
        mgpu_row_statistics s = {0, 1};
        if (f.function == MGPU_ROW_MAX || f.function >= MGPU_ROW_SOFTMAX)
            s.shift = maximum();
        else if (f.function != MGPU_ROW_RMS_NORM)
            s.shift =
                sum_of_x([](float x) { return x; }) / (f.function == MGPU_ROW_SUM ? 1 : width);
        if (mgpu_row_normalizes(f.function)) {
            const float squares = sum_of_x([&](float x) { return (x - s.shift) * (x - s.shift); });
            s.scale = 1 / sqrtf(squares / width + f.epsilon);
        } else if (!mgpu_row_reduces(f.function)) {
            s.scale = 1 / sum_of_x([&](float x) { return exponential(x - s.shift); });
        }
        return s;
    }

    // Of gamma or beta.
    __device__ Vec4 vector(const float *values, int64_t col, float absent) const {
        return load_vec4(values + col, values ? vec4_length(col, width) : 0, 1, absent);
    }
};

__global__ void __launch_bounds__(GROUP_THREADS)
    row_forward_kernel(const __grid_constant__ mgpu_row_forward_args f, int64_t groups_a_row) {
    const ColumnGroup group(f, groups_a_row);
    const mgpu_row_statistics s = group.statistics();
    if (mgpu_row_reduces(f.function)) {
        if (threadIdx.x == 0 && group.width > 0)
            store_vec4(group.in(f.y, 1), 0, 0, {{s.shift}});
        return;
    }
    const bool is_log = f.function == MGPU_ROW_LOG_SOFTMAX;
    const float log_scale = is_log ? logf(s.scale) : 0.0f;
    group.for_each([&](int64_t col) {
        const Vec4 gamma = group.vector(f.gamma, col, 1), beta = group.vector(f.beta, col, 0);
        store_vec4(group.in(f.y, group.width), 0, col, group.of_x(col, [&](float x, int i) {
            return is_log ? x - s.shift + log_scale
                          : fmaf(normalized(f.function, s, x), gamma[i], beta[i]);
        }));
    });
}

__device__ inline void spread_gradient(const mgpu_row_backward_args &b, const ColumnGroup &group) {
    const bool is_max = b.forward.function == MGPU_ROW_MAX;
    const float most = is_max ? group.maximum() : 0.0f;
    float shares = b.forward.function == MGPU_ROW_MEAN ? group.width : 1;
    if (is_max)
        shares = group.sum_of_x([&](float x) { return x == most ? 1.0f : 0.0f; });
    group.for_each([&](int64_t col) {
        const float share = load_vec4(group.in(b.dy, 1), 0, 0)[0] / shares;
        const Vec4 q = is_max ? group.of_x(col, [&](float x, int) { return x == most ? share : 0; })
                              : Vec4{{share, share, share, share}};
        store_or_add(group.in(b.dx, group.width), 0, col, q, b.accumulate);
    });
}

__global__ void __launch_bounds__(GROUP_THREADS)
    row_backward_kernel(const __grid_constant__ mgpu_row_backward_args b, int64_t groups_a_row) {
    const mgpu_row_forward_args &f = b.forward;
    const ColumnGroup group(f, groups_a_row);
    if (mgpu_row_reduces(f.function))
        return spread_gradient(b, group);
    const mgpu_row_statistics s = group.statistics();
    const auto gradient = [&](int64_t col) {
        const Vec4 gamma = group.vector(b.by_gamma ? nullptr : f.gamma, col, 1);
        Vec4 g = load_vec4(group.in(b.dy, group.width), 0, col);
#pragma unroll
        for (int i = 0; i < 4; i++)
            g[i] *= gamma[i];
        return g;
    };
    const auto weighted = [&](int64_t col) {
        const Vec4 g = gradient(col);
        return group.of_x(col, [&](float x, int i) { return g[i] * normalized(f.function, s, x); });
    };
    mgpu_row_gradient_sums sums = {0, 0};
    if (!b.by_gamma)
        sums = {group.sum(gradient), group.sum(weighted)};
    group.for_each([&](int64_t col) {
        const Vec4 g = gradient(col);
        const Vec4 q = group.of_x(col, [&](float x, int i) {
            const float h = normalized(f.function, s, x);
            return b.by_gamma ? g[i] * h : row_gradient(&f, s, sums, g[i], h);
        });
        store_or_add(group.in(b.dx, group.width), 0, col, q, b.accumulate);
    });
}

template <class Args>
cudaError_t launch_groups(const mgpu_cuda *gpu, void (*kernel)(Args, int64_t),
                          const mgpu_row_forward_args &f, const Args &args) {
    unsigned lanes = 1;
    while (lanes < WARP && 4 * lanes < f.width)
        lanes *= 2;
    const dim3 block(lanes, GROUP_THREADS / lanes);
    const int64_t groups_a_row = f.x.cols / f.width;
    return launch(gpu, kernel, {blocks_for(f.x.rows * groups_a_row, block.y), block}, args,
                  groups_a_row);
}

} // namespace mgpu

cudaError_t mgpu_cuda_row_forward(const mgpu_cuda *gpu, const mgpu_row_forward_args *args) {
    return mgpu::launch_groups(gpu, mgpu::row_forward_kernel, *args, *args);
}

cudaError_t mgpu_cuda_row_backward(const mgpu_cuda *gpu, const mgpu_row_backward_args *args) {
    return mgpu::launch_groups(gpu, mgpu::row_backward_kernel, args->forward, *args);
}
