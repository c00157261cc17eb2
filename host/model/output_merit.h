/* The order of a model's outputs, from the worst to the best. */
#ifndef MGPU_HOST_MODEL_OUTPUT_MERIT_H
#define MGPU_HOST_MODEL_OUTPUT_MERIT_H

#include <math.h>

#include "mgpu/scores.h"

/* Its accuracy or R squared. Scores that are not finite come first, and constant targets last. */
static inline double mgpu_output_merit(const mgpu_output_scores *s) {
    if (!isnan(s->accuracy))
        return s->accuracy;
    return isnan(s->r_squared) ? -INFINITY : s->deviation == 0 ? INFINITY : s->r_squared;
}

/* The index of the output of least merit in the latest evaluation, or -1. One with a constant
 * target is left out, as its R squared says nothing. */
static inline int64_t mgpu_model_worst_output(const mgpu_model *model) {
    int64_t worst = -1;
    double least = INFINITY;
    const mgpu_output_scores *s;
    for (int64_t i = 0; (s = mgpu_model_output_scores(model, i)); i++)
        if (mgpu_output_merit(s) < least) {
            least = mgpu_output_merit(s);
            worst = i;
        }
    return worst;
}

#endif
