#include "host/train/data_parallel.h"

#include <math.h>

/* 4 MiB: long enough for a link's bandwidth, and not its latency, to set the time. */
enum { BUCKET_FLOATS = 1 << 20 };

/* A sync interval is a fraction of a second on any GPU and link: at most this many multiply-adds of
 * each rank, and this many floats summed. */
static const double sync_interval_work = 0x1p40, sync_interval_floats = 0x1p28;
enum { MAX_SYNC_INTERVAL = 128, UNKNOWN_ROWS = 1 << 16 /* stands for a batch of the caller's */ };

/* Below what is trained is a frozen parameter's unused gradient, or room left for the header. */
static int64_t header_offset(const mgpu_data_parallel *p) {
    return p->optimizer->begin - MGPU_REDUCE_HEADER_FLOATS;
}

/* A replayed step sends its buckets without looking for the cuts, so they may be found again. */
static mgpu_status send_from(void *parallel, int64_t begin) {
    mgpu_data_parallel *p = parallel;
    const int64_t count = p->unsent - begin;
    if (count <= 0)
        return MGPU_OK;
    p->unsent = begin;
    return mgpu_comm_start_all_reduce(p->comm, p->optimizer->gradients + begin, count,
                                      begin == header_offset(p));
}

static mgpu_status cut_bucket(mgpu_data_parallel *p, int64_t begin) {
    mgpu_device *device = p->optimizer->device;
    p->cut = begin;
    return device->backend->call_unrecorded
               ? device->backend->call_unrecorded(device, (mgpu_host_call){send_from, p, begin})
               : send_from(p, begin);
}

/* Sends the buckets that start with this node or above it. The cuts depend on the shapes alone, so
 * ranks with other executors or no rows make the same. The lowest bucket waits for the header. */
static mgpu_status send_buckets(void *parallel, int node) {
    mgpu_data_parallel *p = parallel;
    for (; p->is_open && p->bucketed && p->next_node >= node; p->next_node--) {
        const int64_t begin = p->optimizer->network->nodes[p->next_node].offset;
        if (p->cut - begin >= BUCKET_FLOATS && begin > p->optimizer->begin)
            MGPU_TRY(cut_bucket(p, begin));
    }
    return MGPU_OK;
}

void mgpu_parallel_rewind_cuts(mgpu_data_parallel *p) {
    p->cut = mgpu_optimizer_last_end(p->optimizer);
    p->next_node = p->optimizer->network->count - 1;
}

void mgpu_parallel_open_step(mgpu_data_parallel *p) {
    p->unsent = mgpu_optimizer_last_end(p->optimizer);
    p->is_open = true;
    mgpu_parallel_rewind_cuts(p);
}

void mgpu_parallel_drop_step(mgpu_data_parallel *p) {
    if (p->is_open && p->unsent != mgpu_optimizer_last_end(p->optimizer))
        mgpu_comm_abandon(p->comm);
    p->is_open = false;
}

mgpu_status mgpu_parallel_all_reduce(mgpu_data_parallel *p, mgpu_step_state *state,
                                     mgpu_step_rows added, int64_t next_position) {
    mgpu_device *device = p->optimizer->device;
    float *header = p->optimizer->gradients + header_offset(p);
    if (!p->is_open)
        mgpu_parallel_open_step(p);
    MGPU_TRY(send_buckets(p, 0));
    const mgpu_write_reduce_header_args ours = {header, state, added, p->asks_to_stop};
    p->is_open = p->asks_to_stop = false;
    MGPU_TRY(device->backend->write_reduce_header(device, &ours));
    MGPU_TRY(send_from(p, header_offset(p)));
    MGPU_TRY(mgpu_comm_join(p->comm));
    const mgpu_read_reduce_header_args all = {header, state, next_position,
                                              p->optimizer->policy.skips};
    return device->backend->read_reduce_header(device, &all);
}

void mgpu_parallel_init(mgpu_data_parallel *p, mgpu_comm *comm, mgpu_plan *plan, int64_t rows) {
    *p = (mgpu_data_parallel){.comm = comm, .optimizer = plan->optimizer, .sync_interval = 1};
    const int64_t floats = mgpu_optimizer_last_end(p->optimizer) - header_offset(p);
    /* No part of an ensemble's gradients is both in one piece and complete before the end. */
    p->bucketed = comm && floats > BUCKET_FLOATS && plan->network->members == 1;
    if (p->bucketed)
        plan->gradients_ready = (mgpu_gradients_ready){send_buckets, p};
    /* Where the host takes part in each all-reduce, reading the state each time costs nothing. */
    if (!comm || !mgpu_comm_describe(comm)->queued)
        return;
    const double own_rows = rows > 0 ? (double)rows / mgpu_comm_size(comm) : UNKNOWN_ROWS;
    const double work = 3 * own_rows * (double)plan->network->parameters.floats;
    const double steps = fmin(sync_interval_work / work, sync_interval_floats / (double)floats);
    p->sync_interval = (int64_t)fmax(1, fmin(steps, MAX_SYNC_INTERVAL));
}
