#include "host/train/stepper.h"

#include <string.h>

#include "host/core/ranges.h"
#include "host/core/sizes.h"
#include "host/data/data_placement.h"
#include "host/data/stream_loader.h"
#include "host/model/pass_rows.h"
#include "kernels/optimizer.h"
#include "mgpu/signals.h"

enum { USUAL_BATCH_SIZE = 64, MOST_RESIDENT_ROWS = 256 };

/* ---- One step ---- */

mgpu_train_batch mgpu_stepper_train_batch(const mgpu_stepper *s, mgpu_batch batch) {
    /* So that the sum over the ranks is within the limit too. */
    const float limit =
        mgpu_optimizer_gradient_limit(&s->optimizer) / (float)mgpu_comm_size(s->comm);
    return (mgpu_train_batch){.inputs = batch.inputs,
                              .targets = batch.targets,
                              .rows = batch.rows,
                              .score = s->score,
                              .terms = s->terms,
                              .state = s->state,
                              .gradient_limit = limit};
}

mgpu_status mgpu_stepper_target_transform(const mgpu_stepper *s, float input_scale,
                                          mgpu_column_transform *how) {
    *how = mgpu_model_transform_later(s->model, MGPU_TARGETS_IN, 1);
    return s->plan.derivatives ? mgpu_jacobian_targets_transform(s->model, input_scale, how)
                               : MGPU_OK;
}

const mgpu_plan *mgpu_stepper_plan_for(const mgpu_stepper *s, int64_t rows) {
    return s->small_plan.executor && rows <= s->small_plan.max_rows ? &s->small_plan : &s->plan;
}

mgpu_status mgpu_stepper_update(mgpu_stepper *s, const mgpu_step_rows *added, int64_t next_step) {
    const mgpu_step_rows none = {0};
    s->model->updates++;
    if (s->comm) {
        const int64_t position =
            mgpu_batch_reader_position(&s->reader, mgpu_stepper_position(s, next_step));
        MGPU_TRY(
            MGPU_IN_RANGE("all-reduce", mgpu_parallel_all_reduce(&s->parallel, s->state,
                                                                 added ? *added : none, position)));
        added = added ? &none : NULL; /* the state now has that of all the ranks */
    }
    return MGPU_IN_RANGE("update",
                         mgpu_optimizer_apply(&s->optimizer, s->state, added, s->reader.period));
}

static mgpu_status take_whole_steps(const mgpu_stepper *s, const mgpu_plan *plan,
                                    const mgpu_train_batch *batch, int64_t count) {
    s->model->updates++;
    return plan->executor->train(plan, batch, count, s->reader.period);
}

mgpu_status mgpu_stepper_launch_local(mgpu_stepper *s, const mgpu_train_batch *batch,
                                      const mgpu_batch_transforms *transforms) {
    const mgpu_plan *plan = mgpu_stepper_plan_for(s, batch->rows);
    if (plan->executor->train)
        return take_whole_steps(s, plan, batch, 1);
    MGPU_TRY(mgpu_plan_find_gradients(plan, batch, transforms));
    return s->comm ? MGPU_OK : mgpu_stepper_update(s, NULL, 0);
}

mgpu_status mgpu_stepper_clear_step(const mgpu_stepper *s) {
    const mgpu_optimizer *o = &s->optimizer;
    MGPU_TRY(s->device->backend->clear(s->device, &s->state->batch, sizeof s->state->batch));
    return s->device->backend->clear(s->device, o->gradients + o->begin,
                                     (mgpu_optimizer_last_end(o) - o->begin) *
                                         (int64_t)sizeof(float));
}

void mgpu_stepper_set_rates(mgpu_stepper *s, double lr, double final_lr) {
    mgpu_optimizer_options *rule = &s->optimizer.rule;
    if (rule->lr == lr && rule->final_lr == final_lr)
        return;
    rule->lr = lr;
    rule->final_lr = final_lr;
    s->device->backend->forget(s->device, &s->usual_step); /* a recording holds the rule */
}

mgpu_status mgpu_stepper_drop_bounds(const mgpu_stepper *s) {
    return s->dataset
               ? MGPU_OK
               : s->device->backend->clear(s->device, s->new_bounds, mgpu_bounds_bytes(s->model));
}

bool mgpu_stepper_is_asked_to_stop(const mgpu_stepper *s) {
    return atomic_load(&s->stop) || mgpu_signals_caught();
}

/* ---- The steps of a data set ---- */

/* The step and the place in the data are read on the device, so every full step is the same. */
static mgpu_train_batch batch_of(const mgpu_stepper *s, mgpu_shard shard) {
    const mgpu_counter position = {shard.skipped,
                                   s->comm ? &s->state->shard_position : &s->state->position};
    mgpu_train_batch batch =
        mgpu_stepper_train_batch(s, mgpu_batch_reader_batch(&s->reader, position, shard.rows));
    batch.first_row = shard.first_row;
    batch.other_rows = shard.total - shard.rows;
    return batch;
}

static mgpu_status launch_usual_step(void *stepper) {
    mgpu_stepper *s = stepper;
    const mgpu_train_batch batch = batch_of(s, s->usual_shard);
    mgpu_parallel_rewind_cuts(&s->parallel);
    return mgpu_stepper_launch_local(s, &batch, NULL);
}

/* The user's functions cannot be recorded. The all-reduces of buckets go between recordings. */
static bool can_replay(const mgpu_stepper *s) {
    return !mgpu_plan_calls_back(&s->plan) &&
           (!s->parallel.bucketed || s->device->backend->call_unrecorded);
}

static mgpu_status launch_local_steps(mgpu_stepper *s, mgpu_shard shard, int64_t count) {
    if (shard.rows == 0)
        return mgpu_stepper_clear_step(s);
    const mgpu_train_batch batch = batch_of(s, shard);
    if (s->plan.executor->train)
        return take_whole_steps(s, &s->plan, &batch, count);
    if (can_replay(s) && memcmp(&shard, &s->usual_shard, sizeof shard) == 0)
        return s->device->backend->repeat(s->device, &s->usual_step, count);
    for (; count > 0; count--)
        MGPU_TRY(mgpu_stepper_launch_local(s, &batch, NULL));
    return MGPU_OK;
}

/* `count` steps from `step`, on shards of one shape. With ranks the count is 1. */
static mgpu_status launch_steps(mgpu_stepper *s, int64_t step, mgpu_shard shard, int64_t count) {
    if (!s->comm)
        return launch_local_steps(s, shard, count);
    mgpu_parallel_open_step(&s->parallel);
    MGPU_TRY(launch_local_steps(s, shard, 1));
    s->parallel.asks_to_stop = mgpu_stepper_is_asked_to_stop(s);
    return mgpu_stepper_update(s, NULL, step + 1);
}

static mgpu_status poll_loader(void *loader, bool *ready) {
    return mgpu_stream_loader_poll(loader, ready);
}

/* A batch reader that streams would block behind the all-reduces, where nothing could time out. */
static mgpu_status wait_for_reader(const mgpu_stepper *s) {
    mgpu_stream_loader *loader = s->reader.stream_loader;
    return loader ? mgpu_comm_wait_until(s->comm, poll_loader, loader) : MGPU_OK;
}

/* The position wraps by itself only at the batch reader's period. And a short step that is not
 * applied leaves it too near the end of the data for the full batches that may already be on their
 * way. */
static mgpu_status end_epoch(const mgpu_stepper *s) {
    if (s->dataset->rows % s->batch_size == 0 && s->dataset->rows % s->reader.period == 0)
        return MGPU_OK;
    return s->device->backend->clear(s->device, &s->state->position, sizeof s->state->position);
}

/* The statistics may have changed since the last call. */
static mgpu_status reach(mgpu_stepper *s, int64_t step, int64_t first, int64_t *rows) {
    MGPU_TRY(mgpu_stepper_target_transform(s, s->dataset->input_scale, &s->reader.options.targets));
    return mgpu_batch_reader_reach(&s->reader, step / s->steps_per_epoch, first, *rows, rows);
}

/* As many of the steps from *step to `end` as the batch reader has ready at once. A rank whose rows
 * have run out takes one. */
static mgpu_status launch_range(mgpu_stepper *s, int64_t *step, int64_t end) {
    const int64_t first = mgpu_stepper_position(s, *step), left = s->dataset->rows - first;
    int64_t rows = mgpu_min(left, mgpu_size_mul(end - *step, s->batch_size));
    MGPU_TRY(wait_for_reader(s));
    MGPU_TRY(reach(s, *step, first, &rows));
    int64_t done = 0;
    do {
        const int64_t count = s->comm ? 1 : mgpu_max(1, (rows - done) / s->batch_size);
        const mgpu_shard shard = mgpu_shard_of_batch(s->dataset, s->batch_size, first + done);
        MGPU_TRY(launch_steps(s, *step, shard, count));
        *step += count;
        done += count * s->batch_size;
    } while (done < rows);
    return !s->comm && rows == left ? end_epoch(s) : MGPU_OK;
}

mgpu_status mgpu_stepper_launch(mgpu_stepper *s, int64_t step, int64_t end) {
    if (step < end && !s->comm && mgpu_batch_reader_repeats(&s->reader) &&
        s->dataset->rows % s->batch_size == 0)
        return launch_steps(s, step, s->usual_shard, end - step);
    while (step < end)
        MGPU_TRY(launch_range(s, &step, end));
    return MGPU_OK;
}

mgpu_status mgpu_stepper_pad_steps(mgpu_stepper *s, int64_t step, int64_t end) {
    for (; step < end; step++)
        MGPU_TRY(launch_steps(s, step, (mgpu_shard){0}, 1));
    return mgpu_comm_wait(s->comm);
}

mgpu_status mgpu_stepper_peek(mgpu_stepper *s, int64_t step, mgpu_batch *batch) {
    *batch = (mgpu_batch){0};
    if (!s->dataset)
        return MGPU_OK;
    const int64_t first = mgpu_stepper_position(s, step);
    const mgpu_shard shard = mgpu_shard_of_batch(s->dataset, s->batch_size, first);
    if (shard.rows == 0)
        return MGPU_OK;
    int64_t rows = mgpu_min(s->batch_size, s->dataset->rows - first);
    MGPU_TRY(reach(s, step, first, &rows));
    const mgpu_counter position = {mgpu_batch_reader_position(&s->reader, first) + shard.skipped,
                                   NULL};
    *batch = mgpu_batch_reader_batch(&s->reader, position, shard.rows);
    return MGPU_OK;
}

/* A model that stays on chip is so small that a step takes microseconds. A launch ends with its
 * epoch anyway. */
int64_t mgpu_stepper_least_stride(const mgpu_stepper *s) {
    return s->dataset && s->plan.executor->train ? mgpu_min(100, s->steps_per_epoch) : 1;
}

/* ---- The state on the device ---- */

mgpu_status mgpu_stepper_read_state(const mgpu_stepper *s, mgpu_step_state *host_state) {
    MGPU_TRY(mgpu_batch_reader_read_ahead(&s->reader));
    MGPU_TRY(mgpu_device_copy(s->device, host_state, s->state, sizeof *host_state));
    return s->dataset ? mgpu_data_placement_check(s->dataset) : MGPU_OK;
}

mgpu_status mgpu_stepper_wait(const mgpu_stepper *s, mgpu_step_state *host_state) {
    if (s->comm) {
        MGPU_TRY(wait_for_reader(s));
        MGPU_TRY(mgpu_batch_reader_read_ahead(&s->reader));
        MGPU_TRY(mgpu_comm_wait(s->comm));
    }
    return mgpu_stepper_read_state(s, host_state);
}

int64_t mgpu_stepper_position(const mgpu_stepper *s, int64_t step) {
    return s->dataset ? step % s->steps_per_epoch * s->batch_size : 0;
}

mgpu_status mgpu_stepper_rewind(const mgpu_stepper *s, mgpu_step_state *host_state) {
    MGPU_TRY(mgpu_stepper_drop_bounds(s));
    host_state->non_finite = 0;
    host_state->stop_reason = MGPU_RUNNING;
    host_state->weights = (mgpu_loss_sums){0};
    host_state->given = 0;
    host_state->position =
        mgpu_batch_reader_position(&s->reader, mgpu_stepper_position(s, host_state->step));
    host_state->shard_position = host_state->position;
    return mgpu_device_copy(s->device, s->state, host_state, sizeof *host_state);
}

/* ---- Planning ---- */

static mgpu_status open_reader(mgpu_stepper *s, mgpu_shard shard, const mgpu_trainer_options *o) {
    const mgpu_model *model = s->model;
    const mgpu_dataset *dataset = s->dataset;
    mgpu_column_transform targets;
    MGPU_TRY(mgpu_stepper_target_transform(s, dataset->input_scale, &targets));
    return mgpu_batch_reader_init(
        &s->reader, dataset,
        (mgpu_batch_reader_options){
            .batch_size = s->batch_size,
            .shuffle = o->shuffle,
            .seed = o->seed,
            .skipped_before = shard.skipped,
            .skipped_after = s->batch_size - shard.skipped - shard.rows,
            .for_network = true,
            .inputs = mgpu_model_transform_later(model, MGPU_INPUTS_IN, dataset->input_scale),
            .targets = targets});
}

/* Passes that are sized by memory are too tall for the resident executor, which takes a call of few
 * rows in one launch. So it gets a plan of its own, for as many rows as it is preferred for. */
static mgpu_status plan_small_steps(mgpu_stepper *s) {
    if (s->model->executor != MGPU_EXECUTOR_AUTO || s->plan.executor->train || s->plan.derivatives)
        return MGPU_OK;
    mgpu_plan plan = mgpu_plan_like(&s->plan);
    for (plan.max_rows = MOST_RESIDENT_ROWS; plan.max_rows >= MGPU_LEAST_PASS_ROWS;
         plan.max_rows /= 2) {
        const mgpu_chain_fit fit = mgpu_resident.fit(&plan);
        if (!fit.why_not && fit.preferred) {
            s->small_plan = plan;
            return mgpu_plan_make(&s->small_plan);
        }
    }
    return MGPU_OK;
}

static int64_t choose_batch_size(const mgpu_model *model, const mgpu_dataset *dataset,
                                 const mgpu_trainer_options *o) {
    if (o->batch_size > 0)
        return o->batch_size;
    if (dataset || model->executor == MGPU_EXECUTOR_RESIDENT)
        return USUAL_BATCH_SIZE;
    const int64_t rows = mgpu_pass_rows(model->device, &model->network, true);
    if (o->derivative_weight == 0)
        return rows;
    /* Their Jacobians make the targets wider, and their staging buffer must not grow with them. */
    const int64_t fewer =
        rows * (model->network.inputs + model->network.outputs) / mgpu_columns_with_jacobian(model);
    return mgpu_floor_power_of_two(mgpu_max(1, mgpu_min(rows, fewer)));
}

/* Planning the evaluation now too leaves it nothing to allocate between steps. */
static mgpu_status choose_network(mgpu_stepper *s, const mgpu_trainer_options *o) {
    const mgpu_plan *scoring = &s->model->inference;
    pthread_mutex_lock(&s->device->predict_lock);
    mgpu_status status =
        o->own_loss ? MGPU_OK : mgpu_model_scoring_plan(s->model, o->loss, &scoring);
    if (status == MGPU_OK && s->dataset && o->derivative_weight > 0)
        status = mgpu_jacobian_loss_reset(s->model);
    pthread_mutex_unlock(&s->device->predict_lock);
    s->plan.network = scoring->network;
    return status;
}

mgpu_status mgpu_stepper_init(mgpu_stepper *s, mgpu_model *model, const mgpu_dataset *dataset,
                              const mgpu_trainer_options *o) {
    const int64_t rows = dataset ? mgpu_shard_epoch_rows(dataset) : INT64_MAX;
    const int64_t batch_size = choose_batch_size(model, dataset, o);
    *s = (mgpu_stepper){.device = model->device,
                        .model = model,
                        .dataset = dataset,
                        .comm = dataset ? dataset->comm : o->comm,
                        .score = (mgpu_row_score)o->loss,
                        .terms = {.huber_delta = o->huber_delta},
                        .derivatives = {.has_jacobian = true,
                                        .by_input = model->info.targets_by_input,
                                        .loss_weight = o->derivative_weight},
                        .batch_size = mgpu_min(batch_size, rows),
                        .steps_per_epoch = dataset ? mgpu_ceil_div(rows, batch_size) : INT64_MAX,
                        .usual_step = {.step = launch_usual_step, .context = s},
                        .shared_writes = -1,
                        .reader = {.period = 1}};
    const mgpu_shard shard = dataset ? mgpu_shard_of_batch(dataset, s->batch_size, 0)
                                     : (mgpu_shard){.rows = s->batch_size};
    s->usual_shard = shard;
    if (s->comm)
        mgpu_model_count_parallel_trainer(model, 1);
    s->plan = mgpu_model_job(model, mgpu_max(shard.rows, 1));
    MGPU_TRY(choose_network(s, o));
    MGPU_TRY(mgpu_optimizer_init(&s->optimizer, &s->plan, o, s->comm != NULL, !dataset));
    s->plan.optimizer = &s->optimizer;
    s->plan.score = s->score;
    s->plan.seed = o->seed;
    s->plan.own_loss = o->own_loss;
    s->plan.user = o->user;
    s->plan.derivatives = o->derivative_weight > 0 ? &s->derivatives : NULL;
    MGPU_TRY(mgpu_plan_make(&s->plan));
    mgpu_parallel_init(&s->parallel, s->comm, &s->plan, shard.total);
    if (!dataset && o->batch_size == 0)
        MGPU_TRY(plan_small_steps(s));
    void *memory;
    MGPU_TRY(mgpu_device_reserve_zeros(s->device, "the trainer", sizeof *s->state, &memory));
    s->state = memory;
    MGPU_TRY(mgpu_bounds_reserve(model, &s->new_bounds));
    return dataset ? open_reader(s, shard, o) : MGPU_OK;
}

void mgpu_stepper_release(mgpu_stepper *s) {
    if (!s->device)
        return;
    if (s->comm) {
        (void)mgpu_device_synchronize(s->device); /* a queued all-reduce may yet be cut short */
        mgpu_model_count_parallel_trainer(s->model, -1);
    }
    mgpu_batch_reader_release(&s->reader);
    mgpu_device_free(s->device, s->new_bounds);
    mgpu_device_free(s->device, s->state);
    s->device->backend->forget(s->device, &s->usual_step);
    mgpu_plan_release(&s->small_plan);
    mgpu_plan_release(&s->plan);
    mgpu_optimizer_release(&s->optimizer);
}

mgpu_sizes mgpu_stepper_sizes(const mgpu_stepper *s) {
    const mgpu_parameters *parameters = &s->model->network.parameters;
    mgpu_sizes sizes = {.activations = s->plan.bytes + s->small_plan.bytes};
    for (int i = 0; i < parameters->count; i++) {
        const mgpu_parameter_info *info = &parameters->list[i].info;
        const int64_t bytes = info->rows * info->cols * (int64_t)sizeof(float);
        sizes.parameters += bytes;
        sizes.trainable += s->optimizer.trainable[i] ? bytes : 0;
    }
    sizes.optimizer_slots = mgpu_optimizer_slots(s->optimizer.rule.kind) * sizes.parameters;
    return sizes;
}
