/* What Slurm tells a job about itself. */
#ifndef MGPU_TOOLS_TRAIN_SLURM_H
#define MGPU_TOOLS_TRAIN_SLURM_H

#include "host/core/sizes.h"
#include "host/core/text.h"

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

#endif
