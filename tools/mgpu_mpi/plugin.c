#include "tools/mgpu_mpi/plugin.h"

#include "mgpu/mpi.h"

static int start(mgpu_ranks *ranks, int *local_rank, int *node) {
    int provided;
    const int code = MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
    if (code != MPI_SUCCESS)
        return code;
    /* Until the handler is changed, a failure ends the job with MPI's own message. */
    MPI_Comm local;
    MPI_Comm_rank(MPI_COMM_WORLD, node);
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, *node, MPI_INFO_NULL, &local);
    MPI_Comm_rank(local, local_rank);
    MPI_Bcast(node, 1, MPI_INT, 0, local);
    MPI_Comm_free(&local);
    *ranks = mgpu_ranks_from_mpi(MPI_COMM_WORLD);
    return MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
}

static void finish(void) {
    MPI_Finalize();
}

static void abort_all(int status) {
    MPI_Abort(MPI_COMM_WORLD, status);
}

MGPU_API const mpi_plugin mgpu_mpi_plugin = {start, finish, abort_all};
