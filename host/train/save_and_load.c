/* A trainer's checkpoint at a path of the caller's. */
#include "host/checkpoint/checkpoint.h"
#include "host/train/kept_by_ranks.h"
#include "host/train/rank_files.h"
#include "host/train/snapshot.h"
#include "host/train/trainer.h"

mgpu_status mgpu_trainer_save(mgpu_trainer *trainer, const char *path) {
    MGPU_REQUIRE_POINTER(trainer);
    MGPU_REQUIRE_POINTER(path);
    if (mgpu_has_rank_files(trainer))
        return mgpu_rank_files_save(trainer, path);
    MGPU_TRY(mgpu_make_folders_for(path));
    mgpu_write_queue_wait(mgpu_trainer_prior_writes(trainer));
    mgpu_tensors contents = {0};
    mgpu_status status = mgpu_snapshot_take(trainer, &contents);
    if (status == MGPU_OK)
        status = mgpu_checkpoint_write(NULL, path, &contents);
    mgpu_tensors_free(&contents);
    return status == MGPU_OK ? mgpu_model_check_saved(trainer->stepper.model, path) : status;
}

mgpu_status mgpu_trainer_load(mgpu_trainer *trainer, const char *path) {
    MGPU_REQUIRE_POINTER(trainer);
    MGPU_REQUIRE_POINTER(path);
    if (mgpu_has_rank_files(trainer))
        return mgpu_rank_files_load(trainer, path);
    mgpu_tensors contents;
    MGPU_TRY(mgpu_checkpoint_read(path, &contents));
    const mgpu_status status = mgpu_snapshot_restore(trainer, &contents, path);
    mgpu_tensors_free(&contents);
    return status;
}
