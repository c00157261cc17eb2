/* Timing work on a GPU with CUDA's events. */
#include "host/device/cuda/state.h"

mgpu_status mgpu_cuda_create_timer_event(mgpu_device *device, mgpu_timer_event *timer) {
    MGPU_TRY(mgpu_cuda_enter(device));
    cudaEvent_t event = NULL;
    const cudaError_t error = cudaEventCreate(&event);
    timer->event = event;
    return mgpu_cuda_leave(device, mgpu_cuda_check(error, "cudaEventCreate"));
}

void mgpu_cuda_destroy_timer_event(mgpu_device *device, mgpu_timer_event timer) {
    if (timer.event && mgpu_cuda_enter(device) == MGPU_OK)
        mgpu_cuda_leave(device, mgpu_cuda_check(cudaEventDestroy(timer.event), "cudaEventDestroy"));
}

mgpu_status mgpu_cuda_record_timer_event(mgpu_device *device, mgpu_timer_event *timer) {
    MGPU_RETURN_CUDA(device, cudaEventRecord(timer->event, mgpu_cuda_stream(device)),
                     "cudaEventRecord");
}

mgpu_status mgpu_cuda_time_between(mgpu_device *device, mgpu_timer_event from, mgpu_timer_event to,
                                   double *seconds) {
    MGPU_TRY(mgpu_cuda_enter(device));
    float milliseconds = 0;
    const cudaError_t error = cudaEventElapsedTime(&milliseconds, from.event, to.event);
    *seconds = 1e-3 * milliseconds;
    return mgpu_cuda_leave(device, mgpu_cuda_check(error, "cudaEventElapsedTime"));
}
