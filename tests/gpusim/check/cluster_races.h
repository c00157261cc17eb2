// Races on the shared memory of a cluster. Only a cluster barrier orders two of its blocks, so
// within a phase between barriers no block may touch what another writes, atomics aside.
//
// A visit from another block is checked against other visits at once. A block's own accesses are
// far more, and are only logged; at the barrier, those near a visit are checked too.
#pragma once

#include "check/races.h"

namespace gpusim {

class Cluster;

class ClusterRaces {
public:
    explicit ClusterRaces(const Cluster &cluster);

    void note_own(const Warp &warp, const WarpAccess &access);
    void note_visit(const Warp &warp, unsigned host_rank, const WarpAccess &access);
    void end_phase(bool blocks_exit);

private:
    static constexpr unsigned kPageShift = 8;

    struct Visit {
        Touch touch;
        uint16_t rank = 0;
        bool writes = false;
        unsigned phase = UINT32_MAX;
    };
    // Four bytes. The reads are the first of the phase, and the latest by any other block.
    struct Word {
        Visit write, reads[2];
    };
    struct OwnAccess {
        Touch touch; // lane 0's
        Span reach;
        Mask lanes;
        unsigned bytes;
        bool writes;
        uint32_t addresses[kLanes];
    };
    struct Host {
        std::vector<Word> words;
        std::vector<bool> visited_pages; // in this phase
        Visit latest;
        std::vector<OwnAccess> own;
    };

    bool is_current(const Visit &visit) const;
    void check(unsigned host_rank, uint64_t address, const Visit &visit) const;
    void check_own(unsigned rank, const OwnAccess &access) const;
    std::string describe(const Visit &visit) const;
    [[noreturn]] void fail(const std::string &what) const;

    const Cluster &cluster_;
    std::vector<Host> hosts_; // by rank
};

} // namespace gpusim
