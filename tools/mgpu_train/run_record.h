/* run.json: what was run, with what, and how it ended. docs/command-line.md lists the keys. */
#ifndef MGPU_TOOLS_TRAIN_RUN_RECORD_H
#define MGPU_TOOLS_TRAIN_RUN_RECORD_H

#include "tools/mgpu_train/job.h"

/* What the job itself does not know. */
typedef struct run_record {
    job *job;
    const char *commit; /* NULL: unknown */
    char head[72];      /* git's: 40 digits for SHA-1, 64 for SHA-256 */
    double start_time;  /* Unix seconds */
    int64_t first_step; /* where this start of the run began */
    int64_t saved_step; /* of the newest checkpoint, when the record was written; -1: none */
} run_record;

/* Claims the job's folder, writes the record there as "running", and has the trainer keep it up to
 * date. `r` must outlive the trainer's runs. */
mgpu_status run_record_begin(run_record *r, job *j);

/* Records how the run ended, and returns that. Its message survives a failure to record it. */
mgpu_status run_record_end(run_record *r, mgpu_status outcome);

#endif
