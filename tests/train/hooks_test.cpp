// When hooks run, what they are told, and how a run ends early.
#include <atomic>
#include <csignal>
#include <thread>

#include "tests/support/job.h"

namespace mgpu_test {
namespace {

using Steps = std::vector<int64_t>;

class Hooks : public BackendTest {
protected:
    Job job{device, Recipe()};
    Trainer &trainer = job.trainer;
    mgpu_hook_options when = defaults(mgpu_hook_options_init);
};
MGPU_TEST_ON(backends, Hooks);

TEST_P(Hooks, RunOnceAtEachStepWhereTheyAreDue) {
    const auto &at_end = trainer.watch(when);
    const auto &by_steps = trainer.watch_every(4);
    when.at_end = false;
    const auto &never = trainer.watch(when);
    when.every_epochs = 2;
    const auto &by_epochs = trainer.watch(when);
    when.every_steps = 4;
    when.at_start = when.at_end = true;
    const auto &by_all = trainer.watch(when);
    trainer.run(6);
    trainer.run(20);
    EXPECT_EQ(steps_of(at_end), (Steps{6, 20}));
    EXPECT_EQ(steps_of(by_steps), (Steps{4, 6, 8, 12, 16, 20}));
    EXPECT_EQ(steps_of(never), Steps{});
    EXPECT_EQ(steps_of(by_epochs), (Steps{10, 20}));
    EXPECT_EQ(steps_of(by_all), (Steps{0, 4, 6, 6, 8, 10, 12, 16, 20}));
}

TEST_P(Hooks, WithHugeIntervalsRunOnlyAtTheEnd) {
    when.every_steps = when.every_epochs = INT64_MAX;
    when.every_seconds = 1e300;
    const auto &calls = trainer.watch(when);
    trainer.run(7);
    EXPECT_EQ(steps_of(calls), Steps{7});
}

TEST_P(Hooks, ByTheClockRunAtTheFirstLookAfterTheirTime) {
    when.at_end = false;
    when.every_seconds = 0.002;
    const auto &calls = trainer.watch(when);
    trainer.watch_every(2, [](const mgpu_progress &) {
        std::this_thread::sleep_for(std::chrono::milliseconds(3));
        return MGPU_OK;
    });
    trainer.run(6);
    EXPECT_GE(calls.size(), 2u);
}

TEST_P(Hooks, RunInTheOrderInWhichTheyWereAdded) {
    std::string order;
    for (char letter : {'a', 'b', 'c'})
        trainer.watch_every(letter == 'b' ? 1 : 2, [&order, letter](const mgpu_progress &) {
            order += letter;
            return MGPU_OK;
        });
    trainer.run(2);
    EXPECT_EQ(order, "babc");
}

TEST_P(Hooks, AreToldWhereTrainingStands) {
    EXPECT_EQ(trainer.progress().steps_per_epoch, 5);
    const auto &calls = trainer.watch_every(1);
    trainer.run(11);
    double seconds = 0;
    for (const auto &[progress, scores] : calls) {
        EXPECT_EQ(progress.epoch, progress.step / 5);
        EXPECT_EQ(progress.last_step, 11);
        EXPECT_EQ(progress.learning_rate, 0.01);
        EXPECT_GE(progress.seconds, seconds);
        EXPECT_EQ(scores.rows, progress.step % 5 == 0 ? 5 : 8);
        seconds = progress.seconds;
    }
    EXPECT_GT(seconds, 0);
    EXPECT_EQ(trainer.progress().step, 11);
    EXPECT_EQ(trainer.progress().epoch, 2);
}

// Every hook that there is room for, each with its own window over the same steps.
TEST_P(Hooks, ScoreTheRowsSinceTheirOwnLastCall) {
    std::vector<const std::vector<HookCall> *> hooks;
    for (int interval = 1; interval <= MGPU_MAX_HOOKS; interval++)
        hooks.push_back(&trainer.watch_every(interval));
    trainer.run(19);
    const std::vector<HookCall> &steps = *hooks[0];
    for (const auto *calls : hooks) {
        int64_t step = 0;
        for (const auto &[progress, scores] : *calls) {
            Table totals(1, 3);
            for (; step < progress.step; step++) {
                const mgpu_scores &one = steps[step].scores;
                totals =
                    totals + Table{{one.loss, one.accuracy, 1}} * static_cast<double>(one.rows);
            }
            EXPECT_TRUE(
                close(Table{{scores.loss, scores.accuracy, 1}} * static_cast<double>(scores.rows),
                      totals, 1e-9, 0));
        }
        EXPECT_EQ(step, 19);
    }
}

TEST_P(Hooks, ScoreABatchAsItWasBeforeItsUpdate) {
    Job whole(device, Recipe(8));
    when.at_start = true;
    const auto &calls = whole.trainer.watch(when);
    const mgpu_scores before = whole.model.evaluate(whole.data, MGPU_LOSS_CROSS_ENTROPY);
    whole.trainer.run(1);
    ASSERT_EQ(calls.size(), 2u);
    EXPECT_TRUE(close(losses_of(calls), {{NAN, before.loss}}));
    EXPECT_EQ(calls[0].scores.rows, 0);
    EXPECT_EQ(calls[1].scores.accuracy, before.accuracy);
}

TEST_P(Hooks, AddedLaterScoreOnlyLaterSteps) {
    trainer.run(2);
    const auto &calls = trainer.watch(when);
    trainer.run(3);
    EXPECT_EQ(calls.at(0).scores.rows, 8);
}

TEST_P(Hooks, GetNoAccuracyFromARegression) {
    Job regression(device, Recipe(8, 6, 3, MGPU_LOSS_MSE));
    const auto &calls = regression.trainer.watch(when);
    regression.trainer.run(1);
    EXPECT_TRUE(std::isnan(calls.at(0).scores.accuracy));
}

TEST_P(Hooks, MayChangeTheWeightsThatTheNextStepUses) {
    Parameters zeros = job.model.read();
    for (Table &parameter : zeros)
        parameter = parameter * 0;
    const auto &calls = trainer.watch_every(1, [&](const mgpu_progress &) {
        job.model.write(zeros);
        return MGPU_OK;
    });
    trainer.run(4);
    EXPECT_NEAR(calls.at(3).scores.loss, std::log(3), 1e-6);
}

TEST_P(Hooks, EndTheRunWithTheirStatus) {
    trainer.watch_every(3, [](const mgpu_progress &progress) {
        return progress.step == 6 ? MGPU_ERROR_CALLBACK : MGPU_OK;
    });
    const auto &later = trainer.watch_every(3);
    EXPECT_TRUE(fails(mgpu_trainer_run(trainer, 12), MGPU_ERROR_CALLBACK, "hook"));
    EXPECT_EQ(trainer.progress().step, 6);
    EXPECT_EQ(steps_of(later), Steps{3});
    EXPECT_TRUE(same_bits(job.weights_at(12), Job(device, Recipe()).weights_at(12)));
}

TEST_P(Hooks, MayNotStartARunInsideTheRun) {
    trainer.watch_every(2, [&](const mgpu_progress &) { return mgpu_trainer_run(trainer, 9); });
    EXPECT_TRUE(refused(mgpu_trainer_run(trainer, 5), "hook"));
    EXPECT_EQ(trainer.progress().step, 2);
}

TEST_P(Hooks, AreRefusedWhenBadOrTooMany) {
    const mgpu_hook_fn idle = [](void *, const mgpu_progress *, const mgpu_scores *) {
        return MGPU_OK;
    };
    const auto add = [&](auto field, auto value) {
        mgpu_hook_options options = when;
        options.*field = value;
        return mgpu_trainer_add_hook(trainer, idle, nullptr, &options);
    };
    EXPECT_TRUE(refused(mgpu_trainer_add_hook(trainer, nullptr, nullptr, nullptr), "hook"));
    EXPECT_TRUE(refused(add(&mgpu_hook_options::every_steps, -1), "-1"));
    EXPECT_TRUE(refused(add(&mgpu_hook_options::every_epochs, -2), "-2"));
    EXPECT_TRUE(refused(add(&mgpu_hook_options::every_seconds, NAN), "nan"));
    for (int i = 0; i < MGPU_MAX_HOOKS; i++)
        ok(mgpu_trainer_add_hook(trainer, idle, nullptr, nullptr));
    EXPECT_TRUE(refused(mgpu_trainer_add_hook(trainer, idle, nullptr, nullptr), "16"));
}

class Stopping : public Hooks {};
MGPU_TEST_ON(backends, Stopping);

TEST_P(Stopping, FromAHookEndsTheRunThereAndOnlyThatRun) {
    const auto &at_end = trainer.watch(when);
    const auto &stopper = trainer.watch_every(3, [&](const mgpu_progress &progress) {
        if (progress.step == 3)
            mgpu_trainer_request_stop(trainer);
        return MGPU_OK;
    });
    trainer.run(100);
    trainer.run(7);
    EXPECT_EQ(steps_of(at_end), (Steps{3, 7}));
    EXPECT_EQ(steps_of(stopper), (Steps{3, 6, 7}));
}

TEST_P(Stopping, BetweenRunsEndsTheNextOne) {
    const auto &at_end = trainer.watch(when);
    mgpu_trainer_request_stop(trainer);
    trainer.run(100);
    EXPECT_LE(trainer.progress().step, 1);
    EXPECT_EQ(at_end.size(), 1u);
    EXPECT_TRUE(same_bits(job.weights_at(7), Job(device, Recipe()).weights_at(7)));
}

std::atomic<mgpu_trainer *> signalled_trainer;

// The run has no end of its own, and no hook that would make the host look.
TEST_P(Stopping, FromASignalOnAnotherThreadEndsAfterAWholeStep) {
    signalled_trainer = trainer;
    const auto before =
        std::signal(SIGUSR1, [](int) { mgpu_trainer_request_stop(signalled_trainer); });
    std::thread signaller([] {
        std::this_thread::sleep_for(std::chrono::milliseconds(20));
        std::raise(SIGUSR1);
    });
    EXPECT_EQ(mgpu_trainer_run(trainer, INT64_MAX), MGPU_OK);
    signaller.join();
    std::signal(SIGUSR1, before);
    EXPECT_TRUE(
        same_bits(job.model.read(), Job(device, Recipe()).weights_at(trainer.progress().step)));
}

TEST_P(Stopping, AtAStepThatIsPastChangesNothing) {
    const Parameters expected = job.weights_at(4);
    EXPECT_TRUE(same_bits(job.weights_at(2), expected));
    EXPECT_EQ(trainer.progress().step, 4);
    EXPECT_TRUE(refused(mgpu_trainer_run(trainer, -1), "-1"));
}

} // namespace
} // namespace mgpu_test
