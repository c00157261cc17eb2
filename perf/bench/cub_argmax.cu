#include "perf/bench/cub_argmax.h"

#include <cub/device/device_segmented_reduce.cuh>

cudaError_t mgpu_bench_launch_cub_argmax(bench_cub_argmax *a) {
    auto *results = static_cast<cub::KeyValuePair<int, float> *>(a->results);
    return cub::DeviceSegmentedReduce::ArgMax(a->scratch, a->scratch_bytes, a->x, results, a->rows,
                                              a->offsets, a->offsets + 1, a->stream);
}
