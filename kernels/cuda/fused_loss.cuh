// The losses for rows that are spread over a warp as Sums: four lanes share a row, and each lane
// has two rows.
#pragma once

#include "kernels/cuda/fused_block.cuh"
#include "kernels/cuda/scores_in_place.cuh"

namespace mgpu {

// One of a lane's two rows.
template <int W, int HALF>
struct SpreadRow {
    static constexpr int GROUP = 4;
    Sums<W> &z;
    const int cols;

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

    // A row beyond the batch scores nothing, and gets a gradient of zero.
    __device__ void score(const mgpu_lesson &lesson, const BatchRows &targets, const WarpRows &rows,
                          Totals &totals) const {
        const int64_t place = rows.place_of(z.row(2 * HALF));
        const void *target = place >= 0 ? targets.source_row(place) : nullptr;
        const float scale = target ? mgpu_lesson_scale(&lesson) : 0.0f;
        const RowScore result =
            takes_labels(lesson.score)
                ? score_against_label(*this, lesson.score,
                                      target ? targets.label(target, cols) : -1, scale)
                : score_against_values(*this, static_cast<const float *>(target),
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
