// The same job gives the same bits, however it is run.
#include "tests/support/files.h"
#include "tests/support/job.h"

namespace mgpu_test {
namespace {

// With everything that depends on the step: dropout, shuffling and Adam's corrections.
Recipe stochastic() {
    Recipe recipe;
    recipe.model = model_options("7,5", 0.8f);
    return recipe;
}

class SameBits : public BackendTest {
protected:
    // A failed capture only warns, and would leave these tests comparing direct launches.
    void TearDown() override { EXPECT_EQ(device.warnings, 0) << device.log; }

    static constexpr int64_t steps = 23;
    const Parameters expected = Job(device, stochastic()).weights_at(steps);
};
MGPU_TEST_ON(backends, SameBits);

TEST_P(SameBits, InASecondRunButNotWithAnotherSeed) {
    EXPECT_TRUE(same_bits(Job(Device(GetParam()), stochastic()).weights_at(steps), expected));
    Recipe recipe = stochastic();
    recipe.training.seed = 1;
    EXPECT_FALSE(same_bits(Job(device, recipe).weights_at(steps), expected));
}

TEST_P(SameBits, HoweverTheStepsAreDivided) {
    for (const auto &stops : std::vector<std::vector<int64_t>>{
             {0, 1, 2, 3}, {4, 9}, {5, 5, 10}, {6, 22}, {steps, steps}}) {
        const Job job(device, stochastic());
        for (int64_t stop : stops)
            job.trainer.run(stop);
        EXPECT_TRUE(same_bits(job.weights_at(steps), expected)) << stops[0];
    }
}

TEST_P(SameBits, WithHooksThatUseTheModel) {
    for (int64_t interval : {1, 3}) {
        Job job(device, stochastic());
        job.trainer.watch_every(interval, [&](const mgpu_progress &) {
            job.model.evaluate(job.data, MGPU_LOSS_CROSS_ENTROPY);
            job.model.write(job.model.read());
            return MGPU_OK;
        });
        EXPECT_TRUE(same_bits(job.weights_at(steps), expected)) << interval;
    }
}

TEST_P(SameBits, WithEachDebuggingSwitchOnOrOff) {
    for (const char *name : {"MGPU_NO_GRAPHS", "MGPU_SEPARATE_ALLOCATIONS"})
        for (const char *value : {"0", "1"}) {
            const ScopedVariable variable(name, value);
            EXPECT_TRUE(
                same_bits(Job(Device(GetParam()), stochastic()).weights_at(steps), expected))
                << name << "=" << value;
        }
}

TEST_P(SameBits, WhenAnotherJobSharesTheDevice) {
    const Job first(device, stochastic()), second(device, Recipe(50, 9, 2));
    for (int64_t step = 3; step < steps; step += 3) {
        first.trainer.run(step);
        second.trainer.run(step);
    }
    EXPECT_TRUE(same_bits(first.weights_at(steps), expected));
}

// Long enough for a GPU to replay its longest graph, at places in the epoch that keep changing.
TEST_P(SameBits, OverLongEpochsWithAndWithoutGraphs) {
    Recipe recipe(299, 3, 2);
    recipe.model = model_options("4", 0.8f);
    recipe.training.batch_size = 2;
    const Job job(device, recipe);
    job.trainer.run(7);
    const ScopedVariable variable("MGPU_NO_GRAPHS", "1");
    EXPECT_TRUE(same_bits(job.weights_at(310), Job(Device(GetParam()), recipe).weights_at(310)));
}

// Only the order of sums differs, so the masks and batches must be the same ones.
TEST_P(SameBits, AndNearlySoOnAnotherBackEnd) {
    const Parameters other = Job(Device("portable"), stochastic()).weights_at(steps);
    for (size_t i = 0; i < expected.size(); i++)
        EXPECT_TRUE(close(expected[i], other[i], 1e-5, 0));
}

class ThreadCounts : public BackendTest {};
MGPU_TEST_ON(cpu_backends, ThreadCounts);

TEST_P(ThreadCounts, DoNotChangeATrainedModel) {
    Recipe small(150, 784, 10), tall(4500, 32, 8, MGPU_LOSS_MSE);
    small.model = model_options("64", 0.8f);
    small.training.batch_size = 64;
    tall.model = model_options("64,64");
    tall.training.batch_size = 4096;
    for (const Recipe &recipe : {small, tall}) {
        const Parameters expected = Job(Device(GetParam(), 1), recipe).weights_at(4);
        for (int threads : {2, 3, 8})
            EXPECT_TRUE(same_bits(Job(Device(GetParam(), threads), recipe).weights_at(4), expected))
                << threads << " threads";
    }
}

} // namespace
} // namespace mgpu_test
