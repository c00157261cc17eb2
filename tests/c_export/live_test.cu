// A kernel reads a model's weights between the steps that train it, with no wait between them. The
// header is the example's.
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include <mgpu/mgpu.h>

#include "rates.h"

constexpr int ROWS = 32, STEPS = 4;

struct Arrays {
    double x[ROWS][2], targets[ROWS][2];
    double in_kernel[STEPS][ROWS][2], by_library[STEPS][ROWS][2];
};

__global__ void predict(const void *weights, Arrays *a, int step) {
    rates_predict_live_f64(weights, a->x[threadIdx.x], 1, a->in_kernel[step][threadIdx.x], 1);
}

static void expect(bool condition, const char *what) {
    if (!condition) {
        fprintf(stderr, "failed: %s\n", what);
        exit(1);
    }
}

static void check(mgpu_status status) {
    expect(status == MGPU_OK, mgpu_last_error());
}

static void check(cudaError_t error) {
    expect(error == cudaSuccess, cudaGetErrorString(error));
}

static mgpu_matrix matrix(double (*rows)[2]) {
    return mgpu_matrix_packed(rows, MGPU_F64, ROWS, 2);
}

// The header's network had no dropout, and other weights and statistics.
static void train(mgpu_device *device, cudaStream_t stream, mgpu_precision precision, Arrays *a) {
    mgpu_model_options network;
    mgpu_model_options_init(&network, sizeof network);
    network.layers = "16,16";
    network.activation = MGPU_ACTIVATION_SILU;
    network.standardize_inputs = network.standardize_targets = true;
    network.precision = precision;
    network.dropout_keep_prob = precision == MGPU_PRECISION_FP32 ? 0.9f : 1;
    mgpu_optimizer_options adam;
    mgpu_optimizer_options_init(&adam, sizeof adam);
    adam.lr = 0.03;
    mgpu_trainer_options training;
    mgpu_trainer_options_init(&training, sizeof training);
    training.loss = MGPU_LOSS_MSE;
    training.optimizer = &adam;

    mgpu_model *model;
    mgpu_trainer *trainer;
    const void *weights;
    check(mgpu_model_create(device, 2, 2, &network, &model));
    check(mgpu_model_observe(model, matrix(a->x), matrix(a->targets), mgpu_matrix{}));
    check(mgpu_model_standardize(model, nullptr));
    check(mgpu_model_live_weights(model, rates_LAYOUT, &weights));
    check(mgpu_trainer_create(model, nullptr, &training, &trainer));
    for (int step = 0; step < STEPS; step++) {
        check(mgpu_trainer_step(trainer, matrix(a->x), matrix(a->targets), nullptr));
        predict<<<1, ROWS, 0, stream>>>(weights, a, step);
        check(mgpu_model_predict(model, matrix(a->x), matrix(a->by_library[step])));
    }
    check(mgpu_trainer_wait(trainer, nullptr));
    mgpu_trainer_destroy(trainer);
    mgpu_model_destroy(model);
}

static double largest_difference(const double (*a)[2], const double (*b)[2]) {
    double largest = 0;
    for (int i = 0; i < 2 * ROWS; i++) {
        const double difference = fabs(a[i / 2][i % 2] - b[i / 2][i % 2]);
        expect(std::isfinite(difference), "finite outputs");
        largest = fmax(largest, difference);
    }
    return largest;
}

int main() {
    static Arrays host;
    for (int i = 0; i < ROWS; i++) {
        host.x[i][0] = 1e9 + sin(i);
        host.x[i][1] = cos(3 * i);
        host.targets[i][0] = 300 + sin(i) * cos(3 * i);
        host.targets[i][1] = 2 * sin(i);
    }
    Arrays *a;
    cudaStream_t stream;
    mgpu_device *device;
    check(cudaStreamCreate(&stream));
    check(cudaMalloc(&a, sizeof *a));
    check(mgpu_device_create(nullptr, &device));
    check(mgpu_device_set_stream(device, stream));
    for (const mgpu_precision precision : {MGPU_PRECISION_FP32, MGPU_PRECISION_BF16}) {
        const bool is_bf16 = precision == MGPU_PRECISION_BF16;
        if (is_bf16 && mgpu_device_describe(device)->compute_capability < 80)
            continue;
        check(cudaMemcpyAsync(a, &host, sizeof host, cudaMemcpyDefault, stream));
        train(device, stream, precision, a);
        check(cudaMemcpy(&host, a, sizeof host, cudaMemcpyDefault));
        for (int step = 0; step < STEPS; step++)
            expect(largest_difference(host.in_kernel[step], host.by_library[step]) <
                       (is_bf16 ? 0.03 : 1e-5),
                   "the library's outputs");
        for (int step = 1; step < STEPS; step++)
            expect(largest_difference(host.in_kernel[step], host.in_kernel[step - 1]) > 0.06,
                   "a change at each step");
    }
    mgpu_device_destroy(device);
    check(cudaFree(a));
    check(cudaStreamDestroy(stream));
}
