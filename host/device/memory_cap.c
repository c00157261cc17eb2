#include "host/device/memory_cap.h"

#include <inttypes.h>
#include <stdio.h>

#include "host/core/sizes.h"
#include "host/device/device.h"

/* ---- The cap ---- */

mgpu_status mgpu_memory_cap_check(const mgpu_device_options *o) {
    MGPU_REQUIRE(o->memory_fraction > 0 && o->memory_fraction <= 1,
                 "memory_fraction is %g, but must be above 0 and at most 1", o->memory_fraction);
    MGPU_REQUIRE(o->memory_limit >= 0,
                 "memory_limit is %" PRId64 ", but must be a number of bytes, or 0 for none",
                 o->memory_limit);
    return MGPU_OK;
}

mgpu_status mgpu_memory_cap_open(mgpu_device *device, const mgpu_device_options *o) {
    const bool is_gpu = device->info.gpu >= 0;
    const int64_t total = device->info.memory_bytes;
    const int64_t share = is_gpu ? (int64_t)(o->memory_fraction * (double)total) : total;
    const int64_t cap = o->memory_limit > 0 ? mgpu_min(o->memory_limit, share) : share;
    /* Only the default cap is sure to have memory to spare above it. */
    const bool chosen =
        o->memory_limit > 0 || (is_gpu && o->memory_fraction != MGPU_DEFAULT_MEMORY_FRACTION);
    mgpu_arena *arena = &device->arena;
    *arena = (mgpu_arena){.device = device,
                          .use = {.cap = cap},
                          .growth = chosen ? MGPU_GROWTH_EXACT : MGPU_GROWTH_DOUBLING};
    if (mgpu_switch_is_on("MGPU_SEPARATE_ALLOCATIONS")) {
        arena->growth = MGPU_GROWTH_SEPARATE;
        return MGPU_OK;
    }
    const mgpu_status status =
        !o->memory_growth && (is_gpu || chosen) ? mgpu_arena_fix(arena) : MGPU_OK;
    if (status != MGPU_ERROR_MEMORY)
        return status;
    return MGPU_FAIL(status,
                     "%s is out of memory: it cannot give its whole cap of %s at once; lower the "
                     "cap, or let the memory grow",
                     device->info.name, mgpu_describe_size(cap).text);
}

const mgpu_memory_use *mgpu_device_memory(const mgpu_device *device) {
    return device ? &device->arena.use : NULL;
}

/* ---- Evictables ---- */

void mgpu_evictable_add(mgpu_device *device, mgpu_evictable *evictable) {
    evictable->next = device->evictables;
    device->evictables = evictable;
}

void mgpu_evictable_remove(mgpu_device *device, const mgpu_evictable *evictable) {
    mgpu_evictable **link = &device->evictables;
    while (*link && *link != evictable)
        link = &(*link)->next;
    if (*link)
        *link = evictable->next;
}

/* Makes the newest leave, as a test set usually follows its training set. False if none can, or if
 * `cost` would be over the cap though all did. */
static bool evict(mgpu_device *device, int64_t cost) {
    mgpu_evictable *newest = NULL;
    for (mgpu_evictable *t = device->evictables; t; t = t->next) {
        if (t->pins > 0)
            continue;
        cost -= t->bytes;
        newest = newest ? newest : t;
    }
    if (!newest || !mgpu_arena_has_room(&device->arena, cost))
        return false;
    mgpu_evictable_remove(device, newest);
    newest->leave(newest->context);
    return true;
}

/* ---- Reserving ---- */

static mgpu_status refuse(const mgpu_device *device, const char *what, int64_t cost) {
    const mgpu_memory_use *use = &device->arena.use;
    const bool capped = !mgpu_arena_has_room(&device->arena, cost);
    const bool fixed = device->arena.growth == MGPU_GROWTH_FIXED;
    return MGPU_FAIL(MGPU_ERROR_MEMORY,
                     "%s is out of memory: %s for %s would bring mgpu's use to %s, %s %s; %s",
                     device->info.name, mgpu_describe_size(cost).text, what,
                     mgpu_describe_size(mgpu_size_add(use->used, cost)).text,
                     capped ? "over its cap of" : "which is not free, though its cap is",
                     mgpu_describe_size(use->cap).text,
                     capped  ? "raise the cap, or use a smaller model or batch"
                     : fixed ? "let the memory grow"
                             : "lower the cap to what is free, or use a smaller model or batch");
}

mgpu_status mgpu_device_reserve(mgpu_device *device, const char *what, int64_t bytes,
                                void **memory) {
    const int64_t cost = mgpu_arena_cost(bytes);
    if (cost == MGPU_SIZE_OVERFLOW)
        return MGPU_FAIL(MGPU_ERROR_MEMORY, "the size of %s overflows 64 bits", what);
    mgpu_status status;
    do
        status = mgpu_arena_take(&device->arena, what, bytes, memory);
    while (status == MGPU_ERROR_MEMORY && evict(device, cost));
    return status == MGPU_ERROR_MEMORY ? refuse(device, what, cost) : status;
}
