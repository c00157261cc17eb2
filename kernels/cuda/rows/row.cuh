// Kernels that reduce each row of a matrix. A group of threads takes a row: a few lanes of a warp
// for a short one, a whole block for a long one. Rows of up to 16,384 columns are read once and
// held in registers; longer ones are read again for each pass.
#pragma once

#include <cfloat>
#include <cmath>
#include <type_traits>

#include "kernels/cuda/common/reduce.cuh"

namespace mgpu {

// One thread's share of a row: VEC4S vec4s in registers, or, with 0, any number in memory.
template <int GROUP_, int VEC4S>
struct Row {
    static constexpr int GROUP = GROUP_;
    static constexpr int THREADS = larger(GROUP, 256), ROWS_PER_BLOCK = THREADS / GROUP;
    static constexpr int MAX_COLS = 4 * GROUP * VEC4S;
    using Column = std::conditional_t<VEC4S == 0, int64_t, int>;

    const int64_t index;
    const float *data;
    const Column cols; // 0 for a group beyond the last row, which still takes part in reductions
    Vec4 held[VEC4S > 0 ? VEC4S : 1];

    __device__ Row(const mgpu_matrix &m, int64_t row)
        : index(row), data(row_of(m, row)), cols(row < m.rows ? static_cast<Column>(m.cols) : 0) {
        if constexpr (VEC4S > 0) {
#pragma unroll
            for (int i = 0; i < VEC4S; i++)
                held[i] = load(column(i));
        }
    }

    __device__ bool exists() const {
        return cols > 0;
    }
    __device__ bool leads() const {
        return exists() && threadIdx.x % GROUP == 0;
    }
    __device__ static int column(int i) {
        return 4 * (threadIdx.x % GROUP + i * GROUP);
    }
    __device__ int length(Column col) const {
        return cols - col < 4 ? cols - col : 4;
    }

    // Columns beyond the row read as minus infinity, which no maximum or softmax notices.
    __device__ Vec4 load(Column col) const {
        return load_vec4(data + col, length(col), 1, -INFINITY);
    }

    // Calls visit(col, vec4) for this thread's vec4s, in rising order.
    template <class Visit>
    __device__ void each(Visit visit) const {
        if constexpr (VEC4S > 0) {
#pragma unroll
            for (int i = 0; i < VEC4S; i++)
                if (column(i) < cols)
                    visit(column(i), held[i]);
        } else {
#pragma unroll 1
            for (Column col = column(0); col < cols; col += 4 * GROUP)
                visit(col, load(col));
        }
    }

    // Calls store(col, vec4) with f(col, value) in the place of each value.
    template <class F, class Store>
    __device__ void map(F f, Store store) const {
        each([&](Column col, Vec4 q) {
#pragma unroll
            for (int i = 0; i < 4; i++)
                q[i] = f(col + i, q[i]);
            store(col, q);
        });
    }

    // Calls visit(row) for this group's rows. All the groups of a block take the same turns.
    template <class Visit>
    __device__ static void for_each(const mgpu_matrix &m, Visit visit) {
        const int64_t at_once = static_cast<int64_t>(gridDim.x) * ROWS_PER_BLOCK;
#pragma unroll 1
        for (int64_t first = static_cast<int64_t>(blockIdx.x) * ROWS_PER_BLOCK; first < m.rows;
             first += at_once)
            visit(Row(m, first + threadIdx.x / GROUP));
    }
};

template <class R>
struct RowKind {
    using Type = R;
};

template <class R, class... Longer, class Run>
cudaError_t with_first_fit(int64_t cols, Run run) {
    if constexpr (sizeof...(Longer) > 0) {
        if (cols > R::MAX_COLS)
            return with_first_fit<Longer...>(cols, run);
    }
    return run(RowKind<R>{});
}

// Calls run(kind) with the smallest kind of Row that holds `cols` columns.
template <class Run>
cudaError_t with_row_kind(int64_t cols, Run run) {
    return with_first_fit<Row<1, 1>, Row<4, 1>, Row<16, 1>, Row<32, 1>, Row<32, 4>, Row<256, 4>,
                          Row<512, 8>, Row<512, 0>>(cols, run);
}

// The two below take a thread's vec4s through add(), and then the whole group calls finish().

// The softmax's maximum and sum in one pass: the sum is rescaled whenever the maximum rises.
struct Softmax {
    float max = -FLT_MAX; // finite, so that minus infinity less it is not NaN
    float sum = 0.0f;
    float inverse_sum;

    __device__ void raise_max(float to) {
        sum = __fmul_rn(sum, expf(max - to));
        max = to;
    }
    __device__ void add(const Vec4 &q) {
        raise_max(fmaxf(fmaxf(max, fmaxf(q[0], q[1])), fmaxf(q[2], q[3])));
        sum += (expf(q[0] - max) + expf(q[1] - max)) + (expf(q[2] - max) + expf(q[3] - max));
    }
    template <int GROUP>
    __device__ void finish() {
        raise_max(all_max<GROUP>(max));
        sum = all_sum<GROUP>(sum);
        inverse_sum = 1.0f / sum;
    }
    __device__ float probability(float z) const { return __fmul_rn(expf(z - max), inverse_sum); }
};

template <class Column>
struct FirstMaximum {
    float value = -INFINITY;
    Column column = 0;

    __device__ void add(Column col, float z) {
        if (z > value) {
            value = z;
            column = col;
        }
    }
    __device__ void add(Column col, const Vec4 &q) {
#pragma unroll
        for (int i = 0; i < 4; i++)
            add(col + i, q[i]);
    }
    template <int GROUP>
    __device__ void finish() {
        // As unsigned, -1 is beyond every column.
        using Unsigned = std::make_unsigned_t<Column>;
        const float mine = value;
        value = all_max<GROUP>(mine);
        column = all_min<GROUP, Unsigned>(mine == value ? column : -1);
    }
};

} // namespace mgpu
