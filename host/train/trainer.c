/* The training loop: launch steps until something is due, read the state, and call the hooks. */
#include "host/train/trainer.h"

#include <inttypes.h>

#include "host/core/clock.h"
#include "host/core/sizes.h"
#include "host/train/replicas.h"
#include "kernels/optimizer.h"
#include "mgpu/step.h"

_Static_assert((int)MGPU_MAX_HOOKS <= (int)MGPU_SCORE_WINDOWS, "each hook has a window of sums");

/* The longest that a request to stop should wait. */
static const double sync_seconds = 0.5;

void mgpu_trainer_enter(mgpu_trainer *t) {
    t->phase = t->phase == MGPU_BETWEEN_USER_CALLS ? MGPU_IN_USER_CALL : MGPU_IN_RUN;
}

mgpu_status mgpu_trainer_leave(mgpu_trainer *t, mgpu_status status) {
    t->phase = t->phase == MGPU_IN_USER_CALL ? MGPU_BETWEEN_USER_CALLS : MGPU_IDLE;
    return status;
}

void mgpu_trainer_end_user_run(mgpu_trainer *t) {
    if (t->phase != MGPU_IN_USER_CALL && t->phase != MGPU_BETWEEN_USER_CALLS)
        return;
    mgpu_integrity *integrity = &t->stepper.model->integrity;
    if (integrity->stop_reason == &t->stepper.state->stop_reason)
        integrity->stop_reason = NULL;
    t->phase = t->phase == MGPU_IN_USER_CALL ? MGPU_IN_RUN : MGPU_IDLE;
}

static mgpu_status clear_window(mgpu_trainer *t, int hook) {
    mgpu_device *device = t->stepper.device;
    t->host_state.windows[hook] = (mgpu_loss_sums){0};
    return device->backend->clear(device, &t->stepper.state->windows[hook], sizeof(mgpu_loss_sums));
}

mgpu_status mgpu_trainer_add_hook(mgpu_trainer *trainer, mgpu_hook_fn hook, void *user,
                                  const mgpu_hook_options *options) {
    MGPU_REQUIRE_POINTER(trainer);
    MGPU_REQUIRE_POINTER(hook);
    MGPU_REQUIRE(!mgpu_trainer_is_busy(trainer), "a hook cannot be added during a run");
    if (trainer->hooks.count < MGPU_MAX_HOOKS)
        MGPU_TRY(clear_window(trainer, trainer->hooks.count));
    return mgpu_hooks_add(&trainer->hooks, hook, user, options);
}

mgpu_status mgpu_trainer_take_scores(mgpu_trainer *t, int hook, mgpu_scores *scores) {
    *scores = mgpu_scores_from(t->host_state.windows[hook], t->stepper.score,
                               t->stepper.model->network.outputs);
    scores->rows /= t->stepper.model->network.members;
    return clear_window(t, hook);
}

static mgpu_status call_hook(mgpu_trainer *t, int hook) {
    mgpu_scores scores;
    MGPU_TRY(mgpu_trainer_take_scores(t, hook, &scores));
    return mgpu_hook_call(&t->hooks.list[hook], &t->progress, scores);
}

/* An earlier hook's validation may have made this step the last. */
static mgpu_status call_hook_if_due(mgpu_trainer *t, int hook, int events) {
    if (events & MGPU_STEPS_DONE && t->progress.step >= t->progress.last_step)
        events = MGPU_STEPS_DONE | MGPU_RUN_ENDED;
    return mgpu_hook_is_due(&t->hooks.list[hook], &t->progress, events) ? call_hook(t, hook)
                                                                        : MGPU_OK;
}

/* Any of the caller's hooks may validate, and the step's checkpoint must hold the outcome. */
static bool comes_last(const mgpu_trainer *t, int hook) {
    return t->validator.is_added && !t->validator.dataset && t->hooks.list[hook].saves;
}

/* `status` is that of the hooks so far. Ranks on their own arrays save together, so one whose own
 * hook has failed still takes part. */
static mgpu_status call_next(mgpu_trainer *t, int hook, int events, mgpu_status status) {
    if (status == MGPU_OK)
        return call_hook_if_due(t, hook, events);
    if (status != MGPU_ERROR_COMM && t->hooks.list[hook].saves && t->stepper.comm &&
        !t->stepper.dataset)
        (void)call_hook_if_due(t, hook, events);
    return status;
}

/* Validation comes first, so that the others report and save its outcome. */
static mgpu_status call_hooks(mgpu_trainer *t, int events) {
    mgpu_status status = MGPU_OK;
    if (t->validator.is_added)
        MGPU_TRY(call_hook_if_due(t, t->validator.hook, events));
    for (int i = 0; i < t->hooks.count; i++)
        if (!comes_last(t, i))
            status = call_next(t, i, events, status);
    for (int i = 0; i < t->hooks.count; i++) {
        if (t->hooks.list[i].is_requested && status == MGPU_OK)
            status = call_hook(t, i);
        else if (comes_last(t, i))
            status = call_next(t, i, events, status);
    }
    return status;
}

mgpu_status mgpu_trainer_call_hooks(mgpu_trainer *t, int events) {
    t->calls_hooks = true;
    const mgpu_status status = call_hooks(t, events);
    t->calls_hooks = false;
    return status;
}

void mgpu_trainer_follow_validator(mgpu_trainer *t) {
    mgpu_validator_apply(&t->validator, &t->stepper);
    if (t->validator.shown.out_of_patience && t->runs_to_last_step)
        t->progress.last_step = mgpu_min(t->progress.last_step, t->progress.step);
}

void mgpu_trainer_note_step(mgpu_trainer *t, int64_t step) {
    t->progress.step = step;
    t->progress.skipped = t->host_state.skipped;
    t->progress.learning_rate =
        mgpu_learning_rate_at(&t->stepper.optimizer.rule, mgpu_max(step - 1, 0));
    t->progress.epoch = step / t->stepper.steps_per_epoch;
    if (t->phase != MGPU_IDLE)
        t->progress.seconds = mgpu_seconds() - t->started;
}

mgpu_status mgpu_trainer_go_to(mgpu_trainer *t, mgpu_step_state host_state) {
    MGPU_TRY(mgpu_stepper_rewind(&t->stepper, &host_state));
    t->host_state = host_state;
    t->state_stale = false;
    mgpu_trainer_end_user_run(t);
    mgpu_accumulator_reset(&t->accumulator);
    mgpu_trainer_note_step(t, t->host_state.step);
    return MGPU_OK;
}

/* Aims the next read of the state at the interval wanted. A few steps say little about many, so the
 * stride grows by a bounded factor. It decides only when the host reads, never a result. */
static void adapt_stride(mgpu_trainer *t, int64_t steps, double seconds) {
    const double wanted = mgpu_hooks_shortest_interval(&t->hooks, sync_seconds);
    const double most = 32 * (double)steps, allowed = (double)steps * wanted;
    t->stride = mgpu_max(mgpu_stepper_least_stride(&t->stepper),
                         (int64_t)(allowed >= most * seconds ? most : allowed / seconds));
}

static mgpu_status fetch_batch(mgpu_trainer *t, int64_t step, mgpu_user_batch *batch) {
    mgpu_matrix inputs = {0}, targets = {0};
    mgpu_step_options options;
    mgpu_step_options_init(&options, sizeof options);
    const mgpu_status status = t->source(t->stepper.plan.user, step, &inputs, &targets, &options);
    if (status == MGPU_ERROR_CALLBACK)
        return MGPU_FAIL(status, "the source of batches failed at step %" PRId64, step + 1);
    MGPU_TRY(status);
    return mgpu_user_batch_make(&t->stepper, inputs, targets, &options, batch);
}

/* Once asked to stop, a trainer that is alone leaves off, and a rank takes steps with no rows,
 * which tell the others. */
static mgpu_status launch_from_source(mgpu_trainer *t, int64_t step, int64_t end) {
    for (; step < end; step++) {
        const bool stops = mgpu_stepper_is_asked_to_stop(&t->stepper);
        if (stops && !t->stepper.comm)
            break;
        t->stepper.parallel.asks_to_stop = stops;
        mgpu_user_batch batch = {0};
        if (!stops)
            MGPU_TRY(fetch_batch(t, step, &batch));
        MGPU_TRY(mgpu_accumulator_step(&t->accumulator, &batch));
    }
    return MGPU_OK;
}

/* Launches steps until the host must read the state or a hook is due, and reads it. */
static mgpu_status take_steps(mgpu_trainer *t) {
    mgpu_stepper *s = &t->stepper;
    const int64_t step = t->progress.step, interval = s->parallel.sync_interval;
    const int64_t most =
        mgpu_min(s->comm ? interval - step % interval : t->stride, t->progress.last_step - step);
    const int64_t end = step + mgpu_hooks_steps_until_due(&t->hooks, &t->progress, most);
    const double before = mgpu_seconds();
    MGPU_TRY(t->source ? launch_from_source(t, step, end) : mgpu_stepper_launch(s, step, end));
    MGPU_TRY(mgpu_stepper_wait(s, &t->host_state));
    if (!s->comm)
        adapt_stride(t, end - step, mgpu_seconds() - before);
    else if (t->host_state.stop_reason != MGPU_RUNNING) /* see data_parallel.h */
        return mgpu_stepper_pad_steps(s, end, step + most);
    return MGPU_OK;
}

mgpu_status mgpu_trainer_fail_diverged(const mgpu_step_state *halted) {
    if (mgpu_has_negative_weight(halted))
        return MGPU_FAIL(MGPU_ERROR_NON_FINITE,
                         "training stopped at step %" PRId64
                         ", as row_weights held a negative number; give weights of 0 or more",
                         halted->step + 1);
    return MGPU_FAIL(MGPU_ERROR_NON_FINITE,
                     "training diverged at step %" PRId64
                     ": its loss, gradient or update is not finite, so it was not applied; "
                     "lower the learning rate, or check the data for NaN and huge values",
                     halted->step + 1);
}

static mgpu_status advance(mgpu_trainer *t) {
    t->state_stale = true;
    MGPU_TRY(take_steps(t));
    mgpu_trainer_note_step(t, t->host_state.step);
    if (t->host_state.stop_reason == MGPU_STOPPED) {
        t->phase = MGPU_STOPPING;
        return mgpu_trainer_go_to(t, t->host_state);
    }
    if (t->host_state.non_finite)
        return mgpu_trainer_fail_diverged(&t->host_state);
    t->state_stale = false;
    return MGPU_OK;
}

/* The event that ends the run here, or 0. A rank sends its own request with its next step. */
static int ending(const mgpu_trainer *t) {
    if (t->progress.step >= t->progress.last_step)
        return MGPU_RUN_ENDED;
    const bool stop =
        t->stepper.comm ? t->phase == MGPU_STOPPING : mgpu_stepper_is_asked_to_stop(&t->stepper);
    return stop ? MGPU_RUN_STOPPED : 0;
}

mgpu_status mgpu_trainer_sync_start(mgpu_trainer *t, int64_t last_step) {
    if (t->state_stale)
        MGPU_TRY(mgpu_stepper_read_state(&t->stepper, &t->host_state));
    mgpu_step_state start = t->host_state;
    MGPU_TRY(mgpu_replicas_sync(&t->stepper, last_step, &start, &t->validator.state));
    mgpu_validator_apply(&t->validator, &t->stepper);
    MGPU_TRY(mgpu_model_check_intact(t->stepper.model));
    t->stepper.model->writes++;
    t->stepper.model->info.derivative_weight = t->stepper.derivatives.loss_weight;
    const bool moved = start.step != t->host_state.step || start.skipped != t->host_state.skipped;
    return t->state_stale || moved ? mgpu_trainer_go_to(t, start) : MGPU_OK;
}

mgpu_status mgpu_trainer_start_run(mgpu_trainer *t, int64_t last_step) {
    t->started = mgpu_seconds();
    t->progress.seconds = 0;
    t->progress.last_step = last_step;
    MGPU_TRY(mgpu_trainer_sync_start(t, last_step));
    mgpu_trainer_end_user_run(t);
    t->progress.first_step = t->progress.step;
    mgpu_hooks_start_run(&t->hooks);
    return MGPU_OK;
}

static mgpu_status run(mgpu_trainer *t) {
    mgpu_stepper *s = &t->stepper;
    if (s->dataset &&
        t->progress.step <
            t->progress.last_step) /* only now, since a load or a warm start replaces the bounds */
        MGPU_TRY(mgpu_model_widen_bounds(s->model, s->new_bounds));
    MGPU_TRY(mgpu_trainer_call_hooks(t, MGPU_RUN_STARTED));
    while (!ending(t)) {
        const int64_t before = t->progress.step;
        MGPU_TRY(advance(t));
        if (ending(t)) /* before the last hooks, which save; and may write for the next run */
            MGPU_TRY(mgpu_replicas_end_run(s));
        MGPU_TRY(mgpu_trainer_call_hooks(t, (t->progress.step > before ? MGPU_STEPS_DONE : 0) |
                                                ending(t)));
    }
    /* For a stop that came after the state was last read. */
    return mgpu_trainer_call_hooks(t, ending(t));
}

mgpu_status mgpu_trainer_run(mgpu_trainer *trainer, int64_t last_step) {
    MGPU_REQUIRE_POINTER(trainer);
    MGPU_REQUIRE(last_step >= 0, "last_step is negative (%" PRId64 ")", last_step);
    MGPU_REQUIRE(!mgpu_trainer_is_busy(trainer),
                 "a hook cannot start another run of its own trainer");
    MGPU_REQUIRE(
        trainer->stepper.dataset || trainer->source,
        "the trainer has neither a data set nor a source of batches; use mgpu_trainer_step");
    MGPU_TRY(mgpu_accumulator_check_empty(&trainer->accumulator));
    mgpu_trainer_enter(trainer);
    mgpu_status status = mgpu_trainer_start_run(trainer, last_step);
    if (status == MGPU_OK) {
        trainer->runs_to_last_step = true;
        mgpu_trainer_follow_validator(trainer);
        status = run(trainer);
        trainer->runs_to_last_step = false;
        /* The ranks know of a divergence together. Of anything else the others cannot be told, as
         * they may be at another step. */
        if (trainer->stepper.comm && status != MGPU_OK &&
            trainer->host_state.stop_reason != MGPU_DIVERGED)
            mgpu_comm_abandon(trainer->stepper.comm);
    }
    trainer->progress.seconds = mgpu_seconds() - trainer->started;
    atomic_store(&trainer->stepper.stop, false);
    return mgpu_trainer_leave(trainer, status);
}

void mgpu_trainer_request_stop(mgpu_trainer *trainer) {
    if (trainer)
        atomic_store(&trainer->stepper.stop, true);
}

mgpu_executor mgpu_trainer_executor(const mgpu_trainer *trainer) {
    return trainer ? trainer->stepper.plan.executor->id : MGPU_EXECUTOR_AUTO;
}

const mgpu_progress *mgpu_trainer_progress(const mgpu_trainer *trainer) {
    return trainer ? &trainer->progress : NULL;
}

const mgpu_sizes *mgpu_trainer_sizes(const mgpu_trainer *trainer) {
    return trainer ? &trainer->sizes : NULL;
}
