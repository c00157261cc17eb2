// The steps that only a program for derivatives has.
#pragma once

#include "kernels/convert.h"
#include "kernels/cuda/tiled/steps.cuh"

namespace mgpu {

#include "kernels/function_partials.h"

__device__ inline void activation_slope_step(const RowTile &tile, const mgpu_tile_step &step) {
    with_any_activation(step.depth, [&](auto activation) {
        const mgpu_instruction now = {
            MGPU_FUNCTION_ACTIVATION, static_cast<uint8_t>(activation.value), 1, {}, step.alpha};
        tile.for_each_vec4(step.cols, [&](int row, int col) {
            const Vec4 a = load_aligned(tile.at(step.from[0] + col, row));
            Vec4 y = load_aligned(tile.at(step.from[2] + col, row));
#pragma unroll
            for (int i = 0; i < 4; i++)
                y[i] = partials_of(MGPU_FUNCTION_ACTIVATION, 1, &now, a[i], a[i], y[i]).first[0];
            store_shared(tile.at(step.to + col, row), y);
        });
    });
}

// The rarer partials take one element at a time, for the smaller code.
__device__ inline void partial_step(const RowTile &tile, const mgpu_tile_step &step) {
    if (step.function == MGPU_FUNCTION_ACTIVATION && step.first == 0)
        return activation_slope_step(tile, step);
    const mgpu_instruction now = {
        step.function, static_cast<uint8_t>(step.depth), 0, {}, step.alpha};
    for_each_pair(tile.layout.height(), step.cols, [&](int row, int col) {
        float x[MGPU_MAX_ARGUMENTS];
#pragma unroll
        for (int j = 0; j < MGPU_MAX_ARGUMENTS; j++)
            x[j] = *operand_at(tile, step, j, row, col);
        const partials p = any_partials(&now, x[0], x[1], x[2]);
        *tile.at(step.to + col, row) = partial_number(&p, step.first);
    });
}

__device__ inline void chain_step(const RowTile &tile, const mgpu_tile_step &step) {
    tile.for_each_vec4(step.cols, [&](int row, int col) {
        const Vec4 a = load_aligned(tile.at(step.from[0] + col, row)),
                   b = four_operands(tile, step, 1, row, col);
        Vec4 sum = four_operands(tile, step, 2, row, col);
#pragma unroll
        for (int i = 0; i < 4; i++)
            sum[i] += chained(a[i], b[i]);
        store_shared(tile.at(step.to + col, row), sum);
    });
}

// Neighbouring threads take what are neighbours in the array. Every member abreast gets what is
// loaded, with zeros past the last row.
__device__ inline void move_derivative_step(const RowTile &tile, const mgpu_tile_step &step,
                                            const mgpu_derivative_arrays &arrays) {
    const mgpu_matrix &m = arrays.of[step.function];
    const bool loads = step.kind == MGPU_TILE_LOAD_DERIVATIVE;
    const bool down = m.row_stride < step.ld * m.col_stride;
    const int rows = loads ? tile.layout.height() : tile.layout.rows;
    for_each_pair(down ? rows : step.cols, down ? step.cols : rows, [&](int inner, int outer) {
        const int own_row = down ? inner : outer, col = down ? outer : inner;
        const int64_t row = tile.first_row + (own_row & (tile.layout.rows - 1));
        const int64_t at = row * m.row_stride + (step.first + col * step.ld) * m.col_stride;
        const double unit = arrays.units[step.kernel + col] * arrays.units[step.bias];
        if (loads)
            *tile.at(step.to + col, own_row) =
                row < m.rows ? static_cast<float>(mgpu_element_read(m.data, m.type, at) * unit) : 0;
        else if (row < m.rows)
            mgpu_element_write(m.data, m.type, at, *tile.at(step.from[0] + col, own_row) * unit);
    });
}

} // namespace mgpu
