/* Communicators, for data-parallel training. A rank is a thread or process with one device.
 *
 *     #include <mgpu/mpi.h>
 *     mgpu_ranks ranks = mgpu_ranks_from_mpi(MPI_COMM_WORLD); // or collectives of your own
 *     mgpu_comm *comm;
 *     mgpu_comm_create(device, &ranks, NULL, &comm);
 *     mgpu_comm_all_reduce_mean(comm, x, 1024);
 *     mgpu_comm_wait(comm);
 *     mgpu_comm_destroy(comm);
 *
 * A call marked collective must be made by every rank, in the same order. GPUs talk through NCCL,
 * and all else through the caller's MPI (mgpu/mpi.h), which the library itself never links. */
#ifndef MGPU_COMM_H
#define MGPU_COMM_H

#include "mgpu/device.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct mgpu_comm mgpu_comm;

/* Collectives on host memory, such as MPI's. Each function blocks, is called on the thread that
 * uses the device, and returns 0 on success. A rank's message is at most 512 KiB. The library
 * cannot interrupt them: to honour the timeout, poll mgpu_ranks_timed_out. */
typedef struct mgpu_ranks {
    size_t size;
    int rank, count;
    void *user;
    /* An in-place all-reduce, with the same bits on every rank. NULL: NCCL is required. */
    int (*sum)(void *user, float *values, int64_t count);
    int (*broadcast)(void *user, void *data, int64_t bytes);           /* from rank 0 */
    int (*gather)(void *user, const void *mine, void *all, int bytes); /* to every rank */
} mgpu_ranks;

/* Rank 0 of 1, with no functions. */
MGPU_API void mgpu_ranks_init(mgpu_ranks *ranks, size_t size);

/* Within a function of mgpu_ranks: whether its wait has outlasted the timeout. It should then
 * return a failure, and leave no operation pending that uses its arguments. False anywhere else. */
MGPU_API bool mgpu_ranks_timed_out(void);

/* Called once, on a thread of the library's, when a function of mgpu_ranks or a call that is
 * blocked behind NCCL has outlasted the timeout. It may end the process with _exit, and the
 * launcher then ends the job. MPI_Abort is safe there only under MPI_THREAD_MULTIPLE. */
typedef void (*mgpu_stall_fn)(void *user, const char *message);

typedef struct mgpu_comm_options {
    size_t size;
    /* 600 seconds for any one wait on the other ranks, which then gives MGPU_ERROR_COMM; 0: no
     * limit. An all-reduce that is queued on a GPU counts as a wait. */
    double timeout;
    /* NULL. Only two waits cannot be interrupted, and need it: a function of your own in `ranks`
     * that does not poll, and a call that is blocked behind your own ncclComm_t before NCCL 2.28.
     * Without it, they log a warning from the library's thread. */
    mgpu_stall_fn on_stall;
    void *stall_user;
} mgpu_comm_options;

MGPU_API void mgpu_comm_options_init(mgpu_comm_options *options, size_t size);

/* Collective. Uses NCCL if every rank has it and a GPU of its own. Otherwise GPUs go through pinned
 * host memory and `ranks`, and rank 0 logs why. `ranks` is copied. */
MGPU_API mgpu_status mgpu_comm_create(mgpu_device *device, const mgpu_ranks *ranks,
                                      const mgpu_comm_options *options, mgpu_comm **comm);

/* Collective. `nccl` is your blocking ncclComm_t for the device's GPU, and stays yours: after
 * MGPU_ERROR_COMM, when it may have been revoked, abort it before you wait for the device or
 * destroy anything. */
MGPU_API mgpu_status mgpu_comm_create_from_nccl(mgpu_device *device, void *nccl,
                                                const mgpu_comm_options *options, mgpu_comm **comm);

/* Collective, unless a call on it has failed. Once one has failed for any reason but its arguments,
 * all later calls give MGPU_ERROR_COMM. If an NCCL collective was interrupted, calls on the device
 * fail too until the communicator is destroyed, and calls on its trainers' models until a
 * checkpoint is loaded. It logs a warning if the other ranks do not come within the timeout. */
MGPU_API void mgpu_comm_destroy(mgpu_comm *comm);

/* 0 and 1 for NULL. */
MGPU_API int mgpu_comm_rank(const mgpu_comm *comm);
MGPU_API int mgpu_comm_size(const mgpu_comm *comm);

/* Collective. Replaces `count` floats by their mean over the ranks, in order with the device's
 * other work. They are in its own or in managed memory. It cannot be captured in a graph. */
MGPU_API mgpu_status mgpu_comm_all_reduce_mean(mgpu_comm *comm, float *values, int64_t count);

/* Waits for the device, whose work may include all-reduces, for no longer than the timeout. A wait
 * of your own in CUDA ends then too, but only this call tells whether the all-reduces completed. */
MGPU_API mgpu_status mgpu_comm_wait(mgpu_comm *comm);

#ifdef __cplusplus
}
#endif
#endif
