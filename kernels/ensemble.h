/* An ensemble's mean and spread, by Welford's method. Every executor and back end shares it. */
#ifndef MGPU_KERNELS_ENSEMBLE_H
#define MGPU_KERNELS_ENSEMBLE_H

#include <math.h>

#include "kernels/batch.h"

typedef struct mgpu_member_sums {
    float mean;
    float spread; /* the sum of the squared distances, and after the last member the deviation */
} mgpu_member_sums;

/* Members come in order, and the sums before the first are zeros. */
MGPU_INLINE mgpu_member_sums mgpu_add_member(mgpu_member_sums sums, float value, int member,
                                             int members) {
    const float distance = value - sums.mean;
    sums.mean += distance / (float)(member + 1);
    sums.spread = fmaf(distance, value - sums.mean, sums.spread);
    if (member == members - 1)
        sums.spread = sqrtf(sums.spread / (float)members);
    return sums;
}

/* Of one element of the arguments of combine_members. */
MGPU_INLINE mgpu_member_sums mgpu_combine(const mgpu_matrix *all, int64_t cols, int64_t row,
                                          int64_t col) {
    const float *values = (const float *)all->data + row * all->row_stride + col;
    const int members = (int)(all->cols / cols);
    mgpu_member_sums sums = {0, 0};
    for (int member = 0; member < members; member++)
        sums = mgpu_add_member(sums, values[member * cols], member, members);
    return sums;
}

#endif
