/* The route through NCCL. Sums that may overlap the device's work go on a side stream. NCCL has no
 * timeout, so the host never blocks behind a collective: it polls, and aborts when time is up. */
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/comm/cuda_nccl_api.h"
#include "host/comm/gpu.h"
#include "host/core/clock.h"
#include "host/device/cuda_state.h"

typedef struct nccl_state {
    mgpu_nccl_api api;
    ncclUniqueId id;
    ncclComm_t nccl; /* NULL until connected, and once abandoned */
    bool borrowed;
    cudaStream_t side;
    cudaEvent_t event; /* a wait takes its latest record at once, so one serves every purpose */
    bool forked;       /* the side stream has sums that are not joined */
    char *gathered, *gathered_pinned; /* if borrowed: MGPU_COMM_MAX_GATHER_BYTES a rank */
} nccl_state;

#define RETURN_ON_GPU(comm, call) MGPU_RETURN_SHIELDED((comm)->info.device, call)

/* Any call of NCCL's may wait for the other ranks, as when it first needs a connection. */
#define WATCHED(comm, what, call)                                                                  \
    (mgpu_watchdog_begin((comm)->watchdog, what), end_watch(comm, what, call))

static mgpu_status end_watch(mgpu_comm *comm, const char *what, ncclResult_t result) {
    const nccl_state *s = comm->state;
    mgpu_watchdog_end(comm->watchdog);
    return mgpu_nccl_check(&s->api, result, what);
}

static cudaStream_t stream_of(const mgpu_comm *comm) {
    return mgpu_cuda_state_of(comm->info.device)->launch.stream;
}

/* ---- With the GPU current */

static mgpu_status order(const nccl_state *s, cudaStream_t first, cudaStream_t then) {
    MGPU_TRY(mgpu_cuda_check(cudaEventRecord(s->event, first), "cudaEventRecord"));
    return mgpu_cuda_check(cudaStreamWaitEvent(then, s->event, 0), "cudaStreamWaitEvent");
}

static mgpu_status queue_sum(mgpu_comm *comm, float *values, int64_t count, bool last) {
    nccl_state *s = comm->state;
    s->forked |= !last;
    if (s->forked)
        MGPU_TRY(order(s, stream_of(comm), s->side));
    return WATCHED(comm, "an all-reduce",
                   s->api.AllReduce(values, values, (size_t)count, ncclFloat32, ncclSum, s->nccl,
                                    s->forked ? s->side : stream_of(comm)));
}

static mgpu_status queue_join(mgpu_comm *comm) {
    nccl_state *s = comm->state;
    if (s->forked)
        MGPU_TRY(order(s, s->side, stream_of(comm)));
    s->forked = false;
    return MGPU_OK;
}

/* A short wait spins, and a long one sleeps for a small share of its length. */
static void pause_after(double waited) {
    if (waited < 1e-3)
        sched_yield();
    else
        mgpu_sleep(fmin(waited / 32, 1e-3));
}

/* Each query begins the watchdog's count again, so that it is this wait that times out. */
static mgpu_status poll_until(mgpu_comm *comm, mgpu_poll_fn poll, void *context) {
    const nccl_state *s = comm->state;
    double waited = 0, before = mgpu_seconds();
    for (;;) {
        bool done;
        MGPU_TRY(poll(context, &done));
        /* Asked after success too: a collective that met an error may end without its result. */
        ncclResult_t result = ncclSuccess;
        MGPU_TRY(WATCHED(comm, "a query", s->api.CommGetAsyncError(s->nccl, &result)));
        MGPU_TRY(mgpu_nccl_check(&s->api, result, "a collective"));
        if (done)
            return MGPU_OK;
        if (comm->timeout > 0 && waited > comm->timeout)
            return MGPU_FAIL(MGPU_ERROR_COMM, MGPU_STALL_MESSAGE, comm->timeout, "a collective");
        pause_after(waited);
        const double now = mgpu_seconds();
        waited += fmin(now - before, 0.25); /* any more, and this process was suspended */
        before = now;
    }
}

static mgpu_status poll_event(void *event, bool *done) {
    return mgpu_cuda_poll(event, "earlier work on the stream", done);
}

static mgpu_status drain(mgpu_comm *comm) {
    const nccl_state *s = comm->state;
    MGPU_TRY(queue_join(comm));
    MGPU_TRY(mgpu_cuda_check(cudaEventRecord(s->event, stream_of(comm)), "cudaEventRecord"));
    return poll_until(comm, poll_event, s->event);
}

static mgpu_status run_broadcast(mgpu_comm *comm, void *data, int64_t bytes) {
    const nccl_state *s = comm->state;
    MGPU_TRY(queue_join(comm));
    MGPU_TRY(WATCHED(
        comm, "a broadcast",
        s->api.Broadcast(data, data, (size_t)bytes, ncclUint8, 0, s->nccl, stream_of(comm))));
    return drain(comm);
}

static mgpu_status queue_copy(const mgpu_comm *comm, void *to, const void *from, size_t bytes) {
    return mgpu_cuda_check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream_of(comm)),
                           "cudaMemcpyAsync");
}

static mgpu_status gather_on_gpus(mgpu_comm *comm, const void *mine, void *all, size_t bytes) {
    const nccl_state *s = comm->state;
    char *slot = s->gathered + (size_t)comm->ranks.rank * bytes;
    const size_t total = (size_t)comm->ranks.count * bytes;
    MGPU_TRY(queue_join(comm));
    memcpy(s->gathered_pinned, mine, bytes);
    MGPU_TRY(queue_copy(comm, slot, s->gathered_pinned, bytes));
    MGPU_TRY(
        WATCHED(comm, "a gather",
                s->api.AllGather(slot, s->gathered, bytes, ncclUint8, s->nccl, stream_of(comm))));
    MGPU_TRY(queue_copy(comm, s->gathered_pinned, s->gathered, total));
    MGPU_TRY(drain(comm));
    memcpy(all, s->gathered_pinned, total);
    return MGPU_OK;
}

/* Ranks agree while some are still allocating. Between threads, an allocation may wait for a peer's
 * kernel of NCCL's, which waits for the thread that allocates. So the host gathers where it can. */
static mgpu_status run_gather(mgpu_comm *comm, const void *mine, void *all, int bytes) {
    if (!comm->ranks.gather)
        return gather_on_gpus(comm, mine, all, (size_t)bytes);
    MGPU_TRY(drain(comm));
    return mgpu_ranks_gather(comm, mine, all, bytes);
}

/* Like NCCL's own buffers, these lie outside the arena. */
static mgpu_status equip_to_gather(const mgpu_comm *comm) {
    nccl_state *s = comm->state;
    const size_t bytes = (size_t)comm->ranks.count * MGPU_COMM_MAX_GATHER_BYTES;
    MGPU_TRY(mgpu_cuda_check(cudaMalloc((void **)&s->gathered, bytes), "cudaMalloc"));
    return mgpu_cuda_check(cudaMallocHost((void **)&s->gathered_pinned, bytes), "cudaMallocHost");
}

/* The side stream goes first when multiprocessors fall free, or a sum would start only after the
 * products that it is meant to overlap. */
static mgpu_status equip(mgpu_comm *comm) {
    nccl_state *s = comm->state;
    int least, greatest;
    MGPU_TRY(mgpu_cuda_check(cudaDeviceGetStreamPriorityRange(&least, &greatest),
                             "reading the streams' priorities"));
    MGPU_TRY(
        mgpu_cuda_check(cudaStreamCreateWithPriority(&s->side, cudaStreamNonBlocking, greatest),
                        "creating a stream"));
    MGPU_TRY(mgpu_cuda_check(cudaEventCreateWithFlags(&s->event, cudaEventDisableTiming),
                             "creating an event"));
    if (s->borrowed)
        return equip_to_gather(comm);
    if (comm->ranks.rank != 0)
        return MGPU_OK;
    return WATCHED(comm, "NCCL's start", s->api.GetUniqueId(&s->id));
}

static mgpu_status initialise(mgpu_comm *comm) {
    nccl_state *s = comm->state;
    ncclComm_t made = NULL;
    MGPU_TRY(WATCHED(comm, "NCCL's start",
                     s->api.CommInitRank(&made, comm->ranks.count, s->id, comm->ranks.rank)));
    s->nccl = made;
    return MGPU_OK;
}

/* NCCL's order: drain, finalize, destroy, and only then free what it used. */
static void take_down(mgpu_comm *comm) {
    const nccl_state *s = comm->state;
    if (s->nccl && drain(comm) != MGPU_OK)
        mgpu_comm_abandon(comm);
    mgpu_watchdog_begin(comm->watchdog, "NCCL's shutdown");
    if (s->nccl && !s->borrowed) {
        if (s->api.CommFinalize(s->nccl) == ncclSuccess)
            s->api.CommDestroy(s->nccl);
        else
            s->api.CommAbort(s->nccl);
    }
    if (s->side)
        cudaStreamDestroy(s->side);
    if (s->event)
        cudaEventDestroy(s->event);
    cudaFree(s->gathered);
    cudaFreeHost(s->gathered_pinned);
    mgpu_watchdog_end(comm->watchdog);
}

/* ---- The route */

static mgpu_status start_sum(mgpu_comm *comm, float *values, int64_t count, bool last) {
    RETURN_ON_GPU(comm, queue_sum(comm, values, count, last));
}

static mgpu_status join(mgpu_comm *comm) {
    RETURN_ON_GPU(comm, queue_join(comm));
}

static mgpu_status wait_for_device(mgpu_comm *comm) {
    RETURN_ON_GPU(comm, drain(comm));
}

static mgpu_status wait_until(mgpu_comm *comm, mgpu_poll_fn poll, void *context) {
    RETURN_ON_GPU(comm, poll_until(comm, poll, context));
}

static mgpu_status broadcast(mgpu_comm *comm, void *data, int64_t bytes) {
    RETURN_ON_GPU(comm, run_broadcast(comm, data, bytes));
}

static mgpu_status gather(mgpu_comm *comm, const void *mine, void *all, int bytes) {
    RETURN_ON_GPU(comm, run_gather(comm, mine, all, bytes));
}

/* The join makes a wait for the device cover the aborted sums, before their memory is freed. The
 * abort goes ahead even where CUDA has failed, and the message of that failure is kept. */
static void abandon(mgpu_comm *comm) {
    nccl_state *s = comm->state;
    if (!s->nccl)
        return;
    char message[1024];
    snprintf(message, sizeof message, "%s", mgpu_last_error());
    const bool entered = mgpu_cuda_enter(comm->info.device) == MGPU_OK;
    if (entered)
        queue_join(comm);
    if (!s->borrowed)
        WATCHED(comm, "NCCL's abort", s->api.CommAbort(s->nccl));
    s->nccl = NULL;
    if (entered)
        mgpu_cuda_leave(comm->info.device, MGPU_OK);
    mgpu_set_error("%s", message);
}

static void close_route(mgpu_comm *comm) {
    const bool entered = mgpu_cuda_enter(comm->info.device) == MGPU_OK;
    if (!entered)
        mgpu_comm_abandon(comm);
    take_down(comm);
    if (entered)
        mgpu_cuda_leave(comm->info.device, MGPU_OK);
    free(comm->state);
}

static mgpu_status load(mgpu_comm *comm, bool borrowed) {
    static const mgpu_route route = {.start_sum = start_sum,
                                     .join = join,
                                     .wait = wait_for_device,
                                     .wait_until = wait_until,
                                     .broadcast = broadcast,
                                     .gather = gather,
                                     .abandon = abandon,
                                     .close = close_route};
    nccl_state *s = calloc(1, sizeof *s);
    if (!s)
        return MGPU_OUT_OF_MEMORY("a communicator");
    s->borrowed = borrowed;
    comm->state = s;
    comm->route = &route;
    comm->info.route = "NCCL";
    comm->info.queued = true;
    return mgpu_nccl_load(&s->api, borrowed);
}

mgpu_status mgpu_nccl_route_open(mgpu_comm *comm) {
    MGPU_TRY(load(comm, false));
    RETURN_ON_GPU(comm, equip(comm));
}

/* No agreement follows. If NCCL fails here on one rank, the others may be inside it and cannot be
 * told, and this rank's caller must hear of it to end the job. */
mgpu_status mgpu_nccl_route_connect(mgpu_comm *comm) {
    nccl_state *s = comm->state;
    MGPU_TRY(mgpu_ranks_broadcast(comm, &s->id, sizeof s->id));
    RETURN_ON_GPU(comm, initialise(comm));
}

mgpu_status mgpu_nccl_route_borrow(mgpu_comm *comm, void *nccl) {
    MGPU_TRY(load(comm, true));
    nccl_state *s = comm->state;
    const mgpu_nccl_api *api = &s->api;
    int gpu = -1;
    MGPU_TRY(mgpu_nccl_check(api, api->CommCuDevice(nccl, &gpu), "ncclCommCuDevice"));
    MGPU_REQUIRE(gpu == comm->info.device->info.gpu,
                 "the NCCL communicator is for gpu:%d, but the device is %s", gpu,
                 comm->info.device->info.name);
    MGPU_TRY(mgpu_nccl_check(api, api->CommCount(nccl, &comm->ranks.count), "ncclCommCount"));
    MGPU_TRY(mgpu_nccl_check(api, api->CommUserRank(nccl, &comm->ranks.rank), "ncclCommUserRank"));
    s->nccl = nccl;
    RETURN_ON_GPU(comm, equip(comm));
}
