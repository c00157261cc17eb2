/* Softmax of rows too short to fill vectors. A group of them is turned on its side, so that each
 * lane has a row of its own, and no maximum or sum crosses lanes. */
#ifndef MGPU_KERNELS_CPU_ROWS_SHORT_ROWS_H
#define MGPU_KERNELS_CPU_ROWS_SHORT_ROWS_H

#include "kernels/cpu/common/sources.h"
#include "kernels/cpu/rows/row_passes.h"

enum { SHORT_COLS = 32, GROUP_ROWS = 32 };

typedef struct row_group {
    _Alignas(64) float columns[SHORT_COLS][GROUP_ROWS];
    mgpu_range rows;
    int64_t cols;
} row_group;

/* Takes as many of `rows` as fit. Spare lanes are 0. */
INLINE void read_group(row_group *g, const mgpu_matrix *m, mgpu_range rows) {
    g->rows = (mgpu_range){rows.begin, min64(rows.begin + GROUP_ROWS, rows.end)};
    g->cols = m->cols;
    if (length(g->rows) % LANES)
        memset(g->columns, 0, (size_t)g->cols * sizeof g->columns[0]);
    transpose(row_of(m, rows.begin), m->row_stride, 1.0f, g->cols, length(g->rows), GROUP_ROWS,
              g->columns[0]);
}

INLINE void write_group(const row_group *g, const mgpu_matrix *m) {
    transpose(g->columns[0], GROUP_ROWS, 1.0f, length(g->rows), g->cols, m->row_stride,
              row_of(m, g->rows.begin));
}

/* As row_max() and find_max() give them, for the vector of rows from the group's r-th on. */
typedef struct maxima {
    vec values, columns;
} maxima;

INLINE maxima group_maxima(const row_group *g, int64_t r) {
    maxima best = {splat(-INFINITY), splat(0.0f)};
    for (int64_t c = 0; c < g->cols; c++) {
        const vec x = load(&g->columns[c][r]);
        best.columns = choose(x > best.values, splat((float)c), best.columns);
        best.values = larger(x, best.values);
    }
    return best;
}

/* Replaces those rows by factor * softmax, and returns their sums of e^(x - max). */
INLINE vec group_softmax(row_group *g, int64_t r, vec max, float factor) {
    const int64_t cols = g->cols;
    vec sum = {0};
    for (int64_t c = 0; c < cols; c++) {
        const vec terms = exponential(load(&g->columns[c][r]) - max);
        store(&g->columns[c][r], terms);
        sum += terms;
    }
    const vec scale = factor / sum;
    for (int64_t c = 0; c < cols; c++)
        store(&g->columns[c][r], scale * load(&g->columns[c][r]));
    return sum;
}

#endif
