// A dense step on tensor cores, in tf32 or bf16. A warp finds 32 columns of 32 or 64 rows, so a
// fragment of weights feeds 4 or 8 mma. The tile holds floats, which are rounded as they are read.
//
// The product is found transposed: the weights are the left factor, and the tile the right. Which
// row, column or k a lane's register stands for is free, as long as the factors and the result
// agree. So lane 4 g + t
//   loads  the k of the form 4 i + t: of the weights, the four columns from 4 g; of the tile, the
//          four rows from 4 (g / 2) + 16 (g % 2);
//   holds  the sums of those four columns, in the four rows from 4 t and the four from 4 t + 16.
// Each four are one access, and the tile's padding puts a quarter of a warp's on different banks.
//
// Weights come through L1, and not from a copy in shared memory: four rows of a kernel would lie on
// the same banks.
#pragma once

#include "kernels/cuda/common/tensor_core.cuh"
#include "kernels/cuda/tiled/dense.cuh"

namespace mgpu {

__device__ inline unsigned own_lane() {
    return static_cast<unsigned>(opaque(threadIdx.x)) % WARP;
}

// A precision makes two registers of a factor from a lane's TERMS values of k, for one mma.

struct Tf32Math {
    using FourWeights = float4;
    static constexpr int TERMS = 2;

    __device__ static const float4 *weights(const mgpu_tile_program &p) {
        return reinterpret_cast<const float4 *>(p.weights);
    }
    __device__ static uint32_t of_weights(const float4 *w, int half, int col) {
        const float4 &q = w[half];
        return nearest_tf32(col == 0 ? q.x : col == 1 ? q.y : col == 2 ? q.z : q.w);
    }
    __device__ static uint32_t of_rows(const Vec4 *x, int half, int row) {
        return nearest_tf32(x[half][row]);
    }
    __device__ static void multiply(float (&c)[4], const Fragment &a, uint32_t b0, uint32_t b1) {
        mma_tf32(c[0], c[1], c[2], c[3], a, b0, b1);
    }
};

struct Bf16Math {
    using FourWeights = uint2;
    static constexpr int TERMS = 4;

    __device__ static const uint2 *weights(const mgpu_tile_program &p) {
        return static_cast<const uint2 *>(p.weights_bf16);
    }
    __device__ static uint32_t of_weights(const uint2 *w, int half, int col) {
        const uint2 &first = w[2 * half], &second = w[2 * half + 1];
        return __byte_perm(col < 2 ? first.x : first.y, col < 2 ? second.x : second.y,
                           col % 2 ? 0x7632 : 0x5410);
    }
    __device__ static uint32_t of_rows(const Vec4 *x, int half, int row) {
        return pack_bf16(x[2 * half][row], x[2 * half + 1][row]);
    }
    __device__ static void multiply(float (&c)[4], const Fragment &a, uint32_t b0, uint32_t b1) {
        mma(c, a, b0, b1);
    }
};

// A lane's way down its four columns of a kernel, 16 rows ahead of their use, which hides L2's
// latency. Past the last row it repeats that one. Offsets count fours of weights, and are opaque,
// or the compiler would keep a pointer for each load.
template <class Math>
struct WeightReader {
    using Four = typename Math::FourWeights;
    static constexpr int SLOTS = 4 / Math::TERMS; // each is for one mma

    const Four *const weights;
    const unsigned apart, last;
    unsigned at;
    Four ahead[SLOTS][Math::TERMS];

    __device__ WeightReader(const mgpu_tile_program &p, unsigned first, unsigned ld, int depth)
        : weights(Math::weights(p)), apart(ld), last(first / 4 + (depth - 1) * (ld / 4)),
          at(min(first / 4 + own_lane() % 4 * (ld / 4), last)) {
#pragma unroll
        for (int slot = 0; slot < SLOTS; slot++)
            fetch(slot);
    }

    __device__ void fetch(int slot) {
#pragma unroll
        for (int i = 0; i < Math::TERMS; i++, at = opaque(min(at + apart, last)))
            ahead[slot][i] = __ldg(weights + at);
    }

    // Each is of two of the lane's columns.
    __device__ void fragments(int slot, Fragment (&pairs)[2]) const {
#pragma unroll
        for (int i = 0; i < 8; i++)
            pairs[i / 4][i % 4] = Math::of_weights(ahead[slot], i / 2 % 2, i / 4 * 2 + i % 2);
    }
};

// A warp has SQUARES squares of 32 x 32, one below another.
template <class Math, int SQUARES>
struct TensorSums {
    static constexpr int DEPTH = 4 * Math::TERMS, VEC4S = 2 * SQUARES; // of an mma; of a column

    int stride;
    float fragments[SQUARES][2][4][4] = {}; // [square][pair of columns][row of a vec4]

    // A column's vec4s are 16 rows apart.
    __device__ float &at(int col, int vec4, int row) {
        return fragments[vec4 / 2][col / 2][row][col % 2 * 2 + vec4 % 2];
    }

    // Sets each sum to f(sum, col).
    template <class F>
    __device__ void map(F f) {
#pragma unroll
        for (int i = 0; i < 16 * VEC4S; i++) {
            float &sum = at(i % 4, i / 16, i / 4 % 4);
            sum = f(sum, i % 4);
        }
    }

    // Terms from `depth` on are zeros, whatever the tile holds there. `x` counts bytes, and moves
    // on.
    __device__ void add_terms(const Fragment (&weights)[2], int &x, int depth = DEPTH) {
        int columns[Math::TERMS];
#pragma unroll
        for (int i = 0; i < Math::TERMS; i++, x = opaque(x + 16 * stride))
            columns[i] = x;
#pragma unroll
        for (int square = 0; square < SQUARES; square++) {
            Vec4 rows[Math::TERMS];
#pragma unroll
            for (int i = 0; i < Math::TERMS; i++) {
                const float *from = reinterpret_cast<const float *>(shared_memory() + columns[i]);
                rows[i] = 4 * i < depth ? load_aligned(from + square * TILE_SQUARE) : Vec4{};
            }
#pragma unroll
            for (int row = 0; row < 4; row++) {
                const uint32_t b0 = Math::of_rows(rows, 0, row), b1 = Math::of_rows(rows, 1, row);
                Math::multiply(fragments[square][0][row], weights[0], b0, b1);
                Math::multiply(fragments[square][1][row], weights[1], b0, b1);
            }
        }
    }

    __device__ void add_product(int place, int first_row, WeightReader<Math> w, int depth) {
        const int me = own_lane();
        int x = 4 * ((place + me % 4) * stride + first_row + me / 8 * 4 + me / 4 % 2 * 16);
        Fragment weights[2];
#pragma unroll 1
        for (; depth >= 16; depth -= 16) {
#pragma unroll
            for (int slot = 0; slot < w.SLOTS; slot++) {
                w.fragments(slot, weights);
                w.fetch(slot);
                add_terms(weights, x);
            }
        }
#pragma unroll
        for (int slot = 0; slot < w.SLOTS; slot++, depth -= DEPTH) {
            if (depth <= 0)
                break;
            w.fragments(slot, weights);
            add_terms(weights, x, depth - own_lane() % 4);
        }
    }

    // Only the first `cols` columns of a value have been written.
    __device__ void add_columns(const float *from, int cols) {
#pragma unroll
        for (int i = 0; i < 4 * VEC4S; i++) {
            const int col = i / VEC4S, vec4 = i % VEC4S;
            const Vec4 q = col < cols ? load_aligned(from + col * stride + 16 * vec4) : Vec4{};
#pragma unroll
            for (int row = 0; row < 4; row++)
                at(col, vec4, row) += q[row];
        }
    }

    __device__ void store(float *to) {
#pragma unroll
        for (int i = 0; i < 4 * VEC4S; i++) {
            const int col = i / VEC4S, vec4 = i % VEC4S;
            store_shared(to + col * stride + 16 * vec4, Vec4{{at(col, vec4, 0), at(col, vec4, 1),
                                                              at(col, vec4, 2), at(col, vec4, 3)}});
        }
    }
};

// A warp's corner is one register: PATCH_COLS times its first row, plus its first column.
constexpr unsigned PATCH_COLS = 1 << 16;

// Where a lane's sums are. One whose columns are past the step's repeats the first ones, and stores
// nothing.
struct LaneCorner {
    int row, col;
    bool has_columns;

    // Found afresh at each use, as there are no registers to keep it in during the product.
    __device__ LaneCorner(const mgpu_tile_step &step, unsigned patch) {
        const int me = own_lane(), first_row = patch / PATCH_COLS, first_col = patch % PATCH_COLS;
        has_columns = first_col + me / 4 * 4 < step.cols;
        row = first_row + me % 4 * 4, col = first_col + (has_columns ? me / 4 * 4 : 0);
    }
};

template <class Math, int SQUARES>
__device__ void dense_squares(const RowTile &tile, const mgpu_tile_step &step, unsigned patch) {
    const int first_row = patch / PATCH_COLS;
    const LaneCorner start(step, patch);
    const int weights = tile.member_of(first_row) * tile.program.member_floats + start.col;
    const WeightReader<Math> reader(tile.program, weights + step.kernel, step.ld, step.depth);
    TensorSums<Math, SQUARES> sums = {tile.layout.stride()};
    if (step.bias == MGPU_NO_PLACE) {
        sums.add_columns(tile.at(step.to + start.col, start.row), start.has_columns ? 4 : 0);
    } else {
        const Vec4 bias = load_aligned(tile.program.weights + weights + step.bias);
        sums.map([&](float, int c) { return bias[c]; });
    }
    sums.add_product(step.from[0], first_row, reader, step.depth);
    const LaneCorner end(step, opaque(patch));
    if (!end.has_columns)
        return;
    if (step.from[1] != MGPU_NO_PLACE)
        sums.add_columns(tile.at(step.from[1] + end.col, end.row), step.cols - end.col);
    if (step.activation == MGPU_ACTIVATION_RELU)
        sums.map([](float z, int) { return relu(z); });
    sums.store(tile.at(step.to + end.col, end.row));
}

// The warps share out patches of SQUARES squares, across first.
template <class Math, int SQUARES>
__device__ void dense_patches(const RowTile &tile, const mgpu_tile_step &step) {
#pragma unroll 1
    for (unsigned at = opaque(threadIdx.x) / WARP * TILE_SQUARE;; at += blockDim.x) {
        const unsigned width = round_up(step.cols, TILE_SQUARE);
#pragma unroll 1
        while (at % PATCH_COLS >= width)
            at += SQUARES * TILE_SQUARE * PATCH_COLS - width;
        if (at / PATCH_COLS >= static_cast<unsigned>(tile.layout.height()))
            return;
        dense_squares<Math, SQUARES>(tile, step, at);
        __syncwarp();
    }
}

// A member has at least 32 rows of the tile. A warp takes two squares only where it would otherwise
// need a second turn.
template <class Math, int MOST_SQUARES>
__device__ void rounded_dense_step(const RowTile &tile, const mgpu_tile_step &step) {
    const int threads = round_up(step.cols, TILE_SQUARE) * (tile.layout.height() / TILE_SQUARE);
    if (MOST_SQUARES > 1 && threads > static_cast<int>(blockDim.x))
        dense_patches<Math, MOST_SQUARES>(tile, step);
    else
        dense_patches<Math, 1>(tile, step);
}

// As dense_step.
template <int MOST_SQUARES>
__device__ void tensor_dense_step(const RowTile &tile, const mgpu_tile_step &step) {
    if (!step.may_round)
        dense_rows<4>(tile, step);
    else if (tile.program.precision == MGPU_PRECISION_TF32)
        rounded_dense_step<Tf32Math, MOST_SQUARES>(tile, step);
    else
        rounded_dense_step<Bf16Math, MOST_SQUARES>(tile, step);
}

} // namespace mgpu
