// Discovery, placement, memory, and the conventions for errors, messages and options.
#include <cstdio>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <thread>
#include <unistd.h>

#include "tests/support/assertions.h"
#include "tests/support/files.h"
#include "tests/support/training.h"

namespace mgpu_test {
namespace {

std::vector<mgpu_device_info> list_devices() {
    int count = -1;
    ok(mgpu_device_list(nullptr, 0, 0, &count));
    std::vector<mgpu_device_info> infos(count);
    ok(mgpu_device_list(infos.data(), sizeof infos[0], count, &count));
    return infos;
}

struct Placement {
    mgpu_status status;
    std::string device, warnings;
};

Placement place(const std::string &name, bool soft = false) {
    Placement result{};
    auto options = defaults(mgpu_device_options_init);
    options.name = name.c_str();
    options.allow_soft_placement = soft;
    options.log_user = &result.warnings;
    options.log = [](void *warnings, mgpu_log_level level, const char *message) {
        if (level == MGPU_LOG_WARNING)
            *static_cast<std::string *>(warnings) += message;
    };
    mgpu_device *device = nullptr;
    mgpu_device_info info{};
    result.status = mgpu_device_create(&options, &device);
    if (device)
        info = *mgpu_device_describe(device);
    result.device = info.name;
    mgpu_device_destroy(device);
    return result;
}

TEST(Discovery, ListsTheCpuAndThenEachGpu) {
    const auto infos = list_devices();
    ASSERT_GE(infos.size(), 1 + gpu_backends().size());
    for (int i = 0; i < static_cast<int>(infos.size()); i++) {
        EXPECT_EQ(infos[i].name, i == 0 ? "cpu" : "gpu:" + std::to_string(i - 1));
        EXPECT_EQ(infos[i].gpu, i - 1);
        EXPECT_EQ(infos[i].compute_capability > 0, i > 0);
        EXPECT_STRNE(infos[i].product, "");
        EXPECT_GT(infos[i].processors, 0);
        EXPECT_GT(infos[i].memory_bytes, 0);
    }
}

TEST(Discovery, FillsNoMoreThanTheCapacity) {
    mgpu_device_info infos[2] = {};
    int count = 0;
    ok(mgpu_device_list(infos, sizeof *infos, 1, &count));
    EXPECT_EQ(static_cast<size_t>(count), list_devices().size());
    EXPECT_STREQ(infos[0].name, "cpu");
    EXPECT_STREQ(infos[1].name, "");
    EXPECT_TRUE(refused(mgpu_device_list(nullptr, sizeof *infos, 1, &count), "infos"));
    EXPECT_TRUE(refused(mgpu_device_list(infos, sizeof *infos, 1, nullptr), "count"));
    for (size_t size : {size_t{1}, sizeof infos})
        EXPECT_TRUE(refused(mgpu_device_list(infos, size, 1, &count), "sizeof"));
}

TEST(Placing, AutoTakesAGpuIfThereIsOne) {
    EXPECT_EQ(place("auto").device, list_devices().size() > 1 ? "gpu:0" : "cpu");
}

TEST(Placing, TakesTensorFlowsSpellings) {
    for (const char *name : {"cpu", "/cpu:0", "/device:CPU:0"})
        EXPECT_EQ(place(name).device, "cpu") << name;
    for (const mgpu_device_info &info : list_devices())
        for (const char *prefix : {"gpu:", "/gpu:", "/device:GPU:"})
            EXPECT_EQ(place(prefix + std::to_string(info.gpu)).device,
                      info.gpu < 0 ? "" : info.name);
}

TEST(Placing, RefusesOtherNames) {
    for (std::string name : {"", "tpu", "gpu:", "gpu:-1", "gpu:1x", "gpux", "gpu:99999999999"})
        EXPECT_TRUE(refused(place(name, true).status, "'" + name + "'"));
}

TEST(Placing, AMissingGpuIsAnErrorUnlessFallbackIsAllowed) {
    const std::string missing = "gpu:" + std::to_string(list_devices().size() - 1);
    EXPECT_TRUE(fails(place(missing).status, MGPU_ERROR_NOT_FOUND, "soft placement"));
    const Placement soft = place(missing, true);
    EXPECT_EQ(soft.device, place("auto").device);
    EXPECT_NE(soft.warnings, "");
}

TEST(Placing, RefusesBadThreadCountsAndInstructionSets) {
    auto options = defaults(mgpu_device_options_init);
    options.threads = -1;
    mgpu_device *device = nullptr;
    EXPECT_TRUE(refused(mgpu_device_create(&options, &device), "threads"));
    EXPECT_EQ(device, nullptr);
    const ScopedVariable isa("MGPU_CPU_ISA", "mmx");
    EXPECT_TRUE(refused(place("cpu").status, "mmx"));
}

TEST(Errors, EachThreadHasItsOwnMessage) {
    ASSERT_TRUE(refused(place("first").status, "first"));
    std::thread([] {
        EXPECT_STREQ(mgpu_last_error(), "");
        EXPECT_TRUE(refused(place("second").status, "second"));
    }).join();
    EXPECT_TRUE(refused(MGPU_ERROR_ARGUMENT, "first"));
    EXPECT_TRUE(refused(place(std::string(100000, 'x')).status, "xxx"));
}

TEST(Errors, DestroyingNullDoesNothing) {
    const std::string before = mgpu_last_error();
    mgpu_trainer_destroy(nullptr);
    mgpu_model_destroy(nullptr);
    mgpu_dataset_destroy(nullptr);
    mgpu_metric_destroy(nullptr);
    mgpu_device_destroy(nullptr);
    EXPECT_EQ(mgpu_last_error(), before);
}

// A program that was compiled against older headers passes a shorter struct.
TEST(Options, FieldsBeyondTheGivenSizeAreNeitherWrittenNorRead) {
    mgpu_device_options options{};
    options.memory_limit = -1;
    mgpu_device_options_init(&options, offsetof(mgpu_device_options, memory_limit));
    EXPECT_EQ(options.memory_limit, -1);
    EXPECT_STREQ(options.name, "auto");
    mgpu_device *device = nullptr;
    EXPECT_EQ(mgpu_device_create(&options, &device), MGPU_OK);
    mgpu_device_destroy(device);
}

TEST(Logging, WarningsAloneGoToStderrUnlessThereIsALog) {
    const auto printed = [](mgpu_log_fn log) {
        mgpu_device_options options;
        mgpu_device_options_init(&options, sizeof options);
        options.name = "gpu:99";
        options.allow_soft_placement = true;
        options.log = log;
        mgpu_device *device = nullptr;
        mgpu_model *model = nullptr;
        testing::internal::CaptureStderr();
        EXPECT_EQ(mgpu_device_create(&options, &device), MGPU_OK);
        EXPECT_EQ(mgpu_model_create(device, 2, 2, nullptr, &model), MGPU_OK); // logs its layers
        mgpu_model_destroy(model);
        mgpu_device_destroy(device);
        return testing::internal::GetCapturedStderr();
    };
    const std::string text = printed(nullptr);
    EXPECT_TRUE(testing::internal::RE::FullMatch(
        text, "mgpu: warning: [^\n]*; falling back to another device\n"))
        << text;
    EXPECT_EQ(printed(mgpu_log_nowhere), "");
}

TEST(Logging, ToAFileGivesTimeStampedLines) {
    const TempDir folder;
    FILE *file = std::fopen((folder / "log").c_str(), "w");
    ASSERT_NE(file, nullptr);
    mgpu_log_to_file(file, MGPU_LOG_INFO, "100%s done");
    mgpu_log_to_file(file, MGPU_LOG_WARNING, "careful");
    std::fclose(file);
    const std::string log = read_file(folder / "log");
    EXPECT_TRUE(testing::internal::RE::FullMatch(
        log, "[^\n]*[0-9]{2}:[0-9]{2}[^\n]*100%s done\n[^\n]*warning[^\n]*careful\n"))
        << log;
}

TEST(Logging, HasColourOnlyOnATerminalThatWantsIt) {
    const int terminal = posix_openpt(O_RDWR | O_NOCTTY);
    if (terminal < 0)
        GTEST_SKIP() << "there are no terminals, as in a chroot without /dev/pts";
    ASSERT_TRUE(grantpt(terminal) == 0 && unlockpt(terminal) == 0);
    FILE *screen = fdopen(open(ptsname(terminal), O_WRONLY | O_NOCTTY), "w");
    const auto line = [&] {
        std::string text;
        for (char c = 0; read(terminal, &c, 1) == 1 && c != '\n';)
            text += c;
        return text.substr(std::strlen("2000-01-01 00:00:00 "));
    };
    const ScopedVariable kind("TERM", "xterm"), allowed("NO_COLOR", nullptr);
    ok(mgpu_log_in_color(screen, "green", "with no size, as under mpirun"));
    EXPECT_EQ(line(), "with no size, as under mpirun\r");
    const winsize size = {24, 80, 0, 0};
    ASSERT_EQ(ioctl(terminal, TIOCSWINSZ, &size), 0);
    ok(mgpu_log_in_color(screen, "green", "done"));
    EXPECT_EQ(line(), "\033[32mdone\033[0m\r");
    mgpu_log_to_file(screen, MGPU_LOG_WARNING, "careful");
    EXPECT_EQ(line(), "\033[33mwarning: careful\033[0m\r");
    EXPECT_TRUE(refused(mgpu_log_in_color(screen, "pink", "done"), "'pink'"));

    const TempDir folder;
    FILE *file = std::fopen((folder / "log").c_str(), "w");
    for (const char *name :
         {"gray", "red", "green", "yellow", "blue", "magenta", "cyan", "white", "crimson"})
        ok(mgpu_log_in_color(file, name, name));
    std::fclose(file);
    EXPECT_EQ(read_file(folder / "log").find('\033'), std::string::npos);

    const ScopedVariable refusal("NO_COLOR", "1");
    ok(mgpu_log_in_color(screen, "green", "done"));
    EXPECT_EQ(line(), "done\r");
    std::fclose(screen);
    ::close(terminal);
}

class CpuDevice : public BackendTest {};
MGPU_TEST_ON(cpu_backends, CpuDevice);

TEST_P(CpuDevice, HasTheInstructionSetAndThreadsThatWereAskedFor) {
    const Device three(GetParam(), 3);
    EXPECT_EQ(three.info.product, GetParam());
    EXPECT_EQ(three.info.processors, 3);
}

class DeviceMemory : public BackendTest {};
MGPU_TEST_ON(backends, DeviceMemory);

// Allocations come and go in a random order, and each must keep its own bytes.
TEST_P(DeviceMemory, BuffersAreAlignedAndApart) {
    for (const char *separate : {"0", "1"}) {
        const ScopedVariable variable("MGPU_SEPARATE_ALLOCATIONS", separate);
        const Device own(GetParam());
        Random random(1);
        std::vector<std::pair<void *, std::string>> slots(16);
        for (int turn = 0; turn < 150; turn++) {
            auto &[memory, bytes] = slots[random.below(16)];
            std::string held = bytes + "?";
            ok(mgpu_device_copy(own, held.data(), memory, static_cast<int64_t>(bytes.size())));
            ASSERT_TRUE(held == bytes + "?") << "turn " << turn;
            mgpu_device_free(own, memory);

            const int64_t size = random.pick({0, 1, 255, 256, 257, 5003, 70001, 700001});
            bytes.assign(size, static_cast<char>(turn));
            ok(mgpu_device_alloc(own, size, &memory));
            ASSERT_EQ(reinterpret_cast<uintptr_t>(memory) % 256, 0u);
            ok(mgpu_device_copy(own, memory, bytes.data(), size));
        }
    }
}

TEST_P(DeviceMemory, CopiesLargeArraysInEveryDirection) {
    Random random(2);
    const std::vector<int64_t> values = random.indices(700001, INT64_MAX);
    const auto bytes = static_cast<int64_t>(values.size() * sizeof values[0]);
    const Memory first(device, bytes), second(device, bytes, Role::output, 1);
    std::vector<int64_t> back(values.size()), again(values.size());
    ok(mgpu_device_copy(device, first.data(), values.data(), bytes));
    ok(mgpu_device_copy(device, second.data(), first.data(), bytes));
    ok(mgpu_device_copy(device, back.data(), second.data(), bytes));
    ok(mgpu_device_copy(device, again.data(), back.data(), bytes));
    EXPECT_TRUE(again == values);
    second.read();
}

TEST_P(DeviceMemory, RunningOutLeavesTheDeviceUsable) {
    void *memory = nullptr;
    for (int64_t bytes : {2 * device.info.memory_bytes, INT64_MAX - 1, INT64_MAX})
        EXPECT_TRUE(fails(mgpu_device_alloc(device, bytes, &memory), MGPU_ERROR_MEMORY, "buffer"));
    EXPECT_TRUE(refused(mgpu_device_alloc(device, -1, &memory), "-1"));
    EXPECT_TRUE(refused(mgpu_device_copy(device, nullptr, &memory, 1), "NULL"));
    EXPECT_EQ(memory, nullptr);
    const Output p(device, {{1, 1}});
    ok(mgpu_softmax(device, p, p));
    EXPECT_TRUE(close(p.read(), {{0.5, 0.5}}));
}

} // namespace
} // namespace mgpu_test
