/* A training set and a test set, in host memory and checked against each other. A large plain
 * file of bytes is mapped, not read. */
#ifndef MGPU_HOST_DATA_LOAD_H
#define MGPU_HOST_DATA_LOAD_H

#include "host/core/log.h"
#include "host/data/locate.h"
#include "host/formats/array.h"
#include "mgpu/dataset.h"

typedef enum mgpu_task {
    MGPU_TASK_CLASSIFY,
    MGPU_TASK_REGRESS,
    MGPU_TASK_FROM_TARGETS /* regress if they are floating-point */
} mgpu_task;

typedef struct mgpu_data_request {
    mgpu_data_source source;
    mgpu_task task;
    uint64_t seed; /* picks the tenth of the rows that is held out when there is no test set */
    mgpu_logger logger;
} mgpu_data_request;

/* The first dimension counts rows. Inputs are U8 or finite F32. Targets are labels in range, U8 or
 * I32, or else finite F32 values. */
typedef struct mgpu_split {
    mgpu_array inputs, targets;
} mgpu_split;

typedef struct mgpu_data {
    mgpu_split train, test; /* each has at least one row */
    mgpu_task task;
    int64_t features, outputs;
} mgpu_data;

/* On failure `data` is left zeroed. */
mgpu_status mgpu_data_load(const mgpu_data_request *request, mgpu_data *data);
void mgpu_data_free(mgpu_data *data);

/* One of those arrays as [rows, everything else]. */
mgpu_matrix mgpu_data_matrix(const mgpu_array *array);

/* mgpu_dataset_create, for a data set that fails from then on if a mapped file changes. After a
 * failure too, destroy what `dataset` holds. */
mgpu_status mgpu_split_dataset(const mgpu_split *split, mgpu_device *device,
                               const mgpu_dataset_options *options, mgpu_dataset **dataset);

#endif
