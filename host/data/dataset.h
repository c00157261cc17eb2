/* A data set, as the model and the trainer see it. */
#ifndef MGPU_HOST_DATA_DATASET_H
#define MGPU_HOST_DATA_DATASET_H

#include "host/device/device.h"
#include "mgpu/dataset.h"

struct mgpu_dataset {
    mgpu_device *device;
    mgpu_matrix inputs, targets; /* all the caller's rows, in device memory */
    float input_scale;
    int64_t rows;       /* in use: the sample's, or all */
    int64_t *sample;    /* device memory, [rows]; NULL when all are in use */
    mgpu_matrix labels; /* of the rows in use, in their order; zeroed if the targets are values */
    int64_t top_label, top_label_row;
    void *input_copy, *target_copy; /* NULL where the caller's memory is used in place */
    void *label_copy;               /* NULL without a sample */

    mgpu_comm *comm; /* NULL unless ranks share it; see share.h */
    bool same_rows;
    int64_t *rank_rows; /* each rank's `rows` */
};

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

/* That a network of this shape on this device can be scored on the data set with this loss. */
mgpu_status mgpu_dataset_check_fit(const mgpu_dataset *dataset, const mgpu_device *device,
                                   int64_t inputs, int64_t outputs, mgpu_loss_kind loss);

#endif
