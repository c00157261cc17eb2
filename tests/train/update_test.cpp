// Schedules, clipping and skipped steps.
#include "tests/support/files.h"
#include "tests/support/job.h"

namespace mgpu_test {
namespace {

class Updates : public BackendTest {};
MGPU_TEST_ON(backends, Updates);

mgpu_optimizer_options scheduled(mgpu_optimizer_kind kind, mgpu_schedule schedule) {
    mgpu_optimizer_options rule = optimizer_options(kind, 0.02);
    rule.schedule = schedule;
    rule.warmup_steps = 2;
    rule.decay_steps = schedule == MGPU_SCHEDULE_STEP ? 3 : 7;
    rule.decay_factor = 0.5;
    rule.final_lr = 0.004;
    return rule;
}

double rate_by_the_header(const mgpu_optimizer_options &r, int64_t step) {
    if (step < r.warmup_steps)
        return r.lr * double(step + 1) / double(r.warmup_steps);
    const double p =
        std::min(1.0, double(step - r.warmup_steps) / double(r.decay_steps - r.warmup_steps));
    const double rates[] = {
        r.lr, r.lr * std::pow(r.decay_factor, std::floor(double(step) / double(r.decay_steps))),
        r.final_lr + (r.lr - r.final_lr) * (1 + std::cos(M_PI * p)) / 2,
        r.final_lr + (r.lr - r.final_lr) * (1 - p)};
    return rates[r.schedule];
}

constexpr mgpu_schedule schedules[] = {MGPU_SCHEDULE_CONSTANT, MGPU_SCHEDULE_STEP,
                                       MGPU_SCHEDULE_COSINE, MGPU_SCHEDULE_LINEAR};

TEST(Schedules, FollowTheirFormulas) {
    for (auto schedule : schedules) {
        mgpu_optimizer_options rule = scheduled(MGPU_OPTIMIZER_SGD, schedule);
        rule.decay_steps *= 20;
        for (int64_t step = 0; step < 200; step++)
            EXPECT_NEAR(mgpu_optimizer_learning_rate(&rule, step), rate_by_the_header(rule, step),
                        1e-13)
                << "schedule " << schedule << ", step " << step;
    }
}

// With x = 0 and an absolute error far from 0, the bias's gradient is the same at every step, so
// both SGD and Adam move it by the rate.
TEST_P(Updates, EachStepUsesItsRateInEveryExecutor) {
    for (Path path : paths_of(device))
        for (auto schedule : schedules) {
            Recipe recipe(8, 16, 1, MGPU_LOSS_MSE);
            recipe.examples = {Table(8, 16), Table(8, 1, 1e6), {}, {}};
            recipe.model.layers = "16";
            recipe.model.executor = path.executor;
            recipe.model.precision = path.precision;
            recipe.optimizer = scheduled(MGPU_OPTIMIZER_ADAM, schedule);
            const Job job(device, recipe);
            double moved = 0;
            for (int64_t step = 0; step < 9; step++)
                moved += rate_by_the_header(recipe.optimizer, step);
            EXPECT_NEAR(job.weights_at(9).back()(0, 0), moved, 1e-6)
                << "executor " << path.executor << ", schedule " << schedule;
            EXPECT_NEAR(job.trainer.progress().learning_rate,
                        rate_by_the_header(recipe.optimizer, 8), 1e-13);
        }
}

TEST_P(Updates, BadSchedulesAndNormsAreRefused) {
    const auto with = [&](const std::function<void(Recipe &)> &change) {
        Recipe recipe;
        recipe.optimizer = scheduled(MGPU_OPTIMIZER_SGD, MGPU_SCHEDULE_COSINE);
        change(recipe);
        return plan(device, recipe);
    };
    EXPECT_TRUE(refused(with([](Recipe &r) { r.optimizer.decay_steps = 2; }), "decay_steps is 2"));
    EXPECT_TRUE(refused(with([](Recipe &r) { r.optimizer.warmup_steps = -1; }), "warmup_steps"));
    EXPECT_TRUE(refused(with([](Recipe &r) { r.optimizer.final_lr = 1; }), "final_lr is 1"));
    EXPECT_TRUE(refused(with([](Recipe &r) { r.optimizer.decay_factor = NAN; }), "decay_factor"));
    EXPECT_TRUE(refused(with([](Recipe &r) { r.training.clip_norm = -1; }), "clip_norm is -1"));
    EXPECT_TRUE(refused(with([](Recipe &r) { r.training.huber_delta = 0; }), "huber_delta is 0"));
}

double norm_of_change(const Parameters &from, const Parameters &to) {
    double squares = 0;
    for (size_t i = 0; i < from.size(); i++)
        squares += sum((to[i] - from[i]) * (to[i] - from[i]));
    return std::sqrt(squares);
}

// The wide network's squares are summed in several parts, and one of its layers is frozen.
TEST_P(Updates, ClippingScalesTheWholeGradientDownToTheNorm) {
    for (auto [layers, scopes] : {std::pair{"7", ""}, {"130,130", "mlp_l0,mlp_l2"}}) {
        Recipe recipe;
        recipe.model.layers = layers;
        recipe.model.executor = MGPU_EXECUTOR_LAYERED;
        recipe.training.trainable_scopes = scopes;
        recipe.optimizer = optimizer_options(MGPU_OPTIMIZER_SGD, 1);
        const Parameters start = Job(device, recipe).weights_at(0),
                         whole = Job(device, recipe).weights_at(1);
        const double norm = norm_of_change(start, whole);
        recipe.training.clip_norm = 1.001 * norm;
        EXPECT_TRUE(same_bits(Job(device, recipe).weights_at(1), whole));
        recipe.training.clip_norm = norm / 4;
        const Parameters clipped = Job(device, recipe).weights_at(1);
        for (size_t i = 0; i < start.size(); i++)
            EXPECT_TRUE(close(clipped[i] - start[i], (whole[i] - start[i]) * 0.25, 2e-7));
    }
}

Recipe skipping_recipe() {
    Recipe recipe(32);
    recipe.training.shuffle = false;
    recipe.training.skip_non_finite = true;
    recipe.examples.inputs(9, 2) = NAN;
    return recipe;
}

TEST_P(Updates, ASkippedStepIsAsIfItsBatchWereNotThere) {
    const Recipe recipe = skipping_recipe();
    Recipe without = recipe;
    std::vector<int64_t> kept;
    for (int64_t row = 0; row < 32; row++)
        if (row / 8 != 1)
            kept.push_back(row);
    without.examples.inputs = pick_rows(recipe.examples.inputs, kept);
    without.examples.targets = pick_rows(recipe.examples.targets, kept);
    Job job(device, recipe), twin(device, without);
    const auto &ours = job.trainer.watch_every(1000), &theirs = twin.trainer.watch_every(1000);
    EXPECT_TRUE(same_bits(job.weights_at(12), twin.weights_at(9)));
    EXPECT_EQ(job.trainer.progress().skipped, 3);
    EXPECT_EQ(ours.back().scores.rows, 72);
    EXPECT_EQ(ours.back().scores.loss, theirs.back().scores.loss);
}

TEST_P(Updates, SkippedStepsAndTheScheduleSpanARestart) {
    Recipe recipe = skipping_recipe();
    recipe.optimizer = scheduled(MGPU_OPTIMIZER_ADAMW, MGPU_SCHEDULE_COSINE);
    recipe.training.clip_norm = 0.1;
    const TempDir folder;
    const std::string path = folder / "state.safetensors";
    const Job first(device, recipe), second(device, recipe);
    first.trainer.run(3);
    ok(mgpu_trainer_save(first.trainer, path.c_str()));
    ok(mgpu_trainer_load(second.trainer, path.c_str()));
    EXPECT_TRUE(same_bits(second.weights_at(8), first.weights_at(8)));
    EXPECT_EQ(second.trainer.progress().skipped, 2);
}

} // namespace
} // namespace mgpu_test
