/* Streams a data set from host memory. A loader keeps one window of an epoch's order on
 * the device, always at the same address, while the host gathers the next. */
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

/* The rows that any window should have, and a stream loader's, for batches of this size. */
int64_t mgpu_window_rows(const mgpu_dataset *dataset, int64_t batch_size, int64_t bytes_a_row);
int64_t mgpu_stream_loader_rows_for(const mgpu_dataset *dataset, int64_t batch_size);

/* What a stream loader for windows of that many rows counts for against the device's cap. */
int64_t mgpu_stream_loader_cost(const mgpu_dataset *dataset, int64_t rows);

mgpu_status mgpu_stream_loader_create(const mgpu_dataset *dataset, int64_t rows,
                                      mgpu_stream_loader **loader);
void mgpu_stream_loader_destroy(mgpu_stream_loader *loader);

/* The window on the device, with as many rows as it has room for. */
mgpu_matrix mgpu_stream_loader_inputs(const mgpu_stream_loader *loader);
mgpu_matrix mgpu_stream_loader_targets(const mgpu_stream_loader *loader);

/* Whether the next window can be gathered without a wait for the device. */
mgpu_status mgpu_stream_loader_poll(mgpu_stream_loader *loader, bool *ready);

/* Does the host's part of loading a window, ahead of time. */
mgpu_status mgpu_stream_loader_gather(mgpu_stream_loader *loader, mgpu_window window);

/* Work that the device is given next finds this window. It does not wait for the work before. */
mgpu_status mgpu_stream_loader_load(mgpu_stream_loader *loader, mgpu_window window);

#endif
