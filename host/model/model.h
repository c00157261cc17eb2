/* A model: a network, its weights on a device, and the memory to run it without training. */
#ifndef MGPU_HOST_MODEL_MODEL_H
#define MGPU_HOST_MODEL_MODEL_H

#include "host/model/bounds.h"
#include "host/model/derivative_targets.h"
#include "host/model/inputs.h"
#include "host/model/integrity.h"
#include "host/model/scoring_plan.h"
#include "host/model/shared_variables.h"
#include "host/model/standardizer.h"

static inline mgpu_matrix mgpu_model_outputs(const mgpu_model *model, int64_t rows) {
    const int64_t cols = model->network.outputs;
    return mgpu_matrix_strided(model->outputs, MGPU_F32, rows, cols, mgpu_padded(cols));
}

/* Of the options it ignores those that describe a network. The caller releases the network in any
 * case; a model that keeps it leaves it empty. */
mgpu_status mgpu_model_from_network(mgpu_device *device, mgpu_network *network,
                                    const mgpu_model_options *options, mgpu_model **model);

/* For any thread. `run` gets the model once its device is idle, or a copy on a spare device. */
typedef mgpu_status (*mgpu_model_fn)(mgpu_model *model, void *context);
mgpu_status mgpu_model_run_where_idle(mgpu_model *model, mgpu_model_fn run, void *context);

/* A plan for inference, not yet prepared. */
mgpu_plan mgpu_model_job(const mgpu_model *model, int64_t max_rows);

/* Parameter `index` of a flat buffer, from and to packed floats on host or device. Both wait.
 * Writing the weights also refreshes their bf16 copy, and marks the parameter as filled. */
mgpu_status mgpu_model_read_flat(const mgpu_model *model, const float *flat, int index,
                                 float *values);
mgpu_status mgpu_model_write_flat(mgpu_model *model, float *flat, int index, const float *values);

/* Brings the bf16 copy of these floats of the weights up to date. */
mgpu_status mgpu_model_round_weights(const mgpu_model *model, int64_t offset, int64_t floats);

/* For any loss but a regression's. A sigmoid's labels are 0 or 1, and shaped as `outputs`, which
 * may be overwritten. */
typedef mgpu_status (*mgpu_pass_fn)(void *context, mgpu_matrix labels, mgpu_matrix outputs);

/* mgpu_model_evaluate, which also shows each pass to a function, if there is one. */
mgpu_status mgpu_model_score(mgpu_model *model, const mgpu_dataset *dataset, mgpu_loss_kind loss,
                             mgpu_pass_fn after_pass, void *context, mgpu_scores *scores);

#endif
