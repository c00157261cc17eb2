#include "perf/bench/cub_calls.h"

#include <cub/device/device_histogram.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_segmented_reduce.cuh>

cudaError_t mgpu_bench_launch_cub(bench_cub_call *c) {
    if (c->algorithm == BENCH_CUB_SUM)
        return cub::DeviceReduce::Sum(c->scratch, c->scratch_bytes, c->x,
                                      static_cast<float *>(c->results), c->values, c->stream);
    if (c->algorithm == BENCH_CUB_HISTOGRAM)
        return cub::DeviceHistogram::HistogramRange(
            c->scratch, c->scratch_bytes, c->x, static_cast<int *>(c->results), c->parts + 1,
            static_cast<const float *>(c->bounds), c->values, c->stream);
    const auto *offsets = static_cast<const int *>(c->bounds);
    auto *results = static_cast<cub::KeyValuePair<int, float> *>(c->results);
    return cub::DeviceSegmentedReduce::ArgMax(c->scratch, c->scratch_bytes, c->x, results, c->parts,
                                              offsets, offsets + 1, c->stream);
}
