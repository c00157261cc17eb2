/* usage: client DEVICE FOLDER
 *
 * A program written for release 0.1, with a part for each kind of user. Never edit it: every later
 * release must build and run it as it is. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "mgpu/mgpu.h"

#define CHECK(holds) check(holds, #holds)
#define OK(call) check((call) == MGPU_OK, #call)

enum { ROWS = 4, STEPS = 40 };

static const float inputs[ROWS][2] = {{-1, -1}, {-1, 1}, {1, -1}, {1, 1}};
static const uint8_t labels[ROWS] = {0, 1, 1, 0};
static mgpu_device *device;

static void check(bool holds, const char *what) {
    if (holds)
        return;
    fprintf(stderr, "failed: %s\n%s\n", what, mgpu_last_error());
    exit(1);
}

static void *on_device(const void *values, int64_t bytes) {
    void *memory = NULL;
    OK(mgpu_device_alloc(device, bytes, &memory));
    if (values)
        OK(mgpu_device_copy(device, memory, values, bytes));
    return memory;
}

static mgpu_matrix floats(const void *data, int64_t rows, int64_t cols) {
    return mgpu_matrix_packed(data, MGPU_F32, rows, cols);
}

/* ---- Operations on its own buffers ---- */

static void call_operations(void) {
    const float identity[] = {1, 0, 0, 1};
    const mgpu_matrix x = floats(on_device(inputs, sizeof inputs), ROWS, 2),
                      w = floats(on_device(identity, sizeof identity), 2, 2),
                      y = floats(on_device(NULL, sizeof inputs), ROWS, 2);
    mgpu_activation_options relu;
    mgpu_activation_options_init(&relu, sizeof relu);
    relu.activation = MGPU_ACTIVATION_RELU;
    mgpu_dense_options dense;
    mgpu_dense_options_init(&dense, sizeof dense);
    dense.activation = &relu;
    dense.input_scale = 2;
    OK(mgpu_dense_forward(device, x, w, NULL, y, &dense));

    mgpu_histogram_options buckets;
    mgpu_histogram_options_init(&buckets, sizeof buckets);
    buckets.buckets = 2;
    buckets.high = 3;
    int64_t counts[2], *device_counts = on_device(NULL, sizeof counts);
    mgpu_histogram_sums sums, *device_sums = on_device(NULL, sizeof sums);
    OK(mgpu_histogram(device, y, device_counts, device_sums, &buckets));
    OK(mgpu_device_copy(device, counts, device_counts, sizeof counts));
    OK(mgpu_device_copy(device, &sums, device_sums, sizeof sums));
    CHECK(counts[0] == 4 && counts[1] == 4 && sums.zeros == 4 && sums.sum == 8);

    mgpu_loss_options squares;
    mgpu_loss_options_init(&squares, sizeof squares);
    squares.kind = MGPU_LOSS_MSE;
    mgpu_loss_sums loss, *device_loss = on_device(NULL, sizeof loss);
    OK(mgpu_loss(device, y, x, device_loss, &squares));
    OK(mgpu_device_copy(device, &loss, device_loss, sizeof loss));
    CHECK(loss.rows == ROWS && loss.loss == ROWS);

    float second[2];
    OK(mgpu_softmax(device, y, y));
    OK(mgpu_device_copy(device, second, (float *)y.data + 2, sizeof second));
    CHECK(fabs((double)second[1] - 1 / (1 + exp(-2))) < 1e-6);
    CHECK(mgpu_softmax(device, y, w) == MGPU_ERROR_ARGUMENT && *mgpu_last_error());
}

/* ---- Steps on a simulation's arrays ---- */

static void fit_a_line(void) {
    const double x[] = {1, 2, 3, 100}, y[] = {30, 50, 70, NAN}, weights[] = {1, 1, 1, 0};
    const mgpu_matrix xs = mgpu_matrix_packed(x, MGPU_F64, 4, 1),
                      ys = mgpu_matrix_packed(y, MGPU_F64, 4, 1);
    mgpu_step_options step;
    mgpu_step_options_init(&step, sizeof step);
    step.row_weights = mgpu_matrix_packed(weights, MGPU_F64, 4, 1);
    mgpu_model_options shape;
    mgpu_model_options_init(&shape, sizeof shape);
    shape.layers = "none";
    shape.standardize_inputs = shape.standardize_targets = true;
    mgpu_optimizer_options descent;
    mgpu_optimizer_options_init(&descent, sizeof descent);
    descent.kind = MGPU_OPTIMIZER_SGD;
    descent.lr = 0.4;
    mgpu_trainer_options options;
    mgpu_trainer_options_init(&options, sizeof options);
    options.loss = MGPU_LOSS_MSE;
    options.optimizer = &descent;

    mgpu_model *model;
    mgpu_trainer *trainer;
    OK(mgpu_model_create(device, 1, 1, &shape, &model));
    OK(mgpu_model_observe(model, xs, ys, step.row_weights));
    OK(mgpu_model_standardize(model, NULL));
    OK(mgpu_trainer_create(model, NULL, &options, &trainer));
    for (int i = 0; i < 12; i++)
        OK(mgpu_trainer_step(trainer, xs, ys, &step));
    mgpu_scores scores;
    OK(mgpu_trainer_wait(trainer, &scores));
    CHECK(scores.rows == 36 && mgpu_trainer_progress(trainer)->step == 12);
    double fitted[4];
    OK(mgpu_model_predict(model, xs, mgpu_matrix_packed(fitted, MGPU_F64, 4, 1)));
    CHECK(fabs(fitted[3] - 2010) < 0.1);
    mgpu_trainer_destroy(trainer);
    mgpu_model_destroy(model);
}

/* ---- A job with hooks, a log and a model folder ---- */

static mgpu_status count_rows(void *user, const mgpu_progress *progress,
                              const mgpu_scores *scores) {
    *(int64_t *)user += scores->rows;
    return progress->step % 10 == 0 ? MGPU_OK : MGPU_ERROR_CALLBACK;
}

/* Gives the rows that this run trained on. */
static int64_t train_until(int64_t step, const mgpu_dataset *data, const char *folder) {
    mgpu_model_options shape;
    mgpu_model_options_init(&shape, sizeof shape);
    shape.layers = "16";
    mgpu_optimizer_options adam;
    mgpu_optimizer_options_init(&adam, sizeof adam);
    adam.lr = 0.05;
    mgpu_trainer_options options;
    mgpu_trainer_options_init(&options, sizeof options);
    options.optimizer = &adam;
    mgpu_hook_options often;
    mgpu_hook_options_init(&often, sizeof often);
    often.every_steps = 10;

    int64_t rows = 0;
    mgpu_model *model;
    mgpu_trainer *trainer;
    mgpu_events *events;
    OK(mgpu_model_create(device, 2, 2, &shape, &model));
    OK(mgpu_trainer_create(model, data, &options, &trainer));
    OK(mgpu_events_create(device, folder, NULL, &events));
    OK(mgpu_trainer_add_hook(trainer, count_rows, &rows, &often));
    OK(mgpu_trainer_add_summaries(trainer, events, NULL));
    OK(mgpu_trainer_use_folder(trainer, folder, NULL));
    OK(mgpu_trainer_run(trainer, step));
    OK(mgpu_events_flush(events));
    mgpu_trainer_destroy(trainer);
    mgpu_events_destroy(events);
    mgpu_model_destroy(model);
    return rows;
}

static void learn_xor(const char *folder) {
    mgpu_dataset *data;
    OK(mgpu_dataset_create(device, floats(inputs, ROWS, 2),
                           mgpu_matrix_packed(labels, MGPU_U8, ROWS, 1), NULL, &data));
    OK(mgpu_checkpoint_clear(folder, NULL));
    CHECK(train_until(10, data, folder) == (int64_t)10 * ROWS);
    CHECK(train_until(STEPS, data, folder) == (int64_t)(STEPS - 10) * ROWS);

    char path[MGPU_PATH_BYTES];
    mgpu_model *model;
    mgpu_scores scores;
    OK(mgpu_checkpoint_latest(folder, path));
    CHECK(strstr(path, "model.ckpt-40.safetensors"));
    OK(mgpu_model_load(device, path, NULL, &model));
    CHECK(mgpu_model_describe(model)->outputs == 2);
    CHECK(strcmp(mgpu_model_parameter(model, 2)->name, "mlp/mlp_l1/kernel") == 0);
    OK(mgpu_model_evaluate(model, data, MGPU_LOSS_CROSS_ENTROPY, &scores));
    CHECK(scores.accuracy == 1 && scores.loss < 0.1);
    mgpu_model_destroy(model);
    mgpu_dataset_destroy(data);
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    mgpu_device_options placement;
    mgpu_device_options_init(&placement, sizeof placement);
    placement.name = argv[1];
    OK(mgpu_device_create(&placement, &device));
    CHECK(strncmp(mgpu_device_describe(device)->name, argv[1], 3) == 0);
    call_operations();
    fit_a_line();
    learn_xor(argv[2]);
    CHECK(mgpu_device_memory(device)->peak > 0);
    mgpu_device_destroy(device);
    return 0;
}
