#include "host/train/snapshot.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "host/checkpoint/bounds_json.h"
#include "host/checkpoint/checkpoint.h"
#include "host/checkpoint/description.h"
#include "host/checkpoint/state.h"
#include "host/comm/agree.h"
#include "host/formats/json.h"
#include "host/network/compare.h"
#include "host/ops/names.h"
#include "host/train/kept_arrays.h"
#include "host/train/kept_by_ranks.h"
#include "host/train/resume_check.h"
#include "host/train/trainer.h"

mgpu_status mgpu_trainer_set_note(mgpu_trainer *trainer, const char *note) {
    MGPU_REQUIRE_POINTER(trainer);
    MGPU_REQUIRE_POINTER(note);
    char *copy = strdup(note);
    if (!copy)
        return MGPU_OUT_OF_MEMORY("the trainer's note");
    free(trainer->note);
    trainer->note = copy;
    return MGPU_OK;
}

const char *mgpu_trainer_note(const mgpu_trainer *trainer) {
    return trainer && trainer->note ? trainer->note : "";
}

/* ---- Taking ---- */

static json_t *optimizer_json(const mgpu_optimizer *optimizer, const mgpu_optimizer_options *rule) {
    /* clang-format off */
    return json_pack("{s:s, s:f, s:f, s:f, s:f, s:f, s:f, s:s, s:I, s:I, s:f, s:f, s:f}",
        "kind", mgpu_optimizer_name(rule->kind),
        "lr", rule->lr,
        "momentum", rule->momentum,
        "beta1", rule->beta1,
        "beta2", rule->beta2,
        "eps", rule->eps,
        "weight_decay", rule->weight_decay,
        "schedule", mgpu_schedule_name(rule->schedule),
        "warmup_steps", (json_int_t)rule->warmup_steps,
        "decay_steps", (json_int_t)rule->decay_steps,
        "decay_factor", rule->decay_factor,
        "final_lr", rule->final_lr,
        "clip_norm", optimizer->policy.clip_norm);
    /* clang-format on */
}

static json_t *scores_json(const mgpu_hooks *hooks, const mgpu_step_state *state) {
    json_t *scores = json_object();
    for (int i = 0; i < hooks->count; i++) {
        const mgpu_loss_sums *sums = &state->windows[i];
        if (*hooks->list[i].name && sums->rows > 0 &&
            json_object_set_new(scores, hooks->list[i].name,
                                json_pack("{s:f, s:I, s:I}", "loss", sums->loss, "correct",
                                          (json_int_t)sums->correct, "rows",
                                          (json_int_t)sums->rows)) != 0) {
            json_decref(scores);
            return NULL;
        }
    }
    return scores;
}

mgpu_status mgpu_snapshot_take(mgpu_trainer *t, mgpu_tensors *contents) {
    const mgpu_stepper *s = &t->stepper;
    mgpu_step_state state = t->host_state;
    if (t->state_stale || t->has_captured_step)
        MGPU_TRY(mgpu_stepper_read_state(s, &state));
    /* clang-format off */
    json_t *training = json_pack("{s:I, s:I, s:I, s:I, s:o, s:o, s:o}",
        "step", (json_int_t)state.step,
        "skipped", (json_int_t)state.skipped,
        "epoch", (json_int_t)(state.step / s->steps_per_epoch),
        "position", (json_int_t)mgpu_stepper_position(s, state.step),
        "sampling", mgpu_sampling_json(s),
        "optimizer", optimizer_json(&s->optimizer, &t->validator.rule),
        "scores", scores_json(&t->hooks, &state));
    /* clang-format on */
    if (!mgpu_validator_write(&t->validator, training)) {
        json_decref(training);
        training = NULL;
    }
    MGPU_TRY(mgpu_checkpoint_set_json(contents, "training", training));
    MGPU_TRY(mgpu_tensors_set_metadata(contents, "note", mgpu_trainer_note(t)));
    MGPU_TRY(mgpu_state_add_model(s->model, contents));
    MGPU_TRY(mgpu_state_add_optimizer(s->model, &s->optimizer, state.step, contents));
    return mgpu_has_rank_files(t) ? MGPU_OK : mgpu_kept_save(t, contents);
}

mgpu_status mgpu_snapshot_take_together(mgpu_trainer *t, mgpu_comm *comm, mgpu_tensors *contents) {
    const bool takes = mgpu_comm_rank(comm) == 0;
    MGPU_TRY(mgpu_comm_agree(comm, takes ? mgpu_snapshot_take(t, contents) : MGPU_OK, NULL, 0));
    return comm ? mgpu_comm_agree(comm, mgpu_bounds_add(t->stepper.model, comm, contents), NULL, 0)
                : MGPU_OK;
}

/* ---- Restoring ---- */

static mgpu_status require_same(const mgpu_network *theirs, const mgpu_network *ours,
                                const char *path) {
    mgpu_difference d;
    MGPU_REQUIRE(!mgpu_networks_differ(theirs, ours, false, &d),
                 "layer %d is '%s' in %s, but '%s' here; make them the same, or use a warm start",
                 d.node, d.texts[0], path, d.texts[1]);
    return MGPU_OK;
}

static mgpu_status check_network(const mgpu_network *ours, const mgpu_tensors *contents,
                                 const char *path) {
    mgpu_description d;
    MGPU_TRY(mgpu_description_read(contents, path, &d));
    mgpu_network theirs;
    mgpu_status status = mgpu_description_network(contents, path, ours->types, &theirs);
    status = status == MGPU_OK
                 ? require_same(&theirs, ours, path)
                 : MGPU_FAIL(status, "%s has other layers: %s", path, mgpu_last_error());
    mgpu_network_release(&theirs);
    return status;
}

static mgpu_status check_optimizer(const mgpu_optimizer *optimizer, const json_t *training,
                                   const char *path) {
    const char *ours = mgpu_optimizer_name(optimizer->rule.kind);
    const char *theirs =
        json_string_value(json_object_get(json_object_get(training, "optimizer"), "kind"));
    MGPU_REQUIRE(
        theirs && strcmp(theirs, ours) == 0,
        "the optimizer is '%.200s' in %s, but '%s' here; make them the same, or use a warm "
        "start",
        theirs ? theirs : "", path, ours);
    return MGPU_OK;
}

static void read_scores(const mgpu_hooks *hooks, const json_t *scores, mgpu_step_state *state) {
    for (int i = 0; i < hooks->count; i++) {
        const json_t *sums = json_object_get(scores, hooks->list[i].name);
        state->windows[i] = (mgpu_loss_sums){json_number_value(json_object_get(sums, "loss")),
                                             json_integer_value(json_object_get(sums, "correct")),
                                             json_integer_value(json_object_get(sums, "rows"))};
    }
}

/* The model's, the optimizer's, and those that a trainer which is alone keeps. */
static mgpu_status restore_arrays(mgpu_trainer *t, const mgpu_tensors *contents,
                                  mgpu_step_state state, const char *path) {
    MGPU_TRY(mgpu_kept_by_ranks_check(t, contents, path));
    const bool is_alone = mgpu_comm_size(t->stepper.comm) == 1;
    if (is_alone)
        MGPU_TRY(mgpu_kept_check(t, contents, path));
    mgpu_input_bounds *bounds = &t->stepper.model->bounds;
    const bool is_new = state.step == state.skipped && !bounds->are_missing;
    MGPU_TRY(mgpu_state_restore(t->stepper.model, &t->stepper.optimizer, contents, path));
    bounds->are_missing &= !is_new; /* a file has no empty bounds */
    return is_alone ? mgpu_kept_restore(t, contents) : MGPU_OK;
}

static mgpu_status restore(mgpu_trainer *t, const mgpu_tensors *contents, const json_t *training,
                           const char *path) {
    mgpu_optimizer *optimizer = &t->stepper.optimizer;
    mgpu_step_state state = {.step = mgpu_state_step(contents)};
    MGPU_REQUIRE(training && state.step >= 0,
                 "%s holds a model, and no state of training; a warm start can take its weights",
                 path);
    MGPU_REQUIRE(
        state.step >= t->folder_step,
        "%s is at step %" PRId64 ", but the trainer's model folder has step %" PRId64
        ", from which the next start would resume; load it into a trainer with a new folder",
        path, state.step, t->folder_step);
    state.skipped = json_integer_value(json_object_get(training, "skipped"));
    if (state.skipped < 0 || state.skipped > state.step)
        return MGPU_FAIL(MGPU_ERROR_DATA, "%s has skipped %" PRId64 " of its %" PRId64 " steps",
                         path, state.skipped, state.step);
    MGPU_TRY(check_network(&t->stepper.model->network, contents, path));
    MGPU_TRY(check_optimizer(optimizer, training, path));
    bool changes_loss;
    MGPU_TRY(mgpu_resume_check(&t->stepper, t->accepted_changes, contents, training, path,
                               &changes_loss));
    mgpu_validation_state validation;
    MGPU_TRY(mgpu_validation_state_read(training, state.step, path, &validation));
    if (changes_loss)
        mgpu_validation_state_restart(&validation);
    if (t->validator.is_added)
        MGPU_TRY(mgpu_validation_state_fit(&validation, t->validator.rows, t->accepted_changes));
    MGPU_TRY(restore_arrays(t, contents, state, path));
    t->validator.state = validation;
    t->validator.shown.step = -1; /* its scores are of other weights */
    mgpu_validator_apply(&t->validator, &t->stepper);
    for (mgpu_side side = 0; side < MGPU_SIDES; side++)
        t->stepper.model->standardizer[side].resumed = state.step > 0;
    read_scores(&t->hooks, json_object_get(training, "scores"), &state);
    MGPU_TRY(mgpu_trainer_go_to(t, state));
    const char *note = mgpu_tensors_metadata(contents, "note");
    return mgpu_trainer_set_note(t, note ? note : "");
}

mgpu_status mgpu_snapshot_restore(mgpu_trainer *t, const mgpu_tensors *contents, const char *path) {
    MGPU_REQUIRE(!mgpu_trainer_is_busy(t), "a hook cannot load a checkpoint into its own trainer");
    json_t *training = mgpu_checkpoint_json(contents, "training");
    const mgpu_status status = restore(t, contents, training, path);
    json_decref(training);
    return status;
}

mgpu_status mgpu_snapshot_carry_on(mgpu_trainer *t, const mgpu_tf_run *run) {
    MGPU_TRY(mgpu_tf_run_restore(run, t->stepper.model, &t->stepper.optimizer));
    MGPU_TRY(mgpu_model_replace_bounds(t->stepper.model, NULL));
    mgpu_log(&t->stepper.device->logger, MGPU_LOG_INFO,
             "carrying on from TensorFlow's %s, at step %" PRId64 " with %s", run->source.path.text,
             run->source.step, mgpu_optimizer_name(t->stepper.optimizer.rule.kind));
    return mgpu_trainer_go_to(t, (mgpu_step_state){.step = run->source.step});
}
