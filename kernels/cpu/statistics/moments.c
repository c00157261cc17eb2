/* The moments of columns. */
#include "kernels/moments.h"

#include "kernels/cpu/common/kernels.h"

static void find_parts(const void *job, mgpu_range items) {
    const mgpu_moments_args a = *(const mgpu_moments_args *)job;
    for (int64_t i = items.begin; i < items.end; i++)
        a.parts[i] = mgpu_moments_of_part(&a, i / a.x.source.cols, i % a.x.source.cols);
}

KERNEL(moments) {
    const int64_t cols = args->x.source.cols;
    if (args->rows == 0 || cols == 0)
        return;
    mgpu_team_for(cpu, mgpu_moments_parts(args->rows) * cols, 10 * args->rows * cols, find_parts,
                  args);
    for (int64_t col = 0; col < cols; col++)
        mgpu_moments_add_parts(args, col);
}
