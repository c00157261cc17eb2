#include "host/device/cuda/state.h"

mgpu_status mgpu_cuda_check(cudaError_t error, const char *what) {
    if (error == cudaSuccess)
        return MGPU_OK;
    cudaGetLastError();
    return MGPU_FAIL(error == cudaErrorMemoryAllocation ? MGPU_ERROR_MEMORY : MGPU_ERROR_DEVICE,
                     "CUDA failed in %s: %s (%s)", what, cudaGetErrorString(error),
                     cudaGetErrorName(error));
}

mgpu_status mgpu_cuda_before_loading(const mgpu_device *device) {
    for (const mgpu_cuda_collectives *c = mgpu_cuda_state_of(device)->collectives; c; c = c->next)
        MGPU_TRY(c->wait(c->comm));
    return MGPU_OK;
}

mgpu_status mgpu_cuda_refuse_capture(const mgpu_device *device) {
    enum cudaStreamCaptureStatus capture;
    MGPU_TRY(mgpu_cuda_check(cudaStreamIsCapturing(mgpu_cuda_stream(device), &capture),
                             "cudaStreamIsCapturing"));
    MGPU_REQUIRE(capture == cudaStreamCaptureStatusNone,
                 "the stream of %s is being captured, and this call must wait for it; use device "
                 "arrays, or make the call outside the capture",
                 device->info.name);
    return MGPU_OK;
}

mgpu_status mgpu_cuda_poll(cudaEvent_t event, const char *what, bool *done) {
    const cudaError_t error = cudaEventQuery(event);
    *done = error == cudaSuccess;
    return error == cudaErrorNotReady ? MGPU_OK : mgpu_cuda_check(error, what);
}
