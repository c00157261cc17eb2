// The transport through callbacks: on the CPU, and on a GPU that the ranks share.
#include <atomic>
#include <cmath>
#include <future>

#include "tests/comm/ranks.h"
#include "tests/support/reference.h"

namespace mgpu_test {

void expect_tensorflows_mean(Rank &me) {
    for_each_case("ops/average_gradients", [&](const Fields &field) {
        const Table &mine = field(("tower" + std::to_string(me.rank)).c_str());
        const Output values(me.device, mine, {MGPU_F32, /*offset=*/me.rank});
        ok(mgpu_comm_all_reduce_mean(me.comm, values.floats(), mine.rows * mine.cols));
        EXPECT_TRUE(close(values.read(), field("mean"), 1e-6, 1e-6));
    });
}

static void expect_buckets_summed(Rank &me, int64_t count) {
    const int n = me.ranks.count;
    const Buffer<float> values(me.device, counting(count, me.rank), Role::output);
    ok(mgpu_comm_start_all_reduce(me.comm, values.data() + 7, count - 7, false));
    ok(mgpu_comm_start_all_reduce(me.comm, values.data(), 0, false));
    ok(mgpu_comm_start_all_reduce(me.comm, values.data(), 7, true));
    ok(mgpu_comm_join(me.comm));
    ok(mgpu_comm_wait(me.comm));
    EXPECT_TRUE(values.read() == counting(count, n * (n - 1) / 2, n));
}

static void expect_one_mean_on_all(Rank &me) {
    const auto terms = [](int rank) { return Random(rank).uniform(1, 101); };
    const Output values(me.device, terms(me.rank));
    ok(mgpu_comm_all_reduce_mean(me.comm, values.floats(), 101));
    const Table mean = values.read();
    const std::string bits(reinterpret_cast<const char *>(mean.values.data()),
                           101 * sizeof(double));
    EXPECT_EQ(me.meet(bits), std::vector<std::string>(me.ranks.count, bits));
    Table expected(1, 101);
    for (int r = 0; r < me.ranks.count; r++) {
        const Table term = terms(r);
        for (int64_t i = 0; i < 101; i++)
            expected(0, i) += term(0, i) / me.ranks.count;
    }
    EXPECT_TRUE(close(mean, expected, 1e-6, 0));
}

static void expect_gathered(Rank &me, int bytes) {
    std::string all(static_cast<size_t>(me.ranks.count) * bytes, '?'), expected;
    ok(mgpu_comm_gather(me.comm, std::string(bytes, 'a' + me.rank).data(), all.data(), bytes));
    for (int r = 0; r < me.ranks.count; r++)
        expected.append(bytes, 'a' + r);
    EXPECT_EQ(all, expected);
}

void expect_every_collective(Rank &me, int64_t count) {
    EXPECT_EQ(mgpu_comm_rank(me.comm), me.rank);
    EXPECT_EQ(mgpu_comm_size(me.comm), me.ranks.count);
    expect_buckets_summed(me, count);
    expect_one_mean_on_all(me);
    const Buffer<float> weights(me.device, counting(count, me.rank + 5), Role::output);
    ok(mgpu_comm_broadcast(me.comm, weights.data(), 4 * count));
    EXPECT_TRUE(weights.read() == counting(count, 5));
    expect_gathered(me, 3);
    expect_gathered(me, MGPU_COMM_MAX_GATHER_BYTES);
}

namespace {

constexpr int64_t kSeveralPieces = 300001;

class Callbacks : public BackendTest {
protected:
    static std::vector<std::string> times(int count) {
        return std::vector<std::string>(count, GetParam());
    }
};
MGPU_TEST_ON(backends, Callbacks);

TEST_P(Callbacks, GiveTensorFlowsMean) {
    on_ranks(times(3), [](Rank &me) {
        ok(me.create());
        const mgpu_comm_info *info = mgpu_comm_describe(me.comm);
        EXPECT_STREQ(info->transport, me.device.is_gpu() ? "MPI through host memory" : "MPI");
        EXPECT_FALSE(info->queued);
        EXPECT_EQ(me.device.warnings, me.device.is_gpu() && me.rank == 0) << me.device.log;
        expect_tensorflows_mean(me);
    });
}

TEST_P(Callbacks, CarryEveryCollective) {
    for (const int count : {1, 2, 5})
        on_ranks(times(count), [&](Rank &me) {
            ok(me.create());
            expect_every_collective(me, count == 2 ? kSeveralPieces : 100);
        });
}

TEST_P(Callbacks, JoinACpuRank) {
    on_ranks({GetParam(), "portable"}, [&](Rank &me) {
        ok(me.create());
        EXPECT_EQ(me.device.warnings, me.device.is_gpu());
        expect_every_collective(me, kSeveralPieces);
    });
}

TEST_P(Callbacks, AreNeededToSum) {
    on_ranks(times(2), [](Rank &me) {
        me.ranks.sum = me.rank == 1 ? nullptr : me.ranks.sum;
        EXPECT_TRUE(fails(me.create(), MGPU_ERROR_UNSUPPORTED, "only NCCL can sum"));
        EXPECT_EQ(me.comm, nullptr);
    });
}

TEST_P(Callbacks, OneRanksBadOptionFailsAll) {
    on_ranks(times(3), [](Rank &me) {
        me.options.timeout = me.rank == 1 ? NAN : 5;
        EXPECT_TRUE(me.rank == 1
                        ? refused(me.create(), "timeout is nan")
                        : fails(me.create(), MGPU_ERROR_COMM,
                                "rank 1 could not create its communicator: timeout is nan"));
    });
}

TEST_P(Callbacks, OneRankWithNoDeviceFailsAll) {
    on_ranks(times(2), [](Rank &me) {
        const mgpu_status status =
            mgpu_comm_create(me.rank ? nullptr : static_cast<mgpu_device *>(me.device), &me.ranks,
                             nullptr, &me.comm);
        EXPECT_TRUE(
            fails(status, me.rank ? MGPU_ERROR_ARGUMENT : MGPU_ERROR_COMM, "needs a device"));
    });
}

TEST_P(Callbacks, AFailureIsFinal) {
    on_ranks(times(2), [](Rank &me) {
        me.ranks.sum = [](void *, float *, int64_t) { return 17; };
        ok(me.create());
        const Buffer<float> values(me.device, {1, 2});
        EXPECT_TRUE(fails(mgpu_comm_all_reduce_mean(me.comm, values.data(), 2), MGPU_ERROR_COMM,
                          "code 17"));
        EXPECT_TRUE(
            fails(mgpu_comm_broadcast(me.comm, values.data(), 8), MGPU_ERROR_COMM, "earlier"));
    });
}

TEST_P(Callbacks, BadArgumentsAreNot) {
    on_ranks(times(1), [](Rank &me) {
        me.ranks.rank = 1;
        EXPECT_TRUE(refused(me.create(), "rank 1 of 1"));
        me.ranks.rank = 0;
        ok(me.create());
        const Buffer<float> values(me.device, {1, 2});
        EXPECT_TRUE(refused(mgpu_comm_all_reduce_mean(nullptr, values.data(), 2), "comm is NULL"));
        EXPECT_TRUE(refused(mgpu_comm_all_reduce_mean(me.comm, nullptr, 2), "values"));
        EXPECT_TRUE(refused(mgpu_comm_all_reduce_mean(me.comm, values.data(), -1), "negative"));
        ok(mgpu_comm_all_reduce_mean(me.comm, nullptr, 0));
        ok(mgpu_comm_all_reduce_mean(me.comm, values.data(), 2));
        EXPECT_EQ(values.read(), (std::vector<float>{1, 2}));
    });
}

TEST_P(Callbacks, AStalledRankReachesTheHandler) {
    std::atomic<int> stalls{0};
    on_ranks(times(2), [&](Rank &me) {
        const Buffer<float> values(me.device, {1, 2});
        me.meet();
        me.options.timeout = me.rank == 0 ? 0.3 : 0;
        me.options.stall_user = &stalls;
        me.options.on_stall = [](void *user, const char *) {
            ++*static_cast<std::atomic<int> *>(user);
        };
        ok(me.create());
        while (me.rank == 1 && stalls == 0)
            std::this_thread::sleep_for(std::chrono::milliseconds(5));
        const mgpu_status status = mgpu_comm_all_reduce_mean(me.comm, values.data(), 2);
        EXPECT_EQ(status, me.rank == 0 ? MGPU_ERROR_COMM : MGPU_OK);
    });
    EXPECT_EQ(stalls, 1);
}

TEST_P(Callbacks, ThatPollTimeOutWithNoHandler) {
    on_ranks(times(2), [](Rank &me) {
        const Buffer<float> values(me.device, {1, 2});
        me.meet();
        me.options.timeout = 0.5;
        me.ranks.sum = [](void *, float *, int64_t) {
            while (!mgpu_ranks_timed_out())
                std::this_thread::sleep_for(std::chrono::milliseconds(5));
            return 1;
        };
        ok(me.create());
        EXPECT_TRUE(fails(mgpu_comm_all_reduce_mean(me.comm, values.data(), 2), MGPU_ERROR_COMM,
                          "for 0.5 seconds, during an all-reduce"));
        EXPECT_FALSE(mgpu_ranks_timed_out());
    });
}

// Once is enough, as it takes two seconds.
TEST(BlockingCallback, IsReportedWhileItBlocks) {
    static std::promise<std::string> warning;
    const Device device("portable", 1);
    static_cast<mgpu_device *>(device)->logger.write =
        [](void *, mgpu_log_level, const char *text) { warning.set_value(text); };
    auto ranks = defaults(mgpu_ranks_init);
    ranks.broadcast = [](void *, void *, int64_t) { return 0; };
    ranks.gather = [](void *, const void *, void *, int) {
        auto text = warning.get_future();
        EXPECT_TRUE(text.wait_for(std::chrono::seconds(30)) == std::future_status::ready &&
                    text.get().find("cannot be interrupted") != std::string::npos);
        return 0;
    };
    auto options = defaults(mgpu_comm_options_init);
    options.timeout = 0.05;
    mgpu_comm *comm = nullptr;
    EXPECT_TRUE(fails(mgpu_comm_create(device, &ranks, &options, &comm), MGPU_ERROR_COMM,
                      "for 0.05 seconds, during a gather"));
}

} // namespace
} // namespace mgpu_test
