// Each kind of summary, and the rules for tags and steps.
#include <cmath>

#include "tests/summary/log.h"
#include "tests/support/float64.h"
#include "tests/support/reference.h"

namespace mgpu_test {
namespace {

using Tags = std::set<std::string>;

class EventLog : public LogTest {};
MGPU_TEST_ON(backends, EventLog);

Table apply(const Table &x, const std::function<double(double)> &f) {
    return tabulate(x.rows, x.cols, [&](int64_t r, int64_t c) { return f(x(r, c)); });
}

std::vector<double> buckets_of(const Mgpu__Tf__Histogram &h) {
    std::vector<double> all(h.limit, h.limit + h.n_limit);
    all.insert(all.end(), h.bucket, h.bucket + h.n_bucket);
    return all;
}

TEST_P(EventLog, HasTheHistogramsAndImagesOfTensorFlowsLog) {
    const Reference inputs("events/inputs");
    const Log theirs(data_path("events"));
    for (const int64_t step : {0, 13, 300}) {
        const Table x = transposed(inputs.tensors.at("step" + std::to_string(step)));
        const Table relu = apply(x, [](double v) { return std::max(v, 0.0); });
        ok(mgpu_events_layer(events, "layer", step, Input(device, relu)));
        ok(mgpu_events_images(events, "input", step, Input(device, x), {5, 7, 1}));

        const Log ours = events.read();
        const auto &a = *ours.at("layer/activation", step).histogram;
        const auto &b = *theirs.at("layer/activation", step).histogram;
        EXPECT_EQ(buckets_of(a), buckets_of(b));
        EXPECT_TRUE(close({{a.min, a.max, a.count, a.sum, a.sum_squares}},
                          {{b.min, b.max, b.count, b.sum, b.sum_squares}}, 0, 1e-12));
        EXPECT_EQ(ours.at("layer/fraction_of_zero_values", step).scalar,
                  static_cast<float>(b.bucket[1] / b.count));
        EXPECT_TRUE(
            same_bits(ours.pixels("input/image", step), theirs.pixels("input/image", step)));
    }
}

TEST_P(EventLog, CountsAndReportsWhatIsNotFinite) {
    const Input x(device, {{1, 2, NAN, INFINITY, -INFINITY}});
    ok(mgpu_events_histogram(events, "x", 7, x));
    ok(mgpu_events_layer(events, "y", 8, x));
    const Log log = events.read();
    const auto &h = *log.at("x", 7).histogram;
    EXPECT_EQ(std::vector({h.count, h.min, h.max, h.sum}), std::vector({2.0, 1.0, 2.0, 3.0}));
    EXPECT_EQ(log.scalars("x/non_finite_values"), (Series{{7, 3}}));
    EXPECT_EQ(log.scalars("y/non_finite_values"), (Series{{8, 3}}));
    EXPECT_EQ(device.warnings, 1);
    EXPECT_NE(device.log.find("x has 3 non-finite values at step 7"), std::string::npos);
}

TEST_P(EventLog, TilesAMontageRowByRowAndScalesItAsAWhole) {
    const Table images = {{0, 1}, {2, 3}, {4, 5}, {6, 7}, {8, 9}, {10, 255}, {99, 99}};
    for (const mgpu_dtype type : {MGPU_U8, MGPU_F32, MGPU_BF16}) {
        const Input input(device, type == MGPU_U8 ? images : images * 0.5, {type});
        ok(mgpu_events_montage(events, "m", type, input, {2, 1, 1}, 2, 3));
        EXPECT_TRUE(same_bits(events.read().pixels("m/image", type),
                              {{0, 2, 4}, {1, 3, 5}, {6, 8, 10}, {7, 9, 255}}));
        EXPECT_TRUE(
            refused(mgpu_events_montage(events, "m", 9, input, {2, 1, 1}, 2, 4), "7 images"));
    }
}

TEST_P(EventLog, NumbersSeveralImagesAndKeepsTheirChannels) {
    for (const int channels : {3, 4}) {
        const Table images = Random(1).integers(2, 2 * channels, 256);
        ok(mgpu_events_images(events, "i", channels, Input(device, images, {MGPU_U8}),
                              {1, 2, channels}));
        const Log log = events.read();
        EXPECT_EQ(log.tags(), (Tags{"i/image/0", "i/image/1"}));
        EXPECT_TRUE(same_bits(log.pixels("i/image/1", channels), slice_rows(images, 1, 1)));
    }
}

TEST_P(EventLog, GivesEachClassACurve) {
    const Input probabilities(device, {{0.9, 0.1}, {0.6, 0.4}, {0.2, 0.8}});
    const Input labels(device, {{0}, {1}, {1}}, {MGPU_U8});
    ok(mgpu_events_pr_curves(events, "p", 1, probabilities, labels, MGPU_PR_CLASSES, 3));
    const Log log = events.read();
    EXPECT_TRUE(close(log.curve("p/class_0/pr_curves", 1),
                      {{1, 1, 0}, {2, 1, 0}, {0, 1, 2}, {0, 0, 1}, {1 / 3.0, 0.5, 0}, {1, 1, 0}}));
    EXPECT_TRUE(close(log.curve("p/class_1/pr_curves", 1),
                      {{2, 1, 0}, {1, 0, 0}, {0, 1, 1}, {0, 1, 2}, {2 / 3.0, 1, 0}, {1, 0.5, 0}}));
}

TEST_P(EventLog, CleansTagsAndNestsScopes) {
    ok(mgpu_events_scalar(events, "/dense/Relu:0", 0, 0));
    ok(mgpu_events_push_scope(events, "outer/"));
    ok(mgpu_events_push_scope(events, "in ner"));
    ok(mgpu_events_scalar(events, "perte é\xff", 0, 0));
    ok(mgpu_events_pop_scope(events));
    ok(mgpu_events_scalar(events, "x", 0, 0));
    ok(mgpu_events_pop_scope(events));
    EXPECT_TRUE(refused(mgpu_events_pop_scope(events), "no scope is open"));
    EXPECT_EQ(events.read().tags(), (Tags{"dense/Relu_0", "outer/in_ner/perte_é_", "outer/x"}));
}

TEST_P(EventLog, MergesScalarsByWeight) {
    ok(mgpu_events_add_to_mean(events, "loss", 1, 64));
    ok(mgpu_events_add_to_mean(events, "plain", 1, 1));
    ok(mgpu_events_add_to_mean(events, "loss", 6, 16));
    ok(mgpu_events_add_to_mean(events, "loss", NAN, 0));
    ok(mgpu_events_add_to_mean(events, "plain", 6, 1));
    EXPECT_TRUE(refused(mgpu_events_add_to_mean(events, "loss", 1, -1), "not negative"));
    ok(mgpu_events_write_means(events, 3));
    ok(mgpu_events_add_to_mean(events, "loss", 9, 2));
    ok(mgpu_events_write_means(events, 4));
    const Log log = events.read();
    EXPECT_EQ(log.scalars("loss"), (Series{{3, 2}, {4, 9}}));
    EXPECT_EQ(log.scalars("plain"), (Series{{3, 3.5}}));
}

TEST_P(EventLog, WritesACollectionUnderItsMembersFirstTwoParts) {
    const Buffer<float> on_device(device, {1.5, -2});
    float on_host = 7;
    ok(mgpu_events_add_to_collection(events, "losses", "model/l2/sum:0", on_device.data()));
    ok(mgpu_events_add_to_collection(events, "losses", "model/l2/max:0", on_device.data() + 1));
    ok(mgpu_events_add_to_collection(events, "losses", "alone", &on_host));
    ok(mgpu_events_add_to_collection(events, "other", "left/out", &on_host));
    ok(mgpu_events_write_collection(events, "losses", 1));
    on_device.write({3, 4});
    ok(mgpu_events_write_collection(events, "losses", 2));
    const Log log = events.read();
    EXPECT_EQ(log.tags(), (Tags{"alone", "model/l2", "model/l2_1"}));
    EXPECT_EQ(log.scalars("model/l2"), (Series{{1, 1.5}, {2, 3}}));
    EXPECT_EQ(log.scalars("model/l2_1"), (Series{{1, -2}, {2, 4}}));
    EXPECT_EQ(log.scalars("alone"), (Series{{1, 7}, {2, 7}}));
    EXPECT_TRUE(
        fails(mgpu_events_write_collection(events, "loses", 3), MGPU_ERROR_NOT_FOUND, "loses"));
}

TEST_P(EventLog, LeavesOutTheStepsBeforeItsStart) {
    ok(mgpu_events_start(events, 101));
    for (const int64_t step : {100, 101}) {
        ok(mgpu_events_histogram(events, "h", step, Input(device, {{1}})));
        ok(mgpu_events_scalar(events, "s", step, 1));
        ok(mgpu_events_text(events, "t", step, "words"));
    }
    const Log log = events.read();
    EXPECT_EQ(log.of_kind(MGPU__TF__EVENT__WHAT_SESSION_LOG).at(0)->step, 101);
    for (const char *tag : {"h", "s", "t"})
        EXPECT_EQ(log.steps(tag), std::vector<int64_t>{101});
}

TEST_P(EventLog, CommitsWhenItsMemoryIsFullAndRefusesWhatCannotFit) {
    const Events small(device, folder / "small", 30000);
    for (int i = 0; i < 5; i++)
        ok(mgpu_events_histogram(small, std::to_string(i).c_str(), 0, Input(device, {{1.0 * i}})));
    const Input image(device, Table(1, 40000), {MGPU_U8});
    EXPECT_TRUE(fails(mgpu_events_images(small, "big", 0, image, {200, 200, 1}), MGPU_ERROR_MEMORY,
                      "device_bytes"));
    const Log log = small.read();
    for (int i = 0; i < 5; i++)
        EXPECT_EQ(log.at(std::to_string(i), 0).histogram->sum, i);
}

TEST_P(EventLog, WritesNothingForBadArguments) {
    const Input x(device, Table(2, 6)), bytes(device, Table(2, 6), {MGPU_U8});
    const mgpu_hparam infinite = {"lr", MGPU_HPARAM_NUMBER, INFINITY, nullptr};
    EXPECT_TRUE(refused(mgpu_events_scalar(nullptr, "a", 0, 0), "NULL"));
    EXPECT_TRUE(refused(mgpu_events_scalar(events, nullptr, 0, 0), "NULL"));
    EXPECT_TRUE(refused(mgpu_events_scalar(events, "//", 0, 0), "empty"));
    EXPECT_TRUE(
        refused(mgpu_events_scalar(events, std::string(960, 'a').c_str(), 0, 0), "too long"));
    EXPECT_TRUE(refused(mgpu_events_scalar(events, "a", -1, 0), "negative"));
    EXPECT_TRUE(refused(mgpu_events_histogram(events, "a", 0, bytes), "MGPU_U8"));
    EXPECT_TRUE(refused(mgpu_events_images(events, "a", 0, x, {3, 1, 2}), "channels"));
    EXPECT_TRUE(refused(mgpu_events_images(events, "a", 0, x, {3, 3, 1}), "a row has 6"));
    EXPECT_TRUE(
        refused(mgpu_events_pr_curves(events, "a", 0, x, bytes, MGPU_PR_LOGITS, 1), "thresholds"));
    EXPECT_TRUE(refused(mgpu_events_hparams(events, &infinite, 1), "lr"));
    events.close();
    EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

} // namespace
} // namespace mgpu_test
