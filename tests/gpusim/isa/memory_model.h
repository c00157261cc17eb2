// The modifiers by which ld, st, atom and red take part in the memory model.
#pragma once

#include "exec/access.h"
#include "exec/decoder.h"

namespace gpusim {

// In Instruction::mode. A release is a fence before the access, and an acquire one after it.
constexpr uint32_t kFenceBefore = 1 << 0;
constexpr uint32_t kFenceAfter = 1 << 1;

inline void decode_ordering(Decoder &d, bool is_atomic) {
    const bool releases = d.has(".release") || d.has(".acq_rel");
    const bool acquires = d.has(".acquire") || d.has(".acq_rel");
    Manner &manner = d.instruction.access.manner;
    if (is_atomic || releases || acquires || d.has(".relaxed"))
        manner = d.has(".cta") ? Manner::BlockAtomic : Manner::Atomic;
    else if (d.has(".volatile"))
        manner = Manner::Volatile;
    else if (d.has(".nc"))
        manner = Manner::ReadOnly;
    else if (d.has(".cg") || d.has(".cv"))
        manner = Manner::PastL1;
    if (manner == Manner::Atomic)
        d.instruction.mode |= (releases ? kFenceBefore : 0) | (acquires ? kFenceAfter : 0);
}

inline void fence_if(uint32_t flag, Warp &warp, const Instruction &in, Mask lanes) {
    if (in.mode & flag)
        warp.launch->order.fence(lanes);
}

} // namespace gpusim
