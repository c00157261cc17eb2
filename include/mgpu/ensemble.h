/* An ensemble is several sets of weights for one network. `mgpu_ckpt import` joins them into one
 * file, and mgpu_model_describe gives their number.
 *
 *     mgpu_model *model;
 *     mgpu_model_load(device, "runs/closure", NULL, &model);
 *     if (mgpu_model_describe(model)->members > 1)
 *         mgpu_model_predict_ensemble(model, inputs, outputs, (mgpu_matrix){0}, (mgpu_matrix){0});
 *
 * mgpu_model_predict and mgpu_model_evaluate use the mean of the members' outputs. The names of
 * member m's parameters start with "member<m>/". */
#ifndef MGPU_ENSEMBLE_H
#define MGPU_ENSEMBLE_H

#include "mgpu/model.h"

#ifdef __cplusplus
extern "C" {
#endif

/* As mgpu_model_predict, with `mean` for its outputs. `spread` has the same shape, and gets the
 * members' standard deviation: the root of their mean squared distance from the mean. `members` is
 * [rows, members * outputs], and gets one member's outputs after another's. Either may be empty,
 * and neither may overlap another array. */
MGPU_API mgpu_status mgpu_model_predict_ensemble(mgpu_model *model, mgpu_matrix inputs,
                                                 mgpu_matrix mean, mgpu_matrix spread,
                                                 mgpu_matrix members);

#ifdef __cplusplus
}
#endif
#endif
