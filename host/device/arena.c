#include "host/device/arena.h"

#include <stdlib.h>

#include "host/core/sizes.h"
#include "host/device/device.h"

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

mgpu_status mgpu_arena_fix(mgpu_arena *arena) {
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

mgpu_status mgpu_arena_take(mgpu_arena *arena, const char *what, int64_t bytes, void **memory) {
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
    arena->use.used += cost;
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
    arena->use.used -= b->counted;
    b->counted = 0;
    b->what = NULL;
}

void mgpu_arena_give_back(mgpu_arena *arena, const void *memory) {
    for (block *b = arena->blocks; b; b = b->next)
        if (b->start == memory)
            vacate(arena, b);
    tidy(arena);
}

void mgpu_arena_release_all(mgpu_arena *arena) {
    for (block *b = arena->blocks; b; b = b->next)
        vacate(arena, b);
    arena->kept = NULL;
    tidy(arena);
}
