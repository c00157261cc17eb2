// What a block of the fused kernels does for both training and inference: holding the weights,
// loading rows, and the forward pass. In training the grid's y is the member of an ensemble.
#pragma once

#include "kernels/cuda/common/sources.cuh"
#include "kernels/cuda/fused/rows.cuh"

namespace mgpu {

// A warp's rows of the batch, a tile at a time. Their places in the source are looked up a tile
// ahead, so that the rows can be on their way to L2 while this tile is worked on.
struct WarpRows {
    const BatchRows batch;
    const int64_t rows, stride;
    int64_t first;             // the warp's first row in this tile
    int64_t place, next_place; // of row lane() % 16; -1 beyond the batch

    __device__ WarpRows(const mgpu_rows &inputs, int64_t count, const FusedLayout &layout)
        : batch(inputs), rows(count), stride(static_cast<int64_t>(gridDim.x) * layout.tile_rows()),
          first(blockIdx.x * layout.tile_rows() + WARP_ROWS * warp()), place(look_up(first)),
          next_place(look_up(first + stride)) {}

    __device__ int64_t look_up(int64_t from) const {
        return lane() < WARP_ROWS && from + lane() < rows ? batch.place(from + lane()) : -1;
    }
    __device__ int64_t place_of(int row) const { return __shfl_sync(ALL_LANES, place, row); }

    // These two give the same answer throughout the block.
    __device__ bool has_tile() const { return first - WARP_ROWS * warp() < rows; }
    __device__ bool is_last_tile() const { return first - WARP_ROWS * warp() + stride >= rows; }

    __device__ void advance() {
        first += stride;
        place = next_place;
        next_place = look_up(first + stride);
    }

    // `source` has the same places as the inputs.
    __device__ void prefetch_next(const BatchRows &source) const {
        const mgpu_matrix &m = source.rows.source;
        if (next_place < 0 || m.col_stride != 1)
            return;
        const char *row = static_cast<const char *>(source.source_row(next_place));
        const int bytes = static_cast<int>(m.cols) * (source.holds_bytes() ? 1 : 4);
#pragma unroll 1
        for (int at = 0; at < bytes; at += 128)
            asm volatile("prefetch.global.L2 [%0];" ::"l"(__cvta_generic_to_global(row + at)));
    }

    // Eight lanes take 32 columns of a row. The two rows that half a warp stores at once are four
    // apart, which the swizzle puts on different banks; at 32 wide, neighbours are.
    template <int W>
    __device__ void load_inputs(Swizzled<W> slot, int cols) const {
        // With two blocks a multiprocessor, there are no registers to keep these addresses in.
        const unsigned me = fused_blocks_per_sm(W) > 1 ? opaque(lane()) : lane();
        const auto row = [&](int i) -> int { return W == 32 ? 4 * i + me / 8 : me / 8 * 4 + i; };
        int64_t places[4];
#pragma unroll
        for (int i = 0; i < 4; i++)
            places[i] = place_of(row(i));
#pragma unroll 1
        for (int col = me % 8 * 4; col < round_up(cols, 32); col += 32) {
            Vec4 raw[4];
#pragma unroll
            for (int i = 0; i < 4; i++)
                raw[i] =
                    batch.fetch(batch.source_row(places[i]), col, places[i] < 0 ? 0 : cols - col);
#pragma unroll
            for (int i = 0; i < 4; i++) {
                const Vec4 q = batch.decode(raw[i]);
                store_shared(slot.at(WARP_ROWS * warp() + row(i), col),
                             make_uint2(pack_bf16(q[0], q[1]), pack_bf16(q[2], q[3])));
            }
        }
    }
};

template <int W>
struct FusedBlock {
    const mgpu_chain &chain;
    const FusedLayout &layout;
    int arriving = 0; // where the weights do not stay: which of the two buffers is being filled

    __device__ FusedBlock(const mgpu_chain &network, const FusedLayout &plan)
        : chain(network), layout(plan) {
        for (int i = 0; i < (layout.weights_stay ? chain.depth : 1); i++)
            copy_weights(i, i);
        for (int at = threadIdx.x; at < chain.depth * W; at += blockDim.x) {
            const mgpu_chain_layer &layer = chain.layers[at / W];
            biases(0)[at] =
                at % W < layer.out ? chain.weights[own_weights() + layer.bias + at % W] : 0.0f;
        }
        wait_for_copies<0>();
        __syncthreads();
    }

    // A copy for a tile that never came may still be in flight.
    __device__ ~FusedBlock() { wait_for_copies<0>(); }

    __device__ int own_weights() const {
        return blockIdx.y * static_cast<int>(chain.members.floats);
    }
    __device__ Swizzled<W> slot(int i) const { return {shared_memory() + i * layout.slot_bytes()}; }
    __device__ Swizzled<W> buffer(int i) const {
        return {shared_memory() + layout.weights_at + i * 2 * W * W};
    }
    __device__ float *biases(int i) const {
        return reinterpret_cast<float *>(shared_memory() + layout.biases_at) + i * W;
    }

    __device__ void copy_weights(int i, int to) const {
        const mgpu_chain_layer &layer = chain.layers[i];
        const bf16 *kernel =
            static_cast<const bf16 *>(chain.weights_bf16) + own_weights() + layer.kernel;
        const int col = threadIdx.x % (W / 8) * 8;
#pragma unroll 1
        for (int row = threadIdx.x / (W / 8); row < W; row += blockDim.x / (W / 8)) {
            const bool exists = row < layer.in && col < layer.ld;
            copy_async(buffer(to).at(row, col), kernel + (exists ? row * layer.ld + col : 0),
                       exists ? 16 : 0);
        }
        end_copy_group();
    }

    // The whole block calls it. The call after it must ask for the layer that it names as `next`.
    __device__ Swizzled<W> weights(int i, int next) {
        if (layout.weights_stay)
            return buffer(i);
        wait_for_copies<0>();
        __syncthreads();
        arriving ^= 1;
        copy_weights(next, arriving);
        return buffer(arriving ^ 1);
    }

    // Whether layer i's slot is to hold what went into the activation below it. The backward pass
    // then finds the slope from that, and turns it into the layer's input again.
    __device__ bool saves_pre_activation(int i) const {
        return mgpu_gradient_needs_input(chain.hidden.activation) && i > layout.lowest;
    }

    // The network's outputs for the warp's rows. TRAINING applies the dropout of that step, fills
    // each layer's slot, and leaves out the output function. `then` is the layer whose weights are
    // needed next.
    template <bool TRAINING, class Rows>
    __device__ Sums<W> forward(const Rows &rows, int64_t step, int then) {
        rows.load_inputs(slot(0), chain.layers[0].in);
        __syncwarp();
        Packed<W> x = Packed<W>::load(slot(0), chain.layers[0].in);
        __syncwarp();
        for (int i = 0;; i++) {
            const mgpu_chain_layer &layer = chain.layers[i];
            const bool last = i == chain.depth - 1;
            const Swizzled<W> w = weights(i, last ? then : i + 1);
            Sums<W> z;
            z.set_rows_to(biases(i));
            if (layer.out <= 16) // as most last layers are
                z.template add_product<false, 16>(x, w, layer.in);
            else
                z.template add_product<false>(x, w, layer.in);
            if (TRAINING && last)
                return z;
            if (TRAINING && saves_pre_activation(i + 1))
                z.pack().store(slot(i + 1));
            z.activate(last ? chain.output : chain.hidden.activation,
                       last ? chain.output_alpha : chain.hidden.alpha);
            if (last)
                return z;
            if (TRAINING && chain.hidden.dropout) {
                const auto after = Nonlinearity(chain.hidden, step, i).of_own_member();
                z.drop(after, z.draw(after, rows.first, layer.out));
            }
            x = z.pack();
            if (TRAINING && !saves_pre_activation(i + 1))
                x.store(slot(i + 1));
        }
    }
};

} // namespace mgpu
