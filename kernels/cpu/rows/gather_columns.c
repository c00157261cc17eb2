#include "kernels/cpu/common/kernels.h"

enum { ROWS_AT_ONCE = 16 }; /* which share the reading of an entry, and stay in the L1 cache */

static void gather_column(const mgpu_gather_columns_args *g, int64_t first, int64_t rows,
                          int64_t col) {
    float sums[ROWS_AT_ONCE] = {0};
    const int64_t begin = g->starts ? g->starts[col] : col;
    const int64_t end = g->starts ? g->starts[col + 1] : col + 1;
    for (int64_t k = begin; k < end; k++) {
        const mgpu_matrix *m = &g->from[g->list[k] >> MGPU_SOURCE_SHIFT];
        const float *from = row_of(m, first) + mgpu_source_column(g->list[k]) * m->col_stride;
        for (int64_t r = 0; r < rows; r++)
            sums[r] = k == begin ? from[r * m->row_stride] : sums[r] + from[r * m->row_stride];
    }
    float *to = row_of(&g->to, first) + col;
    for (int64_t r = 0; r < rows; r++, to += g->to.row_stride)
        *to = g->accumulate ? *to + sums[r] : sums[r];
}

static void gather_rows(const void *job, mgpu_range rows) {
    const mgpu_gather_columns_args *g = job;
    for (int64_t first = rows.begin; first < rows.end; first += ROWS_AT_ONCE)
        for (int64_t col = 0; col < g->to.cols; col++)
            gather_column(g, first, min64(ROWS_AT_ONCE, rows.end - first), col);
}

KERNEL(gather_columns) {
    mgpu_team_for(cpu, args->to.rows, 2 * args->to.rows * args->to.cols, gather_rows, args);
}
