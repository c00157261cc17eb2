/* The arithmetic of norms and softmax that both back ends share. As for kernels/functions.h, they
 * first define `vec`. */
#ifndef MGPU_KERNELS_ROW_GRADIENT_H
#define MGPU_KERNELS_ROW_GRADIENT_H

#include "kernels/row_functions.h"

/* What a group's sums give. A reduction's result is `shift`. */
typedef struct mgpu_row_statistics {
    float shift, scale;
} mgpu_row_statistics;

/* A norm before its gamma and beta, or a softmax's probabilities. */
INLINE vec normalized(mgpu_row_function function, mgpu_row_statistics s, vec x) {
    return (mgpu_row_normalizes(function) ? x - s.shift : exponential(x - s.shift)) * s.scale;
}

/* Over a group: of g, which is dy times any gamma, and of g times h, which is normalized(x). */
typedef struct mgpu_row_gradient_sums {
    float plain, weighted;
} mgpu_row_gradient_sums;

/* The gradient by x. */
INLINE vec row_gradient(const mgpu_row_forward_args *f, mgpu_row_statistics s,
                        mgpu_row_gradient_sums sums, vec g, vec h) {
    if (f->function == MGPU_ROW_SOFTMAX)
        return h * (g - sums.weighted);
    if (f->function == MGPU_ROW_LOG_SOFTMAX)
        return g - h * sums.plain;
    const float mean = f->function == MGPU_ROW_NORM ? sums.plain / (float)f->width : 0.0f;
    return s.scale * (g - mean - h * (sums.weighted / (float)f->width));
}

#endif
