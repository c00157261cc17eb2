// Blocks that run together, and can reach each other's shared memory. They take turns, each up to
// the next cluster barrier. Clusters run one after another.
#pragma once

#include "check/cluster_races.h"

namespace gpusim {

// mapa gives another block's shared address as its own, with that block's rank plus 1 up here.
constexpr unsigned kRankShift = 24;
constexpr uint64_t kRankBits = uint64_t{0xFF} << kRankShift;

class Cluster {
public:
    // The blocks, in rank order, have been started.
    Cluster(Launch &launch, std::vector<Block *> members);
    Cluster(const Cluster &) = delete;
    ~Cluster();

    void run();

    // Whether a cluster barrier lies between that epoch of one of its blocks and now.
    bool has_passed(Epoch epoch) const { return epoch >= started_ && epoch < phase_started_; }

    const std::vector<Block *> blocks;
    unsigned phase = 0; // the cluster barriers passed
    ClusterRaces races;

private:
    void run_to_barrier();

    Launch &launch_;
    Epoch started_, phase_started_;
};

} // namespace gpusim
