// Cooperative groups' clusters: their barrier, and loads, stores and atomics on the shared memory
// of other blocks.
#include "calibration/inputs.cuh"

#include <cooperative_groups.h>

namespace cg = cooperative_groups;

constexpr int kThreads = 64, kBlocks = 4, kClusters = 3, kBins = kThreads * kBlocks;

// Each block holds a quarter of its cluster's bins. It then passes them to the next block, and
// reports those that the block after that received.
__global__ void count_and_rotate(const int *values, int count, int *counts) {
    __shared__ int bins[kThreads], received[kThreads];
    const cg::cluster_group cluster = cg::this_cluster();
    const unsigned rank = cluster.block_rank(), blocks = cluster.num_blocks();
    bins[threadIdx.x] = 0;
    cluster.sync();
    for (int i = blockIdx.x * kThreads + threadIdx.x; i < count; i += gridDim.x * kThreads)
        atomicAdd(cluster.map_shared_rank(bins, values[i] / kThreads) + values[i] % kThreads, 1);
    cluster.sync();
    cluster.map_shared_rank(received, (rank + 1) % blocks)[threadIdx.x] = bins[threadIdx.x];
    cluster.sync();
    atomicAdd(counts + (rank + 1) % blocks * kThreads + threadIdx.x,
              cluster.map_shared_rank(received, (rank + 2) % blocks)[threadIdx.x]);
    cluster.sync();
}

CASE(cluster_histogram) {
    const Input<int> values(5000, 0, kBins - 1);
    std::vector<int> expected(kBins);
    for (const int value : values.host)
        expected[value]++;
    Buffer<int> counts(kBins);
    require(launch_clusters(count_and_rotate, kClusters * kBlocks, kBlocks, kThreads, values.data(),
                            int(values.host.size()), counts.data()));
    return holds(counts, expected);
}
