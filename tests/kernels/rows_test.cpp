// Softmax, argmax and the losses against float64.
extern "C" {
#include "host/device/device.h"
}
#include "tests/kernels/cases.h"

namespace mgpu_test {
namespace {

// Targets with any type and strides, perhaps read through an index.
struct RandomTargets {
    RandomTargets(const Device &device, Random &random, mgpu_loss_kind kind, int64_t rows,
                  int64_t cols)
        : type(!float64::takes_labels(kind) ? MGPU_F32
               : random.coin()              ? MGPU_U8
                                            : MGPU_I32),
          indexed(random.coin()), stored(draw(random, indexed ? rows + 3 : rows, cols)),
          picked(random.indices(rows, stored.rows)), index(device, picked),
          array(device, stored, random_strides(random, stored.rows, stored.cols, type)) {}

    Table draw(Random &random, int64_t rows, int64_t cols) const {
        if (type == MGPU_F32)
            return as_stored(random.uniform(rows, cols, 0.5) + Table(1, cols, 0.5), type);
        return random.integers(rows, 1, type == MGPU_U8 ? std::min<int64_t>(cols, 256) : cols);
    }

    Table values() const { return indexed ? pick_rows(stored, picked) : stored; }

    mgpu_dtype type;
    bool indexed;
    Table stored;
    std::vector<int64_t> picked;
    Buffer<int64_t> index;
    Input array;
};

// None, or quarters from 0 to 1.
Table random_weights(Random &random, int64_t count) {
    return random.below(3) == 0 ? random.integers(1, count, 5) * 0.25 : Table();
}

const float *floats_or_null(const Input &array) {
    return array.matrix.cols > 0 ? array.floats() : nullptr;
}

class Rows : public PropertyTest {
protected:
    using Trial = std::function<void(Random &, int64_t rows, int64_t cols)>;

    // A GPU has a kernel for each range of widths. These are both ends of every range.
    void on_every_width(const Trial &trial) {
        for (int64_t cols : {1, 2, 4, 5, 10, 16, 17, 64, 65, 128, 129, 512, 513})
            trials(5, [&](Random &random) { traced(trial, random, awkward_size(random), cols); });
        for (int64_t cols : {1031, 4096, 4097, 16384, 16385, 20011})
            trials(3, [&](Random &random) { traced(trial, random, 1 + random.below(3), cols); });
        trials(3, [&](Random &random) { traced(trial, random, 5003, 3); });
        trials(3, [&](Random &random) { traced(trial, random, 1031, 10); });
        trials(3, [&](Random &random) { traced(trial, random, 257, 131); });
        trials(2, [&](Random &random) { traced(trial, random, 19, 4099); });
    }

    static void traced(const Trial &trial, Random &random, int64_t rows, int64_t cols) {
        SCOPED_TRACE(testing::Message() << rows << " rows of " << cols);
        trial(random, rows, cols);
    }

    void check_loss(Random &random, mgpu_loss_kind kind, const Table &z) {
        const RandomTargets targets(device, random, kind, z.rows, z.cols);
        const Input z_array(device, z, random_layout(random, z.cols));
        const bool differentiates = random.below(4) != 0, lists = random.coin();
        const bool in_place = differentiates && random.coin();
        const Output dz(device, in_place ? z : z * NAN, random_layout(random, z.cols));
        const Output row_losses(device, z.rows, 1, {MGPU_F32, random.below(2)});
        const Buffer<mgpu_loss_sums> sums(device, {{2, 3, 5}}, Role::output);
        const Memory scratch(device, scratch_size(), Role::output, 16);
        const float64::LossTerms terms = {random.coin() ? 1 : 0.375, random_weights(random, z.rows),
                                          random_weights(random, z.cols)};
        const Input row_weights(device, terms.row_weights),
            column_weights(device, terms.column_weights);

        auto options = defaults(mgpu_loss_options_init);
        options.kind = kind;
        options.huber_delta = static_cast<float>(terms.huber_delta);
        options.row_weights = floats_or_null(row_weights);
        options.column_weights = floats_or_null(column_weights);
        options.accumulate = random.coin();
        options.row_index = targets.indexed ? targets.index.data() : nullptr;
        options.row_losses = lists ? row_losses.floats() : nullptr;
        options.gradient = differentiates ? dz.matrix : options.gradient;
        options.total_rows = random.coin() ? 0 : z.rows + 7;
        options.scratch = random.below(3) != 0 ? scratch.data() : nullptr;
        options.scratch_bytes = options.scratch ? scratch.size() : 0;
        ok(mgpu_loss(device, in_place ? dz.matrix : z_array.matrix, targets.array, sums.data(),
                     &options));

        const auto expected = float64::loss(kind, z, targets.values(), terms);
        check_sums(sums.read()[0], expected, options.accumulate);
        EXPECT_TRUE(close(row_losses.read(), expected.row_losses * (lists ? 1 : NAN), 2e-6));
        // Undo the means, or a wide row's gradient would be smaller than the tolerance.
        const auto total = static_cast<double>(options.total_rows ? options.total_rows : z.rows);
        const auto width = static_cast<double>(kind == MGPU_LOSS_CROSS_ENTROPY ? 1 : z.cols);
        EXPECT_TRUE(close(dz.read() * (total * width),
                          expected.gradient * (differentiates ? width : NAN), 2e-6));
        scratch.read();
    }

    static void check_sums(mgpu_loss_sums sums, const float64::Loss &expected, bool accumulated) {
        EXPECT_TRUE(close({{sums.loss - 2 * accumulated}}, {{sum(expected.row_losses)}}, 2e-6));
        EXPECT_EQ(sums.correct - 3 * accumulated, expected.correct);
        EXPECT_EQ(sums.rows - 5 * accumulated, expected.rows);
    }

    int64_t scratch_size() {
        int64_t bytes = -1;
        ok(mgpu_loss_scratch_size(device, &bytes));
        return bytes;
    }

    struct Scored {
        Table row_losses, gradient;
        mgpu_loss_sums sums;
    };

    Scored score(mgpu_loss_options options, const Table &z, const Table &targets) {
        const Output row_losses(device, 1, z.rows), dz(device, z.rows, z.cols);
        const Buffer<mgpu_loss_sums> sums(device, {{}}, Role::output);
        const mgpu_dtype type = float64::takes_labels(options.kind) ? MGPU_I32 : MGPU_F32;
        options.row_losses = row_losses.floats();
        options.gradient = dz;
        ok(mgpu_loss(device, Input(device, z), Input(device, targets, {type}), sums.data(),
                     &options));
        return {row_losses.read(), dz.read(), sums.read()[0]};
    }

    Scored score(mgpu_loss_kind kind, const Table &z, const Table &targets) {
        auto options = defaults(mgpu_loss_options_init);
        options.kind = kind;
        return score(options, z, targets);
    }
};
MGPU_TEST_ON(backends, Rows);

TEST_P(Rows, Softmax) {
    on_every_width([&](Random &random, int64_t rows, int64_t cols) {
        const Table z = random.uniform(rows, cols, static_cast<double>(random.pick({1, 8, 10000})));
        const Input z_array(device, z, random_layout(random, cols));
        const bool in_place = random.coin();
        const Output p(device, in_place ? z : z * NAN, random_layout(random, cols));
        ok(mgpu_softmax(device, in_place ? p.matrix : z_array.matrix, p));
        EXPECT_TRUE(close(p.read(), float64::softmax(z), 1e-30));
    });
}

TEST_P(Rows, SoftmaxOfNoColumnsDoesNothing) {
    const Output empty(device, 3, 0, {MGPU_F32, 0, 4});
    EXPECT_EQ(mgpu_softmax(device, empty, empty), MGPU_OK);
    empty.read();
}

// Minus infinity is how callers mask a class. A wide row may start with a long run of them.
TEST_P(Rows, MaskedClassesGetNoProbability) {
    for (int64_t cols : {3, 10, 100, 1000, 20011}) {
        Table z(2, cols, -INFINITY);
        z(0, 0) = z(1, cols - 1) = z(1, cols - 2) = -30000;
        const Output p(device, z);
        ok(mgpu_softmax(device, p, p));
        EXPECT_TRUE(close(p.read(), float64::softmax(z), 0, 1e-6)) << cols;
        const Table labels = {{0}, {static_cast<double>(cols - 1)}};
        EXPECT_TRUE(
            close(score(MGPU_LOSS_CROSS_ENTROPY, z, labels).row_losses, {{0, std::log(2)}}));
    }
}

TEST_P(Rows, ANaNSpoilsItsOwnRowOnly) {
    for (int64_t cols : {3, 10, 100, 1000, 20011}) {
        Table z(3, cols, 1);
        z(1, cols - 1) = NAN;
        const Output p(device, z);
        ok(mgpu_softmax(device, p, p));
        EXPECT_TRUE(close(p.read(), float64::softmax(z))) << cols;
        const double even = std::log(cols);
        EXPECT_TRUE(
            close(score(MGPU_LOSS_CROSS_ENTROPY, z, Table(3, 1)).row_losses, {{even, NAN, even}}));
    }
}

TEST_P(Rows, Argmax) {
    on_every_width([&](Random &random, int64_t rows, int64_t cols) {
        // Few values, so that maxima tie; and rows that hold nothing but NaN and minus infinity.
        Table z = random.integers(rows, cols, 2 + cols / 3) * -1.0;
        for (int64_t r = 0; r < rows; r++)
            for (int64_t c = 0; c < cols; c++)
                if (r % 5 == 2 || random.below(9) == 0)
                    z(r, c) = random.coin() ? NAN : -INFINITY;
        const Buffer<int64_t> index(device, std::vector<int64_t>(rows, -1), Role::output);
        ok(mgpu_argmax(device, Input(device, z, random_layout(random, cols)), index.data()));
        EXPECT_EQ(index.read(), float64::argmax(z));
    });
}

// The losses on values share their loops, so they share their trials.
TEST_P(Rows, Losses) {
    for (int family = 0; family < 4; family++)
        on_every_width([&](Random &random, int64_t rows, int64_t cols) {
            const mgpu_loss_kind kind =
                float64::losses[family + (family == 3 ? random.below(3) : 0)];
            SCOPED_TRACE(kind);
            check_loss(random, kind, random.uniform(rows, cols, 4));
        });
}

TEST_P(Rows, AWeightOfZeroHidesWhateverItWeighs) {
    for (mgpu_loss_kind kind : float64::losses)
        for (int64_t cols : {3, 40, 600}) {
            SCOPED_TRACE(testing::Message() << "loss " << kind << ", " << cols << " columns");
            Random random(test_seed());
            const bool labels = float64::takes_labels(kind);
            Table z = random.uniform(4, cols),
                  targets = labels ? Table{{INT32_MIN}, {2}, {0}, {1}} : Table(4, cols, 0.25);
            float64::LossTerms terms = {1, {{0, 2, 0, 0.5}}, Table(1, cols, 3)};
            terms.column_weights(0, 1) = 0;
            z(2, 0) = INFINITY;
            z(2, 2) = NAN;
            if (!labels)
                targets(0, 0) = targets(1, 1) = z(3, 1) = NAN;

            const Input row_weights(device, terms.row_weights),
                column_weights(device, terms.column_weights);
            auto options = defaults(mgpu_loss_options_init);
            options.kind = kind;
            options.row_weights = row_weights.floats();
            options.column_weights = column_weights.floats();
            const Scored scored = score(options, z, targets);
            const auto expected = float64::loss(kind, z, targets, terms);
            ASSERT_TRUE(std::isfinite(sum(expected.row_losses)));
            check_sums(scored.sums, expected, false);
            EXPECT_TRUE(close(scored.row_losses, transposed(expected.row_losses)));
            EXPECT_TRUE(close(scored.gradient * 4, expected.gradient, 1e-7));
        }
}

TEST_P(Rows, TheMeanTakesRowWeights) {
    const Input values(device, {{1, 2}, {NAN, 0}, {5, 7}}), weights(device, {{2, 0, 0.5}});
    const Buffer<mgpu_loss_sums> sums(device, {{}}, Role::output);
    mgpu_loss_args args = {};
    args.score = MGPU_SCORE_MEAN;
    args.terms.row_weights = weights.floats();
    args.outputs = values;
    args.sums = sums.data();
    mgpu_device *handle = device;
    ok(handle->backend->loss(handle, &args));
    EXPECT_EQ(sums.read()[0].loss, 6);
    EXPECT_EQ(sums.read()[0].rows, 2);
}

TEST_P(Rows, LossesOnValuesPassNaNOn) {
    for (mgpu_loss_kind kind : float64::losses) {
        if (float64::takes_labels(kind))
            continue;
        const Scored scored = score(kind, {{NAN}, {0}}, {{0}, {NAN}});
        EXPECT_TRUE(close(scored.row_losses, {{NAN, NAN}})) << kind;
        EXPECT_TRUE(close(scored.gradient, {{NAN}, {NAN}})) << kind;
    }
}

TEST_P(Rows, L1AndHuberAtTheirCorners) {
    const Table z = {{0}, {-1}, {1}, {3}}, zeros(4, 1);
    const Scored l1 = score(MGPU_LOSS_L1, z, zeros), huber = score(MGPU_LOSS_HUBER, z, zeros);
    EXPECT_TRUE(close(l1.row_losses, {{0, 1, 1, 3}}, 0, 0));
    EXPECT_TRUE(close(huber.row_losses, {{0, 0.5, 0.5, 2.5}}, 0, 0));
    for (const Table &gradient : {l1.gradient, huber.gradient})
        EXPECT_TRUE(close(gradient * 4, {{0}, {-1}, {1}, {1}}, 0, 0));
}

// A sure and right answer has a tiny loss, which log(1 + e^z) as written would round to 0.
TEST_P(Rows, SigmoidCrossEntropyKeepsItsDigitsAtAnyLogit) {
    const Table z = {{-3e38}, {-80}, {-20}, {-1e-30}, {0}, {0.5}, {20}, {80}, {3e38}};
    for (double target : {0.0, 0.25, 1.0}) {
        const Table targets(z.rows, 1, target);
        const auto expected = float64::loss(MGPU_LOSS_SIGMOID_CROSS_ENTROPY, z, targets);
        const Scored scored = score(MGPU_LOSS_SIGMOID_CROSS_ENTROPY, z, targets);
        EXPECT_TRUE(close(scored.row_losses, transposed(expected.row_losses), 0, 1e-5));
        EXPECT_TRUE(close(scored.gradient * 9, expected.gradient, 1e-7, 1e-6));
    }
}

TEST_P(Rows, LossesOfHugeLogitsStayFinite) {
    for (mgpu_loss_kind kind : float64::losses)
        for (int64_t cols : {2, 10, 100, 5003})
            trials(4,
                   [&](Random &random) { check_loss(random, kind, random.uniform(5, cols, 1e4)); });
}

TEST_P(Rows, OnlyTheFirstOfEqualMaximaIsCorrect) {
    for (int64_t cols : {4, 10, 50, 100, 500, 1000, 5003, 20011}) {
        const int64_t first = cols / 3, second = cols - 1;
        Table z(3, cols);
        for (int64_t r = 0; r < 3; r++)
            z(r, first) = z(r, second) = 1;
        const Table labels = tabulate(3, 1, [&](int64_t r, int64_t) { return r ? first : second; });
        EXPECT_EQ(score(MGPU_LOSS_CROSS_ENTROPY, z, labels).sums.correct, 2) << cols;
        EXPECT_EQ(score(MGPU_LOSS_SOFTMAX_MSE, z, labels).sums.correct, 2) << cols;
    }
}

TEST_P(Rows, ALabelThatIsNoColumnMakesItsRowNaN) {
    const Table labels = {{-1}, {0}, {3}, {INT32_MAX}, {INT32_MIN}};
    for (auto [kind, good] :
         {std::pair{MGPU_LOSS_CROSS_ENTROPY, std::log(3)}, {MGPU_LOSS_SOFTMAX_MSE, 2.0 / 9}}) {
        const Scored scored = score(kind, Table(5, 3), labels);
        EXPECT_TRUE(close(scored.row_losses, {{NAN, good, NAN, NAN, NAN}}));
        EXPECT_TRUE(std::isnan(scored.sums.loss));
        EXPECT_EQ(scored.sums.correct, 1);
    }
}

} // namespace
} // namespace mgpu_test
