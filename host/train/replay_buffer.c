#include "host/train/replay_buffer.h"

static void release_rows(mgpu_device *device, const mgpu_weighted_rows *rows) {
    mgpu_device_free(device, rows->inputs.data);
    mgpu_device_free(device, rows->targets.data);
    mgpu_device_free(device, rows->weights);
}

void mgpu_replay_release(mgpu_replay *r, mgpu_device *device) {
    mgpu_staging_release(&r->targets);
    mgpu_staging_release(&r->inputs);
    mgpu_device_free(device, r->scratch);
    release_rows(device, &r->drawn);
    mgpu_device_free(device, r->reservoir.seen);
    mgpu_device_free(device, r->reservoir.numbers);
    release_rows(device, &r->reservoir.slots);
    *r = (mgpu_replay){0};
}
