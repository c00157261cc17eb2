/* Fits y = sin(3 a) b to arrays in the program's own memory, on a GPU if there is one. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <mgpu/mgpu.h>

enum { SIDE = 32, ROWS = SIDE * SIDE };

static void check(mgpu_status status) {
    if (status != MGPU_OK) {
        fprintf(stderr, "%s\n", mgpu_last_error());
        exit(1);
    }
}

int main(void) {
    static float x[ROWS][2], y[ROWS];
    for (int row = 0; row < ROWS; row++) {
        const div_t cell = div(row, SIDE);
        x[row][0] = 2.0f * (float)cell.quot / SIDE - 1;
        x[row][1] = 2.0f * (float)cell.rem / SIDE - 1;
        y[row] = sinf(3 * x[row][0]) * x[row][1];
    }

    mgpu_device *device;
    mgpu_dataset *data;
    mgpu_model *model;
    mgpu_trainer *trainer;
    mgpu_trainer_options options;
    mgpu_trainer_options_init(&options, sizeof options);
    options.loss = MGPU_LOSS_MSE;
    check(mgpu_device_create(NULL, &device));
    check(mgpu_dataset_create(device, mgpu_matrix_packed(x, MGPU_F32, ROWS, 2),
                              mgpu_matrix_packed(y, MGPU_F32, ROWS, 1), NULL, &data));
    check(mgpu_model_create(device, 2, 1, NULL, &model));
    check(mgpu_trainer_create(model, data, &options, &trainer));

    mgpu_scores before, after;
    check(mgpu_model_evaluate(model, data, MGPU_LOSS_MSE, &before));
    check(mgpu_trainer_run(trainer, 5000));
    check(mgpu_model_evaluate(model, data, MGPU_LOSS_MSE, &after));
    printf("mean squared error: %.4f before, %.4f after\n", before.loss, after.loss);

    mgpu_trainer_destroy(trainer);
    mgpu_model_destroy(model);
    mgpu_dataset_destroy(data);
    mgpu_device_destroy(device);
    return after.loss < before.loss / 10 ? 0 : 1;
}
