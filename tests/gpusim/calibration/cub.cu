// CUB's device-wide algorithms: shuffles, atomics, and blocks that wait for each other.
#include "calibration/inputs.cuh"

#include <algorithm>
#include <cub/device/device_histogram.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>
#include <numeric>

// Many tiles, the last one ragged.
constexpr int kCount = 100003;

// CUB's calls first size their scratch memory, and then run.
template <class Algorithm>
static void run(Algorithm algorithm) {
    size_t bytes = 0;
    require(algorithm(nullptr, bytes));
    Buffer<char> scratch(bytes);
    require(algorithm(scratch.data(), bytes));
    require(cudaDeviceSynchronize());
}

CASE(reduce) {
    const Input<float> in(kCount, -8, 8);
    Buffer<float> sum(1, 0);
    run([&](void *scratch, size_t &bytes) {
        return cub::DeviceReduce::Sum(scratch, bytes, in.data(), sum.data(), kCount);
    });
    return sum.at(0) == std::accumulate(in.host.begin(), in.host.end(), 0.0);
}

CASE(scan) {
    const Input<int> in(kCount, -1000, 1000);
    Buffer<int> sums(kCount, 0);
    run([&](void *scratch, size_t &bytes) {
        return cub::DeviceScan::InclusiveSum(scratch, bytes, in.data(), sums.data(), kCount);
    });
    std::vector<int> expected(kCount);
    std::partial_sum(in.host.begin(), in.host.end(), expected.begin());
    return holds(sums, expected);
}

CASE(histogram) {
    const Input<unsigned char> in(kCount, 0, 255);
    Buffer<int> counts(64, 0);
    run([&](void *scratch, size_t &bytes) {
        return cub::DeviceHistogram::HistogramEven(scratch, bytes, in.data(), counts.data(), 65, 0,
                                                   256, kCount);
    });
    std::vector<int> expected(64);
    for (const unsigned char value : in.host)
        expected[value / 4]++;
    return holds(counts, expected);
}

// The sort is stable, so the values have one right order even where keys repeat.
CASE(radix_sort) {
    const Input<int> keys(kCount, -100000, 100000), values(kCount, 0, 1 << 30);
    Buffer<int> sorted_keys(kCount, 0), sorted_values(kCount, 0);
    run([&](void *scratch, size_t &bytes) {
        return cub::DeviceRadixSort::SortPairs(scratch, bytes, keys.data(), sorted_keys.data(),
                                               values.data(), sorted_values.data(), kCount);
    });
    std::vector<int> order(kCount), expected_keys, expected_values;
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(),
                     [&](int a, int b) { return keys.host[a] < keys.host[b]; });
    for (const int i : order) {
        expected_keys.push_back(keys.host[i]);
        expected_values.push_back(values.host[i]);
    }
    return holds(sorted_keys, expected_keys) && holds(sorted_values, expected_values);
}
