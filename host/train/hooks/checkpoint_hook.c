#include "host/train/hooks/checkpoint_hook.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "host/checkpoint/writer.h"
#include "host/comm/agree.h"
#include "host/comm/totals.h"
#include "host/core/clock.h"
#include "host/core/sizes.h"
#include "host/train/hooks/poll_pace.h"
#include "host/train/kept_arrays.h"
#include "host/train/kept_by_ranks.h"
#include "host/train/rank_files.h"
#include "host/train/snapshot.h"
#include "host/train/user_steps.h"

/* How soon a failure of the writer should be reported. */
static const double report_seconds = 1;

/* A run gives up after so many failed writes in a row, once they span a tenth of its steps or so
 * many seconds. A long run with frequent checkpoints thus outlasts a short outage. */
enum { MAX_FAILURES = 3 };
static const double max_outage_seconds = 600;

/* Ranks with a data set have the same state, so rank 0 saves it alone. Those with their own arrays
 * save together, and all have this, but only rank 0 has the lock and the writer. */
typedef struct mgpu_checkpoint_hook {
    mgpu_trainer *trainer;
    mgpu_checkpoint_options options;
    mgpu_comm *comm; /* of the ranks that save together; else NULL */
    bool writes;     /* as rank 0 does */
    int periodic_hook;
    int64_t calls;       /* of mgpu_trainer_save_if_due */
    int64_t polled_step; /* at the latest poll */
    int64_t next_poll;   /* a step, or with kept arrays such a call */
    mgpu_poll_pace pace;
    mgpu_lock lock;
    mgpu_writer writer;
    int64_t submitted_step;
    int64_t submitted_changes; /* the validator's count by then */
    int64_t kept_best;         /* the best step that the folder has, or is about to; -1: none */
    double kept_loss;          /* of that */
    double submitted_at;
    int64_t found_step;   /* the folder's newest when it was attached; -1: none */
    int64_t first_step;   /* the trainer's then */
    double failing_since; /* 0 while writes succeed */
} checkpoint_hook;

static const mgpu_logger *logger_of(const mgpu_trainer *trainer) {
    return &trainer->stepper.device->logger;
}

/* `instead` is the step that is the best now, or -1. */
static void warn_of_lost_best(const mgpu_trainer *t, int64_t instead, const char *reason) {
    char other[48] = "the best of the steps from here on";
    if (instead >= 0)
        snprintf(other, sizeof other, "step %" PRId64, instead);
    mgpu_log(logger_of(t), MGPU_LOG_WARNING,
             "the best checkpoint, of step %" PRId64 ", is lost: %s; %s takes its place",
             t->validator.state.best_step, reason, other);
}

static bool is_submitted(const checkpoint_hook *h, int64_t step) {
    return h->submitted_step == step && h->submitted_changes == h->trainer->validator.changes;
}

static bool keeps_arrays(const checkpoint_hook *h) {
    return mgpu_kept_has(&h->trainer->kept, MGPU_KEPT_CALLERS);
}

static mgpu_status together(const checkpoint_hook *h, mgpu_status mine) {
    return mgpu_comm_agree(h->comm, mine, NULL, 0);
}

static mgpu_status wait_for_writer(checkpoint_hook *h) {
    return together(h, h->writes ? mgpu_writer_wait(&h->writer) : MGPU_OK);
}

/* ---- Saving ---- */

static mgpu_status hand_to_writer(checkpoint_hook *h, int64_t step, mgpu_tensors *contents) {
    const mgpu_validator *v = &h->trainer->validator;
    MGPU_TRY(mgpu_writer_submit(&h->writer, step, v->state.best_step, contents,
                                mgpu_trainer_prior_writes(h->trainer)));
    h->submitted_changes = v->changes;
    h->kept_best = v->state.best_step;
    h->kept_loss = v->state.best_loss;
    h->submitted_step = h->trainer->folder_step = step;
    h->submitted_at = mgpu_seconds();
    return MGPU_OK;
}

/* `written` is how the ranks' files have fared. A failure of theirs is one of the writer's. */
static mgpu_status commit(checkpoint_hook *h, int64_t step, mgpu_tensors *contents,
                          mgpu_status written, const char *rank_folder) {
    if (written == MGPU_OK) {
        MGPU_TRY(hand_to_writer(h, step, contents));
    } else {
        mgpu_writer_note_failure(&h->writer, step, MGPU_ERROR_IO);
        h->submitted_at = mgpu_seconds();
    }
    mgpu_write_queue_wait(&h->writer.queue);
    if (h->writer.unwritten_best) /* which is tried again, and needs its ranks' files */
        return MGPU_OK;
    const bool is_safe = mgpu_writer_counts_of(&h->writer).failures == 0;
    if (mgpu_folder_sweep(&h->lock, is_safe ? rank_folder : "") != MGPU_OK && is_safe)
        mgpu_log(logger_of(h->trainer), MGPU_LOG_WARNING, "%s", mgpu_last_error());
    return MGPU_OK;
}

static mgpu_status find_path(const checkpoint_hook *h, int64_t step, mgpu_path *path) {
    MGPU_TRY(mgpu_lock_check(&h->lock));
    return mgpu_folder_path(mgpu_directory_location(&h->lock.folder).text, step, path);
}

static mgpu_status submit_with_rank_files(checkpoint_hook *h, int64_t step,
                                          mgpu_tensors *contents) {
    mgpu_path path = {""}, rank_folder = {""};
    mgpu_status written = together(h, h->writes ? find_path(h, step, &path) : MGPU_OK);
    if (written == MGPU_OK)
        written = mgpu_rank_files_write(h->trainer, path.text, contents, &rank_folder);
    if (written == MGPU_ERROR_COMM)
        return written;
    return h->writes ? commit(h, step, contents, written, rank_folder.text) : MGPU_OK;
}

/* No checkpoint may name a best that the folder lacks. Where a solver has moved on from it unsaved,
 * the best that is saved stands. */
static mgpu_status check_best(checkpoint_hook *h, int64_t step) {
    mgpu_validator *v = &h->trainer->validator;
    const int64_t best = v->state.best_step;
    struct {
        int64_t is_lost, step;
        double loss;
    } kept = {best >= 0 && best != step && best != h->kept_best, h->kept_best, h->kept_loss};
    MGPU_TRY(mgpu_comm_combine(h->comm, &kept, 1, sizeof kept, NULL));
    if (!kept.is_lost)
        return MGPU_OK;
    if (!keeps_arrays(h) || kept.step > best)
        kept.step = -1, kept.loss = NAN;
    if (h->writes)
        warn_of_lost_best(h->trainer, kept.step,
                          keeps_arrays(h) ? "mgpu_trainer_save_if_due did not save that step"
                                          : "it was not saved in this folder");
    mgpu_validator_set_best(v, kept.step, kept.loss);
    return MGPU_OK;
}

static mgpu_status submit(checkpoint_hook *h, int64_t step) {
    MGPU_TRY(check_best(h, step));
    mgpu_tensors contents = {0};
    mgpu_status status = mgpu_snapshot_take_together(h->trainer, h->comm, &contents);
    if (status == MGPU_OK && mgpu_has_rank_files(h->trainer))
        status = submit_with_rank_files(h, step, &contents);
    else if (status == MGPU_OK && h->writes)
        status = hand_to_writer(h, step, &contents);
    mgpu_tensors_free(&contents);
    return together(h, status);
}

static bool keeps_failing(checkpoint_hook *h) {
    const mgpu_writer_counts counts = mgpu_writer_counts_of(&h->writer);
    if (counts.failures == 0 || h->failing_since == 0)
        h->failing_since = counts.failures == 0 ? 0 : mgpu_seconds();
    const int64_t unsaved = counts.failed_step - mgpu_max(counts.saved_step, h->first_step);
    return counts.failures >= MAX_FAILURES &&
           (unsaved >= (counts.failed_step - h->first_step) / 10 ||
            mgpu_seconds() - h->failing_since >= max_outage_seconds);
}

/* Going on would only add steps that are lost at the end. */
static mgpu_status give_up_unless_saved(checkpoint_hook *h, int64_t step) {
    if (mgpu_writer_wait(&h->writer) == MGPU_OK)
        return MGPU_OK;
    char kept[64] = "no step is saved";
    const int64_t saved = mgpu_checkpoint_hook_saved_step(h->trainer);
    if (saved >= 0)
        snprintf(kept, sizeof kept, "the last one saved is of step %" PRId64, saved);
    return MGPU_FAIL(MGPU_ERROR_IO,
                     "stopped at step %" PRId64 ", as checkpoints keep failing: %s; %s. Mend "
                     "that, and start the run again",
                     step, mgpu_last_error(), kept);
}

static mgpu_status wait_until_saved(checkpoint_hook *h, int64_t step) {
    const mgpu_status status = wait_for_writer(h);
    if (h->writes)
        mgpu_writer_report(&h->writer, logger_of(h->trainer));
    if (status == MGPU_OK)
        return MGPU_OK;
    return MGPU_FAIL(status == MGPU_ERROR_NOT_FOUND ? MGPU_ERROR_IO : status,
                     "step %" PRId64 " is not saved: %s", step, mgpu_last_error());
}

static mgpu_status save_and_wait(void *user, const mgpu_progress *p, const mgpu_scores *scores) {
    (void)scores;
    checkpoint_hook *h = user;
    /* Between a caller's last step and its finish, the note or the weights may have changed. */
    if (!h->trainer->stepper.dataset || !is_submitted(h, p->step) ||
        mgpu_writer_wait(&h->writer) != MGPU_OK)
        MGPU_TRY(submit(h, p->step));
    return wait_until_saved(h, p->step);
}

/* ---- When ---- */

/* A run reads the state often anyway. Steps on the caller's arrays wait only for a hook, so there
 * it is due just often enough to keep the interval within a tenth. */
static double poll_interval(const checkpoint_hook *h) {
    const double every = h->options.every_seconds;
    if (!h->trainer->stepper.dataset)
        return every / 10;
    return every > 0 ? fmin(every, report_seconds) : report_seconds;
}

/* A solver with kept arrays may take several steps between its calls. */
static bool is_due_by_steps(const checkpoint_hook *h, int64_t step) {
    const int64_t every = h->options.every_steps;
    return every > 0 &&
           (keeps_arrays(h) ? step / every > h->polled_step / every : step % every == 0);
}

/* What rank 0 tells the others. */
typedef struct decision {
    bool saves, is_last_try;
    int64_t next_poll;
} decision;

static decision decide(checkpoint_hook *h, int64_t step, int64_t tick) {
    const double every = h->options.every_seconds;
    mgpu_writer_report(&h->writer, logger_of(h->trainer));
    const bool is_time = every > 0 && mgpu_seconds() - h->submitted_at >= every;
    /* A validation has made the step the best, or has come after its checkpoint. */
    const bool has_news =
        h->trainer->validator.state.best_step == step || h->submitted_step == step;
    /* A solver's arrays may change without a step. */
    const bool due = is_submitted(h, step) ? is_time && keeps_arrays(h)
                                           : is_time || has_news || is_due_by_steps(h, step);
    decision d = {.is_last_try = keeps_failing(h), .next_poll = tick + 1};
    d.saves = d.is_last_try || due;
    if (h->comm)
        d.next_poll = every > 0 ? mgpu_next_poll(&h->pace, tick, poll_interval(h)) : INT64_MAX;
    return d;
}

/* A hook is due at the multiples of its interval, of which the first is the interval itself. */
static void schedule_hook(checkpoint_hook *h, int64_t step) {
    const int64_t every = h->options.every_steps;
    h->trainer->hooks.list[h->periodic_hook].when.every_steps =
        mgpu_min(h->next_poll, every > 0 ? mgpu_size_add(step - step % every, every) : INT64_MAX);
}

static mgpu_status take_poll(checkpoint_hook *h, int64_t step, int64_t tick) {
    if (keeps_arrays(h)) /* now, or else the clock would decide which later losses are the best */
        MGPU_TRY(check_best(h, step));
    decision d = h->writes ? decide(h, step, tick) : (decision){0};
    MGPU_TRY(mgpu_comm_combine(h->comm, &d, 1, sizeof d, NULL));
    h->next_poll = d.next_poll;
    if (d.saves && keeps_arrays(h)) /* the arrays must not go with the weights of an earlier step */
        MGPU_TRY(mgpu_user_steps_catch_up(h->trainer));
    h->polled_step = step;
    if (d.saves)
        MGPU_TRY(submit(h, step));
    return d.is_last_try ? together(h, h->writes ? give_up_unless_saved(h, step) : MGPU_OK)
                         : MGPU_OK;
}

static void schedule_first_poll(checkpoint_hook *h, int64_t step) {
    h->next_poll = h->options.every_seconds > 0 ? step + 1 : INT64_MAX;
    schedule_hook(h, step);
}

static mgpu_status save_if_due(void *user, const mgpu_progress *p, const mgpu_scores *scores) {
    (void)scores;
    checkpoint_hook *h = user;
    if (!h->comm)
        return take_poll(h, p->step, p->step);
    /* A load may have moved the run's start. */
    if (p->step == p->first_step && h->trainer->validator.state.step != p->step) {
        schedule_first_poll(h, p->step);
        return MGPU_OK;
    }
    const mgpu_status status = take_poll(h, p->step, p->step);
    schedule_hook(h, p->step);
    return status;
}

static void silence_hook(checkpoint_hook *h) {
    mgpu_hook_options *when = &h->trainer->hooks.list[h->periodic_hook].when;
    when->every_steps = 0;
    when->every_seconds = 0;
}

/* The periodic hook of a trainer with kept arrays, until the first call for a checkpoint. */
static mgpu_status warn_of_no_call(void *user, const mgpu_progress *p, const mgpu_scores *scores) {
    (void)scores;
    checkpoint_hook *h = user;
    const mgpu_checkpoint_options *o = &h->options;
    if ((o->every_steps == 0 || (p->step - h->first_step) / o->every_steps < 2) &&
        (o->every_seconds == 0 || mgpu_seconds() - h->submitted_at < o->every_seconds))
        return MGPU_OK;
    silence_hook(h);
    if (h->writes)
        mgpu_log(logger_of(h->trainer), MGPU_LOG_WARNING,
                 "a checkpoint is overdue at step %" PRId64 ": a trainer that keeps arrays saves "
                 "only in mgpu_trainer_save_if_due, so call that once a time step",
                 p->step);
    return MGPU_OK;
}

mgpu_status mgpu_trainer_save_if_due(mgpu_trainer *trainer) {
    MGPU_TRY(mgpu_user_call_check(trainer));
    checkpoint_hook *h = trainer->checkpoint_hook;
    if (!h || !keeps_arrays(h))
        return MGPU_OK;
    MGPU_TRY(mgpu_accumulator_check_empty(&trainer->accumulator));
    silence_hook(h);
    const int64_t step = trainer->progress.step;
    return ++h->calls >= h->next_poll || is_due_by_steps(h, step) ? take_poll(h, step, h->calls)
                                                                  : MGPU_OK;
}

/* ---- Attaching and releasing ---- */

static void release(void *user) {
    checkpoint_hook *h = user;
    if (h->writes)
        mgpu_writer_stop(&h->writer);
    mgpu_lock_release(&h->lock);
    free(h);
}

static mgpu_status save_unsaved_steps(checkpoint_hook *h) {
    mgpu_trainer *t = h->trainer;
    h->comm = NULL; /* the other ranks may be gone */
    MGPU_TRY(mgpu_stepper_read_state(&t->stepper, &t->host_state));
    if (t->host_state.step > mgpu_max(h->submitted_step, 0))
        MGPU_TRY(submit(h, t->host_state.step));
    return mgpu_writer_wait(&h->writer);
}

/* A caller that takes its own steps may destroy the trainer without having finished. Its own
 * arrays may be gone by then, and other ranks cannot be asked for their replay buffers. */
static void save_and_release(void *user) {
    checkpoint_hook *h = user;
    const bool can_save = h->writes && !keeps_arrays(h) && !mgpu_has_rank_files(h->trainer);
    if (can_save && h->trainer->phase == MGPU_BETWEEN_USER_CALLS &&
        save_unsaved_steps(h) != MGPU_OK)
        mgpu_log(logger_of(h->trainer), MGPU_LOG_WARNING, "the last steps are not saved: %s",
                 mgpu_last_error());
    release(h);
}

/* Two, since a hook is called once a step, and a stop may come just after that. */
static mgpu_status add_hooks(checkpoint_hook *h) {
    mgpu_hook_options periodic, last;
    mgpu_hook_options_init(&periodic, sizeof periodic);
    last = periodic;
    last.release = save_and_release;
    periodic.at_end = periodic.at_stop = false;
    periodic.every_steps = h->options.every_steps;
    const bool meets = h->comm && !keeps_arrays(h);
    periodic.every_seconds = meets ? 0 : poll_interval(h);
    periodic.at_start = meets;
    const int before = h->periodic_hook = h->trainer->hooks.count;
    mgpu_status status = mgpu_trainer_add_hook(
        h->trainer, keeps_arrays(h) ? warn_of_no_call : save_if_due, h, &periodic);
    if (status == MGPU_OK)
        status = mgpu_trainer_add_hook(h->trainer, save_and_wait, h, &last);
    mgpu_hooks *hooks = &h->trainer->hooks;
    if (status != MGPU_OK) {
        hooks->count = before;
        return status;
    }
    hooks->list[before].saves = hooks->list[before + 1].saves = true;
    if (meets)
        schedule_first_poll(h, h->trainer->progress.step);
    return MGPU_OK;
}

/* A run may end before its first checkpoint is due. */
static mgpu_status require_room(const mgpu_trainer *trainer, const mgpu_lock *lock) {
    const int64_t bytes = trainer->sizes.parameters + trainer->sizes.optimizer_slots +
                          mgpu_kept_bytes(&trainer->kept);
    if (mgpu_lock_check_room(lock, bytes) == MGPU_OK)
        return MGPU_OK;
    return MGPU_FAIL(MGPU_ERROR_IO,
                     "no checkpoint could be saved: %s; make room, or use another folder",
                     mgpu_last_error());
}

/* No checkpoint may name a best that cannot be read. The newest has just been. */
static int64_t find_kept_best(mgpu_trainer *t, const mgpu_lock *lock, int64_t saved_step) {
    const int64_t step = t->validator.state.best_step;
    if (step < 0 || step == saved_step)
        return step;
    mgpu_newest best;
    const mgpu_status status =
        mgpu_folder_read_step(mgpu_directory_location(&lock->folder).text, step, &best);
    if (status == MGPU_OK)
        mgpu_tensors_free(&best.contents);
    if (status != MGPU_ERROR_NOT_FOUND && status != MGPU_ERROR_DATA) /* it may be well */
        return step;
    warn_of_lost_best(t, -1, mgpu_last_error());
    mgpu_validator_set_best(&t->validator, -1, NAN);
    return -1;
}

mgpu_status mgpu_checkpoint_hook_attach(mgpu_trainer *trainer, mgpu_lock *lock, int64_t saved_step,
                                        const mgpu_checkpoint_options *options) {
    MGPU_TRY(mgpu_folder_tidy(lock, saved_step));
    MGPU_TRY(require_room(trainer, lock));
    checkpoint_hook *h = malloc(sizeof *h);
    if (!h)
        return MGPU_OUT_OF_MEMORY("the checkpoint hooks");
    *h = (checkpoint_hook){.trainer = trainer,
                           .options = *options,
                           .comm = trainer->stepper.dataset ? NULL : trainer->stepper.comm,
                           .writes = true,
                           .polled_step = trainer->progress.step,
                           .submitted_step = saved_step,
                           .submitted_changes = trainer->validator.changes,
                           .kept_best = find_kept_best(trainer, lock, saved_step),
                           .submitted_at = mgpu_seconds(),
                           .found_step = saved_step,
                           .first_step = trainer->progress.step};
    h->kept_loss = trainer->validator.state.best_loss;
    mgpu_status status = mgpu_writer_start(&h->writer, &h->lock, options->keep);
    if (status == MGPU_OK)
        status = add_hooks(h);
    if (status != MGPU_OK) {
        release(h);
        return status;
    }
    trainer->folder_step = saved_step;
    h->lock = *lock;
    lock->folder.open = false;
    trainer->checkpoint_hook = h;
    if (trainer->events)
        mgpu_event_writer_keep_within(&trainer->events->writer, &h->lock.folder);
    return MGPU_OK;
}

mgpu_status mgpu_checkpoint_hook_save_validation(mgpu_trainer *trainer) {
    checkpoint_hook *h = trainer->checkpoint_hook;
    if (!h)
        return MGPU_OK;
    if (keeps_arrays(h)) {
        h->next_poll = 0;
        return MGPU_OK;
    }
    if (trainer->calls_hooks) {
        trainer->hooks.list[h->periodic_hook].is_requested = true;
        return MGPU_OK;
    }
    MGPU_TRY(save_if_due(h, &trainer->progress, NULL));
    /* Outside a run, no later call need come that would report a failure. */
    return trainer->phase == MGPU_IDLE ? wait_until_saved(h, trainer->progress.step) : MGPU_OK;
}

mgpu_status mgpu_checkpoint_hook_join(mgpu_trainer *trainer,
                                      const mgpu_checkpoint_options *options) {
    checkpoint_hook *h = malloc(sizeof *h);
    if (!h)
        return MGPU_OUT_OF_MEMORY("the checkpoint hooks");
    *h = (checkpoint_hook){.trainer = trainer,
                           .options = *options,
                           .comm = trainer->stepper.comm,
                           .polled_step = trainer->progress.step,
                           .submitted_at = mgpu_seconds(),
                           .first_step = trainer->progress.step};
    const mgpu_status status = add_hooks(h);
    if (status == MGPU_OK)
        trainer->checkpoint_hook = h;
    else
        release(h);
    return status;
}

const mgpu_lock *mgpu_checkpoint_hook_lock(const mgpu_trainer *trainer) {
    const checkpoint_hook *h = trainer->checkpoint_hook;
    return h && h->writes ? &h->lock : NULL;
}

int64_t mgpu_checkpoint_hook_saved_step(const mgpu_trainer *trainer) {
    checkpoint_hook *h = trainer->checkpoint_hook;
    return h && h->writes ? mgpu_max(h->found_step, mgpu_writer_counts_of(&h->writer).saved_step)
                          : -1;
}
