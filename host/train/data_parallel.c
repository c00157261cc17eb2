#include "host/train/data_parallel.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "host/comm/agree.h"
#include "host/core/crc32c.h"
#include "host/core/ranges.h"
#include "host/core/sizes.h"
#include "host/data/stream_loader.h"
#include "host/network/compare.h"
#include "mgpu/signals.h"

/* 4 MiB: long enough for a link's bandwidth, and not its latency, to set the time. */
enum { BUCKET_FLOATS = 1 << 20 };

/* A sync interval is a fraction of a second on any GPU and link: at most this many multiply-adds of
 * each rank, and this many floats summed. */
static const double sync_interval_work = 0x1p40, sync_interval_floats = 0x1p28;
enum { MAX_SYNC_INTERVAL = 128, UNKNOWN_ROWS = 1 << 16 /* stands for a batch of the caller's */ };

static mgpu_model *model_of(const mgpu_data_parallel *g) {
    return g->stepper->model;
}

/* ---- A step ---- */

static mgpu_status send_from(mgpu_data_parallel *g, int64_t begin) {
    const int64_t count = g->unsent - begin;
    g->unsent = begin;
    return mgpu_comm_start_all_reduce(g->comm, g->stepper->optimizer.gradients + begin, count,
                                      begin == g->begin);
}

/* Sends the buckets that end with this layer or above it. The cuts depend on the shapes alone, so
 * ranks with other executors or no rows make the same. The lowest bucket waits for the header. */
static mgpu_status send_down_to(mgpu_data_parallel *g, int layer) {
    const mgpu_network *network = &model_of(g)->network;
    for (; g->bucketed && g->next_layer >= layer; g->next_layer--) {
        const int64_t begin = network->nodes[g->next_layer].offset;
        if (g->unsent - begin >= BUCKET_FLOATS && begin > g->begin + MGPU_REDUCE_HEADER_FLOATS)
            MGPU_TRY(send_from(g, begin));
    }
    return MGPU_OK;
}

static mgpu_status after_operation(void *parallel, mgpu_stage stage, int layer,
                                   mgpu_matrix result) {
    (void)result;
    const mgpu_data_parallel *g = parallel;
    return g->is_open && stage == MGPU_STAGE_WEIGHT_GRADIENT ? send_down_to(parallel, layer)
                                                             : MGPU_OK;
}

static mgpu_status find_gradients(const mgpu_data_parallel *g, mgpu_shard shard) {
    const mgpu_stepper *s = g->stepper;
    const mgpu_counter position = {shard.skipped, &s->state->shard_position};
    mgpu_train_batch train_batch =
        mgpu_stepper_train_batch(s, mgpu_batch_reader_batch(&s->reader, position, shard.rows));
    train_batch.first_row = shard.first_row;
    train_batch.other_rows = shard.total - shard.rows;
    return s->plan.executor->find_gradients(&s->plan, &train_batch);
}

static mgpu_status find_usual_gradients(void *parallel) {
    const mgpu_data_parallel *g = parallel;
    return find_gradients(g, g->usual);
}

static mgpu_status find_shard(mgpu_data_parallel *g, mgpu_shard shard) {
    const mgpu_stepper *s = g->stepper;
    if (shard.rows == 0)
        return mgpu_stepper_clear_step(s);
    /* Buckets are sent from within the backward pass, and all-reduces are never recorded. */
    if (!g->bucketed && !mgpu_plan_calls_back(&s->plan) &&
        memcmp(&shard, &g->usual, sizeof shard) == 0)
        return s->device->backend->repeat(s->device, &g->gradients, 1);
    return find_gradients(g, shard);
}

static mgpu_status exchange(mgpu_data_parallel *g, int64_t next_step, mgpu_step_load load) {
    const mgpu_stepper *s = g->stepper;
    float *header = s->optimizer.gradients + g->begin;
    MGPU_TRY(send_down_to(g, 0));
    const mgpu_write_reduce_header_args ours = {header, s->state, load, g->asks_to_stop};
    g->asks_to_stop = false;
    MGPU_TRY(s->device->backend->write_reduce_header(s->device, &ours));
    MGPU_TRY(send_from(g, g->begin));
    MGPU_TRY(mgpu_comm_join(g->comm));
    const mgpu_read_reduce_header_args all = {
        header, s->state,
        mgpu_batch_reader_position(&s->reader, mgpu_stepper_position(s, next_step)),
        s->optimizer.policy.skips};
    return s->device->backend->read_reduce_header(s->device, &all);
}

void mgpu_parallel_open_step(mgpu_data_parallel *g) {
    g->unsent = g->end;
    g->next_layer = model_of(g)->network.count - 1;
    g->is_open = true;
}

void mgpu_parallel_drop_step(mgpu_data_parallel *g) {
    if (g->is_open && g->unsent != g->end)
        mgpu_comm_abandon(g->comm);
    g->is_open = false;
}

mgpu_status mgpu_parallel_close_step(mgpu_data_parallel *g, int64_t next_step,
                                     const mgpu_step_load *load) {
    const mgpu_stepper *s = g->stepper;
    const mgpu_step_load none = {0}; /* left over, once the header has given the state the total */
    if (!g->is_open)
        mgpu_parallel_open_step(g);
    g->is_open = false;
    MGPU_TRY(MGPU_IN_RANGE("all-reduce", exchange(g, next_step, load ? *load : none)));
    return MGPU_IN_RANGE("update", mgpu_optimizer_apply(&s->optimizer, s->state,
                                                        load ? &none : NULL, s->reader.period));
}

static mgpu_status launch_step(mgpu_data_parallel *g, int64_t step, mgpu_shard shard) {
    mgpu_parallel_open_step(g);
    MGPU_TRY(find_shard(g, shard));
    g->asks_to_stop = atomic_load(g->stop) || mgpu_signals_caught();
    return mgpu_parallel_close_step(g, step + 1, NULL);
}

static mgpu_status poll_stream_loader(void *stream_loader, bool *ready) {
    return mgpu_stream_loader_poll(stream_loader, ready);
}

/* A batch reader that streams would block behind the all-reduces, where nothing could time out. */
static mgpu_status wait_for_reader(const mgpu_data_parallel *g) {
    mgpu_stream_loader *stream_loader = g->stepper->reader.stream_loader;
    return stream_loader ? mgpu_comm_wait_until(g->comm, poll_stream_loader, stream_loader)
                         : MGPU_OK;
}

/* As many of the steps from *step to `end` as the batch reader has ready at once. */
static mgpu_status launch_range(mgpu_data_parallel *g, int64_t *step, int64_t end) {
    mgpu_stepper *s = g->stepper;
    int64_t place = mgpu_stepper_position(s, *step);
    int64_t rows = mgpu_min(s->dataset->rows - place, (end - *step) * s->batch_size);
    MGPU_TRY(wait_for_reader(g));
    if (rows > 0)
        MGPU_TRY(
            mgpu_batch_reader_reach(&s->reader, *step / s->steps_per_epoch, place, rows, &rows));
    const int64_t last = *step + (rows > 0 ? mgpu_ceil_div(rows, s->batch_size) : 1);
    for (; *step < last; ++*step, place += s->batch_size)
        MGPU_TRY(launch_step(g, *step, mgpu_shard_of_batch(s->dataset, s->batch_size, place)));
    return MGPU_OK;
}

int64_t mgpu_parallel_stride(const mgpu_data_parallel *g, int64_t step) {
    return g->sync_interval - step % g->sync_interval;
}

mgpu_status mgpu_parallel_launch(mgpu_data_parallel *g, int64_t *step, int64_t end) {
    while (*step < end)
        MGPU_TRY(launch_range(g, step, end));
    return MGPU_OK;
}

mgpu_status mgpu_parallel_read_state(mgpu_data_parallel *g, int64_t first, int64_t end,
                                     int64_t last_step, mgpu_step_state *host_state) {
    const int64_t sync_interval =
        first + mgpu_min(mgpu_parallel_stride(g, first), last_step - first);
    MGPU_TRY(wait_for_reader(g));
    MGPU_TRY(mgpu_batch_reader_read_ahead(&g->stepper->reader));
    MGPU_TRY(mgpu_comm_wait(g->comm));
    MGPU_TRY(mgpu_stepper_read_state(g->stepper, host_state));
    if (host_state->stop_reason == MGPU_RUNNING)
        return MGPU_OK;
    for (int64_t step = end; step < sync_interval; step++)
        MGPU_TRY(launch_step(g, step, (mgpu_shard){0}));
    return mgpu_comm_wait(g->comm);
}

/* ---- Starting a run ---- */

static mgpu_status broadcast_state(mgpu_data_parallel *g) {
    mgpu_model *model = model_of(g);
    const int64_t floats = model->network.parameters.floats;
    float *buffers[] = {model->weights, g->stepper->optimizer.m, g->stepper->optimizer.v};
    for (size_t i = 0; i < sizeof buffers / sizeof *buffers && buffers[i]; i++)
        MGPU_TRY(mgpu_comm_broadcast(g->comm, buffers[i], floats * (int64_t)sizeof(float)));
    MGPU_TRY(mgpu_model_follow_statistics(model, g->comm));
    return mgpu_model_round_weights(model, 0, floats);
}

typedef struct standing {
    int64_t step, skipped, last_step, written, spoilt;
    double input_scale;
} standing;

static mgpu_status start_run(mgpu_data_parallel *g, standing mine, standing *all) {
    MGPU_TRY(mgpu_comm_gather(g->comm, &mine, all, sizeof mine));
    bool written = false;
    for (int rank = 0; rank < mgpu_comm_size(g->comm); rank++) {
        MGPU_REQUIRE(all[rank].last_step == all[0].last_step,
                     "ranks 0 and %d differ in last_step; give every rank the same", rank);
        written |= all[rank].written != 0;
    }
    if (all[0].spoilt)
        return MGPU_FAIL(MGPU_ERROR_COMM, "an all-reduce was cut short while rank 0's model was "
                                          "trained; go on from a checkpoint");
    if (written) {
        MGPU_TRY(broadcast_state(g));
        mgpu_model_note_restored(model_of(g));
    }
    g->shared_writes = model_of(g)->writes + 1; /* counting the run itself */
    return MGPU_OK;
}

mgpu_status mgpu_parallel_start_run(mgpu_data_parallel *g, int64_t last_step,
                                    mgpu_step_state *state) {
    standing *all = calloc((size_t)mgpu_comm_size(g->comm), sizeof *all);
    if (!all)
        return MGPU_OUT_OF_MEMORY("the ranks' steps");
    mgpu_model *model = model_of(g);
    const standing mine = {state->step,
                           state->skipped,
                           last_step,
                           g->shared_writes != model->writes,
                           mgpu_model_is_spoilt(model),
                           model->info.input_scale};
    const mgpu_status status = start_run(g, mine, all);
    if (status == MGPU_OK && !g->stepper->dataset) /* a data set has its own */
        model->info.input_scale = (float)all[0].input_scale;
    state->step = all[0].step;
    state->skipped = all[0].skipped;
    free(all);
    return status;
}

/* ---- Planning ---- */

static void plan_buckets(mgpu_data_parallel *g) {
    /* Below what is trained is a frozen parameter's unused gradient, or room left for this. */
    g->begin = g->stepper->optimizer.begin - MGPU_REDUCE_HEADER_FLOATS;
    g->end = g->stepper->optimizer.end;
    g->bucketed = g->end - g->begin > BUCKET_FLOATS;
    if (g->bucketed)
        g->stepper->plan.observer = (mgpu_observer){after_operation, g};
}

/* Where the host takes part in each all-reduce anyway, reading the state at each step costs
 * nothing. */
static int64_t choose_sync_interval(const mgpu_data_parallel *g) {
    const double rows =
        g->stepper->dataset ? (double)g->usual.total / mgpu_comm_size(g->comm) : UNKNOWN_ROWS;
    const double steps =
        fmin(sync_interval_work / (3 * rows * (double)model_of(g)->network.parameters.floats),
             sync_interval_floats / (double)(g->end - g->begin));
    return !mgpu_comm_describe(g->comm)->queued || steps < 1 ? 1
           : steps < MAX_SYNC_INTERVAL                       ? (int64_t)steps
                                                             : MAX_SYNC_INTERVAL;
}

/* Unlike processors may round an update differently, and then the replicas would drift apart. */
static int64_t arithmetic_of(const mgpu_device_info *info) {
    if (info->gpu >= 0)
        return -info->compute_capability;
    return mgpu_crc32c(0, info->product, (int64_t)strlen(info->product));
}

static mgpu_status agree_on_job(const mgpu_data_parallel *g) {
    const mgpu_stepper *s = g->stepper;
    const mgpu_network *network = &model_of(g)->network;
    const mgpu_optimizer_options *r = &s->optimizer.rule;
    const mgpu_step_policy *policy = &s->optimizer.policy;
    const double rule[] = {r->kind,  r->lr,  r->momentum,    r->beta1,
                           r->beta2, r->eps, r->weight_decay};
    const double schedule[] = {r->schedule, (double)r->warmup_steps, (double)r->decay_steps,
                               r->decay_factor, r->final_lr};
    const bool same_rows = s->dataset && s->dataset->same_rows;
    const mgpu_term terms[] = {
        {"the model's layers", mgpu_network_checksum(network)},
        {"standardize_inputs", mgpu_model_standardizes(model_of(g), MGPU_SIDE_INPUTS)},
        {"standardize_targets", mgpu_model_standardizes(model_of(g), MGPU_SIDE_TARGETS)},
        {"the loss", s->score},
        {"huber_delta", mgpu_crc32c(0, &s->terms.huber_delta, sizeof s->terms.huber_delta)},
        {"the optimizer or its settings", mgpu_crc32c(0, rule, sizeof rule)},
        {"the learning rate's schedule", mgpu_crc32c(0, schedule, sizeof schedule)},
        {"clip_norm", mgpu_crc32c(0, &policy->clip_norm, sizeof policy->clip_norm)},
        {"skip_non_finite", policy->skips},
        {"the trainable scopes", mgpu_crc32c(0, s->optimizer.trainable, network->parameters.count)},
        {"whether the loss is their own", s->plan.own_loss != NULL},
        {"whether they have a data set", s->dataset != NULL},
        {"the batch size", s->dataset ? s->batch_size : 0},
        {"the trainer's seed", same_rows ? (int64_t)s->plan.seed : 0},
        {"shuffling", same_rows && s->reader.options.shuffle},
        {"the GPU's architecture, or the CPU's instruction set (see MGPU_CPU_ISA)",
         arithmetic_of(&s->device->info)},
    };
    return mgpu_comm_agree(g->comm, MGPU_OK, terms, sizeof terms / sizeof *terms);
}

mgpu_status mgpu_parallel_init(mgpu_data_parallel *g, mgpu_comm *comm, mgpu_stepper *s,
                               const atomic_bool *stop, mgpu_status status) {
    if (status != MGPU_OK)
        return mgpu_comm_agree(comm, status, NULL, 0);
    if (!comm)
        return MGPU_OK;
    *g = (mgpu_data_parallel){
        .comm = comm,
        .stepper = s,
        .stop = stop,
        .usual = s->dataset ? mgpu_shard_of_batch(s->dataset, s->batch_size, 0) : (mgpu_shard){0},
        .gradients = {.step = find_usual_gradients, .context = g},
        .shared_writes = -1};
    mgpu_model_count_parallel_trainer(model_of(g), 1);
    plan_buckets(g);
    g->sync_interval = choose_sync_interval(g);
    return agree_on_job(g);
}

void mgpu_parallel_release(mgpu_data_parallel *g) {
    if (!g->comm)
        return;
    mgpu_device *device = g->stepper->device;
    (void)mgpu_device_synchronize(device); /* a queued all-reduce may yet be cut short */
    mgpu_model_count_parallel_trainer(model_of(g), -1);
    device->backend->forget(device, &g->gradients);
}
