/* The arithmetic of kernels/bounds.h. Both back ends and the host share it. */
#ifndef MGPU_KERNELS_BOUND_VALUES_H
#define MGPU_KERNELS_BOUND_VALUES_H

#include <float.h>
#include <math.h>

#include "kernels/bounds.h"
#include "kernels/convert.h"

#define MGPU_SIGN_BIT ((uint64_t)1 << 63)

/* Of a finite value. Both zeros have one key. */
MGPU_INLINE uint64_t mgpu_bound_key(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits > MGPU_SIGN_BIT ? ~bits : bits | MGPU_SIGN_BIT;
}

/* For none it is minus infinity, so that nothing lies within an empty table's bounds. */
MGPU_INLINE double mgpu_bound_of_key(uint64_t key) {
    const uint64_t bits = key & MGPU_SIGN_BIT ? key ^ MGPU_SIGN_BIT : ~key;
    double value;
    memcpy(&value, &bits, sizeof value);
    return key ? value : -(double)INFINITY;
}

/* What goes into a table for a finite element. Floats and bytes give a float, by which
 * mgpu_bound_slack knows them. */
MGPU_INLINE double mgpu_bound_value(mgpu_dtype type, float scale, double element) {
    const double value = fmin(fmax(mgpu_times(scale, element), -DBL_MAX), DBL_MAX);
    return type == MGPU_F64 || fabs(value) > FLT_MAX ? value : (double)(float)value;
}

/* A row may be a float in training and a double later, or the reverse, or a byte that its owner
 * has scaled since. So only doubles meet a bound that came from a double exactly. FLT_MIN covers
 * the denormals, which a CPU's kernels take as zero. */
MGPU_INLINE double mgpu_bound_slack(mgpu_dtype type, double bound) {
    const bool is_exact = type == MGPU_F64 && (double)(float)bound != bound;
    return is_exact ? FLT_MIN : FLT_MIN + mgpu_times(2 * FLT_EPSILON, fabs(bound));
}

/* The least and the greatest value that count as inside. Both are finite, or else NaN. */
typedef struct mgpu_interval {
    double low, high;
} mgpu_interval;

MGPU_INLINE mgpu_interval mgpu_interval_of(const mgpu_count_outside_args *a, int64_t col) {
    const double lowest = -mgpu_bound_of_key(a->table[col]);
    const double highest = mgpu_bound_of_key(a->table[a->x.cols + col]);
    const double margin = mgpu_times(a->margin, fmin(highest - lowest, DBL_MAX));
    const double low = lowest - margin - mgpu_bound_slack(a->x.type, lowest);
    const double high = highest + margin + mgpu_bound_slack(a->x.type, highest);
    const mgpu_interval interval = {low < -DBL_MAX ? -DBL_MAX : low,
                                    high > DBL_MAX ? DBL_MAX : high};
    return interval;
}

/* True of NaN. */
MGPU_INLINE bool mgpu_is_outside(mgpu_interval interval, double value) {
    return !((value >= interval.low) & (value <= interval.high));
}

#endif
