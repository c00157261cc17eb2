/* Gives real places to a tile program that was written as if the tile had no end. */
#ifndef MGPU_HOST_EXECUTOR_DERIVATIVES_TILE_PLACES_H
#define MGPU_HOST_EXECUTOR_DERIVATIVES_TILE_PLACES_H

#include "host/executor/tile_writer.h"

/* In such a program each step has this many places of its own, from its number times this on. */
enum { MGPU_STEP_PLACES = MGPU_MOST_TILE_GROUPS * MGPU_TILE_GROUP };

/* Drops the steps whose results nothing reads. Each other result keeps its places until its last
 * reader, and an ensemble's means keep theirs throughout. False if the tile is too small. */
bool mgpu_tile_assign_places(mgpu_tile_code *code);

#endif
