/* usage: run_derivatives MODEL DEVICE ROWS ORDER IN OUT
 *
 * Differentiates a model for test_pytorch.py. IN and OUT hold doubles. IN has the inputs, the
 * targets with their Jacobians, and a loss's gradients by the four arrays of mgpu_derivatives. OUT
 * gets those four arrays, the trained parameters, and those after one SGD step at a rate of 1 on
 * each loss. With an ORDER of 1, the second loss leaves out the second derivatives. */
#include <stdio.h>
#include <stdlib.h>

#include <mgpu/mgpu.h>

static FILE *in, *out;
static double memory[1 << 16], *unused = memory;

static void require(bool condition, const char *message) {
    if (!condition) {
        fprintf(stderr, "%s\n", message);
        exit(1);
    }
}

static void check(mgpu_status status) {
    require(status == MGPU_OK, mgpu_last_error());
}

static mgpu_matrix new_matrix(int64_t rows, int64_t cols, bool is_read) {
    const mgpu_matrix m = mgpu_matrix_packed(unused, MGPU_F64, rows, cols);
    require(rows * cols <= memory + sizeof memory / sizeof *memory - unused, "too many values");
    unused += rows * cols;
    require(!is_read || fread(m.data, sizeof *memory * (size_t)(rows * cols), 1, in) == 1,
            "too few values");
    return m;
}

static mgpu_derivatives new_derivatives(const mgpu_model_info *info, int64_t rows, bool are_read) {
    mgpu_derivatives d;
    mgpu_derivatives_init(&d, sizeof d);
    d.outputs = new_matrix(rows, info->outputs, are_read);
    d.jacobian = new_matrix(rows, info->outputs * info->inputs, are_read);
    d.second = new_matrix(rows, info->outputs * info->inputs, are_read);
    d.laplacian = new_matrix(rows, info->outputs, are_read);
    return d;
}

static void write_parameters(mgpu_model *model) {
    static float values[1 << 12];
    const mgpu_parameter_info *p;
    for (int index = 0; (p = mgpu_model_parameter(model, index)) && !p->fixed; index++) {
        const int64_t count = p->rows * p->cols;
        require((size_t)count <= sizeof values / sizeof *values, "too large a parameter");
        check(mgpu_model_read_parameter(model, p->name, values, count));
        for (int64_t i = 0; i < count; i++)
            fwrite(&(double){values[i]}, sizeof(double), 1, out);
    }
}

/* On the targets, unless there are `gradients`. */
static void step(mgpu_device *device, const char *path, mgpu_matrix inputs, mgpu_matrix targets,
                 const mgpu_derivatives *gradients) {
    mgpu_optimizer_options sgd;
    mgpu_optimizer_options_init(&sgd, sizeof sgd);
    sgd.kind = MGPU_OPTIMIZER_SGD;
    sgd.lr = 1;
    mgpu_trainer_options options;
    mgpu_trainer_options_init(&options, sizeof options);
    options.loss = MGPU_LOSS_MSE;
    options.optimizer = &sgd;
    options.batch_size = 64;
    options.derivative_weight = gradients ? 0 : 3;
    mgpu_model *model;
    mgpu_trainer *trainer;
    check(mgpu_model_load(device, path, NULL, &model));
    check(mgpu_trainer_create(model, NULL, &options, &trainer));
    check(gradients ? mgpu_trainer_backward_derivatives(trainer, inputs, gradients)
                    : mgpu_trainer_accumulate(trainer, inputs, targets, NULL));
    check(mgpu_trainer_update(trainer));
    check(mgpu_trainer_wait(trainer, NULL));
    write_parameters(model);
    mgpu_trainer_destroy(trainer);
    mgpu_model_destroy(model);
}

int main(int argc, char **argv) {
    require(argc == 7, "usage: run_derivatives MODEL DEVICE ROWS ORDER IN OUT");
    const int64_t rows = strtoll(argv[3], NULL, 10);
    in = fopen(argv[5], "rb"), out = fopen(argv[6], "wb");
    require(in && out, "cannot open the files");
    mgpu_device_options options;
    mgpu_device_options_init(&options, sizeof options);
    options.name = argv[2];
    mgpu_device *device;
    mgpu_model *model;
    check(mgpu_device_create(&options, &device));
    check(mgpu_model_load(device, argv[1], NULL, &model));
    const mgpu_model_info *info = mgpu_model_describe(model);
    const mgpu_matrix inputs = new_matrix(rows, info->inputs, true);
    const mgpu_matrix targets = new_matrix(rows, info->outputs * (1 + info->inputs), true);
    mgpu_derivatives gradients = new_derivatives(info, rows, true);
    if (argv[4][0] == '1')
        gradients.second = gradients.laplacian = (mgpu_matrix){0};

    const double *first = unused;
    const mgpu_derivatives results = new_derivatives(info, rows, false);
    check(mgpu_model_derivatives(model, inputs, &results));
    fwrite(first, sizeof *first, (size_t)(unused - first), out);
    write_parameters(model);
    mgpu_model_destroy(model);
    step(device, argv[1], inputs, targets, NULL);
    step(device, argv[1], inputs, targets, &gradients);
    mgpu_device_destroy(device);
    fclose(in);
    return fclose(out) != 0;
}
