// Training an ensemble, against single networks with its members' seeds and against float64.
#include "mgpu/ensemble.h"
#include "tests/network/any_network.h"
#include "tests/support/files.h"

namespace mgpu_test {
namespace {

constexpr int MEMBERS = 3;

Parameters member_of(const Parameters &all, int member) {
    const auto each = static_cast<int64_t>(all.size()) / MEMBERS;
    return {all.begin() + member * each, all.begin() + (member + 1) * each};
}

Recipe ensemble_of(Recipe recipe) {
    recipe.model.members = MEMBERS;
    return recipe;
}

// For a recipe that does not shuffle, as the trainer's seed decides the order too.
Recipe member_alone(Recipe recipe, int member) {
    recipe.model.seed += static_cast<uint64_t>(member) << 32;
    recipe.training.seed += static_cast<uint64_t>(member) << 32;
    return recipe;
}

Recipe with_dropout(mgpu_loss_kind loss = MGPU_LOSS_CROSS_ENTROPY, int64_t rows = 19) {
    Recipe recipe(rows, 6, 3, loss);
    recipe.model = model_options("9,7", 0.8f);
    recipe.model.seed = 5;
    recipe.training.seed = 11;
    recipe.training.shuffle = false;
    return recipe;
}

Recipe on_path(Recipe recipe, const Path &path) {
    recipe.model.executor = path.executor;
    recipe.model.precision = path.precision;
    return recipe;
}

struct Trained {
    Parameters weights;
    mgpu_scores scores;
};

class Ensemble : public BackendTest {
protected:
    // The CPU adds a member's terms in the order that it would alone. A GPU may cut its rows
    // otherwise.
    void expect_as_singles(const Recipe &recipe,
                           const std::function<Trained(const Recipe &)> &train) {
        const Trained all = train(ensemble_of(recipe));
        double loss = 0, accuracy = 0;
        for (int member = 0; member < MEMBERS; member++) {
            const Trained single = train(member_alone(recipe, member));
            const Parameters own = member_of(all.weights, member);
            EXPECT_TRUE(device.is_gpu() ? all_close(own, single.weights)
                                        : same_bits(own, single.weights))
                << "member " << member;
            EXPECT_EQ(all.scores.rows, single.scores.rows);
            loss += single.scores.loss / MEMBERS, accuracy += single.scores.accuracy / MEMBERS;
        }
        EXPECT_NEAR(all.scores.loss, loss, 1e-6);
        EXPECT_TRUE(close(Table(1, 1, all.scores.accuracy), Table(1, 1, accuracy)));
    }

    void expect_run_as_singles(const Recipe &recipe, int64_t steps) {
        expect_as_singles(recipe, [&](const Recipe &own) {
            Job job(device, own);
            const auto &calls = job.trainer.watch_every(0);
            const Parameters weights = job.weights_at(steps);
            return Trained{weights, calls.at(0).scores};
        });
    }

    void each_path(const Recipe &recipe, bool with_resident,
                   const std::function<void(const Recipe &)> &check) {
        for (const Path &path : paths_of(device)) {
            SCOPED_TRACE(testing::Message()
                         << mgpu_executor_name(path.executor) << ", precision " << path.precision);
            if (with_resident || path.executor != MGPU_EXECUTOR_RESIDENT)
                check(on_path(recipe, path));
        }
    }
};
MGPU_TEST_ON(backends, Ensemble);

// The fourth step starts another epoch, after a short batch.
TEST_P(Ensemble, EachMemberEndsAsASingleNetworkWithItsSeedsInEveryExecutor) {
    Recipe recipe = with_dropout();
    recipe.model.activation = MGPU_ACTIVATION_SILU;
    recipe.optimizer.kind = MGPU_OPTIMIZER_ADAMW;
    recipe.optimizer.weight_decay = 0.5;
    each_path(recipe, true, [&](const Recipe &own) { expect_run_as_singles(own, 4); });
}

TEST_P(Ensemble, EachMemberIsClippedByItsOwnNormAndHasTheSameLayersFrozen) {
    Recipe recipe = with_dropout(MGPU_LOSS_MSE);
    recipe.optimizer = optimizer_options(MGPU_OPTIMIZER_MOMENTUM, 0.5);
    recipe.training.clip_norm = 0.05;
    recipe.training.trainable_scopes = "mlp_l0/bias,mlp_l2";
    each_path(recipe, false, [&](const Recipe &own) { expect_run_as_singles(own, 2); });
    recipe.training.trainable_scopes = "member1,mlp_l2";
    EXPECT_TRUE(refused(plan(device, ensemble_of(recipe)),
                        "hold member1/mlp/mlp_l0/kernel but not member0/mlp/mlp_l0/kernel"));
}

// So many rows take several tiles a block, and split the weight gradients' sums.
TEST_P(Ensemble, ATallBatchIsSharedOutAmongTheMembersBlocks) {
    Recipe recipe = showing_gradients(with_dropout(MGPU_LOSS_HUBER, 1100));
    recipe.model.layers = "5";
    recipe.training.batch_size = 1100;
    each_path(recipe, false, [&](const Recipe &own) { expect_run_as_singles(own, 1); });
}

TEST_P(Ensemble, ConvolutionsTrainMemberByMember) {
    const std::vector<std::string> spatial = spatial_backends();
    if (std::find(spatial.begin(), spatial.end(), GetParam()) == spatial.end())
        GTEST_SKIP() << "this build has no convolution on a GPU";
    Recipe recipe(10, 4 * 4 * 2);
    recipe.model = model_options("conv3k3,pool2,5", 0.8f);
    recipe.model.image = {4, 4, 2};
    recipe.training.shuffle = false;
    expect_run_as_singles(showing_gradients(recipe), 2);
}

TEST_P(Ensemble, ACallersWeightedRowsAreAccumulatedInPasses) {
    const Recipe recipe = showing_gradients(with_dropout(MGPU_LOSS_MSE));
    const Input weights(device, tabulate(19, 1, [](int64_t r, int64_t) { return r % 3 * 0.5; }));
    auto weighted = defaults(mgpu_step_options_init);
    weighted.row_weights = weights;
    each_path(recipe, true, [&](const Recipe &on) {
        expect_as_singles(on, [&](const Recipe &own) {
            const UserSteps fed(device, own);
            fed.accumulate(own.examples, &weighted);
            fed.step(rows_of(own.examples, 0, 3));
            fed.step(rows_of(own.examples, 3, 5));
            const mgpu_scores scores = fed.wait();
            return Trained{fed.model.read(), scores};
        });
    });
}

// Half the sum of the squared errors.
mgpu_status loss_on_host(void *user, const mgpu_loss_call *call) {
    auto *device = static_cast<mgpu_device *>(user);
    const int64_t rows = call->outputs.rows;
    std::vector<float> losses(rows);
    for (int64_t row = 0; row < rows; row++) {
        const auto at = [&](mgpu_matrix m) {
            return static_cast<float *>(m.data) + row * m.row_stride;
        };
        float y[3], target[3];
        MGPU_TRY(mgpu_device_copy(device, y, at(call->outputs), sizeof y));
        MGPU_TRY(mgpu_device_copy(device, target, at(call->targets), sizeof target));
        for (int col = 0; col < 3; col++) {
            y[col] -= target[col];
            losses[row] += y[col] * y[col] / 2;
        }
        MGPU_TRY(mgpu_device_copy(device, at(call->gradient), y, sizeof y));
    }
    return mgpu_device_copy(device, call->row_losses, losses.data(), 4 * rows);
}

TEST_P(Ensemble, ALossOfYourOwnGetsEachMembersOutputs) {
    Recipe recipe = showing_gradients(with_dropout(MGPU_LOSS_MSE));
    recipe.training.own_loss = loss_on_host;
    recipe.training.user = static_cast<mgpu_device *>(device);
    expect_run_as_singles(recipe, 1);
}

TEST_P(Ensemble, WhatNeedsOneSetOfOutputsIsRefusedByName) {
    const Recipe recipe = ensemble_of(regression(4));
    const UserSteps fed(device, recipe);
    const Output x(device, recipe.examples.inputs), y(device, recipe.examples.targets);
    auto options = defaults(mgpu_step_options_init);
    options.input_gradient = x;
    EXPECT_TRUE(refused(fed.give(mgpu_trainer_step, recipe.examples, &options),
                        "an ensemble gives no input_gradient"));
    EXPECT_TRUE(fails(mgpu_trainer_forward(fed.trainer, nullptr, x, y), MGPU_ERROR_UNSUPPORTED,
                      "take no ensemble"));
}

// ---- Against float64 ----

// Each member's parameters move along a random direction, and its own loss must show the slope.
void check_member_gradients(const Device &device, Builder &b, mgpu_executor executor,
                            Random &random) {
    mgpu_model_options options = model_options("");
    options.executor = executor;
    const Model model = b.make(device, options, MEMBERS);
    const mgpu_network &n = network_of(model);
    const Parameters start = randomize(model, random);
    const Table x = random.uniform(21, n.inputs), targets = random.uniform(21, n.outputs);
    const Trainer trainer(model, nullptr, showing_gradients(regression()).trainer_options());
    ok(mgpu_trainer_step(trainer, Input(device, x), Input(device, targets), nullptr));
    ok(mgpu_trainer_wait(trainer, nullptr));
    const Parameters end = model.read();
    for (size_t i = 0; i < start.size(); i++) {
        const mgpu_parameter_info &info = n.parameters.list[i].info;
        const Table direction = random.uniform(start[i].rows, start[i].cols);
        const auto loss = [&](double h) {
            Parameters moved = start;
            moved[i] = start[i] + direction * h;
            const Table y = float64::run(n, moved, x, static_cast<int>(info.member), true);
            return sum(float64::loss(MGPU_LOSS_MSE, y, targets).row_losses) / 21;
        };
        const double slope = info.fixed ? 0 : (loss(1e-8) - loss(-1e-8)) / 2e-8;
        EXPECT_NEAR(sum((start[i] - end[i]) * direction), slope, 1e-5 * (1 + std::abs(slope)))
            << info.name;
    }
}

TEST_P(Ensemble, RandomNetworksHaveTheGradientsOfFloat64) {
    for (int trial = 0; trial < (brief() || simulated() ? 6 : 24); trial++) {
        SCOPED_TRACE(trial);
        Random random(100 * test_seed() + trial);
        Builder b(1 + random.below(6));
        const int first = b.add("5", {0});
        ok(mgpu_network_activate(&b, MGPU_ACTIVATION_TANH, 1, trial % 3 ? 0.7f : 1));
        int x = b.add("mul", {first, b.dense(first, 5)});
        for (int blocks = 0; blocks < 3; blocks++)
            x = add_random_block(b, random, x, 9);
        x = b.dense(x, 2, any_activation(random));
        if (random.coin())
            b.add("atan", {x});
        check_member_gradients(device, b, trial % 2 ? MGPU_EXECUTOR_AUTO : MGPU_EXECUTOR_LAYERED,
                               random);
    }
}

// ---- Steps that are not finite ----

// The ninth row is the first with a third input, and one member's weight for it is huge.
TEST_P(Ensemble, AStepThatOneMemberCannotTakeIsAppliedToNone) {
    Recipe recipe = ensemble_of(regression(12));
    recipe.model.activation = MGPU_ACTIVATION_LEAKY_RELU;
    recipe.training.batch_size = 4;
    for (int64_t row = 0; row < 8; row++)
        recipe.examples.inputs(row, 2) = 0;
    const auto spoil = [](const Job &job) {
        Parameters weights = job.model.read();
        weights[4](2, 0) = 1e30;
        job.model.write(weights);
    };
    const auto check = [&](const Recipe &own) {
        Job good(device, own), bad(device, own);
        spoil(good), spoil(bad);
        const auto &expected = good.trainer.watch_every(0), &calls = bad.trainer.watch_every(0);
        EXPECT_TRUE(fails(mgpu_trainer_run(bad.trainer, 3), MGPU_ERROR_NON_FINITE, "at step 3"));
        EXPECT_TRUE(same_bits(bad.model.read(), good.weights_at(2)));
        bad.trainer.run(2);
        EXPECT_EQ(calls.back().scores.rows, 8);
        EXPECT_EQ(calls.back().scores.loss, expected.back().scores.loss);
    };
    each_path(recipe, true, check);
    recipe.training.skip_non_finite = true;
    recipe.training.clip_norm = 1;
    const Job job(device, recipe);
    spoil(job);
    const Parameters before = job.weights_at(2);
    EXPECT_TRUE(same_bits(job.weights_at(3), before));
    EXPECT_EQ(job.trainer.progress().skipped, 1);
}

// ---- Files ----

TEST_P(Ensemble, AResumedRunEndsWithTheSameBits) {
    Recipe recipe = ensemble_of(with_dropout());
    recipe.training.shuffle = true;
    each_path(recipe, true, [&](const Recipe &own) {
        const TempDir folder;
        const std::string half = folder / "half";
        const Job whole(device, own), first(device, own), second(device, own);
        first.trainer.run(1);
        ok(mgpu_trainer_save(first.trainer, half.c_str()));
        ok(mgpu_trainer_load(second.trainer, half.c_str()));
        EXPECT_TRUE(same_bits(second.weights_at(4), whole.weights_at(4)));
    });
}

TEST_P(Ensemble, IsWarmStartedMemberByMember) {
    const TempDir folder;
    const std::string path = folder / "ensemble";
    mgpu_model_options options = ensemble_of(regression()).model;
    const Model from(device, 6, 3, options);
    Random random(1);
    const Parameters theirs = from.randomize_biases(random);
    ok(mgpu_model_save(from, path.c_str()));
    options.seed = 1;
    options.scope = "other";
    const Model to(device, 6, 2, options);
    Parameters expected = to.read();
    for (size_t i = 0; i < expected.size(); i++)
        expected[i] = i % 4 < 2 ? theirs[i] : expected[i];
    auto warm = defaults(mgpu_warm_start_options_init);
    warm.exclude = "mlp_l1";
    ok(mgpu_model_warm_start(to, path.c_str(), &warm));
    EXPECT_TRUE(same_bits(to.read(), expected));
    for (const int members : {1, 2}) {
        options.members = members;
        EXPECT_TRUE(
            refused(mgpu_model_warm_start(Model(device, 6, 3, options), path.c_str(), nullptr),
                    "is an ensemble of 3 members"));
    }
    mgpu_model *loaded;
    EXPECT_TRUE(refused(mgpu_model_load(device, path.c_str(), &options, &loaded), "members is 2"));
}

TEST_P(Ensemble, StartsFromASingleNetworkOnlyIfItsMembersWillDiffer) {
    const TempDir folder;
    const std::string path = folder / "single";
    const Model from(device, 6, 3, regression().model);
    ok(mgpu_model_save(from, path.c_str()));
    mgpu_model_options options = ensemble_of(regression()).model;
    options.seed = 1;
    const Model to(device, 6, 3, options);
    Parameters expected = to.read();
    EXPECT_TRUE(refused(mgpu_model_warm_start(to, path.c_str(), nullptr),
                        "spread of 0; start a layer afresh (--warm-start-exclude mlp/mlp_l1)"));
    EXPECT_TRUE(same_bits(to.read(), expected));
    auto warm = defaults(mgpu_warm_start_options_init);
    warm.exclude = "mlp/mlp_l1";
    ok(mgpu_model_warm_start(to, path.c_str(), &warm));
    expected[0] = expected[4] = expected[8] = from.read()[0];
    EXPECT_TRUE(same_bits(to.read(), expected));
    options.dropout_keep_prob = 0.9f;
    const Model dropping(device, 6, 3, options);
    ok(mgpu_model_warm_start(dropping, path.c_str(), nullptr));
    EXPECT_TRUE(same_bits(member_of(dropping.read(), 2), from.read()));
}

// ---- Predictions and scores ----

TEST_P(Ensemble, ASingleNetworkIsOneMemberWithNoSpread) {
    Random random(2);
    for (const mgpu_executor executor : {MGPU_EXECUTOR_AUTO, MGPU_EXECUTOR_LAYERED}) {
        mgpu_model_options options = model_options("4");
        options.executor = executor;
        options.inference_batch_size = 8;
        const Model model(device, 3, 2, options);
        const Input x(device, random.uniform(19, 3));
        const Table ones(19, 2, 1);
        const Output plain(device, ones), mean(device, ones), members(device, ones);
        const Output spread(device, ones, random_strides(random, 19, 2, MGPU_F64));
        ok(mgpu_model_predict(model, x, plain));
        ok(mgpu_model_predict_ensemble(model, x, mean, spread, members));
        EXPECT_TRUE(same_bits(mean.read(), plain.read()));
        EXPECT_TRUE(same_bits(members.read(), plain.read()));
        EXPECT_TRUE(same_bits(spread.read(), Table(19, 2)));
    }
}

// Each member learns from its logits, and the ensemble is scored by the mean that it predicts.
TEST_P(Ensemble, MembersThatEndInProbabilitiesAreScoredByTheirMean) {
    for (const bool softmax : {true, false}) {
        const mgpu_loss_kind loss =
            softmax ? MGPU_LOSS_CROSS_ENTROPY : MGPU_LOSS_SIGMOID_CROSS_ENTROPY;
        const Recipe recipe = showing_gradients(Recipe(8, 6, 3, loss));
        const Dataset data(device, recipe.examples);
        const auto train = [&](bool with_ending) {
            Builder b(6);
            const int logits = b.dense(
                0, 3, with_ending && !softmax ? MGPU_ACTIVATION_SIGMOID : MGPU_ACTIVATION_NONE);
            if (with_ending && softmax)
                b.add("softmax", {logits});
            Model model = b.make(device, model_options(""), MEMBERS);
            Trainer(model, data, recipe.trainer_options()).run(1);
            return model;
        };
        const Model model = train(true);
        EXPECT_TRUE(same_bits(model.read(), train(false).read()));
        Table p(8, 3);
        for (int member = 0; member < MEMBERS; member++)
            p = p + float64::run(network_of(model), model.read(), recipe.examples.inputs, member) *
                        (1.0 / MEMBERS);
        const Table z = tabulate(8, 3, [&](int64_t r, int64_t c) {
            return std::log(p(r, c) / (softmax ? 1 : 1 - p(r, c)));
        });
        EXPECT_NEAR(model.evaluate(data, loss).loss,
                    sum(float64::loss(loss, z, recipe.examples.targets).row_losses) / 8, 1e-5);
    }
}

} // namespace
} // namespace mgpu_test
