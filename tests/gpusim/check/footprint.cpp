#include "check/footprint.h"

#include <algorithm>

namespace gpusim {

Footprint::Footprint(const Launch &launch)
    : name_("kernel " + launch.program.name), program_(&launch.program), launch_(&launch) {
    std::vector<ShadowPage *> pages = launch.shadow_pool.lent();
    std::sort(pages.begin(), pages.end(),
              [](const ShadowPage *a, const ShadowPage *b) { return a->address < b->address; });
    const Epoch first = launch.order.first();
    for (ShadowPage *page : pages) {
        if (page->address < launch.program.dynamic_shared_start + launch.shape.dynamic_shared)
            continue; // shared memory
        const uint64_t step = uint64_t{1} << page->cell_shift;
        for (uint64_t at = page->address; at < page->address + ShadowPage::kBytes; at += step) {
            const Cell &cell = *page->cell_at(at);
            const bool writes = cell.writer.epoch() >= first;
            const Touch touch = writes ? cell.writer : cell.readers[0];
            if (touch.epoch() >= first)
                runs_.push_back(
                    {at, at + step, writes, touch, launch.order.block_of(touch.epoch())});
        }
    }
}

void Footprint::add(uint64_t address, uint64_t bytes, bool writes) {
    const auto place = std::partition_point(
        runs_.begin(), runs_.end(), [address](const Run &run) { return run.start < address; });
    runs_.insert(place, {address, address + bytes, writes, {}, 0});
}

void Footprint::check_against(const Footprint &earlier, const Memory &memory) const {
    auto mine = runs_.begin(), theirs = earlier.runs_.begin();
    while (mine != runs_.end() && theirs != earlier.runs_.end()) {
        const uint64_t start = std::max(mine->start, theirs->start);
        const bool both_atomic =
            mine->touch.manner() == Manner::Atomic && theirs->touch.manner() == Manner::Atomic;
        if (start < std::min(mine->end, theirs->end) && (mine->writes || theirs->writes) &&
            !both_atomic)
            fail(cudaErrorLaunchFailure, "race between streams at %s\n  %s\n  and %s",
                 memory.describe(start).c_str(), describe(*mine).c_str(),
                 earlier.describe(*theirs).c_str());
        mine->end < theirs->end ? ++mine : ++theirs;
    }
}

void Footprint::compact() {
    std::vector<Run> joined;
    for (const Run &run : runs_) {
        if (!joined.empty() && joined.back().end == run.start &&
            joined.back().writes == run.writes && joined.back().touch.pc() == run.touch.pc())
            joined.back().end = run.end;
        else
            joined.push_back(run);
    }
    runs_ = std::move(joined);
    launch_ = nullptr;
}

std::string Footprint::describe(const Run &run) const {
    std::string text = (run.writes ? "write in " : "read in ") + name_;
    if (launch_)
        text += ", by " + launch_->describe(run.block, run.touch.thread(), run.touch.pc());
    else if (program_)
        text += ", at " + program_->source_of(run.touch.pc());
    return text;
}

} // namespace gpusim
