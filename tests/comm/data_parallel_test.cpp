// Training on several ranks, against the same job on one device.
#include <utility>

#include "tests/comm/ranks.h"
#include "tests/support/files.h"
#include "tests/support/job.h"

namespace mgpu_test {
namespace {

Recipe dropping(int64_t rows = 37) {
    Recipe recipe(rows);
    recipe.model = model_options("7,5", 0.8f);
    recipe.data.same_rows = true;
    return recipe;
}

class DataParallel : public BackendTest {
protected:
    void together(int count, const std::function<void(Rank &)> &body) {
        on_ranks(places_for(device, GetParam(), count), [&](Rank &me) {
            ok(me.create());
            body(me);
        });
    }

    static Recipe on(const Rank &me, Recipe recipe) {
        recipe.data.comm = me.comm;
        return recipe;
    }

    static void expect_replicas_alike(const Rank &me, const Parameters &weights) {
        std::string bits;
        for (const Table &t : weights)
            bits.append(reinterpret_cast<const char *>(t.values.data()), 8 * t.values.size());
        EXPECT_TRUE(me.meet(bits) == std::vector<std::string>(me.ranks.count, bits));
    }

    static void expect_close(const Parameters &actual, const Parameters &expected,
                             double tolerance) {
        for (size_t i = 0; i < expected.size(); i++)
            EXPECT_TRUE(close(actual[i], expected[i], tolerance, 0)) << "parameter " << i;
    }

    // `of_rank` makes a rank's recipe from that of the lone device.
    void expect_as_alone(int count, const Recipe &recipe, int64_t steps, double tolerance,
                         const std::function<Recipe(int, Recipe)> &of_rank = nullptr) {
        SCOPED_TRACE(testing::Message() << count << " ranks");
        Job alone(device, recipe);
        const auto &expected_calls = alone.trainer.watch_every(0);
        const Parameters expected = alone.weights_at(steps);
        const mgpu_scores expected_scores = alone.model.evaluate(alone.data, recipe.training.loss);
        together(count, [&](Rank &me) {
            Recipe mine = on(me, of_rank ? of_rank(me.rank, recipe) : recipe);
            mine.model.seed += me.rank; // rank 0's weights must reach the others
            Job job(me.device, mine);
            const auto &calls = job.trainer.watch_every(0);
            const Parameters weights = job.weights_at(steps);
            expect_close(weights, expected, tolerance);
            expect_replicas_alike(me, weights);
            const mgpu_scores scores = job.model.evaluate(job.data, recipe.training.loss);
            for (const auto &[ours, theirs] :
                 {std::pair(calls.at(0).scores, expected_calls.at(0).scores),
                  std::pair(scores, expected_scores)}) {
                EXPECT_EQ(ours.rows, theirs.rows);
                EXPECT_NEAR(ours.loss, theirs.loss, 10 * tolerance);
                EXPECT_NEAR(ours.accuracy, theirs.accuracy, 10 * tolerance);
            }
        });
    }
};
MGPU_TEST_ON(backends, DataParallel);

// At a rate of 1, a step of SGD shows the gradient itself.
TEST_P(DataParallel, OneStepHasTheGradientsOfOneDeviceInEveryExecutor) {
    for (const Path &path : paths_of(device)) {
        Recipe recipe = dropping();
        recipe.model.executor = path.executor;
        recipe.model.precision = path.precision;
        recipe.optimizer = optimizer_options(MGPU_OPTIMIZER_SGD, 1);
        recipe.training.seed = test_seed();
        recipe.training.batch_size = 29;
        if (path.executor != MGPU_EXECUTOR_RESIDENT)
            for (int count : {1, 2, 3, 8})
                expect_as_alone(count, recipe, 1,
                                path.precision == MGPU_PRECISION_BF16 ? 1e-4 : 1e-6);
    }
}

TEST_P(DataParallel, TwentyStepsAgreeWithOneDevice) {
    for (int count : {2, 3, 8})
        expect_as_alone(count, dropping(), 20, 1e-5);
}

// The frozen layer lies between the members' gradients, and the last batch leaves a rank empty.
TEST_P(DataParallel, AnEnsembleAgreesWithOneDevice) {
    Recipe recipe = dropping(10);
    recipe.model.members = 3;
    recipe.training.clip_norm = 0.3;
    recipe.training.trainable_scopes = "mlp_l1,mlp_l2";
    for (const mgpu_executor executor : {MGPU_EXECUTOR_LAYERED, MGPU_EXECUTOR_FUSED}) {
        recipe.model.executor = executor;
        expect_as_alone(3, recipe, 3, 1e-5);
    }
}

class SpatialDataParallel : public DataParallel {};
MGPU_TEST_ON(spatial_backends, SpatialDataParallel);

// The second batch has two rows, and so leaves a rank empty.
TEST_P(SpatialDataParallel, ConvolutionsAgreeWithOneDevice) {
    Recipe recipe(10, 5 * 4 * 2);
    recipe.model = model_options("conv3k3,pool2,conv4k1,5", 0.8f);
    recipe.model.image = {5, 4, 2};
    recipe.model.inference_batch_size = 4;
    recipe.data.same_rows = true;
    recipe.optimizer = optimizer_options(MGPU_OPTIMIZER_SGD, 0.5);
    expect_as_alone(3, recipe, 3, 1e-6);
}

TEST_P(DataParallel, AShortBatchLeavesRanksEmpty) {
    expect_as_alone(4, dropping(10), 5, 1e-5);
    expect_as_alone(4, dropping(3), 2, 1e-5);
}

TEST_P(DataParallel, FrozenLayersKeepTheirBits) {
    for (const char *scopes : {"mlp_l1", "mlp_l0/bias,mlp_l2"}) {
        Recipe recipe = dropping();
        recipe.training.trainable_scopes = scopes;
        expect_as_alone(2, recipe, 6, 1e-5);
    }
}

TEST_P(DataParallel, RanksBringTheirOwnRowsOrNone) {
    Recipe recipe = dropping(12);
    recipe.data.same_rows = recipe.training.shuffle = false;
    recipe.training.batch_size = 12;
    const auto own_rows = [](int rank, Recipe mine) {
        const int64_t starts[] = {0, 0, 9, 9, 12}, rows = starts[rank + 1] - starts[rank];
        mine.examples.inputs = slice_rows(mine.examples.inputs, starts[rank], rows);
        mine.examples.targets = slice_rows(mine.examples.targets, starts[rank], rows);
        return mine;
    };
    expect_as_alone(4, recipe, 5, 1e-5, own_rows);

    recipe.training.batch_size = 2;
    recipe.training.shuffle = true;
    together(4, [&](Rank &me) {
        Job job(me.device, on(me, own_rows(me.rank, recipe)));
        const auto &calls = job.trainer.watch_every(1);
        expect_replicas_alike(me, job.weights_at(6));
        std::vector<int64_t> rows;
        rows.reserve(calls.size());
        for (const HookCall &call : calls)
            rows.push_back(call.scores.rows);
        EXPECT_EQ(rows, (std::vector<int64_t>{4, 3, 2, 2, 1, 4}));
    });
}

// The second layer is a bucket. The last rank has no rows, and must make the same cuts.
TEST_P(DataParallel, ALargeModelGoesInBuckets) {
    Recipe recipe(2);
    recipe.model = model_options("1024,1024");
    recipe.data.same_rows = true;
    recipe.optimizer = optimizer_options(MGPU_OPTIMIZER_SGD, 0.1);
    expect_as_alone(3, recipe, simulated() ? 1 : 2, 1e-6);
}

// The third step replays the stretches between its all-reduces, and the fourth is short.
TEST_P(DataParallel, BucketsGiveTheSameBitsWithGraphsOrWithout) {
    if (!device.is_gpu())
        GTEST_SKIP() << "only a GPU has graphs";
    Recipe recipe(7);
    recipe.model = model_options("1024,1024");
    recipe.training.batch_size = 2;
    recipe.data.same_rows = true;
    recipe.optimizer = optimizer_options(MGPU_OPTIMIZER_SGD, 0.1);
    Parameters weights[2];
    for (const int direct : {0, 1}) {
        const ScopedVariable variable("MGPU_NO_GRAPHS", direct ? "1" : "0");
        together(2, [&](Rank &me) {
            const int warnings = me.device.warnings;
            const Parameters mine = Job(me.device, on(me, recipe)).weights_at(4);
            EXPECT_EQ(me.device.warnings, warnings) << me.device.log;
            expect_replicas_alike(me, mine);
            if (me.rank == 0)
                weights[direct] = mine;
        });
    }
    EXPECT_TRUE(same_bits(weights[0], weights[1]));
}

TEST_P(DataParallel, ASmallModelSendsOneMessageAStepAndALargeOneMore) {
    static thread_local int messages;
    static thread_local decltype(mgpu_ranks::sum) sum;
    if (device.is_gpu())
        GTEST_SKIP() << "the sums that it counts are the host's";
    for (const auto &[layers, expected] : {std::pair("7", 3), std::pair("1024,1024", 6)}) {
        on_ranks({GetParam(), GetParam()}, [&, layers = layers, expected = expected](Rank &me) {
            sum = std::exchange(me.ranks.sum, [](void *user, float *values, int64_t count) {
                messages++;
                return sum(user, values, count);
            });
            ok(me.create());
            Recipe recipe = on(me, dropping());
            recipe.model.layers = layers;
            Job(me.device, recipe).trainer.run(3);
            EXPECT_TRUE(expected == 3 ? messages == 3 : messages >= expected) << messages;
        });
    }
}

TEST_P(DataParallel, AllStopWhereOneAsksWhateverTheirHooks) {
    const TempDir folder;
    together(3, [&](Rank &me) {
        const Parameters expected = Job(me.device, on(me, dropping())).weights_at(12);
        const std::string note(1300, 'n'); // several messages long
        Parameters at_seven;
        {
            Job job(me.device, on(me, dropping()));
            if (me.rank > 0)
                job.trainer.watch_every(2 + me.rank, [&](const mgpu_progress &at) {
                    if (me.rank == 2 && at.step == 4)
                        mgpu_trainer_request_stop(job.trainer);
                    return MGPU_OK;
                });
            ok(mgpu_trainer_use_folder(job.trainer, folder.path().c_str(), nullptr));
            job.trainer.run(11);
            EXPECT_EQ(job.trainer.progress().step, 4);
            ok(mgpu_trainer_set_note(job.trainer, (note + std::to_string(me.rank)).c_str()));
            at_seven = job.weights_at(7);
        }
        const Job resumed(me.device, on(me, dropping()));
        ok(mgpu_trainer_use_folder(resumed.trainer, folder.path().c_str(), nullptr));
        EXPECT_EQ(resumed.trainer.progress().step, 7);
        EXPECT_EQ(mgpu_trainer_note(resumed.trainer), note + "0");
        EXPECT_TRUE(same_bits(resumed.model.read(), at_seven));
        EXPECT_TRUE(same_bits(resumed.weights_at(12), expected));
        EXPECT_EQ(resumed.trainer.progress().first_step, 7);
    });
}

TEST_P(DataParallel, ReplicasMeetAgainAfterOneTrainsAlone) {
    together(2, [&](Rank &me) {
        const Recipe recipe = dropping();
        const Job job(me.device, on(me, recipe));
        job.trainer.run(2);
        if (me.rank == 1) {
            const Dataset own(me.device, recipe.examples, &recipe.data);
            Trainer(job.model, own, recipe.trainer_options()).run(2);
        }
        expect_replicas_alike(me, job.weights_at(3));
    });
}

TEST_P(DataParallel, AnEvaluationFailsOnAllRanksOrOnNone) {
    together(2, [&](Rank &me) {
        Recipe recipe = on(me, dropping());
        const Job job(me.device, recipe);
        const auto evaluate = [&](const Model &model) {
            mgpu_scores scores;
            return mgpu_model_evaluate(model, job.data, recipe.training.loss, &scores);
        };
        EXPECT_TRUE(refused(evaluate(Model(me.device, 6 + me.rank, 3, recipe.model)),
                            me.rank == 0 ? "rank 1: " : "7"));
        recipe.model.inference_batch_size = 4 + 30 * me.rank;
        const Model unlike(me.device, 6, 3, recipe.model);
        EXPECT_EQ(unlike.evaluate(job.data, recipe.training.loss).rows, 37);
        EXPECT_EQ(job.model.evaluate(job.data, recipe.training.loss).rows, 37);
    });
}

TEST_P(DataParallel, AHookThatWritesOnOneRankFailsTheRun) {
    together(2, [&](Rank &me) {
        Job job(me.device, on(me, dropping()));
        job.trainer.watch_every(1, [&](const mgpu_progress &) {
            const float bias[3] = {1, 2, 3};
            return me.rank == 0 ? MGPU_OK
                                : mgpu_model_write_parameter(
                                      job.model, job.model.names().back().c_str(), bias, 3);
        });
        EXPECT_TRUE(refused(mgpu_trainer_run(job.trainer, 2), "written during the run"));
    });
}

TEST_P(DataParallel, NoRankAppliesAStepThatDivergesOnOne) {
    Recipe recipe = dropping();
    recipe.training.shuffle = false;
    recipe.examples.inputs(23, 0) = NAN; // in the last rank's share of the third batch
    together(2, [&](Rank &me) {
        const Parameters before = Job(me.device, on(me, recipe)).weights_at(2);
        const Job job(me.device, on(me, recipe));
        for (int attempt = 0; attempt < 2; attempt++)
            EXPECT_TRUE(fails(mgpu_trainer_run(job.trainer, 9), MGPU_ERROR_NON_FINITE, "step 3:"));
        EXPECT_TRUE(same_bits(job.model.read(), before));
    });
}

TEST_P(DataParallel, RanksThatDifferAreRefusedTogether) {
    const std::pair<std::function<void(Recipe &)>, const char *> changes[] = {
        {[](Recipe &r) { r.model.layers = "7,6"; }, "ranks 0 and 1 differ in the model's layers"},
        {[](Recipe &r) { r.model.dropout_keep_prob = 0.5; }, "layers"},
        {[](Recipe &r) { r.optimizer.lr = 1; }, "optimizer"},
        {[](Recipe &r) { r.training.batch_size = 4; }, "batch size"},
        {[](Recipe &r) { r.training.seed = 4; }, "seed"},
        {[](Recipe &r) { r.training.trainable_scopes = "mlp_l0"; }, "trainable scopes"},
        {[](Recipe &r) { r.training.batch_size = -1; }, "batch_size is -1"}};
    together(2, [&](Rank &me) {
        for (const auto &[change, cause] : changes) {
            Recipe recipe = on(me, dropping());
            if (me.rank == 1)
                change(recipe);
            EXPECT_TRUE(refused(plan(me.device, recipe), cause));
        }
        Recipe recipe = on(me, dropping());
        EXPECT_TRUE(
            refused(mgpu_trainer_run(Job(me.device, recipe).trainer, me.rank), "last_step"));
        recipe.model.executor = MGPU_EXECUTOR_RESIDENT;
        EXPECT_TRUE(fails(plan(me.device, recipe), MGPU_ERROR_UNSUPPORTED, "one rank alone"));
        EXPECT_ANY_THROW(Job(me.device, on(me, dropping(30 + me.rank))));
        EXPECT_NE(std::string(mgpu_last_error()).find("the data set's rows"), std::string::npos);
    });
}

TEST_P(DataParallel, ALossAfterItsStepsCheckpointIsSavedTogether) {
    const TempDir folder;
    const std::string path = folder / "run";
    auto saving = defaults(mgpu_checkpoint_options_init);
    saving.every_steps = 1;
    for (const bool finishes : {false, true, false}) {
        together(2, [&](Rank &me) {
            const Recipe recipe = on(me, Recipe());
            const Input x(me.device, recipe.examples.inputs),
                y(me.device, recipe.examples.targets, recipe.examples.target_layout);
            const Model model(me.device, 6, 3, recipe.model);
            const Trainer trainer(model, nullptr, recipe.trainer_options());
            ok(mgpu_trainer_add_validation(trainer, nullptr, nullptr));
            ok(mgpu_trainer_use_folder(trainer, path.c_str(), &saving));
            ok(mgpu_trainer_step(trainer, x, y, nullptr));
            if (finishes)
                ok(mgpu_trainer_finish(trainer));
            const int64_t step = trainer.progress().step;
            ok(mgpu_trainer_validate(trainer, step));
            EXPECT_EQ(mgpu_trainer_validation(trainer)->since_improvement, step - 1);
        });
    }
}

TEST_P(DataParallel, ValidatesOnRankZerosLossesAndState) {
    const TempDir folder;
    const std::string path = folder / "run";
    for (int64_t last_step : {2, 9}) { // the second time, only rank 0 reads what the first saved
        together(2, [&](Rank &me) {
            Job job(me.device, on(me, dropping()));
            auto options = defaults(mgpu_validation_options_init);
            options.patience = 3 + me.rank;
            EXPECT_TRUE(refused(mgpu_trainer_add_validation(job.trainer, nullptr, &options),
                                "differ in patience"));
            options.patience = 3;
            options.plateau_patience = 1;
            ok(mgpu_trainer_add_validation(job.trainer, nullptr, &options));
            job.trainer.watch_every(1, [&](const mgpu_progress &p) {
                return mgpu_trainer_validate(job.trainer, me.rank == 0 ? p.step : -p.step);
            });
            ok(mgpu_trainer_use_folder(job.trainer, path.c_str(), nullptr));
            expect_replicas_alike(me, job.weights_at(last_step));
            EXPECT_EQ(job.trainer.progress().step, std::min<int64_t>(last_step, 4));
            EXPECT_EQ(mgpu_trainer_validation(job.trainer)->best_step, 1);
        });
    }
}

} // namespace
} // namespace mgpu_test
