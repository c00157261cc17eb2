// A model's parameters, predictions and scores.
#include <cmath>

#include "tests/support/assertions.h"
#include "tests/support/float64.h"
#include "tests/support/training.h"

namespace mgpu_test {
namespace {

using Names = std::vector<std::string>;

class Models : public BackendTest {
protected:
    mgpu_status create(int64_t inputs, int64_t outputs, const mgpu_model_options &options) {
        mgpu_model *model = nullptr;
        const mgpu_status status = mgpu_model_create(device, inputs, outputs, &options, &model);
        EXPECT_EQ(model != nullptr, status == MGPU_OK);
        mgpu_model_destroy(model);
        return status;
    }

    Random random{test_seed()};
};
MGPU_TEST_ON(backends, Models);

TEST_P(Models, NameTheirParametersByScopeAndLayer) {
    auto options = defaults(mgpu_model_options_init);
    EXPECT_EQ(
        Model(device, 3, 2, options).names(),
        (Names{"mlp/mlp_l0/kernel", "mlp/mlp_l0/bias", "mlp/mlp_l1/kernel", "mlp/mlp_l1/bias"}));
    std::string scope = "outer/inner", name = "net";
    options.scope = scope.c_str();
    options.name = name.c_str();
    for (const char *none : {"", "none"}) {
        options.layers = none;
        const Model model(device, 3, 2, options);
        scope[0] = name[0] = '?'; // the model must have its own copies
        EXPECT_EQ(model.names(),
                  (Names{"outer/inner/net/net_l0/kernel", "outer/inner/net/net_l0/bias"}));
        scope[0] = 'o';
        name[0] = 'n';
    }
}

TEST_P(Models, StartWithGlorotKernelsAndZeroBiases) {
    auto options = model_options("13,5");
    options.seed = 0xFEEDFACE12345678;
    const Model model(device, 7, 3, options);
    EXPECT_TRUE(same_bits(model.read(), {float64::glorot(7, 13, options.seed, 0), Table(1, 13),
                                         float64::glorot(13, 5, options.seed, 1), Table(1, 5),
                                         float64::glorot(5, 3, options.seed, 2), Table(1, 3)}));
    EXPECT_EQ(mgpu_model_parameter(model, 0)->rank, 2);
    EXPECT_EQ(mgpu_model_parameter(model, 1)->rank, 1);
    EXPECT_EQ(mgpu_model_parameter(model, -1), nullptr);
}

TEST_P(Models, LogEachLayerAndWhereItIsPlaced) {
    const Model model(device, 7, 3, model_options("13"));
    EXPECT_NE(device.log.find("mlp/mlp_l0"), std::string::npos) << device.log;
    EXPECT_NE(device.log.find("13"), std::string::npos) << device.log;
    EXPECT_EQ(device.log.find("kernel"), std::string::npos) << device.log;

    const Device verbose(GetParam(), 0, true);
    for (const std::string &name : Model(verbose, 7, 3, model_options("13")).names()) {
        const size_t line = verbose.log.find(name);
        EXPECT_LT(verbose.log.find(verbose.info.name, line), verbose.log.find('\n', line))
            << verbose.log;
    }
}

TEST_P(Models, CopyParametersFromAndToDeviceMemory) {
    const Model model(device, 7, 3, model_options("13"));
    Parameters expected = model.read();
    expected[2] = random.uniform(13, 3);
    const Input given(device, expected[2], {MGPU_F32, 1});
    const Output taken(device, 13, 3, {MGPU_F32, 3});
    ok(mgpu_model_write_parameter(model, "mlp/mlp_l1/kernel", given.floats(), 39));
    ok(mgpu_model_read_parameter(model, "mlp/mlp_l1/kernel", taken.floats(), 39));
    EXPECT_TRUE(same_bits(taken.read(), expected[2]));
    EXPECT_TRUE(same_bits(model.read(), expected));
}

TEST_P(Models, RefuseAWrongParameterNameOrCount) {
    const Model model(device, 2, 3, model_options(""));
    const Parameters before = model.read();
    float values[7] = {};
    for (const char *name : {"mlp/mlp_l1/bias", "mlp/mlp_l0"})
        EXPECT_TRUE(
            fails(mgpu_model_write_parameter(model, name, values, 3), MGPU_ERROR_NOT_FOUND, name));
    EXPECT_TRUE(refused(mgpu_model_write_parameter(model, "mlp/mlp_l0/kernel", values, 7), "7"));
    EXPECT_TRUE(refused(mgpu_model_read_parameter(model, "mlp/mlp_l0/kernel", values, 5), "5"));
    EXPECT_TRUE(refused(mgpu_model_read_parameter(model, nullptr, values, 6), "name"));
    EXPECT_TRUE(refused(mgpu_model_read_parameter(model, "mlp/mlp_l0/bias", nullptr, 3), "values"));
    EXPECT_TRUE(same_bits(model.read(), before));
}

TEST_P(Models, RefuseBadOptions) {
    for (const char *layers : {"0", "-3", "8,", ",8", "8,,4", "8x", "1.5", "8 4", "none,8"})
        EXPECT_TRUE(refused(create(3, 2, model_options(layers)), layers));
    for (float keep : {0.0f, 1.5f, NAN})
        EXPECT_TRUE(refused(create(3, 2, model_options("4", keep)), "keep"));
    auto options = model_options("4");
    EXPECT_TRUE(refused(create(0, 2, options), "input"));
    EXPECT_TRUE(refused(create(3, -1, options), "output"));
    options.inference_batch_size = -1;
    EXPECT_TRUE(refused(create(3, 2, options), "inference_batch_size"));
    options = model_options("4");
    options.name = "";
    EXPECT_TRUE(refused(create(3, 2, options), "name"));
}

TEST_P(Models, ThatAreTooLargeFailCleanly) {
    for (const char *layers : {"2000000,2000000", "2000000000,2000000000", "9223372036854775807",
                               "99999999999999999999999"})
        EXPECT_NE(create(3, 2, model_options(layers)), MGPU_OK) << layers;
    EXPECT_NE(create(INT64_MAX, 2, model_options("4")), MGPU_OK);
    EXPECT_NE(create(3, INT64_MAX, model_options("4")), MGPU_OK);
    auto options = model_options("4");
    options.inference_batch_size = INT64_MAX;
    EXPECT_NE(create(3, 2, options), MGPU_OK);
    EXPECT_EQ(create(3, 2, model_options("4")), MGPU_OK);
}

TEST_P(Models, PredictAnyNumberOfRowsWithoutDropout) {
    const char *const layer_lists[] = {"", "1", "13", "16,8", "5,33,2"};
    for (int trial = 0; trial < 40; trial++) {
        auto options = model_options(layer_lists[trial % 5], 0.5);
        options.activation = random.below(4) ? MGPU_ACTIVATION_RELU : MGPU_ACTIVATION_NONE;
        options.output_activation = random.below(4) ? MGPU_ACTIVATION_NONE : MGPU_ACTIVATION_RELU;
        options.inference_batch_size = random.pick({1, 8, 1024});
        options.input_scale = 1.0f / 256;
        const int64_t rows = random.pick({0, 1, 8, 9, 23}), in = 1 + random.below(20),
                      out = 1 + random.below(12);
        const Model model(device, in, out, options);
        const Parameters parameters = model.randomize_biases(random);

        const Table x = random.integers(rows, in, 256);
        const mgpu_dtype type = random.coin() ? MGPU_U8 : MGPU_F32;
        const Output y(device, rows, out, random_layout(random, out));
        ok(mgpu_model_predict(model, Input(device, x, random_strides(random, rows, in, type)), y));
        ASSERT_TRUE(close(y.read(), network_outputs(parameters, options, x * (1.0 / 256))))
            << "trial " << trial;
    }
}

TEST_P(Models, RefuseToPredictIntoAnotherShape) {
    const Model model(device, 3, 2, model_options("4"));
    const Input x(device, Table(5, 3));
    const Output y(device, 5, 2), short_y(device, 4, 2), wide_y(device, 5, 3);
    EXPECT_TRUE(refused(mgpu_model_predict(model, x, short_y), "outputs"));
    EXPECT_TRUE(refused(mgpu_model_predict(model, x, wide_y), "outputs"));
    EXPECT_TRUE(refused(mgpu_model_predict(model, short_y, short_y), "inputs"));
}

TEST_P(Models, ScoreEveryRowOnce) {
    for (auto kind : {MGPU_LOSS_CROSS_ENTROPY, MGPU_LOSS_SOFTMAX_MSE, MGPU_LOSS_MSE})
        for (auto [rows, batch] : {std::pair{1, 8}, {16, 8}, {23, 8}, {2053, 2048}}) {
            auto options = model_options("9", 0.5);
            options.inference_batch_size = batch;
            const Model model(device, 6, 4, options);
            const Parameters parameters = model.randomize_biases(random);
            const Examples examples = make_examples(random, rows, 6, 4, kind);
            const Dataset data(device, examples);
            model.evaluate(data, kind); // it must not count towards the next one

            const mgpu_scores scores = model.evaluate(data, kind);
            const auto expected = float64::loss(
                kind, network_outputs(parameters, options, examples.inputs), examples.targets);
            const double right =
                kind == MGPU_LOSS_MSE ? NAN : static_cast<double>(expected.correct);
            EXPECT_TRUE(close({{scores.loss, scores.accuracy}},
                              {{sum(expected.row_losses) / rows, right / rows}}));
            EXPECT_EQ(scores.rows, rows);
        }
}

TEST_P(Models, RefuseToScoreDataThatDoesNotFit) {
    const Model model(device, 2, 3, model_options("4"));
    mgpu_scores scores{};
    const auto evaluate = [&](const Table &x, const Table &labels, mgpu_loss_kind kind) {
        return mgpu_model_evaluate(model, Dataset(device, {x, labels, {}, {MGPU_I32}}), kind,
                                   &scores);
    };
    EXPECT_TRUE(refused(evaluate(Table(1, 5), {{0}}, MGPU_LOSS_CROSS_ENTROPY), "5"));
    EXPECT_TRUE(refused(evaluate(Table(1, 2), {{0}}, MGPU_LOSS_MSE), "labels"));
    EXPECT_TRUE(
        fails(evaluate(Table(2, 2), {{0}, {3}}, MGPU_LOSS_CROSS_ENTROPY), MGPU_ERROR_DATA, "3"));
}

} // namespace
} // namespace mgpu_test
