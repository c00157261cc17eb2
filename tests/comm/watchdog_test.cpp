extern "C" {
#include "host/comm/watchdog.h"
}

#include <atomic>
#include <future>

#include "tests/support/assertions.h"

namespace mgpu_test {
namespace {

class Watchdog : public testing::Test {
protected:
    void start(double timeout) {
        auto options = defaults(mgpu_comm_options_init);
        options.timeout = timeout;
        options.stall_user = &promise; // A second call would throw.
        options.on_stall = [](void *user, const char *text) {
            static_cast<std::promise<std::string> *>(user)->set_value(text);
        };
        ok(mgpu_watchdog_create(&options, nullptr, &watchdog));
    }
    void TearDown() override { mgpu_watchdog_destroy(watchdog); }
    bool barks_within(double seconds) const {
        return message.wait_for(std::chrono::duration<double>(seconds)) ==
               std::future_status::ready;
    }

    std::promise<std::string> promise;
    std::future<std::string> message = promise.get_future();
    mgpu_watchdog *watchdog = nullptr;
};

TEST_F(Watchdog, CountsOnlyDuringAWait) {
    start(0.05);
    EXPECT_FALSE(barks_within(0.15));
    mgpu_watchdog_begin(watchdog, "the outer wait");
    mgpu_watchdog_begin(watchdog, "the inner wait");
    mgpu_watchdog_end(watchdog);
    ASSERT_TRUE(barks_within(60));
    EXPECT_NE(message.get().find("0.05 seconds, during the outer wait"), std::string::npos);
}

TEST_F(Watchdog, BeginsAgainAtEachInnerWait) {
    start(0.4);
    mgpu_watchdog_begin(watchdog, "a run of steps");
    for (int i = 0; i < 60; i++) {
        mgpu_watchdog_begin(watchdog, "a sum");
        mgpu_watchdog_end(watchdog);
        ASSERT_FALSE(barks_within(0.01));
    }
}

TEST_F(Watchdog, CountsQueuedWorkOnlyWhileItIsPending) {
    struct Queue {
        std::atomic<bool> pending{false};
        std::promise<void> interrupted;
    } queue;
    const mgpu_watched_queue watched = {
        &queue, [](void *q) { return static_cast<Queue *>(q)->pending.load(); },
        [](void *q) { static_cast<Queue *>(q)->interrupted.set_value(); }};
    start(0.05);
    mgpu_watchdog_watch_queue(watchdog, &watched);
    EXPECT_FALSE(barks_within(0.15));
    queue.pending = true;
    queue.interrupted.get_future().wait();
    mgpu_watchdog_watch_queue(watchdog, nullptr);
    EXPECT_FALSE(mgpu_watchdog_begin(watchdog, "a later call"));
    EXPECT_TRUE(fails(mgpu_watchdog_end(watchdog), MGPU_ERROR_COMM, "during a queued all-reduce"));
}

TEST_F(Watchdog, NeedsATimeout) {
    start(0);
    EXPECT_EQ(watchdog, nullptr);
    mgpu_watchdog_begin(watchdog, "anything");
    mgpu_watchdog_end(watchdog);
}

} // namespace
} // namespace mgpu_test
