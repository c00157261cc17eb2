// A row's score, and the sums over rows.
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

} // namespace mgpu
