// Whole networks and ensembles in one launch, on the caller's own arrays.
#include "mgpu/ensemble.h"
#include "tests/network/any_network.h"

namespace mgpu_test {
namespace {

// A network with its statistics, in the units of a user.
struct Surrogate {
    Surrogate(const Device &on, Builder &b, mgpu_executor executor, int members, bool standardizes,
              Random &random, mgpu_precision in = MGPU_PRECISION_FP32)
        : device(on), precision(in),
          model(b.make(on, options_for(executor, standardizes, in), members)), n(network_of(model)),
          parameters(randomize(model, random)) {
        for (const mgpu_side side : {MGPU_SIDE_INPUTS, MGPU_SIDE_TARGETS}) {
            const int64_t cols = side == MGPU_SIDE_INPUTS ? n.inputs : n.outputs;
            mean[side] = standardizes ? random.uniform(1, cols, 4) : Table(1, cols);
            deviation[side] =
                standardizes ? random.uniform(1, cols) + Table(1, cols, 3) : Table(1, cols, 1);
            if (standardizes)
                ok(mgpu_model_write_statistics(model, side, mean[side].values.data(),
                                               deviation[side].values.data(), cols));
        }
    }

    static mgpu_model_options options_for(mgpu_executor executor, bool standardizes,
                                          mgpu_precision in) {
        mgpu_model_options options = model_options("");
        options.executor = executor;
        options.precision = in;
        options.input_scale = 0.5f;
        options.standardize_inputs = options.standardize_targets = standardizes;
        return options;
    }

    Table expected(const Table &x, int member = 0) const {
        const Table seen = tabulate(x.rows, x.cols, [&](int64_t r, int64_t c) {
            return (x(r, c) / 2 - mean[0](0, c)) / deviation[0](0, c);
        });
        return float64::run(n, parameters, seen, member) * deviation[1] + mean[1];
    }

    Table predict(const Table &x, Layout in = {}, Layout out = {}) const {
        const Output y(device, x.rows, n.outputs, out);
        ok(mgpu_model_predict(model, Input(device, x, in), y));
        return y.read();
    }

    bool is_one_launch() const {
        return static_cast<const mgpu_model *>(model)->inference.executor->predict_all;
    }

    // With rounded factors, the error is a few roundings of values the size of the largest.
    testing::AssertionResult matches(const Table &actual, const Table &expected) const {
        const double share = precision == MGPU_PRECISION_FP32   ? 2e-5
                             : precision == MGPU_PRECISION_TF32 ? 4 * 0x1p-11
                                                                : 4 * 0x1p-8;
        return close(actual, expected, share * std::max(1.0, largest_magnitude(expected)), 0);
    }

    const Device &device;
    const mgpu_precision precision;
    const Model model;
    const mgpu_network &n;
    const Parameters parameters;
    Table mean[2], deviation[2];
};

testing::AssertionResult near(const Table &actual, const Table &expected) {
    return close(actual, expected, 2e-5 * std::max(1.0, largest_magnitude(expected)), 0);
}

Layout any_layout(Random &random, int64_t rows, int64_t cols) {
    return random_strides(random, rows, cols, random.coin() ? MGPU_F64 : MGPU_F32);
}

class Tiled : public BackendTest {
protected:
    // tf32 needs cuBLASLt.
    std::vector<mgpu_precision> rounded_precisions() const {
        std::vector<mgpu_precision> offered;
        mgpu_device *handle = device;
        for (const auto precision : {MGPU_PRECISION_TF32, MGPU_PRECISION_BF16})
            if (!handle->backend->lacks_precision(handle, precision))
                offered.push_back(precision);
        return offered;
    }

    static void add_chain(Builder &b, const std::vector<int64_t> &widths,
                          mgpu_activation activation) {
        for (size_t i = 0; i < widths.size(); i++)
            b.dense(b.count, widths[i], i + 1 < widths.size() ? activation : MGPU_ACTIVATION_NONE);
    }
};
MGPU_TEST_ON(backends, Tiled);

TEST_P(Tiled, RandomNetworksMatchFloat64OnAnyArrays) {
    for (uint64_t seed = 0; seed < 60; seed++) {
        SCOPED_TRACE(testing::Message() << "seed " << seed);
        Random random(seed);
        const int64_t widest = random.pick({9, 9, 20, 70}),
                      rows = random.pick({1, 5, 17, 33, 70, 131, 520});
        Builder b(1 + random.below(widest));
        add_random_nodes(b, random, widest, 1 + random.below(widest));
        const Surrogate s(device, b, MGPU_EXECUTOR_AUTO, 1, random.coin(), random);
        EXPECT_TRUE(s.is_one_launch());
        const bool bytes = random.below(5) == 0;
        const Table x =
            bytes ? random.integers(rows, s.n.inputs, 4) : random.uniform(rows, s.n.inputs, 2);
        const Layout in = bytes ? random_strides(random, rows, x.cols, MGPU_U8)
                                : any_layout(random, rows, x.cols);
        EXPECT_TRUE(near(s.predict(x, in, any_layout(random, rows, s.n.outputs)), s.expected(x)));
    }
}

TEST_P(Tiled, TakesWideLayersAndInputsAndOutputsOfAnyWidth) {
    Random random(1);
    const std::vector<int64_t> shapes[] = {{10, 133, 133, 8}, {5, 256, 3}, {5003, 9, 2},
                                           {3, 7, 5001},      {70, 75},    {100, 1}};
    for (const std::vector<int64_t> &shape : shapes) {
        Builder b(shape[0]);
        add_chain(b, {shape.begin() + 1, shape.end()}, MGPU_ACTIVATION_TANH);
        const Surrogate s(device, b, MGPU_EXECUTOR_FUSED, 1, true, random);
        EXPECT_TRUE(s.is_one_launch());
        const Table x = random.uniform(shape.size() == 4 ? 140 : 19, shape[0], 2);
        EXPECT_TRUE(near(s.predict(x, any_layout(random, x.rows, x.cols),
                                   any_layout(random, x.rows, s.n.outputs)),
                         s.expected(x)))
            << shape[0];
    }
}

// The splits take every height of tile, and each number of rows a thread.
TEST_P(Tiled, GivesTheSameBitsHoweverTheRowsAreSplit) {
    for (const int members : {1, 6}) {
        Random random(2);
        Builder b(11);
        const int x = b.dense(0, 24, MGPU_ACTIVATION_ELU);
        b.add("add", {x, b.dense(b.norm("norm", x), 24)});
        b.dense(b.then(MGPU_ACTIVATION_TANH), 3);
        const Surrogate s(device, b, MGPU_EXECUTOR_AUTO, members, true, random);
        const Table inputs = random.uniform(600, 11), whole = s.predict(inputs);
        int64_t first = 0;
        for (const int64_t count : {1, 2, 19, 40, 70, 140, 300}) {
            const Layout in = any_layout(random, count, 11),
                         out = random_strides(random, count, 3, MGPU_F32);
            EXPECT_TRUE(same_bits(s.predict(slice_rows(inputs, first, count), in, out),
                                  slice_rows(whole, first, count)))
                << members << " members, " << count << " rows";
            first += count;
        }
    }
}

TEST_P(Tiled, PassesNaNToItsOwnRowAlone) {
    Random random(3);
    Builder b(4);
    add_chain(b, {12, 12, 2}, MGPU_ACTIVATION_RELU);
    const Surrogate s(device, b, MGPU_EXECUTOR_AUTO, 1, false, random);
    Table x = random.uniform(40, 4);
    x(17, 2) = NAN;
    const Table expected = s.expected(x);
    ASSERT_TRUE(std::isnan(expected(17, 0)));
    EXPECT_TRUE(close(s.predict(x), expected));
}

TEST_P(Tiled, WritesOverARowsOwnInputs) {
    for (const int members : {1, 2}) {
        Random random(4);
        Builder b(70);
        add_chain(b, {8, 70}, MGPU_ACTIVATION_TANH);
        const Surrogate s(device, b, MGPU_EXECUTOR_AUTO, members, true, random);
        const Table x = random.uniform(50, 70);
        const Layout fortran = {MGPU_F64, 0, 0, 1, true};
        const Output state(device, x, fortran);
        ok(mgpu_model_predict(s.model, state, state));
        EXPECT_TRUE(same_bits(state.read(), s.predict(x, fortran, fortran)));
    }
}

// ---- Ensembles ----

void check_ensemble(const Surrogate &s, const Table &x, Random &random) {
    const int64_t rows = x.rows, cols = s.n.outputs, members = s.n.members;
    std::vector<Table> each;
    Table mean(rows, cols), variance(rows, cols);
    for (int m = 0; m < members; m++)
        mean = mean + each.emplace_back(s.expected(x, m)) * (1.0 / s.n.members);
    for (const Table &y : each)
        variance = variance + (y - mean) * (y - mean) * (1.0 / s.n.members);
    const Output y(s.device, rows, cols, any_layout(random, rows, cols)),
        spread(s.device, rows, cols, any_layout(random, rows, cols)),
        all(s.device, rows, members * cols, any_layout(random, rows, members * cols));
    ok(mgpu_model_predict_ensemble(s.model, Input(s.device, x, any_layout(random, rows, x.cols)), y,
                                   spread, all));
    EXPECT_TRUE(s.matches(y.read(), mean));
    EXPECT_TRUE(s.matches(s.predict(x), mean));
    EXPECT_TRUE(s.matches(spread.read(), tabulate(rows, cols, [&](int64_t r, int64_t c) {
                              return std::sqrt(variance(r, c));
                          })));
    EXPECT_TRUE(s.matches(all.read(), tabulate(rows, members * cols, [&](int64_t r, int64_t c) {
                              return each[c / cols](r, c % cols);
                          })));
}

TEST_P(Tiled, EnsemblesGiveTheirMeanSpreadAndMembers) {
    for (uint64_t seed = 0; seed < 24; seed++) {
        SCOPED_TRACE(testing::Message() << "seed " << seed);
        Random random(seed);
        Builder b(random.pick({3, 9, 40}));
        if (seed % 4 == 0)
            add_chain(b, {12, 12, random.pick({2, 37})}, MGPU_ACTIVATION_RELU);
        else
            add_random_nodes(b, random, 12, random.pick({1, 4, 37}));
        const Surrogate s(device, b, seed % 3 ? MGPU_EXECUTOR_AUTO : MGPU_EXECUTOR_LAYERED,
                          static_cast<int>(random.pick({2, 3, 20, 37})), random.coin(), random);
        check_ensemble(
            s, random.uniform(random.pick({1, 9, 40, s.n.members < 4 ? 150 : 70}), s.n.inputs, 2),
            random);
    }
}

TEST_P(Tiled, EnsemblesTakeHostArraysAndAreScoredByTheirMean) {
    Random random(5);
    Builder b(3);
    add_chain(b, {8, 2}, MGPU_ACTIVATION_TANH);
    const Surrogate s(device, b, MGPU_EXECUTOR_AUTO, 2, false, random);
    Table x = random.uniform(9, 3), mean(9, 2), spread(9, 2), all(9, 4);
    const auto host = [](Table &t) {
        return mgpu_matrix_packed(t.values.data(), MGPU_F64, t.rows, t.cols);
    };
    ok(mgpu_model_predict_ensemble(s.model, host(x), host(mean), host(spread), host(all)));
    const Table first = s.expected(x, 0), second = s.expected(x, 1);
    EXPECT_TRUE(near(mean, (first + second) * 0.5));
    EXPECT_TRUE(near(spread * spread, (first - second) * (first - second) * 0.25));
    EXPECT_NEAR(all(8, 3), second(8, 1), 1e-5);

    auto options = defaults(mgpu_dataset_options_init);
    options.input_scale = 0.5f;
    EXPECT_NEAR(
        s.model
            .evaluate(Dataset(device, {x, mean + Table(1, 2, 1), {}, {}}, &options), MGPU_LOSS_MSE)
            .loss,
        1, 1e-5);

    EXPECT_TRUE(refused(mgpu_model_predict_ensemble(s.model, host(x), host(mean), host(mean), {}),
                        "spread overlaps"));
    EXPECT_EQ(s.model.names().back(), "member1/mlp/mlp_l11/bias");
    EXPECT_EQ(mgpu_model_parameter(s.model, 7)->member, 1);
}

// The row counts take each tile of the layered GEMMs.
TEST_P(Tiled, WideEnsemblesMatchFloat64AndGiveTheSameBitsForFewerRows) {
    std::vector<mgpu_precision> precisions = rounded_precisions();
    precisions.push_back(MGPU_PRECISION_FP32);
    for (const mgpu_precision precision : precisions) {
        SCOPED_TRACE(testing::Message() << "precision " << precision);
        Random random(6);
        Builder b(20);
        const int x = b.dense(b.dense(0, 260, MGPU_ACTIVATION_GELU), 41);
        b.dense(b.add("add", {x, b.dense(b.norm("norm", x), 41)}), 3);
        const Surrogate s(device, b, MGPU_EXECUTOR_AUTO, 3, true, random, precision);
        const Table inputs = random.uniform(130, 20, 2), whole = s.predict(inputs);
        check_ensemble(s, inputs, random);
        for (const int64_t count : {1, 40})
            EXPECT_TRUE(
                same_bits(s.predict(slice_rows(inputs, 7, count)), slice_rows(whole, 7, count)));
    }
}

// ---- Tensor cores ----

TEST_P(Tiled, RandomNetworksAndEnsemblesMatchFloat64OnTensorCores) {
    for (const mgpu_precision precision : rounded_precisions()) {
        for (uint64_t seed = 0; seed < 30; seed++) {
            SCOPED_TRACE(testing::Message() << "precision " << precision << ", seed " << seed);
            Random random(seed);
            const int64_t widest = random.pick({40, 70, 140}),
                          rows = random.pick({1, 33, 131, 260});
            const int members = seed % 5 ? 1 : static_cast<int>(random.pick({2, 3, 8}));
            Builder b(1 + random.below(widest));
            add_random_nodes(b, random, widest, 1 + random.below(widest));
            const Surrogate s(device, b, MGPU_EXECUTOR_AUTO, members, random.coin(), random,
                              precision);
            EXPECT_TRUE(s.is_one_launch());
            const Table x = random.uniform(members > 1 ? rows / 2 + 1 : rows, s.n.inputs, 2);
            if (members > 1)
                check_ensemble(s, x, random);
            else
                EXPECT_TRUE(s.matches(s.predict(x, any_layout(random, rows, x.cols),
                                                any_layout(random, rows, s.n.outputs)),
                                      s.expected(x)));
        }
    }
}

// In bf16 the first three take the kernel for chains, at each of its widths.
const std::vector<int64_t> rounded_chains[] = {{27, 32, 32, 3},   {37, 64, 50, 9},
                                               {3, 128, 100, 70}, {94, 256, 133, 65},
                                               {1003, 17, 2},     {18, 20, 301}};

TEST_P(Tiled, ChainsOnTensorCoresGiveTheSameBitsForAnyRowsAndArrays) {
    for (const mgpu_precision precision : rounded_precisions()) {
        Random random(7);
        for (const std::vector<int64_t> &shape : rounded_chains) {
            SCOPED_TRACE(testing::Message() << "precision " << precision << ", " << shape[0]);
            Builder b(shape.front());
            add_chain(b, {shape.begin() + 1, shape.end()},
                      random.coin() ? MGPU_ACTIVATION_RELU : MGPU_ACTIVATION_TANH);
            const Surrogate s(device, b, MGPU_EXECUTOR_AUTO, 1, random.coin(), random, precision);
            EXPECT_TRUE(s.is_one_launch());
            const Table x = random.integers(shape[0] < 40 ? 600 : 200, shape[0], 4),
                        whole = s.predict(x);
            const Layout fortran = {MGPU_F64, 0, 0, 1, true};
            EXPECT_TRUE(s.matches(whole, s.expected(x)));
            EXPECT_TRUE(s.matches(s.predict(x, fortran, fortran), s.expected(x)));
            int64_t first = 0;
            for (const int64_t count : {1, 2, 19, 40, 130}) {
                const Layout in = random_strides(random, count, x.cols,
                                                 count == 19   ? MGPU_U8
                                                 : count == 40 ? MGPU_F32
                                                               : MGPU_F64),
                             out = random_strides(random, count, s.n.outputs, MGPU_F32);
                EXPECT_TRUE(same_bits(s.predict(slice_rows(x, first, count), in, out),
                                      slice_rows(whole, first, count)))
                    << count << " rows";
                first += count;
            }
        }
    }
}

// An infinity must not meet the zeros that pad k, and leaves a NaN for no later tile to read.
TEST_P(Tiled, TensorCoresPassNaNAndInfinityToTheirOwnRowsAlone) {
    for (const mgpu_precision precision : rounded_precisions()) {
        Random random(8);
        Builder b(21);
        add_chain(b, {133, 19, 2}, MGPU_ACTIVATION_TANH);
        const Surrogate s(device, b, MGPU_EXECUTOR_AUTO, 1, false, random, precision);
        Table x = random.uniform(600, 21);
        x(17, 2) = NAN, x(18, 20) = INFINITY;
        const Table expected = s.expected(x);
        ASSERT_TRUE(std::isnan(expected(17, 0)) && std::isfinite(expected(18, 0)));
        EXPECT_TRUE(close(s.predict(x), expected, 0x1p-5, 0));
    }
}

TEST_P(Tiled, EncodingsAndLayersOfFewInputsStayInFp32) {
    for (const mgpu_precision precision : rounded_precisions()) {
        Random random(9);
        Builder b(15);
        mgpu_attributes fixed = {};
        fixed.fixed_kernel = fixed.fixed_bias = true;
        b.add("33", {b.dense(0, 40, MGPU_ACTIVATION_TANH)}, fixed);
        const Surrogate s(device, b, MGPU_EXECUTOR_AUTO, 1, true, random, precision);
        const Table x = random.uniform(70, 15, 2);
        EXPECT_TRUE(near(s.predict(x), s.expected(x)));
    }
}

} // namespace
} // namespace mgpu_test
