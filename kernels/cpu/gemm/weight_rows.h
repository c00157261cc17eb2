/* Reading the rows of a kernel for one or two rows of inputs, where the reading sets the pace.
 *
 * A kernel's rows are padded to half a cache line, so every other one may start in the middle of a
 * line. A vector as wide as a line then lies across two, and takes about twice as long to come from
 * L2. Such a row is read in whole lines, which are shifted in registers. */
#ifndef MGPU_KERNELS_CPU_GEMM_WEIGHT_ROWS_H
#define MGPU_KERNELS_CPU_GEMM_WEIGHT_ROWS_H

#include "kernels/cpu/common/kernels.h"

enum { MOST_ROW_VECTORS = 12 };

INLINE bool splits_lines(int64_t ld) {
    return LANES == 16 && ld % LANES == LANES / 2;
}

/* Only `last` lanes of the last vector are read. If `is_shifted`, so is half a vector before w. */
INLINE void load_weights(const float *w, int vectors, int64_t last, bool is_shifted,
                         vec b[MOST_ROW_VECTORS]) {
    const int half = LANES / 2;
    vec before = is_shifted ? in_register(load_first(w - half, vectors > 1 ? LANES : half + last))
                            : splat(0.0f);
    UNROLL for (int v = 0; v < MOST_ROW_VECTORS; v++) {
        const int64_t left =
            (int64_t)(vectors - 1 - v) * LANES + last; /* lanes, from this vector */
        if (v >= vectors)
            continue;
        if (!is_shifted) {
            b[v] = in_register(load_first(w + v * LANES, v < vectors - 1 ? LANES : last));
            continue;
        }
        const vec line = in_register(
            load_first(w + v * LANES + half, v < vectors - 2 ? LANES : max64(0, left - half)));
        b[v] = shuffle(before, line, lane_numbers() + half);
        before = line;
    }
}

#endif
