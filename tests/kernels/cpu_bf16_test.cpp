// bf16 on the CPU, on every instruction set, and on AVX512-BF16 wherever there is AVX-512. Most
// cases have integers whose sums are exact, so they hold however a processor rounds a sum.
#include <cfloat>

extern "C" {
#include "host/device/device.h"
}
#include "tests/kernels/bf16_emulator.h"
#include "tests/kernels/cases.h"
#include "tests/support/files.h"
#include "tests/support/job.h"

namespace mgpu_test {
namespace {

constexpr mgpu_gemm_context in_bf16 = [] {
    mgpu_gemm_context context{};
    context.bf16 = true;
    return context;
}();

// Of up to 10 bits, so that half of them are rounded, and many of those from a tie.
Table large_integers(Random &random, int64_t rows, int64_t cols) {
    return random.integers(rows, cols, 2001) - Table(1, cols, 1000);
}

// They round to 1 or -1, once in `rarity`, and else are 0.
Table nearly_signs(Random &random, int64_t rows, int64_t cols, int64_t rarity = 1) {
    return tabulate(rows, cols, [&](int64_t, int64_t) {
        return random.below(rarity) ? 0 : (random.coin() ? 1 : -1) * (1 - 0x1p-10);
    });
}

Table rounded_product(const Table &a, const Table &b) {
    return product(to_bf16(a), to_bf16(b));
}

testing::AssertionResult equal(const Table &actual, const Table &expected) {
    return close(actual, expected, 0, 0);
}

// Floats or bytes with any strides, scaled, from any first row, and perhaps through an index.
struct IntegerBatch {
    IntegerBatch(const Device &device, Random &random, int64_t count, int64_t cols)
        : bytes(random.below(3) == 0), first(random.below(3)),
          stored(bytes ? random.integers(first + count + 1, cols, 256)
                       : large_integers(random, first + count + 1, cols)),
          picked(random.indices(first + count, stored.rows)), index(device, picked),
          source(device, stored,
                 random_strides(random, stored.rows, cols, bytes ? MGPU_U8 : MGPU_F32)),
          rows(mgpu_rows_of(source)) {
        rows.first.value = first;
        rows.scale = static_cast<float>(random.pick({1, 1, 3}));
        rows.index = random.coin() ? index.data() : nullptr;
        values =
            slice_rows(rows.index ? pick_rows(stored, picked) : stored, first, count) * rows.scale;
    }

    bool bytes;
    int64_t first;
    Table stored, values;
    std::vector<int64_t> picked;
    Buffer<int64_t> index;
    Input source;
    mgpu_rows rows;
};

Table predict(const Device &device, const Model &model, const Table &x) {
    const Output y(device, x.rows, model.read().back().cols);
    ok(mgpu_model_predict(model, Input(device, x), y));
    return y.read();
}

mgpu_model_options bf16_model(const char *layers, mgpu_executor executor) {
    mgpu_model_options options = model_options(layers);
    options.precision = MGPU_PRECISION_BF16;
    options.executor = executor;
    return options;
}

Parameters train(const Device &device, mgpu_executor executor, int64_t inputs, int64_t rows,
                 mgpu_precision precision = MGPU_PRECISION_BF16) {
    Recipe recipe(rows, inputs, 3);
    recipe.model = bf16_model("33,17", executor);
    recipe.model.precision = precision;
    recipe.training.batch_size = rows;
    return Job(device, recipe).weights_at(1);
}

constexpr mgpu_executor executors[] = {MGPU_EXECUTOR_LAYERED, MGPU_EXECUTOR_FUSED,
                                       MGPU_EXECUTOR_RESIDENT};

class CpuBf16 : public PropertyTest {
protected:
    // For a result of [m, n], with k terms a sum. The long shapes pass the GEMM's blocks.
    void on_shapes(const std::function<void(Random &, int64_t m, int64_t n, int64_t k)> &check) {
        const auto run = [&](Random &random, int64_t m, int64_t n, int64_t k) {
            SCOPED_TRACE(testing::Message() << "m " << m << ", n " << n << ", k " << k);
            check(random, m, n, k);
        };
        trials(100, [&](Random &random) {
            run(random, awkward_size(random), awkward_size(random), awkward_size(random));
        });
        const std::vector<int64_t> long_shapes[] = {
            {521, 5, 3}, {3, 521, 5}, {5, 3, 1027}, {7, 70, 515}, {101, 17, 259}};
        for (const auto &shape : long_shapes)
            trials(4, [&](Random &random) { run(random, shape[0], shape[1], shape[2]); });
    }

    const mgpu_backend &backend() const { return *static_cast<mgpu_device *>(device)->backend; }

    Table multiply(mgpu_rows x, mgpu_matrix w, int64_t rows, const float *bias = nullptr) const {
        const Output y(device, rows, w.cols);
        mgpu_dense_forward_args args{};
        args.x = x, args.w = w, args.bias = bias, args.y = y, args.gemm_context = in_bf16;
        ok(backend().dense_forward(device, &args));
        return y.read();
    }

    // A ReLU network, whose layers with fewer inputs than `least_rounded` multiply in fp32.
    void check_network(int64_t inputs, const char *layers, mgpu_executor executor,
                       int64_t least_rounded, const std::vector<int64_t> &row_counts) {
        Random random(inputs);
        const Model model(device, inputs, 5, bf16_model(layers, executor));
        Parameters parameters = model.read();
        for (size_t i = 0; i < parameters.size(); i += 2) {
            Table &w = parameters[i];
            w = nearly_signs(random, w.rows, w.cols, 1 + w.rows / 8);
            w = w.rows < least_rounded ? to_bf16(w) : w;
            parameters[i + 1] = large_integers(random, 1, w.cols);
        }
        model.write(parameters);
        for (const int64_t rows : row_counts) {
            const Table x = large_integers(random, rows, inputs);
            Table y = x;
            for (size_t i = 0; i < parameters.size(); i += 2) {
                for (double &value : y.values)
                    value = i > 0 ? std::max(value, 0.0) : value;
                y = (y.cols < least_rounded ? product : rounded_product)(y, parameters[i]) +
                    parameters[i + 1];
            }
            EXPECT_TRUE(equal(predict(device, model, x), y)) << layers << ", " << rows << " rows";
        }
    }
};
MGPU_TEST_ON(instruction_sets, CpuBf16);

TEST_P(CpuBf16, Forward) {
    on_shapes([&](Random &random, int64_t m, int64_t n, int64_t k) {
        const IntegerBatch x(device, random, m, k);
        const Table w = nearly_signs(random, k, n), bias = large_integers(random, 1, n);
        EXPECT_TRUE(equal(multiply(x.rows, Input(device, w, random_weight_layout(random, k, n)), m,
                                   Input(device, bias).floats()),
                          rounded_product(x.values, w) + bias));
    });
}

TEST_P(CpuBf16, InputGradient) {
    on_shapes([&](Random &random, int64_t m, int64_t n, int64_t k) {
        const Table dy = nearly_signs(random, m, k), w = large_integers(random, n, k);
        const Table before = large_integers(random, m, n);
        const Input dy_array(device, dy, random_layout(random, k));
        const Input w_array(device, w, random_weight_layout(random, n, k));
        const Output dx(device, before, random_layout(random, n));
        mgpu_dense_backward_input_args args{};
        args.dy = dy_array, args.w = w_array, args.dx = dx, args.gemm_context = in_bf16;
        args.accumulate = random.coin();
        ok(backend().dense_backward_input(device, &args));
        EXPECT_TRUE(
            equal(dx.read(), rounded_product(dy, transposed(w)) + before * args.accumulate));
    });
}

// The bias's gradient is no product, so nothing in it is rounded.
TEST_P(CpuBf16, WeightGradient) {
    on_shapes([&](Random &random, int64_t m, int64_t n, int64_t k) {
        const IntegerBatch x(device, random, k, m);
        const Table dy = nearly_signs(random, k, n);
        const Input dy_array(device, dy, random_layout(random, n));
        const Output dw(device, m, n, random_weight_layout(random, m, n)), db(device, 1, n);
        const Memory scratch(device, backend().dense_scratch_size(device, k, m, n));
        mgpu_dense_backward_weights_args args{};
        args.x = x.rows, args.dy = dy_array, args.dw = dw, args.dbias = db.floats();
        args.scratch = random.coin() ? scratch.data() : nullptr;
        args.gemm_context = in_bf16;
        ok(backend().dense_backward_weights(device, &args));
        EXPECT_TRUE(equal(dw.read(), rounded_product(transposed(x.values), dy)));
        EXPECT_TRUE(equal(db.read(), column_sums(dy)));
    });
}

// In either factor, and as either term of a pair.
TEST_P(CpuBf16, RoundsToEvenAndFlushesDenormals) {
    const uint32_t bits[] = {0x3F808000, 0x3F818000, 0xBF808001, 0x3F807FFF, 0x3FFF8000, 0x7F7FFFFF,
                             0xFF800000, 0x007FFFFF, 0x00800000, 0x7F800001, 0xFFFFFFFF};
    const Table expected = {
        {1, 1 + 0x1p-6, -1 - 0x1p-7, 1, 2, INFINITY, -INFINITY, 0, FLT_MIN, NAN, NAN}};
    for (const int64_t term : {0, 1}) {
        std::vector<uint32_t> rows(2 * std::size(bits));
        std::copy(std::begin(bits), std::end(bits), rows.begin() + term * expected.cols);
        const mgpu_matrix values = mgpu_matrix_packed(rows.data(), MGPU_F32, 2, expected.cols);
        const Input ones(device, {{1, 1}});
        EXPECT_TRUE(equal(multiply(mgpu_rows_of(ones), values, 1), expected));
        EXPECT_TRUE(equal(multiply(mgpu_rows_of(mgpu_matrix_transposed(values)),
                                   mgpu_matrix_transposed(ones), expected.cols),
                          transposed(expected)));
    }
}

// The row counts take each height of tile, and one that follows a task's first.
TEST_P(CpuBf16, TilesRoundEveryLayerOfSixteenInputsOrMore) {
    check_network(3, "133,16,15,31", MGPU_EXECUTOR_FUSED, 16, {1, 2, 3, 4, 6, 7, 25, 48, 101});
    check_network(101, "17,200", MGPU_EXECUTOR_FUSED, 16, {1, 5, 90});
}

TEST_P(CpuBf16, TilesRoundAgainTheWeightsThatTheyCannotKeep) {
    if (GetParam() == "avx512_bf16")
        GTEST_SKIP() << "it is slow to emulate, and the same code as in the others";
    std::string layers = "256";
    for (int i = 0; i < 14; i++)
        layers += ",256";
    const Device alone(GetParam(), 1);
    const Model model(alone, 16, 2, bf16_model(layers.c_str(), MGPU_EXECUTOR_FUSED));
    const Table x = Random(1).uniform(75, 16);
    EXPECT_TRUE(same_bits(slice_rows(predict(alone, model, x), 59, 1),
                          predict(alone, model, slice_rows(x, 59, 1))));
}

TEST_P(CpuBf16, ChainsAndLayersRoundEveryLayer) {
    check_network(515, "19,7", MGPU_EXECUTOR_AUTO, 0, {1, 2, 13});
    check_network(3, "259,9", MGPU_EXECUTOR_LAYERED, 0, {1, 2, 13});
}

// Its patches have more terms than are gathered at once, and an odd number.
TEST_P(CpuBf16, Convolution) {
    Random random(1);
    const mgpu_window_shape shape = [] {
        mgpu_window_shape s{};
        s.height = s.width = 5, s.out_height = s.out_width = 3;
        s.channels = 37, s.out_channels = 7, s.size = 3, s.stride = 1;
        return s;
    }();
    const int64_t images = 3, pixels = images * 9, terms = 9 * 37, image = 25 * 37;
    const auto place = [](int64_t pixel, int64_t term) {
        return (pixel % 9 / 3 + term / 111) * 185 + pixel % 3 * 37 + term % 111;
    };
    const Table x = large_integers(random, images, image), w = nearly_signs(random, terms, 7);
    const Table dy = random.integers(pixels, 7, 400);
    const Table patches =
        tabulate(pixels, terms, [&](int64_t p, int64_t t) { return x(p / 9, place(p, t)); });
    const Input x_array(device, x), w_array(device, w), dy_array(device, reshaped(dy, 63));
    const Output y(device, images, 63), dx(device, images, image), dw(device, terms, 7);
    mgpu_conv conv = {shape, MGPU_PRECISION_BF16, images, nullptr};
    int64_t bytes = 0;
    ok(backend().spatial->plan_conv(device, &conv, true, &bytes));
    const Memory workspace(device, bytes);
    conv.workspace = workspace.data();

    mgpu_conv_forward_args forward{};
    forward.conv = conv, forward.x = x_array, forward.w = w_array, forward.y = y;
    ok(backend().spatial->conv_forward(device, &forward));
    EXPECT_TRUE(equal(reshaped(y.read(), 7), rounded_product(patches, w)));

    mgpu_conv_backward_weights_args weights{};
    weights.conv = conv, weights.x = x_array, weights.dy = dy_array, weights.dw = dw;
    ok(backend().spatial->conv_backward_weights(device, &weights));
    EXPECT_TRUE(equal(dw.read(), rounded_product(transposed(patches), dy)));

    mgpu_conv_backward_input_args input{};
    input.conv = conv, input.dy = dy_array, input.w = w_array, input.dx = dx;
    ok(backend().spatial->conv_backward_input(device, &input));
    const Table by_patch = rounded_product(dy, transposed(w));
    Table expected(images, image);
    for (int64_t p = 0; p < pixels; p++)
        for (int64_t t = 0; t < terms; t++)
            expected(p / 9, place(p, t)) += by_patch(p, t);
    EXPECT_TRUE(equal(dx.read(), expected));
    workspace.read();
}

TEST_P(CpuBf16, ARowHasTheSameBitsInAnyCall) {
    for (const int64_t inputs : {21, 515})
        for (const mgpu_executor executor : {MGPU_EXECUTOR_AUTO, MGPU_EXECUTOR_LAYERED}) {
            const Model model(device, inputs, 3, bf16_model("37,18", executor));
            const Table x = Random(1).uniform(100, inputs), whole = predict(device, model, x);
            int64_t first = 0;
            for (const int64_t count : {1, 2, 5, 7, 30}) {
                EXPECT_TRUE(same_bits(predict(device, model, slice_rows(x, first, count)),
                                      slice_rows(whole, first, count)))
                    << inputs << " inputs, " << count << " rows";
                first += count;
            }
        }
}

TEST_P(CpuBf16, TrainingHasTheSameBitsOnAnyThreads) {
    for (const mgpu_executor executor : executors) {
        const Parameters alone = train(Device(GetParam(), 1), executor, 259, 131);
        EXPECT_TRUE(same_bits(train(Device(GetParam(), 3), executor, 259, 131), alone));
        EXPECT_FALSE(same_bits(train(device, executor, 259, 131, MGPU_PRECISION_FP32), alone));
    }
}

// Not asked of a processor, which has yet to show that it rounds as Intel's manual says.
TEST(EmulatedBf16, GivesTheBitsOfPlainArithmetic) {
    const std::vector<std::string> sets = instruction_sets();
    if (std::count(sets.begin(), sets.end(), "avx512_bf16") == 0)
        GTEST_SKIP() << "it needs AVX-512";
    const Device native("avx512_bf16"), plain("avx512");
    const Table x = Random(1).uniform(53, 21);
    const auto outputs = [&](const Device &on) {
        return predict(on, Model(on, 21, 3, bf16_model("37,18", MGPU_EXECUTOR_AUTO)), x);
    };
    const int64_t before = mgpu_emulated_instructions();
    const Table expected = outputs(plain);
    EXPECT_EQ(mgpu_emulated_instructions(), before);
    const Table actual = outputs(native);
    if (mgpu_emulated_instructions() == before) // a virtual machine may hide their flag
        GTEST_SKIP() << "this processor has the instructions";
    EXPECT_TRUE(same_bits(actual, expected));
    for (const mgpu_executor executor : executors)
        EXPECT_TRUE(same_bits(train(native, executor, 21, 35), train(plain, executor, 21, 35)));
}

} // namespace
} // namespace mgpu_test
