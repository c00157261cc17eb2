// Launching a kernel, and the arithmetic of its shape.
#pragma once

#include "kernels/cuda/launchers.h"

namespace mgpu {

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xFFFFFFFFu;

// In a block of one dimension.
__device__ inline int lane() {
    return threadIdx.x % WARP;
}

__device__ inline int warp() {
    return threadIdx.x / WARP;
}

// Hides where a value came from. The compiler would otherwise work out everything that follows from
// it ahead of a long loop, and run out of registers to keep it in.
__device__ inline int opaque(int value) {
    asm volatile("" : "+r"(value));
    return value;
}

// The block's dynamic shared memory.
__device__ inline char *shared_memory() {
    extern __shared__ __align__(128) char dynamic_shared[];
    return dynamic_shared;
}

// As instructions on shared memory take it.
__device__ inline uint32_t shared_address(const void *pointer) {
    return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

__host__ __device__ constexpr int64_t ceil_div(int64_t size, int64_t unit) {
    return size / unit + (size % unit != 0);
}

__host__ __device__ constexpr int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

__host__ __device__ constexpr int64_t larger(int64_t a, int64_t b) {
    return a > b ? a : b;
}

__host__ __device__ constexpr int round_up(int size, int unit) {
    return (size + unit - 1) / unit * unit;
}

// A kernel has static shared memory or dynamic, never both.
struct Shape {
    dim3 grid, block;
    int shared_bytes = 0;
    bool one_cluster = false; // to each row of the grid
};

// Holds a pointer into itself, so it stays where it was made.
struct LaunchConfig : cudaLaunchConfig_t {
    cudaLaunchAttribute cluster = {};

    LaunchConfig(const mgpu_cuda *gpu, const Shape &shape) : cudaLaunchConfig_t{} {
        gridDim = shape.grid;
        blockDim = shape.block;
        dynamicSmemBytes = shape.shared_bytes;
        stream = gpu->stream;
        cluster.id = cudaLaunchAttributeClusterDimension;
        cluster.val.clusterDim = {shape.grid.x, 1, 1};
        attrs = &cluster;
        numAttrs = shape.one_cluster ? 1 : 0;
    }
    LaunchConfig(const LaunchConfig &) = delete;
};

// Always the device's maximum: the setting belongs to the kernel, which other threads launch too.
template <class Kernel>
cudaError_t allow_all_shared_memory(const mgpu_cuda *gpu, Kernel *kernel) {
    return cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                gpu->block_shared_bytes);
}

// Unlike <<<>>>, this returns the launch's own error, and not one that the caller left behind.
// A grid with no blocks is no work.
template <class... Parameters, class... Arguments>
cudaError_t launch(const mgpu_cuda *gpu, void (*kernel)(Parameters...), const Shape &shape,
                   const Arguments &...arguments) {
    if (shape.grid.x == 0 || shape.grid.y == 0)
        return cudaSuccess;
    if (shape.shared_bytes > 48 * 1024) {
        if (const cudaError_t error = allow_all_shared_memory(gpu, kernel))
            return error;
    }
    const LaunchConfig config(gpu, shape);
    return cudaLaunchKernelEx(&config, kernel, arguments...);
}

// The blocks for a kernel that strides over its work: all that it can use, up to the grid's limit.
inline unsigned blocks_for(int64_t items, int64_t items_per_block, int64_t most = INT32_MAX) {
    return static_cast<unsigned>(smaller(ceil_div(items, items_per_block), most));
}

// A row of such blocks for each member of an ensemble. They share `most`, but each has at least
// one.
inline dim3 member_grid(int members, int64_t items, int64_t items_per_block, int64_t most) {
    members = mgpu_at_least_one(members);
    return dim3(blocks_for(items, items_per_block, larger(1, most / members)), members);
}

} // namespace mgpu
