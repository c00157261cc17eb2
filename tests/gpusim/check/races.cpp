#include "check/races.h"

#include "exec/cluster.h"

namespace gpusim {
namespace {

// An asynchronous copy may land at any time until its wait, so no barrier puts it in the past.
constexpr Epoch kNotYet = UINT32_MAX;

bool is_atomic(Manner manner) {
    return manner == Manner::Atomic || manner == Manner::BlockAtomic;
}

class Checker {
public:
    Checker(Warp &warp, const WarpAccess &access)
        : warp_(warp), access_(access), order_(warp.launch->order),
          floor_(access.allocation ? order_.first() : warp.block->phase_started),
          own_from_(access.allocation ? warp.block->resumed : warp.block->started),
          // A barrier does not excuse a write to what the kernel reads as read-only.
          own_until_(access.manner == Manner::ReadOnly ? 0 : warp.block->phase_started) {}

    template <bool Writes>
    void check() const {
        visit(access_.addresses, access_.lanes, access_.bytes, own_touch(),
              [this](Cell &cell, Touch touch) { Writes ? write(cell, touch) : read(cell, touch); });
    }

    void put_aside() const {
        QuietReads::Read &read =
            warp_.block->quiet_reads.reads.emplace_back(own_touch(), access_.lanes, access_.bytes);
        std::copy_n(access_.addresses, kLanes, read.addresses);
    }

    void enter_quiet_reads() const {
        std::vector<QuietReads::Read> &reads = warp_.block->quiet_reads.reads;
        for (const QuietReads::Read &read : reads)
            visit(read.addresses, read.lanes, read.bytes, read.touch,
                  [this](Cell &cell, Touch touch) { add_reader(cell, touch); });
        reads.clear();
    }

private:
    Touch own_touch() const {
        return {access_.manner == Manner::InFlight ? kNotYet : order_.now(), warp_.thread(0),
                access_.manner, warp_.pc()};
    }

    // Calls action(cell, touch) for each lane's cells. `first` is lane 0's touch.
    template <class Address, class Action>
    void visit(const Address *addresses, Mask lanes, unsigned bytes, Touch first,
               Action action) const {
        Shadow &shadow = access_.allocation ? access_.allocation->shadow : warp_.block->shadow;
        const unsigned shift = __builtin_ctz(bytes);
        // Neighbouring lanes mostly share a page.
        uint64_t page_number = UINT64_MAX;
        Cell *cells = nullptr;
        unsigned cell_shift = 0;
        for (const unsigned lane : Lanes{lanes}) {
            const uint64_t address = addresses[lane];
            if (address >> ShadowPage::kShift != page_number) {
                ShadowPage &page = shadow.page(warp_.launch->shadow_pool, address, shift);
                page_number = address >> ShadowPage::kShift;
                cells = page.cells.data();
                cell_shift = page.cell_shift;
            }
            Cell *cell = cells + (address % ShadowPage::kBytes >> cell_shift);
            for (Cell *end = cell + (bytes >> cell_shift); cell != end; cell++)
                action(*cell, first.of_lane(lane));
        }
    }
    // The quick test, which settles nearly everything: an earlier launch, or this block before
    // its last barrier.
    bool in_the_past(Touch earlier) const {
        return earlier.epoch() < floor_ ||
               (earlier.epoch() >= own_from_ && earlier.epoch() < own_until_);
    }

    bool same_thread(Touch earlier, Touch touch) const {
        return earlier.thread() == touch.thread() && earlier.epoch() >= own_from_;
    }

    void read(Cell &cell, Touch touch) const {
        if (!in_the_past(cell.writer) && !allowed(cell.writer, true, touch))
            report(cell.writer, "write", touch);
        add_reader(cell, touch);
    }

    void add_reader(Cell &cell, Touch touch) const {
        if (in_the_past(cell.readers[0]) || same_thread(cell.readers[0], touch))
            cell.readers[0] = touch;
        else
            cell.readers[1] = touch;
    }

    void write(Cell &cell, Touch touch) const {
        for (const Touch reader : cell.readers)
            if (!in_the_past(reader) && !allowed(reader, false, touch))
                report(reader, "read", touch);
        if (!in_the_past(cell.writer) && !allowed(cell.writer, true, touch)) {
            // Threads may all store the same value, as when they raise one flag.
            if (cell.writer.epoch() == kNotYet ||
                !(access_.unchanged >> touch.thread() % kLanes & 1))
                report(cell.writer, "write", touch);
            touch = Touch(touch.epoch(), touch.thread(), Manner::Agreed, touch.pc());
        }
        cell.writer = touch;
        if (touch.manner() == Manner::Plain)
            cell.readers[0] = cell.readers[1] = {};
    }

    // Whether the two may meet with no order between them.
    bool may_meet(Touch earlier, Manner manner) const {
        const Manner other = earlier.manner();
        if (other == Manner::Agreed)
            return !access_.writes;
        if (other == Manner::BlockAtomic || manner == Manner::BlockAtomic)
            if (order_.block_of(earlier.epoch()) != warp_.block->index_in_grid)
                return false;
        // Volatile words can carry their own flag, as in CUB's look-back. But once an atomic
        // announces them, the reader trusts that instead, and a fence must come between.
        if (other == Manner::Volatile && manner == Manner::Volatile)
            return access_.allocation &&
                   (access_.writes || !order_.atomics_follow(earlier.epoch()));
        return (is_atomic(other) || other == Manner::Volatile) &&
               (is_atomic(manner) || manner == Manner::Volatile);
    }

    [[gnu::noinline]] bool allowed(Touch earlier, bool earlier_wrote, Touch touch) const {
        if (earlier.epoch() == kNotYet || (earlier_wrote && touch.manner() == Manner::ReadOnly))
            return false;
        if (same_thread(earlier, touch) || may_meet(earlier, touch.manner()))
            return true;
        if (warp_.block->cluster && warp_.block->cluster->has_passed(earlier.epoch()))
            return true;
        // A plain load may hit a stale line in L1, unless its own side has a fence too.
        const bool acquire = !access_.writes && touch.manner() == Manner::Plain;
        return order_.precedes({earlier.epoch(), lane_bit(earlier.thread() % kLanes)},
                               touch.thread() % kLanes, acquire);
    }

    std::string diagnose(Touch earlier, Touch touch, uint64_t other_block) const {
        if (earlier.epoch() == kNotYet)
            return "use of an asynchronous copy's destination before its wait";
        if (touch.manner() == Manner::ReadOnly)
            return "read-only load (ld.global.nc) of memory that this launch wrote";
        if (other_block == warp_.block->index_in_grid)
            return earlier.thread() / kLanes == warp_.index ? "race between lanes"
                                                            : "race between warps";
        const bool released = order_.precedes(
            {earlier.epoch(), lane_bit(earlier.thread() % kLanes)}, touch.thread() % kLanes, false);
        return released ? "race between blocks (the reader needs a fence too, or __ldcg)"
                        : "race between blocks";
    }

    [[noreturn, gnu::noinline]] void report(Touch earlier, const char *did, Touch touch) const {
        const Launch &launch = *warp_.launch;
        const unsigned lane = touch.thread() % kLanes;
        const uint64_t address = access_.addresses[lane];
        const uint64_t other_block =
            access_.allocation ? order_.block_of(earlier.epoch()) : warp_.block->index_in_grid;
        const std::string place = access_.allocation ? launch.memory.describe(address)
                                                     : format("shared address 0x%lx", address);
        launch.fail(cudaErrorLaunchFailure,
                    format("%s at %s\n  %s by %s\n  earlier %s by %s",
                           diagnose(earlier, touch, other_block).c_str(), place.c_str(),
                           access_.writes ? "write" : "read",
                           warp_.describe(lane, touch.pc()).c_str(), did,
                           launch.describe(other_block, earlier.thread(), earlier.pc()).c_str()));
    }

    Warp &warp_;
    const WarpAccess &access_;
    Order &order_;
    const Epoch floor_;     // everything before this is in the past
    const Epoch own_from_;  // everything from this on is the block's own
    const Epoch own_until_; // and in the past, if before this
};

} // namespace

void check_races(Warp &warp, const WarpAccess &access) {
    const Checker checker(warp, access);
    if (!access.allocation) {
        QuietReads &quiet = warp.block->quiet_reads;
        if (!access.writes && quiet.admit(access.reach))
            return checker.put_aside();
        if (access.writes && quiet.note_write(access.reach))
            checker.enter_quiet_reads();
    }
    access.writes ? checker.check<true>() : checker.check<false>();
}

void complete_copy(Warp &warp, const Warp::AsyncCopy &copy) {
    Launch &launch = *warp.launch;
    ShadowPage &page =
        warp.block->shadow.page(launch.shadow_pool, copy.address, __builtin_ctz(copy.bytes));
    Cell *cells = page.cell_at(copy.address);
    for (int i = 0; i < copy.bytes >> page.cell_shift; i++) {
        const Touch issue = cells[i].writer;
        cells[i] = {Touch(launch.order.now(), issue.thread(), Manner::Plain, issue.pc()), {}};
    }
}

void abandon_copies(Warp &warp) {
    for (const Warp::AsyncCopy &copy : warp.copies)
        complete_copy(warp, copy);
    warp.copies.clear();
}

} // namespace gpusim
