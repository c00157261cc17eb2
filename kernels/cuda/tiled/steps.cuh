// The steps other than GEMMs, which stay within the tile.
#pragma once

#include "kernels/cuda/common/with_function.cuh"
#include "kernels/cuda/tiled/tile.cuh"
#include "kernels/ensemble.h"

namespace mgpu {

#include "kernels/row_gradient.h"

__device__ inline Vec4 four_of(float value) {
    return {{value, value, value, value}};
}

// In place.
__device__ inline void activate_step(const RowTile &tile, const mgpu_tile_step &step) {
    const int place = step.to;
    const float alpha = step.alpha;
    with_any_activation(step.activation, [&](auto activation) {
        tile.for_each_vec4(step.cols, [&](int row, int col) {
            Vec4 q = load_aligned(tile.at(place + col, row));
#pragma unroll
            for (int i = 0; i < 4; i++)
                q[i] = activation.value == MGPU_ACTIVATION_RELU
                           ? relu(q[i])
                           : activation_value(activation.value, alpha, q[i]);
            store_shared(tile.at(place + col, row), q);
        });
    });
}

__device__ inline const float *operand_at(const RowTile &tile, const mgpu_tile_step &step, int j,
                                          int row, int col) {
    const int at = step.from[j] + (step.operands[j] == MGPU_ONE_WEIGHT ? 0 : col);
    return step.operands[j] == MGPU_IN_TILE ? tile.at(at, row) : tile.weights(row) + at;
}

// The same for four rows. Each branch knows which memory it reads.
__device__ inline Vec4 four_operands(const RowTile &tile, const mgpu_tile_step &step, int j,
                                     int row, int col) {
    return step.operands[j] == MGPU_IN_TILE ? load_aligned(operand_at(tile, step, j, row, col))
                                            : four_of(*operand_at(tile, step, j, row, col));
}

__device__ inline void function_step(const RowTile &tile, const mgpu_tile_step &step) {
    tile.for_each_vec4(step.cols, [&](int row, int col) {
        Vec4 x[MGPU_MAX_ARGUMENTS], y = {};
#pragma unroll
        for (int j = 0; j < MGPU_MAX_ARGUMENTS; j++)
            x[j] = four_operands(tile, step, j, row, col);
        with_function(step.function, [&](auto function) {
#pragma unroll
            for (int i = 0; i < 4; i++)
                y[i] = function_value(function.value, nullptr, x[0][i], x[1][i], x[2][i]);
        });
        store_shared(tile.at(step.to + col, row), y);
    });
}

__device__ inline void gather_step(const RowTile &tile, const mgpu_tile_step &step) {
    const int32_t *entries = tile.program.table + step.first;
    tile.for_each_vec4(step.cols, [&](int row, int col) {
        const int32_t entry = entries[col];
        store_shared(tile.at(step.to + col, row), entry >= 0 ? load_aligned(tile.at(entry, row))
                                                             : four_of(tile.weights(row)[~entry]));
    });
}

// One thread's group of columns of one row.
struct TileGroup {
    const float *x;
    int stride, width;

    template <class Combine>
    __device__ float fold(float value, Combine combine) const {
#pragma unroll 4
        for (int col = 0; col < width; col++)
            value = combine(value, x[col * stride]);
        return value;
    }

    __device__ mgpu_row_statistics statistics(mgpu_row_function f, float epsilon) const {
        mgpu_row_statistics s = {0, 1};
        if (f == MGPU_ROW_MAX || f >= MGPU_ROW_SOFTMAX)
            s.shift = fold(-INFINITY,
                           [](float most, float v) { return v > most || isnan(v) ? v : most; });
        else if (f != MGPU_ROW_RMS_NORM)
            s.shift = fold(0, [](float sum, float v) { return sum + v; }) /
                      (f == MGPU_ROW_SUM ? 1 : width);
        if (mgpu_row_normalizes(f))
            s.scale =
                1 / sqrtf(fold(0, [&](float sum,
                                      float v) { return fmaf(v - s.shift, v - s.shift, sum); }) /
                              width +
                          epsilon);
        else if (!mgpu_row_reduces(f))
            s.scale =
                1 / fold(0, [&](float sum, float v) { return sum + exponential(v - s.shift); });
        return s;
    }
};

__device__ inline void row_step(const RowTile &tile, const mgpu_tile_step &step) {
    const auto f = static_cast<mgpu_row_function>(step.function);
    const int width = step.depth, stride = tile.layout.stride();
    for_each_pair(
        tile.layout.height(), mgpu_row_reduces(f) ? step.cols : step.cols / width,
        [&](int row, int number) {
            const TileGroup group = {tile.at(step.from[0] + number * width, row), stride, width};
            const mgpu_row_statistics s = group.statistics(f, step.alpha);
            if (mgpu_row_reduces(f)) {
                *tile.at(step.to + number, row) = s.shift;
                return;
            }
            const float *gamma =
                step.kernel == MGPU_NO_PLACE ? nullptr : tile.weights(row) + step.kernel;
            const float *beta =
                step.bias == MGPU_NO_PLACE ? nullptr : tile.weights(row) + step.bias;
            const float log_scale = logf(s.scale);
            float *y = tile.at(step.to + number * width, row);
#pragma unroll 2
            for (int col = 0; col < width; col++) {
                const float x = group.x[col * stride];
                y[col * stride] = f == MGPU_ROW_LOG_SOFTMAX
                                      ? x - s.shift + log_scale
                                      : fmaf(normalized(f, s, x), gamma ? gamma[col] : 1.0f,
                                             beta ? beta[col] : 0.0f);
            }
        });
}

// The sums are in the rows of the first member abreast.
__device__ inline void combine_step(const RowTile &tile, const mgpu_tile_step &step) {
    for_each_pair(tile.layout.rows, step.cols, [&](int row, int col) {
        float *mean = tile.at(step.to + col, row), *spread = tile.at(step.from[1] + col, row);
        mgpu_member_sums sums = {0, 0};
        if (tile.member > 0)
            sums = {*mean, *spread};
#pragma unroll 1
        for (int i = 0; i < tile.layout.abreast; i++)
            sums = mgpu_add_member(sums, *tile.at(step.from[0] + col, i * tile.layout.rows + row),
                                   tile.member + i, tile.program.members);
        *mean = sums.mean, *spread = sums.spread;
    });
}

} // namespace mgpu
