/* The plan whose outputs a loss is given: see host/network/logits.h. */
#ifndef MGPU_HOST_MODEL_SCORING_PLAN_H
#define MGPU_HOST_MODEL_SCORING_PLAN_H

#include "host/model/model_state.h"

/* The model's plan for inference, or else one for its logits, which the first such call makes. The
 * plan and its network last as long as the model. The caller holds the device's predict_lock.
 * For an ensemble the second has no executor, and serves only for its network. */
mgpu_status mgpu_model_scoring_plan(mgpu_model *model, mgpu_loss_kind loss, const mgpu_plan **plan);

/* What the loss is given, with such a plan. An ensemble of networks that end in probabilities
 * predicts their mean, so it is scored by the logits of that. */
mgpu_status mgpu_model_scoring_outputs(const mgpu_model *model, const mgpu_plan *plan,
                                       mgpu_rows inputs, mgpu_matrix outputs);
void mgpu_model_release_scoring_plan(mgpu_model *model);

#endif
