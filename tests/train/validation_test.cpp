// Validation: the best step, the patience and the plateaus; and the scores of each output.
#include <filesystem>

#include "host/model/output_merit.h"
#include "tests/support/files.h"
#include "tests/support/user_steps.h"

namespace mgpu_test {
namespace {

class Validation : public BackendTest {
protected:
    // The rate is so high, and the validation rows so unlike the others, that their loss wanders.
    static Recipe wandering() {
        Recipe recipe;
        recipe.optimizer.lr = 0.1;
        return recipe;
    }

    // One loss a step, from a hook.
    void give_losses(Job &job, const std::vector<double> &losses) {
        ok(mgpu_trainer_add_validation(job.trainer, nullptr, &options));
        job.trainer.watch_every(1, [&job, losses](const mgpu_progress &p) {
            return mgpu_trainer_validate(job.trainer, losses.at(p.step - 1));
        });
    }

    void use_folder(const Job &job, int64_t every_steps = 0) {
        auto saving = defaults(mgpu_checkpoint_options_init);
        saving.every_steps = every_steps;
        saving.keep = 1;
        ok(mgpu_trainer_use_folder(job.trainer, path.c_str(), &saving));
    }

    std::string checkpoint(int step) const {
        return path + "/model.ckpt-" + std::to_string(step) + ".safetensors";
    }

    std::string best_path() const {
        char best[MGPU_PATH_BYTES] = "";
        ok(mgpu_checkpoint_best(path.c_str(), best));
        return best;
    }

    static const mgpu_validation &of(const Job &job) {
        return *mgpu_trainer_validation(job.trainer);
    }

    Random random{5};
    const Dataset rows{device, make_examples(random, 11, 6, 3)};
    mgpu_validation_options options = defaults(mgpu_validation_options_init);
    const TempDir folder;
    const std::string path = folder / "run";
};
MGPU_TEST_ON(backends, Validation);

TEST_P(Validation, FollowsItsRules) {
    options.patience = 6;
    options.plateau_patience = 2;
    options.plateau_factor = 0.5;
    options.min_lr = 0.002;
    options.min_improvement = 0.1;
    Job job(device, Recipe());
    const auto &at_end = job.trainer.watch_every(0);
    give_losses(job, {NAN, 10, 9.5, 11, 8, 7.9, INFINITY, 9, 9, 9, 9, 0, 0});
    const auto &calls = job.trainer.watch_every(1);
    job.trainer.run(13);
    std::vector<double> rates;
    rates.reserve(calls.size());
    for (const HookCall &call : calls)
        rates.push_back(call.progress.learning_rate);
    EXPECT_EQ(rates, (std::vector<double>{.01, .01, .01, .01, .005, .005, .005, .0025, .0025, .002,
                                          .002}));
    EXPECT_EQ(steps_of(at_end), std::vector<int64_t>{11});
    EXPECT_EQ(job.trainer.progress().last_step, 11);
    EXPECT_EQ(of(job).best_step, 6); // though it was too small an improvement
    EXPECT_EQ(of(job).best_loss, 7.9);
    EXPECT_TRUE(of(job).out_of_patience);
    job.trainer.run(13);
    EXPECT_EQ(job.trainer.progress().step, 11);
}

// A replayed graph, or a kernel of many steps, must not go on with the old rate.
TEST_P(Validation, APlateauGivesTheBitsOfAScheduleInEveryExecutor) {
    options.plateau_patience = 1;
    options.plateau_factor = 0.5;
    for (const Path &way : paths_of(device)) {
        Recipe recipe(32);
        recipe.model.executor = way.executor;
        recipe.model.precision = way.precision;
        const Job job(device, recipe);
        ok(mgpu_trainer_add_validation(job.trainer, nullptr, &options));
        for (int64_t step : {0, 4, 8}) {
            job.trainer.run(step);
            ok(mgpu_trainer_validate(job.trainer, 1));
        }
        recipe.optimizer.schedule = MGPU_SCHEDULE_STEP;
        recipe.optimizer.decay_steps = 4;
        recipe.optimizer.decay_factor = 0.5;
        EXPECT_TRUE(same_bits(job.weights_at(12), Job(device, recipe).weights_at(12)))
            << way.executor;
    }
}

TEST_P(Validation, ResumesBitForBitFromAnyStep) {
    options.every_steps = 2;
    options.patience = 4;
    options.plateau_patience = 2;
    const Job whole(device, wandering());
    ok(mgpu_trainer_add_validation(whole.trainer, rows, &options));
    const Parameters expected = whole.weights_at(100);
    const int64_t end = whole.trainer.progress().step;
    ASSERT_LT(end, 100);
    ASSERT_LT(of(whole).lr_factor, 1);
    EXPECT_EQ(of(whole).scores.loss, whole.model.evaluate(rows, MGPU_LOSS_CROSS_ENTROPY).loss);
    for (int64_t last_step = 3;; last_step += 3) {
        const Job part(device, wandering());
        ok(mgpu_trainer_add_validation(part.trainer, rows, &options));
        use_folder(part);
        const Parameters weights = part.weights_at(last_step);
        if (last_step <= end + 3)
            continue;
        EXPECT_EQ(part.trainer.progress().step, end);
        EXPECT_TRUE(same_bits(weights, expected));
        break;
    }
    EXPECT_EQ(device.warnings, 0) << device.log;
}

TEST_P(Validation, AFolderKeepsItsBestAndGivesIt) {
    Job job(device, Recipe());
    give_losses(job, {3, 1, 2, 2, 2, 2});
    use_folder(job, 1);
    job.trainer.run(6);
    for (int step = 1; step <= 6; step++)
        EXPECT_EQ(std::filesystem::exists(checkpoint(step)), step == 2 || step == 6) << step;
    EXPECT_EQ(best_path(), checkpoint(2));
    mgpu_model *loaded = nullptr;
    ok(mgpu_model_load(device, path.c_str(), nullptr, &loaded));
    EXPECT_TRUE(same_bits(Model(loaded).read(), Job(device, Recipe()).weights_at(2)));
    EXPECT_NE(device.log.find("taking " + checkpoint(2) + ": the best"), std::string::npos);

    std::filesystem::remove(checkpoint(2));
    EXPECT_TRUE(fails(mgpu_model_load(device, path.c_str(), nullptr, &loaded), MGPU_ERROR_NOT_FOUND,
                      "the best checkpoint of"));
}

TEST_P(Validation, ATrainerWithoutItKeepsTheOldBestButNoLongerOffersIt) {
    {
        Job job(device, Recipe());
        give_losses(job, {1, 2});
        use_folder(job);
        job.trainer.run(2);
    }
    const Job later(device, Recipe());
    use_folder(later, 1);
    later.trainer.run(5);
    EXPECT_TRUE(std::filesystem::exists(checkpoint(1)));
    EXPECT_EQ(best_path(), checkpoint(5));
}

TEST_P(Validation, ServesACallersOwnSteps) {
    const Recipe recipe;
    const Model model(device, 6, 3, recipe.model);
    const Trainer trainer(model, nullptr, recipe.trainer_options());
    const Input x(device, recipe.examples.inputs),
        y(device, recipe.examples.targets, recipe.examples.target_layout);
    EXPECT_TRUE(refused(mgpu_trainer_add_validation(trainer, rows, nullptr), "has no epochs"));
    options.patience = 2;
    ok(mgpu_trainer_add_validation(trainer, nullptr, &options));
    ok(mgpu_trainer_use_folder(trainer, path.c_str(), nullptr));
    Parameters best;
    for (double loss : {2, 1, 3, 3}) {
        EXPECT_FALSE(mgpu_trainer_validation(trainer)->out_of_patience);
        ok(mgpu_trainer_step(trainer, x, y, nullptr));
        ok(mgpu_trainer_validate(trainer, loss));
        ok(mgpu_trainer_validate(trainer, 0)); // the step has its loss
        best = loss == 1 ? model.read() : best;
    }
    EXPECT_TRUE(mgpu_trainer_validation(trainer)->out_of_patience);
    ok(mgpu_trainer_finish(trainer));
    mgpu_model *loaded = nullptr;
    ok(mgpu_model_load(device, path.c_str(), nullptr, &loaded));
    EXPECT_TRUE(same_bits(Model(loaded).read(), best));
}

// A hook's failure stands for the kill: the run ends, and saves nothing more.
TEST_P(Validation, ACheckpointHoldsTheLossThatALaterHookGives) {
    {
        Job job(device, Recipe());
        use_folder(job, 2);
        give_losses(job, {1, 2, 2});
        job.trainer.watch_every(3, [](const mgpu_progress &) { return MGPU_ERROR_CALLBACK; });
        EXPECT_EQ(mgpu_trainer_run(job.trainer, 9), MGPU_ERROR_CALLBACK);
    }
    Job resumed(device, Recipe());
    give_losses(resumed, {});
    use_folder(resumed);
    EXPECT_EQ(resumed.trainer.progress().step, 2);
    EXPECT_EQ(of(resumed).since_improvement, 1);
}

TEST_P(Validation, ALossAfterItsStepsCheckpointIsSaved) {
    const Recipe recipe;
    const Input x(device, recipe.examples.inputs),
        y(device, recipe.examples.targets, recipe.examples.target_layout);
    auto saving = defaults(mgpu_checkpoint_options_init);
    saving.every_steps = 1;
    for (int step = 1; step <= 4; step++) {
        const Model model(device, 6, 3, recipe.model);
        const Trainer trainer(model, nullptr, recipe.trainer_options());
        ok(mgpu_trainer_add_validation(trainer, nullptr, nullptr));
        ok(mgpu_trainer_use_folder(trainer, path.c_str(), &saving));
        ok(mgpu_trainer_step(trainer, x, y, nullptr));
        if (step == 3)
            ok(mgpu_trainer_finish(trainer));
        ok(mgpu_trainer_validate(trainer, step));
        EXPECT_EQ(mgpu_trainer_validation(trainer)->since_improvement, step - 1);
    }
}

TEST_P(Validation, ALastBestIsWrittenOrReportedBeforeTheCallReturns) {
    Job job(device, Recipe());
    use_folder(job);
    ok(mgpu_trainer_add_validation(job.trainer, nullptr, nullptr));
    job.trainer.watch_every(0, [&](const mgpu_progress &p) {
        if (p.step == 2)
            std::filesystem::remove_all(path);
        return mgpu_trainer_validate(job.trainer, -p.step);
    });
    job.trainer.run(1);
    const Job reader(device, Recipe());
    ok(mgpu_trainer_add_validation(reader.trainer, nullptr, nullptr));
    ok(mgpu_trainer_load(reader.trainer, checkpoint(1).c_str()));
    EXPECT_EQ(of(reader).best_step, 1);
    EXPECT_TRUE(fails(mgpu_trainer_run(job.trainer, 2), MGPU_ERROR_IO, "step 2 is not saved"));

    use_folder(reader);
    reader.trainer.run(2);
    std::filesystem::remove_all(path);
    EXPECT_TRUE(fails(mgpu_trainer_validate(reader.trainer, -2), MGPU_ERROR_IO, "is not saved"));
}

TEST_P(Validation, AnotherLossStartsItAgainAtTheSameRate) {
    options.plateau_patience = 1;
    Recipe recipe(37, 6, 3, MGPU_LOSS_HUBER);
    recipe.training.accept_changes = "loss,huber_delta";
    Job first(device, recipe);
    give_losses(first, {1, 2});
    first.trainer.run(2);
    Recipe other_delta = recipe, other_loss = recipe;
    other_delta.training.huber_delta = 3;
    other_loss.training.loss = MGPU_LOSS_MSE;
    for (const Recipe *next : {&recipe, &other_delta, &other_loss}) {
        ok(mgpu_trainer_save(first.trainer, path.c_str()));
        for (int start = 0; start < 2; start++) { // the second, before any new validation
            const Job job(device, *next);
            ok(mgpu_trainer_add_validation(job.trainer, nullptr, &options));
            ok(mgpu_trainer_load(job.trainer, path.c_str()));
            EXPECT_EQ(of(job).best_step, next == &recipe ? 1 : -1);
            EXPECT_EQ(of(job).since_improvement, next == &recipe ? 1 : 0);
            EXPECT_EQ(of(job).lr_factor, 0.1);
            ok(mgpu_trainer_save(job.trainer, path.c_str()));
        }
    }
}

TEST_P(Validation, RefusesLossesThatDoNotCompare) {
    Recipe recipe;
    const Job first(device, recipe), second(device, recipe);
    EXPECT_TRUE(refused(mgpu_trainer_add_validation(first.trainer, first.data, nullptr),
                        "is the training set"));
    ok(mgpu_trainer_add_validation(first.trainer, rows, nullptr));
    EXPECT_TRUE(refused(mgpu_trainer_add_validation(first.trainer, rows, nullptr), "already"));
    EXPECT_TRUE(refused(mgpu_trainer_validate(first.trainer, 1), "takes no losses"));
    first.trainer.run(5);
    ok(mgpu_trainer_save(first.trainer, path.c_str()));
    ok(mgpu_trainer_add_validation(second.trainer, first.data, nullptr));
    EXPECT_TRUE(refused(mgpu_trainer_load(second.trainer, path.c_str()),
                        "on 11 rows, but this trainer has 37"));
    recipe.training.accept_changes = "rows";
    const Job third(device, recipe);
    ok(mgpu_trainer_load(third.trainer, path.c_str()));
    ok(mgpu_trainer_add_validation(third.trainer, first.data, nullptr));
    EXPECT_EQ(of(third).best_step, -1);
}

TEST_P(Validation, EachOutputHasItsScoresInTheCallersUnits) {
    Recipe recipe(37, 6, 3, MGPU_LOSS_MSE);
    Table &y = recipe.examples.targets;
    y = tabulate(37, 3, [&](int64_t r, int64_t c) {
        return static_cast<float>(c == 0 ? 7 : c == 1 ? 500 + 100 * y(r, c) : r % 2);
    });
    recipe.model.standardize_targets = true;
    const Job job(device, recipe);
    job.trainer.run(20);
    EXPECT_EQ(mgpu_model_output_scores(job.model, 0), nullptr);
    job.model.evaluate(job.data, MGPU_LOSS_MSE);
    const Output outputs(device, 37, 3);
    ok(mgpu_model_predict(job.model, Input(device, recipe.examples.inputs), outputs));
    const Table errors = outputs.read() - y;
    for (int64_t c = 0; c < 3; c++) {
        const auto mean = [&](const Table &t) {
            return sum(tabulate(37, 1, [&](int64_t r, int64_t) { return t(r, c); })) / 37;
        };
        const Table centred = y - Table(37, 3, mean(y));
        const double mse = mean(errors * errors), variance = mean(centred * centred);
        const mgpu_output_scores &s = *mgpu_model_output_scores(job.model, c);
        EXPECT_TRUE(
            close({{s.rmse, s.bias, s.deviation, s.r_squared}},
                  {{std::sqrt(mse), mean(errors), std::sqrt(variance), c ? 1 - mse / variance : 1}},
                  1e-4, 1e-5))
            << c;
    }
    EXPECT_EQ(mgpu_model_output_scores(job.model, 3), nullptr);
    EXPECT_EQ(mgpu_model_worst_output(job.model), 2); // and not the constant
}

TEST_P(Validation, ASigmoidHasAnAccuracyInEveryExecutor) {
    for (const Path &way : paths_of(device)) {
        Recipe recipe(21, 6, 19, MGPU_LOSS_SIGMOID_CROSS_ENTROPY);
        recipe.model.executor = way.executor;
        recipe.model.precision = way.precision;
        recipe.training.batch_size = 21;
        Job job(device, recipe);
        const Output outputs(device, 21, 19);
        ok(mgpu_model_predict(job.model, Input(device, recipe.examples.inputs), outputs));
        const Table z = outputs.read();
        const Table right = tabulate(21, 19, [&](int64_t r, int64_t c) {
            return (z(r, c) > 0) == (recipe.examples.targets(r, c) > 0.5);
        });
        EXPECT_EQ(job.model.evaluate(job.data, recipe.training.loss).accuracy,
                  sum(right) / (21 * 19));
        EXPECT_EQ(mgpu_model_output_scores(job.model, 18)->accuracy,
                  sum(tabulate(21, 1, [&](int64_t r, int64_t) { return right(r, 18); })) / 21);
        const auto &calls = job.trainer.watch_every(1);
        job.trainer.run(1);
        EXPECT_EQ(calls.at(0).scores.accuracy, sum(right) / (21 * 19)) << way.executor;
    }
}

} // namespace
} // namespace mgpu_test
