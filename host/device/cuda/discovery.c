/* Counting and describing GPUs, on machines that may have no driver. */
#include <stdio.h>

#include "host/device/cuda/state.h"
#include "host/device/placement.h"

static void explain_none(cudaError_t error, mgpu_gpu_inventory *inventory) {
    int driver = 0; /* 1000 major + 10 minor; stays 0 with no driver */
    cudaDriverGetVersion(&driver);
    inventory->fixable = error == cudaErrorInsufficientDriver && driver > 0;
    if (inventory->fixable)
        snprintf(inventory->why_none, sizeof inventory->why_none,
                 "the NVIDIA driver serves CUDA %d.%d, and mgpu was built with CUDA %d",
                 driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000);
    else
        snprintf(inventory->why_none, sizeof inventory->why_none, "%s",
                 driver > 0 ? "the NVIDIA driver sees none; check CUDA_VISIBLE_DEVICES"
                            : "there is no NVIDIA driver");
}

mgpu_status mgpu_gpu_count(mgpu_gpu_inventory *inventory) {
    *inventory = (mgpu_gpu_inventory){0}; /* with no driver the runtime does not write the count */
    const cudaError_t error = cudaGetDeviceCount(&inventory->count);
    if (error == cudaErrorInsufficientDriver || error == cudaErrorStubLibrary ||
        error == cudaErrorNoDevice) {
        cudaGetLastError();
        inventory->count = 0;
    } else {
        MGPU_TRY(mgpu_cuda_check(error, "cudaGetDeviceCount"));
    }
    if (inventory->count == 0)
        explain_none(error, inventory);
    return MGPU_OK;
}

mgpu_status mgpu_gpu_describe(int gpu, mgpu_device_info *info) {
    struct cudaDeviceProp p;
    MGPU_TRY(mgpu_cuda_check(cudaGetDeviceProperties(&p, gpu), "cudaGetDeviceProperties"));
    *info = (mgpu_device_info){.gpu = gpu,
                               .compute_capability = 10 * p.major + p.minor,
                               .processors = p.multiProcessorCount,
                               .memory_bytes = (int64_t)p.totalGlobalMem};
    snprintf(info->name, sizeof info->name, "gpu:%d", gpu);
    snprintf(info->product, sizeof info->product, "%s", p.name);
    return MGPU_OK;
}
