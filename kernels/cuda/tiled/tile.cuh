// The tile kernels take a whole network, as the steps of kernels/tile_program.h. A block keeps a
// tile of rows in shared memory, a column after another, as a Fortran solver's arrays lie. So a
// thread reads four rows of a column in one instruction, and any width wastes at most 7 columns.
//
// A column has 4 floats of padding, which puts neighbouring columns on other banks. The weights
// follow the tile if they fit, and else come from L2.
//
// With few rows an ensemble would leave the GPU idle. Its tile then has the same rows several times
// over, once for each of the members that run side by side.
#pragma once

#include "kernels/cuda/common/vec4.cuh"

namespace mgpu {

constexpr int TILE_THREADS = 256, TILE_BLOCKS_PER_SM = 2; // at most 128 registers
constexpr int TILE_SQUARE = 32; // the least rows and columns that a warp gives to tensor cores

struct TileLayout {
    int rows;    // of the call, in one tile: a power of two, and at least 8
    int abreast; // members side by side; it divides their number
    bool weights_stay;

    __host__ __device__ int height() const { return rows * abreast; }
    __host__ __device__ int stride() const { return height() + 4; }
};

// Division by a number that is fixed for a loop, for operands whose product is below 2^32.
struct Divisor {
    unsigned divisor, inverse;

    __device__ explicit Divisor(int by) : divisor(by), inverse(UINT32_MAX / divisor + 1) {}
    __device__ int quotient(int i) const { return divisor == 1 ? i : __umulhi(i, inverse); }
};

// The block shares out visit(inner, outer), with neighbouring threads along `inner`.
template <class Visit>
__device__ void for_each_pair(int inners, int outers, Visit visit) {
    const Divisor by(inners);
#pragma unroll 1
    for (int i = threadIdx.x; i < inners * outers; i += blockDim.x) {
        const int outer = by.quotient(i);
        visit(i - outer * inners, outer);
    }
}

struct RowTile {
    const mgpu_tile_program &program;
    const TileLayout &layout;
    int64_t first_row; // of the call
    int member;        // the first of those abreast

    __device__ float *at(int place, int row) const {
        return reinterpret_cast<float *>(shared_memory()) + place * layout.stride() + row;
    }
    __device__ float *kept_weights() const { return at(program.places, 0); }

    __device__ int member_of(int row) const { return member + (row >> (31 - __clz(layout.rows))); }

    // Those of the member that this row of the tile belongs to.
    __device__ const float *weights(int row) const {
        return (layout.weights_stay ? kept_weights() : program.weights) +
               member_of(row) * program.member_floats;
    }

    // Calls visit(row, col) for every fourth row.
    template <class Visit>
    __device__ void for_each_vec4(int cols, Visit visit) const {
        for_each_pair(layout.height() / 4, cols, [&](int quad, int col) { visit(4 * quad, col); });
    }
};

} // namespace mgpu
