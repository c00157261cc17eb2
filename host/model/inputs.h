/* Whether data suit a model, and what multiplies its inputs.
 *
 * By default the scale is 1/255 for bytes and 1 for floats, and a model keeps the one that it was
 * trained with. Arrays of the other type may or may not have been scaled by their owner. Only the
 * caller can know, so those are refused until it has given a scale. */
#ifndef MGPU_HOST_MODEL_INPUTS_H
#define MGPU_HOST_MODEL_INPUTS_H

#include "mgpu/model.h"

/* Whether `scale` is the default of the other type than this. */
static inline bool mgpu_scale_is_for_other_type(float scale, mgpu_dtype type) {
    return scale == (type == MGPU_U8 ? 1 : 1.0f / 255);
}

/* For the caller's own array. */
mgpu_status mgpu_model_scale_for(const mgpu_model *model, mgpu_matrix inputs, float *scale);

/* The same for inputs that the model learns from. They fix its scale, if it has none yet. */
mgpu_status mgpu_model_fix_scale(const mgpu_model *model, mgpu_matrix inputs, float *scale);

/* That a data set which was left to its default scale has the model's. */
mgpu_status mgpu_model_check_scale(const mgpu_model *model, const mgpu_dataset *dataset);

/* Gives the model the scale of the data set that it is trained on. */
void mgpu_model_take_scale(mgpu_model *model, const mgpu_dataset *dataset);

/* That the model can read the data set's inputs; and that it can be scored on it with this loss. */
mgpu_status mgpu_model_check_inputs(const mgpu_model *model, const mgpu_dataset *dataset);
mgpu_status mgpu_model_check_fit(const mgpu_model *model, const mgpu_dataset *dataset,
                                 mgpu_loss_kind loss);

/* The same for a trainer, which has a derivative_weight of its own. */
mgpu_status mgpu_model_check_fit_of(const mgpu_model *model, const mgpu_dataset *dataset,
                                    mgpu_loss_kind loss, bool may_have_jacobians);

#endif
