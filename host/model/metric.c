#include "mgpu/metric.h"

#include <stdlib.h>

#include "host/model/score_sums.h"
#include "host/ops/checks.h"

struct mgpu_metric {
    mgpu_metric_kind kind;
    mgpu_score_sums totals;
};

static const mgpu_row_score score_of[] = {[MGPU_METRIC_MEAN] = MGPU_SCORE_MEAN,
                                          [MGPU_METRIC_ACCURACY] = MGPU_SCORE_CROSS_ENTROPY,
                                          [MGPU_METRIC_CROSS_ENTROPY] = MGPU_SCORE_CROSS_ENTROPY,
                                          [MGPU_METRIC_MSE] = MGPU_SCORE_MSE};

mgpu_status mgpu_metric_create(mgpu_device *device, mgpu_metric_kind kind, mgpu_metric **metric) {
    MGPU_REQUIRE_POINTER(device);
    MGPU_REQUIRE_POINTER(metric);
    MGPU_REQUIRE((size_t)kind < sizeof score_of / sizeof *score_of, "unknown metric kind %d",
                 (int)kind);
    mgpu_metric *m = malloc(sizeof *m);
    if (!m)
        return MGPU_OUT_OF_MEMORY("a metric");
    m->kind = kind;
    const mgpu_status status = mgpu_score_sums_init(&m->totals, device);
    if (status == MGPU_OK)
        *metric = m;
    else
        mgpu_metric_destroy(m);
    return status;
}

void mgpu_metric_destroy(mgpu_metric *metric) {
    if (!metric)
        return;
    mgpu_score_sums_release(&metric->totals);
    free(metric);
}

mgpu_status mgpu_metric_update(mgpu_metric *metric, mgpu_matrix values, mgpu_matrix targets) {
    MGPU_REQUIRE_POINTER(metric);
    const mgpu_row_score score = score_of[metric->kind];
    MGPU_TRY(mgpu_matrix_check("values", &values, MGPU_ROLE_PLAIN));
    MGPU_REQUIRE(values.cols > 0, "values has no columns");
    const bool has_targets = !mgpu_matrix_is_absent(targets);
    MGPU_REQUIRE(has_targets != (score == MGPU_SCORE_MEAN), "%s",
                 has_targets ? "a mean takes no targets" : "this metric needs targets");
    if (has_targets) {
        MGPU_TRY(mgpu_matrix_check_shape("targets", &targets, MGPU_ROLE_TARGETS, values.rows,
                                         targets.cols));
        MGPU_TRY(mgpu_targets_check(score, targets, values.cols));
    }
    if (values.rows == 0) /* its pointers may then point anywhere */
        return MGPU_OK;
    MGPU_TRY(mgpu_reach_check(metric->totals.device, "values", values.data));
    MGPU_TRY(mgpu_reach_check(metric->totals.device, "targets", targets.data));
    return mgpu_score_sums_add(&metric->totals, score, values, mgpu_rows_of(targets));
}

mgpu_status mgpu_metric_read(mgpu_metric *metric, double *value) {
    MGPU_REQUIRE_POINTER(metric);
    MGPU_REQUIRE_POINTER(value);
    mgpu_scores scores;
    MGPU_TRY(mgpu_score_sums_read(&metric->totals, NULL, score_of[metric->kind], 1, &scores));
    *value = metric->kind == MGPU_METRIC_ACCURACY ? scores.accuracy : scores.loss;
    return MGPU_OK;
}

mgpu_status mgpu_metric_reset(mgpu_metric *metric) {
    MGPU_REQUIRE_POINTER(metric);
    return mgpu_score_sums_reset(&metric->totals);
}
