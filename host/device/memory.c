#include "host/device/memory.h"

#include <inttypes.h>
#include <stdlib.h>

#include "host/core/sizes.h"
#include "host/device/spares.h"

/* ---- The arena ---- */

/* Doubling stops at the larger size, so that a small request never takes gigabytes from the host
 * program. It also stops once the chunks hold 1/32 of the cap. */
enum { MIN_CHUNK_BYTES = 2 << 20, MAX_SPARE_CHUNK_BYTES = 64 << 20, SPARE_SHARE = 32 };

typedef mgpu_arena_block block;

int64_t mgpu_arena_cost(int64_t bytes) {
    return mgpu_round_up(mgpu_max(bytes, 1), MGPU_ARENA_ALIGNMENT);
}

bool mgpu_arena_has_room(const mgpu_arena *arena, int64_t cost) {
    return arena->pretends || cost <= arena->use.cap - arena->use.used;
}

static block *first_fit(const mgpu_arena *arena, int64_t bytes) {
    block *b = arena->blocks;
    while (b && (b->what || b->bytes < bytes))
        b = b->next;
    return b;
}

static mgpu_status add_chunk(mgpu_arena *arena, int64_t bytes) {
    block *b = malloc(sizeof *b);
    void *memory = NULL;
    const mgpu_status status =
        b ? arena->device->backend->allocate(arena->device, bytes, &memory) : MGPU_ERROR_MEMORY;
    if (status != MGPU_OK) {
        free(b);
        return status;
    }
    *b = (block){.next = arena->blocks, .start = memory, .bytes = bytes, .opens_chunk = true};
    arena->blocks = b;
    arena->use.held += bytes;
    return MGPU_OK;
}

/* This and `take` give MGPU_ERROR_MEMORY without a message. */
static mgpu_status take_whole_cap(mgpu_arena *arena) {
    arena->growth = MGPU_GROWTH_FIXED;
    const int64_t bytes = arena->use.cap / MGPU_ARENA_ALIGNMENT * MGPU_ARENA_ALIGNMENT;
    if (bytes == 0)
        return MGPU_OK;
    MGPU_TRY(add_chunk(arena, bytes));
    arena->kept = arena->blocks->start;
    return MGPU_OK;
}

/* The new chunk becomes the first block. */
static mgpu_status grow(mgpu_arena *arena, int64_t bytes) {
    if (arena->growth == MGPU_GROWTH_FIXED)
        return MGPU_ERROR_MEMORY;
    const int64_t roomy =
        mgpu_min(mgpu_max(arena->use.held, MIN_CHUNK_BYTES), MAX_SPARE_CHUNK_BYTES);
    if (arena->growth == MGPU_GROWTH_DOUBLING && roomy > bytes &&
        arena->use.held + roomy <= arena->use.cap / SPARE_SHARE) {
        const mgpu_status status = add_chunk(arena, roomy);
        if (status != MGPU_ERROR_MEMORY)
            return status;
    }
    return add_chunk(arena, bytes);
}

/* With no host memory for a second record, the block just stays larger than was asked. */
static void split(block *b, int64_t bytes) {
    block *rest = b->bytes > bytes ? malloc(sizeof *rest) : NULL;
    if (!rest)
        return;
    *rest = (block){.next = b->next, .start = b->start + bytes, .bytes = b->bytes - bytes};
    b->next = rest;
    b->bytes = bytes;
}

static mgpu_status take(mgpu_arena *arena, const char *what, int64_t bytes, void **memory) {
    const int64_t cost = mgpu_arena_cost(bytes);
    if (!mgpu_arena_has_room(arena, cost))
        return MGPU_ERROR_MEMORY;
    bytes = arena->growth == MGPU_GROWTH_SEPARATE && !arena->pretends ? mgpu_max(bytes, 1) : cost;
    block *b = arena->pretends ? NULL : first_fit(arena, bytes);
    if (!b) {
        MGPU_TRY(arena->pretends ? add_chunk(arena, bytes) : grow(arena, bytes));
        b = arena->blocks;
    }
    split(b, bytes);
    b->what = what;
    b->counted = cost;
    __atomic_add_fetch(&arena->use.used, cost, __ATOMIC_SEQ_CST); /* spares read it */
    arena->use.peak = mgpu_max(arena->use.peak, arena->use.used);
    *memory = b->start;
    return MGPU_OK;
}

/* Joins free neighbours, and releases the chunks that are then one free block. */
static void tidy(mgpu_arena *arena) {
    block **link = &arena->blocks;
    while (*link) {
        block *b = *link, *next = b->next;
        const bool ends_chunk = !next || next->opens_chunk;
        if (!b->what && !ends_chunk && !next->what) {
            b->bytes += next->bytes;
            b->next = next->next;
            free(next);
        } else if (!b->what && b->opens_chunk && ends_chunk && b->start != arena->kept) {
            arena->device->backend->release(arena->device, b->start);
            arena->use.held -= b->bytes;
            *link = next;
            free(b);
        } else {
            link = &b->next;
        }
    }
}

static void vacate(mgpu_arena *arena, block *b) {
    __atomic_sub_fetch(&arena->use.used, b->counted, __ATOMIC_SEQ_CST);
    b->counted = 0;
    b->what = NULL;
}

/* No work that uses the block may be in flight. Ignores memory that is not the arena's. */
static void give_back(mgpu_arena *arena, const void *memory) {
    for (block *b = arena->blocks; b; b = b->next)
        if (b->start == memory)
            vacate(arena, b);
    tidy(arena);
}

void mgpu_memory_close(mgpu_device *device) {
    mgpu_arena *arena = &device->arena;
    if (arena->blocks)
        device->backend->synchronize(device);
    for (block *b = arena->blocks; b; b = b->next)
        vacate(arena, b);
    arena->kept = NULL;
    tidy(arena);
}

/* ---- The cap ---- */

mgpu_status mgpu_memory_open(mgpu_device *device, const mgpu_device_options *o) {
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
        !o->memory_growth && (is_gpu || chosen) ? take_whole_cap(arena) : MGPU_OK;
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

/* ---- Eviction ---- */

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
    for (mgpu_evictable *e = device->evictables; e; e = e->next) {
        if (e->pins > 0)
            continue;
        cost -= e->bytes;
        newest = newest ? newest : e;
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
        status = take(&device->arena, what, bytes, memory);
    while (status == MGPU_ERROR_MEMORY && evict(device, cost));
    mgpu_spares_keep_under_cap(device);
    return status == MGPU_ERROR_MEMORY ? refuse(device, what, cost) : status;
}

mgpu_status mgpu_device_reserve_zeros(mgpu_device *device, const char *what, int64_t bytes,
                                      void **memory) {
    void *zeros;
    MGPU_TRY(mgpu_device_reserve(device, what, bytes, &zeros));
    const mgpu_status status = device->backend->clear(device, zeros, bytes);
    if (status == MGPU_OK)
        *memory = zeros;
    else
        give_back(&device->arena, zeros);
    return status;
}

mgpu_status mgpu_device_alloc(mgpu_device *device, int64_t bytes, void **memory) {
    MGPU_REQUIRE_POINTER(device);
    MGPU_REQUIRE_POINTER(memory);
    MGPU_REQUIRE(bytes >= 0, "mgpu_device_alloc: bytes is negative (%" PRId64 ")", bytes);
    return mgpu_device_reserve(device, "the caller's buffer", bytes, memory);
}

void mgpu_device_free(mgpu_device *device, void *memory) {
    if (!device || !memory)
        return;
    device->backend->synchronize(device);
    give_back(&device->arena, memory);
}
