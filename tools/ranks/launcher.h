/* Ranks as processes that mpirun or srun has started. */
#ifndef MGPU_TOOLS_RANKS_LAUNCHER_H
#define MGPU_TOOLS_RANKS_LAUNCHER_H

#include "tools/ranks/world.h"

typedef struct launcher {
    const char *name;
    int tasks;     /* 1 for a plain run, which never loads MPI */
    bool joinable; /* the launcher gives MPI what it needs */
    const char *remedy;
} launcher;

/* From the environment. */
launcher launcher_find(void);

/* Runs `work` as this process's rank, and gives its result. Fails unless all the tasks join. */
mgpu_status launcher_run(launcher l, double timeout, int (*work)(world *w, void *argument),
                         void *argument, int *result);

#endif
