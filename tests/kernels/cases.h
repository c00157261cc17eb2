// What the property tests of the operations draw their cases from.
#ifndef MGPU_TESTS_KERNELS_CASES_H
#define MGPU_TESTS_KERNELS_CASES_H

#include <cmath>

#include "tests/support/arrays.h"
#include "tests/support/assertions.h"
#include "tests/support/float64.h"

namespace mgpu_test {

// Nothing, one, primes, and both sides of the widths of vectors, warps and tiles.
inline int64_t awkward_size(Random &random) {
    return random.pick({0, 1, 1, 2, 3, 4, 5, 7, 8, 13, 15, 16, 17, 31, 32, 33, 37, 48, 64, 67});
}

inline mgpu_dtype float_or_bf16(Random &random) {
    return random.coin() ? MGPU_F32 : MGPU_BF16;
}

// What an array of that type holds of these values.
inline Table as_stored(Table values, mgpu_dtype type) {
    for (double &value : values.values)
        value = static_cast<float>(type == MGPU_BF16 ? to_bf16(value) : value);
    return values;
}

// The same values, in row-major order, in rows of another length.
inline Table reshaped(Table table, int64_t cols) {
    table.rows = static_cast<int64_t>(table.values.size()) / cols;
    table.cols = cols;
    return table;
}

// Any activation, dropout or none, and part of the step in device memory or not.
class RandomActivation {
public:
    RandomActivation(const Device &device, Random &random) : offset_(device, {step_part}) {
        expected.activation = float64::activations[random.below(random.coin() ? 2 : 7)];
        expected.leaky_slope = 0.2f;
        expected.dropout_keep_prob = static_cast<float>(random.pick({10, 10, 9, 5, 3})) / 10;
        expected.seed = random.word();
        expected.step = step_part + random.pick({0, 1000, 0xFFFFFFFF - step_part + 1, 1LL << 40});
        expected.layer = static_cast<int>(random.pick({0, 1, 65535}));
        expected.first_row = random.pick({0, 3, 100000});
        options = expected;
        if (random.coin()) {
            options.step -= step_part;
            options.step_offset = offset_.data();
        }
    }

    mgpu_activation_options expected = defaults(mgpu_activation_options_init); // for float64.h
    mgpu_activation_options options{};                                         // for the library

private:
    static constexpr int64_t step_part = 5;
    Buffer<int64_t> offset_;
};

// A batch that is read from floats or bytes with any strides, scaled, and perhaps through an index.
struct RandomBatch {
    RandomBatch(const Device &device, Random &random, int64_t rows, int64_t cols)
        : bytes(random.coin()), indexed(random.coin()),
          scale(bytes ? 1.0f / 255 : static_cast<float>(random.pick({2, 2, -1})) / 2),
          stored_rows(indexed ? 1 + random.below(2 * rows + 1) : rows),
          stored(bytes ? random.integers(stored_rows, cols, 256)
                       : random.uniform(stored_rows, cols)),
          picked(random.indices(rows, stored_rows)), index(device, picked),
          source(device, stored,
                 random_strides(random, stored_rows, cols, bytes ? MGPU_U8 : MGPU_F32)) {}

    Table values() const { return (indexed ? pick_rows(stored, picked) : stored) * scale; }
    const int64_t *row_index() const { return indexed ? index.data() : nullptr; }

    bool bytes, indexed;
    float scale;
    int64_t stored_rows;
    Table stored;
    std::vector<int64_t> picked;
    Buffer<int64_t> index;
    Input source;
};

class PropertyTest : public BackendTest {
protected:
    // Each trial has its own seed, which a failure names. The first failure ends the test.
    void trials(int count, const std::function<void(Random &)> &trial) {
        if (brief())
            count = (count + 3) / 4;
        for (int i = 0; i < count && !HasFailure(); i++) {
            SCOPED_TRACE("seed " + std::to_string(seed_));
            Random random(seed_++);
            trial(random);
        }
    }

private:
    uint64_t seed_ = test_seed() << 32;
};

} // namespace mgpu_test
#endif
