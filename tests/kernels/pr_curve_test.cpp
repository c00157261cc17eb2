// Precision and recall, against TensorBoard's results and plain loops.
#include <algorithm>

#include "mgpu/statistics.h"
#include "tests/kernels/cases.h"
#include "tests/support/reference.h"

namespace mgpu_test {
namespace {

using PrCounts = std::vector<int64_t>;

// `truths` is shaped as p.
void count_pr_plainly(const Table &p, const Table &truths, bool by_column, int n,
                      PrCounts &counts) {
    for (int64_t r = 0; r < p.rows; r++)
        for (int64_t c = 0; c < p.cols; c++) {
            if (std::isnan(p(r, c)))
                continue;
            const auto place = static_cast<float>(std::clamp(p(r, c), 0.0, 1.0) * (n - 1));
            const int64_t line = (by_column ? 2 * c : 0) + (truths(r, c) != 0);
            counts[line * n + static_cast<int64_t>(place)]++;
        }
}

// Most are near 0, as a softmax's are. Some are on a threshold, out of range or not finite.
Table awkward_probabilities(Random &random, int64_t rows, int64_t cols, int n, mgpu_dtype type) {
    const double special[] = {0, -0.0, 1, 1e-39, -3, 1.5, NAN, INFINITY, -INFINITY};
    Table p = random.uniform(rows, cols);
    for (double &value : p.values) {
        const int64_t kind = random.below(8);
        value = kind == 0   ? special[random.below(std::size(special))]
                : kind == 1 ? static_cast<double>(random.below(n)) / (n - 1)
                            : std::pow(std::fabs(value), kind == 2 ? 1 : 30);
    }
    return as_stored(p, type);
}

class PrCurve : public PropertyTest {
protected:
    // Adds to `before`, or overwrites it.
    PrCounts count(mgpu_pr_kind kind, mgpu_matrix predictions, mgpu_matrix labels, int n,
                   const PrCounts &before, bool accumulate = false) {
        const Buffer<int64_t> counts(device, before, Role::output);
        auto options = defaults(mgpu_pr_options_init);
        options.kind = kind;
        options.accumulate = accumulate;
        ok(mgpu_pr_count(device, predictions, labels, n, counts.data(), &options));
        return counts.read();
    }

    static int random_thresholds(Random &random) {
        return static_cast<int>(random.pick({2, 3, 11, 201, 201, 1000, MGPU_MAX_BUCKETS}));
    }

    static mgpu_dtype label_type(Random &random) { return random.coin() ? MGPU_U8 : MGPU_I32; }
};
MGPU_TEST_ON(backends, PrCurve);

TEST_P(PrCurve, MatchesTensorBoard) {
    for_each_case("ops/pr_curve", [&](const Fields &field) {
        const auto n = static_cast<int>(field("curve").cols);
        const PrCounts counts =
            count(MGPU_PR_PROBABILITIES, Input(device, field("predictions")),
                  Input(device, field("labels"), {MGPU_U8}), n, PrCounts(2 * n, -1));
        std::vector<float> curve(MGPU_PR_CURVE_ROWS * n);
        ok(mgpu_pr_curve(counts.data(), n, curve.data()));
        EXPECT_EQ(curve, field("curve").floats());
    });
}

TEST_P(PrCurve, OfProbabilitiesInAnyLayout) {
    trials(24, [&](Random &random) {
        const bool large = random.below(4) == 0, packed = random.coin();
        const int64_t rows = large ? 541 : awkward_size(random);
        const int64_t cols = large ? 67 : awkward_size(random);
        const int n = random_thresholds(random);
        const mgpu_dtype type = float_or_bf16(random), labels_type = label_type(random);
        const Table p = awkward_probabilities(random, rows, cols, n, type);
        const Table truths = random.integers(rows, cols, 2) * (labels_type == MGPU_U8 ? 128 : -256);
        const auto layout = [&](mgpu_dtype of) {
            return packed ? Layout{of} : random_strides(random, rows, cols, of);
        };
        const Input predictions(device, p, layout(type));
        const Input labels(device, truths, layout(labels_type));
        const bool accumulate = random.coin();
        const int64_t before = 0xFFFFFFFF;
        PrCounts expected(2 * n, accumulate ? before : 0);
        count_pr_plainly(p, truths, false, n, expected);
        EXPECT_EQ(count(MGPU_PR_PROBABILITIES, predictions, labels, n, PrCounts(2 * n, before),
                        accumulate),
                  expected);
    });
}

// Of the middles of the buckets, where the sigmoid's last bits do not matter, and of its exact
// values.
TEST_P(PrCurve, OfLogits) {
    const int n = 201;
    Table logits = {{0, -0.0, 30, 200, INFINITY, -30, -200, -INFINITY, NAN}};
    Table p = {{0.5, 0.5, 1, 1, 1, 0, 0, 0, NAN}};
    for (int bucket = 0; bucket < n - 1; bucket++) {
        const double middle = (bucket + 0.5) / (n - 1);
        logits.values.insert(logits.values.end(), 1 + bucket % 3, std::log(middle / (1 - middle)));
        p.values.insert(p.values.end(), 1 + bucket % 3, middle);
    }
    logits = reshaped(logits, 1);
    const Table truths = Random(2).integers(logits.rows, 1, 2);
    PrCounts expected(2 * n);
    count_pr_plainly(reshaped(p, 1), truths, false, n, expected);
    EXPECT_EQ(count(MGPU_PR_LOGITS, Input(device, logits), Input(device, truths, {MGPU_U8}), n,
                    PrCounts(2 * n, -1)),
              expected);
}

TEST_P(PrCurve, ForEachClass) {
    trials(24, [&](Random &random) {
        const int64_t classes = random.pick({1, 2, 3, 10, 10, 16, 31, 100, 600});
        const int64_t rows = random.below(4) == 0 ? 36000 / classes : awkward_size(random);
        const int n = std::min(random_thresholds(random), static_cast<int>(20000 / classes));
        const mgpu_dtype type = float_or_bf16(random), labels_type = label_type(random);
        const Table p = awkward_probabilities(random, rows, classes, n, type);
        const Table named = labels_type == MGPU_U8
                                ? random.integers(rows, 1, std::min<int64_t>(classes + 1, 256))
                                : random.integers(rows, 1, classes + 2) - Table{{1}};
        const Input predictions(device, p, random_strides(random, rows, classes, type));
        const Input labels(device, named, random_strides(random, rows, 1, labels_type));
        const Table truths = tabulate(rows, classes, [&](int64_t r, int64_t c) {
            return named(r, 0) == static_cast<double>(c);
        });
        const bool accumulate = random.coin();
        PrCounts expected(classes * 2 * n, accumulate ? 5 : 0);
        count_pr_plainly(p, truths, true, n, expected);
        EXPECT_EQ(count(MGPU_PR_CLASSES, predictions, labels, n, PrCounts(expected.size(), 5),
                        accumulate),
                  expected);
    });
}

TEST_P(PrCurve, RefusesBadArgumentsAndWritesNothing) {
    const Input p(device, Table(4, 3)), labels(device, Table(4, 1), {MGPU_I32});
    const Buffer<int64_t> counts(device, PrCounts(12, -1), Role::output);
    auto options = defaults(mgpu_pr_options_init);
    const auto start = [&](mgpu_matrix x, mgpu_matrix truths, int n) {
        return mgpu_pr_count(device, x, truths, n, counts.data(), &options);
    };
    EXPECT_TRUE(refused(start(p, labels, 2), "labels is [4, 1], but must have the shape [4, 3]"));
    EXPECT_TRUE(refused(start(p, p, 2), "labels is MGPU_F32"));
    EXPECT_TRUE(refused(start(labels, labels, 2), "predictions is MGPU_I32"));
    options.kind = MGPU_PR_CLASSES;
    EXPECT_TRUE(refused(start(p, labels, 1), "thresholds is 1"));
    EXPECT_TRUE(refused(start(p, labels, MGPU_MAX_BUCKETS + 1), "thresholds is 4097"));
    EXPECT_TRUE(refused(start(Input(device, Table(4, 0)), labels, 2), "has 0 columns"));
    options.kind = static_cast<mgpu_pr_kind>(3);
    EXPECT_TRUE(refused(start(p, labels, 2), "unknown kind"));
    EXPECT_EQ(counts.read(), PrCounts(12, -1));
    float curve[MGPU_PR_CURVE_ROWS];
    EXPECT_TRUE(refused(mgpu_pr_curve(counts.read().data(), 1, curve), "thresholds is 1"));
}

} // namespace
} // namespace mgpu_test
