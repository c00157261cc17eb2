// Clusters of blocks, on sm_90 and later. Built for an older architecture these trap; the host
// never launches them there.
#pragma once

#include <cooperative_groups.h>

namespace mgpu {

// Also makes every write before it visible to the whole cluster.
__device__ inline void cluster_barrier() {
#if __CUDA_ARCH__ >= 900
    cooperative_groups::this_cluster().sync();
#else
    __trap();
#endif
}

// The same place in another block's shared memory.
template <class T>
__device__ T *in_block(T *mine, [[maybe_unused]] int block) {
#if __CUDA_ARCH__ >= 900
    return cooperative_groups::this_cluster().map_shared_rank(mine, block);
#else
    __trap();
    return mine;
#endif
}

} // namespace mgpu
