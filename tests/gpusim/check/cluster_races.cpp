#include "check/cluster_races.h"

#include "exec/cluster.h"
#include "exec/launch.h"

#include <algorithm>

namespace gpusim {
namespace {

Touch touch_of(const Warp &warp, const WarpAccess &access) {
    return {warp.launch->order.now(), warp.thread(0), access.manner, warp.pc()};
}

} // namespace

ClusterRaces::ClusterRaces(const Cluster &cluster)
    : cluster_(cluster), hosts_(cluster.blocks.size()) {
    for (unsigned rank = 0; rank < hosts_.size(); rank++) {
        const size_t bytes = cluster.blocks[rank]->shared_bytes();
        hosts_[rank].words.resize(bytes / 4 + 1);
        hosts_[rank].visited_pages.resize((bytes >> kPageShift) + 1);
    }
}

bool ClusterRaces::is_current(const Visit &visit) const {
    return visit.phase == cluster_.phase;
}

std::string ClusterRaces::describe(const Visit &visit) const {
    const Block &block = *cluster_.blocks[visit.rank];
    return std::string(visit.writes ? "write by " : "read by ") +
           block.launch->describe(block.index_in_grid, visit.touch.thread(), visit.touch.pc());
}

void ClusterRaces::fail(const std::string &what) const {
    cluster_.blocks[0]->launch->fail(cudaErrorLaunchFailure, what);
}

// Two visits from one block are ordered if one thread made both, or by that block's barrier.
void ClusterRaces::check(unsigned host_rank, uint64_t address, const Visit &visit) const {
    const Word &word = hosts_[host_rank].words[address / 4];
    for (const Visit *other : {&word.write, &word.reads[0], &word.reads[1]}) {
        if (!is_current(*other) || !(other->writes || visit.writes))
            continue;
        const bool atomic =
            other->touch.manner() == Manner::Atomic && visit.touch.manner() == Manner::Atomic;
        const bool ordered = other->rank == visit.rank &&
                             (other->touch.thread() == visit.touch.thread() ||
                              other->touch.epoch() < cluster_.blocks[visit.rank]->phase_started);
        if (!atomic && !ordered)
            fail(format("race within a cluster at shared address 0x%lx of its block %u\n  %s\n  "
                        "and %s",
                        address, host_rank, describe(visit).c_str(), describe(*other).c_str()));
    }
}

void ClusterRaces::note_visit(const Warp &warp, unsigned host_rank, const WarpAccess &access) {
    Host &host = hosts_[host_rank];
    const Touch first = touch_of(warp, access);
    for (const unsigned lane : Lanes{access.lanes}) {
        const Visit visit = {first.of_lane(lane), static_cast<uint16_t>(warp.block->rank),
                             access.writes, cluster_.phase};
        if (cluster_.phase == 0)
            fail("another block's shared memory is used before a cluster barrier shows that it "
                 "has started\n  " +
                 describe(visit));
        const uint64_t start = access.addresses[lane];
        for (uint64_t address = start; address < start + access.bytes; address += 4) {
            check(host_rank, address, visit);
            Word &word = host.words[address / 4];
            const bool second = is_current(word.reads[0]) && word.reads[0].rank != visit.rank;
            (visit.writes ? word.write : word.reads[second]) = visit;
        }
        host.visited_pages[start >> kPageShift] = true;
        host.latest = visit;
    }
}

void ClusterRaces::note_own(const Warp &warp, const WarpAccess &access) {
    OwnAccess &own = hosts_[warp.block->rank].own.emplace_back(OwnAccess{
        touch_of(warp, access), access.reach, access.lanes, access.bytes, access.writes, {}});
    std::copy_n(access.addresses, kLanes, own.addresses);
}

void ClusterRaces::check_own(unsigned rank, const OwnAccess &access) const {
    const std::vector<bool> &pages = hosts_[rank].visited_pages;
    const auto from = pages.begin() + (access.reach.start >> kPageShift);
    const auto to =
        pages.begin() + ((access.reach.start + access.reach.size - 1) >> kPageShift) + 1;
    if (std::find(from, to, true) == to)
        return;
    for (const unsigned lane : Lanes{access.lanes})
        for (unsigned at = 0; at < access.bytes; at += 4)
            check(rank, access.addresses[lane] + at,
                  {access.touch.of_lane(lane), static_cast<uint16_t>(rank), access.writes,
                   cluster_.phase});
}

void ClusterRaces::end_phase(bool blocks_exit) {
    for (unsigned rank = 0; rank < hosts_.size(); rank++) {
        Host &host = hosts_[rank];
        if (is_current(host.latest)) {
            if (blocks_exit)
                fail("another block's shared memory is used, and no cluster barrier keeps that "
                     "block from exiting first\n  " +
                     describe(host.latest));
            for (const OwnAccess &access : host.own)
                check_own(rank, access);
            std::fill(host.visited_pages.begin(), host.visited_pages.end(), false);
        }
        host.own.clear();
    }
}

} // namespace gpusim
