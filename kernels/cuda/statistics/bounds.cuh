// Widening a table of bounds, for any kernel with threads to spare. A thread keeps to one column,
// and writes only if it has found a new extreme, which soon becomes rare. So it needs no shared
// memory and no barrier.
#pragma once

#include "kernels/bound_values.h"
#include "kernels/cuda/common/launch.cuh"

namespace mgpu {

constexpr int BOUNDS_IN_FLIGHT = 8; // elements that a thread loads before it uses the first

inline unsigned blocks_for_bounds(const mgpu_widen_bounds_args &args, int threads, int64_t most) {
    return blocks_for(args.rows * args.x.source.cols, 2 * BOUNDS_IN_FLIGHT * threads, most);
}

__device__ inline void raise_key(uint64_t *kept, uint64_t key) {
    if (key > *static_cast<volatile uint64_t *>(kept))
        atomicMax(reinterpret_cast<unsigned long long *>(kept), key);
}

// In the elements' own arithmetic, since most GPUs are slow at doubles.
template <class Element, class Value>
__device__ mgpu_interval extremes_in(const mgpu_widen_bounds_args &args, int64_t col, int64_t row,
                                     int64_t step) {
    const mgpu_matrix &m = args.x.source;
    const int64_t first = mgpu_counter_read(args.x.first);
    const Element *column = static_cast<const Element *>(m.data) + col * m.col_stride;
    constexpr bool BYTES = sizeof(Element) == 1;
    Value low = BYTES ? 256.0f : INFINITY, high = -low;
    const auto take = [&](Value value) {
        if constexpr (!BYTES) // an infinity becomes NaN, which is never taken
            value = fma(value, Value{0}, value);
        low = min(low, value);
        high = max(high, value);
    };
    if (!args.x.index && !args.row_weights) {
        const Element *at = column + (first + row) * m.row_stride;
        const int64_t apart = step * m.row_stride;
#pragma unroll 1
        for (; row + (BOUNDS_IN_FLIGHT - 1) * step < args.rows; row += BOUNDS_IN_FLIGHT * step) {
            Element loaded[BOUNDS_IN_FLIGHT];
#pragma unroll
            for (int i = 0; i < BOUNDS_IN_FLIGHT; i++, at += apart)
                loaded[i] = *at;
#pragma unroll
            for (int i = 0; i < BOUNDS_IN_FLIGHT; i++)
                take(loaded[i]);
        }
    }
#pragma unroll 2
    for (; row < args.rows; row += step) {
        const Value value =
            column[(args.x.index ? args.x.index[first + row] : first + row) * m.row_stride];
        if (!args.row_weights || args.row_weights[row] != 0)
            take(value);
    }
    return {static_cast<double>(low), static_cast<double>(high)};
}

// The share of one of `threads` threads, which are whole warps. Neighbours read neighbours.
__device__ inline void widen_bounds(const mgpu_widen_bounds_args &args, unsigned thread,
                                    unsigned threads) {
    const mgpu_matrix &m = args.x.source;
    const unsigned cols = static_cast<unsigned>(m.cols);
    const unsigned shift = mgpu_is_feature_major(&m) ? 5 : 0; // a unit is a warp, or a thread
    const unsigned units = threads >> shift, groups = max(1u, units / cols);
#pragma unroll 1
    for (unsigned unit = thread >> shift; unit < groups * cols; unit += units) {
        const unsigned col = unit % cols, step = groups << shift;
        const unsigned row = (unit / cols << shift) + (thread & ((1u << shift) - 1));
        const mgpu_interval found =
            m.type == MGPU_F64   ? extremes_in<double, double>(args, col, row, step)
            : m.type == MGPU_F32 ? extremes_in<float, float>(args, col, row, step)
                                 : extremes_in<uint8_t, int>(args, col, row, step);
        if (found.low > found.high)
            continue;
        const double a = mgpu_bound_value(m.type, args.x.scale, found.low);
        const double b = mgpu_bound_value(m.type, args.x.scale, found.high);
        raise_key(args.table + col, mgpu_bound_key(-fmin(a, b)));
        raise_key(args.table + cols + col, mgpu_bound_key(fmax(a, b)));
    }
}

// The same for the end of a step.
__device__ inline void end_step_bounds(const mgpu_step_bounds &bounds, bool is_applied,
                                       unsigned thread, unsigned threads) {
    const int64_t keys = bounds.earlier ? 2 * bounds.last.x.source.cols : 0;
#pragma unroll 1
    for (int64_t i = thread; i < keys; i += threads) {
        if (is_applied)
            raise_key(bounds.last.table + i, bounds.earlier[i]);
        bounds.earlier[i] = 0;
    }
    if (is_applied && bounds.last.rows > 0)
        widen_bounds(bounds.last, thread, threads);
}

} // namespace mgpu
