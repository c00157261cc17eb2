// What one warp's request would cost the memory system. Proxies for speed, never timings.
#pragma once

#include "core/lanes.h"

namespace gpusim {

// The distinct 32-byte sectors of global memory.
unsigned count_sectors(const uint64_t *addresses, Mask lanes);

// The passes over shared memory's 32 banks of 4 bytes, beyond the fewest for this access size.
unsigned count_bank_conflicts(const uint64_t *addresses, Mask lanes, unsigned bytes);

// The same for an atomic, in which lanes take turns at a word too. Recent GPUs merge additions of
// 1, which this does not credit.
unsigned count_atomic_conflicts(const uint64_t *addresses, Mask lanes);

} // namespace gpusim
