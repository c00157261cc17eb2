/* Single operations, each called on its own through mgpu/ops.h. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "perf/bench/bench.h"

enum { SPOTS = 200 }; /* the elements that a check reads back */

typedef struct shape {
    int64_t rows, cols;
    int64_t out; /* of a dense layer, whose inputs are the columns */
} shape;

/* One call's arguments. Each operation uses the fields that it needs. */
typedef struct call {
    bench_row row;
    shape shape;
    mgpu_status (*run)(struct call *c);
    bench_array a, b;
    mgpu_matrix result;
    mgpu_dense_options dense;
    mgpu_activation_options activation;
    mgpu_loss_options loss;
    mgpu_loss_sums *sums;
    mgpu_optimizer_arrays arrays;
    int64_t *index;
} call;

static void repeat_call(void *context, int64_t count) {
    call *c = context;
    for (int64_t i = 0; i < count; i++)
        mgpu_bench_must(c->run(c));
}

static void time_call(call *c) {
    c->row.time = mgpu_bench_time(&c->row, repeat_call, c);
}

/* Calls the operation once, and compares a scattering of its result. */
static void check_call(call *c, double (*expected)(const call *c, int64_t r, int64_t col)) {
    repeat_call(c, 1);
    for (int64_t i = 0; i < SPOTS; i++) {
        const int64_t spot = mgpu_bench_spot(i, c->result.rows * c->result.cols);
        const int64_t r = spot / c->result.cols, col = spot % c->result.cols;
        mgpu_bench_compare(&c->row, mgpu_bench_read(&c->row, c->result, r, col),
                           expected(c, r, col));
    }
}

/* ---- Dense layers: result = a b, with a or b transposed for the gradients ---- */

static mgpu_status run_forward(call *c) {
    return mgpu_dense_forward(c->row.device, c->a.m, c->b.m, NULL, c->result, NULL);
}

static mgpu_status run_backward_input(call *c) {
    return mgpu_dense_backward_input(c->row.device, c->a.m, c->b.m, c->result, NULL);
}

static mgpu_status run_backward_weights(call *c) {
    return mgpu_dense_backward_weights(c->row.device, c->a.m, c->b.m, c->result, NULL, &c->dense);
}

static double expected_product(const call *c, int64_t r, int64_t col) {
    const bool flip_a = c->run == run_backward_weights, flip_b = c->run == run_backward_input;
    double sum = 0;
    for (int64_t k = 0; k < (flip_a ? c->a.m.rows : c->a.m.cols); k++)
        sum += mgpu_bench_initial(&c->a, flip_a ? k : r, flip_a ? r : k) *
               mgpu_bench_initial(&c->b, flip_b ? col : k, flip_b ? k : col);
    return sum;
}

static void bench_product(call *c, mgpu_matrix a, mgpu_matrix b) {
    c->result = mgpu_bench_output(&c->row, a.rows, b.cols);
    check_call(c, expected_product);
    time_call(c);
    c->row.openblas = mgpu_bench_openblas(&c->row, a, b, c->result);
    c->row.floor = mgpu_bench_arithmetic_floor(&c->row, (double)(a.rows * a.cols * b.cols));
}

static void bench_forward(call *c) {
    c->run = run_forward;
    c->a = mgpu_bench_random(&c->row, MGPU_F32, c->shape.rows, c->shape.cols);
    c->b = mgpu_bench_random(&c->row, MGPU_F32, c->shape.cols, c->shape.out);
    bench_product(c, c->a.m, c->b.m);
}

static void bench_backward_input(call *c) {
    c->run = run_backward_input;
    c->a = mgpu_bench_random(&c->row, MGPU_F32, c->shape.rows, c->shape.out);
    c->b = mgpu_bench_random(&c->row, MGPU_F32, c->shape.cols, c->shape.out);
    bench_product(c, c->a.m, mgpu_matrix_transposed(c->b.m));
}

static void bench_backward_weights(call *c) {
    c->run = run_backward_weights;
    c->a = mgpu_bench_random(&c->row, MGPU_F32, c->shape.rows, c->shape.cols);
    c->b = mgpu_bench_random(&c->row, MGPU_F32, c->shape.rows, c->shape.out);
    mgpu_dense_options_init(&c->dense, sizeof c->dense);
    mgpu_bench_must(mgpu_dense_scratch_size(c->row.device, c->shape.rows, c->shape.cols,
                                            c->shape.out, &c->dense.scratch_bytes));
    c->dense.scratch = mgpu_bench_alloc(&c->row, c->dense.scratch_bytes);
    bench_product(c, mgpu_matrix_transposed(c->a.m), c->b.m);
}

/* ---- Operations that take a to a result of the same shape ---- */

static void make_arrays(call *c, mgpu_dtype type) {
    c->a = mgpu_bench_random(&c->row, type, c->shape.rows, c->shape.cols);
    c->result = mgpu_bench_output(&c->row, c->shape.rows, c->shape.cols);
}

static void time_against_copy(call *c, int64_t bytes_an_element) {
    time_call(c);
    c->row.floor = mgpu_bench_copy_floor(&c->row, c->shape.rows * c->shape.cols * bytes_an_element);
}

static mgpu_status run_relu_dropout(call *c) {
    return mgpu_activation_forward(c->row.device, c->a.m, NULL, c->result, &c->activation);
}

static void bench_relu_dropout(call *c) {
    c->run = run_relu_dropout;
    make_arrays(c, MGPU_F32);
    mgpu_activation_options_init(&c->activation, sizeof c->activation);
    c->activation.activation = MGPU_ACTIVATION_RELU;
    c->activation.keep_prob = 0.5f;
    time_against_copy(c, 8);

    /* What is kept must be right, and about half of the positive elements must be kept. */
    int positive = 0, kept = 0;
    for (int64_t i = 0; i < SPOTS; i++) {
        const int64_t spot = mgpu_bench_spot(i, c->shape.rows * c->shape.cols);
        const double x = mgpu_bench_initial(&c->a, 0, spot);
        const double y = mgpu_bench_read(&c->row, c->result, 0, spot);
        positive += x > 0;
        kept += y != 0;
        if (y != 0)
            mgpu_bench_compare(&c->row, y, 2 * fmax(x, 0));
    }
    if (fabs(kept - 0.5 * positive) > 2 * sqrt(positive)) /* four standard deviations */
        mgpu_bench_compare(&c->row, kept, 0.5 * positive);
}

static mgpu_status run_softmax(call *c) {
    return mgpu_softmax(c->row.device, c->a.m, c->result);
}

static double expected_softmax(const call *c, int64_t r, int64_t col) {
    double sum = 0;
    for (int64_t k = 0; k < c->shape.cols; k++)
        sum += exp(mgpu_bench_initial(&c->a, r, k));
    return exp(mgpu_bench_initial(&c->a, r, col)) / sum;
}

static void bench_softmax(call *c) {
    c->run = run_softmax;
    make_arrays(c, MGPU_F32);
    check_call(c, expected_softmax);
    time_against_copy(c, 8);
}

static mgpu_status run_cross_entropy(call *c) {
    return mgpu_loss(c->row.device, c->a.m, c->b.m, c->sums, &c->loss);
}

static double expected_loss_gradient(const call *c, int64_t r, int64_t col) {
    const bool is_label = (double)col == mgpu_bench_initial(&c->b, r, 0);
    return (expected_softmax(c, r, col) - is_label) / (double)c->shape.rows;
}

static void bench_cross_entropy(call *c) {
    c->run = run_cross_entropy;
    make_arrays(c, MGPU_F32);
    c->b = mgpu_bench_labels(&c->row, c->shape.rows, c->shape.cols);
    c->sums = mgpu_bench_alloc(&c->row, sizeof *c->sums);
    mgpu_loss_options_init(&c->loss, sizeof c->loss);
    c->loss.gradient = c->result;
    mgpu_bench_must(mgpu_loss_scratch_size(c->row.device, &c->loss.scratch_bytes));
    c->loss.scratch = mgpu_bench_alloc(&c->row, c->loss.scratch_bytes);
    check_call(c, expected_loss_gradient);
    time_against_copy(c, 8);
}

static mgpu_status run_gather(call *c) {
    return mgpu_gather_rows(c->row.device, c->a.m, c->index, 0.5f, 0.0f, c->result);
}

static double expected_gather(const call *c, int64_t r, int64_t col) {
    return 0.5 * mgpu_bench_initial(&c->a, mgpu_bench_spot(r, c->shape.rows), col);
}

static void bench_gather(call *c) {
    c->run = run_gather;
    make_arrays(c, MGPU_U8);
    const int64_t rows = c->shape.rows, bytes = rows * (int64_t)sizeof *c->index;
    int64_t *index = mgpu_bench_host_zeros(rows, sizeof *index);
    for (int64_t r = 0; r < rows; r++)
        index[r] = mgpu_bench_spot(r, rows);
    c->index = mgpu_bench_alloc(&c->row, bytes);
    mgpu_bench_must(mgpu_device_copy(c->row.device, c->index, index, bytes));
    free(index);
    check_call(c, expected_gather);
    time_against_copy(c, 5);
}

static mgpu_status run_adam(call *c) {
    return mgpu_optimizer_update(c->row.device, c->arrays, 0, NULL, NULL);
}

static double expected_adam(const call *c, int64_t r, int64_t col) {
    const double g = mgpu_bench_initial(&c->a, r, col);
    return -0.001 * g / (fabs(g) + 1e-8);
}

static float *device_zeros(bench_row *row, int64_t count) {
    float *zeros = mgpu_bench_host_zeros(count, sizeof *zeros);
    float *memory = mgpu_bench_alloc(row, count * 4);
    mgpu_bench_must(mgpu_device_copy(row->device, memory, zeros, count * 4));
    free(zeros);
    return memory;
}

static void bench_adam(call *c) {
    const int64_t count = c->shape.rows * c->shape.cols;
    c->run = run_adam;
    c->a = mgpu_bench_random(&c->row, MGPU_F32, c->shape.rows, c->shape.cols);
    c->result = c->a.m;
    c->result.data = device_zeros(&c->row, count);
    c->arrays = (mgpu_optimizer_arrays){count,
                                        c->result.data,
                                        c->a.m.data,
                                        device_zeros(&c->row, count),
                                        device_zeros(&c->row, count),
                                        NULL};
    check_call(c, expected_adam);
    /* It makes seven passes over four arrays, which may fit in a cache where seven would not. */
    time_against_copy(c, 16);
    c->row.floor *= 7.0 / 4;
}

/* ---- The list ---- */

typedef struct size {
    const char *name;
    shape cpu, gpu, quick;
} size;

/* The largest layer of each standard workload. */
static const size layers[] = {{"small", {64, 784, 64}, {64, 784, 64}, {16, 96, 16}},
                              {"narrow", {4096, 64, 64}, {262144, 64, 64}, {1024, 16, 16}},
                              {"wide", {512, 1024, 1024}, {8192, 4096, 4096}, {64, 128, 128}},
                              {0}};
static const size logits[] = {{"short-rows", {400000, 10, 0}, {6400000, 10, 0}, {200, 10, 0}},
                              {"long-rows", {4096, 1000, 0}, {65536, 1000, 0}, {8, 1000, 0}},
                              {"huge-rows", {40, 100000, 0}, {640, 100000, 0}, {2, 5000, 0}},
                              {0}};
static const size images[] = {{"large", {5120, 784, 0}, {81920, 784, 0}, {16, 784, 0}}, {0}};

static const struct {
    const char *name;
    void (*bench)(call *c);
    const size *sizes;
} operations[] = {{"dense_forward", bench_forward, layers},
                  {"dense_backward_input", bench_backward_input, layers},
                  {"dense_backward_weights", bench_backward_weights, layers},
                  {"softmax", bench_softmax, logits},
                  {"cross_entropy", bench_cross_entropy, logits},
                  {"relu_dropout", bench_relu_dropout, images},
                  {"gather_bytes", bench_gather, images},
                  {"adam", bench_adam, images}};

static void describe(bench_row *row, shape s) {
    const int used =
        snprintf(row->shape, sizeof row->shape, "%" PRId64 " x %" PRId64, s.rows, s.cols);
    if (s.out)
        snprintf(row->shape + used, sizeof row->shape - (size_t)used, ",%" PRId64, s.out);
}

void mgpu_bench_operations(const bench_settings *settings, json_t *rows) {
    for (size_t i = 0; i < sizeof operations / sizeof *operations; i++) {
        for (const size *s = operations[i].sizes; s->name; s++) {
            call c = {.shape = settings->quick          ? s->quick
                               : settings->info.gpu < 0 ? s->cpu
                                                        : s->gpu};
            if (!mgpu_bench_begin(&c.row, settings, operations[i].name, s->name))
                continue;
            describe(&c.row, c.shape);
            operations[i].bench(&c);
            mgpu_bench_end(&c.row, rows);
        }
    }
}
