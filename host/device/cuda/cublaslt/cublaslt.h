/* A device's use of cuBLASLt, which a build may lack. */
#ifndef MGPU_HOST_DEVICE_CUDA_CUBLASLT_CUBLASLT_H
#define MGPU_HOST_DEVICE_CUDA_CUBLASLT_CUBLASLT_H

#include "host/device/cuda/cublaslt/gemm.h"
#include "host/device/cuda/state.h"

/* As NVIDIA advises: the kernels of compute capability 9.0 and later want more. */
static inline int64_t mgpu_blaslt_workspace_bytes(const mgpu_device *device) {
    return device->info.compute_capability >= 90 ? 32 << 20 : 4 << 20;
}

#if MGPU_HAVE_CUBLASLT

/* The first call loads the library and makes the device's handle. NULL, or why there is none. */
const char *mgpu_blaslt_open(const mgpu_device *device);
void mgpu_blaslt_close(const mgpu_device *device);

/* Needs the handle. Does nothing, and clears `done`, if cuBLASLt has no way to do the GEMM. */
mgpu_status mgpu_blaslt_multiply(mgpu_device *device, const mgpu_blaslt_gemm *gemm, bool *done);

#else

static inline const char *mgpu_blaslt_open(const mgpu_device *device) {
    (void)device;
    return "cuBLASLt is missing: mgpu was built without cublasLt.h";
}

static inline void mgpu_blaslt_close(const mgpu_device *device) {
    (void)device;
}

static inline mgpu_status mgpu_blaslt_multiply(mgpu_device *device, const mgpu_blaslt_gemm *gemm,
                                               bool *done) {
    (void)device, (void)gemm;
    *done = false;
    return MGPU_OK;
}

#endif
#endif
