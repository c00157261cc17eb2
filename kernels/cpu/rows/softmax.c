#include "kernels/cpu/rows/short_rows.h"

static void softmax_short_rows(const void *job, mgpu_range rows) {
    const mgpu_softmax_args *args = job;
    row_group g;
    for (; rows.begin < rows.end; rows.begin = g.rows.end) {
        read_group(&g, &args->x, rows);
        for (int64_t r = 0; r < length(g.rows); r += LANES)
            group_softmax(&g, r, group_maxima(&g, r).values, 1.0f);
        write_group(&g, &args->y);
    }
}

static void softmax_rows(const void *job, mgpu_range rows) {
    const mgpu_softmax_args *args = job;
    const int64_t cols = args->x.cols;
    for (int64_t r = rows.begin; r < rows.end; r++) {
        const float *x = row_of(&args->x, r);
        float *y = row_of(&args->y, r);
        normalise(exponentiate(x, cols, row_max(x, cols), y), 1.0f, y, cols);
    }
}

KERNEL(softmax) {
    if (args->x.cols > 0)
        mgpu_team_for(cpu, args->x.rows, softmax_cycles(&args->x),
                      args->x.cols <= SHORT_COLS ? softmax_short_rows : softmax_rows, args);
}

static void argmax_rows(const void *job, mgpu_range rows) {
    const mgpu_argmax_args *args = job;
    for (int64_t r = rows.begin; r < rows.end; r++) {
        const float *x = row_of(&args->x, r);
        args->index[r] = find_max(x, args->x.cols, row_max(x, args->x.cols));
    }
}

KERNEL(argmax) {
    mgpu_team_for(cpu, args->x.rows, softmax_cycles(&args->x) / 4, argmax_rows, args);
}
