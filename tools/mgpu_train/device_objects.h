/* The objects of a job that take device memory: data sets, model, trainer and event log. */
#ifndef MGPU_TOOLS_TRAIN_DEVICE_OBJECTS_H
#define MGPU_TOOLS_TRAIN_DEVICE_OBJECTS_H

#include "tools/mgpu_train/job.h"

/* Collective. After a failure too, they must be destroyed. They may then be made again. */
mgpu_status objects_make(job *j);
void objects_destroy(job *j);

#endif
