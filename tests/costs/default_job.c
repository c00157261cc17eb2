/* Calls a network as a solver would, with default options, for the simulator to count.
 *   default_job INPUTS LAYERS OUTPUTS ACTIVATION CALL doubles|floats device|host ROWS CALLS
 *               [fp32|tf32|bf16 [MEMBERS]]
 * The call is step, predict or jacobian, or layered_step or layered for the first two with that
 * executor. Doubles are column-major and standardised, and floats are packed. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/model/model.h"
#include "mgpu/mgpu.h"

enum {
    INPUTS = 1,
    LAYERS,
    OUTPUTS,
    ACTIVATION,
    CALL,
    TYPE,
    MEMORY,
    ROWS,
    CALLS,
    PRECISION,
    MEMBERS
};

static mgpu_device *device;
static bool doubles, on_host, layered;
static const char *precision = "fp32";
static int members = 1;

static void check(mgpu_status status) {
    if (status != MGPU_OK) {
        fprintf(stderr, "default_job: %s\n", mgpu_last_error());
        exit(1);
    }
}

/* Zeros, which are copied in so that no kernel is counted for them. */
static mgpu_matrix array(int64_t rows, int64_t cols) {
    const int64_t bytes = rows * cols * (doubles ? 8 : 4);
    void *host = calloc(1, (size_t)bytes), *data = host;
    if (!on_host) {
        check(mgpu_device_alloc(device, bytes, &data));
        check(mgpu_device_copy(device, data, host, bytes));
        free(host);
    }
    return doubles ? mgpu_matrix_transposed(mgpu_matrix_packed(data, MGPU_F64, cols, rows))
                   : mgpu_matrix_packed(data, MGPU_F32, rows, cols);
}

static void give_statistics(mgpu_model *model, mgpu_side side, int64_t cols) {
    double *ones = malloc((size_t)cols * sizeof *ones);
    for (int64_t col = 0; col < cols; col++)
        ones[col] = 1;
    check(mgpu_model_write_statistics(model, side, ones, ones, cols));
    free(ones);
}

static mgpu_model *make_model(int64_t inputs, const char *layers, int64_t outputs,
                              const char *activation) {
    mgpu_model_options options;
    mgpu_model_options_init(&options, sizeof options);
    options.layers = layers;
    options.executor = layered ? MGPU_EXECUTOR_LAYERED : MGPU_EXECUTOR_AUTO;
    if (!mgpu_activation_named(mgpu_text_of(activation), &options.activation))
        exit(2);
    options.precision = strcmp(precision, "tf32") == 0   ? MGPU_PRECISION_TF32
                        : strcmp(precision, "bf16") == 0 ? MGPU_PRECISION_BF16
                                                         : MGPU_PRECISION_FP32;
    options.standardize_inputs = options.standardize_targets = doubles;
    options.members = members;
    mgpu_model *model;
    check(mgpu_model_create(device, inputs, outputs, &options, &model));
    if (doubles) {
        give_statistics(model, MGPU_SIDE_INPUTS, inputs);
        give_statistics(model, MGPU_SIDE_TARGETS, outputs);
    }
    return model;
}

static mgpu_trainer *make_trainer(mgpu_model *model) {
    mgpu_trainer_options options;
    mgpu_trainer_options_init(&options, sizeof options);
    options.loss = MGPU_LOSS_MSE;
    mgpu_trainer *trainer;
    check(mgpu_trainer_create(model, NULL, &options, &trainer));
    return trainer;
}

int main(int argc, char **argv) {
    if (argc <= CALLS)
        return 2;
    if (argc > PRECISION)
        precision = argv[PRECISION];
    if (argc > MEMBERS)
        members = (int)strtol(argv[MEMBERS], NULL, 10);
    const int64_t inputs = strtoll(argv[INPUTS], NULL, 10),
                  outputs = strtoll(argv[OUTPUTS], NULL, 10), rows = strtoll(argv[ROWS], NULL, 10);
    doubles = strcmp(argv[TYPE], "doubles") == 0;
    layered = strstr(argv[CALL], "layered");
    on_host = strcmp(argv[MEMORY], "host") == 0;
    check(mgpu_device_create(NULL, &device));
    mgpu_model *model = make_model(inputs, argv[LAYERS], outputs, argv[ACTIVATION]);
    mgpu_trainer *trainer = strstr(argv[CALL], "step") ? make_trainer(model) : NULL;
    const mgpu_matrix x = array(rows, inputs), y = array(rows, outputs);
    const bool derives = strcmp(argv[CALL], "jacobian") == 0;
    const mgpu_matrix jacobian = derives ? array(rows, outputs * inputs) : (mgpu_matrix){0};
    for (int64_t calls = strtoll(argv[CALLS], NULL, 10); calls > 0; calls--)
        check(trainer   ? mgpu_trainer_step(trainer, x, y, NULL)
              : derives ? mgpu_model_jacobian(model, x, y, jacobian)
                        : mgpu_model_predict(model, x, y));
    if (trainer)
        check(mgpu_trainer_finish(trainer));
    mgpu_trainer_destroy(trainer);
    mgpu_model_destroy(model);
    mgpu_device_destroy(device);
    if (on_host) {
        free(x.data);
        free(y.data);
        free(jacobian.data);
    }
    return 0;
}
