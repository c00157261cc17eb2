/* The part of a checkpoint that differs among ranks: their kept arrays, and the bounds of their own
 * rows. host/checkpoint/rank_folders.h says where it lies. Only rank 0's paths and contents count.
 */
#ifndef MGPU_HOST_TRAIN_RANK_FILES_H
#define MGPU_HOST_TRAIN_RANK_FILES_H

#include "host/checkpoint/folder.h"
#include "mgpu/trainer.h"

/* Collective. Fails on all ranks if `mine` is a failure on one, or they keep other kinds of things.
 */
mgpu_status mgpu_rank_files_agree(const mgpu_trainer *trainer, mgpu_status mine);

/* Collective. Each rank writes its file for the checkpoint that will be at `path`, and waits.
 * `contents` then name `folder`, their folder, which is a bare name. */
mgpu_status mgpu_rank_files_write(const mgpu_trainer *trainer, const char *path,
                                  mgpu_tensors *contents, mgpu_path *folder);

/* The rest are collective, and for a trainer that has such files. These two are mgpu_trainer_save
 * and mgpu_trainer_load. */
mgpu_status mgpu_rank_files_save(mgpu_trainer *trainer, const char *path);
mgpu_status mgpu_rank_files_load(mgpu_trainer *trainer, const char *path);

/* Resumes from the newest checkpoint whose files are all whole. `step` is -1 if the folder has no
 * checkpoint. */
mgpu_status mgpu_rank_files_resume(mgpu_trainer *trainer, const char *folder, int64_t *step);

#endif
