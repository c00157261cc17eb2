// The second phase of a resident step: one warp takes one row from the first layer's partial sums
// to the loss and back, and writes down what the weight gradients need in the row's record.
#pragma once

#include "kernels/cuda/common/nonlinearity.cuh"
#include "kernels/cuda/resident/block.cuh"
#include "kernels/cuda/rows/scores_in_place.cuh"

namespace mgpu {

// Calls finish(col, vec4) for each vec4 of a[depth] m[depth, cols]. Where
// the vec4s are too few for the warp, groups of lanes share out the depth.
template <class Finish>
__device__ void row_times_matrix(const float *a, const float *m, int ld, int depth, int cols,
                                 Finish finish) {
    const int log_lanes = min(32 - __clz(cols / 4 - 1), 5), lanes = 1 << log_lanes;
    const int group = lane() >> log_lanes, groups = WARP >> log_lanes;
#pragma unroll 1
    for (int first = 0; first < cols; first += 4 * WARP) {
        const int col = first + 4 * (lane() & (lanes - 1));
        Vec4 sum = {};
        const float *row = m + group * ld + col, *end = a + (col < cols ? depth : 0);
#pragma unroll 1
        for (const float *x = a + group; x < end; x += groups, row += groups * ld) {
            const Vec4 from_m = load_aligned(row);
            const float from_a = *x;
#pragma unroll
            for (int i = 0; i < 4; i++)
                sum[i] = fmaf(from_a, from_m[i], sum[i]);
        }
#pragma unroll 1
        for (int distance = lanes; distance < WARP; distance *= 2) {
#pragma unroll
            for (int i = 0; i < 4; i++)
                sum[i] += __shfl_xor_sync(ALL_LANES, sum[i], distance);
        }
        if (group == 0 && col < cols)
            finish(col, sum);
    }
}

// A row in shared memory, a lane a column.
struct WarpRow {
    static constexpr int GROUP = WARP;
    float *values;
    int cols;

    template <class Visit>
    __device__ void each(Visit visit) const {
#pragma unroll 1
        for (int col = lane(); col < cols; col += WARP)
            visit(values[col], col);
    }
};

struct ResidentRow {
    const ResidentBlock &block;
    const int own_row;
    const int64_t step;
    const int row = own_row * block.layout.blocks + block.rank;
    float *const record = block.record(row);

    __device__ const ResidentLayer &layer(int i) const { return block.layout.layers[i]; }

    // Takes a vec4 of layer i's x w + bias. It waits in the place of its gradient, for the loss
    // or for an activation's slope.
    __device__ void finish(int i, int col, const Vec4 &z) const {
        store_shared(record + layer(i).gradient + col, z);
        if (i == block.last())
            return;
        const auto after = Nonlinearity(block.chain.hidden, step, i).of_own_member();
        store_shared(record + layer(i + 1).input + col, after.apply_basic(z, row, col));
    }

    __device__ void add_partial_sums() const {
        const ResidentLayout &layout = block.layout;
        const int cols = layer(0).cols, stride = layout.own_rows * cols;
#pragma unroll 1
        for (int col = 4 * lane(); col < cols; col += 4 * WARP) {
            const float *part = block.at(layout.partials_at + own_row * cols + col);
            Vec4 z = {};
#pragma unroll 1
            for (int from = 0; from < layout.blocks; from += 8) {
#pragma unroll
                for (int j = 0; j < 8; j++, part += stride)
                    z += load_aligned(part);
            }
            finish(0, col, z);
        }
        __syncwarp();
    }

    __device__ void forward(int i) const {
        float *x = record + layer(i).input;
        const int in = block.chain.layers[i].in;
        if (lane() == 0)
            x[in] = 1.0f;
        __syncwarp();
        row_times_matrix(x, block.at(layer(i).weights_at), layer(i).row_stride, in + 1,
                         layer(i).cols, [&](int col, const Vec4 &z) { finish(i, col, z); });
        __syncwarp();
    }

    __device__ RowScore score() const {
        const WarpRow z = {record + layer(block.last()).gradient,
                           block.chain.layers[block.last()].out};
        const mgpu_activation output = block.chain.output;
        if (output != MGPU_ACTIVATION_NONE)
            z.each([&](float &value, int col) {
                const Point p = point_at(output, block.chain.output_alpha, value);
                value = p.value;
                block.output_slopes(own_row)[col] = p.slope;
            });
        const float *target = block.target(own_row), scale = 1.0f / static_cast<float>(block.rows);
        const RowScore result =
            mgpu_score_takes_labels(block.train_batch.score)
                ? score_against_label(z, block.train_batch.score, __float_as_int(*target), scale)
                : score_against_values(z, block.train_batch, target, 1, scale);
        if (output != MGPU_ACTIVATION_NONE)
            z.each([&](float &value, int col) {
                value = weigh(value, block.output_slopes(own_row)[col]);
            });
        __syncwarp();
        return result;
    }

    // From the gradient at layer i, the gradient at the layer below: a lane for each of its units.
    __device__ void backward(int i) const {
        const auto before = Nonlinearity(block.chain.hidden, step, i - 1).of_own_member();
#pragma unroll 1
        for (int k = lane(); k < block.chain.layers[i].in; k += WARP) {
            const float *weights = block.at(layer(i).weights_at + k * layer(i).row_stride);
            float sum = 0.0f;
#pragma unroll 1
            for (int col = 0; col < layer(i).cols; col += 4) {
                const Vec4 w = load_aligned(weights + col);
                const Vec4 dz = load_aligned(record + layer(i).gradient + col);
#pragma unroll
                for (int j = 0; j < 4; j++)
                    sum = fmaf(w[j], dz[j], sum);
            }
            float &z = record[layer(i - 1).gradient + k];
            bool passes = record[layer(i).input + k] > 0.0f;
            if (before.f.activation != MGPU_ACTIVATION_RELU) {
                passes = !before.f.dropout || before.kept(row, k / 4 * 4) >> k % 4 & 1;
                if (before.f.activation != MGPU_ACTIVATION_NONE)
                    sum *= point_at(before.f.activation, before.f.alpha, z).slope;
            }
            z = before.pass(sum, passes);
        }
        __syncwarp();
    }

    __device__ void send_record() const {
#pragma unroll 1
        for (int at = 4 * lane(); at < block.layout.record_ld; at += 4 * WARP)
            block.store_in_all(record + at, load_aligned(record + at));
    }

    __device__ void run() const {
        add_partial_sums();
#pragma unroll 1
        for (int i = 1; i <= block.last(); i++)
            forward(i);
        const RowScore result = score();
        if (lane() == 0)
            *in_block(block.scores() + row,
                      block.layout.blocks - 1) = {result.loss, static_cast<float>(result.correct)};
#pragma unroll 1
        for (int i = block.last(); i > block.layout.lowest; i--)
            backward(i);
        send_record();
    }
};

} // namespace mgpu
