/* A device's memory cap: setting it, keeping under it, and saying why something does not fit. */
#ifndef MGPU_HOST_DEVICE_MEMORY_CAP_H
#define MGPU_HOST_DEVICE_MEMORY_CAP_H

#include "mgpu/device.h"

#define MGPU_DEFAULT_MEMORY_FRACTION 0.95

mgpu_status mgpu_memory_cap_check(const mgpu_device_options *options);

/* Sets up the arena of a device that has been placed. */
mgpu_status mgpu_memory_cap_open(mgpu_device *device, const mgpu_device_options *options);

/* The holder of memory that it can do without. It is asked to leave when an allocation would
 * otherwise pass the cap, and is then off the list. */
typedef struct mgpu_evictable {
    struct mgpu_evictable *next;
    void (*leave)(void *context); /* may allocate */
    void *context;
    int64_t bytes; /* that leaving saves */
    int pins;      /* while there are any, it stays */
} mgpu_evictable;

/* It must not move in between. Removing one that is none does nothing. */
void mgpu_evictable_add(mgpu_device *device, mgpu_evictable *evictable);
void mgpu_evictable_remove(mgpu_device *device, const mgpu_evictable *evictable);

#endif
