// Races between the lanes, warps and blocks of one launch.
#pragma once

#include "exec/launch.h"

namespace gpusim {

struct WarpAccess {
    Allocation *allocation; // null for shared memory
    const uint64_t *addresses;
    Span reach; // holds every lane's bytes
    Mask lanes;
    unsigned bytes; // a lane; each address is aligned to the next power of two
    Manner manner;
    bool writes;
    Mask unchanged; // lanes that stored the value already there
};

// Faults if the access meets an earlier one that it is not ordered with, and records it.
void check_races(Warp &warp, const WarpAccess &access);

// The copy has been waited for: from here on it counts as a write by its thread.
void complete_copy(Warp &warp, const Warp::AsyncCopy &copy);

// For a warp whose block has ended: nobody will wait for its copies.
void abandon_copies(Warp &warp);

} // namespace gpusim
