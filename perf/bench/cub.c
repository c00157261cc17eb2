/* CUB as the baseline of argmax, of counting zeros and of histograms. */
#include "perf/bench/baselines.h"

#if MGPU_HAVE_CUB

#include "host/device/cuda/state.h"
#include "kernels/statistics.h"
#include "perf/bench/cub_calls.h"

static mgpu_status run(bench_cub_call *c) {
    return mgpu_cuda_check(mgpu_bench_launch_cub(c), "its launch");
}

static void repeat(void *context, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        mgpu_bench_must(run(context));
}

static mgpu_status start(bench_row *row, bench_cub_call *c) {
    if (row->settings->info.compute_capability < 80)
        return MGPU_FAIL(MGPU_ERROR_UNSUPPORTED, "it was built for compute capability 8.0");
    MGPU_TRY(run(c));
    c->scratch = mgpu_bench_alloc(row, (int64_t)c->scratch_bytes + 1);
    return run(c);
}

static void measure(bench_row *row, mgpu_matrix x, bench_cub_call c) {
    row->baseline.name = "CUB";
    c.x = x.data;
    c.values = (int)(x.rows * x.cols);
    c.stream = mgpu_cuda_state_of(row->device)->launch.stream;
    if (start(row, &c) == MGPU_OK)
        row->baseline.time = mgpu_bench_time(row, repeat, &c);
    else
        mgpu_bench_excuse(&row->baseline, mgpu_last_error());
}

void mgpu_bench_cub_argmax(bench_row *row, mgpu_matrix x, void *results) {
    int *offsets = mgpu_bench_host_zeros(x.rows + 1, sizeof *offsets);
    for (int64_t r = 0; r <= x.rows; r++)
        offsets[r] = (int)(r * x.cols);
    measure(row, x,
            (bench_cub_call){.algorithm = BENCH_CUB_ARGMAX,
                             .parts = (int)x.rows,
                             .bounds = mgpu_bench_upload(row, offsets, (x.rows + 1) * 4),
                             .results = results});
}

void mgpu_bench_cub_sum(bench_row *row, mgpu_matrix x, void *sum) {
    measure(row, x, (bench_cub_call){.algorithm = BENCH_CUB_SUM, .results = sum});
}

void mgpu_bench_cub_histogram(bench_row *row, mgpu_matrix x, const double *limits, int buckets,
                              void *counts) {
    const mgpu_buckets given = {.kind = MGPU_BUCKETS_GIVEN, .count = buckets, .limits = limits};
    float *edges = mgpu_bench_host_zeros(buckets + 1, sizeof *edges);
    for (int i = 0; i <= buckets; i++)
        edges[i] = mgpu_bucket_edge(&given, i);
    measure(row, x,
            (bench_cub_call){.algorithm = BENCH_CUB_HISTOGRAM,
                             .parts = buckets,
                             .bounds = mgpu_bench_upload(row, edges, (buckets + 1) * 4),
                             .results = counts});
}

#else

static void excuse(bench_row *row) {
    row->baseline.name = "CUB";
    mgpu_bench_excuse(&row->baseline, "this build had no cub/cub.cuh");
}

void mgpu_bench_cub_argmax(bench_row *row, mgpu_matrix x, void *results) {
    (void)x, (void)results;
    excuse(row);
}

void mgpu_bench_cub_sum(bench_row *row, mgpu_matrix x, void *sum) {
    (void)x, (void)sum;
    excuse(row);
}

void mgpu_bench_cub_histogram(bench_row *row, mgpu_matrix x, const double *limits, int buckets,
                              void *counts) {
    (void)x, (void)limits, (void)buckets, (void)counts;
    excuse(row);
}

#endif
