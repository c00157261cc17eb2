// Most reads of shared memory are of data that nobody writes until the next barrier. Such a read
// can only race with a write that comes later, so it is put aside, and entered in the shadow only
// if a write comes near it. That spares a tiled product nearly all of its race checks.
#pragma once

#include "check/shadow.h"

#include <algorithm>

namespace gpusim {

class QuietReads {
public:
    struct Read {
        // Leaves the addresses unset, as they are filled at once.
        Read(Touch first, Mask its_lanes, unsigned size)
            : touch(first), lanes(its_lanes), bytes(size) {}

        Touch touch; // of lane 0
        Mask lanes;
        unsigned bytes;
        uint32_t addresses[kLanes];
    };

    void cover(size_t bytes) { chunks_.resize(std::max(chunks_.size(), bytes / kChunkBytes + 1)); }

    // At a barrier, or at the start of a block.
    void start_phase() {
        phase_++;
        reads.clear();
    }

    // If nothing in these bytes has been written in this phase, notes that they have been read.
    bool admit(Span span) {
        for (uint64_t i = first(span); i <= last(span); i++) {
            if (chunks_[i].written == phase_)
                return false;
            chunks_[i].read = phase_;
        }
        return reads.size() < kMostReads;
    }

    // Returns whether a read that was put aside may overlap the write.
    bool note_write(Span span) {
        bool near_a_read = false;
        for (uint64_t i = first(span); i <= last(span); i++) {
            chunks_[i].written = phase_;
            near_a_read |= chunks_[i].read == phase_;
        }
        return near_a_read;
    }

    std::vector<Read> reads;

private:
    static constexpr uint64_t kChunkBytes = 256;
    static constexpr size_t kMostReads = 1 << 14;

    // The latest phase in which it was read, and written.
    struct Chunk {
        uint64_t read = 0, written = 0;
    };

    static uint64_t first(Span span) { return span.start / kChunkBytes; }
    static uint64_t last(Span span) { return (span.start + span.size - 1) / kChunkBytes; }

    std::vector<Chunk> chunks_;
    uint64_t phase_ = 0;
};

} // namespace gpusim
