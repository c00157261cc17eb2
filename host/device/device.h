/* A device, for everything above this folder. */
#ifndef MGPU_HOST_DEVICE_DEVICE_H
#define MGPU_HOST_DEVICE_DEVICE_H

#include "host/device/memory.h"

static inline bool mgpu_is_dry_run(const mgpu_device *device) {
    return device->dry_run != NULL;
}

/* False too if the device has failed, which the copy that is then needed reports. */
bool mgpu_device_holds(mgpu_device *device, const void *memory);

/* Before the host reads a caller's arrays: waits for the stream if its work could be writing any of
 * them. Arrays with no rows are passed over. */
mgpu_status mgpu_device_order_reads(mgpu_device *device, const mgpu_matrix *arrays, int count);

#endif
