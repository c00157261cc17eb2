/* Rows of targets that go on with their Jacobians, as a trainer with a derivative_weight takes
 * them.
 */
#ifndef MGPU_HOST_MODEL_DERIVATIVE_TARGETS_H
#define MGPU_HOST_MODEL_DERIVATIVE_TARGETS_H

#include "host/data/dataset.h"
#include "host/model/model_state.h"

int64_t mgpu_columns_with_jacobian(const mgpu_model *model);

static inline bool mgpu_has_jacobians(const mgpu_model *model, mgpu_matrix targets) {
    return !mgpu_dtype_is_label(targets.type) && targets.cols == mgpu_columns_with_jacobian(model);
}

/* The columns that the outputs are compared with. */
static inline mgpu_matrix mgpu_without_jacobians(const mgpu_model *model, mgpu_matrix targets) {
    if (mgpu_has_jacobians(model, targets))
        targets.cols = model->network.outputs;
    return targets;
}

mgpu_status mgpu_jacobian_targets_check(const mgpu_model *model, mgpu_matrix targets);

/* What brings such rows into the network's units. Its arrays never move, and each call launches
 * what fills them from the model's statistics as they are now. */
mgpu_status mgpu_jacobian_targets_transform(mgpu_model *model, float input_scale,
                                            mgpu_column_transform *how);

/* For an evaluation: what the Jacobians add to its loss. The batch is as a data set stores it, at a
 * position that the host knows. The first reset reserves all that they need. Reading waits, and is
 * collective. */
mgpu_status mgpu_jacobian_loss_reset(mgpu_model *model);
mgpu_status mgpu_jacobian_loss_add(mgpu_model *model, mgpu_batch batch);
mgpu_status mgpu_jacobian_loss_read(const mgpu_model *model, mgpu_comm *comm, mgpu_scores *scores);

void mgpu_jacobian_targets_release(mgpu_model *model);

#endif
