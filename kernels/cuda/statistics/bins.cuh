// A block's tallies in shared memory, and the 64-bit counts that they go to.
//
// The lanes of a warp that add to one word take turns. Two things keep data that crowds into a few
// bins from doing that: each lane has its own copy of the bins, as far as there is room, and a
// thread counts a streak of values for one bin in a register.
#pragma once

#include "kernels/cuda/common/load16.cuh"

namespace mgpu {

struct Streak {
    uint32_t address, length;
};

class Bins {
public:
    // The whole block must call it, and then meet at a barrier before it adds.
    template <int WORDS>
    __device__ Bins(uint32_t (&words)[WORDS], int bins)
        : words_(words), bins_(bins), copies_(WARP) {
        while (copies_ * bins > WORDS)
            copies_ /= 2;
#pragma unroll 1
        for (int i = threadIdx.x; i < copies_ * bins; i += COUNT_THREADS)
            words[i] = 0;
        own_first_ = shared_address(words + (lane() & (copies_ - 1)));
    }

    __device__ Streak start() const {
        return {own_first_, 0};
    }

    __device__ void add(Streak &streak, int bin, bool counts) const {
        const uint32_t address = address_of(bin);
        const bool ends = counts & (address != streak.address);
        if (ends)
            add_to_bin(streak);
        streak = {ends ? address : streak.address, (ends ? 0 : streak.length) + counts};
    }

    __device__ void end(Streak streak) const {
        if (streak.length > 0)
            add_to_bin(streak);
    }

    __device__ void add_many(int bin, uint32_t count) const {
        end({address_of(bin), count});
    }

    // After a barrier. Blocks that are not `alone` add to counts that are already there.
    __device__ void write(int64_t *counts, bool alone, bool accumulate) const {
#pragma unroll 1
        for (int bin = threadIdx.x; bin < bins_; bin += COUNT_THREADS) {
            uint32_t total = 0;
            // Neighbours start at different copies, which puts them in different banks.
#pragma unroll 4
            for (int i = 0, first = bin * copies_ / WARP; i < copies_; i++)
                total += words_[bin * copies_ + ((first + i) & (copies_ - 1))];
            if (alone && !accumulate)
                counts[bin] = total;
            else if (total > 0)
                atomicAdd(reinterpret_cast<unsigned long long *>(counts + bin), total);
        }
    }

private:
    __device__ uint32_t address_of(int bin) const {
        return own_first_ + bin * (4 * copies_);
    }

    // Spelt out, because atomicAdd works out where shared memory starts every time.
    __device__ static void add_to_bin(Streak streak) {
        asm volatile("red.shared.add.u32 [%0], %1;" ::"r"(streak.address), "r"(streak.length)
                     : "memory");
    }

    uint32_t *words_;
    int bins_, copies_;
    uint32_t own_first_; // the address of this lane's copy of bin 0
};

// What must come before a launch whose blocks share their counts.
inline cudaError_t prepare_counts(const mgpu_cuda *gpu, void *counts, int64_t bytes,
                                  unsigned sharing_blocks, bool accumulate) {
    return sharing_blocks == 1 || accumulate ? cudaSuccess
                                             : cudaMemsetAsync(counts, 0, bytes, gpu->stream);
}

} // namespace mgpu
