/* The runtime cannot list a program's kernels, and many of ours are instances of templates. So the
 * build sends nvcc's registration of each through this file. */

#include "host/device/cuda/state.h"

/* As crt/host_runtime.h declares it, which is no C header. */
typedef void register_fn(void **binary, const char *kernel, char *symbol, const char *name,
                         int thread_limit, uint3 *thread, uint3 *block, dim3 *block_size,
                         dim3 *grid_size, int *warp_size);
/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the runtime's own. */
register_fn __cudaRegisterFunction;
register_fn mgpu_cuda_register_kernel;

enum { MOST_KERNELS = 2048 };

/* Written only while the library is loaded. */
static const void *kernels[MOST_KERNELS];
static int kernel_count;

void mgpu_cuda_register_kernel(void **binary, const char *kernel, char *symbol, const char *name,
                               int thread_limit, uint3 *thread, uint3 *block, dim3 *block_size,
                               dim3 *grid_size, int *warp_size) {
    if (kernel_count < MOST_KERNELS)
        kernels[kernel_count] = kernel;
    kernel_count++;
    __cudaRegisterFunction(binary, kernel, symbol, name, thread_limit, thread, block, block_size,
                           grid_size, warp_size);
}

mgpu_status mgpu_cuda_load_every_kernel(void) {
    if (kernel_count == 0 || kernel_count > MOST_KERNELS)
        return MGPU_FAIL(
            MGPU_ERROR_UNSUPPORTED,
            "this build lists %d kernels, and can load from 1 to %d ahead of their use",
            kernel_count, MOST_KERNELS);
    struct cudaFuncAttributes attributes;
    for (int i = 0; i < kernel_count; i++)
        MGPU_TRY(
            mgpu_cuda_check(cudaFuncGetAttributes(&attributes, kernels[i]), "loading the kernels"));
    return MGPU_OK;
}
