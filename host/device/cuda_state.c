#include "host/device/cuda_state.h"

mgpu_status mgpu_cuda_check(cudaError_t error, const char *what) {
    if (error == cudaSuccess)
        return MGPU_OK;
    cudaGetLastError();
    return MGPU_FAIL(error == cudaErrorMemoryAllocation ? MGPU_ERROR_MEMORY : MGPU_ERROR_DEVICE,
                     "CUDA failed in %s: %s (%s)", what, cudaGetErrorString(error),
                     cudaGetErrorName(error));
}

mgpu_status mgpu_cuda_enter(const mgpu_device *device, int *previous) {
    MGPU_TRY(mgpu_cuda_check(cudaGetDevice(previous), "cudaGetDevice"));
    if (*previous == device->info.gpu)
        return MGPU_OK;
    return mgpu_cuda_check(cudaSetDevice(device->info.gpu), "cudaSetDevice");
}

mgpu_status mgpu_cuda_leave(const mgpu_device *device, int previous, mgpu_status status) {
    if (previous == device->info.gpu)
        return status;
    const cudaError_t error = cudaSetDevice(previous);
    return status != MGPU_OK ? status : mgpu_cuda_check(error, "cudaSetDevice");
}
