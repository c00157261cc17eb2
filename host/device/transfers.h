/* Copying between the host and a device while the device works, through two slots of host memory:
 * the host fills or empties one while the other is on its way. */
#ifndef MGPU_HOST_DEVICE_TRANSFERS_H
#define MGPU_HOST_DEVICE_TRANSFERS_H

#include "mgpu/device.h"

enum {
    MGPU_TRANSFER_SLOTS = 2,
    MGPU_USUAL_IO_THREADS = 8 /* to fill one, at most: more would only wait for memory */
};

typedef struct mgpu_transfer_slots {
    int64_t bytes;       /* of a slot */
    void *device_buffer; /* device memory of that size, which the owner provides */

    char *slots[MGPU_TRANSFER_SLOTS]; /* pinned, and zeros at first */
    void *state;                      /* the back end's */
} mgpu_transfer_slots;

typedef struct mgpu_transfers {
    /* After a failure too, the slots must be closed. */
    mgpu_status (*open)(mgpu_device *device, mgpu_transfer_slots *transfer_slots);
    void (*close)(mgpu_device *device, mgpu_transfer_slots *transfer_slots);
    /* The first says whether the host may use the slot, and the second waits until it may. */
    mgpu_status (*poll)(mgpu_device *device, mgpu_transfer_slots *transfer_slots, int slot,
                        bool *writable);
    mgpu_status (*claim)(mgpu_device *device, mgpu_transfer_slots *transfer_slots, int slot);
    /* Copies the start of the slot. Work that the device was given earlier finds the old contents
     * at `to`, and later work the new. It does not wait, and may not be recorded. */
    mgpu_status (*send)(mgpu_device *device, mgpu_transfer_slots *transfer_slots, int slot,
                        void *to, int64_t bytes);
    /* The same the other way: the slot gets what earlier work leaves at `from`. */
    mgpu_status (*receive)(mgpu_device *device, mgpu_transfer_slots *transfer_slots, int slot,
                           const void *from, int64_t bytes);
} mgpu_transfers;

extern const mgpu_transfers mgpu_cpu_transfers, mgpu_cuda_transfers;

#endif
