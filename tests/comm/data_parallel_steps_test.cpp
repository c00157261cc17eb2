// Ranks that each bring their own arrays, against one device that has all the rows.
#include "tests/comm/ranks.h"
#include "tests/support/user_steps.h"

namespace mgpu_test {
namespace {

class DataParallelSteps : public BackendTest {
protected:
    void together(const Recipe &recipe, const std::function<void(Rank &, Recipe)> &body) {
        on_ranks(places_for(device, GetParam(), 3), [&](Rank &me) {
            ok(me.create());
            Recipe mine = recipe;
            mine.training.comm = me.comm;
            mine.training.batch_size += me.rank;
            mine.model.seed += me.rank; // rank 0's weights must reach the others
            body(me, mine);
        });
    }

    // 26, 0 and 11 of the 37 rows, in turn.
    static std::pair<int64_t, int64_t> share_of(int rank, int64_t step) {
        const std::pair<int64_t, int64_t> shares[] = {{0, 26}, {26, 0}, {26, 11}};
        return shares[(rank + step) % 3];
    }
};
MGPU_TEST_ON(backends, DataParallelSteps);

TEST_P(DataParallelSteps, UnevenWeightedRowsAreDividedByTheirTrueTotal) {
    Recipe recipe = regression();
    recipe.training.clip_norm = 0.3;
    recipe.optimizer = optimizer_options(MGPU_OPTIMIZER_MOMENTUM, 0.1);
    const Table weights = tabulate(37, 1, [](int64_t r, int64_t) { return double(r % 5) / 2; });
    const auto step = [&](const UserSteps &fed, int64_t first, int64_t rows) {
        const Input mine(fed.device, slice_rows(weights, first, rows));
        auto options = defaults(mgpu_step_options_init);
        options.row_weights = mine;
        fed.step(rows_of(recipe.examples, first, rows), &options);
    };
    const UserSteps alone(device, recipe);
    for (int i = 0; i < 3; i++)
        step(alone, 0, 37);
    const mgpu_scores expected = alone.wait();
    const Parameters expected_weights = alone.model.read();
    together(recipe, [&](Rank &me, const Recipe &mine) {
        const UserSteps fed(me.device, mine);
        for (int i = 0; i < 3; i++)
            step(fed, share_of(me.rank, i).first, share_of(me.rank, i).second);
        const mgpu_scores scores = fed.wait();
        EXPECT_EQ(scores.rows, expected.rows);
        EXPECT_NEAR(scores.loss, expected.loss, 1e-6);
        EXPECT_TRUE(all_close(fed.model.read(), expected_weights));
    });
}

TEST_P(DataParallelSteps, OneRanksNegativeWeightStopsThemAll) {
    Recipe recipe = regression();
    recipe.training.skip_non_finite = true;
    together(recipe, [&](Rank &me, const Recipe &mine) {
        const UserSteps fed(me.device, mine);
        const Input weights(me.device, Table(37, 1, me.rank == 1 ? -1 : 2));
        auto options = defaults(mgpu_step_options_init);
        options.row_weights = weights;
        fed.step(recipe.examples, &options);
        fed.step(recipe.examples);
        EXPECT_TRUE(fails(mgpu_trainer_wait(fed.trainer, nullptr), MGPU_ERROR_NON_FINITE,
                          "step 1, as row_weights held a negative number"));
    });
}

// Rank 0 sends buckets from within its last pass, and the others after theirs.
TEST_P(DataParallelSteps, ALargeModelsBucketsAreCutAlikeHoweverRanksCall) {
    if (simulated() || brief())
        GTEST_SKIP() << "it takes a million weights, and the buckets' order is the host's doing";
    Recipe recipe = regression(24);
    recipe.model.layers = "1024,1024";
    recipe.optimizer = optimizer_options(MGPU_OPTIMIZER_SGD, 0.1);
    const UserSteps alone(device, recipe);
    alone.step(recipe.examples);
    const Parameters expected = alone.model.read();
    together(recipe, [&](Rank &me, const Recipe &mine) {
        const UserSteps fed(me.device, mine);
        if (me.rank == 1)
            fed.accumulate(rows_of(recipe.examples, 20, 4));
        fed.step(rows_of(recipe.examples, 0, me.rank == 0 ? 20 : 0));
        EXPECT_TRUE(all_close(fed.model.read(), expected));
    });
}

TEST_P(DataParallelSteps, RankZerosStatisticsAndInputScaleReachThemAll) {
    Recipe recipe = regression(8);
    recipe.model.standardize_inputs = true;
    const std::vector<double> values(6, 2.0);
    together(recipe, [&](Rank &me, Recipe mine) {
        mine.model.input_scale = me.rank == 0 ? 0.5f : 0;
        const UserSteps fed(me.device, mine);
        if (me.rank == 0)
            ok(mgpu_model_write_statistics(fed.model, MGPU_SIDE_INPUTS, values.data(),
                                           values.data(), 6));
        fed.step(recipe.examples);
        fed.wait();
        std::vector<double> mean(6), deviation(6);
        ok(mgpu_model_read_statistics(fed.model, MGPU_SIDE_INPUTS, mean.data(), deviation.data(),
                                      6));
        EXPECT_EQ(mean, values);
        EXPECT_EQ(mgpu_model_describe(fed.model)->input_scale, 0.5f);
    });
}

TEST_P(DataParallelSteps, OneRanksOwnGradientReachesThemAll) {
    const Recipe recipe = showing_gradients(regression(8));
    const auto teach = [&](const UserSteps &fed) {
        ok(mgpu_trainer_forward(fed.trainer, nullptr, Input(fed.device, recipe.examples.inputs),
                                Output(fed.device, 8, 3)));
        ok(mgpu_trainer_backward(fed.trainer, nullptr, Input(fed.device, recipe.examples.targets),
                                 {}));
    };
    const UserSteps alone(device, recipe);
    teach(alone);
    ok(mgpu_trainer_update(alone.trainer));
    const Parameters expected = alone.model.read();
    together(recipe, [&](Rank &me, const Recipe &mine) {
        const UserSteps fed(me.device, mine);
        if (me.rank == 1)
            teach(fed);
        ok(mgpu_trainer_update(fed.trainer));
        fed.wait();
        EXPECT_TRUE(all_close(fed.model.read(), expected));
    });
}

TEST_P(DataParallelSteps, OneRanksNaNIsSkippedOrReportedByAll) {
    for (bool skips : {false, true}) {
        Recipe recipe = regression(8);
        recipe.training.skip_non_finite = skips;
        const UserSteps alone(device, recipe);
        alone.steps(recipe, 0, skips ? 3 : 1);
        const Parameters expected = alone.model.read();
        together(recipe, [&](Rank &me, const Recipe &mine) {
            UserSteps fed(me.device, mine);
            fed.trainer.watch_every(me.rank + 1); // they look at different steps
            Examples bad = mine.examples;
            bad.inputs(2, 2) = me.rank == 2 ? NAN : 0;
            for (int i = 0; i < 4; i++)
                fed.step(i == 1 ? bad : mine.examples);
            EXPECT_EQ(mgpu_trainer_wait(fed.trainer, nullptr),
                      skips ? MGPU_OK : MGPU_ERROR_NON_FINITE);
            EXPECT_EQ(fed.trainer.progress().step, skips ? 4 : 1);
            EXPECT_TRUE(all_close(fed.model.read(), expected, 1e-5));
        });
    }
}

TEST_P(DataParallelSteps, ALaterStepReportsOneRanksNaNToAllAtOnce) {
    Recipe recipe = regression(2);
    recipe.model.layers = "";
    together(recipe, [&](Rank &me, const Recipe &mine) {
        UserSteps fed(me.device, mine);
        if (me.rank == 0)
            fed.trainer.watch_every(5); // so it sees the NaN long before the others
        Examples bad = mine.examples;
        bad.inputs(1, 2) = me.rank == 2 ? NAN : 0;
        fed.step(mine.examples);
        fed.step(bad);
        for (int i = 2; i < 127; i++)
            ok(mgpu_trainer_update(fed.trainer));
        EXPECT_TRUE(fails(mgpu_trainer_update(fed.trainer), MGPU_ERROR_NON_FINITE, "step 2:"));
        fed.step(mine.examples);
        fed.wait();
        EXPECT_EQ(fed.trainer.progress().step, 2);
    });
}

TEST_P(DataParallelSteps, WritesDuringARunMustBeAlike) {
    together(regression(8), [&](Rank &me, const Recipe &mine) {
        const UserSteps fed(me.device, mine);
        for (const bool alike : {true, false}) {
            fed.step(mine.examples);
            fed.wait();
            const float bias[3] = {1, 2, 3};
            if (alike || me.rank == 0)
                ok(mgpu_model_write_parameter(fed.model, "mlp/mlp_l1/bias", bias, 3));
            fed.step(mine.examples);
            const mgpu_status status = mgpu_trainer_finish(fed.trainer);
            EXPECT_TRUE(alike ? testing::AssertionResult(status == MGPU_OK)
                              : refused(status, "written during the run"));
        }
    });
}

TEST_P(DataParallelSteps, ARunOnSourcesStopsAtOneStepOnAll) {
    struct Context {
        const Examples &all;
        int rank;
        mgpu_trainer *trainer;
    };
    const Recipe recipe = regression();
    const UserSteps alone(device, recipe);
    for (int i = 0; i < 4; i++)
        alone.step(recipe.examples);
    const Parameters expected = alone.model.read();
    together(recipe, [&](Rank &me, Recipe mine) {
        Context context = {recipe.examples, me.rank, nullptr};
        mine.training.user = &context;
        mine.training.source = [](void *user, int64_t step, mgpu_matrix *x, mgpu_matrix *y,
                                  mgpu_step_options *) {
            const auto *c = static_cast<Context *>(user);
            const auto [first, rows] = share_of(c->rank, step);
            if (rows > 0) {
                *x = mgpu_matrix_packed(&c->all.inputs.values[6 * first], MGPU_F64, rows, 6);
                *y = mgpu_matrix_packed(&c->all.targets.values[3 * first], MGPU_F64, rows, 3);
            }
            if (step == 3 && c->rank == 1)
                mgpu_trainer_request_stop(c->trainer);
            return MGPU_OK;
        };
        const UserSteps fed(me.device, mine);
        context.trainer = fed.trainer;
        fed.trainer.run(9);
        EXPECT_EQ(fed.trainer.progress().step, 4);
        EXPECT_TRUE(all_close(fed.model.read(), expected, 1e-5));
    });
}

} // namespace
} // namespace mgpu_test
