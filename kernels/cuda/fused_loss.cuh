// The losses of scores.cuh for rows that are spread over a warp as Sums: four lanes share a row,
// and each lane has two rows. The outputs turn into their gradient in place.
#pragma once

#include "kernels/cuda/fused_block.cuh"
#include "kernels/cuda/scores.cuh"

namespace mgpu {

// One of a lane's two rows.
template <int W, int HALF>
struct SpreadRow {
    Sums<W> &z;
    const int cols;

    // Calls visit(value, col) for the lane's values within the row, in rising order.
    template <class Visit>
    __device__ void each(Visit visit) const {
#pragma unroll
        for (int n = 0; n < W / 8; n++) {
            if (8 * n < cols) {
#pragma unroll
                for (int i = 2 * HALF; i < 2 * HALF + 2; i++)
                    if (z.col(n, i) < cols)
                        visit(z.values[n][i], z.col(n, i));
            }
        }
    }

    __device__ RowScore against_values(const float *values, int64_t stride, float scale) const {
        float squares = 0.0f;
        each([&](float &value, int col) {
            const float e = values ? value - values[col * stride] : 0.0f;
            squares = fmaf(e, e, squares);
            value = 2.0f * scale / cols * e;
        });
        return {all_sum<4>(squares) / cols, false};
    }

    __device__ RowScore against_label(mgpu_row_score score, int label, float scale) const {
        FirstMaximum<int> maximum;
        float label_logit = 0.0f, sum = 0.0f;
        each([&](float &value, int col) {
            maximum.add(col, value);
            label_logit = col == label ? value : label_logit;
        });
        const float max = fmaxf(all_max<4>(maximum.value), -FLT_MAX);
        maximum.finish<4>();
        each([&](float &value, int) { sum += value = expf(value - max); });
        sum = all_sum<4>(sum);

        const float inverse_sum = 1.0f / sum;
        float squares = 0.0f, dot = 0.0f;
        each([&](float &value, int col) {
            value = __fmul_rn(value, inverse_sum);
            const float e = value - (col == label ? 1.0f : 0.0f);
            squares = fmaf(e, e, squares);
            dot = fmaf(value, e, dot);
        });
        const bool entropy = score == MGPU_SCORE_CROSS_ENTROPY;
        dot = all_sum<4>(dot);
        each([&](float &p, int col) {
            const float e = p - (col == label ? 1.0f : 0.0f);
            p = entropy ? scale * e : 2.0f * scale / cols * p * (e - dot);
        });
        const float loss =
            entropy ? logf(sum) - (all_sum<4>(label_logit) - max) : all_sum<4>(squares) / cols;
        return {label >= 0 ? loss : NAN, maximum.column == label};
    }

    // A row beyond the batch scores nothing, and gets a gradient of zero.
    __device__ void score(const mgpu_lesson &lesson, const BatchRows &targets, const WarpRows &rows,
                          Totals &totals) const {
        const int64_t place = rows.place_of(z.row(2 * HALF));
        const void *target = place >= 0 ? targets.source_row(place) : nullptr;
        const float scale = target ? 1.0f / static_cast<float>(lesson.rows) : 0.0f;
        const RowScore result =
            takes_labels(lesson.score)
                ? against_label(lesson.score, target ? targets.label(target, cols) : -1, scale)
                : against_values(static_cast<const float *>(target),
                                 lesson.targets.source.col_stride, scale);
        if (target && lane() % 4 == 0)
            totals.add(result);
    }
};

// Turns the outputs into the mean loss's gradient by the last layer's x w + bias.
template <int W>
__device__ void score_rows(const mgpu_chain &chain, const mgpu_lesson &lesson,
                           const BatchRows &targets, const WarpRows &rows, Sums<W> &z,
                           Totals &totals) {
    const bool relu = chain.output == MGPU_ACTIVATION_RELU;
    ValueBits positive = 0;
    if (relu)
        z.map([&](float value, int n, int i) {
            positive |= ValueBits{value > 0.0f} << (4 * n + i);
            return value;
        });
    const int cols = chain.layers[chain.depth - 1].out;
    SpreadRow<W, 0>{z, cols}.score(lesson, targets, rows, totals);
    SpreadRow<W, 1>{z, cols}.score(lesson, targets, rows, totals);
    if (relu)
        z.map(
            [&](float value, int n, int i) { return positive >> (4 * n + i) & 1 ? value : 0.0f; });
}

} // namespace mgpu
