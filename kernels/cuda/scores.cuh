// The loss of one Row and its gradient, and the sums over rows.
#pragma once

#include "kernels/cuda/row.cuh"

namespace mgpu {

struct RowScore {
    float loss;
    bool correct;
};

// Doubles count exactly, far beyond any number of rows.
struct Totals {
    double loss, correct;

    __device__ void add(const Totals &more) {
        loss += more.loss;
        correct += more.correct;
    }
    __device__ void add(const RowScore &row) { add(Totals{row.loss, row.correct ? 1.0 : 0.0}); }

    template <int GROUP>
    __device__ Totals over() const {
        return {all_sum<GROUP>(loss), all_sum<GROUP>(correct)};
    }
    __device__ mgpu_loss_sums of(int64_t rows) const {
        return {loss, static_cast<int64_t>(correct), rows};
    }
};

// The whole block calls it, with what an earlier kernel wrote.
template <int THREADS>
__device__ Totals add_totals(const Totals *parts, int count) {
    Totals mine = {};
    for (int i = threadIdx.x; i < count; i += THREADS)
        mine.add(parts[i]);
    return mine.over<THREADS>();
}

__host__ __device__ inline bool takes_labels(mgpu_row_score score) {
    return score == MGPU_SCORE_CROSS_ENTROPY || score == MGPU_SCORE_SOFTMAX_MSE;
}

// How to score a row. `Store` is called as store(col, quad) with the gradient, if that is wanted.
// What a quad holds beyond the row's end is zero.
template <class Store>
struct Scorer {
    mgpu_row_score score;
    float cols;
    bool wants_gradient;
    float gradient_scale;
    Store store;

    // A label of -1 gives a loss of NaN.
    template <class R>
    __device__ RowScore against_label(const R &row, int label) const {
        Softmax softmax;
        FirstMaximum<typename R::Column> maximum;
        float label_logit = 0.0f;
        row.each([&](auto col, const Quad &q) {
            softmax.add(q);
            maximum.add(col, q);
#pragma unroll
            for (int i = 0; i < 4; i++)
                label_logit = col + i == label ? q[i] : label_logit;
        });
        softmax.finish<R::GROUP>();
        maximum.template finish<R::GROUP>();
        const float loss = score == MGPU_SCORE_CROSS_ENTROPY
                               ? cross_entropy(row, softmax, label, all_sum<R::GROUP>(label_logit))
                               : softmax_squared_error(row, softmax, label);
        return {label >= 0 ? loss : NAN, maximum.column == label};
    }

    template <class R>
    __device__ float cross_entropy(const R &row, const Softmax &softmax, int label,
                                   float label_logit) const {
        const auto gradient = [&](auto col, float z) {
            return (softmax.probability(z) - (col == label ? 1.0f : 0.0f)) * gradient_scale;
        };
        if (wants_gradient)
            row.map(gradient, store);
        return logf(softmax.sum) - (label_logit - softmax.max);
    }

    // With the error e = p - one_hot, the gradient by z[j] is (2 / cols) p[j] (e[j] - p . e).
    template <class R>
    __device__ float softmax_squared_error(const R &row, const Softmax &softmax, int label) const {
        float squares = 0.0f, dot = 0.0f;
        row.each([&](auto col, const Quad &q) {
#pragma unroll
            for (int i = 0; i < 4; i++) {
                const float p = softmax.probability(q[i]), e = p - (col + i == label ? 1.0f : 0.0f);
                squares = fmaf(e, e, squares);
                dot = fmaf(p, e, dot);
            }
        });
        dot = all_sum<R::GROUP>(dot);
        const float scale = 2.0f * gradient_scale / cols;
        const auto gradient = [&](auto col, float z) {
            const float p = softmax.probability(z);
            return scale * p * (p - (col == label ? 1.0f : 0.0f) - dot);
        };
        if (wants_gradient)
            row.map(gradient, store);
        return all_sum<R::GROUP>(squares) / cols;
    }

    // The squared error from `values`, or for MGPU_SCORE_MEAN the row's mean.
    template <class R>
    __device__ RowScore against_values(const R &row, const float *values, int64_t stride) const {
        const bool squared = score == MGPU_SCORE_MSE;
        const float scale = 2.0f * gradient_scale / cols;
        float sum = 0.0f;
        row.each([&](auto col, Quad q) {
            const int length = row.length(col);
            const Quad target = load_quad(values + col * stride, squared ? length : 0, stride);
#pragma unroll
            for (int i = 0; i < 4; i++) {
                const float e = i < length ? q[i] - target[i] : 0.0f;
                sum = fmaf(e, squared ? e : 1.0f, sum);
                q[i] = scale * e;
            }
            if (wants_gradient)
                store(col, q);
        });
        return {all_sum<R::GROUP>(sum) / cols, false};
    }
};

} // namespace mgpu
