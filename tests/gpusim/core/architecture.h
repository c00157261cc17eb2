// The GPUs that gpusim can stand in for, with the limits that NVIDIA's programming guide lists.
#pragma once

#include <cstddef>

namespace gpusim {

struct Architecture {
    int number; // 10 * major + minor
    int sms;    // of a common card: T4, A100, H100, RTX 5090
    int threads_per_sm;
    int blocks_per_sm;
    size_t shared_per_sm;    // bytes
    size_t shared_per_block; // bytes, once the kernel has opted in
    size_t shared_reserved;  // bytes that the system takes for each block
    unsigned cluster_blocks; // the most, once the kernel has opted in; 0 without clusters
};

constexpr size_t kKiB = 1024;
constexpr Architecture kArchitectures[] = {
    {75, 40, 1024, 16, 64 * kKiB, 64 * kKiB, 0, 0},
    {80, 108, 2048, 32, 164 * kKiB, 163 * kKiB, kKiB, 0},
    {90, 132, 2048, 32, 228 * kKiB, 227 * kKiB, kKiB, 16},
    {120, 170, 1536, 24, 100 * kKiB, 99 * kKiB, kKiB, 8},
};

constexpr int kMaxDevices = 16;
constexpr unsigned kMaxThreadsPerBlock = 1024;
constexpr unsigned kMaxBlockDepth = 64;
constexpr unsigned kMaxGridWidth = 0x7fffffff;
constexpr unsigned kMaxGridHeight = 65535; // and depth
constexpr unsigned kRegistersPerSm = 65536;
constexpr unsigned kClusterWithoutOptIn = 8;
constexpr size_t kSharedWithoutOptIn = 48 * kKiB;

inline const Architecture *find_architecture(long long number) {
    for (const Architecture &architecture : kArchitectures)
        if (architecture.number == number)
            return &architecture;
    return nullptr;
}

} // namespace gpusim
