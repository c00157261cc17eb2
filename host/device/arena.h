/* Device memory in chunks, handed out in blocks aligned to 256 bytes. Blocks never move, so a graph
 * may name them. The cap counts blocks, so the way that chunks are rounded never refuses one. */
#ifndef MGPU_HOST_DEVICE_ARENA_H
#define MGPU_HOST_DEVICE_ARENA_H

#include "mgpu/device.h"

enum { MGPU_ARENA_ALIGNMENT = 256 };

/* Unless it is fixed, a chunk goes back to the system when its last block is freed. */
typedef enum mgpu_growth {
    MGPU_GROWTH_DOUBLING, /* the chunks' unused ends may pass the cap, by 1/32 of it at most */
    MGPU_GROWTH_EXACT,    /* a chunk a block, so that they never do */
    MGPU_GROWTH_SEPARATE, /* the same, and not even rounded, so that checkers see overruns */
    MGPU_GROWTH_FIXED     /* the one chunk of mgpu_arena_fix */
} mgpu_growth;

typedef struct mgpu_arena_block {
    struct mgpu_arena_block *next;
    char *start;
    int64_t bytes;
    bool opens_chunk;
    const char *what; /* NULL for a free block */
    int64_t counted;  /* against the cap */
} mgpu_arena_block;

typedef struct mgpu_arena {
    mgpu_device *device;
    mgpu_arena_block *blocks; /* in address order within each chunk */
    mgpu_memory_use use;
    mgpu_growth growth;
    const void *kept; /* the fixed chunk */
    bool pretends;    /* new blocks ignore the cap, and each is a chunk of its own */
} mgpu_arena;

/* What a block of this size counts for. */
int64_t mgpu_arena_cost(int64_t bytes);

/* Whether blocks of this cost can be added under the cap. */
bool mgpu_arena_has_room(const mgpu_arena *arena, int64_t cost);

/* Both give MGPU_ERROR_MEMORY without a message. `fix` takes the whole cap, for an empty arena.
 * `what` must outlive the block. */
mgpu_status mgpu_arena_fix(mgpu_arena *arena);
mgpu_status mgpu_arena_take(mgpu_arena *arena, const char *what, int64_t bytes, void **memory);

/* No work that uses the block may be in flight. Ignores memory that is not the arena's. */
void mgpu_arena_give_back(mgpu_arena *arena, const void *memory);

void mgpu_arena_release_all(mgpu_arena *arena);

#endif
