#include "host/device/cuda_state.h"

mgpu_status mgpu_cuda_check(cudaError_t error, const char *what) {
    if (error == cudaSuccess)
        return MGPU_OK;
    cudaGetLastError();
    return MGPU_FAIL(error == cudaErrorMemoryAllocation ? MGPU_ERROR_MEMORY : MGPU_ERROR_DEVICE,
                     "CUDA failed in %s: %s (%s)", what, cudaGetErrorString(error),
                     cudaGetErrorName(error));
}

mgpu_status mgpu_cuda_poll(cudaEvent_t event, const char *what, bool *done) {
    const cudaError_t error = cudaEventQuery(event);
    *done = error == cudaSuccess;
    return error == cudaErrorNotReady ? MGPU_OK : mgpu_cuda_check(error, what);
}

mgpu_status mgpu_cuda_exchange_capture_mode(enum cudaStreamCaptureMode *mode) {
    return mgpu_cuda_check(cudaThreadExchangeStreamCaptureMode(mode), "setting the capture mode");
}

/* The runtime's codes include the driver's. */
static mgpu_status check_driver(CUresult result, const char *what) {
    return mgpu_cuda_check((cudaError_t)result, what);
}

/* Through the runtime, so that the library loads on a machine with no driver. */
static mgpu_status find_in_driver(const char *name, void *function) {
    enum cudaDriverEntryPointQueryResult found = cudaDriverEntryPointSymbolNotFound;
#if CUDART_VERSION >= 12050
    const cudaError_t error =
        cudaGetDriverEntryPointByVersion(name, function, 12000, cudaEnableDefault, &found);
#else
    const cudaError_t error = cudaGetDriverEntryPoint(name, function, cudaEnableDefault, &found);
#endif
    MGPU_TRY(mgpu_cuda_check(error, name));
    if (found != cudaDriverEntryPointSuccess)
        return MGPU_FAIL(MGPU_ERROR_DEVICE, "the NVIDIA driver has no %s", name);
    return MGPU_OK;
}

/* The context is never released: the runtime, too, keeps it until the process ends. */
static mgpu_status find_context(int gpu, mgpu_cuda_context *c) {
    CUresult (*get_device)(CUdevice *, int);
    CUresult (*retain)(CUcontext *, CUdevice);
    MGPU_TRY(find_in_driver("cuDeviceGet", &get_device));
    MGPU_TRY(find_in_driver("cuDevicePrimaryCtxRetain", &retain));
    MGPU_TRY(find_in_driver("cuCtxPushCurrent", &c->push));
    MGPU_TRY(find_in_driver("cuCtxPopCurrent", &c->pop));
    CUdevice device;
    CUcontext primary;
    MGPU_TRY(check_driver(get_device(&device, gpu), "cuDeviceGet"));
    MGPU_TRY(check_driver(retain(&primary, device), "opening the GPU"));
    c->primary = primary;
    return MGPU_OK;
}

/* Not cudaSetDevice: going back with it would open a context on the caller's current GPU, which is
 * GPU 0 for a thread that never chose one. That costs memory there, and fails if it is taken. */
mgpu_status mgpu_cuda_enter(const mgpu_device *device, int *previous) {
    MGPU_TRY(mgpu_cuda_check(cudaGetDevice(previous), "cudaGetDevice"));
    if (*previous == device->info.gpu)
        return MGPU_OK;
    mgpu_cuda_context *context = &mgpu_cuda_state_of(device)->context;
    if (!context->primary)
        MGPU_TRY(find_context(device->info.gpu, context));
    return check_driver(context->push(context->primary), "cuCtxPushCurrent");
}

mgpu_status mgpu_cuda_leave(const mgpu_device *device, int previous, mgpu_status status) {
    if (previous == device->info.gpu)
        return status;
    CUcontext ours;
    const CUresult result = mgpu_cuda_state_of(device)->context.pop(&ours);
    return status != MGPU_OK ? status : check_driver(result, "cuCtxPopCurrent");
}
