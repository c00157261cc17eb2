// A block of the resident kernel: its shared memory, loading the batch, and the first phase.
#pragma once

#include "kernels/cuda/common/cluster.cuh"
#include "kernels/cuda/common/sources.cuh"
#include "kernels/cuda/resident/layout.cuh"
#include "kernels/cuda/rows/scores.cuh"

namespace mgpu {

// The upper half of the threads loads the next batch, as the lower half has the GEMMs to do.
constexpr int RESIDENT_LOADERS = RESIDENT_THREADS / 2;

struct ResidentBlock {
    const mgpu_chain &chain;
    const mgpu_train_batch &train_batch;
    const ResidentLayout &layout;
    const int rank = blockIdx.x; // a row of the grid is one cluster
    const int rows = static_cast<int>(train_batch.rows);

    __device__ static float *at(int offset) {
        return reinterpret_cast<float *>(shared_memory()) + offset;
    }
    __device__ int last() const { return chain.depth - 1; }
    __device__ int slice() const { return layout.layers[0].rows; }
    __device__ float *x(int buffer) const { return at(buffer * layout.x_floats); }
    __device__ float *record(int row) const {
        return at(layout.records_at + row * layout.record_ld);
    }
    __device__ float *target(int own_row) const {
        return at(layout.targets_at + own_row * layout.layers[last()].cols);
    }
    __device__ float *output_slopes(int own_row) const {
        return at(layout.slopes_at + own_row * layout.layers[last()].cols);
    }
    __device__ float2 *scores() const { return reinterpret_cast<float2 *>(at(layout.scores_at)); }
    __device__ ResidentControl *control() const {
        return reinterpret_cast<ResidentControl *>(at(layout.control_at));
    }

    // Padding is never written again, and the non-finite flag starts open.
    __device__ void clear() const {
        for (int i = 4 * threadIdx.x; i < layout.floats; i += 4 * RESIDENT_THREADS)
            store_shared(at(i), Vec4{});
    }

    __device__ void store_in_all(float *mine, const Vec4 &q) const {
#pragma unroll 1
        for (int first = 0; first < layout.blocks; first += 8) {
#pragma unroll
            for (int j = 0; j < 8; j++)
                store_aligned(in_block(mine, first + j), q);
        }
    }

    __device__ void flag_non_finite() const {
#pragma unroll 1
        for (int block = 0; block < layout.blocks; block++)
            atomicOr(&in_block(control(), block)->non_finite, 1);
    }

    // Sixteen lanes take 64 columns of a row, and a thread has four rows in flight.
    __device__ void load_inputs(int64_t position, float *to) const {
        const int loader = opaque(threadIdx.x) - RESIDENT_LOADERS;
        if (loader < 0)
            return;
        const BatchRows batch(train_batch.inputs, position);
        constexpr int APART = RESIDENT_LOADERS / 16;
#pragma unroll 1
        for (int first = loader / 16; first < rows; first += 4 * APART) {
            int64_t places[4];
#pragma unroll
            for (int i = 0; i < 4; i++)
                places[i] = batch.place(min(first + i * APART, rows - 1));
#pragma unroll 1
            for (int col = loader % 16 * 4; col < slice(); col += 64) {
                const int input = rank * slice() + col, length = chain.layers[0].in - input;
                Vec4 raw[4];
#pragma unroll
                for (int i = 0; i < 4; i++)
                    raw[i] = batch.fetch(batch.source_row(places[i]), input, length);
                float *vec4 = to + col / 4 * layout.x_stride + 4 * first;
#pragma unroll
                for (int i = 0; i < 4; i++)
                    if (first + i * APART < rows)
                        store_shared(vec4 + 4 * i * APART, batch.decode(raw[i]));
                if (length >= 0 && length < 4) { // the bias's input comes after the last real one
#pragma unroll 1
                    for (int i = 0; i < 4 && first + i * APART < rows; i++)
                        vec4[4 * i * APART + length] = 1.0f;
                }
            }
        }
    }

    __device__ void load_targets(int64_t position) const {
        const BatchRows batch(train_batch.targets, position);
        const bool labels = mgpu_score_takes_labels(train_batch.score);
        const int outputs = chain.layers[last()].out, cols = labels ? 1 : outputs;
#pragma unroll 1
        for (int i = RESIDENT_THREADS - 1 - threadIdx.x; i < layout.own_rows * cols;
             i += RESIDENT_THREADS) {
            const int own_row = i / cols, col = i % cols, row = own_row * layout.blocks + rank;
            if (row >= rows)
                break;
            const void *from = batch.row(row);
            target(own_row)[col] =
                labels
                    ? __int_as_float(batch.label(from, outputs))
                    : static_cast<const float *>(from)[col * train_batch.targets.source.col_stride];
        }
    }

    // A thread takes 8 rows by 4 columns: 12 loads for 128 GEMMs, which shared memory can keep
    // up with.
    __device__ void send_partial_sums(const float *inputs) const {
        const ResidentLayer &layer = layout.layers[0];
        const unsigned across = layer.cols / 4, pieces = (rows + 7) / 8 * across;
#pragma unroll 1
        for (unsigned piece = threadIdx.x; piece < pieces; piece += RESIDENT_THREADS) {
            const int row = piece / across * 8, col = piece % across * 4;
            Vec4 sums[8] = {};
            multiply(sums, inputs + 4 * row, at(layer.vec4_at(0, col)));
            // A cluster has 8 or 16 blocks, so these rows have the same place in each owner.
            const int own_row = row >> layout.log_blocks, first_owner = row & (layout.blocks - 1);
            float *to =
                at(layout.partials_at + (rank * layout.own_rows + own_row) * layer.cols + col);
#pragma unroll
            for (int i = 0; i < 8; i++)
                store_aligned(in_block(to, first_owner + i), sums[i]);
        }
    }

    __device__ void multiply(Vec4 (&sums)[8], const float *a, const float *w) const {
#pragma unroll 1
        for (const float *end = w + 4 * slice(); w < end; a += layout.x_stride, w += 16) {
            Vec4 from_w[4];
#pragma unroll
            for (int k = 0; k < 4; k++)
                from_w[k] = load_aligned(w + 4 * k);
#pragma unroll
            for (int i = 0; i < 8; i++) {
                const Vec4 from_a = load_aligned(a + 4 * i);
#pragma unroll
                for (int j = 0; j < 16; j++)
                    sums[i][j % 4] = fmaf(from_a[j / 4], from_w[j / 4][j % 4], sums[i][j % 4]);
            }
        }
    }
};

} // namespace mgpu
