/* The calls that start, stop and end an ncclComm_t. Each may block for ever on a lost rank, with
 * nothing to interrupt it, so each runs on a thread that can be left behind. */
#ifndef MGPU_HOST_COMM_NCCL_LIFECYCLE_H
#define MGPU_HOST_COMM_NCCL_LIFECYCLE_H

#include "host/comm/nccl/api.h"
#include "host/device/cuda/state.h"

/* It points to nothing of the communicator's or the device's, so that a copy may outlive them. */
typedef struct mgpu_nccl_link {
    mgpu_nccl_api api;
    mgpu_cuda_context context;
    double timeout;
    ncclUniqueId id;
    ncclComm_t nccl;
} mgpu_nccl_link;

/* Collective. Sets `nccl`. */
mgpu_status mgpu_nccl_join(mgpu_nccl_link *link, int rank, int count);

/* Collective. Finalizes and destroys, once the streams are drained. */
mgpu_status mgpu_nccl_leave(const mgpu_nccl_link *link);

/* Both end the queued collectives without a result. After a revocation, which needs
 * api.CommRevoke, `nccl` is still there to be aborted.
 *
 * A revocation that is late gives false. Its thread still uses `nccl`, so only that may abort it,
 * which it does if `owned`. */
bool mgpu_nccl_revoke(const mgpu_nccl_link *link, bool owned);
void mgpu_nccl_abort(const mgpu_nccl_link *link);

#endif
