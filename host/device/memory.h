/* A device's memory: handing it out, keeping under its cap, and explaining a refusal. */
#ifndef MGPU_HOST_DEVICE_MEMORY_H
#define MGPU_HOST_DEVICE_MEMORY_H

#include "host/device/backend.h"

#define MGPU_DEFAULT_MEMORY_FRACTION 0.95

/* Sets up the arena of a device that has been placed. */
mgpu_status mgpu_memory_open(mgpu_device *device, const mgpu_device_options *options);
void mgpu_memory_close(mgpu_device *device);

/* Device memory from the arena. `what`, a literal, names it in messages and in a dry run. */
mgpu_status mgpu_device_reserve(mgpu_device *device, const char *what, int64_t bytes,
                                void **memory);
mgpu_status mgpu_device_reserve_zeros(mgpu_device *device, const char *what, int64_t bytes,
                                      void **memory);

/* What a block of this size counts for. */
int64_t mgpu_arena_cost(int64_t bytes);

/* Whether blocks of this cost can be added under the cap. */
bool mgpu_arena_has_room(const mgpu_arena *arena, int64_t cost);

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
