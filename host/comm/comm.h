/* What the trainer needs of a communicator. Every call but the first and the last is collective.
 * After one fails, or after mgpu_comm_abandon, all fail at once with MGPU_ERROR_COMM. */
#ifndef MGPU_HOST_COMM_COMM_H
#define MGPU_HOST_COMM_COMM_H

#include "host/comm/transport.h"

const mgpu_comm_info *mgpu_comm_describe(const mgpu_comm *comm);

/* An all-reduce that sums device memory, in place, after the device's work so far. Work that is
 * given to the device afterwards may overlap it, until the join. Neither allocates. `last` says
 * that a join comes next, so that a lone bucket need not leave the device's stream. */
mgpu_status mgpu_comm_start_all_reduce(mgpu_comm *comm, float *values, int64_t count, bool last);
mgpu_status mgpu_comm_join(mgpu_comm *comm);

/* Not collective. Before a call that would block behind queued all-reduces, waits until `poll` says
 * that it would not, for no longer than the timeout. `comm` may be NULL. */
mgpu_status mgpu_comm_wait_until(mgpu_comm *comm, mgpu_poll_fn poll, void *context);

/* Device memory, from rank 0. Waits. */
mgpu_status mgpu_comm_broadcast(mgpu_comm *comm, void *data, int64_t bytes);

/* Host memory: `all` receives each rank's bytes in turn. Waits, and does not allocate on the
 * device. */
mgpu_status mgpu_comm_gather(mgpu_comm *comm, const void *mine, void *all, int bytes);

/* This rank cannot go on. Frees what it has queued, so that waits for its device return. If
 * all-reduces were among that, calls on the device fail until the communicator is destroyed. */
void mgpu_comm_abandon(mgpu_comm *comm);

#endif
