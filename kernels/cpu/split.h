/* A tall batch through a small layer has too few weights to share out among threads. So its rows
 * are shared out instead: each part sums into its own slab of scratch, and the slabs are added in
 * order. The parts follow from the shape alone, which keeps the bits the same on any team. */
#ifndef MGPU_KERNELS_CPU_SPLIT_H
#define MGPU_KERNELS_CPU_SPLIT_H

#include "kernels/cpu/team.h"

/* A slab holds dw and dbias. Never fewer for more rows, so scratch serves any shorter batch. */
static inline int64_t gradient_slabs(int64_t rows, int64_t in, int64_t out) {
    enum { LEAST_ROWS = 512, MOST_SLABS = 64, MOST_FLOATS = 1 << 19 };
    const int64_t fit = MOST_FLOATS / (in + 1) / max64(out, 1);
    const int64_t limit = min64(min64(rows / LEAST_ROWS, MOST_SLABS), fit);
    int64_t slabs = 1; /* a power of two, which divides evenly among most teams */
    while (slabs * 2 <= limit)
        slabs *= 2;
    return slabs;
}

/* The rows of a convolution's weights. */
static inline int64_t patch_floats(const mgpu_window_shape *s) {
    return (int64_t)s->size * s->size * s->channels;
}

/* A convolution's workspace also holds its transposed weights, in panels of up to this width. */
enum { WIDEST_PANEL = 64 };

#endif
