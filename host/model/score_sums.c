#include "host/model/score_sums.h"

#include <math.h>

#include "host/comm/totals.h"

mgpu_status mgpu_score_sums_init(mgpu_score_sums *totals, mgpu_device *device) {
    *totals = (mgpu_score_sums){.device = device, .terms = {.huber_delta = 1}};
    void *sums;
    MGPU_TRY(mgpu_device_reserve_zeros(device, "the metrics", sizeof(mgpu_loss_sums), &sums));
    totals->sums = sums;
    return mgpu_device_reserve(device, "the metrics", device->backend->loss_scratch_size(device),
                               &totals->scratch);
}

void mgpu_score_sums_release(mgpu_score_sums *totals) {
    mgpu_device_free(totals->device, totals->sums);
    mgpu_device_free(totals->device, totals->scratch);
}

mgpu_status mgpu_score_sums_reset(const mgpu_score_sums *totals) {
    return totals->device->backend->clear(totals->device, totals->sums, sizeof *totals->sums);
}

mgpu_status mgpu_score_sums_add(const mgpu_score_sums *totals, mgpu_row_score score,
                                mgpu_matrix outputs, mgpu_rows targets) {
    const mgpu_loss_args args = {.score = score,
                                 .terms = totals->terms,
                                 .outputs = outputs,
                                 .targets = targets,
                                 .sums = totals->sums,
                                 .accumulate = true,
                                 .scratch = totals->scratch};
    return totals->device->backend->loss(totals->device, &args);
}

mgpu_status mgpu_score_sums_read(const mgpu_score_sums *totals, mgpu_comm *comm,
                                 mgpu_row_score score, int64_t outputs, mgpu_scores *scores) {
    mgpu_loss_sums sums;
    MGPU_TRY(mgpu_device_copy(totals->device, &sums, totals->sums, sizeof sums));
    MGPU_TRY(mgpu_comm_total_scores(comm, &sums));
    *scores = mgpu_scores_from(sums, score, outputs);
    return MGPU_OK;
}

mgpu_scores mgpu_scores_from(mgpu_loss_sums sums, mgpu_row_score score, int64_t outputs) {
    if (sums.rows == 0)
        return (mgpu_scores){NAN, NAN, 0, NAN, NAN};
    const double rows = (double)sums.rows;
    const double answers = mgpu_score_takes_labels(score)              ? rows
                           : score == MGPU_SCORE_SIGMOID_CROSS_ENTROPY ? rows * (double)outputs
                                                                       : NAN;
    return (mgpu_scores){sums.loss / rows, (double)sums.correct / answers, sums.rows, NAN, NAN};
}
