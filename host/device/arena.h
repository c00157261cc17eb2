/* Device memory in chunks that double, handed out in blocks aligned to 256 bytes. Blocks never
 * move, so a graph may name them. A chunk goes back to the system when its last block is freed. */
#ifndef MGPU_HOST_DEVICE_ARENA_H
#define MGPU_HOST_DEVICE_ARENA_H

#include "mgpu/device.h"

enum { MGPU_ARENA_ALIGNMENT = 256 };

typedef struct mgpu_arena {
    mgpu_device *device;
    struct mgpu_arena_block *blocks; /* in address order within each chunk */
    int64_t capacity;                /* bytes that the chunks may add up to */
    int64_t held;                    /* bytes that they do add up to */
    bool separate; /* an allocation a block, of the exact size, so that checkers see overruns */
} mgpu_arena;

/* Gives MGPU_ERROR_MEMORY without a message. */
mgpu_status mgpu_arena_take(mgpu_arena *arena, int64_t bytes, void **memory);

/* No work that uses the block may be in flight. Ignores memory that is not the arena's. */
void mgpu_arena_give_back(mgpu_arena *arena, const void *memory);

void mgpu_arena_release_all(mgpu_arena *arena);

#endif
