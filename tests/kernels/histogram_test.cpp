// Histograms and counts of zeros, against TensorFlow's results and float64 loops.
#include <algorithm>
#include <cfenv>
#include <cfloat>

#include "mgpu/statistics.h"
#include "tests/kernels/cases.h"
#include "tests/kernels/sparse.h"
#include "tests/support/reference.h"

namespace mgpu_test {
namespace {

struct Counted {
    std::vector<int64_t> counts;
    mgpu_histogram_sums sums = {0, 0, 0, DBL_MAX, -DBL_MAX, 0, 0};
};

Counted count_in_float64(const Table &x, const std::vector<double> &limits, Counted c = {}) {
    c.counts.resize(limits.size());
    for (double value : x.values) {
        if (!std::isfinite(value)) {
            c.sums.non_finite++;
            continue;
        }
        value = std::fabs(value) < FLT_MIN ? 0 : value;
        c.counts[std::upper_bound(limits.begin(), limits.end() - 1, value) - limits.begin()]++;
        c.sums.count++;
        c.sums.zeros += value == 0;
        c.sums.min = std::min(c.sums.min, value);
        c.sums.max = std::max(c.sums.max, value);
        c.sums.sum += value;
        c.sums.sum_squares += value * value;
    }
    return c;
}

void expect_same(const Counted &actual, const Counted &expected) {
    const auto exact_part = [](const mgpu_histogram_sums &s) {
        return Table{{static_cast<double>(s.count), static_cast<double>(s.zeros),
                      static_cast<double>(s.non_finite), s.min, s.max}};
    };
    const auto as_table = [](const std::vector<int64_t> &counts) {
        Table table(1, static_cast<int64_t>(counts.size()));
        table.values.assign(counts.begin(), counts.end());
        return table;
    };
    EXPECT_TRUE(close(as_table(actual.counts), as_table(expected.counts), 0, 0));
    EXPECT_TRUE(same_bits(exact_part(actual.sums), exact_part(expected.sums)));
    // At least the sum of the magnitudes, on which the rounding of the sum depends.
    const mgpu_histogram_sums &s = expected.sums;
    const double magnitudes = std::sqrt(s.sum_squares * static_cast<double>(s.count));
    EXPECT_NEAR(actual.sums.sum, s.sum, 1e-12 * magnitudes);
    EXPECT_NEAR(actual.sums.sum_squares, s.sum_squares, 1e-12 * s.sum_squares);
}

// Results on a device, which start as rubbish.
class DeviceHistogram {
public:
    explicit DeviceHistogram(const Device &device,
                             mgpu_histogram_options given = defaults(mgpu_histogram_options_init))
        : options(given), device_(device), scratch_(device, scratch_size(device)),
          counts_(device, std::vector<int64_t>(buckets(), -7), Role::output),
          sums_(device, {{-1, -1, -1, NAN, NAN, NAN, NAN}}, Role::output) {
        options.scratch = scratch_.data();
        options.scratch_bytes = scratch_.size();
    }

    mgpu_status start(mgpu_matrix x) const {
        return mgpu_histogram(device_, x, counts_.data(), sums_.data(), &options);
    }
    Counted read() const {
        scratch_.read();
        return {counts_.read(), sums_.read()[0]};
    }
    Counted of(mgpu_matrix x) const {
        ok(start(x));
        return read();
    }
    std::vector<double> limits() const {
        std::vector<double> all(buckets());
        ok(mgpu_histogram_limits(&options, all.data()));
        return all;
    }

    mgpu_histogram_options options;

private:
    int buckets() const { return options.buckets ? options.buckets : MGPU_DEFAULT_BUCKETS; }
    static int64_t scratch_size(const Device &device) {
        int64_t bytes = -1;
        ok(mgpu_histogram_scratch_size(device, &bytes));
        return bytes;
    }

    const Device &device_;
    Memory scratch_;
    Buffer<int64_t> counts_;
    Buffer<mgpu_histogram_sums> sums_;
};

mgpu_zero_counts zeros_of(const Device &device, mgpu_matrix x, bool accumulate = false) {
    const Buffer<mgpu_zero_counts> counts(device, {{100, 1000}}, Role::output);
    ok(mgpu_count_zeros(device, x, counts.data(), accumulate));
    return counts.read()[0];
}

Table as_row(const std::vector<double> &values) {
    Table row(1, static_cast<int64_t>(values.size()));
    row.values = values;
    return row;
}

// Each limit's nearest float, and the floats on either side of that.
Table around_limits(const std::vector<double> &limits) {
    std::vector<double> values;
    for (double limit : limits) {
        const auto nearest = static_cast<float>(std::clamp<double>(limit, -FLT_MAX, FLT_MAX));
        values.insert(values.end(), {std::nextafter(nearest, -INFINITY), nearest,
                                     std::nextafter(nearest, INFINITY)});
    }
    return as_row(values);
}

// Plain, post-ReLU, constant, of every magnitude, or strewn with special values.
Table awkward_values(Random &random, int64_t rows, int64_t cols) {
    const double special[] = {0, -0.0, 1e-39, -1e-39, FLT_MIN, -3e38, NAN, INFINITY, -INFINITY};
    const int64_t kind = random.below(5);
    Table x = random.uniform(rows, cols, 2);
    for (double &value : x.values) {
        if (kind == 1)
            value = std::max(value, 0.0);
        else if (kind == 2)
            value = -0.375;
        else if (kind == 3)
            value = std::ldexp(value, static_cast<int>(random.below(240)) - 120);
        else if (kind == 4 && random.coin())
            value = special[random.below(std::size(special))];
    }
    return x;
}

// One in four is large enough for several blocks, and for several parts on a CPU.
std::pair<int64_t, int64_t> awkward_shape(Random &random) {
    if (random.below(4) > 0)
        return {awkward_size(random), awkward_size(random)};
    const int64_t cols = random.pick({1, 10, 64, 781, 35003});
    return {35003 / cols, cols};
}

class Histogram : public PropertyTest {
protected:
    // With any type and layout, with and without scratch, and perhaps in two calls.
    void check_random_values(Random &random, DeviceHistogram &histogram,
                             const std::vector<double> &limits) {
        if (random.below(4) == 0)
            histogram.options.scratch = nullptr;
        Counted expected;
        for (int64_t calls = random.pick({1, 1, 2}); calls > 0; calls--) {
            const auto [rows, cols] = awkward_shape(random);
            const mgpu_dtype type = float_or_bf16(random);
            const Input x(device, as_stored(awkward_values(random, rows, cols), type),
                          random_strides(random, rows, cols, type));
            expected = count_in_float64(x.read(), limits, expected);
            expect_same(histogram.of(x), expected);
            histogram.options.accumulate = true;
        }
    }

    void check_values(const DeviceHistogram &histogram, const Table &x,
                      const std::vector<double> &limits) {
        expect_same(histogram.of(Input(device, x)), count_in_float64(x, limits));
    }
};
MGPU_TEST_ON(backends, Histogram);

TEST(HistogramLimits, AreTensorFlowsInAnyRoundingMode) {
    std::vector<double> limits(MGPU_DEFAULT_BUCKETS);
    for (int mode : {FE_UPWARD, FE_TONEAREST}) {
        std::fesetround(mode);
        const mgpu_status status = mgpu_histogram_limits(nullptr, limits.data());
        EXPECT_EQ(std::fegetround(), mode);
        std::fesetround(FE_TONEAREST);
        ok(status);
        EXPECT_EQ(limits, Reference("ops/histogram_limits").tensors.at("limits").values);
    }
}

TEST(HistogramLimits, OfEvenBuckets) {
    auto options = defaults(mgpu_histogram_options_init);
    options.buckets = 5;
    std::vector<double> limits(5);
    ok(mgpu_histogram_limits(&options, limits.data()));
    EXPECT_EQ(limits, (std::vector<double>{0.2, 0.4, 0.6, 0.8, 1}));
}

TEST_P(Histogram, MatchesTensorFlow) {
    const DeviceHistogram histogram(device);
    const std::vector<double> limits = histogram.limits();
    for_each_case("ops/histogram", [&](const Fields &field) {
        if (as_stored(field("x"), MGPU_F32).values != field("x").values)
            return; // the one case of doubles
        const auto [counts, s] = histogram.of(Input(device, field("x")));
        std::vector<double> kept_limits, kept_counts;
        for (size_t i = 0; i < counts.size(); i++)
            if (counts[i] > 0 || i + 1 == counts.size() || counts[i + 1] > 0) {
                kept_limits.push_back(limits[i]);
                kept_counts.push_back(static_cast<double>(counts[i]));
            }
        EXPECT_EQ(kept_limits, field("bucket_limit").values);
        EXPECT_EQ(kept_counts, field("bucket").values);
        EXPECT_EQ(s.count, field("num")(0, 0));
        EXPECT_EQ(s.min, field("min")(0, 0));
        EXPECT_EQ(s.max, field("max")(0, 0));
        // Where +-FLT_MAX cancel, TensorFlow's own sum is off by a rounding at that size.
        EXPECT_TRUE(
            close({{s.sum}}, field("sum"), DBL_EPSILON * largest_magnitude(field("x")), 1e-12));
        EXPECT_TRUE(close({{s.sum_squares}}, field("sum_squares"), 0, 1e-12));
    });
}

TEST_P(Histogram, SplitsTheFloatsAtEveryLimit) {
    const DeviceHistogram histogram(device);
    check_values(histogram, around_limits(histogram.limits()), histogram.limits());
}

TEST_P(Histogram, PlacesEveryBf16) {
    std::vector<uint16_t> all(1 << 16);
    Table values(1, 1 << 16);
    for (uint32_t i = 0; i < all.size(); i++) {
        const uint32_t bits = i << 16;
        float value = 0;
        std::memcpy(&value, &bits, sizeof value);
        all[i] = i;
        values(0, i) = value;
    }
    const Buffer<uint16_t> x(device, all);
    const DeviceHistogram histogram(device);
    expect_same(histogram.of(mgpu_matrix_packed(x.data(), MGPU_BF16, 1, values.cols)),
                count_in_float64(values, histogram.limits()));
}

TEST_P(Histogram, ReportsWhatIsNotFinite) {
    const auto [counts, s] =
        DeviceHistogram(device).of(Input(device, {{1, 2, NAN, INFINITY, -INFINITY}}));
    EXPECT_EQ(s.count, 2);
    EXPECT_EQ(s.non_finite, 3);
    EXPECT_EQ(std::count(counts.begin(), counts.end(), 0), MGPU_DEFAULT_BUCKETS - 2);
    EXPECT_TRUE(same_bits({{s.min, s.max, s.sum, s.sum_squares}}, {{1, 2, 3, 5}}));
}

TEST_P(Histogram, OfEmptyAndConstantArrays) {
    const DeviceHistogram histogram(device);
    for (const Table &x :
         {Table(0, 0), Table(5, 0), Table(1, 20001, 0.75), Table(3, 7, -0.0), Table(3, 7, NAN)})
        check_values(histogram, x, histogram.limits());
    const mgpu_matrix nothing = mgpu_matrix_packed(nullptr, MGPU_F32, 0, int64_t{1} << 56);
    EXPECT_EQ(histogram.of(nothing).sums.count, 0);
    EXPECT_EQ(histogram.of(mgpu_matrix_transposed(nothing)).sums.count, 0);
}

TEST_P(Histogram, OfARowThatIsRepeatedByAStrideOfZero) {
    const DeviceHistogram histogram(device);
    const Table row = {{1, 0, -2}};
    const Input x(device, row);
    const mgpu_matrix repeated = mgpu_matrix_strided(x.floats(), MGPU_F32, 5, 3, 0);
    const Counted expected = count_in_float64(Table(5, 3) + row, histogram.limits());
    expect_same(histogram.of(repeated), expected);
    expect_same(histogram.of(mgpu_matrix_transposed(repeated)), expected);
}

TEST_P(Histogram, WithTensorFlowsBuckets) {
    trials(32, [&](Random &random) {
        DeviceHistogram histogram(device);
        check_random_values(random, histogram, histogram.limits());
    });
}

TEST_P(Histogram, WithEvenBuckets) {
    // The last three have buckets that are narrower than a float's step, or wider than its range.
    const double ranges[][2] = {{0, 1},        {-2, 2},         {-0.3, 0.7},        {-1, 0},
                                {1, 1 + 1e-6}, {-1e-40, 1e-40}, {-FLT_MAX, FLT_MAX}};
    int trial = 0;
    trials(14, [&](Random &random) {
        auto options = defaults(mgpu_histogram_options_init);
        options.buckets =
            static_cast<int>(random.pick({1, 2, 10, 30, 256, 1000, MGPU_MAX_BUCKETS}));
        options.low = ranges[trial % std::size(ranges)][0];
        options.high = ranges[trial++ % std::size(ranges)][1];
        DeviceHistogram histogram(device, options);
        check_values(histogram, around_limits(histogram.limits()), histogram.limits());
        check_random_values(random, histogram, histogram.limits());
    });
}

TEST_P(Histogram, WithTheCallersLimits) {
    trials(12, [&](Random &random) {
        const int64_t count = random.pick({1, 2, 3, 32, 33, 1000, MGPU_MAX_BUCKETS});
        const double special[] = {0, -0.0, 5e-324, -1e-40, 0.5, 1e300, -1e300, INFINITY, -INFINITY};
        std::vector<double> limits = (random.uniform(1, count) * 2.1).values;
        for (int64_t i = 0; i < std::min<int64_t>(count / 2, 8); i++)
            limits[i] = special[random.below(std::size(special))];
        std::sort(limits.begin(), limits.end());
        const Buffer<double> on_device(device, limits);
        auto options = defaults(mgpu_histogram_options_init);
        options.buckets = static_cast<int>(count);
        options.limits = on_device.data();
        DeviceHistogram histogram(device, options);
        check_values(histogram, around_limits(limits), limits);
        check_random_values(random, histogram, limits);
    });
}

TEST_P(Histogram, StaysWithinItsCountsWhenTheLimitsAreOutOfOrder) {
    const Buffer<double> limits(device, {0.5, NAN, -INFINITY, 0.25, -1});
    auto options = defaults(mgpu_histogram_options_init);
    options.buckets = 5;
    options.limits = limits.data();
    const auto counts =
        DeviceHistogram(device, options).of(Input(device, Random(1).uniform(9, 9))).counts;
    EXPECT_EQ(counts[0] + counts[1] + counts[2] + counts[3] + counts[4], 81);
}

TEST_P(Histogram, GivesTheSameBitsAgainAndOnAnyNumberOfThreads) {
    const Table values = Random(3).uniform(1, device.is_gpu() ? 30011 : 300011);
    const Table x = values * values * values * values * values;
    const auto count_on = [&](const Device &d) { return DeviceHistogram(d).of(Input(d, x)); };
    const Counted expected = count_on(Device(GetParam(), 1));
    for (int threads : {2, 3, 8}) {
        const auto [counts, s] = count_on(Device(GetParam(), threads));
        EXPECT_EQ(counts, expected.counts);
        EXPECT_EQ(s.sum, expected.sums.sum);
        EXPECT_EQ(s.sum_squares, expected.sums.sum_squares);
    }
}

TEST_P(Histogram, RefusesBadArgumentsAndWritesNothing) {
    const Input x(device, Table(2, 3)), bytes(device, Table(2, 3), {MGPU_U8});
    DeviceHistogram histogram(device);
    mgpu_histogram_options &o = histogram.options;
    EXPECT_TRUE(refused(histogram.start(bytes), "x is MGPU_U8"));
    EXPECT_TRUE(refused(mgpu_histogram(device, x, nullptr, nullptr, &o), "counts is NULL"));
    EXPECT_TRUE(refused(mgpu_count_zeros(device, x, nullptr, false), "counts is NULL"));
    if (device.is_gpu()) {
        o.scratch_bytes--;
        EXPECT_TRUE(refused(histogram.start(x), "scratch_bytes"));
    }
    o.buckets = MGPU_MAX_BUCKETS + 1;
    EXPECT_TRUE(refused(histogram.start(x), "buckets is 4097"));
    o.buckets = 3;
    for (double high : {0.0, -1.0, 1e39, double{NAN}}) {
        o.high = high;
        EXPECT_TRUE(refused(histogram.start(x), "low is 0 and high is"));
    }
    double limits[3] = {};
    o.limits = limits;
    EXPECT_TRUE(refused(mgpu_histogram_limits(&o, limits), "their own limits"));
    o.buckets = 0;
    EXPECT_TRUE(refused(histogram.start(x), "buckets is 0"));
    EXPECT_EQ(histogram.read().counts, std::vector<int64_t>(MGPU_DEFAULT_BUCKETS, -7));
}

class Zeros : public PropertyTest {};
MGPU_TEST_ON(backends, Zeros);

TEST_P(Zeros, MatchTensorFlow) {
    for_each_case("ops/zero_fraction", [&](const Fields &field) {
        const auto [zeros, values] = zeros_of(device, Input(device, field("x")));
        const float fraction = static_cast<float>(zeros) / static_cast<float>(values);
        EXPECT_TRUE(close({{fraction}}, field("fraction"), 0, 0));
    });
}

TEST_P(Zeros, OfAnyShapeAndLayout) {
    trials(32, [&](Random &random) {
        const auto [rows, cols] = awkward_shape(random);
        const mgpu_dtype type = float_or_bf16(random);
        const Input x(device, as_stored(awkward_values(random, rows, cols), type),
                      random_strides(random, rows, cols, type));
        const bool accumulate = random.coin();
        const auto [zeros, values] = zeros_of(device, x, accumulate);
        EXPECT_EQ(zeros, count_in_float64(x.read(), {0}).sums.zeros + (accumulate ? 100 : 0));
        EXPECT_EQ(values, rows * cols + (accumulate ? 1000 : 0));
    });
}

// A float cannot hold this count. The array is one row of zeros, over and over.
TEST_P(Zeros, AreCountedExactlyPastTheIntegersOfAFloat) {
    const int64_t count = (1 << 24) + 3, cols = 10831;
    static_assert(count % cols == 0);
    const Input row(device, Table(1, cols), {MGPU_BF16});
    const mgpu_matrix x = mgpu_matrix_strided(row.matrix.data, MGPU_BF16, count / cols, cols, 0);
    EXPECT_EQ(zeros_of(device, x).zeros, count);
    const auto [counts, sums] = DeviceHistogram(device).of(x);
    EXPECT_EQ(sums.zeros, count);
    EXPECT_EQ(counts[776], count);
}

} // namespace

// ---- More values than 32 bits can count

namespace {

class HugeCounts : public HugeTest {};
MGPU_TEST_ON(huge_backends, HugeCounts);

TEST_P(HugeCounts, ArraysAreCountedExactly) {
    values[0] = -1;
    values[int64_t{1} << 31] = NAN;
    values[count - 1] = 1;
    const mgpu_matrix x = mgpu_matrix_packed(values, MGPU_F32, 1, count);
    const mgpu_zero_counts zero_counts = zeros_of(device, x);
    EXPECT_EQ(zero_counts.zeros, count - 3);
    EXPECT_EQ(zero_counts.values, count);

    const DeviceHistogram histogram(device);
    Counted expected = count_in_float64({{-1, NAN, 1}}, histogram.limits());
    expected.counts[776] = expected.sums.zeros = count - 3;
    expected.sums.count = count - 1;
    expect_same(histogram.of(x), expected);

    // The labels are the first bytes of the same memory, so the last half of -1 is two true ones.
    const mgpu_matrix labels = mgpu_matrix_packed(values, MGPU_U8, 1, count);
    std::vector<int64_t> counts(4);
    ok(mgpu_pr_count(device, x, labels, 2, counts.data(), nullptr));
    EXPECT_EQ(counts, (std::vector<int64_t>{count - 4, 1, 2, 0}));
}

TEST_P(HugeCounts, NumbersOfRowsAreCountedExactly) {
    const int64_t cols = 1416, rows = count / cols;
    static_assert(count % cols == 0);
    const Input row(device, Table(1, cols, 1));
    const mgpu_matrix x = mgpu_matrix_strided(row.floats(), MGPU_F32, rows, cols, 0);
    const mgpu_histogram_sums sums = DeviceHistogram(device).of(x).sums;
    EXPECT_EQ(sums.count, count);
    EXPECT_EQ(sums.sum, count);

    reinterpret_cast<uint8_t *>(values)[rows - 1] = 1;
    auto options = defaults(mgpu_pr_options_init);
    options.kind = MGPU_PR_CLASSES;
    std::vector<int64_t> counts(4 * cols);
    ok(mgpu_pr_count(device, x, mgpu_matrix_packed(values, MGPU_U8, rows, 1), 2, counts.data(),
                     &options));
    counts.resize(12);
    EXPECT_EQ(counts, (std::vector<int64_t>{0, 1, 0, rows - 1, 0, rows - 1, 0, 1, 0, rows, 0, 0}));
}

} // namespace
} // namespace mgpu_test
