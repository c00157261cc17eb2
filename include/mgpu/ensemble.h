/* An ensemble is several sets of weights for one network. Make one with `members` in the model's
 * options, or join files with `mgpu_ckpt import`. mgpu_model_describe gives their number.
 *
 *     static float deviations[16][10];
 *     const mgpu_matrix spread = mgpu_matrix_packed(deviations, MGPU_F32, 16, 10);
 *     mgpu_model_predict_ensemble(model, inputs, outputs, spread, (mgpu_matrix){0});
 *
 * mgpu_model_predict and mgpu_model_evaluate use the mean of the members' outputs. The names of
 * member m's parameters start with "member<m>/".
 *
 * A trainer gives every member the same batches, and each learns from its own loss. Member m ends
 * as a single network would on those batches, with m * 2^32 added to the seeds of its initial
 * weights and of its dropout. A step that is not finite in one member is applied to none. The
 * trainer's scores are the means of the members' own. */
#ifndef MGPU_ENSEMBLE_H
#define MGPU_ENSEMBLE_H

#include "mgpu/model.h"

#ifdef __cplusplus
extern "C" {
#endif

/* As mgpu_model_predict, with `mean` for its outputs. `spread` has the same shape, and gets the
 * members' standard deviation: the root of their mean squared distance from the mean. `members` is
 * [rows, members * outputs], and gets one member's outputs after another's. Either may be empty,
 * and neither may overlap another array. A single network is one member, with a spread of 0. */
MGPU_API mgpu_status mgpu_model_predict_ensemble(mgpu_model *model, mgpu_matrix inputs,
                                                 mgpu_matrix mean, mgpu_matrix spread,
                                                 mgpu_matrix members);

#ifdef __cplusplus
}
#endif
#endif
