#include "host/device/arena.h"

#include <stdlib.h>

#include "host/core/sizes.h"
#include "host/device/device.h"

/* Doubling stops at the larger size, so that a small request never takes gigabytes from the host
 * program. */
enum { MIN_CHUNK_BYTES = 2 << 20, MAX_SPARE_CHUNK_BYTES = 64 << 20 };

typedef struct mgpu_arena_block {
    struct mgpu_arena_block *next;
    char *start;
    int64_t bytes;
    bool opens_chunk, used;
} block;

static block *first_fit(const mgpu_arena *arena, int64_t bytes) {
    block *b = arena->blocks;
    while (b && (b->used || b->bytes < bytes))
        b = b->next;
    return b;
}

static mgpu_status add_chunk(mgpu_arena *arena, int64_t bytes) {
    if (bytes > arena->capacity - arena->held)
        return MGPU_ERROR_MEMORY;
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
    arena->held += bytes;
    return MGPU_OK;
}

/* The new chunk becomes the first block. */
static mgpu_status grow(mgpu_arena *arena, int64_t bytes) {
    const int64_t roomy = mgpu_min(mgpu_max(arena->held, MIN_CHUNK_BYTES), MAX_SPARE_CHUNK_BYTES);
    if (!arena->separate && roomy > bytes) {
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

mgpu_status mgpu_arena_take(mgpu_arena *arena, int64_t bytes, void **memory) {
    bytes = mgpu_round_up(mgpu_max(bytes, 1), arena->separate ? 1 : MGPU_ARENA_ALIGNMENT);
    block *b = first_fit(arena, bytes);
    if (!b) {
        MGPU_TRY(grow(arena, bytes));
        b = arena->blocks;
    }
    split(b, bytes);
    b->used = true;
    *memory = b->start;
    return MGPU_OK;
}

/* Joins free neighbours, and releases the chunks that are then one free block. */
static void tidy(mgpu_arena *arena) {
    block **link = &arena->blocks;
    while (*link) {
        block *b = *link, *next = b->next;
        const bool ends_chunk = !next || next->opens_chunk;
        if (!b->used && !ends_chunk && !next->used) {
            b->bytes += next->bytes;
            b->next = next->next;
            free(next);
        } else if (!b->used && b->opens_chunk && ends_chunk) {
            arena->device->backend->release(arena->device, b->start);
            arena->held -= b->bytes;
            *link = next;
            free(b);
        } else {
            link = &b->next;
        }
    }
}

void mgpu_arena_give_back(mgpu_arena *arena, const void *memory) {
    for (block *b = arena->blocks; b; b = b->next)
        if (b->start == memory)
            b->used = false;
    tidy(arena);
}

void mgpu_arena_release_all(mgpu_arena *arena) {
    for (block *b = arena->blocks; b; b = b->next)
        b->used = false;
    tidy(arena);
}
