// Happens-before among the threads of one launch.
//
// Time is counted in epochs. An epoch is a stretch of one warp's work with no synchronisation in
// it, and epochs are numbered in the order in which they ran, across launches. Synchronisation is
// only logged as it happens; the logs are searched when two accesses meet, which is rare.
#pragma once

#include "core/lanes.h"

#include <unordered_map>
#include <vector>

namespace gpusim {

using Epoch = uint32_t;

class Order {
public:
    // Some lanes of the warp that ran in an epoch.
    struct Point {
        Epoch epoch;
        Mask lanes;
    };

    void start_launch();
    // Returns the number by which the other calls know the block.
    unsigned add_block(uint64_t index_in_grid);
    // Starts an epoch for a warp. `phase` counts the barriers that its block has passed.
    void switch_to(unsigned block, unsigned warp, unsigned phase);

    // These log what lanes of the current warp do.
    void sync_warp(Mask lanes);
    void fence(Mask lanes);
    void signal(const uint64_t *addresses, Mask lanes, bool reads, bool writes);
    void note_atomic() { blocks_[epochs_.back().block].last_atomic = now(); }

    // Whether `earlier` (one lane) happens before what `lane` of the current warp does now.
    // Between blocks that takes a fence, a signal and its observation; with `acquire`, also a
    // fence after the observation.
    bool precedes(Point earlier, unsigned lane, bool acquire);
    // Whether the block of `earlier` has run an atomic since, and the current block has too.
    bool atomics_follow(Epoch earlier) const;

    Epoch first() const { return first_; }
    Epoch now() const { return next() - 1; }
    Epoch next() const { return first_ + epochs_.size(); }
    uint64_t block_of(Epoch epoch) const { return log_of(epoch).index_in_grid; }

private:
    // That `released` lanes of an epoch precede `acquired` lanes of epoch `reader`.
    struct Proof {
        Epoch reader = 0;
        Mask released = 0;
        Mask acquired = 0;
        bool fenced = false;
    };
    struct EpochInfo {
        unsigned block, warp, phase;
        Proof latest; // A warp tends to read many values from the same source.
    };
    struct Signal {
        Point at;
        uint64_t address;
    };
    struct BlockLog {
        uint64_t index_in_grid = 0;
        Epoch last_atomic = 0;
        std::vector<Point> warp_syncs, fences;
        std::vector<Signal> sent, observed;
    };

    const EpochInfo &info(Epoch epoch) const { return epochs_[epoch - first_]; }
    const BlockLog &log_of(Epoch epoch) const { return blocks_[info(epoch).block]; }
    Epoch advance();
    Mask linked(Epoch from, Epoch to, Mask lanes) const;
    Mask released_by(Epoch from, Point signal) const;
    Mask acquired_from(Point observation, bool acquire) const;
    bool prove_directly(Point earlier, unsigned lane, bool acquire, Proof &proof) const;
    bool prove_by_relay(Point earlier, unsigned lane, bool acquire, Proof &proof) const;

    Epoch first_ = 1;
    std::vector<EpochInfo> epochs_;
    std::vector<BlockLog> blocks_;
    std::unordered_map<uint64_t, std::vector<Point>> observers_; // by address signalled
};

} // namespace gpusim
