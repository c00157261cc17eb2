/* The run's event log. */
#ifndef MGPU_TOOLS_TRAIN_EVENT_LOG_H
#define MGPU_TOOLS_TRAIN_EVENT_LOG_H

#include "tools/mgpu_train/job.h"

/* Makes j->events and adds its hooks, unless summaries and traces are both off. No file is written
 * until the run starts. */
mgpu_status event_log_attach(job *j);

#endif
