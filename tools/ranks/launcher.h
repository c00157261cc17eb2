/* Ranks as processes that mpirun or srun has started. */
#ifndef MGPU_TOOLS_RANKS_LAUNCHER_H
#define MGPU_TOOLS_RANKS_LAUNCHER_H

#include "tools/ranks/world.h"

typedef struct launcher {
    const char *name, *remedy;
    int tasks;        /* 1 for a plain run */
    bool joinable;    /* the launcher gives MPI what it needs */
    bool may_be_more; /* than `tasks`, which only MPI can tell */
} launcher;

/* From the environment. */
launcher launcher_find(void);

/* Runs `work` as this process's rank, and gives its result. Fails unless all the tasks join. If
 * this one is the only one, it sets `alone`, and runs nothing. A plain run never loads MPI. */
mgpu_status launcher_run(launcher l, double timeout, int (*work)(world *w, void *argument),
                         void *argument, int *result, bool *alone);

#endif
