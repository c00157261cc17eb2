/* The standard workloads: a training step (forward, loss, backward and Adam, on shuffled rows of a
 * data set that is already on the device), and inference on one batch. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/core/matrix.h"
#include "host/model/model.h"
#include "perf/bench/reference.h"

typedef struct network {
    int64_t inputs;
    const char *hidden;
    int64_t outputs, batch;
    int64_t batches; /* in the data set */
} network;

typedef struct workload {
    const char *name;
    mgpu_dtype input_type;
    mgpu_loss_kind loss;
    network cpu, gpu, quick; /* with a batch of 0 where the workload is not run */
    bool bf16;               /* on a GPU; the CPU has it as a variant */
    bool blaslt_floor;       /* on a GPU */
    bool only_predicts;
    bool on_images; /* square ones of one channel */
} workload;

/* perf/peers/workloads.py has the same shapes, and perf/peers/compare.py checks that it does. */
static const workload workloads[] = {
    {"small", MGPU_F32, MGPU_LOSS_CROSS_ENTROPY, .cpu = {784, "64", 10, 64, 256},
     .gpu = {784, "64", 10, 64, 256}, .quick = {96, "16", 10, 16, 2}},
    {"small-bytes", MGPU_U8, MGPU_LOSS_CROSS_ENTROPY, .cpu = {784, "64", 10, 64, 256},
     .gpu = {784, "64", 10, 64, 256}, .quick = {96, "16", 10, 16, 2}},
    {"narrow", MGPU_F32, MGPU_LOSS_MSE, .cpu = {32, "64,64,64,64", 8, 4096, 16},
     .gpu = {32, "64,64,64,64", 8, 262144, 4}, .quick = {8, "16,16,16,16", 8, 256, 2},
     .bf16 = true},
    {"wide", MGPU_F32, MGPU_LOSS_CROSS_ENTROPY, .cpu = {784, "1024,1024", 10, 512, 8},
     .gpu = {784, "4096,4096,4096", 10, 8192, 4}, .quick = {16, "256,256", 10, 64, 2}, .bf16 = true,
     .blaslt_floor = true},
    {"deep", MGPU_F32, MGPU_LOSS_MSE,
     .gpu = {64, "64,64,64,64,64,64,64,64,64,64,64", 64, 131072, 4},
     .quick = {16, "16,16,16,16,16,16,16,16,16,16,16", 16, 64, 2}, .bf16 = true},
    {"conv", MGPU_F32, MGPU_LOSS_CROSS_ENTROPY,
     .cpu = {784, "conv32k3,pool2,conv64k3,pool2,128", 10, 64, 16},
     .gpu = {784, "conv32k3,pool2,conv64k3,pool2,128", 10, 64, 16},
     .quick = {64, "conv4k3,pool2,conv8k3,pool2,16", 10, 8, 2}, .on_images = true},
    {"one-row", MGPU_F32, MGPU_LOSS_MSE, .cpu = {32, "64,64,64,64", 8, 1, 1},
     .gpu = {32, "64,64,64,64", 8, 1, 1}, .quick = {8, "16,16,16,16", 8, 1, 1},
     .only_predicts = true}};

typedef struct trial {
    bench_row row;
    const workload *w;
    network net;
    bool training, is_bf16_variant;
    mgpu_executor executor; /* as asked for */
    mgpu_model *model;
    mgpu_dataset *dataset;
    mgpu_trainer *trainer;
    bench_array inputs;
    mgpu_matrix outputs;
} trial;

static bool begin_trial(trial *t, const bench_settings *settings) {
    const workload *w = t->w;
    const bool gpu = mgpu_bench_on_gpu(settings), bf16 = gpu ? w->bf16 : t->is_bf16_variant;
    const network *standard = gpu ? &w->gpu : &w->cpu, *n = settings->quick ? &w->quick : standard;
    char variant[32];
    const int used =
        snprintf(variant, sizeof variant, "%s%s", w->name, t->is_bf16_variant ? "-bf16" : "");
    if (t->executor != MGPU_EXECUTOR_AUTO)
        snprintf(variant + used, sizeof variant - (size_t)used, "/%s",
                 mgpu_executor_name(t->executor));
    if (standard->batch == 0 || (bf16 && settings->why_no_bf16) ||
        !mgpu_bench_begin(&t->row, settings, t->training ? "step" : "inference", variant))
        return false;
    t->net = *n;
    t->row.type = bf16 ? MGPU_BF16 : MGPU_F32;
    snprintf(t->row.shape, sizeof t->row.shape, "%" PRId64 " x %" PRId64 ",%s,%" PRId64, n->batch,
             n->inputs, n->hidden, n->outputs);
    return true;
}

static float input_scale(const trial *t) {
    return t->w->input_type == MGPU_U8 ? 1.0f / 255 : 1.0f;
}

static mgpu_status create_model(trial *t) {
    mgpu_model_options options;
    mgpu_model_options_init(&options, sizeof options);
    options.layers = t->net.hidden;
    const int64_t side = (int64_t)sqrt((double)t->net.inputs);
    if (t->w->on_images)
        options.image = (mgpu_image_shape){side, side, 1};
    options.inference_batch_size = t->net.batch;
    options.precision = t->row.type == MGPU_BF16 ? MGPU_PRECISION_BF16 : MGPU_PRECISION_FP32;
    options.executor = t->executor;
    options.input_scale = input_scale(t);
    MGPU_TRY(mgpu_model_create(t->row.device, t->net.inputs, t->net.outputs, &options, &t->model));
    t->row.executor = mgpu_executor_name(t->model->inference.executor->id);
    return MGPU_OK;
}

static mgpu_status create_trainer(trial *t, mgpu_matrix inputs, mgpu_matrix targets,
                                  const mgpu_optimizer_options *optimizer) {
    mgpu_trainer_options options;
    mgpu_trainer_options_init(&options, sizeof options);
    options.loss = t->w->loss;
    options.batch_size = t->net.batch;
    options.optimizer = optimizer;
    MGPU_TRY(create_model(t));
    MGPU_TRY(mgpu_dataset_create(t->row.device, inputs, targets, NULL, &t->dataset));
    MGPU_TRY(mgpu_trainer_create(t->model, t->dataset, &options, &t->trainer));
    t->row.executor = mgpu_executor_name(mgpu_trainer_executor(t->trainer));
    return MGPU_OK;
}

static void destroy_trainer(trial *t) {
    mgpu_trainer_destroy(t->trainer);
    mgpu_dataset_destroy(t->dataset);
    mgpu_model_destroy(t->model);
    t->trainer = NULL;
    t->dataset = NULL;
    t->model = NULL;
}

static bench_array make_targets(trial *t, int64_t rows) {
    if (t->w->loss == MGPU_LOSS_MSE)
        return mgpu_bench_random(&t->row, MGPU_F32, rows, t->net.outputs);
    return mgpu_bench_labels(&t->row, rows, t->net.outputs);
}

static reference reference_of(const trial *t) {
    return mgpu_reference_create(t->model, t->row.type == MGPU_BF16);
}

static double forward_row(reference *net, const trial *t, int64_t r) {
    for (int64_t c = 0; c < t->net.inputs; c++)
        net->layers[0].x[c] = input_scale(t) * mgpu_bench_initial(&t->inputs, r, c);
    return mgpu_reference_forward(net);
}

/* A row of the batch is its inputs, and that many 4-byte targets or outputs. */
static double floor_of(trial *t, int64_t words) {
    if (t->w->blaslt_floor && mgpu_bench_on_gpu(t->row.settings))
        return mgpu_bench_blaslt_floor(&t->row, t->model, t->net.batch, t->training);
    const int64_t row_bytes = t->net.inputs * mgpu_dtype_size(t->w->input_type) + 4 * words;
    const double each = mgpu_bench_multiply_adds(t->model, t->training);
    return mgpu_bench_product_floor(&t->row, each * (double)t->net.batch, t->net.batch * row_bytes);
}

/* ---- The training step ---- */

/* Sets dz to `weight` times the gradient of the loss of row r. */
static void start_backward(reference_layer *last, const bench_array *targets, int64_t r,
                           double weight) {
    double sum = 0;
    for (int64_t c = 0; c < last->out; c++)
        sum += exp(last->z[c]);
    for (int64_t c = 0; c < last->out; c++) {
        if (targets->m.type == MGPU_F32)
            last->dz[c] = 2 * (last->z[c] - mgpu_bench_initial(targets, r, c)) / (double)last->out;
        else
            last->dz[c] = exp(last->z[c]) / sum - ((double)c == mgpu_bench_initial(targets, r, 0));
        last->dz[c] *= weight;
    }
}

/* Picks the rows, and adds up the gradient of the batch. A row with a ReLU so near its corner that
 * rounding could flip it is passed over. */
static void pick_rows(const trial *t, reference *net, const bench_array *targets,
                      int64_t picked[DISTINCT_ROWS]) {
    const double margin = mgpu_reference_least_margin(net);
    for (int64_t i = 0, r = 0; i < DISTINCT_ROWS; i++, r++) {
        while (forward_row(net, t, r) < margin && r + DISTINCT_ROWS < t->inputs.m.rows)
            r++;
        start_backward(&net->layers[net->count - 1], targets, r,
                       mgpu_reference_share(i, t->net.batch));
        mgpu_reference_backward(net);
        picked[i] = r;
    }
}

/* A batch in host memory, which the caller frees. */
static mgpu_matrix repeat_rows(trial *t, mgpu_matrix from, const int64_t picked[DISTINCT_ROWS]) {
    const int64_t bytes = from.cols * mgpu_dtype_size(from.type);
    char *rows = mgpu_bench_host_zeros(t->net.batch, (size_t)bytes);
    for (int64_t r = 0; r < t->net.batch; r++) {
        if (r < DISTINCT_ROWS)
            mgpu_bench_must(mgpu_device_copy(t->row.device, rows + r * bytes,
                                             (char *)from.data + picked[r] * bytes, bytes));
        else
            memcpy(rows + r * bytes, rows + r % DISTINCT_ROWS * bytes, (size_t)bytes);
    }
    return mgpu_matrix_packed(rows, from.type, t->net.batch, from.cols);
}

static void check_step(trial *t, const bench_array *targets) {
    mgpu_bench_must(create_model(t));
    reference before = reference_of(t);
    mgpu_model_destroy(t->model);
    int64_t picked[DISTINCT_ROWS];
    pick_rows(t, &before, targets, picked);

    const mgpu_optimizer_options adam = mgpu_reference_adam();
    const mgpu_matrix x = repeat_rows(t, t->inputs.m, picked),
                      y = repeat_rows(t, targets->m, picked);
    mgpu_bench_must(create_trainer(t, x, y, &adam));
    mgpu_bench_must(mgpu_trainer_run(t->trainer, 1));
    mgpu_reference_compare_step(&t->row, &before, t->model);
    destroy_trainer(t);
    mgpu_reference_destroy(&before);
    free(x.data);
    free(y.data);
}

static void train(void *context, int64_t count) {
    mgpu_trainer *trainer = context;
    mgpu_bench_must(mgpu_trainer_run(trainer, mgpu_trainer_progress(trainer)->step + count));
}

static void bench_step(trial *t) {
    const int64_t rows = t->net.batches * t->net.batch;
    t->inputs = mgpu_bench_random(&t->row, t->w->input_type, rows, t->net.inputs);
    const bench_array targets = make_targets(t, rows);
    if (t->row.type == MGPU_BF16) /* among thousands of ReLUs, a few flip despite the margin */
        t->row.tolerance = 0.1;
    check_step(t, &targets);

    mgpu_bench_must(create_trainer(t, t->inputs.m, targets.m, NULL));
    mgpu_bench_measure(&t->row, train, t->trainer);
    t->row.floor = floor_of(t, targets.m.cols);
    destroy_trainer(t);
}

/* ---- Inference ---- */

static void predict(void *context, int64_t count) {
    const trial *t = context;
    for (int64_t i = 0; i < count; i++)
        mgpu_bench_must(mgpu_model_predict(t->model, t->inputs.m, t->outputs));
}

static void bench_inference(trial *t) {
    t->inputs = mgpu_bench_random(&t->row, t->w->input_type, t->net.batch, t->net.inputs);
    t->outputs = mgpu_bench_output(&t->row, MGPU_F32, t->net.batch, t->net.outputs);
    if (t->row.type == MGPU_BF16)
        t->row.tolerance = 0.02;
    mgpu_bench_must(create_model(t));
    mgpu_bench_measure(&t->row, predict, t);
    t->row.floor = floor_of(t, t->net.outputs);

    reference net = reference_of(t);
    for (int64_t i = 0; i < DISTINCT_ROWS; i++) {
        const int64_t r = mgpu_bench_spot(i, t->net.batch);
        forward_row(&net, t, r);
        for (int64_t c = 0; c < t->net.outputs; c++)
            mgpu_bench_compare(&t->row, mgpu_bench_read(&t->row, t->outputs, r, c),
                               net.layers[net.count - 1].z[c]);
    }
    mgpu_reference_destroy(&net);
    mgpu_model_destroy(t->model);
}

/* ---- The list ---- */

/* The name of the executor that a copy of the trial gets, or NULL if `wanted` cannot serve it. */
static const char *executor_for(trial t, mgpu_executor wanted) {
    const network *n = &t.net;
    const mgpu_matrix x = mgpu_matrix_packed(mgpu_bench_zeros(&t.row, n->batch * n->inputs * 4),
                                             t.w->input_type, n->batch, n->inputs);
    t.executor = wanted;
    const mgpu_status status =
        t.training ? create_trainer(&t, x, make_targets(&t, n->batch).m, NULL) : create_model(&t);
    destroy_trainer(&t);
    if (status == MGPU_ERROR_UNSUPPORTED)
        return NULL;
    mgpu_bench_must(status);
    return t.row.executor;
}

/* The executor that the library picks has its row already. */
static bool is_another_way(const trial *t) {
    const char *forced = executor_for(*t, t->executor);
    const char *picked = executor_for(*t, MGPU_EXECUTOR_AUTO);
    return forced && picked && strcmp(forced, picked) != 0;
}

/* A GPU may lack cuDNN. */
static bool is_offered(const trial *t) {
    if (!t->w->on_images || executor_for(*t, MGPU_EXECUTOR_AUTO))
        return true;
    fprintf(stderr, "%s is left out: %s\n", t->row.name, mgpu_last_error());
    return false;
}

static void bench_executors(const bench_settings *settings, trial common, json_t *rows) {
    for (mgpu_executor e = MGPU_EXECUTOR_AUTO; mgpu_executor_name(e); e++) {
        trial t = common;
        t.executor = e;
        if (!begin_trial(&t, settings))
            continue;
        if (e == MGPU_EXECUTOR_AUTO ? is_offered(&t) : is_another_way(&t)) {
            (t.training ? bench_step : bench_inference)(&t);
            mgpu_bench_end(&t.row, rows);
        } else {
            mgpu_device_destroy(t.row.device);
        }
    }
}

static void bench_workload(const bench_settings *settings, const workload *w, bool training,
                           json_t *rows) {
    bench_executors(settings, (trial){.w = w, .training = training}, rows);
    if (w->bf16 && !mgpu_bench_on_gpu(settings) && settings->cpu_bf16)
        bench_executors(settings, (trial){.w = w, .training = training, .is_bf16_variant = true},
                        rows);
}

void mgpu_bench_networks(const bench_settings *settings, json_t *rows) {
    const size_t count = sizeof workloads / sizeof *workloads;
    for (size_t i = 0; i < count; i++)
        if (!workloads[i].only_predicts)
            bench_workload(settings, &workloads[i], true, rows);
    for (size_t i = 0; i < count; i++)
        bench_workload(settings, &workloads[i], false, rows);
}
