// Kernels with one planted bug each. A report must name a line that is marked "planted".
#include "tests/program.cuh"

#include <cuda_pipeline_primitives.h>

// ---- Memory

__global__ void fill_bytes(char *bytes, int first, int count) {
    if (threadIdx.x < count)
        bytes[first + int(threadIdx.x)] = 1; // planted
}

CASE(one_byte_past_the_end) {
    Buffer<char> bytes(13);
    fill_bytes<<<1, 32>>>(bytes, 0, 13 + bug);
    return bytes.at(12) == 1;
}

CASE(one_byte_before_the_start) {
    Buffer<char> bytes(13);
    fill_bytes<<<1, 32>>>(bytes, -bug, 13);
    return bytes.at(0) == 1;
}

CASE(use_after_free) {
    char *bytes;
    require(cudaMalloc(&bytes, 8));
    if (!bug)
        fill_bytes<<<1, 32>>>(bytes, 0, 8);
    require(cudaFree(bytes));
    Buffer<char> successor(8);
    fill_bytes<<<1, 32>>>(bug ? bytes : successor, 0, 8);
    return successor.at(7) == 1;
}

CASE(pageable_pointer_in_kernel) {
    static char bytes[8];
    if (!bug)
        require(cudaHostRegister(bytes, sizeof bytes, 0));
    fill_bytes<<<1, 32>>>(bytes, 0, 8);
    require(cudaDeviceSynchronize());
    require(cudaHostUnregister(bytes));
    return bytes[7] == 1;
}

CASE(other_device) {
    Buffer<char> bytes(8);
    require(cudaSetDevice(bug));
    fill_bytes<<<1, 32>>>(bytes, 0, 8);
    return bytes.at(7) == 1;
}

CASE(fault_that_nobody_waits_for) {
    static char bytes[8];
    fill_bytes<<<1, 32>>>(bytes, 0, bug);
    return cudaGetLastError() == cudaSuccess;
}

__global__ void sum_quad(const float *values, float *sum) {
    const float4 quad = *reinterpret_cast<const float4 *>(values); // planted
    *sum = quad.x + quad.y + quad.z + quad.w + 1;
}

CASE(misaligned) {
    Buffer<float> values(8), sum(1);
    sum_quad<<<1, 1>>>(values + (bug ? 2 : 4), sum);
    return sum.at(0) == 1;
}

CASE(unwritten_global) {
    Buffer<float> values(4, 4 - bug), sum(1);
    sum_quad<<<1, 1>>>(values, sum);
    return sum.at(0) == 1;
}

CASE(unwritten_through_a_copy) {
    Buffer<float> original(4, 4 - bug), values(4), sum(1);
    require(cudaMemcpy(values, original, 4 * sizeof(float), cudaMemcpyDeviceToDevice));
    sum_quad<<<1, 1>>>(values, sum);
    return sum.at(0) == 1;
}

__global__ void two_tiles(float *out, int written, int read) {
    __shared__ float first[32], second[32];
    if (threadIdx.x < written)
        first[threadIdx.x] = second[threadIdx.x] = 1;
    __syncthreads();
    out[threadIdx.x] = first[read] + second[31 - threadIdx.x]; // planted
}

CASE(shared_overrun) {
    Buffer<float> out(32);
    two_tiles<<<1, 32>>>(out, 32, 31 + bug);
    return out.at(0) == 2;
}

CASE(unwritten_shared) {
    Buffer<float> out(32);
    two_tiles<<<1, 32>>>(out, 32 - bug, 0);
    return out.at(0) == 2;
}

// ---- Races within a block

// Each thread reads what its partner wrote, and then overwrites its own.
template <bool Warp>
__global__ void exchange(int *out, bool first_sync, bool second_sync) {
    __shared__ int slots[64];
    slots[threadIdx.x] = threadIdx.x; // planted
    if (first_sync)
        Warp ? __syncwarp() : __syncthreads();
    const int seen = slots[threadIdx.x ^ (Warp ? 1 : 32)]; // planted
    if (second_sync)
        Warp ? __syncwarp() : __syncthreads();
    slots[threadIdx.x] = seen + 1; // planted
    __syncthreads();
    out[threadIdx.x] = slots[63 - threadIdx.x];
}

template <bool Warp>
static bool run_exchange(bool first_sync, bool second_sync) {
    Buffer<int> out(64);
    exchange<Warp><<<1, 64>>>(out, first_sync, second_sync);
    return out.at(63) == (Warp ? 2 : 33);
}

CASE(lanes_read_too_soon) {
    return run_exchange<true>(!bug, true);
}
CASE(lanes_overwrite_too_soon) {
    return run_exchange<true>(true, !bug);
}
CASE(warps_read_too_soon) {
    return run_exchange<false>(!bug, true);
}
CASE(warps_overwrite_too_soon) {
    return run_exchange<false>(true, !bug);
}

// As in a tiled product: everyone reads the tile, and then the later warp fills it again.
__global__ void refill(int *out, bool barrier, bool asynchronous) {
    __shared__ int tile[64];
    tile[threadIdx.x] = 1;
    __syncthreads();
    const int seen = tile[threadIdx.x ^ 32]; // planted
    if (barrier)
        __syncthreads();
    if (atomicAdd(out + 64, 1) >= 32) {
        if (asynchronous)
            __pipeline_memcpy_async(&tile[threadIdx.x], out + 65, 4);
        else
            tile[threadIdx.x] = 0;
    }
    __pipeline_commit();
    __pipeline_wait_prior(0);
    __syncthreads();
    out[threadIdx.x] = seen + tile[threadIdx.x];
}

static bool run_refill(bool barrier, bool asynchronous) {
    Buffer<int> out(66);
    refill<<<1, 64>>>(out, barrier, asynchronous);
    return out.at(0) + out.at(32) == 3;
}

CASE(store_to_a_tile_in_use) {
    return run_refill(!bug, false);
}
CASE(copy_to_a_tile_in_use) {
    return run_refill(!bug, true);
}

__global__ void half_warps(int *slots, int distance) {
    slots[threadIdx.x] = threadIdx.x;
    __syncwarp(threadIdx.x < 16 ? 0x0000ffff : 0xffff0000);
    slots[32 + threadIdx.x] = slots[threadIdx.x ^ distance]; // planted
}

CASE(partial_warp_sync) {
    Buffer<int> slots(64);
    half_warps<<<1, 32>>>(slots, bug ? 16 : 8);
    return slots.at(32) == 8;
}

// ---- Races between blocks

__global__ void store_short(short *slots, int blocks_a_slot, int step) {
    slots[blockIdx.x / blocks_a_slot] = 1 + step * blockIdx.x; // planted
}

CASE(blocks_share_a_slot) {
    Buffer<short> slots(4); // Neighbours in one word are no race.
    store_short<<<4, 1>>>(slots, 1 + bug, 1);
    return slots.at(3) == 4;
}

CASE(blocks_disagree_on_a_flag) {
    Buffer<short> flag(1);
    store_short<<<4, 32>>>(flag, 4, bug);
    return flag.at(0) == 1;
}

// The last block to finish adds up everyone's values.
template <class Partial>
__global__ void last_block(Partial *partials, unsigned *ticket, int *total, bool writer_fence,
                           bool barrier, bool reader_fence) {
    __shared__ bool last;
    partials[blockIdx.x * blockDim.x + threadIdx.x] = 1;
    if (writer_fence)
        __threadfence();
    if (barrier)
        __syncthreads();
    if (threadIdx.x == 0)
        last = atomicInc(ticket, gridDim.x - 1) == gridDim.x - 1;
    __syncthreads();
    if (!last)
        return;
    if (reader_fence)
        __threadfence();
    for (unsigned block = 0; block < gridDim.x; block++)
        atomicAdd(total, partials[block * blockDim.x + threadIdx.x]); // planted
}

template <class Partial>
static bool run_last_block(bool writer_fence, bool barrier, bool reader_fence) {
    Buffer<int> partials(5 * 64, 0), total(1);
    Buffer<unsigned> ticket(1);
    last_block<Partial><<<5, 64>>>(partials, ticket, total, writer_fence, barrier, reader_fence);
    return total.at(0) == 5 * 64;
}

CASE(ticket_without_fence) {
    return run_last_block<int>(!bug, true, true);
}
CASE(ticket_without_barrier) {
    return run_last_block<int>(true, !bug, true);
}
CASE(ticket_without_reader_fence) {
    return run_last_block<int>(true, true, !bug);
}
CASE(volatile_ticket_without_fence) {
    return run_last_block<volatile int>(!bug, true, false);
}

// Pairs of blocks share a ticket, and the pairs' winners share another.
__global__ void ticket_tree(int *slots, unsigned *tickets, bool relay_fence) {
    slots[blockIdx.x] = 1;
    __threadfence();
    if (atomicAdd(&tickets[blockIdx.x / 2], 1) == 0)
        return;
    if (relay_fence)
        __threadfence();
    if (atomicAdd(&tickets[2], 1) == 1)
        for (unsigned block = 0; block < gridDim.x; block++)
            slots[block] = 7; // planted
}

CASE(ticket_tree_without_relay_fence) {
    Buffer<int> slots(4);
    Buffer<unsigned> tickets(3);
    ticket_tree<<<4, 1>>>(slots, tickets, !bug);
    return slots.at(0) == 7;
}

__global__ void read_back(int *slots, bool read_only) {
    slots[threadIdx.x] = 5;
    __syncthreads();
    const int *other = &slots[31 - threadIdx.x];
    slots[32 + threadIdx.x] = read_only ? __ldg(other) : *other; // planted
}

CASE(read_only_load_of_written_data) {
    Buffer<int> slots(64);
    read_back<<<1, 32>>>(slots, bug);
    return slots.at(32) == 5;
}

// ---- Barriers and deadlock

__global__ void leave_early(int *out, int stayers) {
    if (threadIdx.x >= stayers)
        return;
    __syncthreads(); // planted
    out[threadIdx.x] = 1;
}

CASE(exit_before_barrier) {
    Buffer<int> out(64);
    leave_early<<<1, 64>>>(out, bug ? 40 : 64);
    return out.at(0) == 1;
}

__global__ void two_barriers(int *out, int split) {
    if (threadIdx.x < split)
        out[threadIdx.x] = __syncthreads_count(1); // planted
    else
        __syncthreads(); // planted
}

CASE(different_barriers) {
    Buffer<int> out(64);
    two_barriers<<<1, 64>>>(out, bug ? 32 : 64);
    return out.at(0) == 64;
}

__global__ void half_shuffle(int *out, unsigned mask) {
    int value = threadIdx.x;
    if (threadIdx.x < 16)
        value = __shfl_xor_sync(mask, value, 1); // planted
    __syncthreads();
    out[threadIdx.x] = value;
}

static bool run_half_shuffle(unsigned mask) {
    Buffer<int> out(32);
    half_shuffle<<<1, 32>>>(out, mask);
    return out.at(14) == 15;
}

CASE(mask_names_absent_lanes) {
    return run_half_shuffle(bug ? 0xffffffff : 0xffff);
}
CASE(mask_omits_a_lane) {
    return run_half_shuffle(bug ? 0x7fff : 0xffff);
}

__global__ void grid_barrier(unsigned *arrived) {
    if (threadIdx.x != 0)
        return;
    atomicAdd(arrived, 1);
    while (*static_cast<volatile unsigned *>(arrived) < gridDim.x) { // planted
    }
}

CASE(spin_on_blocks_that_cannot_start) {
    int fit, sms;
    require(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&fit, grid_barrier, 1024, 0));
    require(cudaDeviceGetAttribute(&sms, cudaDevAttrMultiProcessorCount, 0));
    Buffer<unsigned> arrived(1);
    grid_barrier<<<fit * sms + bug, 1024>>>(arrived);
    return arrived.at(0) == unsigned(fit * sms);
}

// ---- Order

// Everyone takes a slot. The bug is to assume that they come in order.
__global__ void take_slots(unsigned *next, unsigned *slots, unsigned threads_apart, bool in_order) {
    const unsigned me = (blockIdx.x * blockDim.x + threadIdx.x) / threads_apart;
    if (threadIdx.x % threads_apart == 0)
        slots[in_order ? atomicAdd(next, 1) : me] = me;
}

static bool run_take_slots(unsigned blocks, unsigned threads, unsigned apart, bool bug) {
    Buffer<unsigned> next(1), slots(16);
    take_slots<<<blocks, threads>>>(next, slots, apart, bug);
    bool sorted = true;
    for (unsigned i = 0; i < 16; i++) {
        printf("%u ", slots.at(i));
        sorted &= slots.at(i) == i;
    }
    return sorted;
}

CASE(assumes_block_order) {
    return run_take_slots(16, 1, 1, bug);
}
CASE(assumes_warp_order) {
    return run_take_slots(1, 512, 32, bug);
}
CASE(assumes_lane_order) {
    return run_take_slots(1, 16, 1, bug);
}

// ---- Asynchronous copies

// Streams four rows through two stages; each thread sums its partner's column.
__global__ void pipeline(const int *rows, int *sums, bool lax_wait, bool barrier_before_reuse) {
    __shared__ int stages[2][64];
    int sum = 0;
    for (int row = 0; row <= 4; row++) {
        if (row < 4)
            __pipeline_memcpy_async(&stages[row % 2][threadIdx.x], // planted
                                    &rows[row * 64 + threadIdx.x], 4);
        __pipeline_commit();
        lax_wait ? __pipeline_wait_prior(2) : __pipeline_wait_prior(1);
        __syncthreads();
        if (row > 0)
            sum += stages[(row - 1) % 2][threadIdx.x ^ 32] + 1; // planted
        if (barrier_before_reuse)
            __syncthreads();
    }
    sums[threadIdx.x] = sum;
}

static bool run_pipeline(bool lax_wait, bool barrier_before_reuse) {
    Buffer<int> rows(4 * 64), sums(64);
    pipeline<<<1, 64>>>(rows, sums, lax_wait, barrier_before_reuse);
    return sums.at(0) == 4;
}

CASE(copy_lands_late) {
    return run_pipeline(bug, true);
}
CASE(copy_lands_early) {
    return run_pipeline(false, !bug);
}

// ---- What gpusim must refuse to guess at

template <int Which>
__global__ void odd_instruction(unsigned *out) {
    unsigned value = 0;
    if (Which == 1)
        asm volatile("pmevent 1;"); // planted
    if (Which == 2)
        asm("prmt.b32.f4e %0, 1, 0, 0;" : "=r"(value)); // planted
    if (Which == 3)
        __trap(); // planted
    *out = value + 1;
}

static bool run_odd(void (*kernel)(unsigned *), bool bug) {
    Buffer<unsigned> out(1);
    (bug ? kernel : odd_instruction<0>)<<<1, 1>>>(out);
    return out.at(0) == 1;
}

CASE(unknown_instruction) {
    return run_odd(odd_instruction<1>, bug);
}
CASE(unknown_modifier) {
    return run_odd(odd_instruction<2>, bug);
}
CASE(trap) {
    return run_odd(odd_instruction<3>, bug);
}
