#include "host/train/user_steps.h"

#include <inttypes.h>
#include <stdlib.h>

#include "host/comm/totals.h"
#include "host/train/replicas.h"
#include "mgpu/signals.h"
#include "mgpu/step.h"

/* A hook that is never due. It holds the window of scores that mgpu_trainer_wait reads. */
enum { WAIT_HOOK = 0 };

static mgpu_status do_nothing(void *user, const mgpu_progress *p, const mgpu_scores *scores) {
    (void)user, (void)p, (void)scores;
    return MGPU_OK;
}

mgpu_status mgpu_user_steps_init(mgpu_trainer *t) {
    mgpu_accumulator_init(&t->accumulator, &t->stepper);
    MGPU_TRY(mgpu_divergence_check_init(&t->divergence, &t->stepper));
    const mgpu_hook_options never = {.size = sizeof never};
    return mgpu_trainer_add_hook(t, do_nothing, NULL, &never);
}

/* The last steps of a program that never waited have had no later call to report them. */
static void warn_of_unreported_divergence(mgpu_trainer *t) {
    if (t->phase == MGPU_BETWEEN_USER_CALLS && t->state_stale &&
        mgpu_stepper_read_state(&t->stepper, &t->host_state) == MGPU_OK &&
        t->host_state.stop_reason == MGPU_DIVERGED)
        mgpu_log(&t->stepper.device->logger, MGPU_LOG_WARNING,
                 "training diverged at step %" PRId64 ", and no step was applied from there on; "
                 "mgpu_trainer_finish would have reported it",
                 t->host_state.step + 1);
}

void mgpu_user_steps_release(mgpu_trainer *t) {
    warn_of_unreported_divergence(t);
    mgpu_trainer_end_user_run(t);
    free(t->kept.list);
    if (t->replay.scratch)
        mgpu_replay_release(&t->replay, t->stepper.device);
    mgpu_divergence_check_release(&t->divergence);
    mgpu_accumulator_release(&t->accumulator);
}

/* ---- Around each call ---- */

mgpu_status mgpu_user_call_check(const mgpu_trainer *t) {
    MGPU_REQUIRE(t, "the trainer is NULL");
    MGPU_REQUIRE(
        !t->stepper.dataset,
        "the trainer has a data set, and so only runs; make one with none for your own arrays");
    MGPU_REQUIRE(!mgpu_trainer_is_busy(t),
                 "a hook or another callback cannot take steps with its own trainer");
    return MGPU_OK;
}

/* The host tells each launch whether it is a step's first, how many rows came before, and the rate.
 */
mgpu_status mgpu_user_call_note_capture(mgpu_trainer *t) {
    mgpu_device *device = t->stepper.device;
    bool capturing;
    MGPU_TRY(device->backend->is_capturing(device, &capturing));
    MGPU_REQUIRE(!capturing || !t->stepper.comm,
                 "a step with a communicator cannot be captured; take it between graphs");
    MGPU_REQUIRE(!t->accumulator.has_gradients || capturing == t->is_captured,
                 "only some of this step's calls are in a capture of the stream; capture whole "
                 "steps, up to mgpu_trainer_step or mgpu_trainer_update");
    MGPU_REQUIRE(!capturing || t->validator.options.plateau_patience == 0,
                 "a captured step would keep its learning rate, which plateau_patience changes; "
                 "use a schedule, or take the steps outside the capture");
    t->is_captured = capturing;
    return MGPU_OK;
}

mgpu_status mgpu_user_call_enter(mgpu_trainer *t) {
    mgpu_trainer_enter(t);
    MGPU_TRY(mgpu_user_call_note_capture(t));
    if (t->phase == MGPU_IN_USER_CALL)
        return MGPU_OK;
    MGPU_TRY(mgpu_trainer_start_run(t, INT64_MAX));
    t->phase = MGPU_IN_USER_CALL;
    t->stepper.model->integrity.stop_reason = &t->stepper.state->stop_reason;
    mgpu_divergence_check_restart(&t->divergence);
    return mgpu_trainer_call_hooks(t, MGPU_RUN_STARTED);
}

static bool has_diverged(const mgpu_trainer *t) {
    return t->host_state.stop_reason == MGPU_DIVERGED;
}

static mgpu_status report_divergence(mgpu_trainer *t) {
    const mgpu_step_state halted = t->host_state;
    MGPU_TRY(mgpu_trainer_go_to(t, halted));
    return mgpu_trainer_fail_diverged(&halted);
}

mgpu_status mgpu_user_steps_catch_up(mgpu_trainer *t) {
    MGPU_TRY(mgpu_stepper_wait(&t->stepper, &t->host_state));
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
    t->has_captured_step |= t->is_captured;
    if (t->is_captured) /* it has not run, and a hook could not wait for it */
        return MGPU_OK;
    mgpu_trainer_note_step(t, t->progress.step + 1);
    bool diverged;
    MGPU_TRY(mgpu_divergence_check_step(&t->divergence, &diverged));
    if (diverged)
        return mgpu_user_steps_catch_up(t);
    if (!mgpu_hooks_any_due(&t->hooks, &t->progress, MGPU_STEPS_DONE))
        return MGPU_OK;
    MGPU_TRY(mgpu_stepper_wait(&t->stepper, &t->host_state));
    if (has_diverged(t))
        return t->stepper.comm ? MGPU_OK : report_divergence(t);
    mgpu_trainer_note_step(t, t->host_state.step);
    return mgpu_trainer_call_hooks(t, MGPU_STEPS_DONE);
}

/* ---- The calls ---- */

static mgpu_status step(mgpu_trainer *t, const mgpu_user_batch *batch) {
    MGPU_TRY(mgpu_user_call_enter(t));
    MGPU_TRY(mgpu_accumulator_step(&t->accumulator, batch));
    return after_step(t);
}

mgpu_status mgpu_trainer_step(mgpu_trainer *trainer, mgpu_matrix inputs, mgpu_matrix targets,
                              const mgpu_step_options *options) {
    MGPU_TRY(mgpu_user_call_check(trainer));
    mgpu_user_batch batch;
    MGPU_TRY(mgpu_user_batch_make(&trainer->stepper, inputs, targets, options, &batch));
    return mgpu_trainer_leave(trainer, step(trainer, &batch));
}

mgpu_status mgpu_trainer_update(mgpu_trainer *trainer) {
    MGPU_TRY(mgpu_user_call_check(trainer));
    return mgpu_trainer_leave(trainer, step(trainer, &(mgpu_user_batch){0}));
}

mgpu_status mgpu_trainer_accumulate(mgpu_trainer *trainer, mgpu_matrix inputs, mgpu_matrix targets,
                                    const mgpu_step_options *options) {
    MGPU_TRY(mgpu_user_call_check(trainer));
    mgpu_user_batch batch;
    MGPU_TRY(mgpu_user_batch_make(&trainer->stepper, inputs, targets, options, &batch));
    mgpu_status status = mgpu_user_call_enter(trainer);
    if (status == MGPU_OK)
        status = mgpu_accumulator_add(&trainer->accumulator, &batch, false);
    return mgpu_trainer_leave(trainer, status);
}

mgpu_status mgpu_trainer_discard(mgpu_trainer *trainer) {
    MGPU_TRY(mgpu_user_call_check(trainer));
    return mgpu_accumulator_discard(&trainer->accumulator);
}

mgpu_status mgpu_trainer_wait(mgpu_trainer *trainer, mgpu_scores *scores) {
    MGPU_TRY(mgpu_user_call_check(trainer));
    MGPU_TRY(mgpu_user_steps_catch_up(trainer));
    MGPU_TRY(mgpu_model_merge_bounds(trainer->stepper.model, trainer->stepper.comm));
    return scores ? mgpu_trainer_take_scores(trainer, WAIT_HOOK, scores) : MGPU_OK;
}

mgpu_status mgpu_trainer_should_stop(mgpu_trainer *trainer, bool *stop) {
    MGPU_TRY(mgpu_user_call_check(trainer));
    MGPU_REQUIRE_POINTER(stop);
    int64_t goes_on = !atomic_exchange(&trainer->stepper.stop, false) && !mgpu_signals_caught();
    MGPU_TRY(mgpu_comm_least(trainer->stepper.comm, &goes_on));
    *stop = !goes_on;
    return MGPU_OK;
}

static mgpu_status finish(mgpu_trainer *t) {
    MGPU_TRY(mgpu_user_call_enter(t));
    MGPU_TRY(mgpu_user_steps_catch_up(t));
    mgpu_trainer_end_user_run(t);
    t->progress.last_step = t->progress.step;
    MGPU_TRY(mgpu_replicas_end_run(&t->stepper));
    return mgpu_trainer_call_hooks(t, MGPU_RUN_ENDED);
}

mgpu_status mgpu_trainer_finish(mgpu_trainer *trainer) {
    MGPU_TRY(mgpu_user_call_check(trainer));
    MGPU_TRY(mgpu_accumulator_check_empty(&trainer->accumulator));
    return mgpu_trainer_leave(trainer, finish(trainer));
}
