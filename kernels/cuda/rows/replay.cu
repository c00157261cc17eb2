// A replay buffer's two operations. Remembering takes three launches, with a thread for each row:
// they number the rows, give each slot to the last row that wants it, and copy the rows that won.
#include "kernels/cuda/common/reduce.cuh"
#include "kernels/reservoir.h"

namespace mgpu {

constexpr int REPLAY_THREADS = MGPU_REMEMBER_BLOCK_ROWS;
constexpr int DRAW_LANES = 8; // that copy one row

// A row's number is 0 if it has none, and at first counts from the start of its block.
struct RememberScratch {
    uint64_t *numbers, *block_counts, *seen;
    int64_t row;
    bool has_row;

    __device__ explicit RememberScratch(const mgpu_remember_rows_args &args)
        : numbers(args.scratch), block_counts(numbers + args.given.inputs.rows),
          seen(block_counts + gridDim.x), row(int64_t{blockIdx.x} * REPLAY_THREADS + threadIdx.x),
          has_row(row < args.given.inputs.rows) {}
};

__global__ void __launch_bounds__(REPLAY_THREADS, 2)
    number_rows_kernel(const __grid_constant__ mgpu_remember_rows_args args) {
    __shared__ int warp_counts[REPLAY_THREADS / WARP];
    const RememberScratch s(args);
    const bool counts = s.has_row && mgpu_can_learn_from(&args, s.row);
    int number = __popc(__ballot_sync(ALL_LANES, counts) << (WARP - 1 - lane()));
    if (lane() == WARP - 1)
        warp_counts[warp()] = number;
    __syncthreads();
#pragma unroll 1
    for (int earlier = 0; earlier < warp(); earlier++)
        number += warp_counts[earlier];
    if (s.has_row)
        s.numbers[s.row] = counts ? number : 0;
    if (threadIdx.x == REPLAY_THREADS - 1)
        s.block_counts[blockIdx.x] = number;
}

__global__ void __launch_bounds__(REPLAY_THREADS, 2)
    claim_slots_kernel(const __grid_constant__ mgpu_remember_rows_args args) {
    const RememberScratch s(args);
    int earlier_rows = 0;
#pragma unroll 1
    for (unsigned block = threadIdx.x; block < blockIdx.x; block += REPLAY_THREADS)
        earlier_rows += static_cast<int>(s.block_counts[block]);
    const uint64_t before = mgpu_rows_seen(&args.reservoir) + all_sum<REPLAY_THREADS>(earlier_rows);
    if (blockIdx.x == gridDim.x - 1 && threadIdx.x == 0)
        *s.seen = before + s.block_counts[blockIdx.x];
    if (!s.has_row || s.numbers[s.row] == 0)
        return;
    const uint64_t number = s.numbers[s.row] += before;
    const int64_t slot = mgpu_slot_for(&args.reservoir, number);
    if (slot >= 0)
        atomicMax(reinterpret_cast<unsigned long long *>(args.reservoir.numbers + slot), number);
}

__global__ void __launch_bounds__(REPLAY_THREADS, 2)
    fill_slots_kernel(const __grid_constant__ mgpu_remember_rows_args args) {
    const RememberScratch s(args);
    const mgpu_reservoir &r = args.reservoir;
    if (s.row == 0)
        *r.seen = *s.seen;
    const uint64_t number = s.has_row ? s.numbers[s.row] : 0;
    const int64_t slot = number > 0 ? mgpu_slot_for(&r, number) : -1;
    if (slot >= 0 && r.numbers[slot] == number)
        mgpu_copy_weighted_row(&r.slots, slot, &args.given, s.row, 0, 1);
}

__global__ void __launch_bounds__(REPLAY_THREADS, 2)
    draw_rows_kernel(const __grid_constant__ mgpu_draw_rows_args args) {
    const int64_t row = (int64_t{blockIdx.x} * REPLAY_THREADS + threadIdx.x) / DRAW_LANES;
    if (row < args.drawn.inputs.rows)
        mgpu_copy_weighted_row(&args.drawn, row, &args.reservoir.slots, mgpu_slot_drawn(&args, row),
                               threadIdx.x % DRAW_LANES, DRAW_LANES);
}

} // namespace mgpu

cudaError_t mgpu_cuda_remember_rows(const mgpu_cuda *gpu, const mgpu_remember_rows_args *args) {
    using namespace mgpu;
    const Shape shape = {blocks_for(args->given.inputs.rows, REPLAY_THREADS), REPLAY_THREADS};
    if (const cudaError_t error = launch(gpu, number_rows_kernel, shape, *args))
        return error;
    if (const cudaError_t error = launch(gpu, claim_slots_kernel, shape, *args))
        return error;
    return launch(gpu, fill_slots_kernel, shape, *args);
}

cudaError_t mgpu_cuda_draw_rows(const mgpu_cuda *gpu, const mgpu_draw_rows_args *args) {
    using namespace mgpu;
    const unsigned blocks = blocks_for(args->drawn.inputs.rows, REPLAY_THREADS / DRAW_LANES);
    return launch(gpu, draw_rows_kernel, {blocks, REPLAY_THREADS}, *args);
}
