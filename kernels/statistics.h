/* The arithmetic of histograms and images that both back ends and the host share. */
#ifndef MGPU_KERNELS_STATISTICS_H
#define MGPU_KERNELS_STATISTICS_H

#include <float.h>
#include <math.h>
#include <string.h>

#include "kernels/ops.h"

/* ---- TensorFlow's buckets ----
 *
 * A value's rank is the number of positive limits below its magnitude. No limit is a float, so none
 * equals a value, and the buckets mirror each other: a rank's are MGPU_ZERO_BUCKET + rank and
 * MGPU_ZERO_BUCKET - 1 - rank. */

#define MGPU_LEAST_LIMIT 1e-12
#define MGPU_LIMIT_RATIO 1.1

enum {
    MGPU_TOP_RANK = 774,
    MGPU_ZERO_BUCKET = MGPU_TOP_RANK + 2,
    /* A cell is the magnitudes with one exponent and the same first four bits of fraction. Its ends
     * are within 17/16 of each other, so it holds at most one limit. */
    MGPU_CELL_SHIFT = 19,
    MGPU_CELLS = 1 << (31 - MGPU_CELL_SHIFT)
};

#ifdef __CUDACC__
#define MGPU_CONSTEXPR constexpr
#else
#define MGPU_CONSTEXPR
#endif

/* Fills table[MGPU_CELLS] so that a magnitude with these bits has the rank
 * (table[bits >> MGPU_CELL_SHIFT] + bits) >> MGPU_CELL_SHIFT. An entry is the rank at which its
 * cell starts, above the number that makes the low bits carry into it just past the limit. */
MGPU_INLINE MGPU_CONSTEXPR void mgpu_fill_rank_table(uint32_t *table) {
    const uint32_t cell_floats = 1u << MGPU_CELL_SHIFT;
    double limit = MGPU_LEAST_LIMIT, start = 0x1p-127, width = 0;
    for (uint32_t cell = 0, rank = 0; cell < MGPU_CELLS; cell++) {
        if (cell % 16 == 0)
            width = start / 16;
        table[cell] = (rank - cell) << MGPU_CELL_SHIFT;
        if (rank < MGPU_TOP_RANK && limit < start + width) {
            table[cell] += cell_floats - 1 - (uint32_t)((limit - start) / width * cell_floats);
            limit *= MGPU_LIMIT_RATIO;
            rank++;
        }
        start += width;
    }
}

/* ---- Other buckets ----
 *
 * A bucket's edge is the least float in it or above it. With a table of edges, placing a value
 * takes no doubles. That value must be finite, and not denormal. */

MGPU_INLINE double mgpu_even_limit(const mgpu_buckets *b, int bucket) {
    if (bucket == b->count - 1)
        return b->high;
    return b->low + (b->high - b->low) * (bucket + 1) / b->count;
}

/* The least float that is neither below `limit` nor denormal. */
MGPU_INLINE float mgpu_float_from(double limit) {
    int64_t limit_bits;
    memcpy(&limit_bits, &limit, sizeof limit);
    if (fabs(limit) < FLT_MIN) /* by its bits, as a denormal double may compare equal to 0 */
        return limit_bits > 0 ? FLT_MIN : 0.0f;
    float nearest = (float)limit;
    int32_t bits;
    memcpy(&bits, &nearest, sizeof bits);
    if (nearest < limit)
        bits += bits > 0 ? 1 : -1;
    memcpy(&nearest, &bits, sizeof bits);
    return nearest;
}

MGPU_INLINE float mgpu_bucket_edge(const mgpu_buckets *b, int bucket) {
    if (bucket == 0 || bucket >= b->count)
        return bucket == 0 ? -INFINITY : INFINITY;
    return mgpu_float_from(b->kind == MGPU_BUCKETS_EVEN ? mgpu_even_limit(b, bucket - 1)
                                                        : b->limits[bucket - 1]);
}

/* Even buckets: a guess in floats, which the edges then correct. */
typedef struct mgpu_even_guess {
    float low, scale, last;
} mgpu_even_guess;

MGPU_INLINE mgpu_even_guess mgpu_even_guess_for(const mgpu_buckets *b) {
    const mgpu_even_guess guess = {(float)b->low, (float)(b->count / (b->high - b->low)),
                                   (float)(b->count - 1)};
    return guess;
}

/* `edges` is [count + 1]. The guess may be any bucket. */
MGPU_INLINE int mgpu_correct_bucket(const float *edges, int guess, float x) {
    while (x < edges[guess])
        guess--;
    while (x >= edges[guess + 1])
        guess++;
    return guess;
}

/* Given buckets: a search down a tree of edges. Node n, from 1, has the children 2 n and 2 n + 1,
 * and bucket b is the leaf 2^depth + b. A level's nodes are neighbours, so that threads which
 * search together read different banks. */
MGPU_INLINE int mgpu_tree_depth(const mgpu_buckets *b) {
    int depth = 0;
    while (1 << depth < b->count)
        depth++;
    return depth;
}

/* The edge of the first leaf under the node's second child. */
MGPU_INLINE float mgpu_tree_edge(const mgpu_buckets *b, int depth, int node) {
    int leaf = 2 * node + 1;
    while (leaf < 1 << depth)
        leaf *= 2;
    return mgpu_bucket_edge(b, leaf - (1 << depth));
}

/* ---- A histogram's sums ---- */

MGPU_INLINE mgpu_histogram_sums mgpu_no_histogram_sums(void) {
    const mgpu_histogram_sums none = {0, 0, 0, DBL_MAX, -DBL_MAX, 0, 0};
    return none;
}

MGPU_INLINE void mgpu_histogram_sums_add(mgpu_histogram_sums *to, mgpu_histogram_sums more) {
    to->count += more.count;
    to->zeros += more.zeros;
    to->non_finite += more.non_finite;
    to->min = more.min < to->min ? more.min : to->min;
    to->max = more.max > to->max ? more.max : to->max;
    to->sum += more.sum;
    to->sum_squares += more.sum_squares;
}

/* The kernels' loops see only the normal values, which are finite and not 0, and the non-finite
 * ones. The zeros are what is left, so a short vector can be padded with more of them. */
typedef struct mgpu_normal_sums {
    int normal, non_finite;
    float min, max;
    double sum, sum_squares;
} mgpu_normal_sums;

MGPU_INLINE mgpu_histogram_sums mgpu_histogram_sums_of(mgpu_normal_sums s, int values) {
    const int zeros = values - s.normal - s.non_finite;
    mgpu_histogram_sums sums = {zeros, zeros, s.non_finite, DBL_MAX, -DBL_MAX, 0, 0};
    if (zeros > 0)
        sums.min = sums.max = 0;
    const mgpu_histogram_sums normal = {s.normal, 0, 0, s.min, s.max, s.sum, s.sum_squares};
    if (s.normal > 0)
        mgpu_histogram_sums_add(&sums, normal);
    return sums;
}

/* ---- Images ---- */

/* A value's byte is fmaf(value, scale, offset), truncated. */
typedef struct mgpu_pixel_scale {
    float scale, offset;
} mgpu_pixel_scale;

MGPU_INLINE mgpu_pixel_scale mgpu_pixel_scale_for(float largest_magnitude, bool any_negative) {
    const float reach = any_negative ? 127.0f : 255.0f;
    const mgpu_pixel_scale s = {largest_magnitude < 1e-6f ? 0.0f : reach / largest_magnitude,
                                any_negative ? 128.0f : 0.0f};
    return s;
}

/* Of a pixel that is not finite: opaque red. */
MGPU_INLINE uint8_t mgpu_bad_pixel_byte(int channel) {
    return channel == 0 || channel == 3 ? 255 : 0;
}

#endif
