/* CUB as the baseline of argmax. */
#include "perf/bench/baselines.h"

#if MGPU_HAVE_CUB

#include "host/device/cuda_state.h"
#include "perf/bench/cub_argmax.h"

static mgpu_status run(bench_cub_argmax *a) {
    return mgpu_cuda_check(mgpu_bench_launch_cub_argmax(a), "its ArgMax");
}

static void repeat(void *context, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        mgpu_bench_must(run(context));
}

static mgpu_status start(bench_row *row, bench_cub_argmax *a) {
    if (row->settings->info.compute_capability < 80)
        return MGPU_FAIL(MGPU_ERROR_UNSUPPORTED, "it was built for compute capability 8.0");
    MGPU_TRY(run(a));
    a->scratch = mgpu_bench_alloc(row, (int64_t)a->scratch_bytes + 1);
    return run(a);
}

void mgpu_bench_cub_argmax(bench_row *row, mgpu_matrix x, void *results) {
    row->baseline.name = "CUB";
    int *offsets = mgpu_bench_host_zeros(x.rows + 1, sizeof *offsets);
    for (int64_t r = 0; r <= x.rows; r++)
        offsets[r] = (int)(r * x.cols);
    bench_cub_argmax a = {.x = x.data,
                          .offsets = mgpu_bench_upload(row, offsets, (x.rows + 1) * 4),
                          .rows = (int)x.rows,
                          .results = results,
                          .stream = mgpu_cuda_state_of(row->device)->launch.stream};
    if (start(row, &a) == MGPU_OK)
        row->baseline.time = mgpu_bench_time(row, repeat, &a);
    else
        mgpu_bench_excuse(&row->baseline, mgpu_last_error());
}

#else

void mgpu_bench_cub_argmax(bench_row *row, mgpu_matrix x, void *results) {
    (void)x, (void)results;
    row->baseline.name = "CUB";
    mgpu_bench_excuse(&row->baseline, "this build had no cub/cub.cuh");
}

#endif
