/* A job's device memory, counted before any of it is taken. */
#ifndef MGPU_TOOLS_TRAIN_FOOTPRINT_H
#define MGPU_TOOLS_TRAIN_FOOTPRINT_H

#include "tools/mgpu_train/job.h"

/* Sets the job's `footprint`, and its `streaming` to the least that brings that under the cap. If
 * nothing does, they are the nearest. Collective. */
mgpu_status footprint_plan(job *j);

/* Refuses a job that is over the cap, with both numbers. */
mgpu_status footprint_check(const job *j);

/* The memory that the job's objects hold, by collection. */
mgpu_status footprint_print(const job *j);

#endif
