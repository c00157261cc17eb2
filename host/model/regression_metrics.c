#include "host/model/regression_metrics.h"

#include <math.h>
#include <stdlib.h>

mgpu_status mgpu_regression_metrics_init(mgpu_regression_metrics *m, mgpu_device *device,
                                         int64_t cols, int64_t usual_rows) {
    MGPU_TRY(mgpu_column_moments_init(&m->targets, device, "the metrics", cols, usual_rows));
    return mgpu_column_moments_init(&m->errors, device, "the metrics", cols, usual_rows);
}

void mgpu_regression_metrics_release(mgpu_regression_metrics *m) {
    mgpu_column_moments_release(&m->targets);
    mgpu_column_moments_release(&m->errors);
}

mgpu_status mgpu_regression_metrics_reset(const mgpu_regression_metrics *m) {
    MGPU_TRY(mgpu_column_moments_reset(&m->targets));
    return mgpu_column_moments_reset(&m->errors);
}

mgpu_status mgpu_regression_metrics_add(const mgpu_regression_metrics *m, mgpu_matrix outputs,
                                        mgpu_rows targets) {
    const mgpu_matrix none = {0};
    MGPU_TRY(mgpu_column_moments_add(&m->targets, targets, outputs.rows, none, none));
    return mgpu_column_moments_add(&m->errors, targets, outputs.rows, outputs, none);
}

/* Of a constant column, R squared is 1 if every output is right, and else 0. */
static void summarize(const mgpu_moments *targets, const mgpu_moments *errors, const double *units,
                      int64_t cols, mgpu_scores *scores) {
    double mean_squares = 0, explained = 0;
    for (int64_t col = 0; col < cols; col++) {
        const mgpu_moments e = errors[col];
        if (!mgpu_moments_are_finite(e) || e.weight == 0)
            return;
        const double squares = e.squares + e.weight * e.mean * e.mean;
        const double unit = units ? units[col] : 1;
        mean_squares += squares / e.weight * unit * unit;
        if (targets[col].squares > 0)
            explained += 1 - squares / targets[col].squares;
        else
            explained += squares == 0;
    }
    scores->rmse = sqrt(mean_squares / (double)cols);
    scores->r_squared = explained / (double)cols;
}

static mgpu_status read_into(const mgpu_regression_metrics *m, mgpu_comm *comm, const double *units,
                             mgpu_moments *moments, double *host_units, mgpu_scores *scores) {
    const int64_t cols = m->targets.cols;
    MGPU_TRY(mgpu_column_moments_read(&m->targets, comm, moments));
    MGPU_TRY(mgpu_column_moments_read(&m->errors, comm, moments + cols));
    if (units)
        MGPU_TRY(
            mgpu_device_copy(m->targets.device, host_units, units, cols * (int64_t)sizeof *units));
    summarize(moments, moments + cols, units ? host_units : NULL, cols, scores);
    return MGPU_OK;
}

mgpu_status mgpu_regression_metrics_read(const mgpu_regression_metrics *m, mgpu_comm *comm,
                                         const double *units, mgpu_scores *scores) {
    mgpu_moments *moments = calloc(2 * (size_t)m->targets.cols, sizeof *moments);
    double *host_units = calloc((size_t)m->targets.cols, sizeof *host_units);
    const mgpu_status status = moments && host_units
                                   ? read_into(m, comm, units, moments, host_units, scores)
                                   : MGPU_OUT_OF_MEMORY("the scores");
    free(host_units);
    free(moments);
    return status;
}
