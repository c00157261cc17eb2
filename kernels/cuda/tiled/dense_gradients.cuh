// A dense step's two backward GEMMs in true fp32, and the sums down the tile's rows.
#pragma once

#include "kernels/cuda/common/reduce.cuh"
#include "kernels/cuda/tiled/dense.cuh"
#include "kernels/tile_training.h"

namespace mgpu {

// The block's own copy of the flat gradients, in global memory. One thread adds to an element, a
// tile after another, so it needs no atomics.
struct BlockGradients {
    float *flat;
    bool has_sums; // of earlier tiles

    __device__ void add(int at, float sum) const { flat[at] = has_sums ? flat[at] + sum : sum; }
};

// ---- By the parameters ----

__device__ inline float column_sum(const RowTile &tile, int place) {
    Vec4 sum = {};
#pragma unroll 4
    for (int row = 0; row < tile.layout.rows; row += 4)
        sum += load_aligned(tile.at(place, row));
    return (sum[0] + sum[1]) + (sum[2] + sum[3]);
}

// The last warps take it, since a narrow layer's GEMMs leave them idle.
__device__ inline void column_sums_step(const RowTile &tile, const mgpu_training_step &step,
                                        const BlockGradients &gradients) {
#pragma unroll 1
    for (int col = blockDim.x - 1 - threadIdx.x; col < step.node.cols; col += blockDim.x)
        gradients.add(step.node.bias + col, column_sum(tile, step.dy + col));
}

__device__ inline void total_step(const RowTile &tile, const mgpu_training_step &step,
                                  const BlockGradients &gradients) {
    if (warp() > 0)
        return;
    float sum = 0;
#pragma unroll 1
    for (int col = lane(); col < step.node.cols; col += WARP)
        sum += column_sum(tile, step.dy + col);
    sum = all_sum<WARP>(sum);
    if (lane() == 0)
        gradients.add(step.node.bias, sum);
}

// A warp's part of x^T dy. Its lanes are 4 inputs by 8 outputs, and each has DOWN by ACROSS sums,
// that far apart. So 8 neighbours read 8 neighbouring columns of dy, which are on different banks,
// and write one sector. Both factors lie along the rows, so a load brings four terms.
template <int DOWN, int ACROSS>
struct WeightPatch {
    static constexpr int INPUTS = 4 * DOWN, OUTPUTS = 8 * ACROSS;
    int input, output; // this lane's first
    float sums[DOWN][ACROSS] = {};

    __device__ static int across(const mgpu_tile_step &node) {
        return (node.cols + OUTPUTS - 1) / OUTPUTS;
    }
    __device__ static int count(const mgpu_tile_step &node) {
        return (node.depth + INPUTS - 1) / INPUTS * across(node);
    }

    // Past the layer's edge it repeats the last column, and write() drops those sums.
    __device__ void add(const RowTile &tile, const mgpu_training_step &step) {
        const float *x[DOWN], *dy[ACROSS];
#pragma unroll
        for (int i = 0; i < DOWN; i++)
            x[i] = tile.at(step.node.from[0] + min(input + 4 * i, step.node.depth - 1), 0);
#pragma unroll
        for (int j = 0; j < ACROSS; j++)
            dy[j] = tile.at(step.dy + min(output + 8 * j, step.node.cols - 1), 0);
        constexpr int ROWS_A_TURN = DOWN == 8 ? 4 : DOWN == 4 ? 8 : 16;
#pragma unroll 1
        for (int first = 0; first < tile.layout.rows; first += ROWS_A_TURN) {
#pragma unroll
            for (int row = 0; row < ROWS_A_TURN; row += 4)
                add_four_rows(x, dy, first + row);
        }
    }

    __device__ void add_four_rows(const float *(&x)[DOWN], const float *(&dy)[ACROSS], int row) {
        Vec4 b[ACROSS];
#pragma unroll
        for (int j = 0; j < ACROSS; j++)
            b[j] = load_aligned(dy[j] + row);
#pragma unroll
        for (int i = 0; i < DOWN; i++) {
            const Vec4 a = load_aligned(x[i] + row);
#pragma unroll
            for (int at = 0; at < 4 * ACROSS; at++)
                sums[i][at % ACROSS] =
                    fmaf(a[at / ACROSS], b[at % ACROSS][at / ACROSS], sums[i][at % ACROSS]);
        }
    }

    // Calls visit(sum, its place among the gradients) for those within the layer.
    template <class Visit>
    __device__ void each(const mgpu_tile_step &node, float *flat, Visit visit) {
        const int inputs = node.depth - input, outputs = node.cols - output, ld = node.ld;
        float *to = flat + node.kernel + input * ld + output;
#pragma unroll
        for (int i = 0; i < DOWN; i++, to += 4 * ld) {
#pragma unroll
            for (int j = 0; j < ACROSS; j++)
                if (4 * i < inputs && 8 * j < outputs)
                    visit(sums[i][j], to[8 * j]);
        }
    }

    // All the loads come before any store, so that they wait for L2 together.
    __device__ void write(const mgpu_tile_step &node, const BlockGradients &gradients) {
        if (gradients.has_sums)
            each(node, gradients.flat, [](float &sum, float earlier) { sum += earlier; });
        each(node, gradients.flat, [](float sum, float &to) { to = sum; });
    }
};

template <class Patch>
__device__ void add_patches(const RowTile &tile, const mgpu_training_step &step,
                            const BlockGradients &gradients) {
    const int own = opaque(lane()), across = Patch::across(step.node),
              count = Patch::count(step.node);
#pragma unroll 1
    for (int p = warp(); p < count; p += blockDim.x / WARP) {
        Patch patch = {p / across * Patch::INPUTS + own / 8, p % across * Patch::OUTPUTS + own % 8};
        patch.add(tile, step);
        patch.write(step.node, gradients);
    }
}

// The largest patches that are mostly full, and give every warp work.
__device__ inline void weight_gradient_step(const RowTile &tile, const mgpu_training_step &step,
                                            const BlockGradients &gradients) {
    const mgpu_tile_step &node = step.node;
    const int warps = blockDim.x / WARP;
    if (node.cols <= 8 || node.depth <= 8)
        add_patches<WeightPatch<2, 1>>(tile, step, gradients);
    else if (node.cols <= 16 || WeightPatch<4, 4>::count(node) < warps)
        add_patches<WeightPatch<4, 2>>(tile, step, gradients);
    else if ((node.depth - 1) % 32 < 16 || WeightPatch<8, 4>::count(node) < warps)
        add_patches<WeightPatch<4, 4>>(tile, step, gradients);
    else
        add_patches<WeightPatch<8, 4>>(tile, step, gradients);
}

// ---- By the inputs ----

// dy w^T for 4 inputs of ROWS rows. The kernel lies along the outputs, so a load brings four terms'
// weights. They are loaded a turn ahead, as they may come from L2.
template <int ROWS>
struct InputGradient {
    struct Weights {
        Vec4 of_input[4];
    };

    RowValues<ROWS> inputs[4];
    int stride, half;

    __device__ void add_term(const float *dy, const Weights &w, int term) {
        const RowValues<ROWS> a = RowValues<ROWS>::load(dy + term * stride, half);
#pragma unroll
        for (int at = 0; at < 4 * ROWS; at++)
            inputs[at / ROWS].v[at % ROWS] =
                fmaf(a.v[at % ROWS], w.of_input[at / ROWS][term], inputs[at / ROWS].v[at % ROWS]);
    }

    // `w` has `count` rows; the last stands for any more.
    __device__ void add_product(const float *dy, const float *w, int ld, int count, int terms) {
        const auto load = [&](int first) {
            Weights four;
#pragma unroll
            for (int i = 0; i < 4; i++)
                four.of_input[i] = load_aligned(w + min(i, count - 1) * ld + first);
            return four;
        };
        Weights now = load(0);
        int first = 0;
#pragma unroll 1
        for (; first + 8 <= terms; first += 8, dy += 8 * stride) {
            const Weights next = load(first + 4);
#pragma unroll
            for (int term = 0; term < 4; term++)
                add_term(dy, now, term);
            now = load(min(first + 8, ld - 4));
#pragma unroll
            for (int term = 0; term < 4; term++)
                add_term(dy + 4 * stride, next, term);
        }
#pragma unroll 1
        for (; first < terms; first += 4, dy += 4 * stride) {
            now = load(first);
#pragma unroll
            for (int term = 0; term < 4; term++)
                if (first + term < terms)
                    add_term(dy, now, term);
        }
    }
};

template <int ROWS>
__device__ void input_gradient_rows(const RowTile &tile, const mgpu_training_step &step) {
    const mgpu_tile_step &node = step.node;
    const int height = tile.layout.rows;
    const bool accumulates = step.accumulates, undoes = node.activation == MGPU_ACTIVATION_RELU;
    for_each_pair(height / ROWS, (node.depth + 3) / 4, [&](int i, int group) {
        const int row = 4 * i, input = 4 * group, count = node.depth - input;
        InputGradient<ROWS> dx = {{}, tile.layout.stride(), height / 2};
        dx.add_product(tile.at(step.dy, row), tile.weights(0) + node.kernel + input * node.ld,
                       node.ld, count, node.cols);
        float *to = tile.at(step.dx + input, row);
        const float *x = tile.at(node.from[0] + input, row);
#pragma unroll
        for (int c = 0; c < 4; c++, to += dx.stride, x += dx.stride) {
            if (c >= count)
                break;
            RowValues<ROWS> &sum = dx.inputs[c];
            if (accumulates) {
                const RowValues<ROWS> earlier = RowValues<ROWS>::load(to, dx.half);
#pragma unroll
                for (int r = 0; r < ROWS; r++)
                    sum.v[r] += earlier.v[r];
            }
            if (undoes) {
                const RowValues<ROWS> saved = RowValues<ROWS>::load(x, dx.half);
#pragma unroll
                for (int r = 0; r < ROWS; r++)
                    sum.v[r] = saved.v[r] > 0.0f ? sum.v[r] : 0.0f;
            }
            sum.store(to, dx.half);
        }
    });
}

// Eight neighbouring threads must share their weights, or those would be on one bank.
__device__ inline void input_gradient_step(const RowTile &tile, const mgpu_training_step &step) {
    const int quads = tile.layout.rows / 4 * ((step.node.depth + 3) / 4);
    if (quads > static_cast<int>(blockDim.x) && tile.layout.rows >= 64)
        input_gradient_rows<8>(tile, step);
    else
        input_gradient_rows<4>(tile, step);
}

} // namespace mgpu
