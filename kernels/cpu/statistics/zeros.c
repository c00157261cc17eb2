/* Counting zeros. */
#include <float.h>

#include "kernels/cpu/common/runs.h"

static void count_zeros_in(const void *job, mgpu_range values) {
    const mgpu_count_zeros_args *args = job;
    float buffer[RUN];
    ivec zeros = {0};
    for (int64_t first = values.begin; first < values.end; first += RUN) {
        const int count = run_length(first, values);
        const float *x = read_run(&args->x, first, count, buffer);
        int i = 0;
        for (; i + LANES <= count; i += LANES)
            zeros -= magnitude(load(x + i)) < FLT_MIN;
        zeros -= first_lanes(count - i) & (magnitude(load_first(x + i, count - i)) < FLT_MIN);
    }
    __atomic_fetch_add(&args->counts->zeros, lane_total(zeros), __ATOMIC_RELAXED);
}

KERNEL(count_zeros) {
    const int64_t values = args->x.rows * args->x.cols;
    if (!args->accumulate)
        *args->counts = (mgpu_zero_counts){0};
    args->counts->values += values;
    mgpu_team_for(cpu, values, values / 4, count_zeros_in, args);
}
