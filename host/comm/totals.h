/* Small results, added over the ranks on the host. Both calls are collective, and do nothing for a
 * NULL communicator. */
#ifndef MGPU_HOST_COMM_TOTALS_H
#define MGPU_HOST_COMM_TOTALS_H

#include "host/comm/comm.h"
#include "mgpu/ops.h"

/* In the order of the ranks, so all get the same bits. */
mgpu_status mgpu_comm_total_scores(mgpu_comm *comm, mgpu_loss_sums *sums);

/* Exactly. `counts` is device memory. */
mgpu_status mgpu_comm_total_counts(mgpu_comm *comm, int64_t *counts, int64_t length);

/* Replaces the value by the least that any rank has. */
mgpu_status mgpu_comm_least(mgpu_comm *comm, int64_t *value);

#endif
