/* The transport through the caller's callbacks. A CPU's memory goes to them as it is. A GPU's goes
 * by way of pinned memory, since an MPI that reads device memory can deadlock with other GPU work.
 * Both cut an array into the same pieces, so that CPU and GPU ranks can be mixed. */
#include <fenv.h>

#include "host/comm/gpu.h"
#include "host/core/sizes.h"

/* A piece and MPI's scratch copy of it stay in cache. */
enum { PIECE_BYTES = 512 << 10 };

/* Of the communicator whose callback this thread is in. */
static _Thread_local const mgpu_watchdog *current;

bool mgpu_ranks_timed_out(void) {
    return mgpu_watchdog_gave_up(current);
}

static bool begin(const mgpu_comm *comm, const char *what) {
    current = comm->watchdog;
    return mgpu_watchdog_begin(comm->watchdog, what);
}

static mgpu_status finish(const mgpu_comm *comm, const char *what, int code) {
    current = NULL;
    MGPU_TRY(mgpu_watchdog_end(comm->watchdog));
    if (code == 0)
        return MGPU_OK;
    return MGPU_FAIL(MGPU_ERROR_COMM,
                     "%s failed on rank %d of %d, with code %d; another rank may have ended", what,
                     comm->ranks.rank, comm->ranks.count, code);
}

#define CALL_BACK(comm, what, function, ...)                                                       \
    finish(comm, what,                                                                             \
           begin(comm, what) ? (comm)->ranks.function((comm)->ranks.user, __VA_ARGS__) : 0)

/* The sum of a step that diverges may overflow, which must not spring a host program's traps. */
static mgpu_status sum_piece(mgpu_comm *comm, void *data, int64_t bytes) {
    fenv_t callers;
    feholdexcept(&callers);
    const mgpu_status status =
        CALL_BACK(comm, "an all-reduce", sum, data, bytes / (int64_t)sizeof(float));
    fesetenv(&callers);
    return status;
}

mgpu_status mgpu_ranks_broadcast(mgpu_comm *comm, void *data, int64_t bytes) {
    return CALL_BACK(comm, "a broadcast", broadcast, data, bytes);
}

mgpu_status mgpu_ranks_gather(mgpu_comm *comm, const void *mine, void *all, int bytes) {
    return CALL_BACK(comm, "a gather", gather, mine, all, bytes);
}

static mgpu_status in_pieces(mgpu_comm *comm, mgpu_status (*exchange)(mgpu_comm *, void *, int64_t),
                             char *data, int64_t bytes) {
    mgpu_device *device = comm->info.device;
    void *pinned = comm->state;
    for (int64_t done = 0; done < bytes && comm->ranks.count > 1; done += PIECE_BYTES) {
        const int64_t piece = mgpu_min(bytes - done, PIECE_BYTES);
        if (pinned)
            MGPU_TRY(device->backend->copy(device, pinned, data + done, piece));
        MGPU_TRY(exchange(comm, pinned ? pinned : data + done, piece));
        if (pinned)
            MGPU_TRY(device->backend->copy(device, data + done, pinned, piece));
    }
    return MGPU_OK;
}

static mgpu_status start_all_reduce(mgpu_comm *comm, float *values, int64_t count, bool last) {
    (void)last;
    return in_pieces(comm, sum_piece, (char *)values, count * (int64_t)sizeof *values);
}

static mgpu_status join(mgpu_comm *comm) {
    (void)comm;
    return MGPU_OK;
}

static mgpu_status wait_for_device(mgpu_comm *comm) {
    return mgpu_device_synchronize(comm->info.device);
}

static mgpu_status broadcast(mgpu_comm *comm, void *data, int64_t bytes) {
    return in_pieces(comm, mgpu_ranks_broadcast, data, bytes);
}

static void close_transport(mgpu_comm *comm) {
    if (comm->state)
        mgpu_gpu_unpin(comm->info.device, comm->state);
}

mgpu_status mgpu_host_transport_open(mgpu_comm *comm) {
    static const mgpu_transport transport = {.start_all_reduce = start_all_reduce,
                                             .join = join,
                                             .wait = wait_for_device,
                                             .broadcast = broadcast,
                                             .gather = mgpu_ranks_gather,
                                             .close = close_transport};
    const bool staged = comm->info.device->info.gpu >= 0;
    comm->transport = &transport;
    comm->info.transport = staged ? "MPI through host memory" : "MPI";
    return staged ? mgpu_gpu_pin(comm->info.device, PIECE_BYTES, &comm->state) : MGPU_OK;
}
