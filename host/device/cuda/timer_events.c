/* Timing work on a GPU with CUDA's events. */
#include "host/device/cuda/state.h"

mgpu_status mgpu_cuda_create_mark(mgpu_device *device, mgpu_mark *mark) {
    MGPU_TRY(mgpu_cuda_enter(device));
    cudaEvent_t event = NULL;
    const cudaError_t error = cudaEventCreate(&event);
    mark->event = event;
    return mgpu_cuda_leave(device, mgpu_cuda_check(error, "cudaEventCreate"));
}

void mgpu_cuda_destroy_mark(mgpu_device *device, mgpu_mark mark) {
    if (mark.event && mgpu_cuda_enter(device) == MGPU_OK)
        mgpu_cuda_leave(device, mgpu_cuda_check(cudaEventDestroy(mark.event), "cudaEventDestroy"));
}

mgpu_status mgpu_cuda_set_mark(mgpu_device *device, mgpu_mark *mark) {
    MGPU_TRY(mgpu_cuda_enter(device));
    const cudaError_t error =
        cudaEventRecord(mark->event, mgpu_cuda_state_of(device)->launch.stream);
    return mgpu_cuda_leave(device, mgpu_cuda_check(error, "cudaEventRecord"));
}

mgpu_status mgpu_cuda_time_between(mgpu_device *device, mgpu_mark from, mgpu_mark to,
                                   double *seconds) {
    MGPU_TRY(mgpu_cuda_enter(device));
    float milliseconds = 0;
    const cudaError_t error = cudaEventElapsedTime(&milliseconds, from.event, to.event);
    *seconds = 1e-3 * milliseconds;
    return mgpu_cuda_leave(device, mgpu_cuda_check(error, "cudaEventElapsedTime"));
}
