/* A model: a network, its weights on a device, and the memory to run it without training. */
#ifndef MGPU_HOST_MODEL_MODEL_H
#define MGPU_HOST_MODEL_MODEL_H

#include "host/data/staging_buffer.h"
#include "host/executor/plan.h"
#include "host/model/family.h"
#include "host/model/input_scale.h"
#include "host/model/integrity.h"
#include "host/model/regression_metrics.h"
#include "host/model/score_sums.h"
#include "host/model/section_buffers.h"
#include "host/model/standardizer.h"

struct mgpu_model {
    mgpu_device *device;
    mgpu_model *owner; /* of the variables: itself, unless it is an instance */
    int number;        /* 0 for the owner, and 1, 2, ... for its instances */

    /* An instance has copies of these, which point to the owner's memory. */
    mgpu_network network;
    mgpu_precision precision;
    mgpu_executor executor; /* as asked for */
    float *weights;         /* flat */
    void *weights_bf16;     /* the same, rounded; only in MGPU_PRECISION_BF16 */

    /* Only the owner's count. */
    mgpu_model_info info;
    bool classifies;     /* it has been trained on labels, which the default loss does not prove */
    bool scale_is_given; /* by the caller, and so for inputs of any type */
    mgpu_standardizer standardizer[MGPU_SIDES];
    int64_t writes; /* to the weights, slots or statistics; a run of training is one */
    mgpu_integrity integrity;
    mgpu_family family;

    int64_t rows_asked_for; /* inference_batch_size, which may be 0 */
    mgpu_plan inference;
    float *outputs; /* of one pass */
    mgpu_staging_buffer stagings[MGPU_SIDES], weight_staging;
    mgpu_section_buffer *section_buffers;
    mgpu_score_sums evaluation;
    mgpu_regression_metrics regression_metrics;
    mgpu_loss_sums binary_accuracy; /* see verdicts.h */
};

static inline mgpu_matrix mgpu_model_outputs(const mgpu_model *model, int64_t rows) {
    const int64_t cols = model->network.outputs;
    return mgpu_matrix_strided(model->outputs, MGPU_F32, rows, cols, mgpu_padded(cols));
}

/* Of the options it ignores those that describe a network. The caller releases the network in any
 * case; a model that keeps it leaves it empty. */
mgpu_status mgpu_model_from_network(mgpu_device *device, mgpu_network *network,
                                    const mgpu_model_options *options, mgpu_model **model);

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
