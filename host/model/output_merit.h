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

#endif
