/* What Slurm tells a job, and which of the job's folders a start belongs in. Each run of the job
 * has its own, and finds it again when the job is requeued. docs/command-line.md has the rules. */
#ifndef MGPU_TOOLS_TRAIN_SLURM_H
#define MGPU_TOOLS_TRAIN_SLURM_H

#include "host/core/directory.h"
#include "host/core/sizes.h"
#include "host/core/text.h"
#include "tools/mgpu_train/options.h"

#define RUNS_FOLDER "runs"

/* NULL if it is unset or empty. */
static inline const char *slurm_variable(const char *name) {
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

/* It stays the same when the job is requeued. */
static inline const char *slurm_job(void) {
    return slurm_variable("SLURM_JOB_ID");
}

/* How often the job has been requeued. */
static inline long slurm_restarts(void) {
    return mgpu_max(mgpu_parse_integer(getenv("SLURM_RESTART_COUNT")), 0);
}

static inline bool slurm_is_requeued(void) {
    return slurm_restarts() > 0;
}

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
