#include "host/model/score_sums.h"

#include <math.h>

#include "host/comm/totals.h"

mgpu_status mgpu_tally_init(mgpu_tally *tally, mgpu_device *device) {
    *tally = (mgpu_tally){.device = device, .terms = {.huber_delta = 1}};
    void *sums;
    MGPU_TRY(mgpu_device_reserve_zeros(device, "the metrics", sizeof(mgpu_loss_sums), &sums));
    tally->sums = sums;
    return mgpu_device_reserve(device, "the metrics", device->backend->loss_scratch_size(device),
                               &tally->scratch);
}

void mgpu_tally_release(mgpu_tally *tally) {
    mgpu_device_free(tally->device, tally->sums);
    mgpu_device_free(tally->device, tally->scratch);
}

mgpu_status mgpu_tally_reset(const mgpu_tally *tally) {
    return tally->device->backend->clear(tally->device, tally->sums, sizeof *tally->sums);
}

mgpu_status mgpu_tally_add(const mgpu_tally *tally, mgpu_row_score score, mgpu_matrix outputs,
                           mgpu_rows targets) {
    const mgpu_loss_args args = {.score = score,
                                 .terms = tally->terms,
                                 .outputs = outputs,
                                 .targets = targets,
                                 .sums = tally->sums,
                                 .accumulate = true,
                                 .scratch = tally->scratch};
    return tally->device->backend->loss(tally->device, &args);
}

mgpu_status mgpu_tally_read(const mgpu_tally *tally, mgpu_comm *comm, mgpu_row_score score,
                            mgpu_scores *scores) {
    mgpu_loss_sums sums;
    MGPU_TRY(mgpu_device_copy(tally->device, &sums, tally->sums, sizeof sums));
    MGPU_TRY(mgpu_comm_total_scores(comm, &sums));
    *scores = mgpu_scores_from(sums, score);
    return MGPU_OK;
}

mgpu_scores mgpu_scores_from(mgpu_loss_sums sums, mgpu_row_score score) {
    if (sums.rows == 0)
        return (mgpu_scores){NAN, NAN, 0, NAN, NAN};
    const bool labels = mgpu_score_takes_labels(score);
    const double rows = (double)sums.rows;
    return (mgpu_scores){sums.loss / rows, labels ? (double)sums.correct / rows : NAN, sums.rows,
                         NAN, NAN};
}
