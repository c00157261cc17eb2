/* run_model DEVICE MODEL INPUTS OUTPUTS SAVED [TARGETS]
 *
 * Loads a model, predicts on a file of doubles, and saves the model as a checkpoint. With targets,
 * it first takes one step of SGD at a rate of 1 on the squared error. A refusal is status 2. */
#include <stdio.h>
#include <stdlib.h>

#include "mgpu/mgpu.h"

static void check(mgpu_status status, int exit_status) {
    if (status == MGPU_OK)
        return;
    fprintf(stderr, "%s\n", mgpu_last_error());
    _Exit(exit_status);
}

static mgpu_matrix read_rows(const char *path, int64_t cols) {
    FILE *file = fopen(path, "rb");
    if (!file || fseek(file, 0, SEEK_END) != 0)
        abort();
    const size_t count = (size_t)ftell(file) / sizeof(double);
    double *data = calloc(count + 1, sizeof *data);
    rewind(file);
    if (!data || fread(data, sizeof *data, count, file) != count || count % (size_t)cols != 0)
        abort();
    fclose(file);
    return mgpu_matrix_packed(data, MGPU_F64, (int64_t)count / cols, cols);
}

static void predict(mgpu_model *model, mgpu_matrix x, const char *path) {
    const int64_t cols = mgpu_model_describe(model)->outputs;
    const size_t count = (size_t)(x.rows * cols);
    double *y = calloc(count + 1, sizeof *y);
    check(mgpu_model_predict(model, x, mgpu_matrix_packed(y, MGPU_F64, x.rows, cols)), 1);
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(y, sizeof *y, count, file) != count || fclose(file) != 0)
        abort();
    free(y);
}

static void step(mgpu_model *model, mgpu_matrix x, const char *path) {
    mgpu_optimizer_options optimizer;
    mgpu_optimizer_options_init(&optimizer, sizeof optimizer);
    optimizer.kind = MGPU_OPTIMIZER_SGD;
    optimizer.lr = 1;
    mgpu_trainer_options options;
    mgpu_trainer_options_init(&options, sizeof options);
    options.loss = MGPU_LOSS_MSE;
    options.optimizer = &optimizer;
    options.batch_size = x.rows;
    mgpu_trainer *trainer;
    check(mgpu_trainer_create(model, NULL, &options, &trainer), 1);
    const mgpu_matrix targets = read_rows(path, mgpu_model_describe(model)->outputs);
    check(mgpu_trainer_step(trainer, x, targets, NULL), 1);
    mgpu_trainer_destroy(trainer);
    free(targets.data);
}

int main(int count, char **arguments) {
    if (count < 6)
        abort();
    mgpu_device_options options;
    mgpu_device_options_init(&options, sizeof options);
    options.name = arguments[1];
    options.threads = 1;
    mgpu_device *device;
    mgpu_model *model;
    check(mgpu_device_create(&options, &device), 1);
    check(mgpu_model_load(device, arguments[2], NULL, &model), 2);
    const mgpu_matrix x = read_rows(arguments[3], mgpu_model_describe(model)->inputs);
    if (count > 6)
        step(model, x, arguments[6]);
    predict(model, x, arguments[4]);
    check(mgpu_model_save(model, arguments[5]), 1);
    free(x.data);
    mgpu_model_destroy(model);
    mgpu_device_destroy(device);
    return 0;
}
