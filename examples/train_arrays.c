/* Fits y = sin(3 a) b to arrays in the program's own memory, on a GPU if there is one. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include <mgpu/mgpu.h>

enum { SIDE = 16, ROWS = SIDE * SIDE };

static void check(mgpu_status status) {
    if (status != MGPU_OK) {
        fprintf(stderr, "%s\n", mgpu_last_error());
        exit(1);
    }
}

int main(void) {
    static double x[ROWS][2], y[ROWS];
    for (int row = 0; row < ROWS; row++) {
        const div_t cell = div(row, SIDE);
        x[row][0] = 2.0 * cell.quot / SIDE - 1;
        x[row][1] = 2.0 * cell.rem / SIDE - 1;
        y[row] = sin(3 * x[row][0]) * x[row][1];
    }

    mgpu_device *device;
    mgpu_model *model;
    mgpu_trainer *trainer;
    mgpu_trainer_options options;
    mgpu_trainer_options_init(&options, sizeof options);
    options.loss = MGPU_LOSS_MSE;
    check(mgpu_device_create(NULL, &device));
    check(mgpu_model_create(device, 2, 1, NULL, &model)); /* 2-64-1 */
    check(mgpu_trainer_create(model, NULL, &options, &trainer));
    for (int step = 0; step < 2000; step++)
        check(mgpu_trainer_step(trainer, mgpu_matrix_packed(x, MGPU_F64, ROWS, 2),
                                mgpu_matrix_packed(y, MGPU_F64, ROWS, 1), NULL));
    check(mgpu_trainer_wait(trainer, NULL));

    const double point[2] = {0.45, 0.7}, exact = sin(3 * point[0]) * point[1];
    double fit = 0;
    check(mgpu_model_predict(model, mgpu_matrix_packed(point, MGPU_F64, 1, 2),
                             mgpu_matrix_packed(&fit, MGPU_F64, 1, 1)));
    printf("at a point that it has not seen, the fit gives %.3f for %.3f\n", fit, exact);

    mgpu_trainer_destroy(trainer);
    mgpu_model_destroy(model);
    mgpu_device_destroy(device);
    return fabs(fit - exact) < 0.05 ? 0 : 1;
}
