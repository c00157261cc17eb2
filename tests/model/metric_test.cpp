// Streaming metrics.
#include <cmath>

#include "tests/support/assertions.h"
#include "tests/support/float64.h"
#include "tests/support/training.h"

namespace mgpu_test {
namespace {

class Metric : public Handle<mgpu_metric> {
public:
    Metric(const Device &device, mgpu_metric_kind kind) : Handle(mgpu_metric_destroy) {
        mgpu_metric *metric = nullptr;
        ok(mgpu_metric_create(device, kind, &metric));
        handle_.reset(metric);
    }

    double read() const {
        double value = -1;
        ok(mgpu_metric_read(*this, &value));
        return value;
    }
};

class Metrics : public BackendTest {};
MGPU_TEST_ON(backends, Metrics);

TEST_P(Metrics, WeighEveryRowAlikeOverUnevenBatches) {
    Random random(test_seed());
    for (int64_t cols : {1, 10, 33, 100, 300, 1031, 4099, 16411}) {
        const Metric mean(device, MGPU_METRIC_MEAN), accuracy(device, MGPU_METRIC_ACCURACY);
        const Metric entropy(device, MGPU_METRIC_CROSS_ENTROPY), mse(device, MGPU_METRIC_MSE);
        Table totals(1, 4);
        int64_t seen = 0;
        for (int64_t rows : {5, 0, cols <= 10 ? 2053 : 1}) {
            const Table z = random.uniform(rows, cols), wanted = random.uniform(rows, cols);
            const Table labels = random.integers(rows, 1, cols);
            const Input values(device, z, random_layout(random, cols)), goals(device, wanted);
            const Input classes(device, labels, random_strides(random, rows, 1, MGPU_I32));
            ok(mgpu_metric_update(mean, values, {}));
            ok(mgpu_metric_update(accuracy, values, classes));
            ok(mgpu_metric_update(entropy, values, classes));
            ok(mgpu_metric_update(mse, values, goals));

            const auto loss = float64::loss(MGPU_LOSS_CROSS_ENTROPY, z, labels);
            totals = totals + Table{{sum(z) / static_cast<double>(cols),
                                     static_cast<double>(loss.correct), sum(loss.row_losses),
                                     sum(float64::loss(MGPU_LOSS_MSE, z, wanted).row_losses)}};
            seen += rows;
            EXPECT_TRUE(close({{mean.read(), accuracy.read(), entropy.read(), mse.read()}},
                              totals * (1 / static_cast<double>(seen)), 1e-6))
                << cols << " columns";
        }
    }
}

TEST_P(Metrics, ResetOneByOne) {
    const Metric first(device, MGPU_METRIC_MEAN), second(device, MGPU_METRIC_MEAN);
    const Input two(device, {{2}}), six(device, {{6}});
    EXPECT_TRUE(std::isnan(first.read()));
    ok(mgpu_metric_update(first, two, {}));
    ok(mgpu_metric_update(second, two, {}));
    ok(mgpu_metric_reset(first));
    EXPECT_TRUE(std::isnan(first.read()));
    ok(mgpu_metric_update(first, six, {}));
    ok(mgpu_metric_update(second, six, {}));
    EXPECT_EQ(first.read(), 6);
    EXPECT_EQ(second.read(), 4);
}

// In a float, 2^24 + 1 is 2^24.
TEST_P(Metrics, KeepSmallValuesAfterALargeOne) {
    const Metric mean(device, MGPU_METRIC_MEAN);
    ok(mgpu_metric_update(mean, Input(device, {{1 << 24}}), {}));
    ok(mgpu_metric_update(mean, Input(device, {{1}}), {}));
    EXPECT_EQ(mean.read(), (1 << 23) + 0.5);
}

TEST_P(Metrics, CountNothingFromARefusedBatch) {
    const Metric accuracy(device, MGPU_METRIC_ACCURACY), mean(device, MGPU_METRIC_MEAN);
    const Input z(device, Table(2, 3)), one_label(device, {{0}}, {MGPU_U8});
    EXPECT_TRUE(refused(mgpu_metric_update(accuracy, z, {}), "targets"));
    EXPECT_TRUE(refused(mgpu_metric_update(accuracy, z, one_label), "targets"));
    EXPECT_TRUE(refused(mgpu_metric_update(accuracy, z, z), "labels"));
    EXPECT_TRUE(refused(mgpu_metric_update(mean, Input(device, Table(2, 0)), {}), "columns"));
    EXPECT_TRUE(refused(mgpu_metric_read(mean, nullptr), "value"));
    EXPECT_TRUE(std::isnan(accuracy.read()));
    EXPECT_TRUE(std::isnan(mean.read()));
}

} // namespace
} // namespace mgpu_test
