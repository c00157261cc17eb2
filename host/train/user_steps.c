#include "host/train/user_steps.h"

#include <inttypes.h>

#include "host/comm/comm.h"
#include "host/core/ranges.h"
#include "host/core/sizes.h"
#include "host/train/replicas.h"
#include "host/train/saved_forward.h"
#include "mgpu/step.h"

/* A hook that is never due. It holds the window of scores that mgpu_trainer_wait reads. */
enum { WAIT_HOOK = 0 };

static mgpu_status do_nothing(void *user, const mgpu_progress *p, const mgpu_scores *scores) {
    (void)user, (void)p, (void)scores;
    return MGPU_OK;
}

mgpu_status mgpu_calls_init(mgpu_trainer *t) {
    mgpu_accumulator_init(&t->accumulator, &t->stepper);
    MGPU_TRY(mgpu_divergence_check_init(&t->divergence, &t->stepper));
    const mgpu_hook_options never = {.size = sizeof never};
    return mgpu_trainer_add_hook(t, do_nothing, NULL, &never);
}

/* The last steps of a program that never waited have had no later call to report them. */
static void warn_of_unreported_divergence(mgpu_trainer *t) {
    if (t->in_calls && t->state_stale &&
        mgpu_stepper_read_state(&t->stepper, &t->host_state) == MGPU_OK &&
        t->host_state.stop_reason == MGPU_DIVERGED)
        mgpu_log(&t->stepper.device->logger, MGPU_LOG_WARNING,
                 "training diverged at step %" PRId64 ", and no step was applied from there on; "
                 "mgpu_trainer_finish would have reported it",
                 t->host_state.step + 1);
}

void mgpu_calls_end_run(mgpu_trainer *t) {
    if (t->in_calls) {
        mgpu_integrity *integrity = &t->stepper.model->integrity;
        if (integrity->stop_reason == &t->stepper.state->stop_reason)
            integrity->stop_reason = NULL;
    }
    t->in_calls = false;
}

void mgpu_calls_release(mgpu_trainer *t) {
    warn_of_unreported_divergence(t);
    mgpu_calls_end_run(t);
    mgpu_divergence_check_release(&t->divergence);
    mgpu_saved_forwards_release(&t->accumulator);
    mgpu_accumulator_release(&t->accumulator);
}

/* ---- Launching ---- */

static mgpu_status discard(mgpu_trainer *t) {
    const mgpu_stepper *s = &t->stepper;
    mgpu_accumulator_reset(&t->accumulator);
    /* The stop reason remembers an earlier step's divergence. */
    MGPU_TRY(
        s->device->backend->clear(s->device, &s->state->non_finite, sizeof s->state->non_finite));
    return s->device->backend->clear(s->device, &s->state->weights, sizeof s->state->weights);
}

/* Work that fails part-way leaves part of a gradient, so its step is dropped. */
static mgpu_status or_drop_step(mgpu_trainer *t, mgpu_status status) {
    if (status != MGPU_OK) {
        mgpu_parallel_drop_step(&t->parallel);
        (void)discard(t);
    }
    return status;
}

/* `ends_step` lets ranks sum the upper layers' gradients while the last pass finds the others. */
static mgpu_status add_user_batch(mgpu_trainer *t, const mgpu_user_batch *user_batch,
                                  bool ends_step) {
    const int64_t all = user_batch->inputs.rows, most = t->stepper.batch_size;
    MGPU_TRY(mgpu_user_batch_order_reads(&t->accumulator, user_batch));
    for (int64_t first = 0; first < all; first += most) {
        if (ends_step && t->parallel.comm && all - first <= most)
            mgpu_parallel_open_step(&t->parallel);
        MGPU_TRY(or_drop_step(t, mgpu_accumulator_add(&t->accumulator, user_batch, first,
                                                      mgpu_min(most, all - first))));
    }
    return MGPU_OK;
}

static mgpu_status launch_update(mgpu_trainer *t) {
    const mgpu_stepper *s = &t->stepper;
    if (!t->accumulator.has_gradients)
        MGPU_TRY(mgpu_stepper_clear_step(s));
    if (t->parallel.comm)
        return mgpu_parallel_close_step(&t->parallel, 0, &t->accumulator.load);
    return MGPU_IN_RANGE("update", mgpu_optimizer_apply(&s->optimizer, s->state,
                                                        &t->accumulator.load, s->reader.period));
}

static mgpu_status launch_step(mgpu_trainer *t, const mgpu_user_batch *user_batch) {
    if (mgpu_accumulator_is_whole_step(&t->accumulator, user_batch)) {
        MGPU_TRY(or_drop_step(t, mgpu_accumulator_whole_step(&t->accumulator, user_batch)));
    } else {
        MGPU_TRY(add_user_batch(t, user_batch, true));
        MGPU_TRY(launch_update(t));
    }
    mgpu_accumulator_reset(&t->accumulator);
    return MGPU_OK;
}

static mgpu_status launch_from_source(mgpu_trainer *t, int64_t step) {
    mgpu_matrix inputs = {0}, targets = {0};
    mgpu_step_options options;
    mgpu_step_options_init(&options, sizeof options);
    const mgpu_status status = t->source(t->stepper.plan.user, step, &inputs, &targets, &options);
    if (status == MGPU_ERROR_CALLBACK)
        return MGPU_FAIL(status, "the source of batches failed at step %" PRId64, step + 1);
    MGPU_TRY(status);
    mgpu_user_batch user_batch;
    MGPU_TRY(mgpu_user_batch_make(&t->accumulator, inputs, targets, &options, &user_batch));
    return launch_step(t, &user_batch);
}

mgpu_status mgpu_calls_launch(mgpu_trainer *t, int64_t *step, int64_t end) {
    for (; *step < end; ++*step) {
        const bool stops = mgpu_trainer_is_asked_to_stop(t);
        if (stops && !t->parallel.comm)
            break;
        t->parallel.asks_to_stop = stops;
        MGPU_TRY(stops ? launch_step(t, &(mgpu_user_batch){0}) : launch_from_source(t, *step));
    }
    return MGPU_OK;
}

/* ---- The frame of a call ---- */

static mgpu_status check(const mgpu_trainer *t) {
    MGPU_REQUIRE(t, "the trainer is NULL");
    MGPU_REQUIRE(
        !t->stepper.dataset,
        "the trainer has a data set, and so only runs; make one with none for your own arrays");
    MGPU_REQUIRE(!t->running, "a hook or another callback cannot take steps with its own trainer");
    return MGPU_OK;
}

/* Calls make up a run, from the first of them to mgpu_trainer_finish. */
static mgpu_status enter(mgpu_trainer *t) {
    t->running = true;
    if (!t->in_calls) {
        MGPU_TRY(mgpu_trainer_start_run(t, INT64_MAX));
        t->in_calls = true;
        t->stepper.model->integrity.stop_reason = &t->stepper.state->stop_reason;
        mgpu_divergence_check_restart(&t->divergence);
        MGPU_TRY(mgpu_trainer_call_hooks(t, MGPU_RUN_STARTED));
    }
    return MGPU_OK;
}

static mgpu_status leave(mgpu_trainer *t, mgpu_status status) {
    t->running = false;
    return status;
}

static mgpu_status read_state(mgpu_trainer *t) {
    if (t->parallel.comm)
        MGPU_TRY(mgpu_comm_wait(t->parallel.comm));
    return mgpu_stepper_read_state(&t->stepper, &t->host_state);
}

static bool has_diverged(const mgpu_trainer *t) {
    return t->host_state.stop_reason == MGPU_DIVERGED;
}

static mgpu_status report_divergence(mgpu_trainer *t) {
    MGPU_TRY(mgpu_trainer_go_to(t, t->host_state));
    return mgpu_trainer_fail_diverged(t);
}

static mgpu_status catch_up(mgpu_trainer *t) {
    MGPU_TRY(read_state(t));
    if (has_diverged(t))
        return report_divergence(t);
    mgpu_trainer_note_step(t, t->host_state.step);
    return MGPU_OK;
}

/* The host counts the steps itself, and reads the state only for a hook. Ranks may do so at
 * different steps, so they leave a divergence for the periodic check, or for mgpu_trainer_wait, to
 * report. */
static mgpu_status after_step(mgpu_trainer *t) {
    t->state_stale = true;
    mgpu_trainer_note_step(t, t->progress.step + 1);
    bool diverged;
    MGPU_TRY(mgpu_divergence_check_step(&t->divergence, &diverged));
    if (diverged)
        return catch_up(t);
    if (!mgpu_hooks_any_due(&t->hooks, &t->progress, MGPU_STEPS_DONE))
        return MGPU_OK;
    MGPU_TRY(read_state(t));
    if (has_diverged(t))
        return t->parallel.comm ? MGPU_OK : report_divergence(t);
    mgpu_trainer_note_step(t, t->host_state.step);
    return mgpu_trainer_call_hooks(t, MGPU_STEPS_DONE);
}

/* ---- The calls ---- */

static mgpu_status step(mgpu_trainer *t, const mgpu_user_batch *user_batch) {
    MGPU_TRY(enter(t));
    MGPU_TRY(launch_step(t, user_batch));
    return after_step(t);
}

mgpu_status mgpu_trainer_step(mgpu_trainer *trainer, mgpu_matrix inputs, mgpu_matrix targets,
                              const mgpu_step_options *options) {
    MGPU_TRY(check(trainer));
    mgpu_user_batch user_batch;
    MGPU_TRY(mgpu_user_batch_make(&trainer->accumulator, inputs, targets, options, &user_batch));
    return leave(trainer, step(trainer, &user_batch));
}

mgpu_status mgpu_trainer_update(mgpu_trainer *trainer) {
    MGPU_TRY(check(trainer));
    return leave(trainer, step(trainer, &(mgpu_user_batch){0}));
}

mgpu_status mgpu_trainer_accumulate(mgpu_trainer *trainer, mgpu_matrix inputs, mgpu_matrix targets,
                                    const mgpu_step_options *options) {
    MGPU_TRY(check(trainer));
    mgpu_user_batch user_batch;
    MGPU_TRY(mgpu_user_batch_make(&trainer->accumulator, inputs, targets, options, &user_batch));
    const mgpu_status status = enter(trainer);
    return leave(trainer, status == MGPU_OK ? add_user_batch(trainer, &user_batch, false) : status);
}

mgpu_status mgpu_trainer_forward(mgpu_trainer *trainer, const mgpu_model *instance,
                                 mgpu_matrix inputs, mgpu_matrix outputs) {
    MGPU_TRY(check(trainer));
    MGPU_TRY(mgpu_saved_forward_check_forward(&trainer->accumulator, instance, &inputs, &outputs));
    const mgpu_status status = enter(trainer);
    return leave(trainer, status == MGPU_OK ? mgpu_saved_forward_forward(&trainer->accumulator,
                                                                         instance, inputs, outputs)
                                            : status);
}

mgpu_status mgpu_trainer_backward(mgpu_trainer *trainer, const mgpu_model *instance,
                                  mgpu_matrix output_gradient, mgpu_matrix input_gradient) {
    MGPU_TRY(check(trainer));
    MGPU_TRY(mgpu_saved_forward_check_backward(&trainer->accumulator, instance, &output_gradient,
                                               &input_gradient));
    trainer->running = true;
    const mgpu_status status = mgpu_saved_forward_backward(&trainer->accumulator, instance,
                                                           output_gradient, input_gradient);
    return leave(trainer, or_drop_step(trainer, status));
}

mgpu_status mgpu_trainer_discard(mgpu_trainer *trainer) {
    MGPU_TRY(check(trainer));
    return discard(trainer);
}

mgpu_status mgpu_trainer_wait(mgpu_trainer *trainer, mgpu_scores *scores) {
    MGPU_TRY(check(trainer));
    MGPU_TRY(catch_up(trainer));
    return scores ? mgpu_trainer_take_scores(trainer, WAIT_HOOK, scores) : MGPU_OK;
}

static mgpu_status finish(mgpu_trainer *t) {
    MGPU_TRY(enter(t));
    MGPU_TRY(catch_up(t));
    mgpu_calls_end_run(t);
    t->progress.last_step = t->progress.step;
    MGPU_TRY(mgpu_replicas_check(&t->parallel));
    return mgpu_trainer_call_hooks(t, MGPU_RUN_ENDED);
}

mgpu_status mgpu_trainer_finish(mgpu_trainer *trainer) {
    MGPU_TRY(check(trainer));
    MGPU_REQUIRE(!trainer->accumulator.has_gradients,
                 "a step is under way; call mgpu_trainer_update or mgpu_trainer_discard first");
    return leave(trainer, finish(trainer));
}
