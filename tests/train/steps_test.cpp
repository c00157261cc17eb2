// Training on the caller's arrays, whole steps and steps in parts.
#include "tests/support/files.h"
#include "tests/support/user_steps.h"

namespace mgpu_test {
namespace {

class OwnSteps : public BackendTest {};
MGPU_TEST_ON(backends, OwnSteps);

// Such a row would be pushed away from its target without bound.
TEST_P(OwnSteps, ANegativeRowWeightIsReportedAndReachesNoWeight) {
    for (const bool skips : {false, true}) {
        Recipe recipe = regression();
        recipe.training.skip_non_finite = skips;
        const UserSteps fed(device, recipe);
        Table weights(37, 1, 1);
        weights(0, 0) = -0.0;
        const Input given(device, weights);
        auto options = defaults(mgpu_step_options_init);
        options.row_weights = given;
        fed.step(recipe.examples, &options);
        const Parameters before = fed.model.read();
        weights(20, 0) = -1e-3;
        given.write(weights);
        fed.step(recipe.examples, &options);
        fed.step(recipe.examples);
        EXPECT_TRUE(fails(mgpu_trainer_wait(fed.trainer, nullptr), MGPU_ERROR_NON_FINITE,
                          "step 2, as row_weights held a negative number"));
        EXPECT_TRUE(same_bits(fed.model.read(), before));
        fed.step(recipe.examples);
        fed.wait();
        EXPECT_EQ(fed.trainer.progress().step, 2);
    }
}

TEST_P(OwnSteps, GiveTheBitsOfARunOnTheSameBatchesInEveryExecutor) {
    for (Path path : paths_of(device))
        for (Recipe recipe : {Recipe(), regression()}) {
            recipe.training.shuffle = false;
            recipe.model = model_options("7", 0.8f);
            recipe.model.executor = path.executor;
            recipe.model.precision = path.precision;
            Job job(device, recipe);
            const auto &calls = job.trainer.watch_every(0);
            const UserSteps fed(device, recipe);
            fed.steps(recipe, 0, 7);
            EXPECT_EQ(mgpu_trainer_executor(fed.trainer), path.executor);
            EXPECT_TRUE(same_bits(fed.model.read(), job.weights_at(7))) << path.executor;
            EXPECT_EQ(fed.wait().loss, calls.back().scores.loss);
            EXPECT_EQ(fed.wait().rows, 0);
            EXPECT_EQ(fed.trainer.progress().step, 7);
        }
}

TEST_P(OwnSteps, AnyTypeLayoutAndMemoryGivesTheSameBits) {
    const Recipe plain = regression();
    const UserSteps expected(device, plain);
    expected.steps(plain, 0, 5);
    Random random(5 + test_seed());
    for (int trial = 0; trial < 6; trial++) {
        Recipe recipe = plain;
        recipe.examples.input_layout =
            random_strides(random, 8, 6, trial % 2 ? MGPU_F64 : MGPU_F32);
        recipe.examples.target_layout =
            random_strides(random, 8, 3, trial % 3 ? MGPU_F64 : MGPU_F32);
        const UserSteps fed(device, recipe);
        fed.steps(recipe, 0, 5);
        EXPECT_TRUE(same_bits(fed.model.read(), expected.model.read())) << "trial " << trial;
    }
    const UserSteps fed(device, plain);
    for (int64_t row = 0; row < 37; row += 8) {
        const Examples e = rows_of(plain.examples, row, std::min<int64_t>(8, 37 - row));
        Table x = transposed(e.inputs);
        std::vector<float> y = e.targets.floats();
        ok(mgpu_trainer_step(
            fed.trainer,
            mgpu_matrix_transposed(mgpu_matrix_packed(x.values.data(), MGPU_F64, 6, x.cols)),
            mgpu_matrix_packed(y.data(), MGPU_F32, x.cols, 3), nullptr));
        std::fill(x.values.begin(), x.values.end(), NAN); // they have been read by now
        std::fill(y.begin(), y.end(), NAN);
    }
    EXPECT_TRUE(same_bits(fed.model.read(), expected.model.read()));
}

// Dropout too, since the masks go by a row's place in the whole step.
TEST_P(OwnSteps, PartsAndPassesAddUpToOneBatch) {
    for (Path path : paths_of(device)) {
        Recipe whole = showing_gradients(regression());
        whole.model = model_options("7", 0.8f);
        whole.model.executor = path.executor;
        whole.model.precision = path.precision;
        const Recipe parts = whole;
        whole.training.batch_size = 37;
        const UserSteps one(device, whole), passes(device, parts), calls(device, parts);
        one.step(whole.examples);
        passes.step(whole.examples);
        for (auto [first, count] : {std::pair{0, 3}, {3, 0}, {3, 20}, {23, 14}})
            calls.accumulate(rows_of(whole.examples, first, count));
        ok(mgpu_trainer_update(calls.trainer));
        const double tolerance = path.precision == MGPU_PRECISION_BF16 ? 4e-3 : 2e-6;
        const mgpu_scores expected = one.wait();
        for (const UserSteps *fed : {&passes, &calls}) {
            EXPECT_TRUE(all_close(fed->model.read(), one.model.read(), tolerance)) << path.executor;
            const mgpu_scores scores = fed->wait();
            EXPECT_EQ(scores.rows, 37);
            EXPECT_NEAR(scores.loss, expected.loss, 1e-6);
        }
    }
}

TEST_P(OwnSteps, WeightsGiveTheWeightedMeanAndZeroHidesNaN) {
    for (Path path : paths_of(device)) {
        Recipe recipe = showing_gradients(regression(11));
        recipe.model.executor = path.executor;
        recipe.model.precision = path.precision;
        const Table by_row =
            tabulate(11, 1, [](int64_t r, int64_t) { return double(r % 4) * 0.75; });
        const Table by_column = {{2, 0, 0.5}};
        const Examples clean = recipe.examples;
        const auto loss = [&](const Parameters &p) {
            const Table error = network_outputs(p, recipe.model, clean.inputs) - clean.targets;
            return sum(product(transposed(by_row), error * error * by_column)) / 3 / sum(by_row);
        };
        recipe.examples.inputs(4, 1) = recipe.examples.targets(8, 0) =
            recipe.examples.targets(1, 1) = NAN;
        const UserSteps fed(device, recipe);
        const Parameters start = fed.model.read();
        const Input rows(device, by_row, {MGPU_F64}), columns(device, by_column);
        auto options = defaults(mgpu_step_options_init);
        options.row_weights = rows;
        options.column_weights = columns;
        fed.step(recipe.examples, &options);
        const mgpu_scores scores = fed.wait();
        const double tolerance = path.precision == MGPU_PRECISION_BF16 ? 2e-2 : 2e-6;
        EXPECT_EQ(scores.rows, 8);
        EXPECT_NEAR(scores.loss, loss(start), tolerance);
        EXPECT_TRUE(all_close(fed.model.read(), descend(start, loss), tolerance)) << path.executor;
    }
}

// In the user's units, which the statistics set apart from the network's.
struct InUnits {
    const Table mean = {{1, -2, 3, 0, 5, 0.5}}, deviation = {{2, 0.5, 1, 4, 1, 0.25}};
    const Table target_mean = {{10, 0, -1}}, target_deviation = {{2, 0.25, 1}};
    Recipe recipe = showing_gradients(regression(7));

    InUnits() {
        recipe.model = model_options("7,5", 0.8f);
        recipe.model.activation = MGPU_ACTIVATION_SILU;
        recipe.model.standardize_inputs = recipe.model.standardize_targets = true;
        recipe.model.input_scale = 2;
    }
    void apply(const Model &model) const {
        ok(mgpu_model_write_statistics(model, MGPU_SIDE_INPUTS, mean.values.data(),
                                       deviation.values.data(), 6));
        ok(mgpu_model_write_statistics(model, MGPU_SIDE_TARGETS, target_mean.values.data(),
                                       target_deviation.values.data(), 3));
    }
    static Table inverse(const Table &t) {
        return tabulate(1, t.cols, [&](int64_t, int64_t c) { return 1 / t(0, c); });
    }
    Table outputs(const Parameters &p, const Table &x) const {
        return network_outputs(p, recipe.model, (x * 2 - mean) * inverse(deviation), 0) *
                   target_deviation +
               target_mean;
    }
};

TEST_P(OwnSteps, BackwardFromTheCallersGradientGivesThoseOfWeightsAndInputs) {
    const InUnits u;
    const Table &x = u.recipe.examples.inputs, dy = Random(2).uniform(7, 3, 0.05);
    const UserSteps fed(device, u.recipe);
    u.apply(fed.model);
    const Parameters start = fed.model.read();
    const Layout features_first = {MGPU_F64, 0, 1, 1, true};
    const Input inputs(device, x);
    const Output y(device, 7, 3, features_first), dx(device, 7, 6, features_first);
    ok(mgpu_trainer_forward(fed.trainer, nullptr, inputs, y));
    inputs.write(Table(7, 6, NAN));
    ok(mgpu_trainer_backward(fed.trainer, nullptr, Input(device, dy), dx));
    ok(mgpu_trainer_update(fed.trainer));
    EXPECT_TRUE(close(y.read(), u.outputs(start, x)));
    EXPECT_TRUE(
        close(dx.read(),
              float64::differences(
                  [&](const Table &moved) { return sum(u.outputs(start, moved) * dy); }, x, 1e-6)));
    EXPECT_TRUE(all_close(
        fed.model.read(),
        descend(start, [&](const Parameters &p) { return sum(u.outputs(p, x) * dy); }), 1e-5));
    EXPECT_EQ(fed.wait().rows, 0);
}

TEST_P(OwnSteps, AStepGivesTheGradientOfEachRowsLossByItsInputs) {
    InUnits u;
    u.recipe.training.batch_size = 4;
    u.recipe.training.trainable_scopes = "mlp_l2";
    const Examples &e = u.recipe.examples;
    const UserSteps fed(device, u.recipe);
    u.apply(fed.model);
    const Parameters start = fed.model.read();
    const auto loss = [&](const Table &x) {
        const Table error =
            (u.outputs(start, x) - e.targets) * InUnits::inverse(u.target_deviation);
        return sum(error * error) / 3;
    };
    std::vector<double> dx(42, NAN);
    auto options = defaults(mgpu_step_options_init);
    options.input_gradient = mgpu_matrix_packed(dx.data(), MGPU_F64, 7, 6);
    fed.step(e, &options);
    EXPECT_TRUE(close(tabulate(7, 6, [&](int64_t r, int64_t c) { return dx[6 * r + c]; }),
                      float64::differences(loss, e.inputs, 1e-6), 1e-4));
}

TEST_P(OwnSteps, TheGradientsOfInstancesAdd) {
    const Recipe recipe = showing_gradients(regression(8));
    const Table a = slice_rows(recipe.examples.inputs, 0, 4),
                b = slice_rows(recipe.examples.inputs, 4, 4);
    const UserSteps fed(device, recipe);
    const Parameters start = fed.model.read();
    mgpu_model *twin = nullptr;
    ok(mgpu_model_share(fed.model, device, &twin));
    const Output ya(device, 4, 3), yb(device, 4, 3);
    ok(mgpu_trainer_forward(fed.trainer, nullptr, Input(device, a), ya));
    ok(mgpu_trainer_forward(fed.trainer, twin, Input(device, b), yb));
    const Table apart = ya.read() - yb.read();
    ok(mgpu_trainer_backward(fed.trainer, fed.model, Input(device, apart * 0.25), {}));
    ok(mgpu_trainer_backward(fed.trainer, twin, Input(device, apart * -0.25), {}));
    ok(mgpu_trainer_update(fed.trainer));
    mgpu_model_destroy(twin);
    EXPECT_TRUE(all_close(fed.model.read(), descend(start, [&](const Parameters &p) {
                              const Table d = network_outputs(p, recipe.model, a) -
                                              network_outputs(p, recipe.model, b);
                              return sum(d * d) / 8;
                          })));
}

TEST_P(OwnSteps, OneWithNothingInItIsSkippedAndADiscardedOneLeavesNoTrace) {
    Recipe recipe = regression(8);
    recipe.training.clip_norm = 10;
    const UserSteps fed(device, recipe), expected(device, recipe);
    const Input zeros(device, Table(8, 1)), ones(device, Table(8, 1, 1));
    auto options = defaults(mgpu_step_options_init);
    fed.step(recipe.examples);
    ok(mgpu_trainer_update(fed.trainer));
    options.row_weights = zeros;
    fed.step(recipe.examples, &options);
    options.row_weights = ones;
    fed.accumulate(recipe.examples, &options);
    ok(mgpu_trainer_discard(fed.trainer));
    fed.step(recipe.examples, &options);
    expected.steps(recipe, 0, 2);
    EXPECT_TRUE(same_bits(fed.model.read(), expected.model.read()));
    EXPECT_EQ(fed.wait().rows, 16);
    EXPECT_EQ(fed.trainer.progress().skipped, 2);
}

TEST_P(OwnSteps, TheSizeOfTheWeightsDoesNotMatter) {
    const Recipe recipe = regression(8);
    const UserSteps expected(device, recipe);
    expected.step(recipe.examples);
    for (double size : {0x1p-80, 0x1p80}) {
        const UserSteps fed(device, recipe);
        const Input weights(device, Table(8, 1, size));
        auto options = defaults(mgpu_step_options_init);
        options.row_weights = weights;
        fed.step(recipe.examples, &options);
        EXPECT_EQ(fed.wait().rows, 8);
        EXPECT_TRUE(all_close(fed.model.read(), expected.model.read())) << size;
    }
}

TEST_P(OwnSteps, DiscardingForgetsItsOwnNaNAndNotAnEarlierSteps) {
    for (Path path : paths_of(device)) {
        Recipe recipe = regression(8);
        recipe.model.executor = path.executor;
        recipe.model.precision = path.precision;
        Examples bad = recipe.examples;
        bad.targets(1, 1) = NAN;
        const UserSteps fed(device, recipe);
        fed.accumulate(bad);
        ok(mgpu_trainer_discard(fed.trainer));
        fed.step(recipe.examples);
        fed.step(bad);
        ok(mgpu_trainer_discard(fed.trainer));
        fed.step(recipe.examples);
        EXPECT_TRUE(
            fails(mgpu_trainer_wait(fed.trainer, nullptr), MGPU_ERROR_NON_FINITE, "step 2"));
    }
}

TEST_P(OwnSteps, ShortLivedInstancesTakeNoMoreMemory) {
    const Recipe recipe = regression(8);
    const UserSteps fed(device, recipe);
    std::vector<int64_t> used;
    for (int step = 0; step < 3; step++) {
        mgpu_model *instance = nullptr;
        ok(mgpu_model_share(fed.model, device, &instance));
        ok(mgpu_trainer_forward(fed.trainer, instance, Input(device, recipe.examples.inputs),
                                Output(device, 8, 3)));
        ok(mgpu_trainer_step(fed.trainer, {}, {}, nullptr));
        mgpu_model_destroy(instance);
        used.push_back(mgpu_device_memory(device)->used);
    }
    EXPECT_EQ(used.back(), used.front());
}

TEST_P(OwnSteps, ADivergenceIsReportedByTheWaitAndTrainingCanGoOn) {
    for (Path path : paths_of(device)) {
        Recipe recipe = regression();
        recipe.model.executor = path.executor;
        recipe.model.precision = path.precision;
        Recipe bad = recipe;
        bad.examples.targets(17, 0) = INFINITY;
        const UserSteps fed(device, recipe), expected(device, recipe);
        fed.steps(bad, 0, 5);
        EXPECT_TRUE(
            fails(mgpu_trainer_wait(fed.trainer, nullptr), MGPU_ERROR_NON_FINITE, "step 3"));
        EXPECT_EQ(fed.trainer.progress().step, 2);
        fed.steps(recipe, 2, 4);
        expected.steps(recipe, 0, 4);
        EXPECT_TRUE(same_bits(fed.model.read(), expected.model.read())) << path.executor;
    }
}

TEST_P(OwnSteps, CallHooksAndResumeFromAFolder) {
    Recipe recipe = regression();
    recipe.model = model_options("7", 0.8f);
    const TempDir folder;
    auto saving = defaults(mgpu_checkpoint_options_init);
    saving.every_steps = 4;
    {
        UserSteps first(device, recipe);
        const auto &calls = first.trainer.watch_every(3, [&](const mgpu_progress &) {
            EXPECT_TRUE(refused(mgpu_trainer_update(first.trainer), "its own trainer"));
            return MGPU_OK;
        });
        ok(mgpu_trainer_use_folder(first.trainer, folder.path().c_str(), &saving));
        first.steps(recipe, 0, 8);
        ok(mgpu_trainer_set_note(first.trainer, "after the step was saved"));
        ok(mgpu_trainer_finish(first.trainer));
        EXPECT_EQ(steps_of(calls), (std::vector<int64_t>{3, 6, 8}));
        EXPECT_EQ(calls[1].scores.rows, 21);
    }
    EXPECT_FALSE(read_file(folder / "model.ckpt-4.safetensors").empty());
    UserSteps second(device, recipe), unbroken(device, recipe);
    ok(mgpu_trainer_use_folder(second.trainer, folder.path().c_str(), &saving));
    second.steps(recipe, second.trainer.progress().step, 10);
    unbroken.steps(recipe, 0, 10);
    EXPECT_TRUE(same_bits(second.model.read(), unbroken.model.read()));
    EXPECT_EQ(second.wait().rows, 13); // since the restart, as on every rank of a group
    EXPECT_STREQ(mgpu_trainer_note(second.trainer), "after the step was saved");
}

TEST_P(OwnSteps, BadArgumentsAreRefusedAndChangeNothing) {
    const Recipe recipe = regression(9);
    const UserSteps fed(device, recipe), expected(device, recipe);
    const Input x(device, recipe.examples.inputs), y(device, recipe.examples.targets);
    const Input labels(device, Table(9, 1), {MGPU_I32}), few(device, Table(2, 1, 1));
    const Output out(device, 9, 3);
    const Model stranger(device, 6, 3, recipe.model);
    auto options = defaults(mgpu_step_options_init);
    options.row_weights = few;
    EXPECT_TRUE(refused(mgpu_trainer_step(fed.trainer, y, y, nullptr), "inputs is [9, 3]"));
    EXPECT_TRUE(refused(mgpu_trainer_step(fed.trainer, x, labels, nullptr), "labels"));
    EXPECT_TRUE(refused(mgpu_trainer_step(fed.trainer, x, y, &options), "row_weights is [2, 1]"));
    EXPECT_TRUE(refused(mgpu_trainer_forward(fed.trainer, nullptr, x, out), "keeps at most 8"));
    EXPECT_TRUE(refused(mgpu_trainer_forward(fed.trainer, stranger, x, out), "mgpu_model_share"));
    EXPECT_TRUE(refused(mgpu_trainer_backward(fed.trainer, nullptr, y, {}), "no forward pass"));
    EXPECT_TRUE(refused(mgpu_trainer_run(fed.trainer, 1), "neither a data set nor a source"));
    EXPECT_TRUE(refused(mgpu_trainer_update(Job(device, recipe).trainer), "has a data set"));
    EXPECT_TRUE(refused(mgpu_trainer_update(nullptr), "NULL"));
    fed.accumulate(recipe.examples);
    EXPECT_TRUE(refused(mgpu_trainer_finish(fed.trainer), "under way"));
    ok(mgpu_trainer_update(fed.trainer));
    expected.step(recipe.examples);
    EXPECT_TRUE(same_bits(fed.model.read(), expected.model.read()));

    const InUnits u;
    EXPECT_TRUE(
        refused(UserSteps(device, u.recipe).give(mgpu_trainer_step, u.recipe.examples, nullptr),
                "statistics"));
}

} // namespace
} // namespace mgpu_test
