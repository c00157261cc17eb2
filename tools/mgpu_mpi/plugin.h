/* All that mgpu_train needs of MPI, in a module of its own. A plain run then loads no MPI, and one
 * mgpu_train serves any implementation that the module is built with. */
#ifndef MGPU_TOOLS_MGPU_MPI_PLUGIN_H
#define MGPU_TOOLS_MGPU_MPI_PLUGIN_H

#include "mgpu/comm.h"

typedef struct mpi_plugin {
    /* `node` is the lowest rank on this machine. Returns 0, or MPI's error. */
    int (*start)(mgpu_ranks *ranks, int *local_rank, int *node);
    void (*finish)(void);
    void (*abort)(int status);
} mpi_plugin;

#define MPI_PLUGIN_SYMBOL "mgpu_mpi_plugin"

#endif
