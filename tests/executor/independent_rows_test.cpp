// In the layered executor a row's prediction has the same bits whatever rows share its call.
#include "tests/support/files.h"
#include "tests/support/job.h"

namespace mgpu_test {
namespace {

struct Shape {
    int64_t inputs;
    const char *layers;
    int64_t outputs;
    mgpu_activation activation;
    int64_t rows_a_processor;
};

// With all their rows these take each tile, and with few the smallest.
const Shape ragged = {70, "250,135,20", 37, MGPU_ACTIVATION_TANH, 130};
const Shape residual = {3, "72,res(72,72),norm", 1, MGPU_ACTIVATION_GELU, 70};
// On tensor cores cuBLASLt takes the second layer of these. The last layers are large too.
const Shape deep_sums = {40, "1024,256", 256, MGPU_ACTIVATION_RELU, 20};
const Shape linear = {256, "256,259", 256, MGPU_ACTIVATION_NONE, 40};

class IndependentRows : public BackendTest {
protected:
    // Runs `check` on a model of the shape, with `options` and `x` set, in each precision.
    void in_each_precision(const Shape &of, const std::function<void(const Model &)> &check) {
        shape = of;
        const int64_t processors = simulated() ? 2 : device.info.processors;
        x = random.uniform(shape.rows_a_processor * processors + 1, shape.inputs);
        for (const auto precision :
             {MGPU_PRECISION_FP32, MGPU_PRECISION_TF32, MGPU_PRECISION_BF16}) {
            if (!offers(precision))
                continue;
            SCOPED_TRACE(testing::Message() << shape.layers << " in precision " << precision);
            options = model_options(shape.layers);
            options.executor = MGPU_EXECUTOR_LAYERED;
            options.activation = shape.activation;
            options.precision = precision;
            const Model model(device, shape.inputs, shape.outputs, options);
            check(model);
        }
    }

    bool offers(mgpu_precision precision) const {
        if (precision == MGPU_PRECISION_FP32 || !device.has_bf16())
            return precision == MGPU_PRECISION_FP32;
        return precision == MGPU_PRECISION_BF16 || (WITH_CUBLASLT && !getenv("MGPU_NO_CUBLASLT"));
    }

    // From and to arrays of a random alignment.
    Table predict(const Model &model, const Table &rows) {
        const Output y(device, rows.rows, shape.outputs, random_layout(random, shape.outputs));
        ok(mgpu_model_predict(
            model, Input(device, rows, random_strides(random, rows.rows, rows.cols, MGPU_F32)), y));
        return y.read();
    }

    void expect_same_bits_in_parts(const Model &model, const Table &whole) {
        int64_t first = 0;
        for (const int64_t part :
             {int64_t{1}, int64_t{2}, int64_t{7}, int64_t{17}, x.rows / 4, x.rows}) {
            const int64_t count = std::min(part, x.rows - first);
            EXPECT_TRUE(same_bits(predict(model, slice_rows(x, first, count)),
                                  slice_rows(whole, first, count)))
                << count << " rows from " << first;
            first += count;
        }
    }

    Random random{test_seed()};
    Shape shape{};
    mgpu_model_options options{};
    Table x;
};
MGPU_TEST_ON(gpu_backends, IndependentRows);

TEST_P(IndependentRows, AnySplitIntoCallsGivesTheSameBits) {
    for (const Shape &each : {ragged, residual, deep_sums, linear})
        in_each_precision(
            each, [&](const Model &model) { expect_same_bits_in_parts(model, predict(model, x)); });
}

TEST_P(IndependentRows, TheSizeOfAPassChangesNoBit) {
    for (const Shape &each : {ragged, deep_sums, linear})
        in_each_precision(each, [&](const Model &model) {
            options.inference_batch_size = x.rows / 3 - 1;
            const Model in_passes(device, shape.inputs, shape.outputs, options);
            EXPECT_TRUE(same_bits(predict(in_passes, x), predict(model, x)));
        });
}

TEST_P(IndependentRows, IdenticalRowsGiveIdenticalOutputs) {
    for (const Shape &each : {ragged, linear})
        in_each_precision(each, [&](const Model &model) {
            const std::vector<int64_t> copies(x.rows, 0);
            const Table alone = predict(model, slice_rows(x, 0, 1));
            EXPECT_TRUE(same_bits(predict(model, pick_rows(x, copies)), pick_rows(alone, copies)));
        });
}

// An output's error is a few roundings, to 24, 11 or 8 bits, of values the size of the largest.
TEST_P(IndependentRows, MatchFloat64) {
    for (const Shape &each : {ragged, deep_sums})
        in_each_precision(each, [&](const Model &model) {
            const Table expected = network_outputs(model.randomize_biases(random), options, x);
            const double rounding = options.precision == MGPU_PRECISION_FP32   ? 0x1p-20
                                    : options.precision == MGPU_PRECISION_TF32 ? 0x1p-11
                                                                               : 0x1p-8;
            EXPECT_TRUE(
                close(predict(model, x), expected, 4 * rounding * largest_magnitude(expected), 0));
        });
}

int64_t finite_values(const Table &t) {
    return std::count_if(t.values.begin(), t.values.end(),
                         [](double v) { return std::isfinite(v); });
}

// A ReLU that turned NaN into 0 would give plausible outputs here.
TEST_P(IndependentRows, ReluHidesNoNanOrOverflow) {
    in_each_precision(deep_sums, [&](const Model &model) {
        Parameters weights = model.read();
        weights[0] = weights[0] * 1e3;
        model.write(weights);
        const Table clean = predict(model, slice_rows(x, 0, 4));
        Table rows = slice_rows(x, 0, 4);
        rows(0, 5) = NAN, rows(1, 5) = INFINITY, rows(2, 5) = 1e38;
        const Table y = predict(model, rows);
        EXPECT_EQ(finite_values(slice_rows(y, 0, 3)), 0);
        EXPECT_EQ(finite_values(y), shape.outputs);
        EXPECT_TRUE(same_bits(slice_rows(y, 3, 1), slice_rows(clean, 3, 1)));
        weights[2](9, 9) = NAN;
        model.write(weights);
        EXPECT_EQ(finite_values(predict(model, slice_rows(x, 0, 4))), 0);
    });
}

// The stand-in's refusals. A real cuBLASLt ignores the variable.
TEST_P(IndependentRows, AnAlgorithmThatServesOnlySomeRowCountsIsNeverUsed) {
    const ScopedVariable variable("GPUSIM_CUBLASLT_REFUSE", "check:all");
    in_each_precision(
        linear, [&](const Model &model) { expect_same_bits_in_parts(model, predict(model, x)); });
}

TEST_P(IndependentRows, ALateRefusalIsAnErrorAndNotOtherBits) {
    if (!simulated() || !offers(MGPU_PRECISION_TF32))
        GTEST_SKIP() << "it needs the stand-in cuBLASLt";
    const ScopedVariable variable("GPUSIM_CUBLASLT_REFUSE", "seven:all");
    in_each_precision(linear, [&](const Model &model) {
        const mgpu_status status = mgpu_model_predict(model, Input(device, slice_rows(x, 0, 7)),
                                                      Output(device, 7, shape.outputs));
        if (options.precision == MGPU_PRECISION_FP32)
            EXPECT_EQ(status, MGPU_OK);
        else
            EXPECT_TRUE(fails(status, MGPU_ERROR_UNSUPPORTED, "refuses 7 rows"));
    });
}

class FewRows : public BackendTest {};
MGPU_TEST_ON(cpu_backends, FewRows);

// A few rows have kernels of their own, whose loops follow the width and its padding. From 300
// inputs on a narrow chain takes the kernel for chains, and from a width of 257 the GEMM.
TEST_P(FewRows, HaveTheBitsOfABatchAtAnyWidthAndOnAnyTeam) {
    Random random(test_seed());
    const Device alone(GetParam(), 1), team(GetParam(), 3);
    for (const int64_t width : {1,   7,   9,   17,  24,  40,  41,  57,  72,  88,  104, 120,
                                133, 152, 168, 184, 193, 248, 257, 264, 313, 600, 2310}) {
        for (const int64_t inputs : {11, 300}) {
            SCOPED_TRACE(testing::Message() << inputs << " inputs, width " << width);
            const std::string layers =
                std::to_string(width) + "," + std::to_string(width > 600 ? 270 : width);
            mgpu_model_options options = model_options(layers.c_str());
            options.activation = inputs > 11 ? MGPU_ACTIVATION_RELU : MGPU_ACTIVATION_TANH;
            const Model one(alone, inputs, width + 3, options),
                many(team, inputs, width + 3, options);
            const Parameters weights = one.randomize_biases(random);
            many.write(weights);
            const auto predict = [&](const Device &on, const Model &model, const Table &rows) {
                const Output y(on, rows.rows, width + 3);
                ok(mgpu_model_predict(model, Input(on, rows), y));
                return y.read();
            };
            const Table x = random.uniform(31, inputs), whole = predict(alone, one, x);
            const Table expected = network_outputs(weights, options, slice_rows(x, 0, 1));
            EXPECT_TRUE(close(slice_rows(whole, 0, 1), expected, 1e-5, 0));
            for (const int64_t rows : {1, 2, 4, 6, 31}) {
                EXPECT_TRUE(same_bits(predict(alone, one, slice_rows(x, 0, rows)),
                                      slice_rows(whole, 0, rows)));
                EXPECT_TRUE(same_bits(predict(team, many, slice_rows(x, 0, rows)),
                                      slice_rows(whole, 0, rows)));
            }
        }
    }
}

} // namespace
} // namespace mgpu_test
