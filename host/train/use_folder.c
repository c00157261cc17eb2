/* Giving a trainer a model folder: locking it, resuming from it, and attaching the hooks. */
#include <inttypes.h>

#include "host/comm/agree.h"
#include "host/comm/totals.h"
#include "host/core/options.h"
#include "host/train/hooks/checkpoint_hook.h"
#include "host/train/kept_by_ranks.h"
#include "host/train/rank_files.h"
#include "host/train/snapshot.h"
#include "host/train/trainer.h"

static const mgpu_checkpoint_options defaults = {
    .size = sizeof defaults, .every_seconds = 600, .keep = 5};

void mgpu_checkpoint_options_init(mgpu_checkpoint_options *options, size_t size) {
    mgpu_options_init(options, size, &defaults);
}

static mgpu_status check_hooks(const mgpu_trainer *trainer) {
    MGPU_REQUIRE(
        !mgpu_trainer_is_busy(trainer) && trainer->hooks.count + 2 <= MGPU_MAX_HOOKS,
        "a model folder needs two of the trainer's %d hooks, and cannot be given during a run",
        MGPU_MAX_HOOKS);
    return MGPU_OK;
}

static mgpu_status open_folder(const mgpu_trainer *trainer, const char *folder,
                               const mgpu_checkpoint_options *given, mgpu_checkpoint_options *o,
                               mgpu_lock *lock) {
    MGPU_TRY(mgpu_options_read(o, given, "mgpu_checkpoint_options"));
    MGPU_REQUIRE(o->every_steps >= 0 && o->every_seconds >= 0 && o->keep >= 0,
                 "every_steps (%" PRId64 "), every_seconds (%g) and keep (%" PRId64
                 ") must not be negative",
                 o->every_steps, o->every_seconds, o->keep);
    MGPU_TRY(check_hooks(trainer));
    MGPU_TRY(mgpu_make_folders(folder));
    return mgpu_lock_take(lock, folder, &trainer->stepper.device->logger);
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
    const mgpu_logger *logger = &trainer->stepper.device->logger;
    mgpu_newest newest;
    MGPU_TRY(mgpu_folder_read_newest(folder, logger, &newest));
    *step = newest.step;
    if (newest.step < 0)
        return carry_on_from_tensorflow(trainer, folder);
    const mgpu_status status = mgpu_snapshot_restore(trainer, &newest.contents, newest.path.text);
    mgpu_tensors_free(&newest.contents);
    if (status == MGPU_OK)
        mgpu_log(logger, MGPU_LOG_INFO, "resuming from %s", newest.path.text);
    return status;
}

static mgpu_status use_folder(mgpu_trainer *trainer, const char *folder,
                              const mgpu_checkpoint_options *options, mgpu_lock *lock) {
    mgpu_comm *comm = trainer->stepper.comm;
    const bool writes = mgpu_comm_rank(comm) == 0, joins = !writes && !trainer->stepper.dataset;
    mgpu_checkpoint_options o = defaults;
    MGPU_TRY(mgpu_rank_files_agree(trainer, writes ? open_folder(trainer, folder, options, &o, lock)
                                            : joins ? check_hooks(trainer)
                                                    : MGPU_OK));
    int64_t step = -1;
    if (mgpu_has_rank_files(trainer))
        MGPU_TRY(mgpu_rank_files_resume(trainer, folder, &step));
    mgpu_status status = writes && step < 0 ? resume(trainer, folder, &step) : MGPU_OK;
    if (writes && status == MGPU_OK)
        status = mgpu_checkpoint_hook_attach(trainer, lock, step, &o);
    MGPU_TRY(mgpu_comm_agree(comm, status, NULL, 0));
    if (!comm)
        return MGPU_OK;
    MGPU_TRY(mgpu_trainer_sync_start(trainer, 0));
    MGPU_TRY(mgpu_comm_combine(comm, &o, 1, sizeof o, NULL));
    MGPU_TRY(
        mgpu_comm_agree(comm, joins ? mgpu_checkpoint_hook_join(trainer, &o) : MGPU_OK, NULL, 0));
    return mgpu_comm_broadcast_text(comm, &trainer->note);
}

mgpu_status mgpu_trainer_use_folder(mgpu_trainer *trainer, const char *folder,
                                    const mgpu_checkpoint_options *options) {
    MGPU_REQUIRE_POINTER(trainer);
    MGPU_REQUIRE_POINTER(folder);
    mgpu_lock lock = {0};
    const mgpu_status status = use_folder(trainer, folder, options, &lock);
    mgpu_lock_release(&lock);
    return status;
}
