/* Timing work on a GPU with CUDA's events. */
#include "host/device/cuda_state.h"

mgpu_status mgpu_cuda_create_mark(mgpu_device *device, mgpu_mark *mark) {
    int previous;
    MGPU_TRY(mgpu_cuda_enter(device, &previous));
    cudaEvent_t event = NULL;
    const cudaError_t error = cudaEventCreate(&event);
    mark->event = event;
    return mgpu_cuda_leave(device, previous, mgpu_cuda_check(error, "cudaEventCreate"));
}

void mgpu_cuda_destroy_mark(mgpu_device *device, mgpu_mark mark) {
    int previous;
    if (mark.event && mgpu_cuda_enter(device, &previous) == MGPU_OK)
        mgpu_cuda_leave(device, previous,
                        mgpu_cuda_check(cudaEventDestroy(mark.event), "cudaEventDestroy"));
}

mgpu_status mgpu_cuda_set_mark(mgpu_device *device, mgpu_mark *mark) {
    int previous;
    MGPU_TRY(mgpu_cuda_enter(device, &previous));
    const cudaError_t error =
        cudaEventRecord(mark->event, mgpu_cuda_state_of(device)->launch.stream);
    return mgpu_cuda_leave(device, previous, mgpu_cuda_check(error, "cudaEventRecord"));
}

mgpu_status mgpu_cuda_time_between(mgpu_device *device, mgpu_mark from, mgpu_mark to,
                                   double *seconds) {
    int previous;
    MGPU_TRY(mgpu_cuda_enter(device, &previous));
    float milliseconds = 0;
    const cudaError_t error = cudaEventElapsedTime(&milliseconds, from.event, to.event);
    *seconds = 1e-3 * milliseconds;
    return mgpu_cuda_leave(device, previous, mgpu_cuda_check(error, "cudaEventElapsedTime"));
}
