#include "host/device/device.h"

#include <inttypes.h>
#include <stdlib.h>

#include "host/core/matrix.h"
#include "host/core/options.h"
#include "host/core/sizes.h"
#include "host/device/placement.h"
#include "host/device/spares.h"

enum { MAX_THREADS = 1024 };

static const mgpu_device_options defaults = {.size = sizeof defaults,
                                             .name = "auto",
                                             .memory_fraction = MGPU_DEFAULT_MEMORY_FRACTION,
                                             .memory_growth = true};

void mgpu_device_options_init(mgpu_device_options *options, size_t size) {
    mgpu_options_init(options, size, &defaults);
}

mgpu_status mgpu_device_create(const mgpu_device_options *options, mgpu_device **device) {
    MGPU_REQUIRE_POINTER(device);
    mgpu_device_options o = defaults;
    MGPU_TRY(mgpu_options_read(&o, options, "mgpu_device_options"));
    MGPU_REQUIRE(o.threads >= 0 && o.threads <= MAX_THREADS,
                 "threads is %d, but must be from 1 to %d, or 0 for the usable cores", o.threads,
                 MAX_THREADS);
    MGPU_REQUIRE(o.io_threads >= 0 && o.io_threads <= MAX_THREADS,
                 "io_threads is %d, but must be from 0 to %d", o.io_threads, MAX_THREADS);
    MGPU_REQUIRE(o.memory_fraction > 0 && o.memory_fraction <= 1,
                 "memory_fraction is %g, but must be above 0 and at most 1", o.memory_fraction);
    MGPU_REQUIRE(o.memory_limit >= 0,
                 "memory_limit is %" PRId64 ", but must be a number of bytes, or 0 for none",
                 o.memory_limit);

    mgpu_device *d = calloc(1, sizeof *d);
    if (!d)
        return MGPU_OUT_OF_MEMORY("a device");
    d->logger = o.log ? (mgpu_logger){o.log, o.log_user} : mgpu_default_logger;
    d->log_placement = o.log_placement;
    d->io_threads =
        o.io_threads > 0 ? o.io_threads : (int)mgpu_min(o.threads, MGPU_USUAL_IO_THREADS);
    mgpu_status status = mgpu_place(d, &o);
    if (status != MGPU_OK) {
        free(d);
        return status;
    }
    d->predict_lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
    status = mgpu_memory_open(d, &o);
    if (status == MGPU_OK)
        *device = d;
    else
        mgpu_device_destroy(d);
    return status;
}

void mgpu_device_destroy(mgpu_device *device) {
    if (!device)
        return;
    mgpu_spares_close(device);
    mgpu_memory_close(device);
    device->backend->close(device);
    free(device);
}

mgpu_status mgpu_device_set_stream(mgpu_device *device, void *stream) {
    MGPU_REQUIRE_POINTER(device);
    return device->backend->set_stream(device, stream);
}

void *mgpu_device_stream(const mgpu_device *device) {
    return device && device->backend->stream ? device->backend->stream(device) : NULL;
}

mgpu_status mgpu_device_synchronize(mgpu_device *device) {
    MGPU_REQUIRE_POINTER(device);
    return device->backend->synchronize(device);
}

bool mgpu_device_holds(mgpu_device *device, const void *memory) {
    mgpu_location location;
    return device->backend->locate(device, memory, &location) == MGPU_OK && location.held;
}

mgpu_status mgpu_device_order_reads(mgpu_device *device, const mgpu_matrix *arrays, int count) {
    for (int i = 0; i < count; i++) {
        mgpu_location location = {0};
        if (arrays[i].rows > 0)
            MGPU_TRY(device->backend->locate(device, arrays[i].data, &location));
        if (location.written_in_order)
            return device->backend->synchronize(device);
    }
    return MGPU_OK;
}

mgpu_status mgpu_device_copy(mgpu_device *device, void *to, const void *from, int64_t bytes) {
    MGPU_REQUIRE_POINTER(device);
    MGPU_TRY(mgpu_count_check("bytes", bytes));
    if (bytes == 0)
        return MGPU_OK;
    MGPU_REQUIRE_POINTER(to);
    MGPU_REQUIRE_POINTER(from);
    return device->backend->copy(device, to, from, bytes);
}
