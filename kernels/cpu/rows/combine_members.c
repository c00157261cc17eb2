#include "kernels/cpu/common/kernels.h"
#include "kernels/ensemble.h"

static void combine_rows(const void *job, mgpu_range rows) {
    const mgpu_combine_members_args *c = job;
    for (int64_t row = rows.begin; row < rows.end; row++)
        for (int64_t col = 0; col < c->mean.cols; col++) {
            const mgpu_member_sums sums = mgpu_combine(&c->members, c->mean.cols, row, col);
            row_of(&c->mean, row)[col] = sums.mean;
            if (c->spread.data)
                row_of(&c->spread, row)[col] = sums.spread;
        }
}

KERNEL(combine_members) {
    mgpu_team_for(cpu, args->mean.rows, 8 * args->members.rows * args->members.cols, combine_rows,
                  args);
}
