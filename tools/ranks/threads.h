/* Ranks as threads of this process, one a GPU. They only meet here: NCCL does their sums. */
#ifndef MGPU_TOOLS_RANKS_THREADS_H
#define MGPU_TOOLS_RANKS_THREADS_H

#include "tools/ranks/world.h"

/* Runs `work` as each of `count` ranks, and gives rank 0's result. */
mgpu_status threads_run(int count, double timeout, int (*work)(world *w, void *argument),
                        void *argument, int *result);

#endif
