/* Streaming metrics: means over all the rows seen since a reset, kept on the device.
 *
 *     mgpu_metric *metric;
 *     mgpu_metric_create(device, MGPU_METRIC_ACCURACY, &metric);
 *     mgpu_metric_update(metric, outputs, labels); // once a batch
 *     double accuracy;
 *     mgpu_metric_read(metric, &accuracy);
 *     mgpu_metric_destroy(metric);
 */
#ifndef MGPU_METRIC_H
#define MGPU_METRIC_H

#include "mgpu/device.h"
#include "mgpu/matrix.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct mgpu_metric mgpu_metric;

/* Targets are as for the losses in mgpu/ops.h. */
typedef enum mgpu_metric_kind {
    MGPU_METRIC_MEAN = 0,     /* of the values; takes no targets */
    MGPU_METRIC_ACCURACY = 1, /* the fraction of rows whose argmax is their label */
    MGPU_METRIC_CROSS_ENTROPY = 2,
    MGPU_METRIC_MSE = 3
} mgpu_metric_kind;

MGPU_API mgpu_status mgpu_metric_create(mgpu_device *device, mgpu_metric_kind kind,
                                        mgpu_metric **metric);
MGPU_API void mgpu_metric_destroy(mgpu_metric *metric);

/* Adds a batch in device memory; each row counts the same. `targets` is empty for a mean. */
MGPU_API mgpu_status mgpu_metric_update(mgpu_metric *metric, mgpu_matrix values,
                                        mgpu_matrix targets);

/* NaN when no row has been added. Waits. */
MGPU_API mgpu_status mgpu_metric_read(mgpu_metric *metric, double *value);

MGPU_API mgpu_status mgpu_metric_reset(mgpu_metric *metric);

#ifdef __cplusplus
}
#endif
#endif
