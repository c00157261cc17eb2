// The resident kernel trains a small network for many steps in one launch, on one cluster of blocks
// that can write to each other's shared memory. This file plans that memory.
//
// A bias is treated as one more row of its kernel, with an input of 1. The first layer, which has
// most of the weights, is split by inputs: a block holds a slice of its rows, and loads only those
// columns of the batch. Every block holds a copy of the later layers. A step has three phases, with
// a cluster barrier after each:
//   1. A block multiplies its slices, and sends each row's partial sums to the block that owns it.
//   2. A warp takes one row through the other layers, the loss and back. It sends the row's record,
//      which is each layer's input and gradient, to every block.
//   3. A thread sums the gradient of its own 4 x 4 weights over the records.
// If no gradient was too large, each thread then updates those weights. They and their optimizer
// slots stay in shared memory for the whole launch.
#pragma once

#include "kernels/cuda/common/launch.cuh"
#include "kernels/optimizer.h"

namespace mgpu {

constexpr int RESIDENT_THREADS = 512, RESIDENT_MAX_DEPTH = 8;

// A thread's four vec4s of m and four of v, and one more to make the stride odd.
constexpr int RESIDENT_SLOT_FLOATS = 4 * 9;

// Offsets and sizes are in floats, and are multiples of 4. Where lanes read vec4s that lie a stride
// apart, that is an odd number of vec4s, which puts eight of them on different banks.
struct ResidentLayer {
    int rows, cols; // of the weights that a block holds
    // The first layer's are stored as columns of vec4s, which its GEMM walks down. The others'
    // are row-major.
    int weights_at, row_stride, vec4_stride;
    int input, gradient; // within a record; the first layer's input is not there

    __device__ int vec4_at(int row, int col) const {
        return weights_at + row * row_stride + col / 4 * vec4_stride;
    }
    __host__ __device__ int squares() const { return rows / 4 * (cols / 4); }
};

// Shared by the threads of a block.
struct ResidentControl {
    mgpu_update_factors factors;
    int32_t non_finite;
    mgpu_loss_sums windows[MGPU_SCORE_WINDOWS]; // used in the last block
};

struct ResidentLayout {
    int blocks, log_blocks;
    int lowest;             // of the layers that are trained
    int own_rows;           // the most that a block owns: row r belongs to block r % blocks
    int x_floats, x_stride; // two buffers of the slice's inputs come first, as columns of vec4s
    int partials_at;        // [blocks, own_rows, the first layer's cols]
    int records_at, record_ld;
    int targets_at; // [own_rows, the last layer's cols]; a label is an int in the first column
    int slopes_at;  // likewise, of the output function if there is one
    int scores_at;  // each row's loss and whether it was right; used in the last block
    int slots_at;   // [threads, RESIDENT_SLOT_FLOATS]
    int control_at, floats;
    int threads; // that own weights
    ResidentLayer layers[RESIDENT_MAX_DEPTH];
};

// The sizes must be small enough for the sums here to fit an int.
inline ResidentLayout plan_resident(const mgpu_chain &chain, int blocks, int rows) {
    ResidentLayout r = {};
    r.blocks = blocks;
    while (1 << r.log_blocks < blocks)
        r.log_blocks++;
    r.lowest = mgpu_chain_lowest_trained(&chain);
    r.own_rows = round_up(rows, blocks) / blocks;
    const auto take = [](int &used, int floats) { return (used += floats) - floats; };

    const int slice = round_up(chain.layers[0].in + 1, 4 * blocks) / blocks;
    r.x_stride = 4 * (round_up(rows, 8) + 1);
    r.x_floats = slice / 4 * r.x_stride;
    r.floats = 2 * r.x_floats;
    int later_squares = 0;
    for (int i = 0; i < chain.depth; i++) {
        ResidentLayer &layer = r.layers[i];
        layer.rows = i == 0 ? slice : round_up(chain.layers[i].in + 1, 4);
        layer.cols = round_up(chain.layers[i].out, 4);
        layer.row_stride = i == 0 ? 4 : layer.cols | 4;
        layer.vec4_stride = i == 0 ? 4 * (slice + 1) : 4;
        layer.weights_at =
            take(r.floats, i == 0 ? layer.cols * (slice + 1) : layer.rows * layer.row_stride);
        layer.input = take(r.record_ld, i == 0 ? 0 : layer.rows);
        layer.gradient = take(r.record_ld, layer.cols);
        later_squares += i == 0 ? 0 : layer.squares();
    }
    r.threads = r.layers[0].squares() + round_up(later_squares, blocks) / blocks;
    r.slots_at = take(r.floats, RESIDENT_SLOT_FLOATS * r.threads);
    r.partials_at = take(r.floats, blocks * r.own_rows * r.layers[0].cols);
    r.records_at = take(r.floats, rows * r.record_ld);
    const int own_outputs = r.own_rows * r.layers[chain.depth - 1].cols;
    r.targets_at = take(r.floats, own_outputs);
    r.slopes_at = take(r.floats, chain.output == MGPU_ACTIVATION_NONE ? 0 : own_outputs);
    r.scores_at = take(r.floats, round_up(2 * rows, 4));
    r.control_at = take(r.floats, round_up(sizeof(ResidentControl), 16) / 4);
    return r;
}

} // namespace mgpu
