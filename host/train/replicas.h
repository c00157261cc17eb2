/* Ranks stay alike because they start alike and apply the same updates. A caller that writes
 * weights or statistics during a run can break that, and nothing else would show it. */
#ifndef MGPU_HOST_TRAIN_REPLICAS_H
#define MGPU_HOST_TRAIN_REPLICAS_H

#include "host/train/data_parallel.h"

/* Collective, at the end of a run. It compares the ranks' models only if one was written to. */
mgpu_status mgpu_replicas_check(const mgpu_data_parallel *parallel);

#endif
