/* The checkpoints in a model folder. Whatever changes the folder takes its lock, and so acts
 * on the folder that was locked, wherever that is by now. */
#ifndef MGPU_HOST_CHECKPOINT_FOLDER_H
#define MGPU_HOST_CHECKPOINT_FOLDER_H

#include "host/core/buffer.h"
#include "host/core/lock.h"
#include "host/formats/tensors.h"

#define MGPU_RUN_RECORD_NAME "run.json"

/* "<folder>/model.ckpt-<step>.safetensors" */
mgpu_status mgpu_folder_path(const char *folder, int64_t step, mgpu_path *path);

/* By the names alone. -1 if the folder has no checkpoint of ours, or is missing. */
mgpu_status mgpu_folder_newest_step(const char *folder, int64_t *step);

typedef struct mgpu_newest {
    int64_t step; /* -1 if the folder has no checkpoint of ours, or is missing */
    mgpu_path path;
    mgpu_tensors contents; /* the caller's to free */
} mgpu_newest;

/* As mgpu_folder_read_newest, among the checkpoints before that step. */
mgpu_status mgpu_folder_read_before(const char *folder, int64_t step, const mgpu_logger *logger,
                                    mgpu_newest *newest);

/* Reads the newest whole checkpoint, with a warning for each damaged one after it. Fails if all are
 * damaged, or on meeting one that is of a newer format or that the system will not read. A trainer
 * may be at work in the folder. Without a logger, a damaged one is not passed over, and fails. */
mgpu_status mgpu_folder_read_newest(const char *folder, const mgpu_logger *logger,
                                    mgpu_newest *newest);

/* Reads the checkpoint of that step. After a failure there is nothing to free. */
mgpu_status mgpu_folder_read_step(const char *folder, int64_t step, mgpu_newest *checkpoint);

/* Reads the checkpoint that stands for a folder: the best that the newest names, and else the
 * newest, which may not be damaged. `newest_step` is -1 unless the folder's run validates. */
mgpu_status mgpu_folder_read_best(const char *folder, mgpu_newest *best, int64_t *newest_step);

mgpu_status mgpu_folder_write(const mgpu_lock *lock, int64_t step, mgpu_tensors *contents);

/* Removes the ranks' files that no checkpoint needs. `current` is as for mgpu_rank_folders_sweep.
 */
mgpu_status mgpu_folder_sweep(const mgpu_lock *lock, const char *current);

/* For a run that resumes from `step`: removes the temporaries of killed runs, and renames the
 * checkpoints after that step, which are damaged, so that retention does not count them. */
mgpu_status mgpu_folder_tidy(const mgpu_lock *lock, int64_t step);

/* The checkpoints that a folder has, as its one writer knows them. The folder is listed only once,
 * as it may hold many other files. Set `keep`, and start the rest as zeros. */
typedef struct mgpu_retention {
    int64_t keep;      /* 0 keeps all */
    mgpu_buffer steps; /* of int64_t, oldest first; empty until the folder has been listed */
} mgpu_retention;

/* Once `step` has been written: removes those before it that are not among the `keep` newest,
 * except for `best_step`. One that cannot be removed is tried again the next time. */
mgpu_status mgpu_folder_retain(const mgpu_lock *lock, int64_t step, int64_t best_step,
                               mgpu_retention *retention);

/* Whether it is the name of an event file that mgpu wrote. */
bool mgpu_is_event_file(const char *name);

/* Whether a model folder has a use of its own for a file of that name. */
bool mgpu_folder_reserves(const char *name);

/* Removes the files that mgpu wrote, and adds their number to `removed`. */
mgpu_status mgpu_folder_clear(const mgpu_lock *lock, int64_t *removed);

/* The folder's run record, which is the caller's. NULL unless it has one that mgpu wrote. */
struct json_t *mgpu_folder_record(const char *folder);

#endif
