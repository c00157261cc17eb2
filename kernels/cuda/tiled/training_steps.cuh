// The steps of training other than GEMMs: dropout, the loss, and the other nodes' gradients.
#pragma once

#include "kernels/cuda/common/nonlinearity.cuh"
#include "kernels/cuda/common/sources.cuh"
#include "kernels/cuda/rows/scores_in_place.cuh"
#include "kernels/cuda/tiled/steps.cuh"
#include "kernels/tile_training.h"

namespace mgpu {

// Of a row of the tile. It is 0 for a hidden row.
__device__ inline float weight_of_row(const RowTile &tile, const mgpu_train_batch &batch, int row) {
    return tile.first_row + row < batch.rows ? row_weight(batch.terms, tile.first_row + row) : 0.0f;
}

__device__ inline bool may_hide_rows(const RowTile &tile, const mgpu_train_batch &batch) {
    return batch.terms.row_weights || tile.first_row + tile.layout.rows > batch.rows;
}

__device__ inline void hide_step(const RowTile &tile, const mgpu_tile_step &node,
                                 const mgpu_train_batch &batch) {
    for_each_pair(tile.layout.rows, node.cols, [&](int row, int col) {
        if (weight_of_row(tile, batch, row) == 0.0f)
            *tile.at(node.to + col, row) = 0.0f;
    });
}

// One draw serves four columns of a row.
__device__ inline void dropout_step(const RowTile &tile, const mgpu_training_step &step,
                                    const mgpu_tile_gradients_args &args) {
    mgpu_nonlinearity f = step.after;
    f.seed = mgpu_member_seed(args.seed, blockIdx.y),
    f.first_row = args.batch.first_row + tile.first_row;
    const Nonlinearity after(f, mgpu_counter_read(args.step), f.layer);
    const int place = step.node.to, cols = step.node.cols;
    for_each_pair(tile.layout.rows, (cols + 3) / 4, [&](int row, int quad) {
        const uint32_t kept = after.kept(row, 4 * quad);
#pragma unroll
        for (int i = 0; i < 4; i++) {
            float *value = tile.at(place + 4 * quad + i, row);
            if (4 * quad + i < cols)
                *value = after.pass(*value, kept >> i & 1);
        }
    });
}

// ---- The loss ----

// As scores_in_place.cuh takes a row. A warp has 8 columns of 4 rows, which are on 32 banks.
struct TileRow {
    static constexpr int GROUP = 8;
    float *values;
    int stride, cols;

    template <class Visit>
    __device__ void each(Visit visit) const {
#pragma unroll 1
        for (int col = opaque(lane()) % GROUP; col < cols; col += GROUP)
            visit(values[col * stride], col);
    }
};

// A row of weight 0 gets a gradient of zeros, and a score of no use.
__device__ inline RowScore score_tile_row(const RowTile &tile, const mgpu_training_step &step,
                                          const mgpu_train_batch &batch, int number, float weight) {
    const TileRow row = {tile.at(step.dx, number), tile.layout.stride(), step.node.cols};
    if (step.dx != step.node.from[0])
        row.each([&](float &value, int col) { value = *tile.at(step.node.from[0] + col, number); });
    const bool counts = weight != 0.0f;
    const float scale = mgpu_train_batch_scale(&batch);
    RowScore score;
    if (mgpu_score_takes_labels(batch.score)) {
        const BatchRows targets(batch.targets);
        const int label =
            counts ? targets.label(targets.row(tile.first_row + number), row.cols) : -1;
        weight *= class_weight(batch.terms, label);
        score = score_against_label(row, batch.score, label, weight * scale);
        if (!counts)
            row.each([](float &value, int) { value = 0.0f; });
    } else {
        score =
            score_against_values(row, batch, counts ? tile.at(step.node.from[1], number) : nullptr,
                                 row.stride, weight * scale);
    }
    return {__fmul_rn(weight, score.loss), score.correct};
}

// Returns the totals of the warp's rows.
__device__ inline Totals loss_step(const RowTile &tile, const mgpu_training_step &step,
                                   const mgpu_train_batch &batch) {
    double loss = 0;
    int correct = 0, rows = 0;
#pragma unroll 1
    for (int row = threadIdx.x / TileRow::GROUP; row < tile.layout.rows;
         row += blockDim.x / TileRow::GROUP) {
        const float weight = weight_of_row(tile, batch, row);
        const RowScore score = score_tile_row(tile, step, batch, row, weight);
        if (weight != 0.0f)
            loss += score.loss, correct += score.correct, rows++;
    }
    // The lanes of a row all have its score. A tile fits in shared memory, so its warps have under
    // 2^12 rows each, and under 2^19 outputs.
    int counts = correct << 12 | rows;
    for (int distance = TileRow::GROUP; distance < WARP; distance *= 2) {
        loss += __shfl_xor_sync(ALL_LANES, loss, distance);
        counts += __shfl_xor_sync(ALL_LANES, counts, distance);
    }
    return {loss, static_cast<double>(counts >> 12), static_cast<double>(counts & 0xFFF)};
}

// ---- Backward ----

__device__ inline void undo_activation_step(const RowTile &tile, const mgpu_training_step &step) {
    const int saved_place = step.node.to, place = step.dy;
    const float alpha = step.after.alpha, scale = mgpu_saved_scale(&step.after);
    with_any_activation(step.after.activation, [&](auto activation) {
        tile.for_each_vec4(step.node.cols, [&](int row, int col) {
            const Vec4 saved = load_aligned(tile.at(saved_place + col, row));
            Vec4 dy = load_aligned(tile.at(place + col, row));
#pragma unroll
            for (int i = 0; i < 4; i++)
                dy[i] = activation.value == MGPU_ACTIVATION_RELU
                            ? (saved[i] > 0.0f ? dy[i] : 0.0f)
                            : dy[i] * activation_slope(activation.value, alpha, saved[i] * scale);
            store_shared(tile.at(place + col, row), dy);
        });
    });
}

__device__ inline void put_gradient(float *dx, float value, bool accumulates) {
    *dx = accumulates ? *dx + value : value;
}

// The function's value is found again, since an activation may have taken its places.
__device__ inline void function_gradient_step(const RowTile &tile, const mgpu_training_step &step) {
    const mgpu_tile_step &node = step.node;
    for_each_pair(tile.layout.rows, node.cols, [&](int row, int col) {
        float x[2], slope = 0;
#pragma unroll
        for (int j = 0; j < 2; j++) {
            const int at = node.from[j] + (node.operands[j] == MGPU_ONE_WEIGHT ? 0 : col);
            x[j] = node.operands[j] == MGPU_IN_TILE ? *tile.at(at, row) : tile.weights(0)[at];
        }
        with_function(node.function, [&](auto function) {
            const float y = function_value(function.value, nullptr, x[0], x[1], 0.0f);
            slope = function_slope(function.value, nullptr, step.argument, x[0], x[1], y);
        });
        put_gradient(tile.at(step.dx + col, row), chained(*tile.at(step.dy + col, row), slope),
                     step.accumulates);
    });
}

// One thread's group of columns of one row, on the way back.
struct GroupGradient {
    const mgpu_training_step &step;
    TileGroup group;
    const float *dy;
    float *dx;
    bool is_hidden;

    // Gives dx the value of f(x, col).
    template <class F>
    __device__ void put(F f) const {
#pragma unroll 1
        for (int col = 0; col < group.width; col++)
            put_gradient(dx + col * group.stride,
                         is_hidden ? 0.0f : f(group.x[col * group.stride], col), step.accumulates);
    }

    __device__ void spread(mgpu_row_function f, float most) const {
        float shares = f == MGPU_ROW_MEAN ? group.width : 1;
        if (f == MGPU_ROW_MAX)
            shares = group.fold(0, [&](float count, float x) { return count + (x == most); });
        const float share = *dy / shares;
        put([&](float x, int) { return f != MGPU_ROW_MAX || x == most ? share : 0.0f; });
    }

    __device__ void pass_back(mgpu_row_function f, mgpu_row_statistics s,
                              const float *gamma) const {
        const auto gradient = [&](int col) {
            return dy[col * group.stride] * (gamma ? gamma[col] : 1.0f);
        };
        mgpu_row_gradient_sums sums = {0, 0};
#pragma unroll 2
        for (int col = 0; col < group.width; col++) {
            sums.plain += gradient(col);
            sums.weighted += gradient(col) * normalized(f, s, group.x[col * group.stride]);
        }
        const mgpu_row_forward_args shape = {f, group.width};
        put([&](float x, int col) {
            return row_gradient(&shape, s, sums, gradient(col), normalized(f, s, x));
        });
    }
};

__device__ inline void row_gradient_step(const RowTile &tile, const mgpu_training_step &step,
                                         const mgpu_train_batch &batch) {
    const mgpu_tile_step &node = step.node;
    const auto f = static_cast<mgpu_row_function>(node.function);
    const int width = node.depth, dy_width = mgpu_row_reduces(f) ? 1 : width;
    for_each_pair(tile.layout.rows, node.cols / dy_width, [&](int row, int number) {
        const GroupGradient g = {
            step,
            {tile.at(node.from[0] + number * width, row), tile.layout.stride(), width},
            tile.at(step.dy + number * dy_width, row),
            tile.at(step.dx + number * width, row),
            weight_of_row(tile, batch, row) == 0.0f};
        const mgpu_row_statistics s = g.group.statistics(f, node.alpha);
        if (mgpu_row_reduces(f))
            g.spread(f, s.shift);
        else if (step.kind == MGPU_TRAINING_GAMMA_TERMS)
            g.put(
                [&](float x, int col) { return g.dy[col * g.group.stride] * normalized(f, s, x); });
        else
            g.pass_back(f, s,
                        node.kernel == MGPU_NO_PLACE ? nullptr : tile.weights(0) + node.kernel);
    });
}

__device__ inline void clear_step(const RowTile &tile, const mgpu_training_step &step) {
    tile.for_each_vec4(step.node.cols, [&](int row, int col) {
        store_shared(tile.at(step.dx + col, row), Vec4{});
    });
}

// Several columns may go to one place, so a thread takes all those of its row in order.
__device__ inline void scatter_step(const RowTile &tile, const mgpu_training_step &step) {
    const int32_t *places = tile.program.table + step.node.first;
    for_each_pair(tile.layout.rows, 1, [&](int row, int) {
#pragma unroll 1
        for (int col = 0; col < step.node.cols; col++)
            if (places[col] != MGPU_NO_PLACE)
                *tile.at(places[col], row) += *tile.at(step.dy + col, row);
    });
}

} // namespace mgpu
