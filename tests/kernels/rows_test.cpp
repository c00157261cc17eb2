// Softmax, argmax and the losses against float64.
#include "tests/kernels/cases.h"

namespace mgpu_test {
namespace {

constexpr mgpu_loss_kind loss_kinds[] = {MGPU_LOSS_CROSS_ENTROPY, MGPU_LOSS_SOFTMAX_MSE,
                                         MGPU_LOSS_MSE};

// Targets with any type and strides, perhaps read through an index.
struct RandomTargets {
    RandomTargets(const Device &device, Random &random, mgpu_loss_kind kind, int64_t rows,
                  int64_t cols)
        : type(kind == MGPU_LOSS_MSE ? MGPU_F32
               : random.coin()       ? MGPU_U8
                                     : MGPU_I32),
          indexed(random.coin()), stored(draw(random, indexed ? rows + 3 : rows, cols)),
          picked(random.indices(rows, stored.rows)), index(device, picked),
          array(device, stored, random_strides(random, stored.rows, stored.cols, type)) {}

    Table draw(Random &random, int64_t rows, int64_t cols) const {
        if (type == MGPU_F32)
            return random.uniform(rows, cols);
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

        auto options = defaults(mgpu_loss_options_init);
        options.kind = kind;
        options.accumulate = random.coin();
        options.row_index = targets.indexed ? targets.index.data() : nullptr;
        options.row_losses = lists ? row_losses.floats() : nullptr;
        options.gradient = differentiates ? dz.matrix : options.gradient;
        options.total_rows = random.coin() ? 0 : z.rows + 7;
        options.scratch = random.below(3) != 0 ? scratch.data() : nullptr;
        options.scratch_bytes = options.scratch ? scratch.size() : 0;
        ok(mgpu_loss(device, in_place ? dz.matrix : z_array.matrix, targets.array, sums.data(),
                     &options));

        const auto expected = float64::loss(kind, z, targets.values());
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
        const int64_t rows = expected.row_losses.rows;
        EXPECT_TRUE(close({{sums.loss - 2 * accumulated}}, {{sum(expected.row_losses)}}, 2e-6));
        EXPECT_EQ(sums.correct - 3 * accumulated, expected.correct);
        EXPECT_EQ(sums.rows - 5 * accumulated, rows);
    }

    int64_t scratch_size() {
        int64_t bytes = -1;
        ok(mgpu_loss_scratch_size(device, &bytes));
        return bytes;
    }

    struct Scored {
        Table row_losses;
        mgpu_loss_sums sums;
    };

    Scored score(mgpu_loss_kind kind, const Table &z, const Table &labels) {
        const Output row_losses(device, 1, z.rows), dz(device, z.rows, z.cols);
        const Buffer<mgpu_loss_sums> sums(device, {{}}, Role::output);
        auto options = defaults(mgpu_loss_options_init);
        options.kind = kind;
        options.row_losses = row_losses.floats();
        options.gradient = dz;
        ok(mgpu_loss(device, Input(device, z), Input(device, labels, {MGPU_I32}), sums.data(),
                     &options));
        dz.read();
        return {row_losses.read(), sums.read()[0]};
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

TEST_P(Rows, Losses) {
    for (mgpu_loss_kind kind : loss_kinds) {
        SCOPED_TRACE(kind);
        on_every_width([&](Random &random, int64_t rows, int64_t cols) {
            check_loss(random, kind, random.uniform(rows, cols, 4));
        });
    }
}

TEST_P(Rows, LossesOfHugeLogitsStayFinite) {
    for (mgpu_loss_kind kind : loss_kinds)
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
