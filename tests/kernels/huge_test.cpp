// The CPU's operations on tensors that really have more than 2^31 elements. histogram_test.cpp has
// those that count, and far_test.cpp every operation's addresses.
#include <cstring>

#include "tests/kernels/cases.h"
#include "tests/kernels/sparse.h"

namespace mgpu_test {
namespace {

class Huge : public HugeTest {};
MGPU_TEST_ON(huge_backends, Huge);

// The maximum is 2^32 columns after the label, where 32 bits cannot tell the two apart.
TEST_P(Huge, RowsAreScored) {
    const int32_t label = 3;
    const int64_t top = (int64_t{1} << 32) + label;
    values[top] = 60;
    const mgpu_matrix z = mgpu_matrix_packed(values, MGPU_F32, 1, count);
    int64_t index = 0;
    ok(mgpu_argmax(device, z, &index));
    EXPECT_EQ(index, top);

    auto options = defaults(mgpu_loss_options_init);
    options.kind = MGPU_LOSS_SOFTMAX_MSE;
    mgpu_loss_sums sums{};
    ok(mgpu_loss(device, z, mgpu_matrix_packed(&label, MGPU_I32, 1, 1), &sums, &options));
    EXPECT_NEAR(sums.loss * count, 2, 1e-5); // an error of 1 in each of those two columns
    EXPECT_EQ(sums.correct, 0);
}

TEST_P(Huge, BatchesGoThroughADenseLayer) {
    const int64_t in = 1416, rows = count / in;
    auto *bytes = reinterpret_cast<uint8_t *>(values);
    const Table w = tabulate(in, 1, [](int64_t r, int64_t) { return static_cast<double>(r + 1); });
    Table y(rows, 1), dw(in, 1);
    for (const int64_t at : {int64_t{5}, (int64_t{1} << 31) + 6, count - 1}) {
        bytes[at] = 1;
        y(at / in, 0) = w(at % in, 0);
        dw(at % in, 0) = w(at % in, 0);
    }
    const mgpu_matrix x = mgpu_matrix_packed(bytes, MGPU_U8, rows, in);
    const Output found_y(device, rows, 1), found_dw(device, in, 1);
    ok(mgpu_dense_forward(device, x, Input(device, w), nullptr, found_y, nullptr));
    EXPECT_TRUE(same_bits(found_y.read(), y));
    ok(mgpu_dense_backward_weights(device, x, found_y, found_dw, nullptr, nullptr));
    EXPECT_TRUE(same_bits(found_dw.read(), dw));
}

// This one writes every element, and so takes 8 GiB.
TEST_P(Huge, ArraysAreWrittenToTheirEnd) {
    const int64_t length = (int64_t{1} << 31) + 8;
    const mgpu_matrix x = mgpu_matrix_packed(values, MGPU_F32, 1, length);
    auto sigmoid = defaults(mgpu_activation_options_init);
    sigmoid.activation = MGPU_ACTIVATION_SIGMOID;
    ok(mgpu_activation_forward(device, x, nullptr, x, &sigmoid));

    const std::shared_ptr<void> more = sparse_memory(device, 4 * length);
    auto *gradients = static_cast<float *>(more.get());
    gradients[length - 1] = 8;
    auto sgd = defaults(mgpu_optimizer_options_init);
    sgd.kind = MGPU_OPTIMIZER_SGD;
    sgd.lr = 0.25;
    ok(mgpu_optimizer_update(device, {length, values, gradients, nullptr, nullptr, nullptr}, 0,
                             nullptr, &sgd));

    // Each equals the next, up to the last.
    EXPECT_EQ(values[0], 0.5f);
    const auto *bytes = reinterpret_cast<const char *>(values);
    EXPECT_EQ(std::memcmp(bytes, bytes + 4, 4 * (length - 2)), 0);
    EXPECT_EQ(values[length - 1], -1.5f);
    EXPECT_EQ(values[length], 0);
}

} // namespace
} // namespace mgpu_test
