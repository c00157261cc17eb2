/* Between the user's units and the network's: the statistics of a model that standardises. */
#ifndef MGPU_HOST_MODEL_STANDARDIZER_H
#define MGPU_HOST_MODEL_STANDARDIZER_H

#include "host/model/model_state.h"

/* After a failure too, they must be released. So may all zeros. */
mgpu_status mgpu_standardizer_init(mgpu_standardizer *standardizer, mgpu_device *device,
                                   int64_t cols);
void mgpu_standardizer_release(mgpu_standardizer *standardizer);

int64_t mgpu_model_columns(const mgpu_model *model, mgpu_side side);
bool mgpu_model_standardizes(const mgpu_model *model, mgpu_side side);

/* The first column that cannot have these statistics, or else `count`. */
int64_t mgpu_statistics_first_bad(const double *mean, const double *deviation, int64_t count);

typedef enum mgpu_transform_kind {
    MGPU_INPUTS_IN,
    MGPU_TARGETS_IN,
    MGPU_OUTPUTS_OUT,
    MGPU_OUTPUT_GRADIENT_IN,
    MGPU_INPUT_GRADIENT_OUT
} mgpu_transform_kind;

/* input_scale serves the first kind and the last. It fails, and says what to call, if that
 * side is standardised and has no statistics yet. */
mgpu_status mgpu_model_transform(const mgpu_model *model, mgpu_transform_kind kind,
                                 float input_scale, mgpu_column_transform *how);

/* The same, for work that is not launched until the model has its statistics. */
mgpu_column_transform mgpu_model_transform_later(const mgpu_model *model, mgpu_transform_kind kind,
                                                 float input_scale);

static inline bool mgpu_loss_regresses(mgpu_loss_kind loss) {
    return !mgpu_score_takes_labels((mgpu_row_score)loss) &&
           loss != MGPU_LOSS_SIGMOID_CROSS_ENTROPY;
}

/* That a model which standardises its targets is given a loss of a regression. */
mgpu_status mgpu_model_check_loss(const mgpu_model *model, mgpu_loss_kind loss);

/* Collective, among ranks that standardise the same sides: all take rank 0's statistics. */
mgpu_status mgpu_model_broadcast_statistics(mgpu_model *model, mgpu_comm *comm);

/* Takes those that the model lacks from the data set, and is collective as that is. */
mgpu_status mgpu_model_complete_statistics(mgpu_model *model, const mgpu_dataset *dataset);

#endif
