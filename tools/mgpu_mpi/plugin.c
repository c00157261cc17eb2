#include "tools/mgpu_mpi/plugin.h"

#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/core/clock.h"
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

static bool has_unread_errors(void) {
    struct stat info;
    int bytes = 0;
    return fstat(STDERR_FILENO, &info) == 0 && S_ISFIFO(info.st_mode) &&
           ioctl(STDERR_FILENO, FIONREAD, &bytes) == 0 && bytes > 0;
}

/* On an abort, MPICH's launcher drops what it has not yet read, which is the message that says why.
 * It gets up to two seconds. */
static void abort_all(int status) {
    for (int i = 0; i < 200 && has_unread_errors(); i++)
        mgpu_sleep(0.01);
    MPI_Abort(MPI_COMM_WORLD, status);
}

MGPU_API const mpi_plugin mgpu_mpi_plugin = {start, finish, abort_all};
