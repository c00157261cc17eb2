// A row's score, the terms that it is made of, and the sums over rows.
#pragma once

#include "kernels/cuda/common/activations.cuh"
#include "kernels/cuda/rows/row.cuh"
#include "kernels/optimizer.h"

namespace mgpu {

struct RowScore {
    float loss;
    int correct; // 0 or 1 for a label; of a sigmoid, the outputs that are right
};

// A factor of 0 hides NaN too.
__device__ inline float weigh(float value, float factor) {
    return factor == 0.0f ? 0.0f : __fmul_rn(value, factor);
}

__device__ inline float row_weight(const mgpu_loss_terms &terms, int64_t row) {
    return terms.row_weights ? terms.row_weights[row] : 1.0f;
}

__device__ inline float class_weight(const mgpu_loss_terms &terms, int label) {
    return terms.column_weights && label >= 0 ? terms.column_weights[label] : 1.0f;
}

// A column's part in a loss on values, and its slope by z.
struct Term {
    float value, slope;

    __device__ Term times(float weight) const {
        return {weigh(value, weight), weigh(slope, weight)};
    }
};

struct SigmoidCrossEntropy {
    __device__ Term operator()(float z, float target) const {
        return {fmaf(-z, target, fmaxf(z, 0.0f)) + softplus_excess(z), sigmoid(z) - target};
    }
    static __device__ bool is_right(float z, float target) { return (z > 0.0f) == (target > 0.5f); }
};

// The squared error, L1 and Huber, without a branch. With d = z - target, and s = gain d cut off at
// +-limit, the term is s (d + bend s). L1's gain makes s the sign of d.
struct Distance {
    float gain = 1.0f, limit = INFINITY, bend = 0.0f, slope_over_s = 1.0f;

    __device__ Distance(mgpu_row_score score, float huber_delta) {
        if (score == MGPU_SCORE_L1) {
            gain = FLT_MAX;
            limit = 1.0f;
        } else if (score == MGPU_SCORE_HUBER) {
            limit = huber_delta;
            bend = -0.5f;
        } else {
            slope_over_s = 2.0f;
        }
    }

    __device__ Term operator()(float z, float target) const {
        const float d = z - target, uncut = gain * d;
        const float s = fabsf(uncut) > limit ? copysignf(limit, d) : uncut;
        return {__fmul_rn(s, fmaf(bend, s, d)), slope_over_s * s};
    }
};

// Doubles count exactly, far beyond any number of rows.
struct Totals {
    double loss, correct, rows;

    __device__ void add(const Totals &more) {
        loss += more.loss;
        correct += more.correct;
        rows += more.rows;
    }
    __device__ void add(const RowScore &row) {
        add(Totals{row.loss, static_cast<double>(row.correct), 1.0});
    }

    template <int GROUP>
    __device__ Totals over() const {
        return {all_sum<GROUP>(loss), all_sum<GROUP>(correct), all_sum<GROUP>(rows)};
    }
    __device__ void write(mgpu_loss_sums *to, bool accumulate) const {
        mgpu_loss_sums sums = accumulate ? *to : mgpu_loss_sums{};
        mgpu_sums_add(&sums, {loss, static_cast<int64_t>(correct), static_cast<int64_t>(rows)});
        *to = sums;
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

} // namespace mgpu
