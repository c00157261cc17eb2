/* A dry run: building a job on a device that plans as usual, but only counts the memory, beyond
 * the cap too, and runs no operation. */
#ifndef MGPU_HOST_DEVICE_DRY_RUN_H
#define MGPU_HOST_DEVICE_DRY_RUN_H

#include "mgpu/device.h"

/* Objects that are made in between must be destroyed in between, and do not raise the peak. Their
 * memory reads as zeros, and nothing but the back end may touch it. Only warnings are logged. */
mgpu_status mgpu_dry_run_begin(mgpu_device *device);
void mgpu_dry_run_end(mgpu_device *device); /* does nothing if none has begun, or for NULL */

/* The memory in use that was reserved under one name. */
typedef struct mgpu_collection {
    const char *what;
    int64_t bytes;
} mgpu_collection;

/* Largest first, and from malloc. Their bytes add up to the device's use. */
mgpu_status mgpu_device_collections(const mgpu_device *device, mgpu_collection **list, int *count);

#endif
