// A dense step in true fp32. A thread finds 8 columns of up to 8 rows in registers. For each term
// that is two loads from the tile, two of weights that its neighbours share, and 64 multiply-adds.
// Weights are loaded a few terms ahead, so they may come from L2 with no staging and no barrier.
#pragma once

#include "kernels/cuda/common/functions.cuh"
#include "kernels/cuda/tiled/tile.cuh"

namespace mgpu {

// Of one column. Eight rows are two vec4s, half a tile apart, so that a warp's accesses have no
// gaps.
template <int ROWS>
struct RowValues {
    float v[ROWS];

    __device__ static RowValues load(const float *from, int half) {
        if constexpr (ROWS == 2) {
            const float2 two = *reinterpret_cast<const float2 *>(from);
            return {{two.x, two.y}};
        } else {
            RowValues r;
#pragma unroll
            for (int i = 0; i < ROWS; i += 4) {
                const Vec4 q = load_aligned(from + i / 4 * half);
                r.v[i] = q[0], r.v[i + 1] = q[1], r.v[i + 2] = q[2], r.v[i + 3] = q[3];
            }
            return r;
        }
    }

    __device__ void store(float *to, int half) const {
        if constexpr (ROWS == 2) {
            store_shared(to, make_uint2(__float_as_uint(v[0]), __float_as_uint(v[1])));
        } else {
#pragma unroll
            for (int i = 0; i < ROWS; i += 4)
                store_shared(to + i / 4 * half, Vec4{{v[i], v[i + 1], v[i + 2], v[i + 3]}});
        }
    }
};

struct WeightRow {
    Vec4 halves[2];

    __device__ static WeightRow load(const float *from) {
        return {{load_aligned(from), load_aligned(from + 4)}};
    }
    __device__ float operator[](int col) const { return halves[col / 4][col % 4]; }
};

template <int ROWS>
struct DenseSums {
    // Fewer rows leave more registers, and need them: they take less time a term.
    static constexpr int AHEAD = ROWS == 8 ? 2 : ROWS == 4 ? 4 : 6;

    RowValues<ROWS> columns[MGPU_TILE_GROUP];
    int stride, half;

    // Sets each sum to f(sum, col, row).
    template <class F>
    __device__ void map(F f) {
#pragma unroll
        for (int at = 0; at < MGPU_TILE_GROUP * ROWS; at++)
            columns[at / ROWS].v[at % ROWS] =
                f(columns[at / ROWS].v[at % ROWS], at / ROWS, at % ROWS);
    }

    __device__ void add_term(const float *x, const WeightRow &w) {
        const RowValues<ROWS> a = RowValues<ROWS>::load(x, half);
        map([&](float sum, int col, int row) { return fmaf(a.v[row], w[col], sum); });
    }

    __device__ void add_product(const float *x, const float *w, int ld, int depth) {
        WeightRow next[AHEAD];
#pragma unroll
        for (int j = 0; j < AHEAD; j++, w += ld)
            next[j] = j < depth ? WeightRow::load(w) : WeightRow{};
#pragma unroll 1
        for (; depth >= AHEAD; depth -= AHEAD) {
#pragma unroll
            for (int j = 0; j < AHEAD; j++, x += stride, w += ld) {
                add_term(x, next[j]);
                if (j + AHEAD < depth)
                    next[j] = WeightRow::load(w);
            }
        }
#pragma unroll
        for (int j = 0; j < AHEAD - 1; j++)
            if (j < depth)
                add_term(x + j * stride, next[j]);
    }

    // Only the first `cols` columns of a value have been written.
    __device__ void add_columns(const float *from, int cols) {
#pragma unroll
        for (int col = 0; col < MGPU_TILE_GROUP; col++) {
            if (col >= cols)
                break;
            const RowValues<ROWS> other = RowValues<ROWS>::load(from + col * stride, half);
#pragma unroll
            for (int row = 0; row < ROWS; row++)
                columns[col].v[row] += other.v[row];
        }
    }
};

template <int ROWS>
__device__ void dense_rows(const RowTile &tile, const mgpu_tile_step &step) {
    const int height = tile.layout.height();
    for_each_pair(height / ROWS, (step.cols + MGPU_TILE_GROUP - 1) / MGPU_TILE_GROUP,
                  [&](int i, int group) {
                      const int row = i * (ROWS == 2 ? 2 : 4), col = MGPU_TILE_GROUP * group;
                      const float *weights = tile.weights(row) + col;
                      DenseSums<ROWS> sums = {{}, tile.layout.stride(), height / 2};
                      if (step.bias == MGPU_NO_PLACE) {
                          sums.add_columns(tile.at(step.to + col, row), MGPU_TILE_GROUP);
                      } else {
                          const WeightRow bias = WeightRow::load(weights + step.bias);
                          sums.map([&](float, int c, int) { return bias[c]; });
                      }
                      sums.add_product(tile.at(step.from[0], row), weights + step.kernel, step.ld,
                                       step.depth);
                      if (step.from[1] != MGPU_NO_PLACE)
                          sums.add_columns(tile.at(step.from[1] + col, row), step.cols - col);
                      if (step.activation == MGPU_ACTIVATION_RELU)
                          sums.map([](float z, int, int) { return relu(z); });
#pragma unroll
                      for (int c = 0; c < MGPU_TILE_GROUP; c++)
                          sums.columns[c].store(tile.at(step.to + col + c, row), sums.half);
                  });
}

// It applies ReLU, and leaves any other activation to the caller. A layer that is narrower than the
// block was made for takes fewer rows a thread, so that no thread is idle.
__device__ inline void dense_step(const RowTile &tile, const mgpu_tile_step &step) {
    const int pairs =
        tile.layout.height() / 2 * ((step.cols + MGPU_TILE_GROUP - 1) / MGPU_TILE_GROUP);
    const int threads = blockDim.x;
    if (pairs > 2 * threads && tile.layout.abreast == 1 && tile.layout.rows >= 64)
        dense_rows<8>(tile, step);
    else if (pairs > threads)
        dense_rows<4>(tile, step);
    else
        dense_rows<2>(tile, step);
}

} // namespace mgpu
