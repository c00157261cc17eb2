// A thread block: its warps, its shared memory and its barrier.
#pragma once

#include "check/quiet_reads.h"
#include "exec/warp.h"

namespace gpusim {

class Cluster;

class Block {
public:
    // Blocks are reused, to spare the allocations.
    void join(Launch &owner);
    void start(uint64_t index);
    // Returns true once every thread has exited, or false if some wait for another block.
    bool run();

    // `votes` of the lanes bring a true predicate, for bar.red.
    void arrive(Warp &warp, Mask lanes, unsigned votes);
    // The same for a cluster's barrier. There run() returns false, and its next call passes it.
    void arrive_for_cluster(Warp &warp, Mask lanes);
    bool waits_for_cluster() const { return for_cluster_ && !spinner(); }
    std::string describe_first_arrival() const;
    unsigned votes() const { return votes_; }
    // Whether the bytes lie within one shared variable.
    bool holds_shared(uint64_t address, uint64_t bytes) const;
    uint64_t shared_bytes() const; // up to the end of the last
    // A warp with lanes that have yielded, or null.
    const Warp *spinner() const;

    Launch *launch = nullptr;
    Cluster *cluster = nullptr; // if the launch has them
    unsigned rank = 0;          // in that
    uint64_t index_in_grid = 0;
    uint64_t instructions = 0;
    std::vector<uint8_t> shared;
    Shadow shadow;
    QuietReads quiet_reads;
    Epoch started = 0;       // its first epoch
    Epoch resumed = 0;       // its first since another block ran
    Epoch phase_started = 0; // its first since the last barrier

private:
    void run_warps();
    void check_barrier() const;
    void release_barrier();

    std::vector<Warp> warps_; // may hold spares beyond warp_order_.size()
    std::vector<unsigned> warp_order_;
    std::vector<Span> shared_spans_;
    unsigned number_ = 0; // as Order knows it
    unsigned phase_ = 0;
    unsigned arrived_ = 0;
    unsigned votes_ = 0;
    bool for_cluster_ = false;
    uint32_t barrier_pc_ = 0;
    unsigned first_arrival_ = 0; // a thread
};

} // namespace gpusim
