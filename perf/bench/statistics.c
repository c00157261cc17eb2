/* The operations of mgpu/statistics.h. Every count is checked, and must be exact. */
#include <math.h>
#include <stdlib.h>

#include "host/core/matrix.h"
#include "perf/bench/call.h"

enum { THRESHOLDS = 201, SIDE = 28 };

/* What a row needs beyond a call, with which it starts. */
typedef struct summary {
    call c;
    mgpu_histogram_options histogram;
    mgpu_pr_options pr;
    mgpu_histogram_sums *sums;
    double limits[MGPU_DEFAULT_BUCKETS];
    int slots;         /* of the result, which holds that many 64-bit counts */
    int64_t *expected; /* [slots] */
    double sum;
} summary;

static summary *summary_of(call *c) {
    return (summary *)c;
}

static int64_t values_in(const call *c) {
    return c->shape.rows * c->shape.cols;
}

/* Makes the result, and finds what it must be. slot_of() places value i. */
static void expect_counts(summary *s, int slots, int (*slot_of)(const summary *s, int64_t i)) {
    int64_t *counts = mgpu_bench_host_zeros(slots, sizeof *counts);
    const int64_t values = values_in(&s->c);
    double sum = 0;
#pragma omp parallel for reduction(+ : counts[:slots], sum) if (values > 1 << 20)
    for (int64_t i = 0; i < values; i++) {
        counts[slot_of(s, i)]++;
        sum += mgpu_bench_initial(&s->c.a, 0, i);
    }
    s->c.result = mgpu_bench_output(&s->c.row, MGPU_I32, slots, 2);
    s->slots = slots;
    s->expected = counts;
    s->sum = sum;
}

/* Ours are 64 bits wide, and CUB's 32. */
static void compare_words(call *c, int words_a_count) {
    const summary *s = summary_of(c);
    int32_t *words = mgpu_bench_host_zeros(2 * s->slots, sizeof *words);
    mgpu_bench_must(mgpu_device_copy(c->row.device, words, c->result.data, 8 * s->slots));
    for (int i = 0; i < s->slots; i++) {
        const double high = words_a_count == 2 ? 0x1p32 * words[2 * i + 1] : 0;
        mgpu_bench_compare(&c->row, words[words_a_count * i] + high, (double)s->expected[i]);
    }
    free(words);
}

static void compare_counts(call *c) {
    compare_words(c, 2);
}

/* As a yes or a no, since the row has no tolerance. */
static void compare_sum(call *c, double sum, double tolerance) {
    mgpu_bench_compare(&c->row, fabs(sum - summary_of(c)->sum) <= tolerance * (double)values_in(c),
                       true);
}

/* The operation reads and writes that many bytes. */
static void measure_summary(call *c, int64_t bytes) {
    if (!mgpu_bench_on_gpu(c->row.settings) || c->row.type != MGPU_F32)
        c->baseline = NULL;
    c->row.tolerance = 0;
    mgpu_bench_measure_call(c);
    c->row.floor = mgpu_bench_copy_floor(&c->row, bytes);
}

/* ---- Zeros ---- */

static mgpu_status run_zeros(call *c) {
    return mgpu_count_zeros(c->row.device, c->a.m, c->result.data, false);
}

static int zero_or_other(const summary *s, int64_t i) {
    return mgpu_bench_initial(&s->c.a, 0, i) != 0;
}

static void compare_cub_sum(call *c) {
    compare_sum(c,
                mgpu_bench_read(&c->row, mgpu_matrix_packed(c->result.data, MGPU_F32, 1, 1), 0, 0),
                1e-5);
}

/* The plain sum is the fastest of its reductions. */
static void cub_sum(call *c) {
    c->compare = compare_cub_sum;
    mgpu_bench_cub_sum(&c->row, c->a.m, c->result.data);
}

static void bench_zeros(summary *s) {
    s->c.run = run_zeros;
    s->c.compare = compare_counts;
    s->c.baseline = cub_sum;
    expect_counts(s, 2, zero_or_other);
    s->expected[1] = values_in(&s->c);
    measure_summary(&s->c, mgpu_matrix_span(s->c.a.m));
}

/* ---- Histograms ---- */

static mgpu_status run_histogram(call *c) {
    const summary *s = summary_of(c);
    return mgpu_histogram(c->row.device, c->a.m, c->result.data, s->sums, &s->histogram);
}

static int buckets_of(const summary *s) {
    return s->histogram.buckets ? s->histogram.buckets : MGPU_DEFAULT_BUCKETS;
}

static int bucket_of(const summary *s, int64_t i) {
    const double x = mgpu_bench_initial(&s->c.a, 0, i);
    int first = 0;
    for (int last = buckets_of(s) - 1; first < last;) {
        const int middle = (first + last) / 2;
        if (s->limits[middle] > x)
            last = middle;
        else
            first = middle + 1;
    }
    return first;
}

static void compare_histogram(call *c) {
    mgpu_histogram_sums sums;
    mgpu_bench_must(mgpu_device_copy(c->row.device, &sums, summary_of(c)->sums, sizeof sums));
    compare_sum(c, sums.sum, 1e-10);
    compare_counts(c);
}

static void compare_cub_histogram(call *c) {
    compare_words(c, 1);
}

static void cub_histogram(call *c) {
    const summary *s = summary_of(c);
    c->compare = compare_cub_histogram;
    mgpu_bench_cub_histogram(&c->row, c->a.m, s->limits, s->slots, c->result.data);
}

/* With `given`, the limits of those buckets are passed as the caller's own. */
static void bench_buckets(summary *s, int buckets, bool given) {
    bench_row *row = &s->c.row;
    mgpu_histogram_options *o = &s->histogram;
    mgpu_histogram_options_init(o, sizeof *o);
    o->buckets = buckets;
    o->low = -1;
    mgpu_bench_must(mgpu_histogram_limits(o, s->limits));
    if (given) {
        void *limits = mgpu_bench_alloc(row, sizeof s->limits);
        mgpu_bench_must(mgpu_device_copy(row->device, limits, s->limits, sizeof s->limits));
        o->limits = limits;
    }
    mgpu_bench_must(mgpu_histogram_scratch_size(row->device, &o->scratch_bytes));
    o->scratch = mgpu_bench_alloc(row, o->scratch_bytes);
    s->sums = mgpu_bench_alloc(row, sizeof *s->sums);
    s->c.run = run_histogram;
    s->c.compare = compare_histogram;
    s->c.baseline = cub_histogram;
    expect_counts(s, buckets_of(s), bucket_of);
    measure_summary(&s->c, mgpu_matrix_span(s->c.a.m) + 8 * s->slots);
}

static void bench_histogram(summary *s) {
    bench_buckets(s, 0, false);
}

static void bench_even(summary *s) {
    bench_buckets(s, 256, false);
}

static void bench_limits(summary *s) {
    bench_buckets(s, 256, true);
}

/* ---- Precision and recall ---- */

static mgpu_status run_pr(call *c) {
    return mgpu_pr_count(c->row.device, c->a.m, c->b.m, THRESHOLDS, c->result.data,
                         &summary_of(c)->pr);
}

static int pr_slot_of(const summary *s, int64_t i) {
    const int64_t row = i / s->c.shape.cols, col = i % s->c.shape.cols;
    const double label = mgpu_bench_initial(&s->c.b, row, 0);
    const bool truth = label == (s->pr.kind == MGPU_PR_CLASSES ? (double)col : 1);
    const float place = (float)(mgpu_bench_initial(&s->c.a, 0, i) * (THRESHOLDS - 1));
    return (int)(2 * col + truth) * THRESHOLDS + (int)place;
}

/* One column has boolean labels. */
static void bench_pr(summary *s) {
    const int classes = (int)s->c.shape.cols;
    mgpu_pr_options_init(&s->pr, sizeof s->pr);
    s->pr.kind = classes > 1 ? MGPU_PR_CLASSES : MGPU_PR_PROBABILITIES;
    s->c.b = classes > 1 ? mgpu_bench_labels(&s->c.row, s->c.shape.rows, classes)
                         : mgpu_bench_booleans(&s->c.row, s->c.shape.rows);
    s->c.run = run_pr;
    s->c.compare = compare_counts;
    expect_counts(s, classes * 2 * THRESHOLDS, pr_slot_of);
    measure_summary(&s->c, mgpu_matrix_span(s->c.a.m) + mgpu_matrix_span(s->c.b.m));
}

/* ---- Images ---- */

static mgpu_status run_montage(call *c) {
    return mgpu_montage(c->row.device, c->a.m, (mgpu_image_shape){SIDE, SIDE, 1},
                        c->result.rows / SIDE, c->result.cols / SIDE, c->result);
}

static double expected_montage(const call *c, int64_t r, int64_t col) {
    const int64_t image = r / SIDE * (c->result.cols / SIDE) + col / SIDE;
    return mgpu_bench_initial(&c->a, image, r % SIDE * SIDE + col % SIDE);
}

static void bench_montage(summary *s) {
    call *c = &s->c;
    const int64_t across = (int64_t)sqrt((double)c->shape.rows);
    c->run = run_montage;
    c->expected = expected_montage;
    c->result = mgpu_bench_output(&c->row, MGPU_F32, across * SIDE, across * SIDE);
    measure_summary(c, 2 * mgpu_matrix_span(c->result));
}

static mgpu_status run_pixels(call *c) {
    return mgpu_image_pixels(c->row.device, c->a.m, 1, c->result);
}

static double expected_pixel(const call *c, int64_t r, int64_t col) {
    double largest = 0;
    for (int64_t k = 0; k < c->shape.cols; k++)
        largest = fmax(largest, fabs(mgpu_bench_initial(&c->a, r, k)));
    return truncf(fmaf((float)mgpu_bench_initial(&c->a, r, col), 127 / (float)largest, 128));
}

static void bench_pixels(summary *s) {
    call *c = &s->c;
    c->run = run_pixels;
    c->expected = expected_pixel;
    c->result = mgpu_bench_output(&c->row, MGPU_U8, c->shape.rows, c->shape.cols);
    measure_summary(c, 5 * values_in(c));
}

/* ---- The list ---- */

static const size large = {NULL, {4000, 1000, 0}, {64000, 1000, 0}, {3, 1000, 0}},
                  layer = {NULL, {784, 64, 0}, {784, 64, 0}, {78, 8, 0}},
                  bias = {NULL, {1, 10, 0}, {1, 10, 0}, {1, 10, 0}},
                  column = {NULL, {4000000, 1, 0}, {64000000, 1, 0}, {1001, 1, 0}},
                  classes = {NULL, {400000, 10, 0}, {6400000, 10, 0}, {101, 10, 0}},
                  images = {NULL, {5184, 784, 0}, {82944, 784, 0}, {4, 784, 0}};

/* The values are even over [-1, 1], and then clamped: to [0, 1] they are a ReLU's outputs. */
static const struct {
    const char *name;
    void (*bench)(summary *s);
    const size *size;
    mgpu_dtype type;
    double least, most;
} summaries[] = {{"zeros", bench_zeros, &large, MGPU_F32, 0, 1},
                 {"zeros-bf16", bench_zeros, &large, MGPU_BF16, 0, 1},
                 {"histogram", bench_histogram, &large, MGPU_F32, -1, 1},
                 {"histogram-relu", bench_histogram, &large, MGPU_F32, 0, 1},
                 {"histogram-constant", bench_histogram, &large, MGPU_F32, 0.5, 0.5},
                 {"histogram-bf16", bench_histogram, &large, MGPU_BF16, -1, 1},
                 {"histogram-layer", bench_histogram, &layer, MGPU_F32, -1, 1},
                 {"histogram-bias", bench_histogram, &bias, MGPU_F32, -1, 1},
                 {"even-buckets", bench_even, &large, MGPU_F32, -1, 1},
                 {"own-limits", bench_limits, &large, MGPU_F32, -1, 1},
                 {"pr-boolean", bench_pr, &column, MGPU_F32, 0, 1},
                 {"pr-classes", bench_pr, &classes, MGPU_F32, 0, 1},
                 {"montage", bench_montage, &images, MGPU_F32, -1, 1},
                 {"pixels", bench_pixels, &images, MGPU_F32, -1, 1}};

void mgpu_bench_statistics(const bench_settings *settings, json_t *rows) {
    for (size_t i = 0; i < sizeof summaries / sizeof *summaries; i++) {
        summary s = {.expected = NULL};
        call *c = &s.c;
        if (!mgpu_bench_begin_call(c, settings, "statistics", summaries[i].name, summaries[i].size))
            continue;
        c->row.type = summaries[i].type;
        c->a = mgpu_bench_clamped(&c->row, c->row.type, c->shape.rows, c->shape.cols,
                                  summaries[i].least, summaries[i].most);
        summaries[i].bench(&s);
        free(s.expected);
        mgpu_bench_end(&c->row, rows);
    }
}
