/* Beside a checkpoint of several ranks lies "<checkpoint>.ranks-<checksum>", with a file for each
 * rank. It is whole before the checkpoint that names it is written. Other contents get another
 * name, so writing a checkpoint again never touches what the old one needs. */
#ifndef MGPU_HOST_CHECKPOINT_RANK_FOLDERS_H
#define MGPU_HOST_CHECKPOINT_RANK_FOLDERS_H

#include "host/core/directory.h"

mgpu_status mgpu_rank_folder_path(const char *checkpoint, uint32_t checksum, mgpu_path *folder);
mgpu_status mgpu_rank_file_path(const char *folder, int rank, mgpu_path *file);

/* Whether it is the bare name of such a folder. */
bool mgpu_is_rank_folder_name(const char *name);

/* Removes rank folders that nothing needs: the others of the checkpoint that `current` belongs to,
 * and those of checkpoints that `is_chosen` picks and that are gone. `current` is a bare name or
 * "", and `is_chosen` may be NULL. It adds the files that it removes to `removed`. */
mgpu_status mgpu_rank_folders_sweep(const mgpu_directory *parent,
                                    bool (*is_chosen)(const char *checkpoint), const char *current,
                                    int64_t *removed);

#endif
