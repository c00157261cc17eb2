// The losses for a row of outputs that is already on chip, and that turns into its gradient in
// place. Any spread of the row over lanes will do. `Row` has:
//   GROUP        the neighbouring lanes that share it, all of which must call
//   cols         its length
//   each(visit)  calls visit(value, col) for this lane's values, by reference, in rising order
#pragma once

#include "kernels/cuda/rows/scores.cuh"

namespace mgpu {

// A null `values` gives a loss and a gradient of zero.
template <class Row>
__device__ RowScore score_against_values(const Row &row, const mgpu_train_batch &train_batch,
                                         const float *values, int64_t stride,
                                         float gradient_scale) {
    const float scale = gradient_scale / row.cols, *weights = train_batch.terms.column_weights;
    float sum = 0.0f;
    int right = 0;
    if (train_batch.score == MGPU_SCORE_MSE &&
        !weights) { // the usual case, in half the instructions
        row.each([&](float &value, int col) {
            const float d = values ? value - values[col * stride] : 0.0f;
            sum = fmaf(d, d, sum);
            value = 2.0f * scale * d;
        });
    } else {
        const Distance distance(train_batch.score, train_batch.terms.huber_delta);
        row.each([&](float &value, int col) {
            const float target = values ? values[col * stride] : 0.0f;
            Term term = train_batch.score == MGPU_SCORE_SIGMOID_CROSS_ENTROPY
                            ? SigmoidCrossEntropy{}(value, target)
                            : distance(value, target);
            term = term.times(!values ? 0.0f : weights ? weights[col] : 1.0f);
            sum += term.value;
            right += SigmoidCrossEntropy::is_right(value, target);
            value = scale * term.slope;
        });
        right =
            train_batch.score == MGPU_SCORE_SIGMOID_CROSS_ENTROPY ? all_sum<Row::GROUP>(right) : 0;
    }
    return {all_sum<Row::GROUP>(sum) / row.cols, right};
}

// The row holds probabilities times their `sum`. loss.cu derives the gradient.
template <class Row>
__device__ float softmax_squared_error(const Row &row, float sum, int label, float gradient_scale) {
    const float inverse_sum = 1.0f / sum, scale = 2.0f * gradient_scale / row.cols;
    float squares = 0.0f, dot = 0.0f;
    row.each([&](float &value, int col) {
        value = __fmul_rn(value, inverse_sum);
        const float e = value - (col == label ? 1.0f : 0.0f);
        squares = fmaf(e, e, squares);
        dot = fmaf(value, e, dot);
    });
    dot = all_sum<Row::GROUP>(dot);
    row.each([&](float &p, int col) { p *= scale * (p - (col == label ? 1.0f : 0.0f) - dot); });
    return all_sum<Row::GROUP>(squares) / row.cols;
}

// A label of -1 gives a loss of NaN.
template <class Row>
__device__ RowScore score_against_label(const Row &row, mgpu_row_score score, int label,
                                        float gradient_scale) {
    FirstMaximum<int> maximum;
    float label_logit = 0.0f, sum = 0.0f;
    row.each([&](float &value, int col) {
        maximum.add(col, value);
        label_logit = col == label ? value : label_logit;
    });
    maximum.finish<Row::GROUP>();
    const float max = fmaxf(maximum.value, -FLT_MAX);
    row.each([&](float &value, int) { sum += value = expf(value - max); });
    sum = all_sum<Row::GROUP>(sum);

    float loss;
    if (score == MGPU_SCORE_CROSS_ENTROPY) {
        const float inverse_sum = 1.0f / sum;
        row.each([&](float &value, int col) {
            value = (__fmul_rn(value, inverse_sum) - (col == label ? 1.0f : 0.0f)) * gradient_scale;
        });
        loss = logf(sum) - (all_sum<Row::GROUP>(label_logit) - max);
    } else {
        loss = softmax_squared_error(row, sum, label, gradient_scale);
    }
    return {label >= 0 ? loss : NAN, maximum.column == label};
}

} // namespace mgpu
