/* Communicators from MPI.
 *
 *     #include <mgpu/mpi.h>
 *     mgpu_comm *comm; // for the options of a data set or a trainer
 *     mgpu_comm_create_from_mpi(device, MPI_COMM_WORLD, NULL, &comm);
 *     mgpu_comm_destroy(comm);
 *
 * MPI's implementations differ in ABI, so all of this is compiled into your program, against your
 * MPI. mgpu/mgpu.h leaves it out. */
#ifndef MGPU_MPI_H
#define MGPU_MPI_H

#include <limits.h>
#include <mpi.h>
#include <stdlib.h>
#include <string.h>

#include "mgpu/comm.h"

/* The Fortran handle is an integer in every MPI, so it fits in `user` and nothing needs freeing. */
static inline MPI_Comm mgpu_mpi_comm_(void *user) {
    return MPI_Comm_f2c((MPI_Fint)(intptr_t)user);
}

/* A blocking collective could not time out, and a nonblocking one cannot be cancelled. So each
 * works in a buffer of its own, which begins as a copy of `data` and has `more` bytes after it. */
static inline char *mgpu_mpi_buffer_(const void *data, int64_t bytes, int64_t more) {
    char *buffer = bytes <= INT_MAX ? (char *)malloc((size_t)(bytes + more) + 1) : NULL;
    return buffer ? (char *)memcpy(buffer, data, (size_t)bytes) : NULL;
}

/* `code` is that of starting the request. After a failure MPI may still use the buffer, which is
 * then never freed. */
static inline int mgpu_mpi_finish_(int code, MPI_Request *request, char *buffer, int64_t offset,
                                   void *result, int64_t bytes) {
    for (int done = 0; code == MPI_SUCCESS && !done;)
        code =
            mgpu_ranks_timed_out() ? MPI_ERR_PENDING : MPI_Test(request, &done, MPI_STATUS_IGNORE);
    if (code != MPI_SUCCESS)
        return code;
    memcpy(result, buffer + offset, (size_t)bytes);
    free(buffer);
    return MPI_SUCCESS;
}

/* Not in place, which would keep Open MPI to its algorithm for short messages. */
static inline int mgpu_mpi_sum_(void *user, float *values, int64_t count) {
    const int64_t bytes = count * (int64_t)sizeof *values;
    char *buffer = mgpu_mpi_buffer_(values, bytes, bytes);
    if (!buffer)
        return MPI_ERR_NO_MEM;
    MPI_Request request;
    const int code = MPI_Iallreduce(buffer, buffer + bytes, (int)count, MPI_FLOAT, MPI_SUM,
                                    mgpu_mpi_comm_(user), &request);
    return mgpu_mpi_finish_(code, &request, buffer, bytes, values, bytes);
}

static inline int mgpu_mpi_broadcast_(void *user, void *data, int64_t bytes) {
    char *buffer = mgpu_mpi_buffer_(data, bytes, 0);
    if (!buffer)
        return MPI_ERR_NO_MEM;
    MPI_Request request;
    const int code = MPI_Ibcast(buffer, (int)bytes, MPI_BYTE, 0, mgpu_mpi_comm_(user), &request);
    return mgpu_mpi_finish_(code, &request, buffer, 0, data, bytes);
}

static inline int mgpu_mpi_gather_(void *user, const void *mine, void *all, int bytes) {
    int ranks = 0;
    MPI_Comm_size(mgpu_mpi_comm_(user), &ranks);
    char *buffer = mgpu_mpi_buffer_(mine, bytes, (int64_t)ranks * bytes);
    if (!buffer)
        return MPI_ERR_NO_MEM;
    MPI_Request request;
    const int code = MPI_Iallgather(buffer, bytes, MPI_BYTE, buffer + bytes, bytes, MPI_BYTE,
                                    mgpu_mpi_comm_(user), &request);
    return mgpu_mpi_finish_(code, &request, buffer, bytes, all, (int64_t)ranks * bytes);
}

/* `comm` is not duplicated: it must outlast what is made from the result, and no other thread may
 * start a collective on it meanwhile. MPI_COMM_NULL and an intercommunicator give no ranks, which
 * mgpu_comm_create refuses. After a timeout a collective is still pending on `comm`, so end the job
 * with MPI_Abort, and not MPI_Finalize. */
static inline mgpu_ranks mgpu_ranks_from_mpi(MPI_Comm comm) {
    mgpu_ranks ranks = {sizeof ranks,    0, 0, NULL, mgpu_mpi_sum_, mgpu_mpi_broadcast_,
                        mgpu_mpi_gather_};
    int inter = 0;
    if (comm == MPI_COMM_NULL || MPI_Comm_test_inter(comm, &inter) != MPI_SUCCESS || inter)
        return ranks;
    ranks.user = (void *)(intptr_t)MPI_Comm_c2f(comm); /* NOLINT(performance-no-int-to-ptr) */
    MPI_Comm_rank(comm, &ranks.rank);
    MPI_Comm_size(comm, &ranks.count);
    return ranks;
}

/* Collective. */
static inline mgpu_status mgpu_comm_create_from_mpi(mgpu_device *device, MPI_Comm mpi,
                                                    const mgpu_comm_options *options,
                                                    mgpu_comm **comm) {
    const mgpu_ranks ranks = mgpu_ranks_from_mpi(mpi);
    return mgpu_comm_create(device, &ranks, options, comm);
}

#endif
