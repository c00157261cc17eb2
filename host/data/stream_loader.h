/* A conveyor streams a data set from host memory: it keeps one window of an epoch's order on the
 * device, always at the same address, while the host gathers the next. */
#ifndef MGPU_HOST_DATA_STREAM_LOADER_H
#define MGPU_HOST_DATA_STREAM_LOADER_H

#include "host/data/dataset.h"

/* The places from `first` of an order. Of each batch, only those within [begin, end) are moved. */
typedef struct mgpu_window {
    int64_t first, rows;
    int64_t batch_size, begin, end;
    bool shuffled;
    uint64_t key; /* of the order, if it is shuffled */
} mgpu_window;

/* The rows that any window should have, and a conveyor's, for batches of this size. */
int64_t mgpu_window_rows(const mgpu_dataset *dataset, int64_t batch_size, int64_t bytes_a_row);
int64_t mgpu_conveyor_rows_for(const mgpu_dataset *dataset, int64_t batch_size);

/* What a conveyor for windows of that many rows counts for against the device's cap. */
int64_t mgpu_conveyor_cost(const mgpu_dataset *dataset, int64_t rows);

mgpu_status mgpu_conveyor_create(const mgpu_dataset *dataset, int64_t rows,
                                 mgpu_conveyor **conveyor);
void mgpu_conveyor_destroy(mgpu_conveyor *conveyor);

/* The window on the device, with as many rows as it has room for. */
mgpu_matrix mgpu_conveyor_inputs(const mgpu_conveyor *conveyor);
mgpu_matrix mgpu_conveyor_targets(const mgpu_conveyor *conveyor);

/* Whether the next window can be gathered without a wait for the device. */
mgpu_status mgpu_conveyor_poll(mgpu_conveyor *conveyor, bool *ready);

/* Does the host's part of loading a window, ahead of time. */
mgpu_status mgpu_conveyor_gather(mgpu_conveyor *conveyor, mgpu_window window);

/* Work that the device is given next finds this window. It does not wait for the work before. */
mgpu_status mgpu_conveyor_load(mgpu_conveyor *conveyor, mgpu_window window);

#endif
