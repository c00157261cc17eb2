// Runtime calls: devices, versions and errors.
#include "runtime/runtime.h"

using namespace gpusim;

namespace {

void check_device(int device) {
    if (device < 0 || device >= settings().devices)
        throw Refusal{cudaErrorInvalidDevice};
}

cudaDeviceProp properties_of(int device) {
    const Architecture &sm = *settings().architecture;
    cudaDeviceProp p = {};
    snprintf(p.name, sizeof p.name, "gpusim sm_%d", sm.number);
    snprintf(p.uuid.bytes, sizeof p.uuid.bytes, "gpusim-%d", settings().cards[device]);
    p.major = sm.number / 10;
    p.minor = sm.number % 10;
    p.multiProcessorCount = settings().sms;
    p.totalGlobalMem = settings().memory;
    p.totalConstMem = 64 * kKiB;
    p.warpSize = kLanes;
    p.maxThreadsPerBlock = p.maxThreadsDim[0] = p.maxThreadsDim[1] = kMaxThreadsPerBlock;
    p.maxThreadsDim[2] = kMaxBlockDepth;
    p.maxGridSize[0] = kMaxGridWidth;
    p.maxGridSize[1] = p.maxGridSize[2] = kMaxGridHeight;
    p.maxThreadsPerMultiProcessor = sm.threads_per_sm;
    p.maxBlocksPerMultiProcessor = sm.blocks_per_sm;
    p.regsPerBlock = p.regsPerMultiprocessor = kRegistersPerSm;
    p.sharedMemPerBlock = kSharedWithoutOptIn;
    p.sharedMemPerBlockOptin = sm.shared_per_block;
    p.sharedMemPerMultiprocessor = sm.shared_per_sm;
    p.reservedSharedMemPerBlock = sm.shared_reserved;
    p.pciBusID = settings().cards[device] + 1;
    p.unifiedAddressing = p.canMapHostMemory = p.hostRegisterSupported = p.concurrentKernels = 1;
    p.asyncEngineCount = 2;
    return p;
}

int attribute_of(cudaDeviceAttr attribute, int device) {
    const cudaDeviceProp p = properties_of(device);
    const std::pair<cudaDeviceAttr, size_t> values[] = {
        {cudaDevAttrComputeCapabilityMajor, p.major},
        {cudaDevAttrComputeCapabilityMinor, p.minor},
        {cudaDevAttrMultiProcessorCount, p.multiProcessorCount},
        {cudaDevAttrTotalConstantMemory, p.totalConstMem},
        {cudaDevAttrWarpSize, p.warpSize},
        {cudaDevAttrMaxThreadsPerBlock, p.maxThreadsPerBlock},
        {cudaDevAttrMaxBlockDimX, p.maxThreadsDim[0]},
        {cudaDevAttrMaxBlockDimY, p.maxThreadsDim[1]},
        {cudaDevAttrMaxBlockDimZ, p.maxThreadsDim[2]},
        {cudaDevAttrMaxGridDimX, p.maxGridSize[0]},
        {cudaDevAttrMaxGridDimY, p.maxGridSize[1]},
        {cudaDevAttrMaxGridDimZ, p.maxGridSize[2]},
        {cudaDevAttrMaxThreadsPerMultiProcessor, p.maxThreadsPerMultiProcessor},
        {cudaDevAttrMaxBlocksPerMultiprocessor, p.maxBlocksPerMultiProcessor},
        {cudaDevAttrMaxRegistersPerBlock, p.regsPerBlock},
        {cudaDevAttrMaxRegistersPerMultiprocessor, p.regsPerMultiprocessor},
        {cudaDevAttrMaxSharedMemoryPerBlock, p.sharedMemPerBlock},
        {cudaDevAttrMaxSharedMemoryPerBlockOptin, p.sharedMemPerBlockOptin},
        {cudaDevAttrMaxSharedMemoryPerMultiprocessor, p.sharedMemPerMultiprocessor},
        {cudaDevAttrReservedSharedMemoryPerBlock, p.reservedSharedMemPerBlock},
        {cudaDevAttrPciDomainId, p.pciDomainID},
        {cudaDevAttrPciBusId, p.pciBusID},
        {cudaDevAttrPciDeviceId, p.pciDeviceID},
        {cudaDevAttrUnifiedAddressing, p.unifiedAddressing},
        {cudaDevAttrCanMapHostMemory, p.canMapHostMemory},
        {cudaDevAttrHostRegisterSupported, p.hostRegisterSupported},
        {cudaDevAttrConcurrentKernels, p.concurrentKernels},
        {cudaDevAttrAsyncEngineCount, p.asyncEngineCount},
        {cudaDevAttrComputeMode, cudaComputeModeDefault},
        {cudaDevAttrClusterLaunch, settings().architecture->cluster_blocks > 0},
        // Only claimed: a host function stands in for a kernel that writes such memory.
        {cudaDevAttrPageableMemoryAccess, getenv("GPUSIM_PAGEABLE_ACCESS") != nullptr},
        // What gpusim lacks. It has no clocks or caches either, and invents no figures for them.
        {cudaDevAttrCooperativeLaunch, 0},
        {cudaDevAttrManagedMemory, 0},
        {cudaDevAttrMemoryPoolsSupported, 0},
        {cudaDevAttrIntegrated, 0},
        {cudaDevAttrEccEnabled, 0},
        {cudaDevAttrClockRate, 0},
        {cudaDevAttrMemoryClockRate, 0},
        {cudaDevAttrGlobalMemoryBusWidth, 0},
        {cudaDevAttrL2CacheSize, 0},
    };
    for (const auto &[known, value] : values)
        if (known == attribute)
            return value;
    fail(cudaErrorInvalidValue, "device attribute %d is not simulated", attribute);
}

struct ErrorText {
    cudaError_t code;
    const char *name, *text;
};

#define ERROR_TEXT(code, text)                                                                     \
    { code, #code, text }

// The errors that gpusim can return.
constexpr ErrorText kErrors[] = {
    ERROR_TEXT(cudaSuccess, "no error"),
    ERROR_TEXT(cudaErrorInvalidValue, "invalid argument"),
    ERROR_TEXT(cudaErrorMemoryAllocation, "out of memory"),
    ERROR_TEXT(cudaErrorInvalidConfiguration, "invalid launch configuration"),
    ERROR_TEXT(cudaErrorInvalidPitchValue, "invalid pitch"),
    ERROR_TEXT(cudaErrorInvalidSymbol, "invalid device symbol"),
    ERROR_TEXT(cudaErrorInvalidDeviceFunction, "invalid device function"),
    ERROR_TEXT(cudaErrorNoDevice, "no CUDA-capable device is detected"),
    ERROR_TEXT(cudaErrorInvalidDevice, "invalid device ordinal"),
    ERROR_TEXT(cudaErrorInvalidKernelImage, "invalid kernel image"),
    ERROR_TEXT(cudaErrorNoKernelImageForDevice, "no kernel image for the device"),
    ERROR_TEXT(cudaErrorInvalidPtx, "PTX that cannot be run"),
    ERROR_TEXT(cudaErrorInvalidResourceHandle, "invalid resource handle"),
    ERROR_TEXT(cudaErrorIllegalState, "not allowed in the present state"),
    ERROR_TEXT(cudaErrorNotReady, "device not ready"),
    ERROR_TEXT(cudaErrorIllegalAddress, "illegal memory access"),
    ERROR_TEXT(cudaErrorLaunchOutOfResources, "too many resources requested for launch"),
    ERROR_TEXT(cudaErrorLaunchTimeout, "the launch timed out"),
    ERROR_TEXT(cudaErrorAssert, "device-side assertion failed"),
    ERROR_TEXT(cudaErrorHostMemoryAlreadyRegistered, "host memory is already registered"),
    ERROR_TEXT(cudaErrorIllegalInstruction, "illegal instruction"),
    ERROR_TEXT(cudaErrorMisalignedAddress, "misaligned address"),
    ERROR_TEXT(cudaErrorInvalidPc, "invalid program counter"),
    ERROR_TEXT(cudaErrorLaunchFailure, "unspecified launch failure"),
    ERROR_TEXT(cudaErrorNotSupported, "operation not supported"),
    ERROR_TEXT(cudaErrorStreamCaptureUnsupported, "not allowed during capture"),
    ERROR_TEXT(cudaErrorStreamCaptureInvalidated, "the capture failed earlier"),
    ERROR_TEXT(cudaErrorStreamCaptureMerge, "would merge two captures"),
    ERROR_TEXT(cudaErrorStreamCaptureUnmatched, "the capture began on another stream"),
    ERROR_TEXT(cudaErrorStreamCaptureUnjoined, "the capture has work that is not joined"),
    ERROR_TEXT(cudaErrorStreamCaptureIsolation, "would depend on work outside the capture"),
    ERROR_TEXT(cudaErrorStreamCaptureImplicit, "would make the legacy stream depend on a capture"),
    ERROR_TEXT(cudaErrorCapturedEvent, "the event was last recorded in a capture"),
    ERROR_TEXT(cudaErrorStreamCaptureWrongThread, "the capture began in another thread"),
    ERROR_TEXT(cudaErrorUnknown, "unknown error"),
};

ErrorText text_of(cudaError_t code) {
    for (const ErrorText &error : kErrors)
        if (error.code == code)
            return error;
    return {code, "unrecognized error code", "unrecognized error code"};
}

} // namespace

cudaError_t cudaGetDeviceCount(int *count) {
    return call(__func__, [&] { output(count) = settings().devices; });
}

cudaError_t cudaGetDevice(int *device) {
    return call(__func__, [&] { output(device) = current_device(); });
}

cudaError_t cudaSetDevice(int device) {
    return call(__func__, [&] {
        check_device(device);
        current_device() = device;
    });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp *prop, int device) {
    return call("cudaGetDeviceProperties", [&] { // CUDA 12 renames the function with a macro.
        check_device(device);
        output(prop) = properties_of(device);
    });
}

cudaError_t cudaDeviceGetAttribute(int *value, cudaDeviceAttr attr, int device) {
    return call(__func__, [&] {
        check_device(device);
        output(value) = attribute_of(attr, device);
    });
}

cudaError_t cudaDeviceGetPCIBusId(char *pciBusId, int len, int device) {
    return call(__func__, [&] {
        check_device(device);
        snprintf(&output(pciBusId), len, "0000:%02X:00.0", properties_of(device).pciBusID);
    });
}

cudaError_t cudaDeviceSynchronize() {
    return call(__func__, [] {
        for (const auto &capture : runtime().captures)
            if (capture->graph.device == current_device())
                break_capture(*capture, cudaErrorStreamCaptureUnsupported,
                              "a device was synchronised while one of its streams captures");
        wait_for_device(current_device());
    });
}

cudaError_t cudaDriverGetVersion(int *driverVersion) {
    if (settings().devices == 0 && driverVersion) { // the one call that works with no device
        *driverVersion = CUDART_VERSION;
        return cudaSuccess;
    }
    return call(__func__, [&] { output(driverVersion) = CUDART_VERSION; });
}

cudaError_t cudaRuntimeGetVersion(int *runtimeVersion) {
    return call(__func__, [&] { output(runtimeVersion) = CUDART_VERSION; });
}

cudaError_t cudaPeekAtLastError() {
    const cudaError_t sticky = cleanup_call(__func__, [] {});
    return sticky != cudaSuccess ? sticky : last_error();
}

cudaError_t cudaGetLastError() {
    const cudaError_t error = cudaPeekAtLastError();
    last_error() = cudaSuccess;
    return error;
}

const char *cudaGetErrorName(cudaError_t error) {
    return text_of(error).name;
}
const char *cudaGetErrorString(cudaError_t error) {
    return text_of(error).text;
}
