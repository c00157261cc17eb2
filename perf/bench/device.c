/* What the rows need of a device beyond the public API. */
#include <string.h>

#include "host/device/device.h"
#include "perf/bench/bench.h"

#if MGPU_HAVE_CUDA
#include "host/device/cuda/state.h"

static mgpu_cuda *gpu_of(const bench_row *row) {
    return &mgpu_cuda_state_of(row->device)->launch;
}
#endif

void mgpu_bench_open_device(bench_row *row) {
    mgpu_bench_must(mgpu_device_create(&row->settings->device, &row->device));
#if MGPU_HAVE_CUDA
    if (mgpu_bench_on_gpu(row->settings)) /* for the baselines */
        mgpu_bench_must(mgpu_cuda_check(cudaSetDevice(row->settings->info.gpu), "cudaSetDevice"));
#endif
}

void mgpu_bench_fill(const bench_row *row, void *memory, int byte, int64_t bytes) {
#if MGPU_HAVE_CUDA
    if (mgpu_bench_on_gpu(row->settings)) {
        mgpu_bench_must(mgpu_cuda_check(
            cudaMemsetAsync(memory, byte, (size_t)bytes, gpu_of(row)->stream), "cudaMemsetAsync"));
        return;
    }
#endif
    (void)row;
    memset(memory, byte, (size_t)bytes);
}

void *mgpu_bench_pinned(int64_t bytes) {
    void *memory = NULL;
#if MGPU_HAVE_CUDA
    mgpu_bench_must(mgpu_cuda_check(cudaMallocHost(&memory, (size_t)bytes), "cudaMallocHost"));
    memset(memory, 0, (size_t)bytes);
#else
    (void)bytes;
#endif
    return memory;
}

void mgpu_bench_free_pinned(void *memory) {
#if MGPU_HAVE_CUDA
    mgpu_bench_must(mgpu_cuda_check(cudaFreeHost(memory), "cudaFreeHost"));
#else
    (void)memory;
#endif
}

void mgpu_bench_start_gpu_copy(const bench_row *row, void *to, const void *from, int64_t bytes) {
#if MGPU_HAVE_CUDA
    mgpu_bench_must(mgpu_cuda_check(
        cudaMemcpyAsync(to, from, (size_t)bytes, cudaMemcpyDefault, gpu_of(row)->stream),
        "cudaMemcpyAsync"));
#else
    (void)row, (void)to, (void)from, (void)bytes;
#endif
}

void mgpu_bench_force_tile(const bench_row *row, int tile) {
#if MGPU_HAVE_CUDA
    gpu_of(row)->forced_tile = tile;
#else
    (void)row, (void)tile;
#endif
}
