/* One rank's life, from the command line to its exit status. */
#ifndef MGPU_TOOLS_TRAIN_RANK_H
#define MGPU_TOOLS_TRAIN_RANK_H

#include "tools/common/console.h"
#include "tools/ranks/world.h"

typedef struct rank_setup {
    console console; /* each rank takes a copy */
    int argc;
    char **argv;
} rank_setup;

/* Does not return from a failure that the other ranks do not know of: it ends them all. */
int rank_run(world *w, void *setup);

#endif
