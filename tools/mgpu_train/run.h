#ifndef MGPU_TOOLS_TRAIN_RUN_H
#define MGPU_TOOLS_TRAIN_RUN_H

#include "tools/mgpu_train/job.h"

/* Claims the model folder, trains a prepared job, and records how it ended. Collective. */
mgpu_status run_job(job *j, bool *stopped);

#endif
