/* A C program's whole use of mgpu, with defaults wherever they are allowed: it learns XOR on the
 * device that its argument names. */
#include <stdio.h>

#include "mgpu/mgpu.h"

enum { ROWS = 4, STEPS = 300 };

static const float inputs[ROWS][2] = {{-1, -1}, {-1, 1}, {1, -1}, {1, 1}};
static const uint8_t labels[ROWS] = {0, 1, 1, 0};

int main(int argc, char **argv) {
    mgpu_device_options placement;
    mgpu_device_options_init(&placement, sizeof placement);
    if (argc > 1)
        placement.name = argv[1];

    mgpu_device *device = NULL;
    mgpu_dataset *data = NULL;
    mgpu_model *model = NULL;
    mgpu_trainer *trainer = NULL;
    mgpu_scores scores = {0};
    const bool failed =
        mgpu_device_create(&placement, &device) ||
        mgpu_dataset_create(device, mgpu_matrix_packed(inputs, MGPU_F32, ROWS, 2),
                            mgpu_matrix_packed(labels, MGPU_U8, ROWS, 1), NULL, &data) ||
        mgpu_model_create(device, 2, 2, NULL, &model) ||
        mgpu_trainer_create(model, data, NULL, &trainer) || mgpu_trainer_run(trainer, STEPS) ||
        mgpu_model_evaluate(model, data, MGPU_LOSS_CROSS_ENTROPY, &scores);
    if (failed)
        fprintf(stderr, "%s\n", mgpu_last_error());
    printf("mgpu %s: loss %g, accuracy %g\n", mgpu_version(), scores.loss, scores.accuracy);

    mgpu_trainer_destroy(trainer);
    mgpu_model_destroy(model);
    mgpu_dataset_destroy(data);
    mgpu_device_destroy(device);
    return failed || scores.accuracy != 1 || !(scores.loss < 0.2);
}
