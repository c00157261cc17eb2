#include "host/comm/nccl/lifecycle.h"

#include "host/comm/timeout.h"

typedef struct job {
    mgpu_nccl_link link;
    ncclResult_t (*call)(struct job *j);
    int rank, count;
    ncclResult_t result;
} job;

static void run(void *argument) {
    job *j = argument;
    fenv_t callers;
    feholdexcept(&callers);
    const bool pushed = j->link.context.push(j->link.context.handle) == CUDA_SUCCESS;
    enum cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed; /* the caller may capture */
    cudaThreadExchangeStreamCaptureMode(&mode);
    j->result = j->call(j);
    cudaThreadExchangeStreamCaptureMode(&mode);
    CUcontext ours;
    if (pushed)
        j->link.context.pop(&ours);
    fesetenv(&callers);
}

static ncclResult_t join(job *j) {
    return j->link.api.CommInitRank(&j->link.nccl, j->count, j->link.id, j->rank);
}

static ncclResult_t revoke_comm(job *j) {
    return j->link.api.CommRevoke(j->link.nccl, 0);
}

static ncclResult_t abort_comm(job *j) {
    return j->link.api.CommAbort(j->link.nccl);
}

static ncclResult_t leave(job *j) {
    const ncclResult_t result = j->link.api.CommFinalize(j->link.nccl);
    if (result == ncclSuccess)
        return j->link.api.CommDestroy(j->link.nccl);
    abort_comm(j);
    return result;
}

/* The last rank has come after all, and this one has given up. */
static void abort_late(void *argument) {
    job *j = argument;
    j->call = abort_comm;
    if (j->result == ncclSuccess)
        run(j);
}

static mgpu_status run_in_time(job *j, void (*undo)(void *job), const char *what) {
    if (!mgpu_call_within(j->link.timeout, run, undo, j, sizeof *j))
        return mgpu_fail_stalled(j->link.timeout, what);
    return mgpu_nccl_check(&j->link.api, j->result, what);
}

mgpu_status mgpu_nccl_join(mgpu_nccl_link *link, int rank, int count) {
    job j = {.link = *link, .call = join, .rank = rank, .count = count};
    MGPU_TRY(run_in_time(&j, abort_late, "NCCL's start"));
    link->nccl = j.link.nccl;
    return MGPU_OK;
}

mgpu_status mgpu_nccl_leave(const mgpu_nccl_link *link) {
    return run_in_time(&(job){.link = *link, .call = leave}, NULL, "NCCL's shutdown");
}

/* NCCL frees its kernels first, and may then wait for the node's other ranks to do the same. */
static bool stop(const mgpu_nccl_link *link, ncclResult_t (*call)(job *j),
                 void (*undo)(void *job)) {
    job j = {.link = *link, .call = call};
    return mgpu_call_within(mgpu_grace_after(link->timeout), run, undo, &j, sizeof j);
}

bool mgpu_nccl_revoke(const mgpu_nccl_link *link, bool owned) {
    return stop(link, revoke_comm, owned ? abort_late : NULL);
}

void mgpu_nccl_abort(const mgpu_nccl_link *link) {
    stop(link, abort_comm, NULL);
}
