#include "host/train/divergence_check.h"

#include <string.h>

#include "host/comm/comm.h"

enum { STEPS_A_CHECK = 64, SLOT = 0 };

mgpu_status mgpu_divergence_check_init(mgpu_divergence_check *c, const mgpu_stepper *s) {
    *c = (mgpu_divergence_check){.stepper = s, .staging = {.bytes = sizeof s->state->stop_reason}};
    MGPU_TRY(
        mgpu_device_reserve(s->device, "the trainer", c->staging.bytes, &c->staging.device_buffer));
    return s->device->backend->transfers->open(s->device, &c->staging);
}

void mgpu_divergence_check_release(mgpu_divergence_check *c) {
    if (!c->staging.device_buffer)
        return;
    mgpu_device *device = c->stepper->device;
    device->backend->transfers->close(device, &c->staging);
    mgpu_device_free(device, c->staging.device_buffer);
}

void mgpu_divergence_check_restart(mgpu_divergence_check *c) {
    c->steps = 0;
    c->copied = false;
}

static mgpu_status poll_copy(void *check, bool *arrived) {
    mgpu_divergence_check *c = check;
    mgpu_device *device = c->stepper->device;
    return device->backend->transfers->poll(device, &c->staging, SLOT, arrived);
}

/* Behind an all-reduce the copy may never arrive, so a communicator's timeout applies. */
static mgpu_status read_copy(mgpu_divergence_check *c, bool *diverged) {
    MGPU_TRY(mgpu_comm_wait_until(c->stepper->comm, poll_copy, c));
    for (bool arrived = false; !arrived;)
        MGPU_TRY(poll_copy(c, &arrived));
    int64_t stop_reason;
    memcpy(&stop_reason, c->staging.slots[SLOT], sizeof stop_reason);
    *diverged = stop_reason == MGPU_DIVERGED;
    return MGPU_OK;
}

mgpu_status mgpu_divergence_check_step(mgpu_divergence_check *c, bool *diverged) {
    const mgpu_stepper *s = c->stepper;
    *diverged = false;
    if (++c->steps % STEPS_A_CHECK != 0)
        return MGPU_OK;
    if (c->copied)
        MGPU_TRY(read_copy(c, diverged));
    c->copied = true;
    return s->device->backend->transfers->receive(s->device, &c->staging, SLOT,
                                                  &s->state->stop_reason, c->staging.bytes);
}
