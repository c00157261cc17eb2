// A warp's 32 lanes, and sets of them.
#pragma once

#include <cstdint>

namespace gpusim {

using Mask = uint32_t; // bit i stands for lane i

constexpr unsigned kLanes = 32;
constexpr Mask kAllLanes = 0xffffffff;

constexpr Mask lane_bit(unsigned lane) {
    return Mask{1} << lane;
}
constexpr unsigned first_lane(Mask lanes) {
    return __builtin_ctz(lanes);
}
constexpr unsigned count_lanes(Mask lanes) {
    return __builtin_popcount(lanes);
}

// for (unsigned lane : Lanes{mask}) visits the set bits in rising order.
struct Lanes {
    Mask left;

    Lanes begin() const { return *this; }
    static Lanes end() { return {0}; }
    bool operator!=(Lanes other) const { return left != other.left; }
    unsigned operator*() const { return first_lane(left); }
    void operator++() { left &= left - 1; }
};

} // namespace gpusim
