/* A data set, as the model and the trainer see it. */
#ifndef MGPU_HOST_DATA_DATASET_H
#define MGPU_HOST_DATA_DATASET_H

#include "host/device/device.h"
#include "kernels/random.h"
#include "mgpu/dataset.h"

typedef struct mgpu_stream_loader mgpu_stream_loader;
typedef struct mgpu_data_placement mgpu_data_placement;

struct mgpu_dataset {
    mgpu_device *device;
    mgpu_matrix inputs, targets; /* all the caller's rows; in device memory, unless it streams */
    float input_scale;
    bool scale_is_given; /* and not the default of its type */
    int64_t rows;        /* in use: the sample's, or all */
    int64_t *sample;     /* device memory, [rows]; NULL when all are in use, or it streams */
    void *label_copy;    /* device memory: the labels of `sample`, as MGPU_I32 */
    uint64_t sample_key;
    int64_t top_label, top_label_row;
    mgpu_data_placement *data_placement;
    bool streams;                      /* it may start to, until it has a batch reader */
    mgpu_stream_loader *stream_loader; /* optional, for one that streams */

    mgpu_comm *comm; /* NULL unless ranks share it; see shard.h */
    bool same_rows;
    int64_t *rank_rows; /* each rank's `rows` */
};

/* A sample is the start of the order that this key gives. Epochs have the keys from 0. */
static inline uint64_t mgpu_dataset_sample_key(uint64_t seed) {
    return mgpu_order_key(seed, -1);
}

/* For labels in host memory. */
static inline int32_t mgpu_label_of(mgpu_matrix labels, int64_t row) {
    const int64_t at = row * labels.row_stride;
    return labels.type == MGPU_U8 ? ((const uint8_t *)labels.data)[at]
                                  : ((const int32_t *)labels.data)[at];
}

typedef struct mgpu_batch {
    mgpu_rows inputs, targets;
    int64_t rows;
} mgpu_batch;

#endif
