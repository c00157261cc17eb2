/* The science workloads: the shapes of published networks, called as a simulation calls them. That
 * is on its own arrays, and with no option set but the layers, activation, standardising and loss.
 * So these rows show what the defaults give. Set nothing here to make one faster; only a workload
 * that has it in its name sets a precision. */
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/core/matrix.h"
#include "host/core/sizes.h"
#include "host/model/model.h"
#include "host/ops/names.h"
#include "kernels/random.h"
#include "perf/bench/reference.h"

enum { STEP_ROWS = 4096, LEAST_GPU_ROWS = 1 << 10, MOST_GPU_ROWS = 1 << 20, CHECKED_ROWS = 16 };
enum { QUICK_ROWS = 20, QUICK_WIDTH = 16, BLOCK_LAYERS = 4 };

typedef struct science_workload {
    const char *name;
    int64_t inputs, hidden[5], outputs; /* unused hidden widths are 0 */
    mgpu_activation activation;
    int cpu_rows; /* 0 for a variant of another, which runs only on doubles on a GPU */
    int members;
    int blocks; /* residual ones of BLOCK_LAYERS layers, after the first hidden layer and as wide */
    bool tf32;
} science_workload;

/* perf/peers/workloads.py has the same rows, and perf/peers/compare.py checks that it does. */
static const science_workload workloads[] = {
    {"closure", 27, {32, 32}, 3, MGPU_ACTIVATION_RELU, 65536, .members = 1},
    {"optics", 18, {64, 64}, 224, MGPU_ACTIVATION_TANH, 16384, .members = 1},
    {"transport", 10, {133, 133, 133, 133, 133}, 8, MGPU_ACTIVATION_TANH, 4096, .members = 1},
    {"field", 3, {128, 128, 128, 128}, 1, MGPU_ACTIVATION_TANH, 16384, .members = 1},
    {"column", 94, {256, 256, 256, 256, 256}, 65, MGPU_ACTIVATION_RELU, 384, .members = 1},
    {"climsim", 124, {768, 640, 512, 640, 640}, 128, MGPU_ACTIVATION_RELU, 384, .members = 1},
    {"chemistry", 20, {1600, 800, 400}, 1, MGPU_ACTIVATION_GELU, 4096, .members = 1},
    {"committee", 31, {32}, 4, MGPU_ACTIVATION_ELU, 256, .members = 20, .blocks = 5},
    {"column-tf32",
     94,
     {256, 256, 256, 256, 256},
     65,
     MGPU_ACTIVATION_RELU,
     .members = 1,
     .tf32 = true},
    {"chemistry-20", 20, {1600, 800, 400}, 1, MGPU_ACTIVATION_GELU, .members = 20}};

typedef struct array_layout {
    const char *name;
    bool doubles; /* column-major, and standardised by the model; else packed floats */
    bool on_host; /* while the model is on a GPU */
} array_layout;

static const array_layout layouts[] = {
    {"doubles", true, false}, {"floats", false, false}, {"host-doubles", true, true}};

typedef struct science_trial {
    bench_row row;
    const science_workload *w;
    const array_layout *layout;
    bool training, bf16;
    int64_t rows;
    char hidden[160];
    mgpu_model *model;
    mgpu_trainer *trainer;
    mgpu_matrix x, y; /* inputs; and outputs or targets */
} science_trial;

/* ---- The arrays ---- */

/* Each column has units of its own, so that standardising it as another fails the check. */
static double mean_of(mgpu_side side, int64_t c) {
    return (side == MGPU_SIDE_INPUTS ? 280.0 : -40.0) + 3.0 * (double)c;
}

static double deviation_of(mgpu_side side, int64_t c) {
    return (side == MGPU_SIDE_INPUTS ? 5.0 : 0.25) * (1.0 + 0.125 * (double)c);
}

static int64_t columns_of(const science_trial *t, mgpu_side side) {
    return side == MGPU_SIDE_INPUTS ? t->w->inputs : t->w->outputs;
}

/* An input or a target in the network's units, from -1 to 1. */
static float value_at(mgpu_side side, int64_t r, int64_t c) {
    return mgpu_uniform((uint32_t)mgpu_mix((uint64_t)(r << 16 | c << 1 | side)), 1.0f);
}

static mgpu_matrix view_of(const science_trial *t, mgpu_side side, void *data) {
    const int64_t cols = columns_of(t, side);
    if (t->layout->doubles)
        return mgpu_matrix_transposed(mgpu_matrix_packed(data, MGPU_F64, cols, t->rows));
    return mgpu_matrix_packed(data, MGPU_F32, t->rows, cols);
}

static int64_t bytes_of(mgpu_matrix m) {
    return m.rows * m.cols * mgpu_dtype_size(m.type);
}

/* With `picked`, those rows repeat. */
static mgpu_matrix make_array(science_trial *t, mgpu_side side, const int64_t *picked) {
    mgpu_matrix m = view_of(t, side, NULL);
    m.data = mgpu_bench_host_zeros(bytes_of(m), 1);
#pragma omp parallel for if (m.rows * m.cols > 1 << 20)
    for (int64_t i = 0; i < m.rows * m.cols; i++) {
        const int64_t r = i / m.row_stride % m.rows, c = i / m.col_stride % m.cols;
        const float value = value_at(side, picked ? picked[r % DISTINCT_ROWS] : r, c);
        if (m.type == MGPU_F64)
            ((double *)m.data)[i] = mean_of(side, c) + deviation_of(side, c) * value;
        else
            ((float *)m.data)[i] = value;
    }
    if (!t->layout->on_host)
        m.data = mgpu_bench_upload(&t->row, m.data, bytes_of(m));
    return m;
}

/* ---- The model ---- */

static void write_statistics(const science_trial *t, mgpu_side side) {
    const int64_t cols = columns_of(t, side);
    double *mean = mgpu_bench_host_zeros(2 * cols, sizeof *mean), *deviation = mean + cols;
    for (int64_t c = 0; c < cols; c++) {
        mean[c] = mean_of(side, c);
        deviation[c] = deviation_of(side, c);
    }
    mgpu_bench_must(mgpu_model_write_statistics(t->model, side, mean, deviation, cols));
    free(mean);
}

/* They start at zero, which would hide a layer that leaves its bias out. */
static void write_biases(mgpu_model *model) {
    const mgpu_parameter_info *p;
    for (int i = 1; (p = mgpu_model_parameter(model, i)); i += 2) {
        float *bias = mgpu_bench_host_zeros(p->cols, sizeof *bias);
        for (int64_t c = 0; c < p->cols; c++)
            bias[c] = mgpu_uniform((uint32_t)mgpu_mix((uint64_t)(c << 8 | i)), 0.1f);
        mgpu_bench_must(mgpu_model_write_parameter(model, p->name, bias, p->cols));
        free(bias);
    }
}

static void create_model(science_trial *t) {
    mgpu_model_options options;
    mgpu_model_options_init(&options, sizeof options);
    options.layers = t->hidden;
    options.activation = t->w->activation;
    options.standardize_inputs = options.standardize_targets = t->layout->doubles;
    if (t->w->tf32)
        options.precision = MGPU_PRECISION_TF32;
    if (t->bf16)
        options.precision = MGPU_PRECISION_BF16;
    mgpu_network network; /* a user's ensemble comes from a file */
    mgpu_bench_must(mgpu_network_from_options(&network, t->w->inputs, t->w->outputs, &options));
    mgpu_bench_must(mgpu_network_set_members(&network, t->w->members));
    mgpu_bench_must(mgpu_model_from_network(t->row.device, &network, &options, &t->model));
    write_biases(t->model);
    if (t->layout->doubles) {
        write_statistics(t, MGPU_SIDE_INPUTS);
        write_statistics(t, MGPU_SIDE_TARGETS);
    }
}

static void create_trainer(science_trial *t, const mgpu_optimizer_options *optimizer) {
    mgpu_trainer_options options;
    mgpu_trainer_options_init(&options, sizeof options);
    options.loss = MGPU_LOSS_MSE;
    options.optimizer = optimizer;
    mgpu_bench_must(mgpu_trainer_create(t->model, NULL, &options, &t->trainer));
}

static void release(science_trial *t) {
    mgpu_trainer_destroy(t->trainer);
    mgpu_model_destroy(t->model);
    if (t->layout->on_host) {
        free(t->x.data);
        free(t->y.data);
    }
}

static double forward_row(reference *net, int64_t r) {
    for (int64_t c = 0; c < net->layers[0].in; c++)
        net->layers[0].x[c] = value_at(MGPU_SIDE_INPUTS, r, c);
    return mgpu_reference_forward(net);
}

/* The bus carries inputs and outputs at once, but inputs and targets in turn. */
static double floor_of(science_trial *t) {
    const int64_t x = bytes_of(t->x), y = bytes_of(t->y);
    const double multiply_adds = mgpu_bench_multiply_adds(t->model, t->training) * (double)t->rows;
    const double work = mgpu_bench_product_floor(&t->row, multiply_adds, x + y);
    if (!t->layout->on_host)
        return work;
    return fmax(work, mgpu_bench_transfer_floor(&t->row, t->training ? x + y : mgpu_max(x, y)));
}

/* ---- The training step ---- */

static void step(void *context, int64_t count) {
    const science_trial *t = context;
    for (int64_t i = 0; i < count; i++)
        mgpu_bench_must(mgpu_trainer_step(t->trainer, t->x, t->y, NULL));
}

/* Picks the rows that repeat, and adds up the gradient of the batch. */
static void pick_rows(const science_trial *t, reference *net, int64_t picked[DISTINCT_ROWS]) {
    const reference_layer *last = &net->layers[net->count - 1];
    for (int64_t i = 0, r = 0; i < DISTINCT_ROWS; i++, r++) {
        while (forward_row(net, r) < mgpu_reference_least_margin(net))
            r++;
        const double weight = 2 * mgpu_reference_share(i, t->rows) / (double)last->out;
        for (int64_t c = 0; c < last->out; c++)
            last->dz[c] = weight * (last->z[c] - value_at(MGPU_SIDE_TARGETS, r, c));
        mgpu_reference_backward(net);
        picked[i] = r;
    }
}

static void check_step(science_trial *t) {
    create_model(t);
    reference before = mgpu_reference_create(t->model, false);
    int64_t picked[DISTINCT_ROWS];
    pick_rows(t, &before, picked);
    t->x = make_array(t, MGPU_SIDE_INPUTS, picked);
    t->y = make_array(t, MGPU_SIDE_TARGETS, picked);
    const mgpu_optimizer_options adam = mgpu_reference_adam();
    create_trainer(t, &adam);
    step(t, 1);
    mgpu_bench_must(mgpu_trainer_wait(t->trainer, NULL));
    mgpu_reference_compare_step(&t->row, &before, t->model);
    mgpu_reference_destroy(&before);
    release(t);
}

static void bench_step(science_trial *t) {
    check_step(t);
    create_model(t);
    t->x = make_array(t, MGPU_SIDE_INPUTS, NULL);
    t->y = make_array(t, MGPU_SIDE_TARGETS, NULL);
    create_trainer(t, NULL);
    mgpu_bench_measure(&t->row, step, t);
    mgpu_bench_must(mgpu_trainer_wait(t->trainer, NULL)); /* fails if a step was not finite */
    t->row.executor = mgpu_executor_name(mgpu_trainer_executor(t->trainer));
}

/* ---- Inference ---- */

static void predict(void *context, int64_t count) {
    const science_trial *t = context;
    for (int64_t i = 0; i < count; i++)
        mgpu_bench_must(mgpu_model_predict(t->model, t->x, t->y));
}

/* In the network's units, since the columns' means would hide an error. */
static void check_outputs(science_trial *t) {
    const int64_t count = mgpu_min(t->rows, CHECKED_ROWS), inputs = t->x.cols, outputs = t->y.cols;
    double *x = mgpu_bench_host_zeros(count * inputs, sizeof *x);
    for (int64_t i = 0; i < count * inputs; i++)
        x[i] = value_at(MGPU_SIDE_INPUTS, mgpu_bench_spot(i / inputs, t->rows), i % inputs);
    double *expected = mgpu_reference_predict(t->model, x, count);
    for (int64_t i = 0; i < count * outputs; i++) {
        const int64_t c = i % outputs;
        double got = mgpu_bench_read(&t->row, t->y, mgpu_bench_spot(i / outputs, t->rows), c);
        if (t->layout->doubles)
            got = (got - mean_of(MGPU_SIDE_TARGETS, c)) / deviation_of(MGPU_SIDE_TARGETS, c);
        mgpu_bench_compare(&t->row, got, expected[i]);
    }
    free(expected);
    free(x);
}

static void bench_inference(science_trial *t) {
    create_model(t);
    t->x = make_array(t, MGPU_SIDE_INPUTS, NULL);
    t->y = make_array(t, MGPU_SIDE_TARGETS, NULL); /* an output left as it is fails the check */
    mgpu_bench_measure(&t->row, predict, t);
    check_outputs(t);
    t->row.executor = mgpu_executor_name(t->model->inference.executor->id);
}

/* ---- The list ---- */

__attribute__((format(printf, 3, 4))) static void append(char *text, size_t size,
                                                         const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + strlen(text), size - strlen(text), format, arguments);
    va_end(arguments);
}

static void describe_shape(science_trial *t) {
    const science_workload *w = t->w;
    char *shape = t->row.shape;
    append(shape, sizeof t->row.shape, "%" PRId64 " x %" PRId64, t->rows, w->inputs);
    for (size_t i = 0; i < sizeof w->hidden / sizeof *w->hidden && w->hidden[i]; i++) {
        const int width = t->row.settings->quick ? QUICK_WIDTH : (int)w->hidden[i];
        append(shape, sizeof t->row.shape, ",%d", width);
        append(t->hidden, sizeof t->hidden, "%s%d", i ? "," : "", width);
        for (int j = 0; i == 0 && j < w->blocks * BLOCK_LAYERS; j++)
            append(t->hidden, sizeof t->hidden, ",%s%d%s", j % BLOCK_LAYERS ? "" : "res(", width,
                   (j + 1) % BLOCK_LAYERS ? "" : ")");
    }
    append(shape, sizeof t->row.shape, ",%" PRId64 " %s", w->outputs,
           mgpu_activation_name(w->activation));
    if (w->blocks > 0)
        append(shape, sizeof t->row.shape, ", %d blocks", w->blocks);
    if (w->members > 1)
        append(shape, sizeof t->row.shape, ", %d members", w->members);
}

static void bench_trial(const bench_settings *settings, science_trial t, json_t *rows) {
    char variant[56];
    snprintf(variant, sizeof variant, "%s%s/%s/%s-%" PRId64, t.w->name, t.bf16 ? "-bf16" : "",
             t.layout->name, t.training ? "step" : "predict", t.rows);
    if (!mgpu_bench_begin(&t.row, settings, "science", variant))
        return;
    t.row.tf32 = t.w->tf32;
    if (t.row.tf32)
        t.row.tolerance = 1.0 / 256; /* eight roundings of a factor */
    if (t.bf16)
        t.row.type = MGPU_BF16, t.row.tolerance = 1.0 / 32; /* likewise */
    describe_shape(&t);
    (t.training ? bench_step : bench_inference)(&t);
    t.row.floor = floor_of(&t);
    release(&t);
    mgpu_bench_end(&t.row, rows);
}

static void bench_workload(const bench_settings *settings, science_trial t, json_t *rows) {
    const int64_t given = settings->rows ? settings->rows : settings->quick ? QUICK_ROWS : 0;
    const bool sweep = mgpu_bench_on_gpu(settings) && !given;
    const int64_t most = given ? given : sweep ? MOST_GPU_ROWS : t.w->cpu_rows;
    t.rows = 1;
    if (most > 1)
        bench_trial(settings, t, rows);
    for (t.rows = sweep ? LEAST_GPU_ROWS : most; t.rows <= most; t.rows *= 4)
        bench_trial(settings, t, rows);
    if (t.w->members > 1 || t.w->tf32 || t.bf16)
        return;
    t.training = true;
    t.rows = given ? given : STEP_ROWS;
    bench_trial(settings, t, rows);
}

void mgpu_bench_width(const bench_settings *settings, int width, json_t *rows) {
    char name[24];
    snprintf(name, sizeof name, "width-%d", width);
    const science_workload w = {
        name, 10, {width, width, width, width, width}, 8, MGPU_ACTIVATION_TANH, .members = 1};
    bench_trial(settings, (science_trial){.w = &w, .layout = &layouts[1], .rows = 1}, rows);
}

static bool has_rows(const bench_settings *settings, const science_workload *w,
                     const array_layout *layout) {
    if (!mgpu_bench_on_gpu(settings))
        return w->cpu_rows > 0 && !layout->on_host;
    if (w->tf32 && settings->why_no_tf32)
        return false;
    return w->cpu_rows > 0 || (layout->doubles && !layout->on_host);
}

void mgpu_bench_science(const bench_settings *settings, json_t *rows) {
    const int variants = !mgpu_bench_on_gpu(settings) && settings->cpu_bf16 ? 2 : 1;
    for (size_t i = 0; i < sizeof workloads / sizeof *workloads; i++)
        for (int variant = 0; variant < variants; variant++)
            for (size_t j = 0; j < sizeof layouts / sizeof *layouts; j++) {
                const science_trial t = {
                    .w = &workloads[i], .layout = &layouts[j], .bf16 = variant};
                if (has_rows(settings, t.w, t.layout))
                    bench_workload(settings, t, rows);
            }
}
