// An operation refuses arguments that do not fit together or are out of range, and writes nothing.
// every_function_test.cpp has those that are NULL, negative, too large or NaN.
#include "tests/kernels/cases.h"

namespace mgpu_test {
namespace {

mgpu_matrix with(mgpu_matrix matrix, int64_t mgpu_matrix::*field, int64_t value) {
    matrix.*field = value;
    return matrix;
}

mgpu_matrix as(mgpu_matrix matrix, mgpu_dtype type) {
    matrix.type = type;
    return matrix;
}

class Arguments : public BackendTest {
protected:
    void TearDown() override {
        for (const Output *output : {&y, &dx, &dw})
            EXPECT_TRUE(
                close(output->read(), Table(output->matrix.rows, output->matrix.cols, NAN)));
    }

    const Input x{device, Table(2, 3)}, w{device, Table(3, 4)}, dy{device, Table(2, 4)};
    const Input labels{device, Table(2, 1), {MGPU_I32}};
    const Output y{device, 2, 4}, dx{device, 2, 3}, dw{device, 3, 4};
    const Buffer<mgpu_loss_sums> sums{device, {{}}};
};
MGPU_TEST_ON(backends, Arguments);

TEST_P(Arguments, MalformedMatrices) {
    const auto softmax_to = [&](mgpu_matrix to) { return mgpu_softmax(device, dy, to); };
    EXPECT_TRUE(refused(softmax_to(with(y, &mgpu_matrix::row_stride, 3)), "leading dimension"));
    EXPECT_TRUE(refused(softmax_to(with(y, &mgpu_matrix::col_stride, 2)), "row-major"));
    EXPECT_TRUE(refused(softmax_to(as(y, MGPU_U8)), "MGPU_F32"));
    const char *odd = static_cast<char *>(y.matrix.data) + 1;
    EXPECT_TRUE(refused(softmax_to(mgpu_matrix_packed(odd, MGPU_F32, 2, 4)), "aligned"));
}

TEST_P(Arguments, ShapesThatDoNotFit) {
    EXPECT_TRUE(refused(mgpu_dense_forward(device, dy, w, nullptr, y, nullptr), "x is [2, 4]"));
    EXPECT_TRUE(refused(mgpu_dense_forward(device, x, w, nullptr, dx, nullptr), "y is [2, 3]"));
    EXPECT_TRUE(refused(mgpu_dense_backward_input(device, dy, w, y, nullptr), "dx is [2, 4]"));
    EXPECT_TRUE(refused(mgpu_dense_backward_weights(device, x, x, dw, nullptr, nullptr), "dy is"));
    EXPECT_TRUE(refused(mgpu_activation_forward(device, x, nullptr, y, nullptr), "y is [2, 4]"));
    EXPECT_TRUE(refused(mgpu_activation_backward(device, x, x, y, nullptr), "dx is [2, 4]"));
    EXPECT_TRUE(refused(mgpu_softmax(device, x, y), "y is [2, 4]"));
    EXPECT_TRUE(refused(mgpu_gather_rows(device, x, nullptr, 1, 0, y), "batch is [2, 4]"));
    EXPECT_TRUE(refused(mgpu_loss(device, w, labels, sums.data(), nullptr), "targets is [2, 1]"));
}

TEST_P(Arguments, DenseOptions) {
    auto options = defaults(mgpu_dense_options_init);
    options.pre_activation = dx;
    EXPECT_TRUE(refused(mgpu_dense_forward(device, x, w, nullptr, y, &options), "pre_activation"));
    options = {};
    EXPECT_TRUE(refused(mgpu_dense_forward(device, x, w, nullptr, y, &options), "options_init"));

    auto relu = defaults(mgpu_activation_options_init);
    relu.activation = MGPU_ACTIVATION_RELU;
    options = defaults(mgpu_dense_options_init);
    options.activation = &relu;
    EXPECT_TRUE(refused(mgpu_dense_backward_input(device, dy, w, dx, &options), "input"));
    EXPECT_TRUE(
        refused(mgpu_dense_forward(device, as(x, MGPU_I32), w, nullptr, y, nullptr), "I32"));
}

TEST_P(Arguments, ScratchThatIsShortOrMisaligned) {
    auto options = defaults(mgpu_dense_options_init);
    ok(mgpu_dense_scratch_size(device, 2, 3, 4, &options.scratch_bytes));
    const Memory misaligned(device, options.scratch_bytes + 16, Role::output, 4);
    options.scratch = misaligned.data();
    EXPECT_TRUE(refused(mgpu_dense_backward_weights(device, x, dy, dw, nullptr, &options), "16"));
    options.scratch = y.floats();
    options.scratch_bytes--;
    EXPECT_TRUE(refused(mgpu_dense_backward_weights(device, x, dy, dw, nullptr, &options),
                        "scratch_bytes"));
}

// A caller sizes scratch once, for the tallest batch.
TEST_P(Arguments, ScratchSizeNeverFallsAsRowsGrow) {
    for (auto [in, out] : {std::pair{0, 10}, {13, 7}, {64, 64}, {784, 64}, {300, 1000}}) {
        int64_t before = 0, bytes = 0;
        for (int64_t rows = 0; rows < 300000; rows += 1 + rows / 50, before = bytes) {
            ok(mgpu_dense_scratch_size(device, rows, in, out, &bytes));
            ASSERT_GE(bytes, before) << rows << " rows, " << in << " by " << out;
        }
    }
}

TEST_P(Arguments, ActivationOptions) {
    const auto forward = [&](auto field, auto value) {
        auto options = defaults(mgpu_activation_options_init);
        options.*field = value;
        return mgpu_activation_forward(device, dy, nullptr, y, &options);
    };
    for (float keep : {0.0f, -0.5f, 1.5f, NAN})
        EXPECT_TRUE(
            refused(forward(&mgpu_activation_options::dropout_keep_prob, keep), "keep_prob"));
    for (float slope : {-0.1f, 1.5f, NAN})
        EXPECT_TRUE(refused(forward(&mgpu_activation_options::leaky_slope, slope), "leaky_slope"));
    for (int layer : {-1, 65536}) {
        EXPECT_TRUE(refused(forward(&mgpu_activation_options::layer, layer), "layer"));
        EXPECT_TRUE(refused(mgpu_glorot_uniform(device, dw, 0, layer), "layer"));
    }
}

TEST_P(Arguments, Losses) {
    auto options = defaults(mgpu_loss_options_init);
    options.gradient = y;
    const auto loss = [&](mgpu_matrix targets) {
        return mgpu_loss(device, dy, targets, sums.data(), &options);
    };
    EXPECT_TRUE(refused(loss(as(labels, MGPU_F32)), "labels"));
    EXPECT_TRUE(refused(loss(as(x, MGPU_I32)), "3 columns"));
    options.kind = MGPU_LOSS_MSE;
    EXPECT_TRUE(refused(loss(labels), "MGPU_F32"));
    EXPECT_TRUE(refused(loss(x), "3 columns"));
    for (float delta : {0.0f, -1.0f, INFINITY, NAN}) {
        options.huber_delta = delta;
        EXPECT_TRUE(refused(loss(dy), "huber_delta"));
    }
    options.kind = static_cast<mgpu_loss_kind>(6);
    EXPECT_TRUE(refused(loss(dy), "loss kind 6"));

    int64_t index = 0;
    EXPECT_TRUE(
        refused(mgpu_argmax(device, with(dy, &mgpu_matrix::cols, 0), &index), "no columns"));
}

TEST_P(Arguments, OptimizerOptions) {
    using Rule = mgpu_optimizer_options;
    const mgpu_optimizer_arrays arrays = {6,           y.floats(),  x.floats(),
                                          dx.floats(), dw.floats(), nullptr};
    const struct {
        const char *name;
        double Rule::*field;
        double too_large;
    } settings[] = {{"lr", &Rule::lr, INFINITY},   {"momentum", &Rule::momentum, 1},
                    {"beta1", &Rule::beta1, 1},    {"beta2", &Rule::beta2, 1},
                    {"eps", &Rule::eps, INFINITY}, {"weight_decay", &Rule::weight_decay, INFINITY}};
    for (const auto &setting : settings)
        for (double value : {-0.1, double{NAN}, setting.too_large}) {
            auto rule = defaults(mgpu_optimizer_options_init);
            rule.*setting.field = value;
            EXPECT_TRUE(
                refused(mgpu_optimizer_update(device, arrays, 0, nullptr, &rule), setting.name));
        }
}

} // namespace
} // namespace mgpu_test
