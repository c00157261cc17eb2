/* Scores that add up on the device, batch by batch. */
#ifndef MGPU_HOST_MODEL_SCORE_SUMS_H
#define MGPU_HOST_MODEL_SCORE_SUMS_H

#include "host/device/device.h"
#include "mgpu/model.h"

typedef struct mgpu_score_sums {
    mgpu_device *device;
    mgpu_loss_sums *sums;
    void *scratch;
    mgpu_loss_terms terms; /* the owner may set them */
} mgpu_score_sums;

/* After a failure too, they must be released. */
mgpu_status mgpu_score_sums_init(mgpu_score_sums *totals, mgpu_device *device);
void mgpu_score_sums_release(mgpu_score_sums *totals);

mgpu_status mgpu_score_sums_reset(const mgpu_score_sums *totals);
mgpu_status mgpu_score_sums_add(const mgpu_score_sums *totals, mgpu_row_score score,
                                mgpu_matrix outputs, mgpu_rows targets);

/* Waits. With a communicator it is collective, and covers the rows of all the ranks. */
mgpu_status mgpu_score_sums_read(const mgpu_score_sums *totals, mgpu_comm *comm,
                                 mgpu_row_score score, int64_t outputs, mgpu_scores *scores);

/* `outputs` is their number in a row. Only a sigmoid's accuracy needs it. */
mgpu_scores mgpu_scores_from(mgpu_loss_sums sums, mgpu_row_score score, int64_t outputs);

#endif
