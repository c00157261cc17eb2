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

/* `errors` are those of target - output. */
static mgpu_output_scores score_column(mgpu_moments targets, mgpu_moments errors, double unit) {
    if (!mgpu_moments_are_finite(errors) || errors.weight == 0)
        return (mgpu_output_scores){NAN, NAN, NAN, NAN, NAN};
    const double squares = errors.squares + errors.weight * errors.mean * errors.mean;
    return (mgpu_output_scores){.rmse = sqrt(squares / errors.weight) * unit,
                                .bias = 0 - errors.mean * unit,
                                .r_squared = targets.squares > 0 ? 1 - squares / targets.squares
                                                                 : squares == 0,
                                .deviation = sqrt(targets.squares / targets.weight) * unit,
                                .accuracy = NAN};
}

static void summarize(const mgpu_output_scores *outputs, int64_t cols, mgpu_scores *scores) {
    double mean_squares = 0, explained = 0;
    for (int64_t col = 0; col < cols; col++) {
        mean_squares += outputs[col].rmse * outputs[col].rmse;
        explained += outputs[col].r_squared;
    }
    scores->rmse = sqrt(mean_squares / (double)cols);
    scores->r_squared = explained / (double)cols;
}

static mgpu_status read_into(const mgpu_regression_metrics *m, mgpu_comm *comm, const double *units,
                             mgpu_moments *moments, double *host_units,
                             mgpu_output_scores *outputs) {
    const int64_t cols = m->targets.cols;
    MGPU_TRY(mgpu_column_moments_read(&m->targets, comm, moments));
    MGPU_TRY(mgpu_column_moments_read(&m->errors, comm, moments + cols));
    if (units)
        MGPU_TRY(
            mgpu_device_copy(m->targets.device, host_units, units, cols * (int64_t)sizeof *units));
    for (int64_t col = 0; col < cols; col++)
        outputs[col] = score_column(moments[col], moments[cols + col], units ? host_units[col] : 1);
    return MGPU_OK;
}

mgpu_status mgpu_regression_metrics_read(const mgpu_regression_metrics *m, mgpu_comm *comm,
                                         const double *units, mgpu_scores *scores,
                                         mgpu_output_scores *outputs) {
    mgpu_moments *moments = calloc(2 * (size_t)m->targets.cols, sizeof *moments);
    double *host_units = calloc((size_t)m->targets.cols, sizeof *host_units);
    const mgpu_status status = moments && host_units
                                   ? read_into(m, comm, units, moments, host_units, outputs)
                                   : MGPU_OUT_OF_MEMORY("the scores");
    if (status == MGPU_OK)
        summarize(outputs, m->targets.cols, scores);
    free(host_units);
    free(moments);
    return status;
}
