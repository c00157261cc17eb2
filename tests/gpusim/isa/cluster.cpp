// The barrier of a cluster, and addresses in its other blocks' shared memory.
#include "exec/cluster.h"
#include "exec/access.h"
#include "isa/forms.h"
#include "isa/rows.h"

namespace gpusim {
namespace {

void require_cluster(Warp &warp, Mask lanes) {
    if (!warp.block->cluster)
        warp.fail(first_lane(lanes), cudaErrorLaunchFailure,
                  "a cluster instruction in a launch that has no cluster dimension");
}

void run_cluster_wait(Warp &warp, const Instruction &, Mask lanes) {
    require_cluster(warp, lanes);
    warp.block->arrive_for_cluster(warp, lanes);
}

// The pair counts as one barrier, at its wait, so nothing may come between them.
void run_arrive(Warp &warp, const Instruction &, Mask lanes) {
    if (warp.launch->program.code[warp.pc() + 1].run != run_cluster_wait)
        warp.fail(first_lane(lanes), cudaErrorNotSupported,
                  "work between a cluster barrier's arrive and its wait is not simulated");
}

template <Handler Run>
void barrier(Decoder &d) {
    d.expect_operands(0);
    d.needs_calibration();
    d.instruction.run = Run;
}

// Rows: result, generic address, rank. A block's own rank gives its ordinary address.
void run_map(Warp &warp, const Instruction &in, Mask lanes) {
    require_cluster(warp, lanes);
    for (const unsigned lane : Lanes{lanes}) {
        const u64 address = get<u64>(warp.row(in.rows[1]), lane), rank = warp.row(in.rows[2])[lane];
        if (address >> kWindowShift << kWindowShift != window_of(ptx::Space::Shared) ||
            rank >= warp.block->cluster->blocks.size())
            warp.fail(lane, cudaErrorIllegalAddress,
                      format("out-of-bounds mapa of address 0x%lx to block %lu", address, rank));
        const u64 tag = rank == warp.block->rank ? 0 : (rank + 1) << kRankShift;
        put<u64>(warp.row(in.rows[0]), lane, (address & ~kRankBits) | tag);
    }
}

void map_address(Decoder &d) {
    d.expect_operands(3);
    d.needs_calibration();
    d.add_result(d.operand(0), d.type());
    d.add_source(d.operand(1), d.type());
    d.add_source(d.operand(2), kWord);
    d.instruction.run = run_map;
}

} // namespace

Forms cluster_forms() {
    return {
        {"barrier .cluster .arrive .release? .aligned?", barrier<run_arrive>},
        {"barrier .cluster .wait .acquire? .aligned?", barrier<run_cluster_wait>},
        {"mapa .u64", map_address},
    };
}

} // namespace gpusim
