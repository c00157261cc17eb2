// The 4 x 4 weights that a thread of the resident kernel owns, with their optimizer slots.
#pragma once

#include "kernels/cuda/optimizer/update.cuh"
#include "kernels/cuda/resident/block.cuh"
#include "kernels/cuda/resident/members.cuh"

namespace mgpu {

struct ResidentSquare {
    int layer = -1;       // -1 for a thread that owns none
    int row = 0, col = 0; // within the weights that the block holds
    int weights_at = 0, row_stride = 0;
    unsigned trained = 0; // a bit for each of the four rows

    // A block's threads take its slice of the first layer. The blocks then deal out the others.
    __device__ explicit ResidentSquare(const ResidentBlock &block) {
        int square = threadIdx.x;
        for (int i = 0; i <= block.last(); i++) {
            const ResidentLayer &held = block.layout.layers[i];
            if (square < held.squares()) {
                layer = i;
                row = square / (held.cols / 4) * 4;
                col = square % (held.cols / 4) * 4;
                weights_at = held.vec4_at(row, col);
                row_stride = held.row_stride;
                return;
            }
            square -= held.squares();
            if (i == 0)
                square = square * block.layout.blocks + block.rank;
        }
    }

    // Calls visit(i, offset in a flat buffer, whether it is trained) for the rows that exist.
    template <class Visit>
    __device__ void each_row(const ResidentBlock &block, Visit visit) const {
        if (layer < 0)
            return;
        const mgpu_chain_layer &l = block.chain.layers[layer];
        const int own = opaque(blockIdx.y) * static_cast<int>(block.chain.members.floats);
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const int k = row + i + (layer == 0 ? block.rank * block.slice() : 0);
            if (k <= l.in)
                visit(i, own + (k < l.in ? l.kernel + k * l.ld : l.bias) + col,
                      k < l.in ? l.trains_kernel : l.trains_bias);
        }
    }

    __device__ float *weights(const ResidentBlock &block, int i) const {
        return block.at(weights_at + i * row_stride);
    }

    __device__ static float *slot(const ResidentBlock &block, int which, int i) {
        return block.at(block.layout.slots_at + RESIDENT_SLOT_FLOATS * threadIdx.x) +
               4 * (4 * which + i);
    }

    // Puts a row of weights where the first two phases read it.
    __device__ void share(const ResidentBlock &block, int i, const Vec4 &w) const {
        if (layer == 0)
            store_shared(weights(block, i), w);
        else
            block.store_in_all(weights(block, i), w);
    }

    __device__ static Vec4 load_and_save(const float *from, float *saved, int at) {
        const Vec4 q = load_aligned(from + at);
        if (saved)
            store_aligned(saved + at, q);
        return q;
    }

    __device__ void read(const ResidentBlock &block, const ResidentRound &round) {
        const ResidentArrays &from = round.from, &saved = round.saved;
        each_row(block, [&](int i, int at, bool is_trained) {
            trained |= is_trained << i;
            share(block, i, load_and_save(from.weights, saved.weights, at));
            if (from.m)
                store_shared(slot(block, 0, i), load_and_save(from.m, saved.m, at));
            if (from.v)
                store_shared(slot(block, 1, i), load_and_save(from.v, saved.v, at));
        });
    }

    __device__ void write(const ResidentBlock &block, const ResidentArrays &to) const {
        each_row(block, [&](int i, int at, bool) {
            store_aligned(to.weights + at, load_aligned(weights(block, i)));
            if (to.m)
                store_aligned(to.m + at, load_aligned(slot(block, 0, i)));
            if (to.v)
                store_aligned(to.v + at, load_aligned(slot(block, 1, i)));
        });
    }

    __device__ static void sum_rows(const ResidentBlock &block, const float *a, int a_ld,
                                    const float *dz, Vec4 (&g)[4]) {
#pragma unroll
        for (Vec4 &sums : g)
            sums = {};
        const int dz_ld = block.layout.record_ld;
        int left = block.rows;
#pragma unroll 1
        for (; left >= 8; left -= 8) {
#pragma unroll
            for (int r = 0; r < 8; r++, a += a_ld, dz += dz_ld)
                add_square(g, load_aligned(a), load_aligned(dz));
        }
#pragma unroll 1
        for (; left > 0; left--, a += a_ld, dz += dz_ld)
            add_square(g, load_aligned(a), load_aligned(dz));
    }

    // False if the update might not take it: its norm, which bounds each element, is too large.
    __device__ bool find_gradient(const ResidentBlock &block, const float *inputs,
                                  Vec4 (&g)[4]) const {
        const ResidentLayer &held = block.layout.layers[layer];
        const float *a = layer == 0 ? inputs + row / 4 * block.layout.x_stride
                                    : block.record(0) + held.input + row;
        const float *dz = block.record(0) + held.gradient + col;
        // A stride that is known here costs no additions. One warp must not take both paths.
        if (WARP * (warp() + 1) <= block.layout.layers[0].squares())
            sum_rows(block, a, 4, dz, g);
        else
            sum_rows(block, a, layer == 0 ? 4 : block.layout.record_ld, dz, g);
        float squares = 0.0f;
#pragma unroll
        for (int i = 0; i < 4; i++) {
            float more = squares;
#pragma unroll
            for (int j = 0; j < 4; j++)
                more = fmaf(g[i][j], g[i][j], more);
            squares = trained >> i & 1 ? more : squares;
        }
        return quick_sqrt(squares) <= block.train_batch.gradient_limit;
    }

    template <int SLOTS>
    __device__ void apply(const ResidentBlock &block, const Vec4 (&g)[4]) const {
        const mgpu_update_factors factors = block.control()->factors;
#pragma unroll
        for (int i = 0; i < 4; i++) {
            if (!(trained >> i & 1))
                continue;
            Vec4 w = load_aligned(weights(block, i));
            Vec4 m = SLOTS >= 1 ? load_aligned(slot(block, 0, i)) : Vec4{};
            Vec4 v = SLOTS >= 2 ? load_aligned(slot(block, 1, i)) : Vec4{};
            update<SLOTS>(factors, g[i], w, m, v);
            share(block, i, w);
            if constexpr (SLOTS >= 1)
                store_shared(slot(block, 0, i), m);
            if constexpr (SLOTS >= 2)
                store_shared(slot(block, 1, i), v);
        }
    }

    __device__ void apply(const ResidentBlock &block, int slots, const Vec4 (&g)[4]) const {
        if (slots == 2)
            apply<2>(block, g);
        else if (slots == 1)
            apply<1>(block, g);
        else
            apply<0>(block, g);
    }
};

} // namespace mgpu
