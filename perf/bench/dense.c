/* The three products of a dense layer, always by our own kernels: result = a b, with a or b
 * transposed for the gradients. */
#include <stdio.h>

#include "host/core/matrix.h"
#include "host/device/device.h"
#include "perf/bench/call.h"

static mgpu_status run_forward(call *c) {
    return mgpu_dense_forward(c->row.device, c->a.m, c->b.m, NULL, c->result, NULL);
}

static mgpu_status run_backward_input(call *c) {
    return mgpu_dense_backward_input(c->row.device, c->a.m, c->b.m, c->result, NULL);
}

static mgpu_status run_backward_weights(call *c) {
    return mgpu_dense_backward_weights(c->row.device, c->a.m, c->b.m, c->result, NULL, &c->dense);
}

static bench_product product_of(const call *c) {
    return (bench_product){c->run == run_backward_weights ? mgpu_matrix_transposed(c->a.m) : c->a.m,
                           c->run == run_backward_input ? mgpu_matrix_transposed(c->b.m) : c->b.m,
                           c->result};
}

static double expected_product(const call *c, int64_t r, int64_t col) {
    const bool flip_a = c->run == run_backward_weights, flip_b = c->run == run_backward_input;
    double sum = 0;
    for (int64_t k = 0; k < (flip_a ? c->a.m.rows : c->a.m.cols); k++)
        sum += mgpu_bench_initial(&c->a, flip_a ? k : r, flip_a ? r : k) *
               mgpu_bench_initial(&c->b, flip_b ? col : k, flip_b ? k : col);
    return sum;
}

static void set_up_forward(call *c, mgpu_dtype type) {
    c->run = run_forward;
    c->a = mgpu_bench_random(&c->row, type, c->shape.rows, c->shape.cols);
    c->b = mgpu_bench_random(&c->row, type, c->shape.cols, c->shape.out);
    c->result = mgpu_bench_output(&c->row, type, c->shape.rows, c->shape.out);
}

static void set_up_backward_input(call *c, mgpu_dtype type) {
    c->run = run_backward_input;
    c->a = mgpu_bench_random(&c->row, type, c->shape.rows, c->shape.out);
    c->b = mgpu_bench_random(&c->row, type, c->shape.cols, c->shape.out);
    c->result = mgpu_bench_output(&c->row, type, c->shape.rows, c->shape.cols);
}

static void set_up_backward_weights(call *c, mgpu_dtype type) {
    const shape s = c->shape;
    mgpu_device *device = c->row.device;
    c->run = run_backward_weights;
    c->a = mgpu_bench_random(&c->row, type, s.rows, s.cols);
    c->b = mgpu_bench_random(&c->row, type, s.rows, s.out);
    c->result = mgpu_bench_output(&c->row, MGPU_F32, s.cols, s.out);
    mgpu_dense_options_init(&c->dense, sizeof c->dense);
    const mgpu_dense_job job = {.rows = s.rows, .in = s.cols, .out = s.out};
    if (device->backend->dense_needs(device, job).workspace_bytes > 0)
        return; /* scratch would send this product to cuBLASLt */
    mgpu_bench_must(
        mgpu_dense_scratch_size(device, s.rows, s.cols, s.out, &c->dense.scratch_bytes));
    c->dense.scratch = mgpu_bench_alloc(&c->row, c->dense.scratch_bytes);
}

static void run_baseline(call *c) {
    const bench_product product = product_of(c);
    if (mgpu_bench_on_gpu(c->row.settings))
        c->row.baseline = mgpu_bench_blaslt(&c->row, &product, 1);
    else
        mgpu_bench_openblas(&c->row, product);
}

/* ---- The list ---- */

typedef struct pass {
    const char *name;
    void (*set_up)(call *c, mgpu_dtype type);
} pass;

static const pass passes[] = {{"dense_forward", set_up_forward},
                              {"dense_backward_input", set_up_backward_input},
                              {"dense_backward_weights", set_up_backward_weights},
                              {0}};

/* The largest layer of each standard workload. */
static const size layers[] = {{"small", {64, 784, 64}, {64, 784, 64}, {16, 96, 16}},
                              {"narrow", {4096, 64, 64}, {262144, 64, 64}, {1024, 16, 16}},
                              {"wide", {512, 1024, 1024}, {8192, 4096, 4096}, {64, 128, 128}},
                              {0}};

static int64_t bytes_of(mgpu_matrix m) {
    return m.rows * m.cols * mgpu_dtype_size(m.type);
}

/* A tile of 0 is the library's choice, and only that row has a baseline. */
static void bench_layer(const bench_settings *settings, const pass *p, const size *layer,
                        mgpu_dtype type, int tile, json_t *rows) {
    char variant[32];
    const int used =
        snprintf(variant, sizeof variant, "%s%s", layer->name, type == MGPU_BF16 ? "-bf16" : "");
    if (tile)
        snprintf(variant + used, sizeof variant - (size_t)used, "/tile%d", tile);
    call c;
    if (!mgpu_bench_begin_call(&c, settings, p->name, variant, layer))
        return;
    if (type == MGPU_BF16) {
        c.row.type = type;
        c.row.tolerance = 1.0 / 256; /* the most that rounding the result can cost */
    }
    if (tile)
        mgpu_bench_force_tile(&c.row, tile);
    else
        c.baseline = run_baseline;
    c.expected = expected_product;
    p->set_up(&c, type);
    mgpu_bench_measure_call(&c);
    c.row.floor =
        mgpu_bench_product_floor(&c.row, (double)(c.shape.rows * c.shape.cols * c.shape.out),
                                 bytes_of(c.a.m) + bytes_of(c.b.m) + bytes_of(c.result));
    mgpu_bench_end(&c.row, rows);
}

/* The launcher refuses a tile that was not compiled. */
static int count_tiles(const bench_settings *settings, mgpu_dtype type) {
    call c = {.row = {.settings = settings}, .shape = {8, 8, 8}};
    mgpu_bench_open_device(&c.row);
    set_up_forward(&c, type);
    int count = -1;
    do
        mgpu_bench_force_tile(&c.row, ++count + 1);
    while (c.run(&c) == MGPU_OK);
    mgpu_device_destroy(c.row.device);
    return count;
}

static void bench_type(const bench_settings *settings, mgpu_dtype type, json_t *rows) {
    const int last_tile = settings->tiles ? count_tiles(settings, type) : 0;
    for (const pass *p = passes; p->name; p++)
        for (const size *layer = layers; layer->name; layer++)
            for (int tile = settings->tiles ? 1 : 0; tile <= last_tile; tile++)
                bench_layer(settings, p, layer, type, tile, rows);
}

void mgpu_bench_dense(const bench_settings *settings, json_t *rows) {
    bench_type(settings, MGPU_F32, rows);
    if (mgpu_bench_on_gpu(settings) && !settings->why_no_bf16)
        bench_type(settings, MGPU_BF16, rows);
}
