// One run of a kernel over its grid.
#pragma once

#include "core/counters.h"
#include "core/random.h"
#include "exec/block.h"
#include "exec/memory.h"

namespace gpusim {

struct Shape {
    Extent grid, block;
    size_t dynamic_shared = 0;    // bytes
    uint64_t resident_blocks = 1; // how many the device holds at once
    unsigned cluster = 0;         // blocks, along x; 0 for none
};

// What outlives a launch.
struct Machine {
    explicit Machine(uint64_t seed) : random(seed) {}

    Memory memory;
    Random random;
    Order order;
    ShadowPool shadow_pool;
    std::vector<std::unique_ptr<Block>> blocks;
};

class Launch {
public:
    Launch(Machine &machine, int on_device, Program &kernel, KernelCounters &kernel_counters,
           const Shape &launch_shape, std::vector<uint8_t> arguments);
    Launch(const Launch &) = delete;
    ~Launch();

    void run();

    // Something happened that a spinning thread might be waiting for.
    void note_progress() { idle_turns_ = 0; }

    // The block is spinning. Faults if that has gone on for too long.
    void note_spin(const Block &block);

    std::string describe(uint64_t block, unsigned thread, uint32_t pc) const;
    [[noreturn]] void fail(cudaError_t code, const std::string &what) const;

    const int device;
    Program &program;
    KernelCounters &counters;
    const Shape shape;
    std::vector<uint8_t> parameters;
    Memory &memory;
    Random &random;
    Order &order;
    ShadowPool &shadow_pool;

private:
    uint64_t next_block_index();
    Block &spare_block();
    void retire(Block &block);
    bool give_turn(Block &block);
    void run_blocks();
    void run_clusters();

    std::vector<std::unique_ptr<Block>> &blocks_;
    size_t blocks_joined_ = 0;
    std::vector<Block *> spare_;
    std::vector<uint64_t> wave_; // blocks of the current wave that have not started
    uint64_t started_ = 0;
    uint64_t busiest_ = 0;
    uint64_t idle_turns_ = 0;
};

} // namespace gpusim
