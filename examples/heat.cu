// The heat equation on a ring with flickering sources, by explicit finite volumes. A coarse grid
// gets the flux between its cells wrong. While the solver runs, a network learns from a fine grid
// what that flux lacks, and corrects a second coarse solution with it. Since it corrects a flux,
// heat is conserved however bad the network is.
//
// All the work is on the solver's stream, and only the two errors are ever copied to the host.
#include <cmath>

#include <mgpu/mgpu.h>

#include "check.cuh"

constexpr int CELLS = 64, REFINE = 4, FINE = CELLS * REFINE;
constexpr double FOURIER =
    0.4; // diffusivity dt / dx^2 on both grids, so REFINE^2 fine steps to one
constexpr int REPORTS = 4, STEPS = 30; // between reports

// Face i lies between the cells i and i + 1.
struct Ring {
    double fine[2][FINE];
    double truth[CELLS], plain[CELLS], corrected[CELLS]; // the first is the fine grid's means
    double drops[CELLS][3]; // of temperature, across a face and its two neighbours
    double missing[CELLS];  // heat that crosses a face in a step, beyond the coarse flux
    double squares[2];      // the summed squared errors of plain and corrected
};

__device__ double drop(const double *u, int cells, int face) {
    return u[(face + cells) % cells] - u[(face + 1) % cells];
}

__device__ double mean_of_cell(const double *fine, int i) {
    double sum = 0;
    for (int k = 0; k < REFINE; k++)
        sum += fine[i * REFINE + k];
    return sum / REFINE;
}

// Each cell gains or loses the same heat on every grid.
__global__ void add_sources(Ring *ring, int step) {
    const unsigned i = threadIdx.x, n = step * CELLS + i;
    const double heat = n * n % 1009 / 504.0 - 1;
    for (int k = 0; k < REFINE; k++)
        ring->fine[0][i * REFINE + k] += heat;
    ring->truth[i] = mean_of_cell(ring->fine[0], i);
    ring->plain[i] += heat;
    ring->corrected[i] += heat;
}

// Also starts `missing` at minus the coarse flux, to which the fine steps add the true one.
__global__ void measure_drops(Ring *ring, const double *u) {
    const int i = threadIdx.x;
    for (int k = 0; k < 3; k++)
        ring->drops[i][k] = drop(u, CELLS, i + k - 1);
    ring->missing[i] = -FOURIER * ring->drops[i][1];
}

__global__ void fine_step(const double *u, double *next, double *missing) {
    const int i = threadIdx.x;
    next[i] = u[i] + FOURIER * (drop(u, FINE, i - 1) - drop(u, FINE, i));
    if (i % REFINE == REFINE - 1)
        missing[i / REFINE] += FOURIER * drop(u, FINE, i) / REFINE;
}

__global__ void coarse_step(const Ring *ring, double *u, const double *correction) {
    const int i = threadIdx.x;
    u[i] += FOURIER * (ring->drops[i][0] - ring->drops[i][1]);
    if (correction)
        u[i] += correction[(i + CELLS - 1) % CELLS] - correction[i];
}

__global__ void add_errors(Ring *ring) {
    const int i = threadIdx.x;
    const double truth = mean_of_cell(ring->fine[0], i);
    const double plain = ring->plain[i] - truth, corrected = ring->corrected[i] - truth;
    atomicAdd(&ring->squares[0], plain * plain);
    atomicAdd(&ring->squares[1], corrected * corrected);
}

static void advance(Ring *ring, int step, mgpu_model *model, mgpu_trainer *trainer,
                    cudaStream_t stream) {
    const mgpu_matrix drops = mgpu_matrix_packed(ring->drops, MGPU_F64, CELLS, 3);
    const mgpu_matrix missing = mgpu_matrix_packed(ring->missing, MGPU_F64, CELLS, 1);
    add_sources<<<1, CELLS, 0, stream>>>(ring, step);

    measure_drops<<<1, CELLS, 0, stream>>>(ring, ring->plain);
    coarse_step<<<1, CELLS, 0, stream>>>(ring, ring->plain, nullptr);

    // The network has not yet seen this step.
    measure_drops<<<1, CELLS, 0, stream>>>(ring, ring->corrected);
    check(mgpu_model_predict(model, drops, missing));
    coarse_step<<<1, CELLS, 0, stream>>>(ring, ring->corrected, ring->missing);

    measure_drops<<<1, CELLS, 0, stream>>>(ring, ring->truth);
    for (int k = 0; k < REFINE * REFINE; k++)
        fine_step<<<1, FINE, 0, stream>>>(ring->fine[k % 2], ring->fine[1 - k % 2], ring->missing);
    check(mgpu_trainer_step(trainer, drops, missing, nullptr));

    add_errors<<<1, CELLS, 0, stream>>>(ring);
    check(cudaGetLastError());
}

int main() {
    Ring *ring;
    cudaStream_t stream;
    check(cudaStreamCreate(&stream));
    check(cudaMalloc(&ring, sizeof *ring));
    check(cudaMemsetAsync(ring, 0, sizeof *ring, stream));

    mgpu_model_options network;
    mgpu_model_options_init(&network, sizeof network);
    network.layers = "16";
    network.activation = MGPU_ACTIVATION_TANH;
    mgpu_optimizer_options adam;
    mgpu_optimizer_options_init(&adam, sizeof adam);
    adam.lr = 0.01;
    mgpu_trainer_options training;
    mgpu_trainer_options_init(&training, sizeof training);
    training.loss = MGPU_LOSS_MSE;
    training.optimizer = &adam;

    mgpu_device *device;
    mgpu_model *model;
    mgpu_trainer *trainer;
    check(mgpu_device_create(nullptr, &device));
    check(mgpu_device_set_stream(device, stream));
    check(mgpu_model_create(device, 3, 1, &network, &model));
    check(mgpu_trainer_create(model, nullptr, &training, &trainer));

    double plain = 0, corrected = 0;
    for (int step = 1; step <= REPORTS * STEPS; step++) {
        advance(ring, step, model, trainer, stream);
        if (step % STEPS != 0)
            continue;
        double squares[2];
        check(cudaMemcpyAsync(squares, ring->squares, sizeof squares, cudaMemcpyDefault, stream));
        check(cudaMemsetAsync(ring->squares, 0, sizeof squares, stream));
        check(mgpu_trainer_wait(trainer, nullptr));
        plain = sqrt(squares[0] / (STEPS * CELLS));
        corrected = sqrt(squares[1] / (STEPS * CELLS));
        printf("step %d: RMS error %.4f coarse, %.4f corrected\n", step, plain, corrected);
    }

    mgpu_trainer_destroy(trainer);
    mgpu_model_destroy(model);
    mgpu_device_destroy(device);
    check(cudaFree(ring));
    check(cudaStreamDestroy(stream));
    return corrected < plain / 4 ? 0 : 1;
}
