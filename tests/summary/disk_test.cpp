// The log's file: its name, and a disk that is full or refuses it.
#include <sys/resource.h>

#include "tests/summary/log.h"

namespace mgpu_test {
namespace {

class LogFile : public LogTest {};
MGPU_TEST_ON(cpu_backends, LogFile);

// No file of this process may grow beyond the limit. The writing thread takes no SIGXFSZ.
class FullDisk {
public:
    explicit FullDisk(rlim_t bytes) {
        getrlimit(RLIMIT_FSIZE, &before_);
        const rlimit limit = {bytes, before_.rlim_max};
        setrlimit(RLIMIT_FSIZE, &limit);
    }
    ~FullDisk() { setrlimit(RLIMIT_FSIZE, &before_); }

private:
    rlimit before_{};
};

Series write_steps(mgpu_events *events, int64_t first, int64_t end) {
    Series all;
    for (int64_t step = 0; step < end; step++) {
        all.emplace_back(step, step);
        if (step >= first)
            ok(mgpu_events_scalar(events, "x", step, static_cast<double>(step)));
    }
    return all;
}

TEST_P(LogFile, SortsAfterTheOthersWhateverTheirClocksSaid) {
    write_file(folder / "events.out.tfevents.4102444800.zzz", "");
    for (int64_t step = 0; step < 12; step++)
        write_steps(Events(device, folder.path()), step, step + 1);
    EXPECT_EQ(Log(folder.path()).scalars("x"), write_steps(nullptr, 12, 12));
    const std::string last = files_in(folder.path()).back();
    EXPECT_TRUE(testing::internal::RE::FullMatch(
        last, ".*/events\\.out\\.tfevents\\.4102444812\\..*\\.[0-9]+\\.0\\.mgpu"))
        << last;
}

TEST_P(LogFile, CatchesUpWhenAFullDiskHasRoomAgain) {
    mgpu_status while_full;
    {
        const FullDisk full(1000);
        write_steps(events, 0, 100);
        while_full = mgpu_events_flush(events);
        write_steps(events, 100, 200);
        (void)mgpu_events_flush(events);
    }
    EXPECT_TRUE(fails(while_full, MGPU_ERROR_IO, "File too large"));
    const Series all = write_steps(events, 200, 300);
    EXPECT_EQ(events.read().scalars("x"), all);
    EXPECT_EQ(device.warnings, 1) << device.log;
}

TEST_P(LogFile, EndsOnAWholeRecordIfTheDiskStaysFull) {
    {
        const FullDisk full(1000);
        write_steps(events, 0, 100);
        events.close();
    }
    const Series kept = Log(folder.path()).scalars("x");
    EXPECT_GT(kept.size(), 20u);
    EXPECT_EQ(kept, write_steps(nullptr, 100, static_cast<int64_t>(kept.size())));
    EXPECT_EQ(device.warnings, 1) << device.log;
}

TEST_P(LogFile, BoundsWhatItKeepsForAFullDisk) {
    const std::string mebibyte(1 << 20, 'a');
    {
        const FullDisk full(1000);
        for (int step = 0; step < 20; step++)
            ok(mgpu_events_text(events, "t", step, mebibyte.c_str()));
        (void)mgpu_events_flush(events);
    }
    ok(mgpu_events_text(events, "t", 20, "back"));
    EXPECT_TRUE(fails(mgpu_events_flush(events), MGPU_ERROR_IO, "incomplete"));
    const std::vector<int64_t> steps = Log(folder.path()).steps("t");
    EXPECT_EQ(steps.size(), 17u);
    EXPECT_EQ(steps.back(), 20);
}

TEST_P(LogFile, WaitsForAFolderThatCannotBeMade) {
    write_file(folder / "taken", "");
    const Events blocked(device, folder / "taken/log");
    write_steps(blocked, 0, 2);
    EXPECT_TRUE(fails(mgpu_events_flush(blocked), MGPU_ERROR_IO, "taken"));
    std::filesystem::remove(folder / "taken");
    EXPECT_EQ(blocked.read().scalars("x"), (Series{{0, 0}, {1, 1}}));
}

} // namespace
} // namespace mgpu_test
