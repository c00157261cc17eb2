#include "host/comm/totals.h"

#include <stdlib.h>

#include "host/comm/agree.h"
#include "host/core/sizes.h"
#include "kernels/optimizer.h"

enum { COUNTS_AT_ONCE = MGPU_COMM_MAX_GATHER_BYTES / sizeof(int64_t) };

mgpu_status mgpu_comm_total_scores(mgpu_comm *comm, mgpu_loss_sums *sums) {
    if (!comm)
        return MGPU_OK;
    mgpu_loss_sums *all = calloc((size_t)mgpu_comm_size(comm), sizeof *all);
    if (!all)
        return MGPU_OUT_OF_MEMORY("the ranks' scores");
    const mgpu_status status = mgpu_comm_gather(comm, sums, all, sizeof *sums);
    *sums = (mgpu_loss_sums){0};
    for (int rank = 0; rank < mgpu_comm_size(comm); rank++)
        mgpu_sums_add(sums, all[rank]);
    free(all);
    return status;
}

mgpu_status mgpu_comm_least(mgpu_comm *comm, int64_t *value) {
    if (!comm)
        return MGPU_OK;
    int64_t *all = calloc((size_t)mgpu_comm_size(comm), sizeof *all);
    if (!all)
        return MGPU_OUT_OF_MEMORY("the ranks' sizes");
    const mgpu_status status = mgpu_comm_gather(comm, value, all, sizeof *value);
    for (int rank = 0; status == MGPU_OK && rank < mgpu_comm_size(comm); rank++)
        *value = mgpu_min(*value, all[rank]);
    free(all);
    return status;
}

/* `host` has room for the counts, and then for a piece from each rank. */
static mgpu_status total_counts(mgpu_comm *comm, int64_t *counts, int64_t length, int64_t *host) {
    mgpu_device *device = mgpu_comm_describe(comm)->device;
    int64_t *all = host + length;
    MGPU_TRY(mgpu_device_copy(device, host, counts, length * (int64_t)sizeof *host));
    for (int64_t *piece = host; piece < all; piece += mgpu_min(all - piece, COUNTS_AT_ONCE)) {
        const int64_t n = mgpu_min(all - piece, COUNTS_AT_ONCE);
        MGPU_TRY(mgpu_comm_gather(comm, piece, all, (int)n * (int)sizeof *all));
        for (int64_t i = 0; i < n * mgpu_comm_size(comm); i++)
            piece[i % n] = (i < n ? 0 : piece[i % n]) + all[i];
    }
    return mgpu_device_copy(device, counts, host, length * (int64_t)sizeof *host);
}

mgpu_status mgpu_comm_total_counts(mgpu_comm *comm, int64_t *counts, int64_t length) {
    if (!comm)
        return MGPU_OK;
    int64_t *host =
        calloc((size_t)(length + (int64_t)COUNTS_AT_ONCE * mgpu_comm_size(comm)), sizeof *host);
    const mgpu_term term = {"the curves' thresholds", length};
    mgpu_status status =
        mgpu_comm_agree(comm, host ? MGPU_OK : MGPU_OUT_OF_MEMORY("the ranks' counts"), &term, 1);
    if (host && status == MGPU_OK)
        status = total_counts(comm, counts, length, host);
    free(host);
    return status;
}
