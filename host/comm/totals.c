#include "host/comm/totals.h"

#include <stdlib.h>
#include <string.h>

#include "host/comm/agree.h"
#include "host/core/sizes.h"
#include "kernels/optimizer.h"

mgpu_status mgpu_comm_combine(mgpu_comm *comm, void *items, int64_t count, int item_bytes,
                              void (*combine)(void *total, const void *item)) {
    if (!comm)
        return MGPU_OK;
    const int64_t ranks = mgpu_comm_size(comm), at_once = MGPU_COMM_MAX_GATHER_BYTES / item_bytes;
    char *all = calloc((size_t)ranks, MGPU_COMM_MAX_GATHER_BYTES);
    mgpu_status status = all ? MGPU_OK : MGPU_OUT_OF_MEMORY("the ranks' results");
    for (int64_t first = 0; status == MGPU_OK && first < count; first += at_once) {
        char *piece = (char *)items + first * item_bytes;
        const int64_t bytes = mgpu_min(at_once, count - first) * item_bytes;
        status = mgpu_comm_gather(comm, piece, all, (int)bytes);
        if (status != MGPU_OK)
            break;
        memcpy(piece, all, (size_t)bytes);
        for (int64_t at = bytes; combine && at < ranks * bytes; at += item_bytes)
            combine(piece + at % bytes, all + at);
    }
    free(all);
    return status;
}

static void add_scores(void *total, const void *item) {
    mgpu_sums_add(total, *(const mgpu_loss_sums *)item);
}

mgpu_status mgpu_comm_total_scores(mgpu_comm *comm, mgpu_loss_sums *sums) {
    return mgpu_comm_combine(comm, sums, 1, sizeof *sums, add_scores);
}

static void keep_least(void *total, const void *item) {
    *(int64_t *)total = mgpu_min(*(int64_t *)total, *(const int64_t *)item);
}

mgpu_status mgpu_comm_least(mgpu_comm *comm, int64_t *value) {
    return mgpu_comm_combine(comm, value, 1, sizeof *value, keep_least);
}

static void add_count(void *total, const void *item) {
    *(int64_t *)total += *(const int64_t *)item;
}

static mgpu_status total_counts(mgpu_comm *comm, int64_t *counts, int64_t length, int64_t *host) {
    mgpu_device *device = mgpu_comm_describe(comm)->device;
    MGPU_TRY(mgpu_device_copy(device, host, counts, length * (int64_t)sizeof *host));
    MGPU_TRY(mgpu_comm_combine(comm, host, length, sizeof *host, add_count));
    return mgpu_device_copy(device, counts, host, length * (int64_t)sizeof *host);
}

mgpu_status mgpu_comm_total_counts(mgpu_comm *comm, int64_t *counts, int64_t length) {
    if (!comm)
        return MGPU_OK;
    int64_t *host = calloc((size_t)length + 1, sizeof *host);
    const mgpu_term term = {"the curves' thresholds", length};
    mgpu_status status =
        mgpu_comm_agree(comm, host ? MGPU_OK : MGPU_OUT_OF_MEMORY("the ranks' counts"), &term, 1);
    if (host && status == MGPU_OK)
        status = total_counts(comm, counts, length, host);
    free(host);
    return status;
}

mgpu_status mgpu_comm_broadcast_text(mgpu_comm *comm, char **text) {
    int64_t length = *text ? (int64_t)strlen(*text) : 0;
    MGPU_TRY(mgpu_comm_combine(comm, &length, 1, sizeof length, NULL));
    if (mgpu_comm_rank(comm) != 0 || !*text) {
        free(*text);
        *text = calloc((size_t)length + 1, 1);
    }
    if (!*text)
        return mgpu_comm_agree(comm, MGPU_OUT_OF_MEMORY("a copy of rank 0's text"), NULL, 0);
    MGPU_TRY(mgpu_comm_agree(comm, MGPU_OK, NULL, 0));
    return mgpu_comm_combine(comm, *text, length, 1, NULL);
}
