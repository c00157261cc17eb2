// Clusters with one planted bug each. A report must name a line that is marked "planted".
#include "tests/program.cuh"

#include <cooperative_groups.h>

enum Flaw {
    kNone,
    kNotStarted,
    kReadsTooSoon,
    kSameSlot,
    kMayHaveExited,
    kLeavesEarly,
    kNoSuchBlock
};

// Each block posts its rank to the next, and reports what it and the block before it received.
__global__ void pass_round(int *seen, Flaw flaw) {
    __shared__ int inbox;
    const auto cluster = cooperative_groups::this_cluster();
    const unsigned rank = cluster.block_rank(), blocks = cluster.num_blocks();
    const unsigned next = flaw == kSameSlot ? 0 : (rank + 1) % (blocks + (flaw == kNoSuchBlock));
    if (flaw == kLeavesEarly && rank == 1)
        return;
    if (flaw != kNotStarted)
        cluster.sync();                            // planted
    *cluster.map_shared_rank(&inbox, next) = rank; // planted
    if (flaw != kReadsTooSoon)
        cluster.sync();
    seen[2 * rank] = inbox;
    if (flaw == kReadsTooSoon)
        cluster.sync();
    seen[2 * rank + 1] = *cluster.map_shared_rank(&inbox, (rank + blocks - 1) % blocks); // planted
    if (flaw != kMayHaveExited)
        cluster.sync();
}

static bool run_round(bool bug, Flaw flaw, unsigned blocks = 4, unsigned grid = 0) {
    Buffer<int> seen(2 * blocks);
    require(launch_clusters(pass_round, grid ? grid : blocks, blocks, 1, seen.data(),
                            bug ? flaw : kNone));
    return seen.at(4) == 1 && seen.at(5) == 0;
}

CASE(cluster_block_has_not_started) {
    return run_round(bug, kNotStarted);
}
CASE(cluster_reads_too_soon) {
    return run_round(bug, kReadsTooSoon);
}
CASE(cluster_shares_a_slot) {
    return run_round(bug, kSameSlot);
}
CASE(cluster_block_may_have_exited) {
    return run_round(bug, kMayHaveExited);
}
CASE(cluster_block_leaves_early) {
    return run_round(bug, kLeavesEarly);
}
CASE(cluster_has_no_such_block) {
    return run_round(bug, kNoSuchBlock);
}
CASE(cluster_does_not_divide_the_grid) {
    return run_round(false, kNone, 4, 4 + bug);
}
CASE(large_cluster_without_opt_in) {
    require(cudaFuncSetAttribute(pass_round, cudaFuncAttributeNonPortableClusterSizeAllowed, !bug));
    return run_round(false, kNone, 16);
}
