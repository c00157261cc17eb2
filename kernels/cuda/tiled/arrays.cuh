// Between the tile and the caller's arrays, in their own type, layout and units.
#pragma once

#include "kernels/convert.h"
#include "kernels/cuda/tiled/tile.cuh"

namespace mgpu {

// The four elements that a thread moves together. Neighbouring threads' are neighbours in the
// array. A wide row-major array's are four neighbouring rows, which are one access to the tile.
struct QuadShape {
    int inners, outers, row_step, col_step;

    __device__ QuadShape(const mgpu_matrix &array, bool along_rows, int rows, int cols) {
        col_step = along_rows || mgpu_is_feature_major(&array) || cols == 1;
        row_step = col_step ? 0 : cols >= 16 ? 1 : rows / 4;
        inners = col_step ? rows : cols;
        outers = col_step ? (cols + 3) / 4 : rows / 4;
    }

    // Calls visit(row, col) with each quad's first element.
    template <class Visit>
    __device__ void for_each(Visit visit) const {
        for_each_pair(inners, outers, [&](int inner, int outer) {
            visit(col_step        ? inner
                  : row_step == 1 ? 4 * outer
                                  : outer,
                  col_step ? 4 * outer : inner);
        });
    }

    // At least 4 if all of the quad lies within these rows and columns, and else how much does.
    __device__ int inside(int row, int rows, int col, int cols) const {
        if (col_step)
            return row < rows ? cols - col : 0;
        return (rows - row + row_step - 1) >> (31 - __clz(row_step));
    }

    // Columns past a value's last are still within its group of places.
    __device__ void put(const RowTile &tile, float *to, const Vec4 &values) const {
        if (row_step == 1)
            return store_shared(to, values);
#pragma unroll
        for (int i = 0; i < 4; i++)
            to[i * (row_step + col_step * tile.layout.stride())] = values[i];
    }

    __device__ Vec4 get(const RowTile &tile, const float *from, int count) const {
        if (row_step == 1)
            return load_aligned(from);
        Vec4 values;
#pragma unroll
        for (int i = 0; i < 4; i++)
            values[i] = i < count ? from[i * (row_step + col_step * tile.layout.stride())] : 0.0f;
        return values;
    }
};

// As mgpu_transform_column does. Floats that need no standardising stay floats, since most GPUs are
// slow at doubles; the product has the same bits either way.
template <class Element>
__device__ Vec4 input_values(const mgpu_column_transform &how, int col, int col_step, int count,
                             const Element (&raw)[4]) {
    Vec4 values = {};
    if (!how.subtract) {
#pragma unroll
        for (int i = 0; i < 4; i++)
            values[i] = sizeof(Element) < sizeof(double)
                            ? __fmul_rn(raw[i], how.scale)
                            : static_cast<float>(mgpu_times(how.scale, raw[i]));
        return values;
    }
    const double *mean = how.subtract + col, *inverse = how.multiply + col;
#pragma unroll
    for (int i = 0; i < 4; i++, mean += col_step, inverse += col_step)
        if (i < count)
            values[i] =
                static_cast<float>(mgpu_times(mgpu_times(how.scale, raw[i]) - *mean, *inverse));
    return values;
}

// Rows past the last are zeros. With a list of rows, a thread takes four columns of one.
template <class Element>
__device__ void load_elements(const RowTile &tile, const mgpu_tile_step &step,
                              const mgpu_prediction &p) {
    const mgpu_matrix &m = p.inputs.source;
    const int64_t first = mgpu_counter_read(p.inputs.first) + tile.first_row;
    const int rows = static_cast<int>(smaller(tile.layout.rows, p.outputs.rows - tile.first_row));
    const int place = step.to, cols = step.cols, first_col = step.first;
    const QuadShape shape(m, p.inputs.index || tile.layout.abreast > 1, tile.layout.height(), cols);
    const int64_t apart = shape.row_step * m.row_stride + shape.col_step * m.col_stride;
    shape.for_each([&](int tile_row, int col) {
        const int row = tile_row & (tile.layout.rows - 1),
                  count = shape.inside(row, rows, col, cols);
        const int64_t source =
            p.inputs.index && count > 0 ? p.inputs.index[first + row] : first + row;
        const Element *from = row_of<const Element>(m, source) + (first_col + col) * m.col_stride;
        Element raw[4];
#pragma unroll
        for (int i = 0; i < 4; i++, from += apart)
            raw[i] = i < count ? *from : Element{};
        shape.put(tile, tile.at(place + col, tile_row),
                  input_values(p.in, first_col + col, shape.col_step, count, raw));
    });
}

__device__ inline int element_bytes(const mgpu_matrix &m) {
    return m.type == MGPU_F64 ? 8 : m.type == MGPU_F32 ? 4 : 1;
}

__device__ inline void prefetch_element(const mgpu_matrix &m, int64_t element, int lines_on = 0) {
    const char *at =
        static_cast<const char *>(m.data) + element * element_bytes(m) + 128 * lines_on;
    asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(at)));
}

// The same columns of the block's next tile, a line of 128 bytes a thread, so that its loads wait
// only for L2.
__device__ inline void prefetch_next_tile(const RowTile &tile, const mgpu_tile_step &step,
                                          const mgpu_prediction &p) {
    const mgpu_matrix &m = p.inputs.source;
    const int64_t next = tile.first_row + int64_t{gridDim.x} * tile.layout.rows;
    const bool by_columns = m.row_stride == 1;
    if (p.inputs.index || next + tile.layout.rows > p.outputs.rows ||
        (!by_columns && m.col_stride != 1))
        return;
    const int64_t start =
        (mgpu_counter_read(p.inputs.first) + next) * m.row_stride + step.first * m.col_stride;
    const int run = by_columns ? tile.layout.rows : step.cols,
              runs = by_columns ? step.cols : tile.layout.rows;
    for_each_pair((run * element_bytes(m) + 127) / 128, runs, [&](int line, int i) {
        prefetch_element(m, start + i * (by_columns ? m.col_stride : m.row_stride), line);
    });
}

__device__ inline void load_step(const RowTile &tile, const mgpu_tile_step &step,
                                 const mgpu_prediction &p) {
    if (p.inputs.source.type == MGPU_F64)
        load_elements<double>(tile, step, p);
    else if (p.inputs.source.type == MGPU_F32)
        load_elements<float>(tile, step, p);
    else
        load_elements<uint8_t>(tile, step, p);
    if (tile.member == 0)
        prefetch_next_tile(tile, step, p);
}

// From the rows of one of the members abreast, to `array` from `array_col` on.
template <class Element>
__device__ void store_elements(const RowTile &tile, const mgpu_tile_step &step, int first_row,
                               const mgpu_column_transform &how, const mgpu_matrix &array,
                               int64_t array_col) {
    const int rows = static_cast<int>(smaller(tile.layout.rows, array.rows - tile.first_row));
    Element *corner =
        row_of<Element>(array, tile.first_row) + (array_col + step.first) * array.col_stride;
    const int place = step.from[0], cols = step.cols, first_col = step.first;
    const bool adds = step.kind != MGPU_TILE_STORE_SPREAD;
    const QuadShape shape(array, false, tile.layout.rows, cols);
    const int64_t apart = shape.row_step * array.row_stride + shape.col_step * array.col_stride;
    shape.for_each([&](int row, int col) {
        const int count = shape.inside(row, rows, col, cols);
        const Vec4 values = shape.get(tile, tile.at(place + col, first_row + row), count);
        Element *to = corner + row * array.row_stride + col * array.col_stride;
        if (!how.multiply) {
#pragma unroll
            for (int i = 0; i < 4; i++, to += apart)
                if (i < count)
                    *to = values[i];
            return;
        }
        const double *deviation = how.multiply + first_col + col, *mean = how.add + first_col + col;
#pragma unroll
        for (int i = 0; i < 4;
             i++, to += apart, deviation += shape.col_step, mean += shape.col_step)
            if (i < count)
                *to =
                    static_cast<Element>(mgpu_times(values[i], *deviation) + (adds ? *mean : 0.0));
    });
}

__device__ inline void store_step(const RowTile &tile, const mgpu_tile_step &step,
                                  const mgpu_prediction &p) {
    const bool of_members = step.kind == MGPU_TILE_STORE_MEMBER;
    const mgpu_matrix &array = of_members                            ? p.members
                               : step.kind == MGPU_TILE_STORE_SPREAD ? p.spread
                                                                     : p.outputs;
#pragma unroll 1
    for (int i = 0; array.data && i < (of_members ? tile.layout.abreast : 1); i++) {
        const int64_t col = of_members ? (tile.member + i) * p.outputs.cols : 0;
        if (array.type == MGPU_F64)
            store_elements<double>(tile, step, i * tile.layout.rows, p.out, array, col);
        else
            store_elements<float>(tile, step, i * tile.layout.rows, p.out, array, col);
    }
}

} // namespace mgpu
