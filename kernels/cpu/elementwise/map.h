/* MAP_KERNEL(name) makes an elementwise operation's kernel from the file's own value(a, b) and
 * slope(by, a, b), which are inlined into its loops. */
#ifndef MGPU_KERNELS_CPU_ELEMENTWISE_MAP_H
#define MGPU_KERNELS_CPU_ELEMENTWISE_MAP_H

#include "kernels/cpu/common/kernels.h"

INLINE vec value(vec a, vec b);
INLINE vec slope(int by, vec a, vec b);

static inline void map_rows(const void *job, mgpu_range rows) {
    const mgpu_elementwise_args *m = job;
    for (int64_t row = rows.begin; row < rows.end; row++)
        for (int64_t col = 0; col < m->to.cols; col += LANES) {
            const int64_t count = m->to.cols - col;
            const vec a = load_first(row_of(&m->x[0], row) + col, count);
            const vec b = load_first(row_of(&m->x[1], row) + col, count);
            float *to = row_of(&m->to, row) + col;
            const vec result =
                m->dy.data ? load_first(row_of(&m->dy, row) + col, count) * slope(m->by, a, b)
                           : value(a, b);
            store_first(to, m->accumulate ? load_first(to, count) + result : result, count);
        }
}

#define MAP_KERNEL(name)                                                                           \
    KERNEL(name) {                                                                                 \
        const int64_t vectors = args->to.rows * divide_up(args->to.cols, LANES);                   \
        mgpu_team_for(cpu, args->to.rows, 4 * vectors, map_rows, args);                            \
    }

#endif
