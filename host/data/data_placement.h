/* Where a data set's rows live: on the device while there is room, and else with the host, from
 * where they are streamed. */
#ifndef MGPU_HOST_DATA_DATA_PLACEMENT_H
#define MGPU_HOST_DATA_DATA_PLACEMENT_H

#include "host/core/mapping.h"
#include "host/data/dataset.h"

/* Points the data set's matrices at what the device or its conveyor is to read. The data set must
 * not move afterwards. After a failure too, it must be released. */
mgpu_status mgpu_residence_settle(mgpu_dataset *dataset, const mgpu_dataset_options *options);
void mgpu_residence_release(mgpu_dataset *dataset);

/* While it is pinned, a data set stays where it is. `change` is 1 or -1. */
void mgpu_residence_pin(const mgpu_dataset *dataset, int change);

/* Says that the arrays lie in these files, or NULL, and checks that they have not changed. */
mgpu_status mgpu_residence_watch(mgpu_dataset *dataset, const mgpu_mapping *inputs,
                                 const mgpu_mapping *targets);

/* That the rows which have been read so far can be trusted. */
mgpu_status mgpu_residence_check(const mgpu_dataset *dataset);

/* The rows that are streamed at once, or would be. At least 1. */
int64_t mgpu_residence_window_rows(const mgpu_dataset *dataset);

#endif
