// Sums and maxima across threads and across blocks, always in a fixed order.
#pragma once

#include "kernels/cuda/common/vec4.cuh"

namespace mgpu {

// Combines a value over a group of threads, and gives each of them the result. The whole warp must
// call it; a group larger than a warp must be the block. `combine` must commute.
template <int GROUP, class Value, class Combine>
__device__ Value all_reduce(Value value, Combine combine) {
#pragma unroll
    for (int distance = smaller(GROUP, WARP) / 2; distance > 0; distance /= 2)
        value = combine(value, __shfl_xor_sync(ALL_LANES, value, distance));
    if constexpr (GROUP > WARP) {
        __shared__ Value of_warp[GROUP / WARP];
        if (lane() == 0)
            of_warp[warp()] = value;
        __syncthreads();
        value = of_warp[threadIdx.x % (GROUP / WARP)];
        __syncthreads();
        value = all_reduce<GROUP / WARP>(value, combine);
    }
    return value;
}

template <int GROUP, class Value>
__device__ Value all_sum(Value value) {
    return all_reduce<GROUP>(value, [](Value a, Value b) { return a + b; });
}

template <int GROUP>
__device__ float all_max(float value) {
    return all_reduce<GROUP>(value, [](float a, float b) { return fmaxf(a, b); });
}

template <int GROUP, class Value>
__device__ Value all_min(Value value) {
    return all_reduce<GROUP>(value, [](Value a, Value b) { return a < b ? a : b; });
}

constexpr int COPY_SUM_THREADS = 256;
constexpr int COPY_SUM_FLOATS = 4 * WARP; // a block

// Adds up the copies of an array that an earlier kernel's blocks wrote `stride` floats apart, and
// calls finish(at, sum) for each of this block's vec4s. Each warp adds every eighth copy.
template <class Finish>
__device__ void add_copies(const float *first, int copies, int64_t stride, int floats,
                           Finish finish) {
    constexpr int WARPS = COPY_SUM_THREADS / WARP;
    __shared__ Vec4 partial[WARPS][WARP];
    const int at = blockIdx.x * COPY_SUM_FLOATS + 4 * lane();
    Vec4 sum = {};
#pragma unroll 4
    for (int copy = warp(); at < floats && copy < copies; copy += WARPS)
        sum += load_aligned(first + copy * stride + at);
    partial[warp()][lane()] = sum;
    __syncthreads();
    if (warp() > 0 || at >= floats)
        return;
    for (int other = 1; other < WARPS; other++)
        sum += partial[other][lane()];
    finish(at, sum);
}

} // namespace mgpu
