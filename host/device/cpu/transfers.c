/* The CPU's work is done when a call returns, so an upload is a plain copy. */
#include <stdlib.h>
#include <string.h>

#include "host/device/device.h"

static mgpu_status open_transfer_slots(mgpu_device *device, mgpu_transfer_slots *t) {
    (void)device;
    for (int slot = 0; slot < MGPU_TRANSFER_SLOTS; slot++) {
        t->slots[slot] = calloc(1, (size_t)t->bytes);
        if (!t->slots[slot])
            return MGPU_OUT_OF_MEMORY("the rows that are streamed");
    }
    return MGPU_OK;
}

static void close_transfer_slots(mgpu_device *device, mgpu_transfer_slots *t) {
    (void)device;
    for (int slot = 0; slot < MGPU_TRANSFER_SLOTS; slot++)
        free(t->slots[slot]);
}

static mgpu_status poll_slot(mgpu_device *device, mgpu_transfer_slots *t, int slot,
                             bool *writable) {
    (void)device, (void)t, (void)slot;
    *writable = true;
    return MGPU_OK;
}

static mgpu_status claim(mgpu_device *device, mgpu_transfer_slots *t, int slot) {
    (void)device, (void)t, (void)slot;
    return MGPU_OK;
}

static mgpu_status send_slot(mgpu_device *device, mgpu_transfer_slots *t, int slot, void *to,
                             int64_t bytes) {
    (void)device;
    memcpy(to, t->slots[slot], (size_t)bytes);
    return MGPU_OK;
}

static mgpu_status receive(mgpu_device *device, mgpu_transfer_slots *t, int slot, const void *from,
                           int64_t bytes) {
    (void)device;
    memcpy(t->slots[slot], from, (size_t)bytes);
    return MGPU_OK;
}

const mgpu_transfers mgpu_cpu_transfers = {
    open_transfer_slots, close_transfer_slots, poll_slot, claim, send_slot, receive};
