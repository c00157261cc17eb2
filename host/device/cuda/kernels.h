/* The list of all our kernels. CUDA would load each at its first launch. */
#ifndef MGPU_HOST_DEVICE_CUDA_KERNELS_H
#define MGPU_HOST_DEVICE_CUDA_KERNELS_H

#include "host/core/error.h"

/* On the current GPU. */
mgpu_status mgpu_cuda_load_every_kernel(void);

#endif
