// A model keeps the scale that it was trained with, and does not guess about other inputs.
#include "tests/support/files.h"
#include "tests/support/user_steps.h"

namespace mgpu_test {
namespace {

class InputScale : public BackendTest {
protected:
    InputScale() {
        recipe.examples.inputs = pixels;
        recipe.examples.input_layout = {MGPU_U8};
    }

    mgpu_status predict(mgpu_model *model, const Table &x, mgpu_dtype type) const {
        return mgpu_model_predict(model, Input(device, x, {type}), y);
    }

    std::unique_ptr<mgpu_model, void (*)(mgpu_model *)> reloaded(mgpu_model *model,
                                                                 float scale) const {
        ok(mgpu_model_save(model, (folder / "model").c_str()));
        auto options = defaults(mgpu_model_options_init);
        options.input_scale = scale;
        mgpu_model *loaded = nullptr;
        ok(mgpu_model_load(device, (folder / "model").c_str(), &options, &loaded));
        return {loaded, mgpu_model_destroy};
    }

    const TempDir folder;
    const Table pixels = Random(3).integers(8, 6, 256), unit = pixels * (1.0 / 255);
    const Output y{device, 8, 3};
    Recipe recipe = regression(8);
};
MGPU_TEST_ON(backends, InputScale);

TEST_P(InputScale, OfBytesIsNotAppliedToFloatsUntilTheCallerSaysWhatTheyAre) {
    const Job job(device, recipe);
    const Table expected = network_outputs(job.weights_at(2), recipe.model, unit);
    ok(predict(job.model, pixels, MGPU_U8));
    EXPECT_TRUE(close(y.read(), expected));
    for (const mgpu_dtype type : {MGPU_F32, MGPU_F64}) {
        EXPECT_TRUE(refused(predict(job.model, unit, type), "these are floats"));
        EXPECT_TRUE(
            refused(predict(reloaded(job.model, 0).get(), unit, type), "input_scale of 1 "));
    }
    ok(predict(reloaded(job.model, 1).get(), unit, MGPU_F32));
    EXPECT_TRUE(close(y.read(), expected));
    ok(predict(reloaded(job.model, 1.0f / 255).get(), pixels, MGPU_F32));
    EXPECT_TRUE(close(y.read(), expected));
}

TEST_P(InputScale, OfFloatsIsNotAppliedToBytesEither) {
    recipe.examples.inputs = unit;
    recipe.examples.input_layout = {};
    const Job job(device, recipe);
    const Table expected = network_outputs(job.weights_at(2), recipe.model, unit);
    EXPECT_TRUE(refused(predict(job.model, pixels, MGPU_U8), "these are bytes"));
    ok(predict(reloaded(job.model, 1.0f / 255).get(), pixels, MGPU_U8));
    EXPECT_TRUE(close(y.read(), expected));
}

TEST_P(InputScale, ThatWasChosenForFloatsServesThem) {
    recipe.examples.input_layout = {};
    recipe.data.input_scale = 1.0f / 255;
    const Job job(device, recipe);
    ok(predict(job.model, pixels, MGPU_F32));
    EXPECT_TRUE(close(y.read(), network_outputs(job.model.read(), recipe.model, unit)));
}

TEST_P(InputScale, StepsAndStatisticsKeepToTheTypeOfTheirFirstInputs) {
    recipe.model.standardize_inputs = true;
    const UserSteps fed(device, recipe);
    const Input floats(device, unit);
    ok(mgpu_model_observe(fed.model, Input(device, pixels, {MGPU_U8}), {}, {}));
    EXPECT_TRUE(refused(mgpu_model_observe(fed.model, floats, {}, {}), "these are floats"));
    ok(mgpu_model_standardize(fed.model, nullptr));
    fed.step(recipe.examples);
    const Input targets(device, recipe.examples.targets);
    EXPECT_TRUE(refused(mgpu_trainer_step(fed.trainer, floats, targets, nullptr), "are floats"));
    EXPECT_TRUE(refused(mgpu_trainer_forward(fed.trainer, nullptr, floats, y), "are floats"));
    EXPECT_EQ(fed.wait().rows, 8);
}

TEST_P(InputScale, ADataSetsDefaultMustBeTheModels) {
    recipe.data.input_scale = 0.01f;
    const Job job(device, recipe);
    const Dataset forgotten(device, recipe.examples);
    mgpu_scores scores;
    mgpu_trainer *trainer = nullptr;
    const auto options = recipe.trainer_options();
    const char *both = "by 0.01, but the data set has its default of 0.00392157";
    EXPECT_TRUE(refused(mgpu_model_evaluate(job.model, forgotten, MGPU_LOSS_MSE, &scores), both));
    EXPECT_TRUE(refused(mgpu_trainer_create(job.model, forgotten, &options, &trainer), both));
    EXPECT_EQ(mgpu_model_describe(job.model)->input_scale, 0.01f);

    const double loss = job.model.evaluate(job.data, MGPU_LOSS_MSE).loss;
    recipe.examples = {pixels * 0.01, recipe.examples.targets, {}, {}};
    recipe.data.input_scale = 1;
    const Dataset scaled(device, recipe.examples, &recipe.data);
    EXPECT_NEAR(job.model.evaluate(scaled, MGPU_LOSS_MSE).loss, loss, 1e-5 * loss);
}

} // namespace
} // namespace mgpu_test
