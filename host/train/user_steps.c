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
    mgpu_intake_init(&t->intake, &t->stepper);
    MGPU_TRY(mgpu_divergence_check_init(&t->divergence, &t->stepper));
    const mgpu_hook_options never = {.size = sizeof never};
    return mgpu_trainer_add_hook(t, do_nothing, NULL, &never);
}

/* The last steps of a program that never waited have had no later call to report them. */
static void warn_of_unreported_divergence(mgpu_trainer *t) {
    if (t->in_calls && t->adrift && mgpu_stepper_look(&t->stepper, &t->seen) == MGPU_OK &&
        t->seen.verdict == MGPU_DIVERGED)
        mgpu_log(&t->stepper.device->logger, MGPU_LOG_WARNING,
                 "training diverged at step %" PRId64 ", and no step was applied from there on; "
                 "mgpu_trainer_finish would have reported it",
                 t->seen.step + 1);
}

void mgpu_calls_end_run(mgpu_trainer *t) {
    if (t->in_calls) {
        mgpu_integrity *integrity = &t->stepper.optimizer.model->integrity;
        if (integrity->verdict == &t->stepper.state->verdict)
            integrity->verdict = NULL;
    }
    t->in_calls = false;
}

void mgpu_calls_release(mgpu_trainer *t) {
    warn_of_unreported_divergence(t);
    mgpu_calls_end_run(t);
    mgpu_divergence_check_release(&t->divergence);
    mgpu_tapes_release(&t->intake);
    mgpu_intake_release(&t->intake);
}

/* ---- Launching ---- */

static mgpu_status discard(mgpu_trainer *t) {
    const mgpu_stepper *s = &t->stepper;
    mgpu_intake_reset(&t->intake);
    /* The verdict remembers an earlier step's divergence. */
    MGPU_TRY(
        s->device->backend->clear(s->device, &s->state->non_finite, sizeof s->state->non_finite));
    return s->device->backend->clear(s->device, &s->state->weights, sizeof s->state->weights);
}

/* Work that fails part-way leaves part of a gradient, so its step is dropped. */
static mgpu_status or_drop_step(mgpu_trainer *t, mgpu_status status) {
    if (status != MGPU_OK) {
        mgpu_group_drop_step(&t->group);
        (void)discard(t);
    }
    return status;
}

/* `ends_step` lets ranks sum the upper layers' gradients while the last pass finds the others. */
static mgpu_status add_offer(mgpu_trainer *t, const mgpu_offer *offer, bool ends_step) {
    const int64_t all = offer->inputs.rows, most = t->stepper.batch_size;
    MGPU_TRY(mgpu_offer_order_reads(&t->intake, offer));
    for (int64_t first = 0; first < all; first += most) {
        if (ends_step && t->group.comm && all - first <= most)
            mgpu_group_open_step(&t->group);
        MGPU_TRY(or_drop_step(
            t, mgpu_intake_add(&t->intake, offer, first, mgpu_min(most, all - first))));
    }
    return MGPU_OK;
}

static mgpu_status launch_update(mgpu_trainer *t) {
    const mgpu_stepper *s = &t->stepper;
    if (!t->intake.has_gradients)
        MGPU_TRY(mgpu_stepper_clear_step(s));
    if (t->group.comm)
        return mgpu_group_close_step(&t->group, 0, &t->intake.load);
    return MGPU_IN_RANGE(
        "update", mgpu_optimizer_apply(&s->optimizer, s->state, &t->intake.load, s->feed.period));
}

static mgpu_status launch_step(mgpu_trainer *t, const mgpu_offer *offer) {
    if (mgpu_intake_is_whole_step(&t->intake, offer)) {
        MGPU_TRY(or_drop_step(t, mgpu_intake_whole_step(&t->intake, offer)));
    } else {
        MGPU_TRY(add_offer(t, offer, true));
        MGPU_TRY(launch_update(t));
    }
    mgpu_intake_reset(&t->intake);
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
    mgpu_offer offer;
    MGPU_TRY(mgpu_offer_make(&t->intake, inputs, targets, &options, &offer));
    return launch_step(t, &offer);
}

mgpu_status mgpu_calls_launch(mgpu_trainer *t, int64_t *step, int64_t end) {
    for (; *step < end; ++*step) {
        const bool stops = mgpu_trainer_is_asked_to_stop(t);
        if (stops && !t->group.comm)
            break;
        t->group.asks_to_stop = stops;
        MGPU_TRY(stops ? launch_step(t, &(mgpu_offer){0}) : launch_from_source(t, *step));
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
        t->stepper.optimizer.model->integrity.verdict = &t->stepper.state->verdict;
        mgpu_divergence_check_restart(&t->divergence);
        MGPU_TRY(mgpu_trainer_call_hooks(t, MGPU_RUN_STARTED));
    }
    return MGPU_OK;
}

static mgpu_status leave(mgpu_trainer *t, mgpu_status status) {
    t->running = false;
    return status;
}

static mgpu_status look(mgpu_trainer *t) {
    if (t->group.comm)
        MGPU_TRY(mgpu_comm_wait(t->group.comm));
    return mgpu_stepper_look(&t->stepper, &t->seen);
}

static bool has_diverged(const mgpu_trainer *t) {
    return t->seen.verdict == MGPU_DIVERGED;
}

static mgpu_status report_divergence(mgpu_trainer *t) {
    MGPU_TRY(mgpu_trainer_go_to(t, t->seen));
    return mgpu_trainer_fail_diverged(t);
}

static mgpu_status catch_up(mgpu_trainer *t) {
    MGPU_TRY(look(t));
    if (has_diverged(t))
        return report_divergence(t);
    mgpu_trainer_note_step(t, t->seen.step);
    return MGPU_OK;
}

/* The host counts the steps itself, and looks only for a hook. Ranks may do so at different steps,
 * so they leave a divergence for the periodic check, or for mgpu_trainer_wait, to report. */
static mgpu_status after_step(mgpu_trainer *t) {
    t->adrift = true;
    mgpu_trainer_note_step(t, t->progress.step + 1);
    bool diverged;
    MGPU_TRY(mgpu_divergence_check_step(&t->divergence, &diverged));
    if (diverged)
        return catch_up(t);
    if (!mgpu_hooks_any_due(&t->hooks, &t->progress, MGPU_STEPS_DONE))
        return MGPU_OK;
    MGPU_TRY(look(t));
    if (has_diverged(t))
        return t->group.comm ? MGPU_OK : report_divergence(t);
    mgpu_trainer_note_step(t, t->seen.step);
    return mgpu_trainer_call_hooks(t, MGPU_STEPS_DONE);
}

/* ---- The calls ---- */

static mgpu_status step(mgpu_trainer *t, const mgpu_offer *offer) {
    MGPU_TRY(enter(t));
    MGPU_TRY(launch_step(t, offer));
    return after_step(t);
}

mgpu_status mgpu_trainer_step(mgpu_trainer *trainer, mgpu_matrix inputs, mgpu_matrix targets,
                              const mgpu_step_options *options) {
    MGPU_TRY(check(trainer));
    mgpu_offer offer;
    MGPU_TRY(mgpu_offer_make(&trainer->intake, inputs, targets, options, &offer));
    return leave(trainer, step(trainer, &offer));
}

mgpu_status mgpu_trainer_update(mgpu_trainer *trainer) {
    MGPU_TRY(check(trainer));
    return leave(trainer, step(trainer, &(mgpu_offer){0}));
}

mgpu_status mgpu_trainer_accumulate(mgpu_trainer *trainer, mgpu_matrix inputs, mgpu_matrix targets,
                                    const mgpu_step_options *options) {
    MGPU_TRY(check(trainer));
    mgpu_offer offer;
    MGPU_TRY(mgpu_offer_make(&trainer->intake, inputs, targets, options, &offer));
    const mgpu_status status = enter(trainer);
    return leave(trainer, status == MGPU_OK ? add_offer(trainer, &offer, false) : status);
}

mgpu_status mgpu_trainer_forward(mgpu_trainer *trainer, const mgpu_model *instance,
                                 mgpu_matrix inputs, mgpu_matrix outputs) {
    MGPU_TRY(check(trainer));
    MGPU_TRY(mgpu_tape_check_forward(&trainer->intake, instance, &inputs, &outputs));
    const mgpu_status status = enter(trainer);
    return leave(trainer, status == MGPU_OK
                              ? mgpu_tape_forward(&trainer->intake, instance, inputs, outputs)
                              : status);
}

mgpu_status mgpu_trainer_backward(mgpu_trainer *trainer, const mgpu_model *instance,
                                  mgpu_matrix output_gradient, mgpu_matrix input_gradient) {
    MGPU_TRY(check(trainer));
    MGPU_TRY(
        mgpu_tape_check_backward(&trainer->intake, instance, &output_gradient, &input_gradient));
    trainer->running = true;
    const mgpu_status status =
        mgpu_tape_backward(&trainer->intake, instance, output_gradient, input_gradient);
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
    MGPU_TRY(mgpu_replicas_check(&t->group));
    return mgpu_trainer_call_hooks(t, MGPU_RUN_ENDED);
}

mgpu_status mgpu_trainer_finish(mgpu_trainer *trainer) {
    MGPU_TRY(check(trainer));
    MGPU_REQUIRE(!trainer->intake.has_gradients,
                 "a step is under way; call mgpu_trainer_update or mgpu_trainer_discard first");
    return leave(trainer, finish(trainer));
}
