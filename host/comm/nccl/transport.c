/* The transport through NCCL. All-reduces that may overlap the device's work go on a side stream.
 * NCCL has no timeout, so the transport's own waits poll, and abort when time is up. Any other call
 * may block behind a collective, as on a full launch queue; the watchdog frees those. */
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/comm/comm.h"
#include "host/comm/gpu.h"
#include "host/comm/nccl/lifecycle.h"
#include "host/comm/timeout.h"
#include "host/device/cuda/state.h"

typedef struct nccl_state {
    mgpu_nccl_link link; /* its `nccl` is NULL until connected, and once abandoned */
    bool borrowed;
    bool aborted; /* or left to a revocation that is late, which will abort it */
    mgpu_device *device;
    mgpu_cuda_collectives attached; /* in the device's list */
    cudaStream_t side;
    cudaEvent_t event; /* a wait takes its latest record at once, so one serves every purpose */
    cudaEvent_t sent;  /* follows the latest collective, and so all of them */
    bool forked;       /* the side stream has all-reduces that are not joined */
    bool unconfirmed;  /* a collective has been queued since the last wait for them all */
    char *gathered, *gathered_pinned; /* if borrowed: MGPU_COMM_MAX_GATHER_BYTES a rank */

    atomic_bool cut_short; /* set after `cause`, and before the collectives end */
    char cause[512];
} nccl_state;

#define RETURN_ON_GPU(comm, call) MGPU_RETURN_SHIELDED((comm)->info.device, call)

/* Any call of NCCL's may wait for the other ranks, as when it first needs a connection. */
#define WATCHED(comm, what, call)                                                                  \
    end_watch(comm, what, mgpu_watchdog_begin((comm)->watchdog, what) ? (call) : ncclSuccess)

/* The same for a call that queues a collective on `stream`. */
#define QUEUED(comm, what, stream, call) note_sent(comm, stream, WATCHED(comm, what, call))

static mgpu_status end_watch(mgpu_comm *comm, const char *what, ncclResult_t result) {
    const nccl_state *s = comm->state;
    MGPU_TRY(mgpu_watchdog_end(comm->watchdog));
    return mgpu_nccl_check(&s->link.api, result, what);
}

static mgpu_status note_sent(mgpu_comm *comm, cudaStream_t stream, mgpu_status status) {
    nccl_state *s = comm->state;
    s->unconfirmed = true;
    MGPU_TRY(status);
    mgpu_watchdog_begin(comm->watchdog, "a collective"); /* a full queue blocks the record too */
    const cudaError_t error = cudaEventRecord(s->sent, stream);
    MGPU_TRY(mgpu_watchdog_end(comm->watchdog));
    return mgpu_cuda_check(error, "cudaEventRecord");
}

static cudaStream_t stream_of(const mgpu_comm *comm) {
    return mgpu_cuda_stream(comm->info.device);
}

/* ---- With the GPU current */

static mgpu_status order(const nccl_state *s, cudaStream_t first, cudaStream_t then) {
    MGPU_TRY(mgpu_cuda_check(cudaEventRecord(s->event, first), "cudaEventRecord"));
    return mgpu_cuda_check(cudaStreamWaitEvent(then, s->event, 0), "cudaStreamWaitEvent");
}

static mgpu_status queue_all_reduce(mgpu_comm *comm, float *values, int64_t count, bool last) {
    nccl_state *s = comm->state;
    s->forked |= !last;
    if (s->forked)
        MGPU_TRY(order(s, stream_of(comm), s->side));
    cudaStream_t stream = s->forked ? s->side : stream_of(comm);
    return QUEUED(comm, "an all-reduce", stream,
                  s->link.api.AllReduce(values, values, (size_t)count, ncclFloat32, ncclSum,
                                        s->link.nccl, stream));
}

static mgpu_status queue_join(mgpu_comm *comm) {
    nccl_state *s = comm->state;
    if (s->forked)
        MGPU_TRY(order(s, s->side, stream_of(comm)));
    s->forked = false;
    return MGPU_OK;
}

/* Each query begins the watchdog's count again, so that it is this wait that times out. */
static mgpu_status poll_until(mgpu_comm *comm, mgpu_poll_fn poll, void *context) {
    const nccl_state *s = comm->state;
    for (mgpu_poll_timer timer = {.timeout = comm->timeout};;) {
        bool done;
        MGPU_TRY(poll(context, &done));
        /* Asked after success too: a collective that met an error may end without its result. */
        ncclResult_t result = ncclSuccess;
        MGPU_TRY(WATCHED(comm, "a query", s->link.api.CommGetAsyncError(s->link.nccl, &result)));
        MGPU_TRY(mgpu_nccl_check(&s->link.api, result, "a collective"));
        if (done)
            return MGPU_OK;
        if (!mgpu_poll_timer_pause(&timer))
            return mgpu_fail_stalled(comm->timeout, "a collective");
    }
}

static mgpu_status poll_event(void *event, bool *done) {
    return mgpu_cuda_poll(event, "earlier work on the stream", done);
}

static mgpu_status drain(mgpu_comm *comm) {
    nccl_state *s = comm->state;
    MGPU_TRY(queue_join(comm));
    MGPU_TRY(mgpu_cuda_check(cudaEventRecord(s->event, stream_of(comm)), "cudaEventRecord"));
    MGPU_TRY(poll_until(comm, poll_event, s->event));
    s->unconfirmed = false;
    return MGPU_OK;
}

static mgpu_status run_broadcast(mgpu_comm *comm, void *data, int64_t bytes) {
    const nccl_state *s = comm->state;
    MGPU_TRY(queue_join(comm));
    MGPU_TRY(QUEUED(comm, "a broadcast", stream_of(comm),
                    s->link.api.Broadcast(data, data, (size_t)bytes, ncclUint8, 0, s->link.nccl,
                                          stream_of(comm))));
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
    MGPU_TRY(QUEUED(
        comm, "a gather", stream_of(comm),
        s->link.api.AllGather(slot, s->gathered, bytes, ncclUint8, s->link.nccl, stream_of(comm))));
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

/* The side stream goes first when multiprocessors fall free, or an all-reduce would start only
 * after the GEMMs that it is meant to overlap. No kernel of ours is left to load behind a
 * collective; see mgpu_cuda_before_loading. */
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
    MGPU_TRY(mgpu_cuda_check(cudaEventCreateWithFlags(&s->sent, cudaEventDisableTiming),
                             "creating an event"));
    if (comm->ranks.count > 1)
        MGPU_TRY(mgpu_cuda_load_every_kernel());
    if (s->borrowed)
        return equip_to_gather(comm);
    if (comm->ranks.rank != 0)
        return MGPU_OK;
    return WATCHED(comm, "NCCL's start", s->link.api.GetUniqueId(&s->link.id));
}

/* NCCL's order: drain, finalize, destroy, and only then free what it used. */
static mgpu_status disconnect(mgpu_comm *comm) {
    const nccl_state *s = comm->state;
    const mgpu_status status = drain(comm);
    if (status != MGPU_OK) {
        mgpu_comm_abandon(comm);
        return status;
    }
    mgpu_watchdog_watch_queue(comm->watchdog, NULL);
    return s->borrowed ? MGPU_OK : mgpu_nccl_leave(&s->link);
}

static void take_down(mgpu_comm *comm) {
    const nccl_state *s = comm->state;
    if (s->link.nccl && disconnect(comm) != MGPU_OK)
        mgpu_log(&comm->info.device->logger, MGPU_LOG_WARNING,
                 "the communicator did not end cleanly: %s", mgpu_last_error());
    mgpu_watchdog_begin(comm->watchdog, "NCCL's shutdown");
    if (s->side)
        cudaStreamDestroy(s->side);
    if (s->event)
        cudaEventDestroy(s->event);
    if (s->sent)
        cudaEventDestroy(s->sent);
    cudaFree(s->gathered);
    cudaFreeHost(s->gathered_pinned);
    mgpu_watchdog_end(comm->watchdog);
}

/* ---- On the watchdog's thread, or once that has let go */

static bool is_pending(void *state) {
    const nccl_state *s = state;
    const mgpu_cuda_context *context = &s->link.context;
    CUcontext ours;
    if (context->push(context->handle) != CUDA_SUCCESS)
        return false;
    enum cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed; /* the caller may capture */
    cudaThreadExchangeStreamCaptureMode(&mode);
    const bool pending = cudaEventQuery(s->sent) == cudaErrorNotReady;
    cudaThreadExchangeStreamCaptureMode(&mode);
    context->pop(&ours);
    return pending;
}

/* The cause is this thread's latest failure. */
static void cut_short(nccl_state *s) {
    snprintf(s->cause, sizeof s->cause, "%s", mgpu_last_error());
    s->cut_short = true;
    __atomic_add_fetch(&s->device->cut_collectives, 1, __ATOMIC_SEQ_CST);
}

/* The device's thread may be blocked inside NCCL, and a revocation frees nothing under it. Without
 * one, a caller's communicator cannot be stopped: only its owner may abort it. */
static void interrupt(void *state) {
    nccl_state *s = state;
    cut_short(s);
    if (s->link.api.CommRevoke) {
        s->aborted = !mgpu_nccl_revoke(&s->link, !s->borrowed);
    } else if (!s->borrowed) {
        mgpu_nccl_abort(&s->link);
        s->aborted = true;
    }
}

/* ---- For the device */

static mgpu_status check_collectives(void *context) {
    const mgpu_comm *comm = context;
    const nccl_state *s = comm->state;
    if (!s->cut_short)
        return MGPU_OK;
    return MGPU_FAIL(MGPU_ERROR_COMM,
                     "%s. A collective on %s was cut short, which spoils what followed it; destroy "
                     "the communicator, and go on from a checkpoint",
                     s->cause, comm->info.device->info.name);
}

static mgpu_status wait_for_collectives(void *context) {
    mgpu_comm *comm = context;
    const nccl_state *s = comm->state;
    return s->unconfirmed ? mgpu_comm_wait_until(comm, poll_event, s->sent) : MGPU_OK;
}

/* ---- The transport */

static void attach(mgpu_comm *comm) {
    nccl_state *s = comm->state;
    mgpu_cuda_collectives **list = &mgpu_cuda_state_of(s->device)->collectives;
    s->attached = (mgpu_cuda_collectives){comm, check_collectives, wait_for_collectives, *list};
    *list = &s->attached;
    mgpu_watchdog_watch_queue(comm->watchdog,
                              &(mgpu_watched_queue){comm->state, is_pending, interrupt});
}

static mgpu_status start_all_reduce(mgpu_comm *comm, float *values, int64_t count, bool last) {
    RETURN_ON_GPU(comm, queue_all_reduce(comm, values, count, last));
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

static void stop_collectives(nccl_state *s) {
    const bool interrupted = s->cut_short;
    if (s->unconfirmed && !interrupted)
        cut_short(s);
    if (!s->borrowed && !s->aborted)
        mgpu_nccl_abort(&s->link);
    if (s->borrowed && s->unconfirmed && !interrupted && s->link.api.CommRevoke)
        mgpu_nccl_revoke(&s->link, false);
    s->link.nccl = NULL;
}

/* The join makes a wait for the device cover the aborted all-reduces, before their memory is freed.
 * The abort goes ahead even where CUDA has failed, and the message of that failure is kept. */
static void abandon(mgpu_comm *comm) {
    nccl_state *s = comm->state;
    if (!s->link.nccl)
        return;
    char message[1024];
    snprintf(message, sizeof message, "%s", mgpu_last_error());
    mgpu_watchdog_watch_queue(comm->watchdog, NULL);
    stop_collectives(s);
    mgpu_watchdog_begin(comm->watchdog, "NCCL's abort");
    join(comm);
    mgpu_watchdog_end(comm->watchdog);
    mgpu_set_error("%s", message);
}

static void detach(const nccl_state *s) {
    mgpu_cuda_collectives **link = &mgpu_cuda_state_of(s->device)->collectives;
    while (*link && *link != &s->attached)
        link = &(*link)->next;
    if (*link)
        *link = s->attached.next;
}

static void close_transport(mgpu_comm *comm) {
    detach(comm->state);
    const bool entered = mgpu_cuda_enter(comm->info.device) == MGPU_OK;
    if (!entered)
        mgpu_comm_abandon(comm);
    take_down(comm);
    if (entered)
        mgpu_cuda_leave(comm->info.device, MGPU_OK);
    free(comm->state);
}

static mgpu_status load(mgpu_comm *comm, bool borrowed) {
    static const mgpu_transport transport = {.start_all_reduce = start_all_reduce,
                                             .join = join,
                                             .wait = wait_for_device,
                                             .wait_until = wait_until,
                                             .broadcast = broadcast,
                                             .gather = gather,
                                             .attach = attach,
                                             .abandon = abandon,
                                             .close = close_transport};
    nccl_state *s = calloc(1, sizeof *s);
    if (!s)
        return MGPU_OUT_OF_MEMORY("a communicator");
    s->borrowed = borrowed;
    s->device = comm->info.device;
    s->link.context = mgpu_cuda_state_of(comm->info.device)->context;
    s->link.timeout = comm->timeout;
    s->link.api.gpus_hidden = comm->gpus_hidden;
    comm->state = s;
    comm->transport = &transport;
    comm->info.transport = "NCCL";
    comm->info.queued = true;
    return mgpu_nccl_load(&s->link.api, borrowed);
}

mgpu_status mgpu_nccl_transport_open(mgpu_comm *comm) {
    MGPU_TRY(load(comm, false));
    RETURN_ON_GPU(comm, equip(comm));
}

/* No agreement follows. If NCCL fails here on one rank, the others may be inside it and cannot be
 * told. They time out. */
mgpu_status mgpu_nccl_transport_connect(mgpu_comm *comm) {
    nccl_state *s = comm->state;
    MGPU_TRY(mgpu_ranks_broadcast(comm, &s->link.id, sizeof s->link.id));
    return mgpu_nccl_join(&s->link, comm->ranks.rank, comm->ranks.count);
}

mgpu_status mgpu_nccl_transport_borrow(mgpu_comm *comm, void *nccl) {
    MGPU_TRY(load(comm, true));
    nccl_state *s = comm->state;
    const mgpu_nccl_api *api = &s->link.api;
    int gpu = -1;
    MGPU_TRY(mgpu_nccl_check(api, api->CommCuDevice(nccl, &gpu), "ncclCommCuDevice"));
    MGPU_REQUIRE(gpu == comm->info.device->info.gpu,
                 "the NCCL communicator is for gpu:%d, but the device is %s", gpu,
                 comm->info.device->info.name);
    MGPU_TRY(mgpu_nccl_check(api, api->CommCount(nccl, &comm->ranks.count), "ncclCommCount"));
    MGPU_TRY(mgpu_nccl_check(api, api->CommUserRank(nccl, &comm->ranks.rank), "ncclCommUserRank"));
    s->link.nccl = nccl;
    RETURN_ON_GPU(comm, equip(comm));
}
