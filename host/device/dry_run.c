#include "host/device/dry_run.h"

#include <stdlib.h>
#include <string.h>

#include "host/device/device.h"

/* The addresses handed out are where no processor has any, so that using one faults at once. */
static const uint64_t first_address = (uint64_t)1 << 62, end_address = (uint64_t)1 << 63;

struct mgpu_dry_run {
    mgpu_backend backend;
    mgpu_device before;
    uint64_t next_address;
    mgpu_spatial spatial;
};

static const mgpu_backend *real(const mgpu_device *device) {
    return device->dry_run->before.backend;
}

static bool is_pretended(const void *memory) {
    return (uintptr_t)memory >= first_address && (uintptr_t)memory < end_address;
}

static mgpu_status allocate(mgpu_device *device, int64_t bytes, void **memory) {
    struct mgpu_dry_run *s = device->dry_run;
    if ((uint64_t)bytes > end_address - s->next_address)
        return MGPU_ERROR_MEMORY;
    *memory = (void *)s->next_address; /* NOLINT(performance-no-int-to-ptr) */
    s->next_address += (uint64_t)bytes;
    return MGPU_OK;
}

static void release(mgpu_device *device, void *memory) {
    if (!is_pretended(memory))
        real(device)->release(device, memory);
}

static mgpu_status locate(mgpu_device *device, const void *memory, mgpu_location *location) {
    MGPU_TRY(real(device)->locate(device, memory, location));
    location->held |= is_pretended(memory);
    location->reached = true; /* no kernel will try */
    return MGPU_OK;
}

static mgpu_status clear(mgpu_device *device, void *memory, int64_t bytes) {
    return is_pretended(memory) ? MGPU_OK : real(device)->clear(device, memory, bytes);
}

static mgpu_status copy(mgpu_device *device, void *to, const void *from, int64_t bytes) {
    if (is_pretended(to))
        return MGPU_OK;
    if (!is_pretended(from))
        return real(device)->copy(device, to, from, bytes);
    mgpu_location target;
    MGPU_TRY(real(device)->locate(device, to, &target));
    if (!target.host_reads)
        return clear(device, to, bytes);
    memset(to, 0, (size_t)bytes);
    return MGPU_OK;
}

#define DEFINE(name)                                                                               \
    static mgpu_status skip_##name(mgpu_device *device, const mgpu_##name##_args *args) {          \
        (void)device, (void)args;                                                                  \
        return MGPU_OK;                                                                            \
    }
MGPU_OPERATIONS(DEFINE)
MGPU_CHAIN_OPERATIONS(DEFINE)
DEFINE(tile_forward)
DEFINE(tile_gradients)
MGPU_SPATIAL_OPERATIONS(DEFINE)

static mgpu_backend without_work(mgpu_backend backend) {
    backend.allocate = allocate;
    backend.release = release;
    backend.locate = locate;
    backend.copy = copy;
    backend.clear = clear;
#define REPLACE(name) backend.name = skip_##name;
    MGPU_OPERATIONS(REPLACE)
    MGPU_CHAIN_OPERATIONS(REPLACE)
    REPLACE(tile_forward)
    REPLACE(tile_gradients)
    return backend;
}

static mgpu_spatial spatial_without_work(mgpu_spatial backend) {
    MGPU_SPATIAL_OPERATIONS(REPLACE)
    return backend;
}

mgpu_status mgpu_dry_run_begin(mgpu_device *device) {
    struct mgpu_dry_run *s = malloc(sizeof *s);
    if (!s)
        return MGPU_OUT_OF_MEMORY("the dry run");
    *s = (struct mgpu_dry_run){.backend = without_work(*device->backend),
                               .before = *device,
                               .next_address = first_address};
    s->spatial = spatial_without_work(*s->backend.spatial);
    s->backend.spatial = &s->spatial;
    device->dry_run = s;
    device->backend = &s->backend;
    device->logger = mgpu_warnings_to(&s->before.logger);
    device->arena.pretends = true;
    return MGPU_OK;
}

void mgpu_dry_run_end(mgpu_device *device) {
    if (!device || !device->dry_run)
        return;
    const mgpu_device *before = &device->dry_run->before;
    device->backend = before->backend;
    device->logger = before->logger;
    device->arena.pretends = false;
    device->arena.use.peak = before->arena.use.peak;
    free(device->dry_run);
    device->dry_run = NULL;
}

/* ---- Collections ---- */

static int larger_first(const void *a, const void *b) {
    const mgpu_collection *x = a, *y = b;
    return x->bytes != y->bytes ? (x->bytes < y->bytes) - (x->bytes > y->bytes)
                                : strcmp(x->what, y->what);
}

mgpu_status mgpu_device_collections(const mgpu_device *device, mgpu_collection **list, int *count) {
    size_t blocks = 1;
    for (const mgpu_arena_block *b = device->arena.blocks; b; b = b->next)
        blocks++;
    mgpu_collection *found = calloc(blocks, sizeof *found);
    if (!found)
        return MGPU_OUT_OF_MEMORY("the list of collections");
    *count = 0;
    for (const mgpu_arena_block *b = device->arena.blocks; b; b = b->next) {
        if (!b->what)
            continue;
        mgpu_collection *c = found;
        while (c->what && strcmp(c->what, b->what) != 0)
            c++;
        *count += !c->what;
        *c = (mgpu_collection){b->what, c->bytes + b->counted};
    }
    qsort(found, (size_t)*count, sizeof *found, larger_first);
    *list = found;
    return MGPU_OK;
}
