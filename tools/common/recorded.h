/* What a checkpoint, and the run.json beside it, say about the data that it was trained on. */
#ifndef MGPU_TOOLS_COMMON_RECORDED_H
#define MGPU_TOOLS_COMMON_RECORDED_H

#include "host/checkpoint/source.h"
#include "tools/common/flags.h"

/* Unless `data` is set, sets it to the run's or the default, and gives an unset `test_data` the
 * run's. Their texts point into `record`, which is the caller's to release. */
mgpu_status recorded_data(const mgpu_source *source, flag_value *data, flag_value *test_data,
                          json_t **record);

/* With it, the held-out rows are those that training did not see. */
uint64_t recorded_seed(const mgpu_source *source);

#endif
