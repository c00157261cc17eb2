// Writing a weight gradient, whole or in splits.
//
// The gradient is treated as [in + 1, out], with the bias gradient as its last row. When a batch is
// tall and the gradient small, the batch's rows are split among blocks. Each split writes its own
// copy of the gradient to scratch memory, and a second kernel adds the copies in a fixed order.
// The z of both grids is the member of an ensemble.
#pragma once

#include "kernels/cuda/common/vec4.cuh"

namespace mgpu {

using WeightGradientArgs = mgpu_dense_backward_weights_args;

// Fewer rows than this do not pay for a copy of the gradient.
constexpr int MIN_SPLIT_ROWS = 256;

// As many as fill the GPU with two blocks a multiprocessor.
inline int64_t splits_for(const mgpu_cuda *gpu, int64_t rows, int64_t tiles) {
    return larger(1, smaller(rows / MIN_SPLIT_ROWS, 2 * gpu->multiprocessors / larger(tiles, 1)));
}

__host__ __device__ inline int64_t split_ld(int64_t out) {
    return (out + 3) / 4 * 4;
}

// `copy` counts the splits of one member after another.
__device__ inline float *split_row(const WeightGradientArgs &args, int copy, int64_t row) {
    return static_cast<float *>(args.scratch) +
           (copy * (args.dw.rows + 1) + row) * split_ld(args.dw.cols);
}

__device__ inline void write_final(const WeightGradientArgs &args, int64_t row, int64_t col,
                                   Vec4 q) {
    const bool bias = row == args.dw.rows;
    const int64_t stride = bias ? 1 : args.dw.col_stride;
    float *to = (bias ? args.dbias : row_of(args.dw, row)) + blockIdx.z * args.members.weights +
                col * stride;
    const int length = vec4_length(col, args.dw.cols);
    if (args.accumulate)
        q += load_vec4(to, length, stride);
    store_vec4(to, length, q, stride);
    if (args.finite_check.flag && !is_within(q, args.finite_check.limit, length))
        atomicOr(args.finite_check.flag, 1);
}

// For a kernel whose grid has a row of blocks for each split.
__device__ inline void write_gradient(const WeightGradientArgs &args, int64_t row, int64_t col,
                                      const Vec4 &q) {
    if (gridDim.y > 1)
        store_aligned(split_row(args, blockIdx.z * gridDim.y + blockIdx.y, row) + col, q);
    else
        write_final(args, row, col, q);
}

} // namespace mgpu
