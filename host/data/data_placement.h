/* Where a data set's rows live: on the device while there is room, and else with the host, from
 * where they are streamed. */
#ifndef MGPU_HOST_DATA_DATA_PLACEMENT_H
#define MGPU_HOST_DATA_DATA_PLACEMENT_H

#include "host/core/mapping.h"
#include "host/data/dataset.h"

/* Points the data set's matrices at what the device or its stream loader is to read. The data set
 * must not move afterwards. After a failure too, it must be released. */
mgpu_status mgpu_data_placement_init(mgpu_dataset *dataset, const mgpu_dataset_options *options);
void mgpu_data_placement_release(mgpu_dataset *dataset);

/* While it is pinned, a data set stays where it is. `change` is 1 or -1. */
void mgpu_data_placement_pin(const mgpu_dataset *dataset, int change);

/* Says that the arrays lie in these files, or NULL, and checks that they have not changed. */
mgpu_status mgpu_data_placement_watch(mgpu_dataset *dataset, const mgpu_mapping *inputs,
                                      const mgpu_mapping *targets);

/* That the rows which have been read so far can be trusted. */
mgpu_status mgpu_data_placement_check(const mgpu_dataset *dataset);

/* The rows that are streamed at once, or would be. At least 1. */
int64_t mgpu_data_placement_window_rows(const mgpu_dataset *dataset);

#endif
