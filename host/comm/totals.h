/* Small results, combined over the ranks on the host. Every call is collective. The first four do
 * nothing for a NULL communicator. */
#ifndef MGPU_HOST_COMM_TOTALS_H
#define MGPU_HOST_COMM_TOTALS_H

#include "host/comm/comm.h"
#include "mgpu/ops.h"

/* An all-reduce of host memory. Each item becomes rank 0's, into which `combine` takes those of the
 * other ranks in their order, so all get the same bits. With no `combine` it is a broadcast. */
mgpu_status mgpu_comm_combine(mgpu_comm *comm, void *items, int64_t count, int item_bytes,
                              void (*combine)(void *total, const void *item));

mgpu_status mgpu_comm_total_scores(mgpu_comm *comm, mgpu_loss_sums *sums);

/* `counts` is device memory. */
mgpu_status mgpu_comm_total_counts(mgpu_comm *comm, int64_t *counts, int64_t length);

/* Replaces the value by the least that any rank has. */
mgpu_status mgpu_comm_least(mgpu_comm *comm, int64_t *value);

/* Every rank's `*text`, which is from malloc or NULL, becomes a copy of rank 0's. */
mgpu_status mgpu_comm_broadcast_text(mgpu_comm *comm, char **text);

#endif
