/* From a device's name to an open back end. Nothing else needs to tell the two apart. */
#ifndef MGPU_HOST_DEVICE_PLACEMENT_H
#define MGPU_HOST_DEVICE_PLACEMENT_H

#include "host/device/backend.h"

/* Needs the device's logger, and sets its backend, state and info. */
mgpu_status mgpu_place(mgpu_device *device, const mgpu_device_options *options);

/* The `open` functions set the device's backend, state and info. `threads` may be 0. */
mgpu_status mgpu_cpu_describe(mgpu_device_info *info);
mgpu_status mgpu_cpu_open(mgpu_device *device, int threads);
/* With one thread, and the instruction set of the CPU device that `other` describes. */
mgpu_status mgpu_cpu_open_like(mgpu_device *device, const mgpu_device_info *other);

enum { MGPU_CURRENT_GPU = -1 };

typedef struct mgpu_gpu_inventory {
    int count;
    char why_none[160];
    bool fixable; /* there may be GPUs, but the driver is too old to reach them */
} mgpu_gpu_inventory;

#if MGPU_HAVE_CUDA

mgpu_status mgpu_gpu_count(mgpu_gpu_inventory *inventory);
mgpu_status mgpu_gpu_describe(int gpu, mgpu_device_info *info);

/* Gives MGPU_ERROR_NOT_FOUND for a GPU that this build has no code for. */
mgpu_status mgpu_gpu_open(mgpu_device *device, int gpu);

#else

#define MGPU_NO_CUDA "mgpu was built without CUDA; put nvcc on PATH and build it again"

static inline mgpu_status mgpu_gpu_count(mgpu_gpu_inventory *inventory) {
    *inventory = (mgpu_gpu_inventory){.why_none = MGPU_NO_CUDA};
    return MGPU_OK;
}

static inline mgpu_status mgpu_gpu_describe(int gpu, mgpu_device_info *info) {
    (void)info;
    return MGPU_FAIL(MGPU_ERROR_NOT_FOUND, "no gpu:%d: " MGPU_NO_CUDA, gpu);
}

static inline mgpu_status mgpu_gpu_open(mgpu_device *device, int gpu) {
    return mgpu_gpu_describe(gpu, &device->info);
}

#endif
#endif
