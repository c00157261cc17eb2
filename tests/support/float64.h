// What mgpu computes, as plain loops in float64. They follow the public headers' formulas, and
// share no code with the library.
#ifndef MGPU_TESTS_SUPPORT_FLOAT64_H
#define MGPU_TESTS_SUPPORT_FLOAT64_H

#include <array>

#include "mgpu/ops.h"
#include "tests/support/table.h"

namespace mgpu_test::float64 {

using Words = std::array<uint32_t, 4>;

// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
Words philox(Words counter, uint64_t key);

// 1 / keep_prob where an element is kept, else 0. `step_offset` is not read.
Table dropout_factors(int64_t rows, int64_t cols, const mgpu_activation_options &options);
Table activate(const Table &z, const mgpu_activation_options &options);
Table activation_gradient(const Table &y, const Table &dy, const mgpu_activation_options &options);

Table glorot(int64_t in, int64_t out, uint64_t seed, int layer);

Table softmax(const Table &z);
std::vector<int64_t> argmax(const Table &z);

struct Loss {
    Table row_losses; // [rows, 1]
    Table gradient;   // of their sum
    int64_t correct = 0;
};

Loss loss(mgpu_loss_kind kind, const Table &z, const Table &targets);

struct Optimized {
    Table w, m, v;
};

// Update number `t`, from 1.
void update(Optimized &state, const Table &gradient, int64_t t, const mgpu_optimizer_options &rule);

// The gradient of f at x, by central differences.
Table differences(const std::function<double(const Table &)> &f, Table x, double h);

} // namespace mgpu_test::float64
#endif
