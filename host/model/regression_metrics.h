/* How far a regression's outputs are from its targets, column by column. */
#ifndef MGPU_HOST_MODEL_REGRESSION_METRICS_H
#define MGPU_HOST_MODEL_REGRESSION_METRICS_H

#include "host/model/column_moments.h"
#include "mgpu/scores.h"

typedef struct mgpu_regression_metrics {
    mgpu_column_moments targets, errors;
} mgpu_regression_metrics;

/* After a failure too, they must be released. So may all zeros. */
mgpu_status mgpu_regression_metrics_init(mgpu_regression_metrics *metrics, mgpu_device *device,
                                         int64_t cols, int64_t usual_rows);
void mgpu_regression_metrics_release(mgpu_regression_metrics *metrics);

mgpu_status mgpu_regression_metrics_reset(const mgpu_regression_metrics *metrics);
mgpu_status mgpu_regression_metrics_add(const mgpu_regression_metrics *metrics, mgpu_matrix outputs,
                                        mgpu_rows targets);

/* Sets rmse and r_squared, and all of each column's `outputs`. `units` is optional device memory:
 * what 1 is in each column, for the user. Waits, and with a communicator is collective. */
mgpu_status mgpu_regression_metrics_read(const mgpu_regression_metrics *metrics, mgpu_comm *comm,
                                         const double *units, mgpu_scores *scores,
                                         mgpu_output_scores *outputs);

#endif
