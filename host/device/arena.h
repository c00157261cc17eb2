/* Device memory in chunks, handed out in blocks aligned to 256 bytes. Blocks never move, so a graph
 * may name them. The cap counts blocks, so the way that chunks are rounded never refuses one.
 * memory.c has the code. */
#ifndef MGPU_HOST_DEVICE_ARENA_H
#define MGPU_HOST_DEVICE_ARENA_H

#include "mgpu/device.h"

enum { MGPU_ARENA_ALIGNMENT = 256 };

/* Unless it is fixed, a chunk goes back to the system when its last block is freed. */
typedef enum mgpu_growth {
    MGPU_GROWTH_DOUBLING, /* the chunks' unused ends may pass the cap, by 1/32 of it at most */
    MGPU_GROWTH_EXACT,    /* a chunk a block, so that they never do */
    MGPU_GROWTH_SEPARATE, /* the same, and not even rounded, so that checkers see overruns */
    MGPU_GROWTH_FIXED     /* one chunk of the whole cap */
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

#endif
