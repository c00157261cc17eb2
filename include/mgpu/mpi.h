/* Ranks from an MPI communicator. MPI's implementations differ in ABI, so all of this is compiled
 * into your program, against your MPI. mgpu/mgpu.h leaves it out. */
#ifndef MGPU_MPI_H
#define MGPU_MPI_H

#include <limits.h>
#include <mpi.h>

#include "mgpu/comm.h"

/* The Fortran handle is an integer in every MPI, so it fits in `user` and nothing needs freeing. */
static inline MPI_Comm mgpu_mpi_comm_(void *user) {
    return MPI_Comm_f2c((MPI_Fint)(intptr_t)user);
}

static inline int mgpu_mpi_sum_(void *user, float *values, int64_t count) {
    int code = MPI_SUCCESS;
    for (int64_t done = 0; done < count && code == MPI_SUCCESS; done += INT_MAX)
        code = MPI_Allreduce(MPI_IN_PLACE, values + done,
                             count - done < INT_MAX ? (int)(count - done) : INT_MAX, MPI_FLOAT,
                             MPI_SUM, mgpu_mpi_comm_(user));
    return code;
}

static inline int mgpu_mpi_broadcast_(void *user, void *data, int64_t bytes) {
    int code = MPI_SUCCESS;
    for (int64_t done = 0; done < bytes && code == MPI_SUCCESS; done += INT_MAX)
        code =
            MPI_Bcast((char *)data + done, bytes - done < INT_MAX ? (int)(bytes - done) : INT_MAX,
                      MPI_BYTE, 0, mgpu_mpi_comm_(user));
    return code;
}

static inline int mgpu_mpi_gather_(void *user, const void *mine, void *all, int bytes) {
    return MPI_Allgather(mine, bytes, MPI_BYTE, all, bytes, MPI_BYTE, mgpu_mpi_comm_(user));
}

/* `comm` is not duplicated: it must outlast what is made from the result, and no other thread may
 * start a collective on it meanwhile. MPI_COMM_NULL and an intercommunicator give no ranks, which
 * mgpu_comm_create refuses. */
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
