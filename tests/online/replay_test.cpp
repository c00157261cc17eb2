// The replay buffer. Its rows are read from a checkpoint, as a user would.
#include <set>

extern "C" {
#include "host/checkpoint/checkpoint.h"
}
#include "tests/online/online.h"

namespace mgpu_test {
namespace {

class Replay : public OnRanks {
protected:
    std::vector<double> stored(const UserSteps &fed, const char *tensor) const {
        const std::string path = folder / "saved";
        ok(mgpu_trainer_save(fed.trainer, path.c_str()));
        mgpu_tensors contents;
        ok(mgpu_checkpoint_read(path.c_str(), &contents));
        const mgpu_array *array = mgpu_tensors_find(&contents, tensor);
        std::vector<double> values(mgpu_array_count(array));
        for (size_t i = 0; i < values.size(); i++)
            values[i] = mgpu_array_get(array, static_cast<int64_t>(i));
        mgpu_tensors_free(&contents);
        return values;
    }

    // Each row's one input is its number, and its target the negative.
    static Recipe numbered(int64_t rows) {
        Recipe recipe(rows, 1, 1, MGPU_LOSS_MSE);
        recipe.examples.inputs = tabulate(rows, 1, [](int64_t r, int64_t) { return double(r); });
        recipe.examples.targets = recipe.examples.inputs * -1;
        recipe.training.batch_size = 0;
        recipe.model.layers = "";
        return recipe;
    }

    TempDir folder;
};
MGPU_TEST_ON(backends, Replay);

TEST_P(Replay, HoldsAUniformSampleWhateverTheCallsAndTheDevice) {
    Recipe recipe = numbered(4000);
    const auto sample = [&](const Device &on, int64_t at_once) {
        const UserSteps fed(on, recipe);
        ok(mgpu_trainer_add_replay(fed.trainer, 400));
        for (int64_t first = 0; first < 4000; first += at_once) {
            const Examples e = rows_of(recipe.examples, first, std::min(at_once, 4000 - first));
            ok(first == at_once
                   ? mgpu_trainer_remember(fed.trainer, HostArray(e.inputs, MGPU_F64, true),
                                           HostArray(e.targets, MGPU_F32, false), nullptr)
                   : fed.give(mgpu_trainer_remember, e, nullptr));
        }
        std::vector<double> rows = stored(fed, "replay/inputs"),
                            targets = stored(fed, "replay/targets");
        for (size_t i = 0; i < rows.size(); i++)
            EXPECT_EQ(targets[i], -rows[i]);
        return rows;
    };
    const std::vector<double> rows = sample(device, 4000);
    EXPECT_EQ(std::set<double>(rows.begin(), rows.end()).size(), 400u);
    int quarters[4] = {};
    for (const double row : rows)
        quarters[static_cast<int>(row) / 1000]++;
    for (const int count : quarters)
        EXPECT_NEAR(count, 100, 30); // 3.6 standard deviations
    EXPECT_EQ(sample(device, 333), rows);
    EXPECT_EQ(sample(Device("portable", 1), 1500), rows);
    recipe.training.seed = 1;
    EXPECT_NE(sample(device, 4000), rows);
}

TEST_P(Replay, LeavesOutRowsThatWouldSpoilAStep) {
    Recipe recipe(8, 1, 2, MGPU_LOSS_MSE);
    Examples e = {{{0}, {1}, {NAN}, {3}, {4}, {5}, {1e300}, {7}}, Table(8, 2), {MGPU_F64}, {}};
    e.targets(3, 0) = INFINITY, e.targets(4, 1) = NAN;
    const UserSteps fed(device, recipe);
    ok(mgpu_trainer_add_replay(fed.trainer, 4));
    const Input rows(device, {{2}, {0}, {1}, {1}, {3}, {-1}, {1}, {4}}), columns(device, {{1, 0}});
    mgpu_step_options options = with_row_weights(rows);
    options.column_weights = columns;
    ok(fed.give(mgpu_trainer_remember, e, &options));
    EXPECT_EQ(stored(fed, "replay/inputs"), (std::vector<double>{0, 4, 7, 0}));
    EXPECT_EQ(stored(fed, "replay/row_weights"), (std::vector<double>{2, 3, 4, 0}));
    EXPECT_TRUE(refused(mgpu_trainer_replay(fed.trainer, 20, &options), "row_weights"));
    options.row_weights = {};
    ok(mgpu_trainer_replay(fed.trainer, 20, &options));
    ok(mgpu_trainer_update(fed.trainer));
    EXPECT_EQ(fed.wait().rows, 20);

    const UserSteps classifier(device, Recipe(4, 1, 3));
    ok(mgpu_trainer_add_replay(classifier.trainer, 3));
    ok(classifier.give(mgpu_trainer_remember,
                       {{{9}, {8}, {255}, {6}}, {{-1}, {3}, {2}, {0}}, {MGPU_U8}, {MGPU_I32}},
                       nullptr));
    EXPECT_EQ(stored(classifier, "replay/targets"), (std::vector<double>{2, 0, 0}));
    ok(mgpu_trainer_replay(classifier.trainer, 30, nullptr));
    ok(mgpu_trainer_update(classifier.trainer));
    EXPECT_TRUE(close(bounds_of(classifier.model), {{6 / 255.0}, {1}}));
}

TEST_P(Replay, KeepsJacobiansWithTheirUnknownEntries) {
    Recipe recipe(3, 1, 1, MGPU_LOSS_MSE);
    recipe.training.derivative_weight = 1;
    const UserSteps fed(device, recipe);
    ok(mgpu_trainer_add_replay(fed.trainer, 2));
    ok(fed.give(mgpu_trainer_remember, {{{1}, {2}, {3}}, {{0, NAN}, {0, INFINITY}, {0, 5}}, {}, {}},
                nullptr));
    EXPECT_EQ(stored(fed, "replay/inputs"), (std::vector<double>{1, 3}));
    ok(mgpu_trainer_replay(fed.trainer, 9, nullptr));
    ok(mgpu_trainer_update(fed.trainer));
    EXPECT_GT(fed.wait().loss, 1);
}

TEST_P(Replay, AddsToAStepAsTheRowsThemselvesWould) {
    Recipe recipe = showing_gradients(regression(9));
    recipe.model.standardize_inputs = true;
    recipe.examples.inputs = recipe.examples.inputs + Table(1, 6, 1e9);
    recipe.examples.input_layout = {MGPU_F64};
    const UserSteps replayed(device, recipe), plain(device, recipe);
    const Table mean(1, 6, 1e9), deviation(1, 6, 1);
    for (const UserSteps *fed : {&replayed, &plain})
        ok(mgpu_model_write_statistics(fed->model, MGPU_SIDE_INPUTS, mean.values.data(),
                                       deviation.values.data(), 6));
    EXPECT_TRUE(
        refused(mgpu_trainer_replay(replayed.trainer, 1, nullptr), "mgpu_trainer_add_replay"));
    ok(mgpu_trainer_add_replay(replayed.trainer, 5));
    ok(mgpu_trainer_replay(replayed.trainer, 11, nullptr)); // of an empty buffer

    const Examples old = rows_of(recipe.examples, 0, 1), current = rows_of(recipe.examples, 1, 8);
    const Input half(device, {{0.5}}), total(device, {{5.5}});
    const mgpu_step_options each = with_row_weights(half), all = with_row_weights(total);
    ok(replayed.give(mgpu_trainer_remember, old, &each));
    ok(mgpu_trainer_replay(replayed.trainer, 11, nullptr));
    replayed.step(current);
    plain.accumulate(old, &all);
    plain.step(current);
    EXPECT_EQ(replayed.wait().rows, 19);
    EXPECT_TRUE(all_close(replayed.model.read(), plain.model.read()));
}

// At a rate of 0 the loss is the mean square of the numbers that were drawn.
TEST_P(Replay, DrawsEvenlyAndAnewForEachStepAndCall) {
    Recipe recipe = numbered(100);
    recipe.optimizer = optimizer_options(MGPU_OPTIMIZER_SGD, 0);
    const UserSteps fed(device, recipe);
    fed.model.write({Table(1, 1), Table(1, 1)});
    ok(mgpu_trainer_add_replay(fed.trainer, 1000));
    ok(fed.give(mgpu_trainer_remember, recipe.examples, nullptr));
    const auto loss_of = [&](std::initializer_list<int64_t> calls) {
        for (const int64_t rows : calls)
            ok(mgpu_trainer_replay(fed.trainer, rows, nullptr));
        ok(mgpu_trainer_update(fed.trainer));
        return fed.wait().loss;
    };
    const std::string start = folder / "start";
    ok(mgpu_trainer_save(fed.trainer, start.c_str()));
    const double first = loss_of({2000}), second = loss_of({2000});
    EXPECT_NEAR(first, 3283.5, 230); // 3.5 standard deviations
    EXPECT_NE(first, second);
    ok(mgpu_trainer_load(fed.trainer, start.c_str()));
    EXPECT_NEAR(loss_of({1000, 1000}), first, 1e-6);
}

TEST_P(Replay, GivesEachRankItsOwnSample) {
    const Recipe recipe = numbered(64);
    together(2, recipe, [&](Rank &me, const Recipe &mine) {
        const UserSteps fed(me.device, mine);
        ok(mgpu_trainer_add_replay(fed.trainer, 1));
        ok(fed.give(mgpu_trainer_remember, recipe.examples, nullptr));
        ok(mgpu_trainer_replay(fed.trainer, 3, nullptr));
        ok(mgpu_trainer_update(fed.trainer));
        EXPECT_EQ(fed.wait().rows, 6);
        const Table ends = bounds_of(fed.model);
        EXPECT_LT(ends(0, 0), ends(1, 0));
    });
}

class Forgetting : public BackendTest {};
MGPU_TEST_ON(cpu_backends, Forgetting);

// A flow that drifts through its states, of which the network sees a narrow band at a time.
TEST_P(Forgetting, IsWhatAClosureDoesWithoutReplay) {
    Random random(3);
    const auto state_at = [&](double centre, int64_t rows) {
        const Table x = random.uniform(rows, 1, 0.3) + Table(1, 1, centre);
        return Examples{
            x,
            tabulate(rows, 1, [&](int64_t r, int64_t) { return std::sin(2 * x(r, 0)); }),
            {},
            {}};
    };
    const auto error_on_first_state = [&](bool replays) {
        Recipe recipe(1, 1, 1, MGPU_LOSS_MSE);
        recipe.model = model_options("32,32");
        recipe.model.activation = MGPU_ACTIVATION_TANH;
        recipe.training.batch_size = 0;
        const UserSteps fed(device, recipe);
        ok(mgpu_trainer_add_replay(fed.trainer, 256));
        for (int step = 0; step < 1500; step++) {
            const Examples e = state_at(-2 + step / 375.0, 32);
            ok(mgpu_trainer_replay(fed.trainer, replays ? 32 : 0, nullptr));
            ok(fed.give(mgpu_trainer_remember, e, nullptr));
            fed.step(e);
        }
        return fed.model.evaluate(Dataset(device, state_at(-1.7, 200)), MGPU_LOSS_MSE).rmse;
    };
    const double with = error_on_first_state(true), without = error_on_first_state(false);
    std::cout << "RMS error on the first state: " << with << " with replay, " << without
              << " without\n";
    EXPECT_LT(with, 0.1);
    EXPECT_GT(without, 0.4);
}

} // namespace
} // namespace mgpu_test
