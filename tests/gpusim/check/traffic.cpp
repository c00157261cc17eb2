#include "check/traffic.h"

#include <algorithm>

namespace gpusim {
namespace {

// The distinct values of address >> shift.
unsigned distinct_units(const uint64_t *addresses, Mask lanes, unsigned shift, uint64_t *units) {
    unsigned count = 0;
    uint64_t highest = 0, previous = UINT64_MAX;
    for (const unsigned lane : Lanes{lanes}) {
        const uint64_t unit = addresses[lane] >> shift;
        if (unit == previous)
            continue;
        if (unit > highest || std::find(units, units + count, unit) == units + count)
            units[count++] = unit;
        highest = std::max(highest, unit);
        previous = unit;
    }
    return count;
}

// One pass serves 128 bytes: `slots` units, each from its own banks. Lanes may share a unit.
unsigned extra_passes(const uint64_t *addresses, Mask lanes, unsigned shift, unsigned slots) {
    uint64_t units[kLanes];
    for (const unsigned lane : Lanes{lanes})
        units[addresses[lane] >> shift & (slots - 1)] = addresses[lane] >> shift;
    uint64_t clash = 0;
    for (const unsigned lane : Lanes{lanes})
        clash |= units[addresses[lane] >> shift & (slots - 1)] ^ addresses[lane] >> shift;
    if (!clash)
        return 0;
    uint8_t depth[kLanes] = {};
    for (unsigned i = distinct_units(addresses, lanes, shift, units); i-- > 0;)
        depth[units[i] & (slots - 1)]++;
    return *std::max_element(depth, depth + slots) - 1;
}

} // namespace

unsigned count_sectors(const uint64_t *addresses, Mask lanes) {
    uint64_t sectors[kLanes];
    return distinct_units(addresses, lanes, 5, sectors);
}

// 8-byte accesses are served a half-warp at a time, and 16-byte ones a quarter.
unsigned count_bank_conflicts(const uint64_t *addresses, Mask lanes, unsigned bytes) {
    const unsigned shift = __builtin_ctz(std::max(bytes, 4U));
    const unsigned slots = 128 >> shift;
    unsigned conflicts = 0;
    for (unsigned first = 0; first < kLanes; first += slots)
        conflicts +=
            extra_passes(addresses, lanes & kAllLanes >> (kLanes - slots) << first, shift, slots);
    return conflicts;
}

unsigned count_atomic_conflicts(const uint64_t *addresses, Mask lanes) {
    uint8_t depth[kLanes] = {}, deepest = 1;
    for (const unsigned lane : Lanes{lanes})
        deepest = std::max(deepest, ++depth[addresses[lane] / 4 % kLanes]);
    return deepest - 1;
}

} // namespace gpusim
