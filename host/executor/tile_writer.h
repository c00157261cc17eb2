/* What the writers of tile programs share: a tile's places, and the step that runs a node. */
#ifndef MGPU_HOST_EXECUTOR_TILE_WRITER_H
#define MGPU_HOST_EXECUTOR_TILE_WRITER_H

#include "host/core/buffer.h"
#include "host/network/network.h"

/* On the host. */
typedef struct mgpu_tile_code {
    mgpu_tile_program program; /* without its pointers and precision */
    mgpu_buffer steps, table;
} mgpu_tile_code;

enum { MGPU_MOST_TILE_GROUPS = 512 };

typedef struct mgpu_tile_writer {
    const mgpu_network *network;
    mgpu_tile_code *code;
    int32_t *place; /* of each value */
    int groups;     /* of the tile */
    bool is_taken[MGPU_MOST_TILE_GROUPS];
    bool is_full; /* of places, steps or host memory; what has been written is then of no use */
} mgpu_tile_writer;

/* NULL if a tile can run them all, and else why not. It raises *widest_hidden, in whole groups. */
const char *mgpu_tile_check_nodes(const mgpu_network *network, int64_t *widest_hidden);

/* At the other end of the tile from `near`, so that a chain's values take turns at its two ends.
 * With MGPU_NO_PLACE, the first that are free. */
int32_t mgpu_tile_take(mgpu_tile_writer *w, int64_t cols, int32_t near);
void mgpu_tile_give_back(mgpu_tile_writer *w, int32_t place, int64_t cols);

void mgpu_tile_append(mgpu_tile_writer *w, const void *step, size_t bytes);

/* Room for more entries, which start at *first. NULL once the writer is full. */
int32_t *mgpu_tile_grow_table(mgpu_tile_writer *w, int64_t count, int32_t *first);

/* The other term of the sum that follows dense node i, if the two can be one step. */
const mgpu_value *mgpu_tile_residual_of(const mgpu_network *network, int i);

/* The input that has one of a gather's columns. *column becomes its number within that. */
const mgpu_value *mgpu_tile_gathered(const mgpu_node *gather, int64_t *column);

/* These two leave `to` for the caller. With a residual, the first covers the next node too. */
mgpu_tile_step mgpu_tile_dense_step(const mgpu_tile_writer *w, const mgpu_node *node,
                                    const mgpu_value *residual);
mgpu_tile_step mgpu_tile_other_step(mgpu_tile_writer *w, const mgpu_node *node);

#endif
