// The few driver calls that a program may ask the runtime for. A context is just its device.
#include "runtime/runtime.h"

#include <cuda.h>

using namespace gpusim;

namespace {

thread_local std::vector<std::pair<int, bool>> covered; // a device, and whether it had a context
char primary_contexts[kMaxDevices];

CUresult result_of(cudaError_t error) {
    return static_cast<CUresult>(error); // The common codes are the same.
}

CUresult get_device(CUdevice *device, int ordinal) {
    *device = ordinal;
    return ordinal >= 0 && ordinal < settings().devices ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult retain_primary_context(CUcontext *context, CUdevice device) {
    return result_of(call("cuDevicePrimaryCtxRetain", [&] {
        if (device < 0 || device >= settings().devices)
            fail(cudaErrorInvalidDevice, "there is no device %d", device);
        output(context) = reinterpret_cast<CUcontext>(&primary_contexts[device]);
    }));
}

CUresult get_context(CUcontext *context) {
    *context =
        has_context() ? reinterpret_cast<CUcontext>(&primary_contexts[current_device()]) : nullptr;
    return CUDA_SUCCESS;
}

CUresult push_context(CUcontext context) {
    if (!context)
        return CUDA_ERROR_INVALID_CONTEXT;
    covered.emplace_back(current_device(), std::exchange(has_context(), true));
    current_device() = reinterpret_cast<char *>(context) - primary_contexts;
    return CUDA_SUCCESS;
}

CUresult pop_context(CUcontext *context) {
    if (covered.empty())
        return CUDA_ERROR_INVALID_CONTEXT;
    if (context)
        get_context(context);
    std::tie(current_device(), has_context()) = covered.back();
    covered.pop_back();
    return CUDA_SUCCESS;
}

void *find_driver_call(const std::string &name) {
    const std::pair<const char *, void *> calls[] = {
        {"cuDeviceGet", reinterpret_cast<void *>(get_device)},
        {"cuDevicePrimaryCtxRetain", reinterpret_cast<void *>(retain_primary_context)},
        {"cuCtxGetCurrent", reinterpret_cast<void *>(get_context)},
        {"cuCtxPushCurrent", reinterpret_cast<void *>(push_context)},
        {"cuCtxPopCurrent", reinterpret_cast<void *>(pop_context)},
    };
    for (const auto &[known, function] : calls)
        if (name == known)
            return function;
    fail(cudaErrorNotSupported, "the driver call %s is not simulated", name.c_str());
}

} // namespace

#if CUDART_VERSION >= 12050
cudaError_t cudaGetDriverEntryPointByVersion(const char *symbol, void **funcPtr,
                                             unsigned /*cudaVersion*/, unsigned long long /*flags*/,
                                             cudaDriverEntryPointQueryResult *driverStatus) {
#else
cudaError_t cudaGetDriverEntryPoint(const char *symbol, void **funcPtr,
                                    unsigned long long /*flags*/,
                                    cudaDriverEntryPointQueryResult *driverStatus) {
#endif
    return call(__func__, [&] {
        output(funcPtr) = find_driver_call(symbol);
        if (driverStatus)
            *driverStatus = cudaDriverEntryPointSuccess;
    });
}
