/* Runs one operation, or a few training steps, on the GPU, for the simulator to count.
 *   one_job OPERATION ROWS COLS
 *   one_job narrow|narrow_gelu|predict ROWS STEPS
 *   one_job by_samples|by_features ROWS CALLS
 *   one_job calls plain|weighted|parts CALLS
 *   one_job STATISTIC ROWS COLS f32|bf16 spread|relu|constant */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mgpu/mgpu.h"

static mgpu_device *device;

static void check(mgpu_status status) {
    if (status != MGPU_OK) {
        fprintf(stderr, "one_job: %s\n", mgpu_last_error());
        exit(1);
    }
}

/* Copied in, so that no kernel is counted for it. The device frees it. */
static mgpu_matrix zeros(mgpu_dtype type, int64_t rows, int64_t cols) {
    const int64_t bytes = 4 * rows * cols;
    void *host = calloc(1, (size_t)bytes), *data;
    check(mgpu_device_alloc(device, bytes, &data));
    check(mgpu_device_copy(device, data, host, bytes));
    free(host);
    return mgpu_matrix_packed(data, type, rows, cols);
}

/* Values that are even over [-1, 1), or their ReLU, or all the same. */
static mgpu_matrix values(mgpu_dtype type, int64_t rows, int64_t cols, const char *kind) {
    const mgpu_matrix m = zeros(type, rows, cols);
    const size_t size = type == MGPU_BF16 ? 2 : 4;
    const float least = strcmp(kind, "spread") == 0 ? -1 : 0;
    const bool constant = strcmp(kind, "constant") == 0;
    char *host = malloc(size * (size_t)(rows * cols));
    for (int64_t i = 0; i < rows * cols; i++) {
        const float even = (float)(2 * drand48() - 1);
        const float value = constant ? 0.5f : even < least ? least : even;
        memcpy(host + size * (size_t)i, (const char *)&value + 4 - size, size);
    }
    check(mgpu_device_copy(device, m.data, host, (int64_t)size * rows * cols));
    free(host);
    return m;
}

static mgpu_status run_histogram(const char *name, mgpu_matrix x, int64_t *counts) {
    mgpu_histogram_options options;
    mgpu_histogram_options_init(&options, sizeof options);
    check(mgpu_histogram_scratch_size(device, &options.scratch_bytes));
    check(mgpu_device_alloc(device, options.scratch_bytes, &options.scratch));
    options.buckets = strcmp(name, "histogram") == 0 ? 0 : 100;
    options.low = -1;
    if (strcmp(name, "own_limits") == 0) {
        double limits[100];
        void *on_device = zeros(MGPU_F32, 1, 200).data;
        check(mgpu_histogram_limits(&options, limits));
        check(mgpu_device_copy(device, on_device, limits, sizeof limits));
        options.limits = on_device;
    }
    return mgpu_histogram(device, x, counts, zeros(MGPU_F32, 1, 14).data, &options);
}

static mgpu_status run_statistic(const char *name, mgpu_matrix x) {
    void *counts = zeros(MGPU_F32, 2, 100 * 2 * 201).data;
    const mgpu_matrix bytes = zeros(MGPU_U8, x.rows, x.cols);
    mgpu_pr_options by_class;
    mgpu_pr_options_init(&by_class, sizeof by_class);
    by_class.kind = MGPU_PR_CLASSES;

    if (strcmp(name, "zeros") == 0)
        return mgpu_count_zeros(device, x, counts, false);
    if (strcmp(name, "pr_boolean") == 0)
        return mgpu_pr_count(device, x, bytes, 201, counts, NULL);
    if (strcmp(name, "pr_classes") == 0)
        return mgpu_pr_count(device, x, zeros(MGPU_I32, x.rows, 1), 201, counts, &by_class);
    if (strcmp(name, "montage") == 0)
        return mgpu_montage(device, x, (mgpu_image_shape){x.cols / 28, 28, 1}, x.rows / 8, 8,
                            zeros(x.type, x.rows / 8 * (x.cols / 28), 8 * 28));
    if (strcmp(name, "pixels") == 0)
        return mgpu_image_pixels(device, x, 1, bytes);
    return run_histogram(name, x, counts);
}

static void run_narrow(const char *job, int64_t rows, int64_t steps) {
    const bool trains = strcmp(job, "predict") != 0, gelu = strcmp(job, "narrow_gelu") == 0;
    mgpu_model_options model_options;
    mgpu_model_options_init(&model_options, sizeof model_options);
    model_options.layers = "64,64,64,64";
    model_options.activation = gelu ? MGPU_ACTIVATION_GELU : MGPU_ACTIVATION_RELU;
    model_options.precision = MGPU_PRECISION_BF16;
    mgpu_trainer_options options;
    mgpu_trainer_options_init(&options, sizeof options);
    options.loss = gelu ? MGPU_LOSS_HUBER : MGPU_LOSS_MSE;
    options.batch_size = rows;

    const mgpu_matrix x = zeros(MGPU_F32, 4 * rows, 32), y = zeros(MGPU_F32, 4 * rows, 8);
    mgpu_model *model;
    mgpu_dataset *data;
    mgpu_trainer *trainer = NULL;
    check(mgpu_model_create(device, 32, 8, &model_options, &model));
    check(mgpu_dataset_create(device, x, y, NULL, &data));
    if (trains)
        check(mgpu_trainer_create(model, data, &options, &trainer));
    check(trains ? mgpu_trainer_run(trainer, steps) : mgpu_model_predict(model, x, y));
    mgpu_trainer_destroy(trainer);
    mgpu_dataset_destroy(data);
    mgpu_model_destroy(model);
}

static mgpu_matrix doubles(bool by_features, int64_t rows, int64_t cols) {
    const void *data = zeros(MGPU_F32, rows, 2 * cols).data;
    return by_features ? mgpu_matrix_transposed(mgpu_matrix_packed(data, MGPU_F64, cols, rows))
                       : mgpu_matrix_packed(data, MGPU_F64, rows, cols);
}

/* Observes and predicts on doubles, again and again. */
static void run_doubles(bool by_features, int64_t rows, int64_t calls) {
    mgpu_model_options options;
    mgpu_model_options_init(&options, sizeof options);
    options.layers = "none";
    options.executor = MGPU_EXECUTOR_LAYERED; /* the fused one needs no conversion */
    options.standardize_targets = true;
    mgpu_model *model;
    check(mgpu_model_create(device, 64, 4, &options, &model));
    const double ones[] = {1, 1, 1, 1};
    check(mgpu_model_write_statistics(model, MGPU_SIDE_TARGETS, ones, ones, 4));
    const mgpu_matrix x = doubles(by_features, rows, 64), y = doubles(by_features, rows, 4);
    for (int64_t call = 0; call < calls; call++) {
        check(mgpu_model_predict(model, x, y));
        check(mgpu_model_observe(model, x, y, (mgpu_matrix){0}));
    }
    mgpu_model_destroy(model);
}

static mgpu_status call_once(mgpu_trainer *trainer, const char *kind, mgpu_matrix x, mgpu_matrix y,
                             mgpu_matrix weights) {
    mgpu_step_options options;
    mgpu_step_options_init(&options, sizeof options);
    if (strcmp(kind, "weighted") == 0)
        options.row_weights = weights;
    if (strcmp(kind, "parts") != 0)
        return mgpu_trainer_step(trainer, x, y, &options);
    check(mgpu_trainer_forward(trainer, NULL, x, y));
    check(mgpu_trainer_backward(trainer, NULL, y, x));
    return mgpu_trainer_update(trainer);
}

/* The pointers and the row count change with each call. All but the plain ones are on doubles,
 * stored by feature, and are standardised and clipped. */
static void run_calls(const char *kind, int64_t calls) {
    enum { ROWS = 32, COLS = 4 };
    const bool plain = strcmp(kind, "plain") == 0;
    const double mean[COLS] = {0}, deviation[COLS] = {1, 2, 3, 4};
    mgpu_model_options shape;
    mgpu_model_options_init(&shape, sizeof shape);
    shape.layers = "16";
    shape.standardize_inputs = !plain;
    mgpu_trainer_options options;
    mgpu_trainer_options_init(&options, sizeof options);
    options.loss = MGPU_LOSS_MSE;
    options.clip_norm = plain ? 0 : 1;
    mgpu_model *model;
    mgpu_trainer *trainer;
    check(mgpu_model_create(device, COLS, COLS, &shape, &model));
    if (!plain)
        check(mgpu_model_write_statistics(model, MGPU_SIDE_INPUTS, mean, deviation, COLS));
    check(mgpu_trainer_create(model, NULL, &options, &trainer));
    double *x = zeros(MGPU_F32, 2 * ROWS, COLS).data, *y = zeros(MGPU_F32, 2 * ROWS, COLS).data;
    void *weights = zeros(MGPU_F32, 2 * ROWS, 1).data;
    for (int64_t i = 0; i < calls; i++) {
        const int64_t rows = ROWS - i;
        const mgpu_matrix by_feature = {x + i, MGPU_F64, rows, COLS, 1, ROWS};
        check(call_once(trainer, kind,
                        plain ? mgpu_matrix_packed(x + i, MGPU_F32, rows, COLS) : by_feature,
                        mgpu_matrix_packed(y + i, plain ? MGPU_F32 : MGPU_F64, rows, COLS),
                        mgpu_matrix_packed(weights, MGPU_F64, rows, 1)));
    }
    mgpu_trainer_destroy(trainer);
    mgpu_model_destroy(model);
}

static mgpu_status run_loss(mgpu_loss_kind kind, mgpu_matrix x, mgpu_matrix targets,
                            mgpu_matrix gradient) {
    mgpu_loss_options options;
    mgpu_loss_options_init(&options, sizeof options);
    options.kind = kind;
    options.gradient = gradient;
    check(mgpu_loss_scratch_size(device, &options.scratch_bytes));
    check(mgpu_device_alloc(device, options.scratch_bytes, &options.scratch));
    return mgpu_loss(device, x, targets, zeros(MGPU_F32, 1, 6).data, &options);
}

static mgpu_status run_operation(const char *name, int64_t rows, int64_t cols) {
    mgpu_matrix m[4];
    for (int i = 0; i < 4; i++)
        m[i] = zeros(MGPU_F32, rows, cols);
    mgpu_activation_options relu;
    mgpu_activation_options_init(&relu, sizeof relu);
    relu.activation = MGPU_ACTIVATION_RELU;
    relu.dropout_keep_prob = 0.5f;
    const mgpu_optimizer_arrays arrays = {rows * cols, m[0].data, m[1].data,
                                          m[2].data,   m[3].data, NULL};

    if (strcmp(name, "softmax") == 0)
        return mgpu_softmax(device, m[0], m[1]);
    if (strcmp(name, "cross_entropy") == 0)
        return run_loss(MGPU_LOSS_CROSS_ENTROPY, m[0], zeros(MGPU_I32, rows, 1), m[1]);
    if (strcmp(name, "mse") == 0)
        return run_loss(MGPU_LOSS_MSE, m[0], m[1], m[2]);
    if (strcmp(name, "activation_forward") == 0)
        return mgpu_activation_forward(device, m[0], m[2].data, m[1], &relu);
    if (strcmp(name, "activation_backward") == 0)
        return mgpu_activation_backward(device, m[0], m[1], m[2], &relu);
    if (strcmp(name, "gather") == 0)
        return mgpu_gather_rows(device, m[0], NULL, 1, 0, m[1]);
    if (strcmp(name, "adam") == 0)
        return mgpu_optimizer_update(device, arrays, 0, NULL, NULL);
    fprintf(stderr, "one_job: unknown operation %s\n", name);
    exit(2);
}

int main(int argc, char **argv) {
    if (argc != 4 && argc != 6)
        return 2;
    const int64_t rows = strtoll(argv[2], NULL, 10), count = strtoll(argv[3], NULL, 10);
    mgpu_device_options options;
    mgpu_device_options_init(&options, sizeof options);
    options.name = "gpu";
    check(mgpu_device_create(&options, &device));
    if (argc == 6)
        check(run_statistic(argv[1], values(strcmp(argv[4], "bf16") == 0 ? MGPU_BF16 : MGPU_F32,
                                            rows, count, argv[5])));
    else if (strcmp(argv[1], "calls") == 0)
        run_calls(argv[2], count);
    else if (strstr(argv[1], "narrow") || strcmp(argv[1], "predict") == 0)
        run_narrow(argv[1], rows, count);
    else if (strncmp(argv[1], "by_", 3) == 0)
        run_doubles(strcmp(argv[1], "by_features") == 0, rows, count);
    else
        check(run_operation(argv[1], rows, count));
    check(mgpu_device_synchronize(device));
    mgpu_device_destroy(device);
    return 0;
}
