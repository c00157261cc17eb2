// cuDNN's handle, and the rules that every call on one obeys.
#include "cudnn/standin.h"

#include <cuda_runtime_api.h>
#include <dlfcn.h>

namespace gpusim::dnn {
namespace {

int windows_along(int size, int pad, int window, int stride) {
    const int64_t room = int64_t{size} + 2 * int64_t{pad} - window;
    return room < 0 ? 0 : static_cast<int>(room / stride + 1);
}

bool overlap(const Operand &a, const Operand &b) {
    const auto start = [](const Operand &o) { return reinterpret_cast<uint64_t>(o.pointer); };
    return a.pointer && b.pointer && start(a) < start(b) + b.width && start(b) < start(a) + a.width;
}

} // namespace

Handle &handle_of(cudnnHandle_t opaque) {
    Handle &handle = behind<Handle>(opaque);
    int device = handle.device, card = 0; // as it stays after an earlier fault
    gpusim_library_device(&device, &card);
    require(device == handle.device, "the handle was made on another device");
    return handle;
}

std::vector<int> key_of(const Problem &p) {
    const Window &s = p.window;
    return {p.pass,  p.algorithm, p.x.bf16,   p.x.n,      p.x.c,    p.x.h,   p.x.w, p.y.c,
            s.pad_h, s.pad_w,     s.stride_h, s.stride_w, s.height, s.width, s.math};
}

void check_shapes(const Problem &p) {
    const Window &s = p.window;
    const bool pools = p.pass >= kPoolForward;
    require(p.x.n > 0 && p.y.n > 0 && s.height > 0 && s.stride_h > 0, "a descriptor was never set");
    require(p.x.bf16 == p.y.bf16 && (pools || p.w.bf16 == p.x.bf16), "the arrays differ in type");
    require(pools ? p.y.c == p.x.c : p.w.c == p.x.c && p.w.n == p.y.c,
            "the channels differ between the arrays");
    require(p.y.n == p.x.n && p.y.h == windows_along(p.x.h, s.pad_h, s.height, s.stride_h) &&
                p.y.w == windows_along(p.x.w, s.pad_w, s.width, s.stride_w),
            "y has not the shape that x and the window give");
}

bool has_tensor_cores(const Handle &handle) {
    int major = 8; // as it stays after an earlier fault
    cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, handle.device);
    return major >= 8;
}

Operand operand(const char *name, Operand::Use use, const void *pointer, const Tensor &tensor) {
    const size_t bytes = tensor.bf16 ? 2 : 4;
    require(pointer && reinterpret_cast<uint64_t>(pointer) % bytes == 0,
            "an array is null, or not aligned to its elements");
    return {name, use, pointer, tensor.elements() * bytes};
}

cudnnStatus_t launch(const char *call, Handle &handle, const Problem &problem,
                     const LibraryKernel &kernel) {
    require(handle.has_stream, "the handle was never given a stream");
    require(!problem.x.bf16 || has_tensor_cores(handle), "bf16 needs compute capability 8.0");
    for (const Operand &written : kernel.operands)
        for (const Operand &other : kernel.operands)
            require(written.use == Operand::Read || other.name == written.name ||
                        !overlap(written, other),
                    "the result or the workspace overlaps another array");
    if (!handle.have_run.count(key_of(problem))) {
        cudaStreamCaptureStatus capture = cudaStreamCaptureStatusNone;
        if (cudaStreamIsCapturing(handle.stream, &capture) != cudaSuccess)
            return CUDNN_STATUS_EXECUTION_FAILED;
        require(capture == cudaStreamCaptureStatusNone, "a shape's first call was captured");
        handle.have_run.insert(key_of(problem));
    }
    return gpusim_library_launch(call, &kernel, handle.stream) == cudaSuccess
               ? CUDNN_STATUS_SUCCESS
               : CUDNN_STATUS_EXECUTION_FAILED;
}

} // namespace gpusim::dnn

using namespace gpusim;
using namespace gpusim::dnn;

size_t cudnnGetCudartVersion() {
    const char *claimed = getenv("GPUSIM_CUDNN_CUDA");
    return claimed ? 1000 * strtoul(claimed, nullptr, 10) : CUDART_VERSION;
}

// NVIDIA's may put off the search for cuBLASLt until a convolution needs it.
cudnnStatus_t cudnnCreate(cudnnHandle_t *handle) {
    const std::string blaslt = "libcublasLt.so." + std::to_string(cudnnGetCudartVersion() / 1000);
    if (!dlopen(blaslt.c_str(), RTLD_LAZY)) {
        gpusim_library_fault(__func__, ("cuDNN aborts, as it cannot load " + blaslt).c_str());
        abort();
    }
    return checked(__func__, [&] {
        auto &result = behind<cudnnHandle_t>(handle);
        Handle made = {};
        if (cudaGetDevice(&made.device) != cudaSuccess)
            return CUDNN_STATUS_NOT_INITIALIZED;
        if (cudaMalloc(&made.memory, 1) != cudaSuccess)
            return CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED;
        result = reinterpret_cast<cudnnHandle_t>(new Handle(made));
        return CUDNN_STATUS_SUCCESS;
    });
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
    return checked(__func__, [&] {
        const Handle &made = handle_of(handle);
        cudaFree(made.memory);
        delete &made;
        return CUDNN_STATUS_SUCCESS;
    });
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t streamId) {
    return checked(__func__, [&] {
        Handle &made = handle_of(handle);
        made.has_stream = true;
        made.stream = streamId;
        return CUDNN_STATUS_SUCCESS;
    });
}
