// The operations on bf16. Factors are small multiples of a power of two, so that products and sums
// are exact in fp32, and each result must be the exact one, rounded once.
#include "tests/kernels/cases.h"

namespace mgpu_test {
namespace {

Table exact_values(Random &random, int64_t rows, int64_t cols) {
    return (random.integers(rows, cols, 31) - Table(rows, cols, 15)) * 0.125;
}

// An output of either type, which the call overwrites or adds to.
struct Rounded {
    Rounded(const Device &device, Random &random, int64_t rows, int64_t cols, bool accumulate)
        : type(random.coin() ? MGPU_BF16 : MGPU_F32),
          before(accumulate ? exact_values(random, rows, cols) : Table(rows, cols)),
          array(device, accumulate ? before : before * NAN, random_layout(random, cols, type)) {}

    testing::AssertionResult gained(const Table &result) const {
        return close(array.read(), type == MGPU_BF16 ? to_bf16(before + result) : before + result,
                     0, 0);
    }

    mgpu_dtype type;
    Table before;
    Output array;
};

// Keeping half scales by 2, which is exact too.
mgpu_activation_options exact_activation(Random &random) {
    auto options = defaults(mgpu_activation_options_init);
    options.activation = random.coin() ? MGPU_ACTIVATION_RELU : MGPU_ACTIVATION_NONE;
    options.dropout_keep_prob = random.coin() ? 0.5f : 1;
    options.seed = random.word();
    return options;
}

class Bf16 : public PropertyTest {
public:
    using Check = void (Bf16::*)(Random &, int64_t m, int64_t n, int64_t k);

    Input factor(Random &random, const Table &values) {
        return {device, values, random_layout(random, values.cols, MGPU_BF16)};
    }
    Input weights(Random &random, const Table &w) {
        return {device, w, random_weight_layout(random, w.rows, w.cols, MGPU_BF16)};
    }

    void forward(Random &random, int64_t m, int64_t n, int64_t k) {
        const Table x = exact_values(random, m, k), w = exact_values(random, k, n);
        const Table bias = exact_values(random, 1, n);
        const auto after = exact_activation(random);
        auto options = defaults(mgpu_dense_options_init);
        options.accumulate = random.below(3) == 0;
        options.activation = &after;
        const Rounded y(device, random, m, n, options.accumulate);
        ok(mgpu_dense_forward(device, factor(random, x), weights(random, w),
                              Input(device, bias).floats(), y.array, &options));
        EXPECT_TRUE(y.gained(float64::activate(product(x, w) + bias, after)));
    }

    void input_gradient(Random &random, int64_t m, int64_t n, int64_t k) {
        const Table dy = exact_values(random, m, k), w = exact_values(random, n, k);
        const auto before = exact_activation(random);
        const Table x = float64::activate(exact_values(random, m, n), before);
        const Input x_array = factor(random, x);
        auto options = defaults(mgpu_dense_options_init);
        options.accumulate = random.below(3) == 0;
        options.activation = &before;
        options.input = x_array;
        const Rounded dx(device, random, m, n, options.accumulate);
        ok(mgpu_dense_backward_input(device, factor(random, dy), weights(random, w), dx.array,
                                     &options));
        EXPECT_TRUE(dx.gained(float64::activation_gradient(x, product(dy, transposed(w)), before)));
    }

    void weight_gradient(Random &random, int64_t m, int64_t n, int64_t k) {
        const Table x = exact_values(random, k, m), dy = exact_values(random, k, n);
        auto options = defaults(mgpu_dense_options_init);
        ok(mgpu_dense_scratch_size(device, k, m, n, &options.scratch_bytes));
        const Memory scratch(device, options.scratch_bytes);
        options.scratch = random.below(4) != 0 ? scratch.data() : nullptr;
        const Output dw(device, m, n, random_weight_layout(random, m, n)), db(device, 1, n);
        ok(mgpu_dense_backward_weights(device, factor(random, x), factor(random, dy), dw,
                                       db.floats(), &options));
        EXPECT_TRUE(close(dw.read(), product(transposed(x), dy), 0, 0));
        EXPECT_TRUE(close(db.read(), column_sums(dy), 0, 0));
        scratch.read();

        const Output alone(device, 1, n);
        ok(mgpu_dense_backward_bias(device, factor(random, dy), alone.floats(), nullptr));
        EXPECT_TRUE(close(alone.read(), column_sums(dy), 0, 0));
    }

protected:
    void SetUp() override {
        if (!device.has_tensor_cores())
            GTEST_SKIP() << "this device has no bf16, which Bf16Refusals checks";
    }

    void run(Check check, Random &random, int64_t m, int64_t n, int64_t k) {
        SCOPED_TRACE(testing::Message() << "m " << m << ", n " << n << ", k " << k);
        (this->*check)(random, m, n, k);
    }

    // Small results; deep ones, which go round the pipeline and are split; ones of large tiles.
    void on_every_path(Check check) {
        trials(60, [&](Random &r) {
            run(check, r, awkward_size(r), awkward_size(r), awkward_size(r));
        });
        trials(12, [&](Random &r) {
            run(check, r, 1 + r.below(70), 1 + r.below(70), 129 + r.below(900));
        });
        const auto side = 128 * std::llround(std::ceil(std::sqrt(device.info.processors)));
        trials(simulated() ? 12 : 4, [&](Random &r) {
            run(check, r, side - r.below(30), side - r.below(30), r.pick({8, 64, 67, 200}));
        });
    }
};
MGPU_TEST_ON(gpu_backends, Bf16);

TEST_P(Bf16, Forward) {
    on_every_path(&Bf16::forward);
}

TEST_P(Bf16, InputGradient) {
    on_every_path(&Bf16::input_gradient);
}

TEST_P(Bf16, WeightGradient) {
    on_every_path(&Bf16::weight_gradient);
}

TEST_P(Bf16, ActivationsTakeEitherType) {
    trials(30, [&](Random &random) {
        const int64_t rows = awkward_size(random), cols = awkward_size(random);
        const auto options = exact_activation(random);
        const Table x = exact_values(random, rows, cols), dy = exact_values(random, rows, cols);
        const Rounded y(device, random, rows, cols, false), dx(device, random, rows, cols, false);
        ok(mgpu_activation_forward(device, factor(random, x), nullptr, y.array, &options));
        ok(mgpu_activation_backward(device, y.array, factor(random, dy), dx.array, &options));
        const Table expected = float64::activate(x, options);
        EXPECT_TRUE(y.gained(expected));
        EXPECT_TRUE(dx.gained(float64::activation_gradient(expected, dy, options)));
    });
}

// The products are still exact, but a curve's value may round to either neighbour.
TEST_P(Bf16, ProductsGoThroughEachActivationAndBack) {
    Random random(test_seed());
    const Table x = exact_values(random, 37, 5), w = exact_values(random, 5, 19) * 0.25;
    const Table z = product(x, w);
    auto after = exact_activation(random);
    auto options = defaults(mgpu_dense_options_init);
    for (mgpu_activation activation : float64::activations) {
        after.activation = activation;
        after.dropout_keep_prob = random.coin() ? 0.8f : 1;
        const Output y(device, z.rows, z.cols, {MGPU_BF16}),
            before(device, z.rows, z.cols, {MGPU_BF16}), dz(device, z.rows, z.cols, {MGPU_BF16});
        const Output &saved = float64::needs_input(activation) ? before : y;
        options.activation = &after;
        options.pre_activation = before;
        options.input = saved;
        ok(mgpu_dense_forward(device, factor(random, x), weights(random, w), nullptr, y, &options));
        ok(mgpu_dense_backward_input(device, factor(random, x), weights(random, transposed(w)), dz,
                                     &options));
        EXPECT_TRUE(close(y.read(), float64::activate(z, after), 0, 1.0 / 255)) << activation;
        EXPECT_TRUE(
            close(dz.read(), float64::activation_gradient(saved.read(), z, after), 1e-6, 1.0 / 255))
            << activation;
    }
}

TEST_P(Bf16, GatherLossAndUpdateRoundTheirFp32Results) {
    trials(20, [&](Random &random) {
        const int64_t rows = 1 + awkward_size(random), cols = 1 + awkward_size(random);
        const Table values = random.uniform(rows, cols);
        const Input source(device, values),
            labels(device, random.integers(rows, 1, cols), {MGPU_I32});
        const Output plain(device, rows, cols);
        const Output rounded(device, rows, cols, random_layout(random, cols, MGPU_BF16));
        ok(mgpu_gather_rows(device, source, nullptr, 1, 0, rounded));
        EXPECT_TRUE(same_bits(rounded.read(), to_bf16(values)));

        const Buffer<mgpu_loss_sums> sums(device, {{}});
        auto options = defaults(mgpu_loss_options_init);
        for (const Output *gradient : {&plain, &rounded}) {
            options.gradient = *gradient;
            ok(mgpu_loss(device, source, labels, sums.data(), &options));
        }
        EXPECT_TRUE(same_bits(rounded.read(), to_bf16(plain.read())));

        const Output copy(device, rows, cols, {MGPU_BF16, random.below(2)});
        auto sgd = defaults(mgpu_optimizer_options_init);
        sgd.kind = MGPU_OPTIMIZER_SGD;
        ok(mgpu_optimizer_update(
            device,
            {rows * cols, plain.floats(), source.floats(), nullptr, nullptr, copy.matrix.data}, 0,
            nullptr, &sgd));
        EXPECT_TRUE(same_bits(copy.read(), to_bf16(plain.read())));
    });
}

class Bf16Refusals : public BackendTest {};
MGPU_TEST_ON(backends, Bf16Refusals);

TEST_P(Bf16Refusals, NameTheCause) {
    const Output halves(device, 4, 4, {MGPU_BF16}), floats(device, 4, 4);
    if (!device.has_tensor_cores()) {
        EXPECT_TRUE(fails(mgpu_dense_forward(device, halves, halves, nullptr, floats, nullptr),
                          MGPU_ERROR_UNSUPPORTED, "has no bf16"));
        EXPECT_TRUE(fails(mgpu_gather_rows(device, floats, nullptr, 1, 0, halves),
                          MGPU_ERROR_UNSUPPORTED, "compute capability 8.0"));
        return;
    }
    EXPECT_TRUE(refused(mgpu_dense_forward(device, floats, halves, nullptr, floats, nullptr),
                        "both or neither"));
    EXPECT_TRUE(
        refused(mgpu_dense_backward_weights(device, halves, halves, halves, nullptr, nullptr),
                "dw is MGPU_BF16"));
    auto options = defaults(mgpu_dense_options_init);
    options.input_scale = 2;
    EXPECT_TRUE(refused(mgpu_dense_forward(device, halves, halves, nullptr, floats, &options),
                        "mgpu_gather_rows"));
}

} // namespace
} // namespace mgpu_test
