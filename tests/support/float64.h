// What mgpu computes, as plain loops in float64. They follow the public headers' formulas, and
// share no code with the library.
#ifndef MGPU_TESTS_SUPPORT_FLOAT64_H
#define MGPU_TESTS_SUPPORT_FLOAT64_H

#include <array>

#include "mgpu/ops.h"
#include "tests/support/table.h"

namespace mgpu_test::float64 {

// Those that every executor has.
inline constexpr mgpu_activation activations[] = {
    MGPU_ACTIVATION_NONE, MGPU_ACTIVATION_RELU, MGPU_ACTIVATION_TANH,      MGPU_ACTIVATION_SIGMOID,
    MGPU_ACTIVATION_GELU, MGPU_ACTIVATION_SILU, MGPU_ACTIVATION_LEAKY_RELU};
inline constexpr mgpu_loss_kind losses[] = {
    MGPU_LOSS_CROSS_ENTROPY, MGPU_LOSS_SOFTMAX_MSE,          MGPU_LOSS_MSE, MGPU_LOSS_L1,
    MGPU_LOSS_HUBER,         MGPU_LOSS_SIGMOID_CROSS_ENTROPY};

bool needs_input(mgpu_activation activation);
bool takes_labels(mgpu_loss_kind kind);

using Words = std::array<uint32_t, 4>;

// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
Words philox(Words counter, uint64_t key);

// 1 / keep_prob where an element is kept, else 0. `step_offset` is not read.
Table dropout_factors(int64_t rows, int64_t cols, const mgpu_activation_options &options);
Table activate(const Table &z, const mgpu_activation_options &options);
// What the gradient is found from: z, or what activate() makes of it.
Table saved(const Table &z, const mgpu_activation_options &options);
Table activation_gradient(const Table &saved, const Table &dy,
                          const mgpu_activation_options &options);

Table glorot(int64_t in, int64_t out, uint64_t seed, int layer);

Table softmax(const Table &z);
std::vector<int64_t> argmax(const Table &z);

struct Loss {
    Table row_losses; // [rows, 1]
    Table gradient;   // of their sum
    int64_t correct = 0, rows = 0;
};

struct LossTerms {
    double huber_delta = 1;
    Table row_weights, column_weights; // of any shape; empty for none
};

Loss loss(mgpu_loss_kind kind, const Table &z, const Table &targets, const LossTerms &terms = {});

struct Optimized {
    Table w, m, v;
};

// Update number `t`, from 1.
void update(Optimized &state, const Table &gradient, int64_t t, const mgpu_optimizer_options &rule);

// The gradient of f at x, by central differences.
Table differences(const std::function<double(const Table &)> &f, Table x, double h);

} // namespace mgpu_test::float64
#endif
