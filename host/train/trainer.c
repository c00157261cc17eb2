/* The training loop: launch steps until something is due, read the state, and call the hooks. */
#include "host/train/trainer.h"

#include <inttypes.h>

#include "host/comm/comm.h"
#include "host/core/clock.h"
#include "host/core/sizes.h"
#include "host/train/replicas.h"
#include "host/train/user_steps.h"
#include "kernels/optimizer.h"
#include "mgpu/signals.h"

_Static_assert((int)MGPU_MAX_HOOKS <= (int)MGPU_SCORE_WINDOWS, "each hook has a window of sums");

/* The longest that a request to stop should wait. */
static const double sync_seconds = 0.5;

static mgpu_status clear_window(mgpu_trainer *t, int hook) {
    mgpu_device *device = t->stepper.device;
    t->host_state.windows[hook] = (mgpu_loss_sums){0};
    return device->backend->clear(device, &t->stepper.state->windows[hook], sizeof(mgpu_loss_sums));
}

mgpu_status mgpu_trainer_add_hook(mgpu_trainer *trainer, mgpu_hook_fn hook, void *user,
                                  const mgpu_hook_options *options) {
    MGPU_REQUIRE_POINTER(trainer);
    MGPU_REQUIRE_POINTER(hook);
    MGPU_REQUIRE(!trainer->running, "a hook cannot be added during a run");
    if (trainer->hooks.count < MGPU_MAX_HOOKS)
        MGPU_TRY(clear_window(trainer, trainer->hooks.count));
    return mgpu_hooks_add(&trainer->hooks, hook, user, options);
}

mgpu_status mgpu_trainer_take_scores(mgpu_trainer *t, int hook, mgpu_scores *scores) {
    *scores = mgpu_scores_from(t->host_state.windows[hook], t->stepper.score);
    return clear_window(t, hook);
}

mgpu_status mgpu_trainer_call_hooks(mgpu_trainer *t, int events) {
    for (int i = 0; i < t->hooks.count; i++) {
        mgpu_hook *hook = &t->hooks.list[i];
        if (!mgpu_hook_is_due(hook, &t->progress, events))
            continue;
        mgpu_scores scores;
        MGPU_TRY(mgpu_trainer_take_scores(t, i, &scores));
        MGPU_TRY(mgpu_hook_call(hook, &t->progress, scores));
    }
    return MGPU_OK;
}

void mgpu_trainer_note_step(mgpu_trainer *t, int64_t step) {
    t->progress.step = step;
    t->progress.skipped = t->host_state.skipped;
    t->progress.learning_rate =
        mgpu_learning_rate_at(&t->stepper.optimizer.rule, mgpu_max(step - 1, 0));
    t->progress.epoch = step / t->stepper.steps_per_epoch;
    if (t->running || t->in_calls)
        t->progress.seconds = mgpu_seconds() - t->started;
}

mgpu_status mgpu_trainer_go_to(mgpu_trainer *t, mgpu_step_state host_state) {
    MGPU_TRY(mgpu_stepper_rewind(&t->stepper, &host_state));
    t->host_state = host_state;
    t->state_stale = false;
    mgpu_calls_end_run(t);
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

static mgpu_status take_steps_together(mgpu_trainer *t, int64_t first, int64_t end) {
    int64_t step = first;
    MGPU_TRY(t->source ? mgpu_calls_launch(t, &step, end)
                       : mgpu_parallel_launch(&t->parallel, &step, end));
    return mgpu_parallel_read_state(&t->parallel, first, end, t->progress.last_step,
                                    &t->host_state);
}

static mgpu_status take_steps(mgpu_trainer *t, int64_t step, int64_t steps) {
    if (t->parallel.comm)
        return take_steps_together(t, step, step + steps);
    const double before = mgpu_seconds();
    MGPU_TRY(t->source ? mgpu_calls_launch(t, &step, step + steps)
                       : mgpu_stepper_launch(&t->stepper, step, step + steps));
    MGPU_TRY(mgpu_stepper_read_state(&t->stepper, &t->host_state));
    adapt_stride(t, steps, mgpu_seconds() - before);
    return MGPU_OK;
}

mgpu_status mgpu_trainer_fail_diverged(const mgpu_trainer *t) {
    return MGPU_FAIL(MGPU_ERROR_NON_FINITE,
                     "training diverged at step %" PRId64
                     ": its loss, gradient or update is not finite, so it was not applied; "
                     "lower the learning rate, or check the data for NaN and huge values",
                     t->host_state.step + 1);
}

static mgpu_status advance(mgpu_trainer *t) {
    const int64_t step = t->progress.step;
    const int64_t stride = t->parallel.comm ? mgpu_parallel_stride(&t->parallel, step) : t->stride;
    t->state_stale = true;
    MGPU_TRY(
        take_steps(t, step,
                   mgpu_hooks_steps_until_due(&t->hooks, &t->progress,
                                              mgpu_min(stride, t->progress.last_step - step))));
    mgpu_trainer_note_step(t, t->host_state.step);
    t->ranks_stopped = t->host_state.stop_reason == MGPU_STOPPED;
    if (t->ranks_stopped)
        return mgpu_trainer_go_to(t, t->host_state);
    if (t->host_state.non_finite)
        return mgpu_trainer_fail_diverged(t);
    t->state_stale = false;
    return MGPU_OK;
}

bool mgpu_trainer_is_asked_to_stop(const mgpu_trainer *t) {
    return atomic_load(&t->stop) || mgpu_signals_caught();
}

/* The event that ends the run here, or 0. A rank's own request to stop goes out with its next step.
 */
static int ending(const mgpu_trainer *t) {
    if (t->progress.step >= t->progress.last_step)
        return MGPU_RUN_ENDED;
    const bool stop = t->parallel.comm ? t->ranks_stopped : mgpu_trainer_is_asked_to_stop(t);
    return stop ? MGPU_RUN_STOPPED : 0;
}

mgpu_status mgpu_trainer_sync_start(mgpu_trainer *t, int64_t last_step) {
    if (t->state_stale)
        MGPU_TRY(mgpu_stepper_read_state(&t->stepper, &t->host_state));
    mgpu_step_state start = t->host_state;
    if (t->parallel.comm)
        MGPU_TRY(mgpu_parallel_start_run(&t->parallel, last_step, &start));
    MGPU_TRY(mgpu_model_check_intact(t->stepper.model));
    t->stepper.model->writes++;
    const bool moved = start.step != t->host_state.step || start.skipped != t->host_state.skipped;
    return t->state_stale || moved ? mgpu_trainer_go_to(t, start) : MGPU_OK;
}

mgpu_status mgpu_trainer_start_run(mgpu_trainer *t, int64_t last_step) {
    t->started = mgpu_seconds();
    t->progress.seconds = 0;
    t->progress.last_step = last_step;
    MGPU_TRY(mgpu_trainer_sync_start(t, last_step));
    t->ranks_stopped = false;
    mgpu_calls_end_run(t);
    t->progress.first_step = t->progress.step;
    mgpu_hooks_start_run(&t->hooks);
    return MGPU_OK;
}

static mgpu_status run(mgpu_trainer *t) {
    MGPU_TRY(mgpu_trainer_call_hooks(t, MGPU_RUN_STARTED));
    while (!ending(t)) {
        const int64_t before = t->progress.step;
        MGPU_TRY(advance(t));
        if (ending(t)) /* before the last hooks, which save; and may write for the next run */
            MGPU_TRY(mgpu_replicas_check(&t->parallel));
        MGPU_TRY(mgpu_trainer_call_hooks(t, (t->progress.step > before ? MGPU_STEPS_DONE : 0) |
                                                ending(t)));
    }
    return mgpu_trainer_call_hooks(
        t, ending(t)); /* for a stop that came after the state was last read */
}

/* The ranks know of a divergence together. Of anything else the others cannot be told, as they may
 * be at another step. */
static mgpu_status run_or_abandon_ranks(mgpu_trainer *t) {
    const mgpu_status status = run(t);
    if (t->parallel.comm && status != MGPU_OK && t->host_state.stop_reason != MGPU_DIVERGED)
        mgpu_comm_abandon(t->parallel.comm);
    return status;
}

mgpu_status mgpu_trainer_run(mgpu_trainer *trainer, int64_t last_step) {
    MGPU_REQUIRE_POINTER(trainer);
    MGPU_REQUIRE(last_step >= 0, "last_step is negative (%" PRId64 ")", last_step);
    MGPU_REQUIRE(!trainer->running, "a hook cannot start another run of its own trainer");
    MGPU_REQUIRE(
        trainer->stepper.dataset || trainer->source,
        "the trainer has neither a data set nor a source of batches; use mgpu_trainer_step");
    trainer->running = true;
    mgpu_status status = mgpu_trainer_start_run(trainer, last_step);
    if (status == MGPU_OK)
        status = run_or_abandon_ranks(trainer);
    trainer->progress.seconds = mgpu_seconds() - trainer->started;
    trainer->running = false;
    atomic_store(&trainer->stop, false);
    return status;
}

void mgpu_trainer_request_stop(mgpu_trainer *trainer) {
    if (trainer)
        atomic_store(&trainer->stop, true);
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
