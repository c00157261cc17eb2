/* The operations that are meant to run at the speed of memory. */
#include <math.h>

#include "perf/bench/call.h"

static void make_arrays(call *c, mgpu_dtype type) {
    c->a = mgpu_bench_random(&c->row, type, c->shape.rows, c->shape.cols);
    c->result = mgpu_bench_output(&c->row, MGPU_F32, c->shape.rows, c->shape.cols);
}

/* The operation reads and writes so many bytes for each element, and so many more for each row. */
static void measure_against_copy(call *c, int64_t an_element, int64_t a_row) {
    if (!mgpu_bench_on_gpu(c->row.settings))
        c->baseline = NULL; /* they are all NVIDIA's */
    mgpu_bench_measure_call(c);
    c->row.floor =
        mgpu_bench_copy_floor(&c->row, c->shape.rows * (c->shape.cols * an_element + a_row));
}

/* ---- Activations and dropout ---- */

static mgpu_status run_activation(call *c) {
    return mgpu_activation_forward(c->row.device, c->a.m, NULL, c->result, &c->activation);
}

static double expected_activation(const call *c, int64_t r, int64_t col) {
    const double x = mgpu_bench_initial(&c->a, r, col);
    return (c->activation.activation == MGPU_ACTIVATION_RELU ? fmax(x, 0) : x) /
           c->activation.dropout_keep_prob;
}

/* What is kept must be right, and about half of the elements that are not zero must be kept. */
static void compare_dropout(call *c) {
    int candidates = 0, kept = 0;
    for (int64_t i = 0; i < SPOTS; i++) {
        const int64_t spot = mgpu_bench_spot(i, c->shape.rows * c->shape.cols);
        const double expected = expected_activation(c, 0, spot);
        const double y = mgpu_bench_read(&c->row, c->result, 0, spot);
        candidates += expected != 0;
        kept += y != 0;
        if (y != 0)
            mgpu_bench_compare(&c->row, y, expected);
    }
    if (fabs(kept - 0.5 * candidates) > 2 * sqrt(candidates)) /* four standard deviations */
        mgpu_bench_compare(&c->row, kept, 0.5 * candidates);
}

static void cudnn_activation(call *c) {
    const bool drops = c->activation.dropout_keep_prob < 1;
    mgpu_bench_cudnn(&c->row, drops ? BENCH_CUDNN_DROPOUT : BENCH_CUDNN_RELU, c->a.m, c->result);
}

static void bench_activation(call *c, bool relu, bool dropout) {
    c->run = run_activation;
    c->expected = expected_activation;
    c->compare = dropout ? compare_dropout : NULL;
    c->baseline = relu && dropout ? NULL : cudnn_activation; /* it has no call that does both */
    make_arrays(c, MGPU_F32);
    mgpu_activation_options_init(&c->activation, sizeof c->activation);
    c->activation.activation = relu ? MGPU_ACTIVATION_RELU : MGPU_ACTIVATION_NONE;
    c->activation.dropout_keep_prob = dropout ? 0.5f : 1.0f;
    measure_against_copy(c, 8, 0);
}

static void bench_relu(call *c) {
    bench_activation(c, true, false);
}

static void bench_dropout(call *c) {
    bench_activation(c, false, true);
}

static void bench_relu_dropout(call *c) {
    bench_activation(c, true, true);
}

/* ---- Softmax, the loss and argmax ---- */

static mgpu_status run_softmax(call *c) {
    return mgpu_softmax(c->row.device, c->a.m, c->result);
}

static double expected_softmax(const call *c, int64_t r, int64_t col) {
    double sum = 0;
    for (int64_t k = 0; k < c->shape.cols; k++)
        sum += exp(mgpu_bench_initial(&c->a, r, k));
    return exp(mgpu_bench_initial(&c->a, r, col)) / sum;
}

static void cudnn_softmax(call *c) {
    mgpu_bench_cudnn(&c->row, BENCH_CUDNN_SOFTMAX, c->a.m, c->result);
}

static void bench_softmax(call *c) {
    c->run = run_softmax;
    c->expected = expected_softmax;
    c->baseline = cudnn_softmax;
    make_arrays(c, MGPU_F32);
    measure_against_copy(c, 8, 0);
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
    c->expected = expected_loss_gradient;
    make_arrays(c, MGPU_F32);
    c->b = mgpu_bench_labels(&c->row, c->shape.rows, c->shape.cols);
    c->sums = mgpu_bench_alloc(&c->row, sizeof *c->sums);
    mgpu_loss_options_init(&c->loss, sizeof c->loss);
    c->loss.gradient = c->result;
    mgpu_bench_must(mgpu_loss_scratch_size(c->row.device, &c->loss.scratch_bytes));
    c->loss.scratch = mgpu_bench_alloc(&c->row, c->loss.scratch_bytes);
    measure_against_copy(c, 8, 4);
}

static mgpu_status run_argmax(call *c) {
    return mgpu_argmax(c->row.device, c->a.m, c->result.data);
}

/* The low half of our 64-bit index lies where CUB puts its 32-bit one. */
static void compare_argmax(call *c) {
    for (int64_t i = 0; i < SPOTS; i++) {
        const int64_t r = mgpu_bench_spot(i, c->shape.rows);
        int64_t best = 0;
        for (int64_t k = 1; k < c->shape.cols; k++)
            if (mgpu_bench_initial(&c->a, r, k) > mgpu_bench_initial(&c->a, r, best))
                best = k;
        mgpu_bench_compare(&c->row, mgpu_bench_read(&c->row, c->result, r, 0), (double)best);
    }
}

static void cub_argmax(call *c) {
    mgpu_bench_cub_argmax(&c->row, c->a.m, c->result.data);
}

static void bench_argmax(call *c) {
    c->run = run_argmax;
    c->compare = compare_argmax;
    c->baseline = cub_argmax;
    c->row.tolerance = 0;
    c->a = mgpu_bench_random(&c->row, MGPU_F32, c->shape.rows, c->shape.cols);
    c->result = mgpu_bench_output(&c->row, MGPU_I32, c->shape.rows, 2);
    measure_against_copy(c, 4, 8);
}

/* ---- Batches and updates ---- */

static mgpu_status run_gather(call *c) {
    return mgpu_gather_rows(c->row.device, c->a.m, c->index, 0.5f, 0.0f, c->result);
}

static double expected_gather(const call *c, int64_t r, int64_t col) {
    return 0.5 * mgpu_bench_initial(&c->a, mgpu_bench_spot(r, c->shape.rows), col);
}

static void bench_gather(call *c) {
    c->run = run_gather;
    c->expected = expected_gather;
    make_arrays(c, MGPU_U8);
    const int64_t rows = c->shape.rows;
    int64_t *index = mgpu_bench_host_zeros(rows, sizeof *index);
    for (int64_t r = 0; r < rows; r++)
        index[r] = mgpu_bench_spot(r, rows);
    c->index = mgpu_bench_upload(&c->row, index, rows * (int64_t)sizeof *index);
    measure_against_copy(c, 5, 8);
}

static mgpu_status run_adam(call *c) {
    return mgpu_optimizer_update(c->row.device, c->arrays, 0, NULL, NULL);
}

static double expected_adam(const call *c, int64_t r, int64_t col) {
    const double g = mgpu_bench_initial(&c->a, r, col);
    return -0.001 * g / (fabs(g) + 1e-8);
}

static void bench_adam(call *c) {
    const int64_t count = c->shape.rows * c->shape.cols;
    c->run = run_adam;
    c->expected = expected_adam;
    c->a = mgpu_bench_random(&c->row, MGPU_F32, c->shape.rows, c->shape.cols);
    c->result = c->a.m;
    c->result.data = mgpu_bench_zeros(&c->row, count * 4);
    c->arrays = (mgpu_optimizer_arrays){.count = count,
                                        .weights = c->result.data,
                                        .gradients = c->a.m.data,
                                        .m = mgpu_bench_zeros(&c->row, count * 4),
                                        .v = mgpu_bench_zeros(&c->row, count * 4)};
    /* It makes seven passes over four arrays, which may fit in a cache where seven would not. */
    measure_against_copy(c, 16, 0);
    c->row.floor *= 7.0 / 4;
}

/* ---- The list ---- */

/* The same number of elements whatever the rows' length: on a GPU, several times its cache. */
static const size logits[] = {{"2-columns", {2000000, 2, 0}, {32000000, 2, 0}, {501, 2, 0}},
                              {"10-columns", {400000, 10, 0}, {6400000, 10, 0}, {101, 10, 0}},
                              {"100-columns", {40000, 100, 0}, {640000, 100, 0}, {11, 100, 0}},
                              {"1000-columns", {4000, 1000, 0}, {64000, 1000, 0}, {2, 1000, 0}},
                              {"4096-columns", {976, 4096, 0}, {15625, 4096, 0}, {1, 4096, 0}},
                              {"16384-columns", {244, 16384, 0}, {3906, 16384, 0}, {1, 16384, 0}},
                              {"100000-columns", {40, 100000, 0}, {640, 100000, 0}, {1, 20000, 0}},
                              {0}};
static const size images[] = {{"large", {5120, 784, 0}, {81920, 784, 0}, {16, 784, 0}}, {0}};

static const struct {
    const char *name;
    void (*bench)(call *c);
    const size *sizes;
} operations[] = {
    {"softmax", bench_softmax, logits},     {"cross_entropy", bench_cross_entropy, logits},
    {"argmax", bench_argmax, logits},       {"relu", bench_relu, images},
    {"dropout", bench_dropout, images},     {"relu_dropout", bench_relu_dropout, images},
    {"gather_bytes", bench_gather, images}, {"adam", bench_adam, images}};

void mgpu_bench_operations(const bench_settings *settings, json_t *rows) {
    for (size_t i = 0; i < sizeof operations / sizeof *operations; i++) {
        for (const size *s = operations[i].sizes; s->name; s++) {
            call c;
            if (!mgpu_bench_begin_call(&c, settings, operations[i].name, s->name, s))
                continue;
            operations[i].bench(&c);
            mgpu_bench_end(&c.row, rows);
        }
    }
}
