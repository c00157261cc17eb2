// mgpu runs inside other programs, and must leave their state as it was.
#include <cfenv>
#include <cfloat>
#include <thread>

#include <omp.h>

#include "tests/support/assertions.h"
#include "tests/support/training.h"

namespace mgpu_test {
namespace {

// Wide enough for a CPU to use its threads.
Parameters train_briefly(const Device &device) {
    Random random(4);
    const int64_t width = device.is_gpu() ? 9 : 300;
    const Dataset data(device, make_examples(random, 64, width, 3));
    const Model model(device, width, 3, model_options("48", 0.5));
    Trainer(model, data, defaults(mgpu_trainer_options_init)).run(4);
    model.evaluate(data, MGPU_LOSS_CROSS_ENTROPY);
    return model.read();
}

bool keeps_subnormals() {
    volatile float least = FLT_MIN;
    volatile float half = least / 2;
    return half * 2 == least;
}

class Guest : public BackendTest {};
MGPU_TEST_ON(backends, Guest);
class CpuGuest : public BackendTest {};
MGPU_TEST_ON(cpu_backends, CpuGuest);

TEST_P(Guest, LeavesTheFloatingPointModeOfEveryThread) {
    const Device pair(GetParam(), 2);
    const auto in_both_threads = [](const std::function<void()> &work) {
#pragma omp parallel num_threads(2)
        work();
    };
    std::fesetround(FE_TOWARDZERO); // LLVM's OpenMP starts and ends each region with this mode
    in_both_threads([] { std::fesetround(FE_TOWARDZERO); });
    train_briefly(pair);
    in_both_threads([] {
        EXPECT_EQ(std::fegetround(), FE_TOWARDZERO);
        EXPECT_TRUE(keeps_subnormals());
        std::fesetround(FE_TONEAREST);
    });
    std::fesetround(FE_TONEAREST);
}

TEST_P(Guest, GivesTheSameBitsOnAnyThreadsUnderTheCallersRounding) {
    std::fesetround(FE_UPWARD);
    EXPECT_TRUE(
        same_bits(train_briefly(Device(GetParam(), 1)), train_briefly(Device(GetParam(), 2))));
    std::fesetround(FE_TONEAREST);
}

// Simulation codes are often built so, as by gfortran -ffpe-trap. The simulator would trap itself.
TEST_P(CpuGuest, SurvivesTheCallersFloatingPointTraps) {
    Random random(4);
    Examples examples = make_examples(random, 70, 5, 3);
    const Dataset good(device, examples);
    examples.inputs = examples.inputs * 1e38;
    const Dataset overflowing(device, examples);
    auto when = defaults(mgpu_hook_options_init);
    when.at_start = true; // its scores are means over no rows
    when.every_seconds = 100;

    feenableexcept(FE_INVALID | FE_DIVBYZERO | FE_OVERFLOW);
    train_briefly(device);
    const Model model(device, 5, 3, model_options("4"));
    Trainer healthy(model, good, defaults(mgpu_trainer_options_init));
    healthy.watch(when);
    healthy.run(3);
    const Trainer diverging(model, overflowing, defaults(mgpu_trainer_options_init));
    const mgpu_status status = mgpu_trainer_run(diverging, 3);
    fedisableexcept(FE_ALL_EXCEPT);
    EXPECT_EQ(status, MGPU_ERROR_NON_FINITE);
}

TEST_P(Guest, LeavesOpenMPsThreadCount) {
    const int before = omp_get_max_threads();
    train_briefly(Device(GetParam(), before + 1));
    EXPECT_EQ(omp_get_max_threads(), before);
}

TEST_P(Guest, PrintsNothing) {
    testing::internal::CaptureStdout();
    testing::internal::CaptureStderr();
    train_briefly(device);
    EXPECT_NE(mgpu_device_create(nullptr, nullptr), MGPU_OK);
    const std::string errors = testing::internal::GetCapturedStderr();
    EXPECT_EQ(testing::internal::GetCapturedStdout() + errors, "");
}

TEST_P(Guest, DevicesOnDifferentThreadsAreIndependent) {
    const Parameters expected = train_briefly(device);
    const Device first(GetParam(), 2), second(GetParam(), 2);
    std::thread other([&] { EXPECT_TRUE(same_bits(train_briefly(second), expected)); });
    EXPECT_TRUE(same_bits(train_briefly(first), expected));
    other.join();
}

// There a team's jobs run on the calling thread alone.
TEST_P(Guest, WorksInsideTheCallersParallelRegion) {
    const Parameters expected = train_briefly(device);
    const Device first(GetParam(), 4), second(GetParam(), 4);
#pragma omp parallel num_threads(2)
    EXPECT_TRUE(same_bits(train_briefly(omp_get_thread_num() ? second : first), expected));
}

} // namespace
} // namespace mgpu_test
