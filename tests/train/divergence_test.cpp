// A step that is not finite never reaches the weights.
#include "tests/support/files.h"
#include "tests/support/user_steps.h"

namespace mgpu_test {
namespace {

bool all_finite(const Parameters &parameters) {
    for (const Table &parameter : parameters)
        for (double value : parameter.values)
            if (!std::isfinite(value))
                return false;
    return true;
}

constexpr mgpu_optimizer_kind optimizer_kinds[] = {MGPU_OPTIMIZER_SGD, MGPU_OPTIMIZER_MOMENTUM,
                                                   MGPU_OPTIMIZER_ADAM, MGPU_OPTIMIZER_ADAM_TF1,
                                                   MGPU_OPTIMIZER_ADAMW};

class Divergence : public BackendTest {
protected:
    // Returns the number of steps that were applied.
    int64_t check_stops_cleanly(const Recipe &recipe, const Parameters &start = {}) {
        Job job(device, recipe), twin(device, recipe);
        if (!start.empty()) {
            job.model.write(start);
            twin.model.write(start);
        }
        const auto &calls = job.trainer.watch_every(1000);
        const mgpu_status status = mgpu_trainer_run(job.trainer, 100);
        const int64_t done = job.trainer.progress().step;
        EXPECT_TRUE(fails(status, MGPU_ERROR_NON_FINITE, "step " + std::to_string(done + 1)));
        EXPECT_TRUE(calls.empty());
        EXPECT_TRUE(all_finite(job.model.read()));
        EXPECT_TRUE(same_bits(job.model.read(), twin.weights_at(done)));
        return done;
    }

    // One weight and one row, for which the loss is (w x - target)^2.
    static Recipe line(double x, double target, mgpu_optimizer_kind kind, double lr) {
        Recipe recipe(1, 1, 1, MGPU_LOSS_MSE);
        recipe.examples = {Table(1, 1, x), Table(1, 1, target), {}, {}};
        recipe.model.layers = "";
        recipe.optimizer = optimizer_options(kind, lr);
        recipe.optimizer.weight_decay = 0;
        return recipe;
    }

    static Parameters slope(double w) { return {Table(1, 1, w), Table(1, 1)}; }
};
MGPU_TEST_ON(backends, Divergence);

// In the first batch, in the middle of an epoch, and in its short last batch.
TEST_P(Divergence, ABadRowStopsTheRunAtItsStep) {
    for (auto kind : optimizer_kinds)
        for (auto [row, value] : {std::pair{0, NAN}, {29, INFINITY}, {36, NAN}}) {
            Recipe recipe;
            recipe.optimizer.kind = kind;
            recipe.training.shuffle = false;
            recipe.examples.inputs(row, 2) = value;
            EXPECT_EQ(check_stops_cleanly(recipe), row / 8) << "optimizer " << kind;
        }
}

TEST_P(Divergence, ARateThatIsTooHighStopsTheRun) {
    Recipe recipe(37, 6, 3, MGPU_LOSS_MSE);
    recipe.optimizer = optimizer_options(MGPU_OPTIMIZER_SGD, 30);
    EXPECT_GT(check_stops_cleanly(recipe), 0);
}

TEST_P(Divergence, AGradientOverflowsUnderAFiniteLoss) {
    for (auto kind : optimizer_kinds)
        EXPECT_EQ(check_stops_cleanly(line(1e30, 1e10, kind, 1e-3), slope(0)), 0) << kind;
}

TEST_P(Divergence, AnUpdateOverflowsUnderAFiniteGradient) {
    for (auto kind : {MGPU_OPTIMIZER_SGD, MGPU_OPTIMIZER_MOMENTUM})
        EXPECT_EQ(check_stops_cleanly(line(1e10, 1e10, kind, 1e20), slope(0)), 0) << kind;
    // Here it is the square of the gradient.
    EXPECT_EQ(check_stops_cleanly(line(1e15, 1e10, MGPU_OPTIMIZER_ADAM, 1e-3), slope(0)), 0);
}

// The input is so small that the loss, the gradient and the step are all far from overflowing.
TEST_P(Divergence, AWeightNearTheLargestFloatIsNotPushedOver) {
    for (auto kind : {MGPU_OPTIMIZER_ADAM, MGPU_OPTIMIZER_ADAM_TF1})
        check_stops_cleanly(line(1e-20, 1e19, kind, 1e38), slope(3e38));
}

TEST_P(Divergence, LargeButFiniteStepsAreApplied) {
    const Job job(device, line(1e4, 1e4, MGPU_OPTIMIZER_SGD, 1));
    job.model.write(slope(0));
    EXPECT_TRUE(close(job.weights_at(1)[0], {{2e8}}));
}

TEST_P(Divergence, TrainingGoesOnOnceTheWeightsAreMended) {
    const Job job(device, Recipe());
    const Parameters good = job.weights_at(3);
    Parameters bad = good;
    bad[3](0, 1) = NAN;
    job.model.write(bad);
    for (int attempt = 0; attempt < 2; attempt++)
        EXPECT_TRUE(fails(mgpu_trainer_run(job.trainer, 9), MGPU_ERROR_NON_FINITE, "step 4"));
    job.model.write(good);
    EXPECT_TRUE(same_bits(job.weights_at(9), Job(device, Recipe()).weights_at(9)));
}

class UnwatchedSteps : public BackendTest {
protected:
    UnwatchedSteps() {
        recipe.model = model_options("");
        recipe.model.executor = MGPU_EXECUTOR_LAYERED;
        bad.inputs(1, 2) = NAN;
    }

    Recipe recipe = regression(2);
    Examples bad = recipe.examples;
};
MGPU_TEST_ON(backends, UnwatchedSteps);

// The step before a check, and the one after it, which takes longest to be reported.
TEST_P(UnwatchedSteps, ReportANanWithin128StepsAndThenLearnAgain) {
    for (const auto &[diverging, reporting] : {std::pair{64, 128}, {65, 192}}) {
        const UserSteps fed(device, recipe);
        fed.steps(recipe, 0, diverging - 1);
        const Parameters last_good = fed.model.read();
        fed.step(bad);
        fed.steps(recipe, diverging, reporting - 1);
        EXPECT_TRUE(fails(fed.give(mgpu_trainer_step, recipe.examples, nullptr),
                          MGPU_ERROR_NON_FINITE, "step " + std::to_string(diverging) + ":"));
        EXPECT_EQ(fed.trainer.progress().step, diverging - 1);
        EXPECT_TRUE(same_bits(fed.model.read(), last_good));
        fed.steps(recipe, 0, 64); // no stale copy reports it again
        fed.wait();
        EXPECT_EQ(fed.trainer.progress().step, diverging + 63);
        EXPECT_FALSE(same_bits(fed.model.read(), last_good));
    }
    EXPECT_EQ(device.warnings, 0) << device.log;
}

TEST_P(UnwatchedSteps, AreReportedByASaveWhichKeepsTheLastGoodStep) {
    const TempDir folder;
    const std::string model = folder / "model", state = folder / "state";
    const UserSteps fed(device, recipe), other(device, recipe);
    fed.step(recipe.examples);
    ok(mgpu_model_save(fed.model, model.c_str()));
    fed.step(bad);
    fed.step(recipe.examples);
    EXPECT_TRUE(fails(mgpu_model_save(fed.model, model.c_str()), MGPU_ERROR_NON_FINITE, model));
    EXPECT_TRUE(fails(mgpu_trainer_save(fed.trainer, state.c_str()), MGPU_ERROR_NON_FINITE, state));
    ok(mgpu_trainer_load(other.trainer, state.c_str()));
    EXPECT_EQ(other.trainer.progress().step, 1);
    EXPECT_TRUE(fails(mgpu_trainer_wait(fed.trainer, nullptr), MGPU_ERROR_NON_FINITE, "step 2:"));
    ok(mgpu_model_save(fed.model, model.c_str()));
}

TEST_P(UnwatchedSteps, ThatEndBeforeTheReportLeaveAWarning) {
    UserSteps(device, recipe).step(bad);
    EXPECT_EQ(device.warnings, 1);
    EXPECT_NE(device.log.find("diverged at step 1,"), std::string::npos) << device.log;
}

} // namespace
} // namespace mgpu_test
