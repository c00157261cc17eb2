/* Which of a Slurm job's folders a start belongs in. Each run of the job has its own, and finds it
 * again when the job is requeued. docs/command-line.md has the rules. */
#ifndef MGPU_TOOLS_TRAIN_SLURM_RUNS_H
#define MGPU_TOOLS_TRAIN_SLURM_RUNS_H

#include "host/core/directory.h"
#include "tools/mgpu_train/options.h"

#define RUNS_FOLDER "runs"

/* Zeroed, it holds nothing. */
typedef struct slurm_run {
    mgpu_path folder;
    json_t *command;        /* for the folder to store; NULL if it has that already */
    mgpu_directory claimed; /* open from this start's claim until it is confirmed */
    bool made_folder, made_parent;
} slurm_run;

/* `name` is that of the job's first run, and becomes that of this one. The folder is claimed at
 * once, so that a start beside this one takes another; a dry run claims nothing. The seed must not
 * have been drawn yet. */
mgpu_status slurm_run_choose(slurm_run *run, const train_options *options, int ranks,
                             mgpu_path *name);

/* Once the start can no longer be refused. */
mgpu_status slurm_run_confirm(slurm_run *run);

/* Removes all trace of a start that was not confirmed. */
void slurm_run_release(slurm_run *run);

#endif
