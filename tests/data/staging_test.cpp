// The operations on a caller's columns, and the ports that bring arrays to them.
#include <cmath>

#include "tests/model/host_array.h"
#include "tests/support/assertions.h"

extern "C" {
#include "host/data/staging_buffer.h"
}

namespace mgpu_test {
namespace {

Table rounded(const Table &x, mgpu_dtype type) {
    return tabulate(x.rows, x.cols, [&](int64_t r, int64_t c) {
        const double single = static_cast<float>(x(r, c));
        return type == MGPU_F64 ? x(r, c) : type == MGPU_BF16 ? to_bf16(single) : single;
    });
}

// A random map of columns, with row weights that hide every third row.
struct ColumnMap {
    ColumnMap(const Device &device, Random &random, int64_t rows, int64_t cols)
        : subtract(random.uniform(1, cols) * 0.3), multiply(random.uniform(1, cols) * 0.7),
          add(random.uniform(1, cols)),
          weights(tabulate(rows, 1, [](int64_t r, int64_t) { return r % 3 * 0.75; })),
          subtract_(device, subtract.values), multiply_(device, multiply.values),
          add_(device, add.values), weights_(device, weights.floats()) {
        how = {random.coin() ? 1 : 0.1f,
               random.coin() ? subtract_.data() : nullptr,
               random.coin() ? multiply_.data() : nullptr,
               random.coin() ? add_.data() : nullptr,
               random.coin() ? weights_.data() : nullptr,
               random.coin()};
    }

    bool hides(int64_t row) const { return how.row_weights && weights(row, 0) == 0; }

    Table of(Table x) const {
        x = x * how.scale;
        x = how.subtract ? x - subtract : x;
        x = how.multiply ? x * multiply : x;
        x = how.add ? x + add : x;
        return tabulate(x.rows, x.cols, [&](int64_t r, int64_t c) {
            return hides(r) ? 0 : x(r, c) * (how.row_weights && how.weigh ? weights(r, 0) : 1);
        });
    }

    const Table subtract, multiply, add, weights;
    mgpu_column_transform how;

private:
    const Buffer<double> subtract_, multiply_, add_;
    const Buffer<float> weights_;
};

class Columns : public BackendTest {
protected:
    const mgpu_backend &backend() { return *static_cast<mgpu_device *>(device)->backend; }

    Table values_of(mgpu_dtype type, int64_t rows, int64_t cols) {
        return type == MGPU_U8 || type == MGPU_I32
                   ? random.integers(rows, cols, 256)
                   : rounded(random.uniform(rows, cols) * (1.0 / 3), type);
    }

    void add_moments(const Buffer<mgpu_moments> &moments, mgpu_matrix x, int64_t first,
                     int64_t rows, mgpu_matrix weights) {
        const Memory parts(device, (rows + 63) / 64 * x.cols * sizeof(mgpu_moments));
        const mgpu_moments_args args = {
            {x, nullptr, {first, nullptr}, 1},        rows, {}, weights, moments.data(),
            static_cast<mgpu_moments *>(parts.data())};
        ok(backend().moments(device, &args));
        parts.read();
    }

    // A row each of weights, means and variances.
    static Table table_of(const std::vector<mgpu_moments> &m) {
        return tabulate(3, static_cast<int64_t>(m.size()), [&](int64_t r, int64_t c) {
            return r == 0 ? m[c].weight : r == 1 ? m[c].mean : m[c].squares / m[c].weight;
        });
    }

    Random random{test_seed()};
};
MGPU_TEST_ON(backends, Columns);

TEST_P(Columns, ConvertBetweenAnyTypesAndStrides) {
    for (const mgpu_dtype from : {MGPU_F32, MGPU_F64, MGPU_U8, MGPU_I32, MGPU_BF16}) {
        for (int trial = 0; trial < 9; trial++) {
            const mgpu_dtype to = std::vector{MGPU_F32, MGPU_F64, MGPU_BF16}[trial % 3];
            const int64_t cols = random.pick({1, 3, 8, 32, 37});
            const int64_t rows = random.pick({1, 33, 1100 / cols});
            SCOPED_TRACE(testing::Message() << from << " to " << to << ", " << rows << "x" << cols);
            const ColumnMap map(device, random, rows, cols);
            const bool indexed = random.coin();
            const std::vector<int64_t> index = random.indices(rows, rows);
            const Buffer<int64_t> on_device(device, index);
            Table x = values_of(from, rows, cols);
            if (from == MGPU_F64 && !indexed && map.hides(0))
                x(0, 0) = NAN;
            const Input source(device, x, random_strides(random, rows, cols, from));
            const Output y(device, rows, cols, random_strides(random, rows, cols, to));
            const mgpu_convert_args args = {source, indexed ? on_device.data() : nullptr, map.how,
                                            y};
            ok(backend().convert(device, &args));
            EXPECT_TRUE(
                same_bits(y.read(), rounded(map.of(indexed ? pick_rows(x, index) : x), to)));
        }
    }
}

// A GPU has a loop for each of these, in which a thread takes several rows.
TEST_P(Columns, ConvertBetweenACallersRealsAndPaddedFloats) {
    for (int trial = 0; trial < 24; trial++) {
        const int64_t cols = std::vector{4, 27, 40}[trial / 8], rows = random.pick({1, 700, 1029});
        const Layout theirs = {trial & 1 ? MGPU_F64 : MGPU_F32, 1, 3, 1, (trial & 2) != 0};
        const Layout ours = {MGPU_F32, 0, -cols & 3};
        const Layout from = trial & 4 ? ours : theirs, to = trial & 4 ? theirs : ours;
        SCOPED_TRACE(testing::Message() << "trial " << trial << ", " << rows << " rows");
        ColumnMap map(device, random, rows, cols);
        map.how.row_weights = nullptr;
        Table x = values_of(from.type, rows, cols);
        x(0, 0) = -0.0;
        const Input source(device, x, from);
        const Output y(device, rows, cols, to);
        const mgpu_convert_args args = {source, nullptr, map.how, y};
        ok(backend().convert(device, &args));
        EXPECT_TRUE(same_bits(y.read(), rounded(map.of(x), to.type)));
    }
}

TEST_P(Columns, ConvertKeepsWhatIsNotFinite) {
    const Table x = {{NAN, INFINITY, -INFINITY, 1e300, 1 + 0x1p-8, 1 + 0x3p-8}};
    const Input source(device, x, {MGPU_F64});
    const Output y(device, Table(1, 6), {MGPU_BF16});
    const mgpu_convert_args args = {
        source, nullptr, {1, nullptr, nullptr, nullptr, nullptr, false}, y};
    ok(backend().convert(device, &args));
    const Table got = y.read();
    EXPECT_TRUE(std::isnan(got(0, 0)));
    EXPECT_EQ(std::vector(got.values.begin() + 1, got.values.end()),
              (std::vector<double>{INFINITY, -INFINITY, INFINITY, 1, 1 + 0x1p-6}));
}

TEST_P(Columns, MomentsSurviveALargeOffsetAndIgnoreHiddenRows) {
    const int64_t rows = 333, cols = 5;
    Table weights = random.integers(rows, 1, 3), x = random.uniform(rows, cols);
    std::fill_n(weights.values.begin() + 64, 70, 0); // a whole part, and the start of the next
    const double total = sum(weights);
    const Table mean = product(transposed(weights), x) * (1 / total);
    const Table variance = product(transposed(weights), (x - mean) * (x - mean)) * (1 / total);
    x = tabulate(rows, cols, [&](int64_t r, int64_t c) {
        return weights(r, 0) == 0 ? NAN : c == 4 ? 0.1 : 1e9 + x(r, c);
    });
    const Buffer<mgpu_moments> moments(device, std::vector<mgpu_moments>(cols));
    add_moments(moments, Input(device, x, random_strides(random, rows, cols, MGPU_F64)), 0, rows,
                Input(device, weights));
    const Table got = table_of(moments.read());
    for (int64_t c = 0; c < 4; c++) {
        EXPECT_EQ(got(0, c), total);
        EXPECT_NEAR(got(1, c), 1e9 + mean(0, c), 1e-6);
        EXPECT_NEAR(got(2, c), variance(0, c), 1e-6);
    }
    EXPECT_EQ(got(1, 4), 0.1);
    EXPECT_EQ(got(2, 4), 0);
}

TEST_P(Columns, MomentsDependNeitherOnLayoutNorOnCallsOfWholeParts) {
    const Table x = values_of(MGPU_F64, 200, 70);
    const Buffer<mgpu_moments> whole(device, std::vector<mgpu_moments>(70)),
        cut(device, std::vector<mgpu_moments>(70));
    add_moments(whole, Input(device, x, {MGPU_F64}), 0, 200, {});
    const Input by_features(device, x, {MGPU_F64, 0, 3, 1, true});
    add_moments(cut, by_features, 0, 64, {});
    add_moments(cut, by_features, 64, 136, {});
    EXPECT_TRUE(same_bits(table_of(cut.read()), table_of(whole.read())));
}

struct OwnedStaging : mgpu_staging_buffer {
    OwnedStaging(const Device &on, int64_t rows, int64_t columns) : mgpu_staging_buffer{} {
        mgpu_staging_init(this, on, "the test's rows", rows, columns);
    }
    OwnedStaging(const OwnedStaging &) = delete;
    ~OwnedStaging() { mgpu_staging_release(this); }
};

// The last shape is three pieces of host memory, so each way uses a slot again.
TEST_P(Columns, StagingTakesHostArraysInAndOut) {
    for (const auto &[rows, cols] : {std::pair(7, 1), {5, 3}, {40, 9}, {1, 6}, {127, 8193}}) {
        OwnedStaging staging(device, rows, cols);
        for (int trial = 0; trial < (cols > 100 ? 1 : 4); trial++) {
            SCOPED_TRACE(testing::Message() << rows << " x " << cols << ", trial " << trial);
            const mgpu_dtype type = trial < 2 ? MGPU_F64 : MGPU_F32;
            const ColumnMap map(device, random, rows, cols);
            const Table x = values_of(type, rows, cols), inside = rounded(map.of(x), MGPU_F32);
            const Output middle(device, rows, cols);
            ok(mgpu_staging_copy_in(&staging, HostArray(x, type, trial % 2), map.how, middle));
            const HostArray y(Table(rows, cols, NAN), type, trial % 2);
            ok(mgpu_staging_out(&staging, middle, map.how, y));
            EXPECT_TRUE(same_bits(middle.read(), inside));
            EXPECT_TRUE(same_bits(y.read(), rounded(map.of(inside), type)));
        }
    }
}

TEST_P(Columns, StagingPassesWhatKernelsCanReadAndKeepsLabelsAsTheyAre) {
    OwnedStaging staging(device, 5, 1);
    const Table labels = random.integers(5, 1, 200);
    const Input floats(device, labels);
    const mgpu_column_transform halve = {0.5, nullptr, nullptr, nullptr, nullptr, false};
    mgpu_rows rows;
    ok(mgpu_staging_in(&staging, floats, halve, &rows));
    EXPECT_EQ(rows.source.data, floats.matrix.data);
    EXPECT_EQ(rows.scale, 0.5);
    EXPECT_EQ(staging.floats, nullptr);
    for (const mgpu_dtype type : {MGPU_U8, MGPU_I32}) {
        const HostArray host(labels, type, false);
        ok(mgpu_staging_keep_in(&staging, host, &rows));
        EXPECT_EQ(rows.source.type, type);
        const Output y(device, 5, 1);
        ok(mgpu_rows_convert(device, rows, halve, y));
        EXPECT_TRUE(same_bits(y.read(), labels * 0.5));
    }
}

} // namespace
} // namespace mgpu_test
