// Choosing a tile. No result depends on the choice, so it may follow the number of rows.
#pragma once

#include "kernels/cuda/tiled/tile.cuh"

namespace mgpu {

constexpr int TALLEST_TILE = 256, SHORTEST_TILE = 16;

inline bool uses_tensor_cores(const mgpu_cuda *gpu, const mgpu_tile_program &p) {
    return p.precision != MGPU_PRECISION_FP32 && gpu->architecture >= 80;
}

inline int shortest_tile(const mgpu_cuda *gpu, const mgpu_tile_program &p) {
    return uses_tensor_cores(gpu, p) ? TILE_SQUARE : SHORTEST_TILE;
}

inline int64_t tile_bytes(const mgpu_tile_program &p, const TileLayout &t) {
    const int64_t weights = t.weights_stay ? int64_t{p.members} * p.member_floats : 0;
    return (int64_t{p.places} * t.stride() + weights) * sizeof(float);
}

// As far as shared memory decides; 0 if not even one fits.
inline int64_t tile_blocks_per_sm(const mgpu_cuda *gpu, const mgpu_tile_program &p,
                                  const TileLayout &t) {
    const int64_t bytes = tile_bytes(p, t);
    return bytes > gpu->block_shared_bytes
               ? 0
               : larger(1, gpu->processor_shared_bytes / (bytes + 1024));
}

// The threads that the widest dense step can keep busy, at 64 sums each.
inline int tile_threads(const mgpu_cuda *gpu, const mgpu_tile_program &p, const TileLayout &t) {
    return t.height() * (uses_tensor_cores(gpu, p) ? round_up(p.widest, TILE_SQUARE) : p.widest) /
           64;
}

// A taller tile reads the weights less often. But the tiles must fill the GPU, and above 64 rows it
// counts for more that a second block can compute while the first waits for memory.
inline TileLayout tallest_tile(const mgpu_cuda *gpu, const mgpu_tile_program &p, int64_t rows) {
    TileLayout t = {TALLEST_TILE, 1, false};
    while (t.rows > shortest_tile(gpu, p) &&
           (tile_threads(gpu, p, t) > TILE_THREADS ||
            tile_blocks_per_sm(gpu, p, t) < (t.rows > 64 ? 2 : 1) ||
            ceil_div(rows, t.rows) < mgpu_cuda_enough_blocks(gpu)))
        t.rows /= 2;
    return t;
}

// A short tile of an ensemble takes as many members side by side as fit.
inline TileLayout with_members_abreast(const mgpu_cuda *gpu, const mgpu_tile_program &p,
                                       TileLayout t) {
    const int rows = t.rows == SHORTEST_TILE ? 8 : t.rows;
    for (int abreast = TALLEST_TILE / rows; t.rows < 64 && abreast > 1; abreast--) {
        const TileLayout wider = {rows, abreast, false};
        if (p.members % abreast == 0 && tile_blocks_per_sm(gpu, p, wider) > 0)
            return wider;
    }
    return t;
}

struct TileLaunch {
    TileLayout layout;
    Shape shape;
};

// The blocks stay for the whole call, so there are only as many as can run at once.
inline TileLaunch plan_tiles(const mgpu_cuda *gpu, const mgpu_tile_program &p, int64_t rows) {
    constexpr int MOST_THREADS_AN_SM = TILE_THREADS * TILE_BLOCKS_PER_SM,
                  ENOUGH_THREADS_AN_SM = 384;
    TileLayout t = with_members_abreast(gpu, p, tallest_tile(gpu, p, rows));
    const int64_t tiles_an_sm = ceil_div(ceil_div(rows, t.rows), gpu->multiprocessors);
    const auto blocks = [&](const TileLayout &of) {
        return smaller(tiles_an_sm, tile_blocks_per_sm(gpu, p, of));
    };
    const TileLayout with_weights = {t.rows, t.abreast, true};
    if (t.abreast == 1 && !uses_tensor_cores(gpu, p) &&
        blocks(with_weights) >= larger(1, smaller(blocks(t), 3)))
        t = with_weights;
    // Where shared memory or the rows allow too few warps, a thread takes fewer sums.
    int threads = tile_threads(gpu, p, t);
    for (int i = 0;
         i < 2 && threads * blocks(t) < ENOUGH_THREADS_AN_SM && 2 * threads <= TILE_THREADS; i++)
        threads *= 2;
    threads = static_cast<int>(smaller(round_up(threads, WARP), TILE_THREADS));
    const int64_t most = gpu->multiprocessors * smaller(blocks(t), MOST_THREADS_AN_SM / threads);
    return {t,
            {blocks_for(rows, t.rows, most), static_cast<unsigned>(threads),
             static_cast<int>(tile_bytes(p, t))}};
}

// They halve the loads of weights, and are free where a multiprocessor has only one block anyway.
inline bool takes_two_squares(const mgpu_cuda *gpu, const TileLaunch &plan) {
    return plan.layout.rows > TILE_SQUARE &&
           plan.shape.grid.x <= static_cast<unsigned>(gpu->multiprocessors);
}

} // namespace mgpu
