/* Spare devices, for threads that find a CPU device busy. Each has one thread, the caller, and
 * keeps its own copy of whatever has run on it. Any threads may call these functions at once.
 *
 * Spares use only what the device leaves of its cap, and give it up when the device needs it. They
 * are not in its mgpu_memory_use, so that no plan depends on how threads happened to meet. */
#ifndef MGPU_HOST_DEVICE_SPARES_H
#define MGPU_HOST_DEVICE_SPARES_H

#include "host/device/backend.h"

typedef struct mgpu_spare mgpu_spare;

typedef struct mgpu_copier {
    mgpu_status (*make)(const void *original, mgpu_device *spare, void **copy);
    void (*destroy)(void *copy);
} mgpu_copier;

/* An idle spare, with its copy of `original`. NULL if the caller must wait for the device itself.
 */
mgpu_spare *mgpu_spare_take(mgpu_device *device, const void *original, const mgpu_copier *copier,
                            void **copy);
/* What the copy has reserved meanwhile counts from now on. */
void mgpu_spare_give_back(mgpu_device *device, mgpu_spare *spare);

/* These wait for spares that are in use. The first destroys the copies of `original`, and the
 * second all copies, if the device has grown into their memory. */
void mgpu_spares_forget(mgpu_device *device, const void *original);
void mgpu_spares_keep_under_cap(mgpu_device *device);

void mgpu_spares_close(mgpu_device *device);

#endif
