/* A run's seed, name and folder, where the options leave them open. */
#ifndef MGPU_TOOLS_TRAIN_RUN_FOLDER_H
#define MGPU_TOOLS_TRAIN_RUN_FOLDER_H

#include "host/core/files.h"
#include "tools/mgpu_train/options.h"

/* Holds the texts that the options then point to. */
typedef struct run_folder {
    mgpu_path name, path;
} run_folder;

/* Sets the options `seed`, `run_name` and `model_dir`. Creates nothing. */
mgpu_status run_folder_choose(run_folder *folder, train_options *options);

#endif
