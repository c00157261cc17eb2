// Two species that react and diffuse on a ring. A network gives their rates of reaction, inside the
// solver's own kernel: a step is one launch, and the program does not link mgpu. The build runs
//
//     reaction_fit rates.safetensors
//     mgpu_ckpt export --format c rates.safetensors rates.h
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "brusselator.h"
#include "rates.h"

constexpr int CELLS = 128, THREADS = 64, STEPS = 50;
constexpr double DT = 0.04, FOURIER = 0.2; // diffusivity dt / dx^2

static void check(cudaError_t error) {
    if (error != cudaSuccess) {
        fprintf(stderr, "CUDA: %s\n", cudaGetErrorString(error));
        exit(1);
    }
}

// Column-major, as Fortran's c(CELLS, 2) is.
struct Field {
    double c[rates_INPUTS][CELLS];
};

template <bool by_network>
__global__ void advance(const Field *now, Field *next) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    double rates[rates_OUTPUTS];
    if (by_network)
        rates_predict_f64(&now->c[0][i], CELLS, rates, 1);
    else
        brusselator(now->c[0][i], now->c[1][i], rates);
    for (int s = 0; s < 2; s++) {
        const double *c = now->c[s];
        const double curvature = c[(i + CELLS - 1) % CELLS] - 2 * c[i] + c[(i + 1) % CELLS];
        next->c[s][i] = c[i] + FOURIER * curvature + DT * rates[s];
    }
}

template <bool by_network>
static Field solve(Field field) {
    Field *fields;
    check(cudaMalloc(&fields, 2 * sizeof field));
    check(cudaMemcpy(fields, &field, sizeof field, cudaMemcpyDefault));
    for (int step = 0; step < STEPS; step++)
        advance<by_network><<<CELLS / THREADS, THREADS>>>(&fields[step % 2], &fields[1 - step % 2]);
    check(cudaGetLastError());
    check(cudaMemcpy(&field, &fields[STEPS % 2], sizeof field, cudaMemcpyDefault));
    check(cudaFree(fields));
    return field;
}

static double distance(const Field &a, const Field &b) {
    double squares = 0;
    for (int i = 0; i < CELLS; i++)
        squares += pow(a.c[0][i] - b.c[0][i], 2) + pow(a.c[1][i] - b.c[1][i], 2);
    return sqrt(squares / CELLS);
}

int main() {
    Field start;
    for (int i = 0; i < CELLS; i++) {
        start.c[0][i] = 1 + 0.3 * sin(2 * M_PI * i / CELLS);
        start.c[1][i] = 1.5 + 0.3 * cos(2 * M_PI * i / CELLS);
    }
    const Field exact = solve<false>(start), learned = solve<true>(start);
    const double change = distance(exact, start), error = distance(exact, learned);
    printf("the field changed by %.4f RMS, and the network's error is %.4f\n", change, error);
    return error < change / 10 ? 0 : 1;
}
