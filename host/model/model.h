/* A model: a network, its weights on a device, and the memory to run it without training. */
#ifndef MGPU_HOST_MODEL_MODEL_H
#define MGPU_HOST_MODEL_MODEL_H

#include "host/model/executor.h"
#include "host/model/tally.h"

struct mgpu_model {
    mgpu_device *device;
    mgpu_network network;
    mgpu_model_info info;
    mgpu_precision precision;
    mgpu_executor executor; /* as asked for */
    float *weights;         /* flat */
    void *weights_bf16;     /* the same, rounded; only in MGPU_PRECISION_BF16 */
    int64_t writes;         /* to the weights or slots; a run of training is one */

    mgpu_plan inference;
    float *outputs; /* of one pass of an evaluation */
    mgpu_tally evaluation;
};

/* A zeroed buffer with the layout of the weights. */
mgpu_status mgpu_model_reserve_flat(const mgpu_model *model, const char *what, float **flat);

/* Parameter `index` of a flat buffer, from and to packed floats on host or device. Both wait.
 * Writing the weights also refreshes their bf16 copy, and marks the parameter as filled. */
mgpu_status mgpu_model_read_flat(const mgpu_model *model, const float *flat, int index,
                                 float *values);
mgpu_status mgpu_model_write_flat(mgpu_model *model, float *flat, int index, const float *values);

/* Brings the bf16 copy of these floats of the weights up to date. */
mgpu_status mgpu_model_round_weights(const mgpu_model *model, int64_t offset, int64_t floats);

/* For a data set of labels. `outputs` may be overwritten. */
typedef mgpu_status (*mgpu_pass_fn)(void *context, mgpu_matrix labels, mgpu_matrix outputs);

/* mgpu_model_evaluate, which also shows each pass to a function, if there is one. */
mgpu_status mgpu_model_score(mgpu_model *model, const mgpu_dataset *dataset, mgpu_loss_kind loss,
                             mgpu_pass_fn after_pass, void *context, mgpu_scores *scores);

#endif
