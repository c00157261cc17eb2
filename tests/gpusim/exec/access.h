// A warp's memory access: where it lands, and every check and count that goes with it.
#pragma once

#include "exec/launch.h"

#include <cstring>

namespace gpusim {

// A generic address has the state space in its top byte; global memory has none there.
constexpr unsigned kWindowShift = 56;
constexpr uint64_t window_of(ptx::Space space) {
    return space >= ptx::Space::Shared ? uint64_t(space) << kWindowShift : 0;
}

// Use: `for (Request r(...); r.next();) { move the data of r.lanes; r.finish(); }`.
// The loop runs once unless the lanes point into different allocations or spaces.
class Request {
public:
    enum Effect { Reads = 1, Writes = 2, Updates = 3 };

    Request(Warp &warp, const Instruction &instruction, const Access &access, Effect effect,
            Mask lanes);

    // Takes the next lanes that share an allocation, and checks their bounds and alignment.
    bool next();
    uint8_t *data(unsigned lane) const {
        return reinterpret_cast<uint8_t *>(origin_ + addresses[lane] + lane * lane_stride_);
    }
    // Copies each lane's bytes to its element.
    template <class Element>
    void gather(Element (&elements)[kLanes]) const {
        if (lanes == kAllLanes && lane_stride_ == 0) {
            const uint64_t origin = origin_;
#pragma GCC unroll 8
            for (unsigned lane = 0; lane < kLanes; lane++)
                memcpy(&elements[lane], reinterpret_cast<void *>(origin + addresses[lane]),
                       sizeof(Element));
            return;
        }
        for (const unsigned lane : Lanes{lanes})
            memcpy(&elements[lane], data(lane), sizeof(Element));
    }
    // The reverse. Returns the lanes that stored what was there.
    template <class Element>
    Mask scatter(const Element (&elements)[kLanes]) const {
        const uint64_t origin = origin_, stride = lane_stride_;
        Mask unchanged = 0;
        for (const unsigned lane : Lanes{lanes}) {
            void *place = reinterpret_cast<void *>(origin + addresses[lane] + lane * stride);
            unchanged |= Mask{memcmp(place, &elements[lane], sizeof(Element)) == 0} << lane;
            memcpy(place, &elements[lane], sizeof(Element));
        }
        return unchanged;
    }
    // Checks for races and unwritten memory, and counts. `unchanged` lanes stored what was there.
    void finish(Mask unchanged = 0);

    uint64_t addresses[kLanes];
    Mask lanes = 0;
    unsigned bytes; // a lane; may be lowered before next(), for a copy that reads less

private:
    bool locate(uint64_t low, uint64_t high);
    [[noreturn]] void reject(unsigned lane, const char *problem, cudaError_t code) const;
    void check_written() const;
    unsigned cost() const;
    bool locate_shared();
    void finish_global(Mask unchanged);

    Warp &warp_;
    const Instruction &instruction_;
    const Access &access_;
    Effect effect_;
    Mask left_;
    ptx::Space space_ = ptx::Space::Generic;
    Allocation *allocation_ = nullptr;
    Block *host_ = nullptr; // whose shared memory it is
    uint64_t origin_ = 0;   // the host address of address 0
    uint64_t lane_stride_ = 0;
    Span reach_ = {};
    uint32_t pattern_ = 0; // 0 if unknown
};

} // namespace gpusim
