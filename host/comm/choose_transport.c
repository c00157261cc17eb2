/* Choosing the transport. Each rank sees what every rank has, so all reach the same answer. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "host/comm/gpu.h"

enum { REASON_BYTES = 400 };

/* What a rank tells the others. */
typedef struct profile {
    mgpu_status status;
    bool is_gpu, can_sum;
    int nccl_version; /* 0 if it has none */
    mgpu_gpu_identity gpu;
    char host[64];
    char why[256]; /* it failed, or else has no NCCL */
} profile;

static mgpu_status introduce(const mgpu_comm *comm, profile *mine) {
    mine->can_sum = comm->ranks.sum != NULL;
    mine->is_gpu = comm->info.device->info.gpu >= 0;
    if (!mine->is_gpu)
        return MGPU_OK;
    gethostname(mine->host, sizeof mine->host - 1);
    MGPU_TRY(mgpu_gpu_identify(comm->info.device, &mine->gpu));
    if (mgpu_switch_is_on("MGPU_NO_NCCL"))
        snprintf(mine->why, sizeof mine->why, "MGPU_NO_NCCL is set");
    else if (mgpu_nccl_version(&mine->nccl_version) != MGPU_OK)
        snprintf(mine->why, sizeof mine->why, "%s", mgpu_last_error());
    return MGPU_OK;
}

/* Gathers the profiles, and fails on every rank if `status` is a failure on one. */
static mgpu_status agree(mgpu_comm *comm, mgpu_status status, profile *mine, profile *all) {
    mine->status = status;
    if (status != MGPU_OK)
        snprintf(mine->why, sizeof mine->why, "%s", mgpu_last_error());
    MGPU_TRY(mgpu_ranks_gather(comm, mine, all, sizeof *mine));
    MGPU_TRY(status);
    for (int r = 0; r < comm->ranks.count; r++)
        if (all[r].status != MGPU_OK)
            return MGPU_FAIL(MGPU_ERROR_COMM, "rank %d could not create its communicator: %s", r,
                             all[r].why);
    return MGPU_OK;
}

/* Containers on one node may differ in host name, and the parts of a MIG card do in UUID. */
static bool share_a_gpu(const profile *a, const profile *b) {
    return memcmp(a->gpu.uuid, b->gpu.uuid, sizeof a->gpu.uuid) == 0 ||
           (memcmp(a->gpu.pci, b->gpu.pci, sizeof a->gpu.pci) == 0 &&
            strcmp(a->host, b->host) == 0);
}

/* Whether rank `r` keeps the ranks up to it from using NCCL, and if so why. */
static bool bars_nccl(const profile *all, int r, char why[REASON_BYTES]) {
    if (!all[r].is_gpu)
        return snprintf(why, REASON_BYTES, "rank %d runs on the CPU", r);
    if (all[r].nccl_version == 0)
        return snprintf(why, REASON_BYTES, "rank %d has no NCCL: %s", r, all[r].why);
    if (all[r].nccl_version != all[0].nccl_version)
        return snprintf(why, REASON_BYTES,
                        "rank 0 has NCCL %d and rank %d has %d; load the same one",
                        all[0].nccl_version, r, all[r].nccl_version);
    for (int other = 0; other < r; other++)
        if (share_a_gpu(&all[other], &all[r]))
            return snprintf(why, REASON_BYTES,
                            "ranks %d and %d share a GPU on %s, and NCCL needs one for each", other,
                            r, all[r].host);
    return false;
}

/* NCCL copes where only CUDA_VISIBLE_DEVICES hides them, so this is no reason to refuse. */
static bool are_gpus_hidden(const profile *all, int count, const profile *mine) {
    int neighbours = 0, visible = mine->gpu.visible;
    for (int r = 0; r < count; r++) {
        if (strcmp(all[r].host, mine->host) != 0)
            continue;
        neighbours++;
        visible = all[r].gpu.visible < visible ? all[r].gpu.visible : visible;
    }
    return visible < neighbours;
}

static mgpu_status fall_back(mgpu_comm *comm, const profile *all, const char *why) {
    bool any_gpu = false, all_sum = true;
    for (int r = 0; r < comm->ranks.count; r++) {
        any_gpu |= all[r].is_gpu;
        all_sum &= all[r].can_sum;
    }
    if (comm->ranks.count > 1 && !all_sum)
        return MGPU_FAIL(MGPU_ERROR_UNSUPPORTED, "only NCCL can sum between these ranks, but %s",
                         why);
    if (comm->ranks.count > 1 && any_gpu && comm->ranks.rank == 0)
        mgpu_log(&comm->info.device->logger, MGPU_LOG_WARNING,
                 "GPUs sum through host memory, which is slower than NCCL, because %s", why);
    return mgpu_host_transport_open(comm);
}

static mgpu_status choose(mgpu_comm *comm, mgpu_status status, profile *all) {
    profile mine;
    memset(&mine, 0, sizeof mine); /* its padding is sent too */
    MGPU_TRY(agree(comm, status == MGPU_OK ? introduce(comm, &mine) : status, &mine, all));
    char why[REASON_BYTES];
    for (int r = 0; r < comm->ranks.count; r++)
        if (bars_nccl(all, r, why))
            return agree(comm, fall_back(comm, all, why), &mine, all);
    comm->gpus_hidden = are_gpus_hidden(all, comm->ranks.count, &mine);
    MGPU_TRY(agree(comm, mgpu_nccl_transport_open(comm), &mine, all));
    return mgpu_nccl_transport_connect(comm);
}

mgpu_status mgpu_transport_choose(mgpu_comm *comm, mgpu_status status) {
    profile *all = calloc((size_t)comm->ranks.count, sizeof *all);
    if (!all)
        return MGPU_OUT_OF_MEMORY("a list of the ranks");
    status = choose(comm, status, all);
    free(all);
    return status;
}
