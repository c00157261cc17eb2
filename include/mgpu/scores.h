/* An evaluation's scores for each output, since their mean can hide a bad one.
 *
 *     mgpu_scores scores;
 *     mgpu_model_evaluate(model, data, MGPU_LOSS_CROSS_ENTROPY, &scores);
 *     const mgpu_output_scores *output;
 *     for (int64_t i = 0; (output = mgpu_model_output_scores(model, i)); i++)
 *         printf("RMSE %g, R^2 %g\n", output->rmse, output->r_squared);
 */
#ifndef MGPU_SCORES_H
#define MGPU_SCORES_H

#include "mgpu/model.h"

#ifdef __cplusplus
extern "C" {
#endif

/* In your units, over the rows of all ranks. A score that does not apply is NaN. */
typedef struct mgpu_output_scores {
    /* Of a regression. */
    double rmse;
    double bias;      /* the mean of prediction - target */
    double r_squared; /* 1 - (rmse / deviation)^2; of a constant target, 1 if exact and else 0 */
    double deviation; /* of the targets themselves */
    /* With sigmoid cross-entropy: the fraction of rows on their target's side of 1/2. */
    double accuracy;
} mgpu_output_scores;

/* Of this handle's latest evaluation, be it yours or a trainer's validation or summary, from index
 * 0. The model owns the result, and the next evaluation replaces it. NULL past the last output, and
 * if there has been no evaluation, or that failed or was on labels. */
MGPU_API const mgpu_output_scores *mgpu_model_output_scores(const mgpu_model *model, int64_t index);

#ifdef __cplusplus
}
#endif
#endif
