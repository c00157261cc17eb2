#include "host/train/hooks/checkpoint_hook.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#include "host/checkpoint/writer.h"
#include "host/comm/agree.h"
#include "host/comm/totals.h"
#include "host/core/clock.h"
#include "host/core/options.h"
#include "host/core/sizes.h"
#include "host/train/snapshot.h"
#include "host/train/trainer.h"

/* How soon a failure of the writer should be reported. */
static const double report_seconds = 1;

/* A run gives up after so many failed writes in a row, once they span a tenth of its steps or so
 * many seconds. A long run with frequent checkpoints thus outlasts a short outage. */
enum { MAX_FAILURES = 3 };
static const double max_outage_seconds = 600;

static const mgpu_checkpoint_options defaults = {
    .size = sizeof defaults, .every_seconds = 600, .keep = 5};

typedef struct mgpu_checkpoint_hook {
    mgpu_trainer *trainer;
    mgpu_checkpoint_options options;
    mgpu_lock lock;
    mgpu_writer writer;
    int periodic_hook;
    int64_t submitted_step;
    int64_t submitted_changes; /* the validator's count by then */
    int64_t kept_best;         /* the best step that the folder has, or is about to; -1: none */
    double submitted_at;
    int64_t found_step;   /* the folder's newest when it was attached; -1: none */
    int64_t first_step;   /* the trainer's then */
    double failing_since; /* 0 while writes succeed */
} checkpoint_hook;

void mgpu_checkpoint_options_init(mgpu_checkpoint_options *options, size_t size) {
    mgpu_options_init(options, size, &defaults);
}

static const mgpu_logger *logger_of(const mgpu_trainer *trainer) {
    return &trainer->stepper.device->logger;
}

static void forget_best(mgpu_trainer *t, const char *reason) {
    mgpu_log(logger_of(t), MGPU_LOG_WARNING,
             "the best checkpoint, of step %" PRId64
             ", is lost: %s; the best of the steps from here "
             "on takes its place",
             t->validator.state.best_step, reason);
    mgpu_validator_forget_best(&t->validator);
}

static bool is_submitted(const checkpoint_hook *h, int64_t step) {
    return h->submitted_step == step && h->submitted_changes == h->trainer->validator.changes;
}

static mgpu_status submit(checkpoint_hook *h, int64_t step) {
    const mgpu_validator *v = &h->trainer->validator;
    if (v->state.best_step >= 0 && v->state.best_step != step && v->state.best_step != h->kept_best)
        forget_best(h->trainer, "it was not saved in this folder");
    mgpu_tensors contents = {0};
    mgpu_status status = mgpu_snapshot_take(h->trainer, &contents);
    if (status == MGPU_OK)
        status = mgpu_writer_submit(&h->writer, step, v->state.best_step, &contents,
                                    mgpu_trainer_prior_writes(h->trainer));
    if (status == MGPU_OK) {
        h->submitted_step = h->trainer->folder_step = step;
        h->submitted_changes = v->changes;
        h->kept_best = v->state.best_step;
        h->submitted_at = mgpu_seconds();
    }
    mgpu_tensors_free(&contents);
    return status;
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
static mgpu_status save_or_give_up(checkpoint_hook *h, int64_t step) {
    MGPU_TRY(submit(h, step));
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

static mgpu_status save_if_due(void *user, const mgpu_progress *p, const mgpu_scores *scores) {
    (void)scores;
    checkpoint_hook *h = user;
    const mgpu_checkpoint_options *o = &h->options;
    mgpu_writer_report(&h->writer, logger_of(h->trainer));
    if (keeps_failing(h))
        return save_or_give_up(h, p->step);
    const bool due = h->trainer->validator.state.best_step == p->step ||
                     (o->every_steps > 0 && p->step % o->every_steps == 0) ||
                     (o->every_seconds > 0 && mgpu_seconds() - h->submitted_at >= o->every_seconds);
    return due && !is_submitted(h, p->step) ? submit(h, p->step) : MGPU_OK;
}

static mgpu_status save_and_wait(void *user, const mgpu_progress *p, const mgpu_scores *scores) {
    (void)scores;
    checkpoint_hook *h = user;
    mgpu_status status = MGPU_OK;
    /* Between a caller's last step and its finish, the note or the weights may have changed. */
    if (!h->trainer->stepper.dataset || !is_submitted(h, p->step) ||
        mgpu_writer_wait(&h->writer) != MGPU_OK) {
        MGPU_TRY(submit(h, p->step));
        status = mgpu_writer_wait(&h->writer);
    }
    mgpu_writer_report(&h->writer, logger_of(h->trainer));
    if (status == MGPU_OK)
        return MGPU_OK;
    return MGPU_FAIL(status == MGPU_ERROR_NOT_FOUND ? MGPU_ERROR_IO : status,
                     "step %" PRId64 " is not saved: %s", p->step, mgpu_last_error());
}

static void release(void *user) {
    checkpoint_hook *h = user;
    mgpu_writer_stop(&h->writer);
    mgpu_lock_release(&h->lock);
    free(h);
}

static mgpu_status save_unsaved_steps(checkpoint_hook *h) {
    mgpu_trainer *t = h->trainer;
    MGPU_TRY(mgpu_stepper_read_state(&t->stepper, &t->host_state));
    if (t->host_state.step > mgpu_max(h->submitted_step, 0))
        MGPU_TRY(submit(h, t->host_state.step));
    return mgpu_writer_wait(&h->writer);
}

/* A caller that takes its own steps may destroy the trainer without having finished. */
static void save_and_release(void *user) {
    checkpoint_hook *h = user;
    if (h->trainer->phase == MGPU_BETWEEN_USER_CALLS && save_unsaved_steps(h) != MGPU_OK)
        mgpu_log(logger_of(h->trainer), MGPU_LOG_WARNING, "the last steps are not saved: %s",
                 mgpu_last_error());
    release(h);
}

/* A run reads the state often anyway. Steps on the caller's arrays wait only for a hook, so there
 * it is due just often enough to keep the interval within a tenth. */
static double poll_interval(const checkpoint_hook *h) {
    const double every = h->options.every_seconds;
    if (!h->trainer->stepper.dataset)
        return every / 10;
    return every > 0 ? fmin(every, report_seconds) : report_seconds;
}

/* Two, since a hook is called once a step, and a stop may come just after that. */
static mgpu_status add_hooks(checkpoint_hook *h) {
    mgpu_hook_options periodic, last;
    mgpu_hook_options_init(&periodic, sizeof periodic);
    last = periodic;
    last.release = save_and_release;
    periodic.at_end = periodic.at_stop = false;
    periodic.every_steps = h->options.every_steps;
    periodic.every_seconds = poll_interval(h);
    const int before = h->periodic_hook = h->trainer->hooks.count;
    mgpu_status status = mgpu_trainer_add_hook(h->trainer, save_if_due, h, &periodic);
    if (status == MGPU_OK)
        status = mgpu_trainer_add_hook(h->trainer, save_and_wait, h, &last);
    if (status != MGPU_OK)
        h->trainer->hooks.count = before;
    return status;
}

/* A run may end before its first checkpoint is due. */
static mgpu_status require_room(const mgpu_trainer *trainer, const mgpu_lock *lock) {
    const int64_t bytes = trainer->sizes.parameters + trainer->sizes.optimizer_slots;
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
    else if (status == MGPU_ERROR_NOT_FOUND || status == MGPU_ERROR_DATA) /* else it may be well */
        forget_best(t, mgpu_last_error());
    return t->validator.state.best_step;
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
                           .submitted_step = saved_step,
                           .submitted_changes = trainer->validator.changes,
                           .kept_best = find_kept_best(trainer, lock, saved_step),
                           .submitted_at = mgpu_seconds(),
                           .found_step = saved_step,
                           .first_step = trainer->progress.step};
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

mgpu_status mgpu_checkpoint_hook_save_best(mgpu_trainer *trainer) {
    checkpoint_hook *h = trainer->checkpoint_hook;
    if (!h)
        return MGPU_OK;
    if (!trainer->calls_hooks)
        return save_if_due(h, &trainer->progress, NULL);
    trainer->hooks.list[h->periodic_hook].is_requested = true;
    return MGPU_OK;
}

const mgpu_lock *mgpu_checkpoint_hook_lock(const mgpu_trainer *trainer) {
    return trainer->checkpoint_hook ? &trainer->checkpoint_hook->lock : NULL;
}

int64_t mgpu_checkpoint_hook_saved_step(const mgpu_trainer *trainer) {
    checkpoint_hook *h = trainer->checkpoint_hook;
    return h ? mgpu_max(h->found_step, mgpu_writer_counts_of(&h->writer).saved_step) : -1;
}

static mgpu_status carry_on_from_tensorflow(mgpu_trainer *trainer, const char *folder) {
    mgpu_tf_run run;
    mgpu_status status = mgpu_tf_run_read(folder, (mgpu_layer_hints){0}, &run);
    if (run.found)
        status = mgpu_snapshot_carry_on(trainer, &run);
    mgpu_tf_run_free(&run);
    return status;
}

static mgpu_status resume(mgpu_trainer *trainer, const char *folder, int64_t *step) {
    mgpu_newest newest;
    MGPU_TRY(mgpu_folder_read_newest(folder, logger_of(trainer), &newest));
    *step = newest.step;
    if (newest.step < 0)
        return carry_on_from_tensorflow(trainer, folder);
    const mgpu_status status = mgpu_snapshot_restore(trainer, &newest.contents, newest.path.text);
    mgpu_tensors_free(&newest.contents);
    if (status == MGPU_OK)
        mgpu_log(logger_of(trainer), MGPU_LOG_INFO, "resuming from %s", newest.path.text);
    return status;
}

static mgpu_status use_folder(mgpu_trainer *trainer, const char *folder,
                              const mgpu_checkpoint_options *options) {
    mgpu_checkpoint_options o = defaults;
    MGPU_TRY(mgpu_options_read(&o, options, "mgpu_checkpoint_options"));
    MGPU_REQUIRE(o.every_steps >= 0 && o.every_seconds >= 0 && o.keep >= 0,
                 "every_steps (%" PRId64 "), every_seconds (%g) and keep (%" PRId64
                 ") must not be negative",
                 o.every_steps, o.every_seconds, o.keep);
    MGPU_REQUIRE(
        !mgpu_trainer_is_busy(trainer) && trainer->hooks.count + 2 <= MGPU_MAX_HOOKS,
        "a model folder needs two of the trainer's %d hooks, and cannot be given during a run",
        MGPU_MAX_HOOKS);
    MGPU_TRY(mgpu_make_folders(folder));
    mgpu_lock lock = {0};
    MGPU_TRY(mgpu_lock_take(&lock, folder, logger_of(trainer)));
    int64_t step;
    mgpu_status status = resume(trainer, folder, &step);
    if (status == MGPU_OK)
        status = mgpu_checkpoint_hook_attach(trainer, &lock, step, &o);
    mgpu_lock_release(&lock);
    return status;
}

mgpu_status mgpu_trainer_use_folder(mgpu_trainer *trainer, const char *folder,
                                    const mgpu_checkpoint_options *options) {
    MGPU_REQUIRE_POINTER(trainer);
    MGPU_REQUIRE_POINTER(folder);
    mgpu_comm *comm = trainer->stepper.comm;
    const bool writes = mgpu_comm_rank(comm) == 0;
    MGPU_TRY(
        mgpu_comm_agree(comm, writes ? use_folder(trainer, folder, options) : MGPU_OK, NULL, 0));
    if (!comm)
        return MGPU_OK;
    MGPU_TRY(mgpu_trainer_sync_start(trainer, 0));
    return mgpu_comm_broadcast_text(comm, &trainer->note);
}
