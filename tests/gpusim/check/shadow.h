// Who last wrote and read each piece of memory during the current launch.
#pragma once

#include "check/order.h"

#include <memory>
#include <vector>

namespace gpusim {

struct Span {
    uint64_t start, size; // bytes
};

// How an access takes part in the memory model.
enum class Manner : uint8_t {
    Plain,
    PastL1,   // ld.cg and ld.cv: cannot see a stale line
    ReadOnly, // ld.global.nc: the kernel promises that it never writes the data
    Volatile,
    BlockAtomic, // atomic within its block only
    Atomic,      // also ld and st marked relaxed, acquire or release
    Agreed,      // a write of the value that another thread had just written
    InFlight,    // the destination of an asynchronous copy that has not been waited for
};

// One thread's access.
struct Touch {
    static constexpr unsigned kPcBits = 19;

    // One word, so that it is stored and loaded whole: the epoch (32 bits), the thread in its
    // block (10), the manner (3) and the instruction.
    uint64_t bits = 0;

    Touch() = default;
    Touch(Epoch when, unsigned thread, Manner manner, unsigned pc)
        : bits(when | uint64_t{thread | static_cast<unsigned>(manner) << 10 | pc << 13} << 32) {}

    Epoch epoch() const { return static_cast<Epoch>(bits); }
    unsigned thread() const { return bits >> 32 & 1023; }
    Manner manner() const { return static_cast<Manner>(bits >> 42 & 7); }
    unsigned pc() const { return bits >> 45; }

    // From lane 0's.
    Touch of_lane(unsigned lane) const {
        Touch touch = *this;
        touch.bits += uint64_t{lane} << 32;
        return touch;
    }
};

// Two readers stand for all: the first that may still matter, and the latest.
struct Cell {
    Touch writer;
    Touch readers[2];
};

// A page's cells are as wide as the narrowest access to it, so that 16-byte accesses cost one
// cell and byte accesses are still told apart.
struct ShadowPage {
    static constexpr unsigned kShift = 10;
    static constexpr uint64_t kBytes = uint64_t{1} << kShift;

    uint64_t address = 0;
    unsigned cell_shift = 0; // log2 of the bytes a cell
    ShadowPage **owner = nullptr;
    std::vector<Cell> cells;

    Cell *cell_at(uint64_t at) { return &cells[at % kBytes >> cell_shift]; }
    void refine(unsigned shift);
};

// Pages are lent for one launch. They are reused without clearing: old epochs conflict with
// nothing.
class ShadowPool {
public:
    ShadowPage *lend(ShadowPage **owner, uint64_t address, unsigned cell_shift);
    void recall_all();
    std::vector<ShadowPage *> lent() const;

private:
    std::vector<std::unique_ptr<ShadowPage>> pages_;
    size_t lent_ = 0;
};

// The pages of one allocation, or of one block's shared memory.
class Shadow {
public:
    // Only while no page is lent to it.
    void cover(uint64_t address, uint64_t size);

    ShadowPage &page(ShadowPool &pool, uint64_t address, unsigned access_shift) {
        ShadowPage *&page = pages_[(address >> ShadowPage::kShift) - first_page_];
        if (!page)
            page = pool.lend(&page, address, access_shift);
        else if (page->cell_shift > access_shift)
            page->refine(access_shift);
        return *page;
    }

private:
    uint64_t first_page_ = 0;
    std::vector<ShadowPage *> pages_;
};

} // namespace gpusim
