/* A run's seed, name and folder, where the options leave them open. */
#ifndef MGPU_TOOLS_TRAIN_RUN_FOLDER_H
#define MGPU_TOOLS_TRAIN_RUN_FOLDER_H

#include "tools/mgpu_train/slurm.h"
#include "tools/ranks/world.h"

/* Holds the texts that the options then point to. */
typedef struct run_folder {
    mgpu_path name, path;
    slurm_run in_job; /* to be confirmed, and released */
} run_folder;

/* Sets the options `seed`, `run_name` and `model_dir`. Only rank 0's choices count. */
mgpu_status run_folder_choose(run_folder *folder, train_options *options, const world *w);

#endif
