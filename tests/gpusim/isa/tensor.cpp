// Tensor cores: mma and ldmatrix.
//
// Both work on 8 x 8 tiles of 16-bit values, one register a tile: lane 4 * r + q holds columns
// 2 * q and 2 * q + 1 of row r, the first in its low half. A tile of tf32 is 8 x 4, and that lane
// holds column q.
#include "exec/access.h"
#include "isa/forms.h"
#include "isa/rows.h"

#include <cmath>

namespace gpusim {
namespace {

constexpr unsigned kTile = 8;

bool whole_warp_is_here(Warp &warp, Mask lanes) {
    if (warp.alive() != kAllLanes)
        warp.fail(first_lane(lanes), cudaErrorIllegalInstruction,
                  "a tensor-core instruction needs all 32 lanes");
    return warp.converge(lanes, kAllLanes);
}

// Lane 8 * i + r gives the address of row r of tile i. Rows: the tiles. Mode: how many.
template <bool Transpose>
void run_load_tiles(Warp &warp, const Instruction &in, Mask lanes) {
    if (!whole_warp_is_here(warp, lanes))
        return;
    u16 tiles[kLanes][kTile] = {};
    const Mask givers = kAllLanes >> (kLanes - kTile * in.mode);
    for (Request request(warp, in, in.access, Request::Reads, givers); request.next();
         request.finish())
        request.gather(tiles);
    for (unsigned i = 0; i < in.mode; i++) {
        const auto at = [&](unsigned r, unsigned c) -> u32 {
            return Transpose ? tiles[kTile * i + c][r] : tiles[kTile * i + r][c];
        };
        u32 *result = warp.row(in.rows[i]);
        for (unsigned lane = 0; lane < kLanes; lane++)
            result[lane] = at(lane / 4, lane % 4 * 2) | at(lane / 4, lane % 4 * 2 + 1) << 16;
    }
}

void load_tiles(Decoder &d) {
    for (const ptx::Operand &tile : d.items(0))
        d.add_result(tile, kWord);
    d.instruction.mode = d.items(0).size();
    d.instruction.access = d.address(d.operand(1), d.space(), kTile * sizeof(u16));
    d.instruction.run = d.has(".trans") ? run_load_tiles<true> : run_load_tiles<false>;
    d.needs_calibration();
}

// The two types of factor. Each calls visit(row, column, value) for a tile of 8 x kColumns.
struct Bf16 {
    static constexpr unsigned kColumns = 8;

    template <class Visit>
    static void for_each_element(const u32 *tile, Visit visit) {
        for (unsigned lane = 0; lane < kLanes; lane++) {
            visit(lane / 4, lane % 4 * 2, bit_cast<float>(tile[lane] << 16));
            visit(lane / 4, lane % 4 * 2 + 1, bit_cast<float>(tile[lane] & 0xffff0000));
        }
    }
};

// The low 13 bits are ignored, so a float that was not rounded first is truncated.
struct Tf32 {
    static constexpr unsigned kColumns = 4;

    template <class Visit>
    static void for_each_element(const u32 *tile, Visit visit) {
        for (unsigned lane = 0; lane < kLanes; lane++)
            visit(lane / 4, lane % 4, bit_cast<float>(tile[lane] & 0xffffe000));
    }
};

// Tensor cores are reported to cut their sums short, so tests must not count on rounding.
float truncate(double sum) {
    return static_cast<float>(bit_cast<double>(bit_cast<u64>(sum) >> 29 << 29));
}

// D[16][8] = A[16][K] * B[K][8] + C. Rows: 4 of D, 4 of A, 2 of B, 4 of C.
// A's tiles go down and then across. B's hold its transpose, and follow each other in k.
// Register i of C and D holds row 8 * (i / 2) + lane / 4, column 2 * (lane % 4) + i % 2.
template <class Factor>
void run_multiply(Warp &warp, const Instruction &in, Mask lanes) {
    constexpr unsigned kDepth = 2 * Factor::kColumns;
    if (!whole_warp_is_here(warp, lanes))
        return;
    double a[16][kDepth], b[kDepth][kTile], sums[16][kTile];
    for (unsigned i = 0; i < 4; i++)
        Factor::for_each_element(warp.row(in.rows[4 + i]),
                                 [&](unsigned m, unsigned k, float value) {
                                     a[i % 2 * kTile + m][i / 2 * Factor::kColumns + k] = value;
                                 });
    for (unsigned i = 0; i < 2; i++)
        Factor::for_each_element(
            warp.row(in.rows[8 + i]),
            [&](unsigned n, unsigned k, float value) { b[i * Factor::kColumns + k][n] = value; });
    const auto sum_of = [&sums](unsigned i, unsigned lane) -> double & {
        return sums[i / 2 * kTile + lane / 4][lane % 4 * 2 + i % 2];
    };
    for (unsigned i = 0; i < 4; i++)
        for (unsigned lane = 0; lane < kLanes; lane++)
            sum_of(i, lane) = get<float>(warp.row(in.rows[10 + i]), lane);
    for (unsigned m = 0; m < 16; m++)
        for (unsigned k = 0; k < kDepth; k++)
            for (unsigned n = 0; n < kTile; n++)
                sums[m][n] += a[m][k] * b[k][n];
    for (unsigned i = 0; i < 4; i++)
        for (unsigned lane = 0; lane < kLanes; lane++)
            put(warp.row(in.rows[i]), lane, truncate(sum_of(i, lane)));
    warp.launch->counters.tensor_core_instructions++;
}

template <class Factor>
void multiply(Decoder &d) {
    for (const ptx::Operand &result : d.items(0))
        d.add_result(result, kWord);
    for (size_t i = 1; i <= 3; i++)
        for (const ptx::Operand &source : d.items(i))
            d.add_source(source, kWord);
    d.instruction.run = fastest<run_multiply<Factor>>();
    d.needs_calibration();
}

} // namespace

Forms tensor_forms() {
    return {
        {"ldmatrix .sync .aligned .m8n8 .x1|.x2|.x4 .trans? shared? .b16", load_tiles},
        {"mma .sync .aligned .m16n8k16 .row .col .f32 .bf16 .bf16 .f32", multiply<Bf16>},
        {"mma .sync .aligned .m16n8k8 .row .col .f32 .tf32 .tf32 .f32", multiply<Tf32>},
    };
}

} // namespace gpusim
