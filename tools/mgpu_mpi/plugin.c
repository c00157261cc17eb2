#include "tools/mgpu_mpi/plugin.h"

#include <limits.h>
#include <mpi.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "host/core/clock.h"

/* mgpu_train's watchdog ends the process at the timeout. So unlike mgpu/mpi.h, these may block,
 * which is faster. */
static int sum(void *user, float *values, int64_t count) {
    (void)user;
    return count > INT_MAX ? MPI_ERR_COUNT
                           : MPI_Allreduce(MPI_IN_PLACE, values, (int)count, MPI_FLOAT, MPI_SUM,
                                           MPI_COMM_WORLD);
}

static int broadcast(void *user, void *data, int64_t bytes) {
    (void)user;
    return bytes > INT_MAX ? MPI_ERR_COUNT
                           : MPI_Bcast(data, (int)bytes, MPI_BYTE, 0, MPI_COMM_WORLD);
}

static int gather(void *user, const void *mine, void *all, int bytes) {
    (void)user;
    return MPI_Allgather(mine, bytes, MPI_BYTE, all, bytes, MPI_BYTE, MPI_COMM_WORLD);
}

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
    *ranks =
        (mgpu_ranks){.size = sizeof *ranks, .sum = sum, .broadcast = broadcast, .gather = gather};
    MPI_Comm_rank(MPI_COMM_WORLD, &ranks->rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks->count);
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
