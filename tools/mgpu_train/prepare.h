#ifndef MGPU_TOOLS_TRAIN_PREPARE_H
#define MGPU_TOOLS_TRAIN_PREPARE_H

#include "tools/mgpu_train/job.h"

/* Checks all the input, and builds all the objects as they are where the run starts; for a dry run,
 * with no memory behind them. A refusal leaves no file changed. Collective. */
mgpu_status job_prepare(job *j);

void job_destroy(job *j);

#endif
