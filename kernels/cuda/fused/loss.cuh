// The losses for rows that are spread over a warp as Sums: four lanes share a row, and each lane
// has two rows.
#pragma once

#include "kernels/cuda/fused/block.cuh"
#include "kernels/cuda/rows/scores_in_place.cuh"

namespace mgpu {

// As Totals, in half the registers: of the four lanes that share a row, each keeps one of the sums.
struct LaneTotals {
    double sum = 0;

    __device__ void add_row(float loss, int correct) {
        sum += lane() % 4 == 0 ? loss : lane() % 4 == 1 ? static_cast<float>(correct) : 1.0f;
    }

    __device__ Totals over_warp() const {
        const auto kept_by = [&](int keeper) { return lane() % 4 == keeper ? sum : 0.0; };
        return Totals{kept_by(0), kept_by(1), kept_by(2)}.over<WARP>();
    }
};

// One of a lane's two rows.
template <int W, int HALF>
struct SpreadRow {
    static constexpr int GROUP = 4;
    Sums<W> &z;
    const int cols;
    const int first_col = opaque(z.col(0, 0));

    template <class Visit>
    __device__ void each(Visit visit) const {
#pragma unroll
        for (int n = 0; n < W / 8; n++) {
            if (8 * n < cols) {
#pragma unroll
                for (int i = 0; i < 2; i++)
                    if (first_col + 8 * n + i < cols)
                        visit(z.values[n][2 * HALF + i], first_col + 8 * n + i);
            }
        }
    }

    // A row beyond the batch, or of weight 0, scores nothing and gets a gradient of zero.
    __device__ void score(const mgpu_train_batch &train_batch, const BatchRows &targets,
                          const WarpRows &rows, LaneTotals &totals) const {
        const int64_t place = rows.place_of(z.row(2 * HALF));
        float weight =
            place >= 0 ? row_weight(train_batch.terms, rows.first + z.row(2 * HALF)) : 0.0f;
        const void *target = weight != 0.0f ? targets.source_row(place) : nullptr;
        const float scale = mgpu_train_batch_scale(&train_batch);
        RowScore result;
        if (mgpu_score_takes_labels(train_batch.score)) {
            const int label = target ? targets.label(target, cols) : -1;
            weight *= class_weight(train_batch.terms, label);
            result = score_against_label(*this, train_batch.score, label, weight * scale);
        } else {
            result = score_against_values(*this, train_batch, static_cast<const float *>(target),
                                          train_batch.targets.source.col_stride, weight * scale);
        }
        if (target)
            totals.add_row(weight * result.loss, result.correct);
    }
};

// Applies the output function, and leaves the slopes of z.values[n] in slopes[WARP * n], as bf16.
// The loop stays rolled, as outputs are mostly few, so it has to try each register in turn.
template <int W>
__device__ void activate_outputs(const mgpu_chain &chain, int cols, Sums<W> &z, uint2 *slopes) {
#pragma unroll 1
    for (int n = 0; 8 * n < cols; n++) {
        Vec4 q = {};
        z.map([&](float value, int m, int i) {
            q[i] = m == n ? value : q[i];
            return value;
        });
        Point p[4];
#pragma unroll
        for (int i = 0; i < 4; i++)
            p[i] = point_at(chain.output, chain.output_alpha, q[i]);
        z.map([&](float value, int m, int i) { return m == n ? p[i].value : value; });
        slopes[WARP * n] = {pack_bf16(p[0].slope, p[1].slope), pack_bf16(p[2].slope, p[3].slope)};
    }
}

template <int W>
__device__ void apply_slopes(int cols, Sums<W> &z, const uint2 *slopes) {
#pragma unroll
    for (int n = 0; n < W / 8; n++) {
        if (8 * n >= cols)
            break;
        const uint2 pairs = slopes[WARP * n];
#pragma unroll
        for (int i = 0; i < 4; i++)
            z.values[n][i] = weigh(z.values[n][i], unpack_bf16(i < 2 ? pairs.x : pairs.y, i % 2));
    }
}

// Turns the last layer's x w + bias into the loss's gradient by it. Meanwhile the output function's
// slopes wait in the warp's rows of the slot for that gradient.
template <int W>
__device__ void score_rows(const FusedBlock<W> &block, const mgpu_train_batch &train_batch,
                           const BatchRows &targets, const WarpRows &rows, Sums<W> &z,
                           LaneTotals &totals) {
    const mgpu_chain &chain = block.chain;
    const int cols = chain.layers[chain.depth - 1].out;
    // Found anew for each tile: at 128 wide, CUDA 12 has no register to keep this address in.
    const Swizzled<W> slot = block.slot(opaque(chain.depth));
    uint2 *slopes = reinterpret_cast<uint2 *>(slot.at(WARP_ROWS * warp(), 0)) + lane();
    if (chain.output != MGPU_ACTIVATION_NONE)
        activate_outputs(chain, cols, z, slopes);
    SpreadRow<W, 0>{z, cols}.score(train_batch, targets, rows, totals);
    SpreadRow<W, 1>{z, cols}.score(train_batch, targets, rows, totals);
    if (chain.output != MGPU_ACTIVATION_NONE)
        apply_slopes(cols, z, slopes);
}

} // namespace mgpu
