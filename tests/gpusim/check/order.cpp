#include "check/order.h"

#include "core/fault.h"

#include <algorithm>
#include <unordered_set>

namespace gpusim {

void Order::start_launch() {
    first_ = next();
    if (first_ > 0xf0000000)
        fail(cudaErrorNotSupported, "this run is too long for the race checker's 32-bit clock");
    epochs_.clear();
    blocks_.clear();
    observers_.clear();
}

unsigned Order::add_block(uint64_t index_in_grid) {
    blocks_.emplace_back().index_in_grid = index_in_grid;
    return blocks_.size() - 1;
}

void Order::switch_to(unsigned block, unsigned warp, unsigned phase) {
    epochs_.push_back({block, warp, phase, {}});
}

Epoch Order::advance() {
    const EpochInfo current = epochs_.back();
    switch_to(current.block, current.warp, current.phase);
    return now();
}

void Order::sync_warp(Mask lanes) {
    const Epoch epoch = advance();
    blocks_[info(epoch).block].warp_syncs.push_back({epoch, lanes});
}

void Order::fence(Mask lanes) {
    const Epoch epoch = advance();
    blocks_[info(epoch).block].fences.push_back({epoch, lanes});
}

void Order::signal(const uint64_t *addresses, Mask lanes, bool reads, bool writes) {
    BlockLog &log = blocks_[epochs_.back().block];
    const bool sends = writes && !log.fences.empty(); // Without a fence it can order nothing.
    Epoch epoch = 0;
    for (const unsigned lane : Lanes{lanes}) {
        const bool observes = reads && observers_.count(addresses[lane]);
        if (!sends && !observes)
            continue;
        epoch = epoch ? epoch : advance();
        const Signal signal{{epoch, lane_bit(lane)}, addresses[lane]};
        std::vector<Point> &observers = observers_[signal.address];
        if (sends)
            log.sent.push_back(signal);
        if (observes) {
            log.observed.push_back(signal);
            observers.push_back(signal.at);
        }
    }
}

// For two epochs of one block: the lanes at one end that are ordered with `lanes` at the other.
Mask Order::linked(Epoch from, Epoch to, Mask lanes) const {
    if (from > to || lanes == 0)
        return 0;
    if (info(from).phase != info(to).phase)
        return kAllLanes;
    if (info(from).warp != info(to).warp)
        return 0;
    const std::vector<Point> &syncs = log_of(from).warp_syncs;
    auto sync = std::partition_point(syncs.begin(), syncs.end(),
                                     [from](Point point) { return point.epoch <= from; });
    Mask result = lanes;
    for (; sync != syncs.end() && sync->epoch <= to && result != kAllLanes; ++sync)
        if (info(sync->epoch).warp == info(from).warp && (sync->lanes & lanes))
            result |= sync->lanes;
    return result;
}

// The lanes of epoch `from` that have a fence between them and a signal of the same block.
Mask Order::released_by(Epoch from, Point signal) const {
    Mask result = 0;
    for (const Point &fence : log_of(from).fences)
        if (fence.epoch > from)
            result |= linked(from, fence.epoch,
                             fence.lanes & linked(fence.epoch, signal.epoch, signal.lanes));
    return result;
}

// The lanes of the current warp that come after an observation by their block.
Mask Order::acquired_from(Point observation, bool acquire) const {
    if (!acquire)
        return linked(observation.epoch, now(), observation.lanes);
    Mask result = 0;
    for (const Point &fence : log_of(now()).fences)
        result |= linked(fence.epoch, now(),
                         fence.lanes & linked(observation.epoch, fence.epoch, observation.lanes));
    return result;
}

bool Order::prove_directly(Point earlier, unsigned lane, bool acquire, Proof &proof) const {
    for (const Signal &sent : log_of(earlier.epoch).sent) {
        const Mask released = released_by(earlier.epoch, sent.at);
        if (!(released & earlier.lanes))
            continue;
        for (const Signal &seen : log_of(now()).observed) {
            if (seen.address != sent.address || seen.at.epoch <= sent.at.epoch)
                continue;
            const Mask acquired = acquired_from(seen.at, acquire);
            if (acquired & lane_bit(lane)) {
                proof = {now(), released, acquired, acquire};
                return true;
            }
        }
    }
    return false;
}

// Follows signals that other blocks observed and passed on, as in a tree of tickets.
bool Order::prove_by_relay(Point earlier, unsigned lane, bool acquire, Proof &proof) const {
    std::vector<Point> reached{earlier};
    std::unordered_set<const Point *> visited;
    for (size_t i = 0; i < reached.size(); i++) {
        const Point point = reached[i];
        if (i > 0 && prove_directly(point, lane, acquire, proof)) {
            proof.released = earlier.lanes;
            return true;
        }
        for (const Signal &sent : log_of(point.epoch).sent) {
            if (!(released_by(point.epoch, sent.at) & point.lanes))
                continue;
            for (const Point &observer : observers_.at(sent.address))
                if (observer.epoch > sent.at.epoch && visited.insert(&observer).second)
                    reached.push_back(observer);
        }
    }
    return false;
}

bool Order::precedes(Point earlier, unsigned lane, bool acquire) {
    if (info(earlier.epoch).block == epochs_.back().block &&
        (linked(earlier.epoch, now(), earlier.lanes) & lane_bit(lane)))
        return true;
    Proof &proof = epochs_[earlier.epoch - first_].latest;
    if (proof.reader == now() && (proof.released & earlier.lanes) &&
        (proof.acquired & lane_bit(lane)) && (proof.fenced || !acquire))
        return true;
    return prove_directly(earlier, lane, acquire, proof) ||
           prove_by_relay(earlier, lane, acquire, proof);
}

bool Order::atomics_follow(Epoch earlier) const {
    return log_of(earlier).last_atomic >= earlier && log_of(now()).last_atomic >= earlier;
}

} // namespace gpusim
