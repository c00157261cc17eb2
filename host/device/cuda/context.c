/* Making a GPU current for a call, on any thread, and leaving that thread as it was. */
#include "host/device/cuda/state.h"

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

/* The primary context is never released: the runtime, too, keeps it until the process ends. */
static mgpu_status retain_primary(int gpu, CUcontext *context) {
    CUresult (*get_device)(CUdevice *, int);
    CUresult (*retain)(CUcontext *, CUdevice);
    MGPU_TRY(find_in_driver("cuDeviceGet", &get_device));
    MGPU_TRY(find_in_driver("cuDevicePrimaryCtxRetain", &retain));
    CUdevice device;
    MGPU_TRY(check_driver(get_device(&device, gpu), "cuDeviceGet"));
    return check_driver(retain(context, device), "opening the GPU");
}

mgpu_status mgpu_cuda_find_context(int gpu, mgpu_cuda_context *context) {
    CUresult (*get_current)(CUcontext *);
    MGPU_TRY(find_in_driver("cuCtxGetCurrent", &get_current));
    MGPU_TRY(find_in_driver("cuCtxPushCurrent", &context->push));
    MGPU_TRY(find_in_driver("cuCtxPopCurrent", &context->pop));
    int current;
    MGPU_TRY(mgpu_cuda_check(cudaGetDevice(&current), "cudaGetDevice"));
    MGPU_TRY(check_driver(get_current(&context->handle), "cuCtxGetCurrent"));
    return context->handle && current == gpu ? MGPU_OK : retain_primary(gpu, &context->handle);
}

/* A thread that never chose a GPU reports GPU 0, but has no context, and cuBLASLt needs one. Not
 * cudaSetDevice: going back with it would open a context on GPU 0. That costs memory there, and
 * fails if it is taken. */
mgpu_status mgpu_cuda_enter(const mgpu_device *device) {
    const mgpu_cuda_context *context = &mgpu_cuda_state_of(device)->context;
    return check_driver(context->push(context->handle), "cuCtxPushCurrent");
}

mgpu_status mgpu_cuda_leave(const mgpu_device *device, mgpu_status status) {
    CUcontext ours;
    const mgpu_cuda_state *state = mgpu_cuda_state_of(device);
    const CUresult result = state->context.pop(&ours);
    for (const mgpu_cuda_collectives *c = state->collectives; c && status == MGPU_OK; c = c->next)
        status = c->check(c->comm);
    return status != MGPU_OK ? status : check_driver(result, "cuCtxPopCurrent");
}

mgpu_status mgpu_cuda_enter_shielded(const mgpu_device *device, mgpu_cuda_shield *callers) {
    MGPU_TRY(mgpu_cuda_enter(device));
    callers->mode = cudaStreamCaptureModeRelaxed;
    const cudaError_t error = cudaThreadExchangeStreamCaptureMode(&callers->mode);
    if (error != cudaSuccess)
        return mgpu_cuda_leave(device, mgpu_cuda_check(error, "setting the capture mode"));
    feholdexcept(&callers->floats);
    return MGPU_OK;
}

mgpu_status mgpu_cuda_leave_shielded(const mgpu_device *device, mgpu_cuda_shield *callers,
                                     mgpu_status status) {
    fesetenv(&callers->floats);
    const cudaError_t error = cudaThreadExchangeStreamCaptureMode(&callers->mode);
    return mgpu_cuda_leave(
        device, status != MGPU_OK ? status : mgpu_cuda_check(error, "setting the capture mode"));
}
