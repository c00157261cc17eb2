/* A communicator's life, and the flag that makes its first failure final. */
#include "host/comm/comm.h"

#include <math.h>
#include <stdlib.h>

#include "host/comm/gpu.h"
#include "host/core/matrix.h"
#include "host/core/options.h"

static const mgpu_comm_options defaults = {.size = sizeof defaults, .timeout = 600};

void mgpu_comm_options_init(mgpu_comm_options *options, size_t size) {
    mgpu_options_init(options, size, &defaults);
}

void mgpu_ranks_init(mgpu_ranks *ranks, size_t size) {
    static const mgpu_ranks alone = {.size = sizeof alone, .count = 1};
    mgpu_options_init(ranks, size, &alone);
}

/* A rank whose options are refused still waits for the others, to tell them. */
static mgpu_status begin(mgpu_comm *draft, const mgpu_comm_options *options, mgpu_comm **comm) {
    mgpu_comm_options o = defaults;
    mgpu_status status = mgpu_options_read(&o, options, "mgpu_comm_options");
    if (status == MGPU_OK && !isgreaterequal(o.timeout, 0))
        status = MGPU_FAIL(MGPU_ERROR_ARGUMENT,
                           "timeout is %g, but must be in seconds, or 0 for no limit", o.timeout);
    if (status != MGPU_OK)
        o = defaults;
    draft->timeout = o.timeout;
    MGPU_TRY(mgpu_watchdog_create(&o, draft->info.device, &draft->watchdog));
    MGPU_TRY(status);
    MGPU_REQUIRE(draft->info.device, "a communicator needs a device, and got NULL");
    MGPU_REQUIRE(comm, "comm, the place for the new communicator, is NULL");
    return MGPU_OK;
}

static void close_comm(mgpu_comm *comm) {
    if (comm->transport)
        comm->transport->close(comm);
    mgpu_watchdog_destroy(comm->watchdog);
}

/* A communicator is drafted on the stack, so that a rank with no memory for one can still tell the
 * others. `place` is that memory. */
static mgpu_status finish(mgpu_status status, mgpu_comm *draft, mgpu_comm *place,
                          mgpu_comm **comm) {
    if (status == MGPU_OK && place && comm) {
        *place = *draft;
        *comm = place;
        if (place->transport->attach)
            place->transport->attach(place);
        return MGPU_OK;
    }
    mgpu_comm_abandon(draft);
    close_comm(draft);
    free(place);
    return status;
}

mgpu_status mgpu_comm_create(mgpu_device *device, const mgpu_ranks *ranks,
                             const mgpu_comm_options *options, mgpu_comm **comm) {
    MGPU_REQUIRE_POINTER(ranks);
    mgpu_comm draft = {.info.device = device, .ranks.size = sizeof draft.ranks};
    MGPU_TRY(mgpu_options_read(&draft.ranks, ranks, "mgpu_ranks"));
    MGPU_REQUIRE(draft.ranks.count != 0,
                 "the count of ranks is 0, as for MPI_COMM_NULL or an intercommunicator");
    MGPU_REQUIRE(draft.ranks.rank >= 0 && draft.ranks.rank < draft.ranks.count,
                 "this is rank %d of %d, but a rank must be from 0 to one less than the count",
                 draft.ranks.rank, draft.ranks.count);
    MGPU_REQUIRE(draft.ranks.broadcast && draft.ranks.gather,
                 "mgpu_ranks needs both a broadcast and a gather function");
    mgpu_comm *place = malloc(sizeof *place);
    mgpu_status status = begin(&draft, options, comm);
    if (!place)
        status = MGPU_OUT_OF_MEMORY("a communicator");
    return finish(mgpu_transport_choose(&draft, status), &draft, place, comm);
}

mgpu_status mgpu_comm_create_from_nccl(mgpu_device *device, void *nccl,
                                       const mgpu_comm_options *options, mgpu_comm **comm) {
    MGPU_REQUIRE_POINTER(device);
    MGPU_REQUIRE_POINTER(nccl);
    MGPU_REQUIRE(device->info.gpu >= 0, "an NCCL communicator needs a GPU, but the device is %s",
                 device->info.name);
    mgpu_comm draft = {.info.device = device};
    mgpu_comm *place = malloc(sizeof *place);
    mgpu_status status =
        place ? begin(&draft, options, comm) : MGPU_OUT_OF_MEMORY("a communicator");
    if (status == MGPU_OK)
        status = mgpu_nccl_transport_borrow(&draft, nccl);
    return finish(status, &draft, place, comm);
}

void mgpu_comm_destroy(mgpu_comm *comm) {
    if (comm)
        close_comm(comm);
    free(comm);
}

int mgpu_comm_rank(const mgpu_comm *comm) {
    return comm ? comm->ranks.rank : 0;
}

int mgpu_comm_size(const mgpu_comm *comm) {
    return comm ? comm->ranks.count : 1;
}

const mgpu_comm_info *mgpu_comm_describe(const mgpu_comm *comm) {
    return &comm->info;
}

void mgpu_comm_abandon(mgpu_comm *comm) {
    if (!comm->failed && comm->transport && comm->transport->abandon)
        comm->transport->abandon(comm);
    comm->failed = true;
}

static mgpu_status usable(const mgpu_comm *comm) {
    if (comm->failed)
        return MGPU_FAIL(MGPU_ERROR_COMM, "the communicator failed earlier; destroy it");
    return MGPU_OK;
}

/* A rank that has missed a call is out of step with the others for good. */
static mgpu_status keep_failure(mgpu_comm *comm, mgpu_status status) {
    if (mgpu_watchdog_check(comm->watchdog) != MGPU_OK)
        status = MGPU_ERROR_COMM; /* whatever else an interrupted call has said */
    if (status != MGPU_OK)
        mgpu_comm_abandon(comm);
    return status;
}

static mgpu_status ready(const mgpu_comm *comm) {
    MGPU_TRY(usable(comm));
    mgpu_device *device = comm->info.device;
    bool capturing;
    MGPU_TRY(device->backend->is_capturing(device, &capturing));
    MGPU_REQUIRE(!capturing,
                 "the stream of %s is being captured, and a communicator's work cannot be; call it "
                 "between graphs",
                 device->info.name);
    return MGPU_OK;
}

mgpu_status mgpu_comm_start_all_reduce(mgpu_comm *comm, float *values, int64_t count, bool last) {
    MGPU_TRY(ready(comm));
    return count == 0
               ? MGPU_OK
               : keep_failure(comm, comm->transport->start_all_reduce(comm, values, count, last));
}

mgpu_status mgpu_comm_join(mgpu_comm *comm) {
    MGPU_TRY(usable(comm));
    return keep_failure(comm, comm->transport->join(comm));
}

mgpu_status mgpu_comm_wait(mgpu_comm *comm) {
    MGPU_REQUIRE_POINTER(comm);
    MGPU_TRY(ready(comm));
    return keep_failure(comm, comm->transport->wait(comm));
}

mgpu_status mgpu_comm_wait_until(mgpu_comm *comm, mgpu_poll_fn poll, void *context) {
    if (!comm)
        return MGPU_OK;
    MGPU_TRY(usable(comm));
    return comm->info.queued ? keep_failure(comm, comm->transport->wait_until(comm, poll, context))
                             : MGPU_OK;
}

mgpu_status mgpu_comm_broadcast(mgpu_comm *comm, void *data, int64_t bytes) {
    MGPU_TRY(ready(comm));
    return bytes == 0 ? MGPU_OK : keep_failure(comm, comm->transport->broadcast(comm, data, bytes));
}

mgpu_status mgpu_comm_gather(mgpu_comm *comm, const void *mine, void *all, int bytes) {
    MGPU_TRY(ready(comm));
    MGPU_REQUIRE(bytes > 0 && bytes <= MGPU_COMM_MAX_GATHER_BYTES,
                 "a gather takes 1 to %d bytes a rank, not %d", MGPU_COMM_MAX_GATHER_BYTES, bytes);
    return keep_failure(comm, comm->transport->gather(comm, mine, all, bytes));
}

/* NCCL checks no pointer, and takes only its own GPU's. */
static mgpu_status require_held(mgpu_device *device, const float *values) {
    mgpu_location location;
    MGPU_TRY(device->backend->locate(device, values, &location));
    MGPU_REQUIRE(location.held, "values is %s memory, but an all-reduce needs that of %s",
                 location.host_reads ? "host" : "another GPU's", device->info.name);
    return MGPU_OK;
}

mgpu_status mgpu_comm_all_reduce_mean(mgpu_comm *comm, float *values, int64_t count) {
    MGPU_REQUIRE_POINTER(comm);
    MGPU_TRY(mgpu_count_check("count", count));
    if (count == 0)
        return usable(comm);
    mgpu_device *device = comm->info.device;
    mgpu_matrix row = mgpu_matrix_packed(values, MGPU_F32, 1, count);
    MGPU_TRY(mgpu_matrix_check("values", &row, MGPU_ROLE_PLAIN));
    MGPU_TRY(require_held(device, values));
    MGPU_TRY(mgpu_comm_start_all_reduce(comm, values, count, true));
    MGPU_TRY(mgpu_comm_join(comm));
    const mgpu_gather_args scaled = {.rows = {.source = row, .scale = 1 / (float)comm->ranks.count},
                                     .batch = row};
    return keep_failure(comm, device->backend->gather(device, &scaled));
}
