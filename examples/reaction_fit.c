/* Fits a network to the rates of reaction.cu, and saves it as its argument. */
#include <stdio.h>
#include <stdlib.h>

#include <mgpu/mgpu.h>

#include "brusselator.h"

enum { SIDE = 12, ROWS = SIDE * SIDE };

static void check(mgpu_status status) {
    if (status != MGPU_OK) {
        fprintf(stderr, "%s\n", mgpu_last_error());
        exit(1);
    }
}

int main(int argc, char **argv) {
    if (argc != 2) {
        fprintf(stderr, "usage: reaction_fit CHECKPOINT\n");
        return 2;
    }
    static double x[ROWS][2], y[ROWS][2];
    for (int row = 0; row < ROWS; row++) {
        const div_t cell = div(row, SIDE);
        x[row][0] = 0.4 + 1.4 * cell.quot / (SIDE - 1);
        x[row][1] = 0.8 + 1.4 * cell.rem / (SIDE - 1);
        brusselator(x[row][0], x[row][1], y[row]);
    }
    const mgpu_matrix inputs = mgpu_matrix_packed(x, MGPU_F64, ROWS, 2);
    const mgpu_matrix targets = mgpu_matrix_packed(y, MGPU_F64, ROWS, 2);

    mgpu_device_options cpu; /* the build runs this program, perhaps where no GPU may be used */
    mgpu_device_options_init(&cpu, sizeof cpu);
    cpu.name = "cpu";
    cpu.threads = 1;
    mgpu_model_options network;
    mgpu_model_options_init(&network, sizeof network);
    network.layers = "16,16";
    network.activation = MGPU_ACTIVATION_SILU;
    network.standardize_inputs = network.standardize_targets = true;
    mgpu_trainer_options training;
    mgpu_trainer_options_init(&training, sizeof training);
    training.loss = MGPU_LOSS_MSE;

    mgpu_device *device;
    mgpu_model *model;
    mgpu_trainer *trainer;
    check(mgpu_device_create(&cpu, &device));
    check(mgpu_model_create(device, 2, 2, &network, &model));
    check(mgpu_model_observe(model, inputs, targets, (mgpu_matrix){0}));
    check(mgpu_model_standardize(model, NULL));
    check(mgpu_trainer_create(model, NULL, &training, &trainer));
    for (int step = 0; step < 3000; step++)
        check(mgpu_trainer_step(trainer, inputs, targets, NULL));
    check(mgpu_trainer_wait(trainer, NULL));
    check(mgpu_model_save(model, argv[1]));

    mgpu_trainer_destroy(trainer);
    mgpu_model_destroy(model);
    mgpu_device_destroy(device);
    return 0;
}
