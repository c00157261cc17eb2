// The transport through NCCL. These cases need eight GPUs and a network that fails on demand, so
// they exist only under the simulator. Callbacks.CarryEveryCollective has one rank on any NCCL.
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <cfenv>
#include <filesystem>

#include "host/comm/nccl/api.h"
#include "tests/comm/ranks.h"
#include "tests/support/files.h"
#include "tests/support/user_steps.h"

namespace mgpu_test {

static std::vector<std::string> simulated_gpus() {
    return simulated() ? gpu_backends() : std::vector<std::string>();
}

namespace {

class Nccl : public testing::TestWithParam<std::string> {};
MGPU_TEST_ON(simulated_gpus, Nccl);

std::vector<std::string> gpus(int count) {
    std::vector<std::string> names(count);
    for (int i = 0; i < count; i++)
        names[i] = "gpu:" + std::to_string(i);
    return names;
}

int current_gpu() {
    int gpu = -1;
    cudaGetDevice(&gpu);
    return gpu;
}

TEST_P(Nccl, GivesTensorFlowsMean) {
    on_ranks(gpus(3), [](Rank &me) {
        me.ranks.sum = nullptr;
        ok(me.create());
        EXPECT_STREQ(mgpu_comm_describe(me.comm)->transport, "NCCL");
        EXPECT_TRUE(mgpu_comm_describe(me.comm)->queued);
        EXPECT_EQ(me.device.log, "");
        expect_tensorflows_mean(me);
    });
}

TEST_P(Nccl, CarriesEveryCollectiveAndKeepsTheCurrentGpu) {
    for (const int count : {2, 3, 8})
        on_ranks(gpus(count), [](Rank &me) {
            ok(me.create());
            EXPECT_EQ(current_gpu(), 0);
            expect_every_collective(me, 1000);
            EXPECT_EQ(current_gpu(), 0);
            me.destroy();
            EXPECT_EQ(current_gpu(), 0);
        });
}

// Nothing waits on the host, so only events order the three.
TEST_P(Nccl, ASumFollowsEarlierWorkAndPrecedesWorkAfterTheJoin) {
    on_ranks(gpus(2), [](Rank &me) {
        ok(me.create());
        const Buffer<float> given(me.device, counting(50, me.rank)),
            summed(me.device, counting(50, 9)), out(me.device, counting(50, 9));
        const auto copy = [&](const Buffer<float> &from, const Buffer<float> &to) {
            ok(mgpu_gather_rows(me.device, mgpu_matrix_packed(from.data(), MGPU_F32, 1, 50),
                                nullptr, 1, 0, mgpu_matrix_packed(to.data(), MGPU_F32, 1, 50)));
        };
        copy(given, summed);
        ok(mgpu_comm_start_all_reduce(me.comm, summed.data(), 50, false));
        ok(mgpu_comm_join(me.comm));
        copy(summed, out);
        EXPECT_EQ(out.read(), counting(50, 1, 2));
    });
}

TEST_P(Nccl, ASumGoesOnWhileItsHostWaitsElsewhere) {
    on_ranks(gpus(2), [](Rank &me) {
        ok(me.create());
        const Buffer<float> values(me.device, {1});
        for (int i = 0; i < 3; i++)
            ok(mgpu_comm_start_all_reduce(me.comm, values.data(), 1, true));
        if (me.rank == 0)
            ok(mgpu_comm_wait(me.comm));
        me.meet();
        EXPECT_EQ(values.read()[0], 8);
    });
}

TEST_P(Nccl, IsLeftOutWithAReason) {
    const auto expect_reason = [](const std::vector<std::string> &places, const char *reason) {
        on_ranks(places, [&](Rank &me) {
            ok(me.create());
            EXPECT_FALSE(mgpu_comm_describe(me.comm)->queued);
            EXPECT_EQ(me.device.log.find(reason) != std::string::npos, me.rank == 0)
                << me.device.log;
            expect_tensorflows_mean(me);
            EXPECT_EQ(current_gpu(), 0);
        });
    };
    expect_reason({"gpu:1", "gpu:2", "gpu:1"}, "ranks 0 and 2 share a GPU");
    expect_reason({"portable", "gpu:0", "gpu:1"}, "rank 0 runs on the CPU");
    const ScopedVariable off("MGPU_NO_NCCL", "1");
    expect_reason(gpus(3), "MGPU_NO_NCCL is set");
}

TEST_P(Nccl, RefusesToBeCaptured) {
    on_ranks(gpus(1), [](Rank &me) {
        ok(me.create());
        const Buffer<float> values(me.device, {1});
        ok(mgpu_device_set_stream(me.device, cudaStreamPerThread));
        cudaGraph_t graph = nullptr;
        cudaStreamBeginCapture(cudaStreamPerThread, cudaStreamCaptureModeThreadLocal);
        EXPECT_TRUE(refused(mgpu_comm_all_reduce_mean(me.comm, values.data(), 1), "captured"));
        EXPECT_TRUE(
            refused(mgpu_comm_start_all_reduce(me.comm, values.data(), 1, false), "captured"));
        EXPECT_TRUE(refused(mgpu_comm_wait(me.comm), "captured"));
        EXPECT_EQ(cudaStreamEndCapture(cudaStreamPerThread, &graph), cudaSuccess);
        cudaGraphDestroy(graph);
        ok(mgpu_comm_all_reduce_mean(me.comm, values.data(), 1));
    });
}

TEST_P(Nccl, TakesOnlyItsOwnGpusMemory) {
    on_ranks(gpus(1), [](Rank &me) {
        ok(me.create());
        const Device other("gpu:7");
        const Buffer<float> theirs(other, {1});
        void *pinned = nullptr;
        ASSERT_EQ(cudaMallocHost(&pinned, sizeof(float)), cudaSuccess);
        EXPECT_TRUE(refused(mgpu_comm_all_reduce_mean(me.comm, theirs.data(), 1), "another GPU's"));
        EXPECT_TRUE(refused(mgpu_comm_all_reduce_mean(me.comm, static_cast<float *>(pinned), 1),
                            "host memory"));
        cudaFreeHost(pinned);
    });
}

TEST_P(Nccl, StartsWithoutSpringingFloatingPointTraps) {
    on_ranks(gpus(1), [](Rank &me) {
        feenableexcept(FE_INVALID | FE_DIVBYZERO);
        const mgpu_status status = me.create();
        EXPECT_EQ(fedisableexcept(FE_ALL_EXCEPT), FE_INVALID | FE_DIVBYZERO);
        ok(status);
    });
}

// Afterwards the buffer is freed, which would wait for ever behind a sum that was not aborted.
mgpu_status sum_twice(Rank &me) {
    const Buffer<float> values(me.device, {1, 2});
    ok(mgpu_comm_start_all_reduce(me.comm, values.data(), 2, false));
    ok(mgpu_comm_start_all_reduce(me.comm, values.data(), 2, false));
    return mgpu_comm_wait(me.comm);
}

TEST_P(Nccl, ReportsALostRank) {
    const ScopedVariable drop("GPUSIM_NCCL_DROP", "1:2");
    on_ranks(gpus(3), [](Rank &me) {
        ok(me.create());
        EXPECT_TRUE(fails(sum_twice(me), MGPU_ERROR_COMM, "a remote process ended"));
        EXPECT_TRUE(fails(mgpu_comm_join(me.comm), MGPU_ERROR_COMM, "failed earlier"));
        EXPECT_EQ(current_gpu(), 0);
    });
}

TEST_P(Nccl, TimesOutOnASilentRank) {
    const ScopedVariable drop("GPUSIM_NCCL_DROP", "1:2:silent");
    on_ranks(gpus(2), [](Rank &me) {
        me.options.timeout = 0.2;
        ok(me.create());
        EXPECT_TRUE(fails(sum_twice(me), MGPU_ERROR_COMM, "for 0.2 seconds"));
    });
}

// Each step is a window, so the host soon needs a slot that waits behind the lost sum.
TEST_P(Nccl, TimesOutWhileStreaming) {
    const ScopedVariable drop("GPUSIM_NCCL_DROP", "1:5:silent");
    const auto cap = [](mgpu_device_options &options) { options.memory_limit = 256 << 10; };
    const Device small[] = {Device("gpu:0", cap), Device("gpu:1", cap)};
    Recipe recipe(40, 600);
    recipe.model = model_options("");
    recipe.model.inference_batch_size = recipe.data.batch_size = recipe.training.batch_size = 2;
    recipe.data.always_stream = true;
    const Device host("portable", 1);
    const Input inputs(host, recipe.examples.inputs),
        targets(host, recipe.examples.targets, recipe.examples.target_layout);
    on_ranks(gpus(2), [&](Rank &me) {
        const Device &device = small[me.rank];
        mgpu_dataset_options options = recipe.data;
        me.options.timeout = 2;
        ok(mgpu_comm_create(device, &me.ranks, &me.options, &me.comm));
        options.comm = me.comm;
        mgpu_dataset *data;
        ok(mgpu_dataset_create(device, inputs, targets, &options, &data));
        const Model model(device, 600, recipe.outputs, recipe.model);
        EXPECT_TRUE(fails(mgpu_trainer_run(Trainer(model, data, recipe.trainer_options()), 20),
                          MGPU_ERROR_COMM, "for 2 seconds"));
        me.meet();
        mgpu_dataset_destroy(data);
    });
}

TEST_P(Nccl, AbandoningFreesTheDevice) {
    on_ranks(gpus(2), [](Rank &me) {
        ok(me.create());
        const Buffer<float> values(me.device, {1, 2});
        if (me.rank == 1) {
            ok(mgpu_comm_start_all_reduce(me.comm, values.data(), 2, false));
            mgpu_comm_abandon(me.comm);
            EXPECT_TRUE(fails(mgpu_device_synchronize(me.device), MGPU_ERROR_COMM, "cut short"));
        }
        me.meet();
        EXPECT_TRUE(fails(mgpu_comm_broadcast(me.comm, values.data(), 8), MGPU_ERROR_COMM,
                          me.rank ? "earlier" : "remote"));
        me.destroy();
        ok(mgpu_device_synchronize(me.device));
    });
}

// The count is the process's, so the call that fails is on either rank.
TEST_P(Nccl, ACudaFailureDuringCreationFailsAll) {
    const auto fail_call =
        reinterpret_cast<long (*)(const char *, long)>(dlsym(RTLD_DEFAULT, "gpusim_fail_call"));
    for (const char *call :
         {"cudaGetDeviceProperties", "cudaStreamCreateWithPriority", "cudaEventCreateWithFlags"})
        on_ranks(gpus(2), [&](Rank &me) {
            if (me.rank == 0)
                fail_call(call, 2);
            me.meet();
            EXPECT_NE(me.create(), MGPU_OK) << call;
            EXPECT_NE(std::string(mgpu_last_error()).find("CUDA failed"), std::string::npos);
        });
}

struct OwnNccl {
    explicit OwnNccl(const Rank &me) {
        ok(mgpu_nccl_load(&api, false));
        ncclUniqueId id = {};
        if (me.rank == 0)
            api.GetUniqueId(&id);
        me.meet({id.internal, sizeof id})[0].copy(id.internal, sizeof id);
        cudaSetDevice(me.device.info.gpu);
        EXPECT_EQ(api.CommInitRank(&comm, me.ranks.count, id, me.rank), ncclSuccess);
        cudaSetDevice(0);
    }
    mgpu_nccl_api api{};
    ncclComm_t comm = nullptr;
};

TEST_P(Nccl, ACallersCommunicatorStaysTheCallers) {
    on_ranks(gpus(3), [](Rank &me) {
        const OwnNccl own(me);
        const Device other("gpu:7");
        EXPECT_TRUE(refused(mgpu_comm_create_from_nccl(other, own.comm, nullptr, &me.comm),
                            "the device is gpu:7"));
        ok(mgpu_comm_create_from_nccl(me.device, own.comm, nullptr, &me.comm));
        expect_tensorflows_mean(me);
        expect_every_collective(me, 100);
        me.destroy();
        EXPECT_EQ(current_gpu(), 0);
        EXPECT_EQ(own.api.CommFinalize(own.comm), ncclSuccess);
        EXPECT_EQ(own.api.CommDestroy(own.comm), ncclSuccess);
    });
}

TEST_P(Nccl, ACallersCommunicatorIsNotAborted) {
    const ScopedVariable drop("GPUSIM_NCCL_DROP", "1:1:silent");
    on_ranks(gpus(2), [](Rank &me) {
        const OwnNccl own(me);
        me.options.timeout = 0.1;
        ok(mgpu_comm_create_from_nccl(me.device, own.comm, &me.options, &me.comm));
        const Buffer<float> values(me.device, {1, 2});
        EXPECT_TRUE(
            fails(mgpu_comm_broadcast(me.comm, values.data(), 8), MGPU_ERROR_COMM, "0.1 seconds"));
        me.meet();
        EXPECT_EQ(own.api.CommAbort(own.comm), ncclSuccess);
    });
}

// ---- Calls that block. Rank 1 stays away, with no handler set, until rank 0 has timed out.

class Stalls : public Nccl {
protected:
    // A thread that was left inside NCCL ends once rank 1 has come. The next case needs its GPU.
    void TearDown() override {
        for (int i = 0; i < 3000 && count_threads() > threads_before_; i++)
            std::this_thread::sleep_for(std::chrono::milliseconds(10));
        EXPECT_LE(count_threads(), threads_before_);
    }

    static void create(Rank &me) {
        me.options.timeout = me.rank == 0 ? 1 : 0;
        me.meet();
        ok(me.create());
    }

    // With NCCL 2.28's ncclCommRevoke, and without.
    static void with_each_nccl(const std::function<void(Rank &)> &on_rank_0) {
        for (const char *version : {"22809", "21400"}) {
            const ScopedVariable claimed("GPUSIM_NCCL_VERSION", version);
            on_ranks(gpus(2), [&](Rank &me) {
                create(me);
                if (me.rank == 0)
                    on_rank_0(me);
                me.meet();
                mgpu_comm_abandon(me.comm);
            });
        }
    }

private:
    static long count_threads() {
        return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
    }
    // ThreadSanitizer starts a thread of its own with the first.
    const long threads_before_ = (std::thread([] {}).join(), count_threads());
};
MGPU_TEST_ON(simulated_gpus, Stalls);

testing::AssertionResult times_out(mgpu_status status) {
    return fails(status, MGPU_ERROR_COMM, "no answer from the other ranks for 1 seconds");
}

TEST_P(Stalls, InNcclsStart) {
    static thread_local decltype(mgpu_ranks::broadcast) broadcast;
    on_ranks(gpus(2), [](Rank &me) {
        me.options.timeout = me.rank == 0 ? 1 : 0;
        broadcast = std::exchange(me.ranks.broadcast, [](void *user, void *data, int64_t bytes) {
            const int code = broadcast(user, data, bytes);
            if (static_cast<Rank *>(user)->rank == 1)
                static_cast<Rank *>(user)->meet();
            return code;
        });
        const mgpu_status status = me.create();
        if (me.rank == 0) {
            EXPECT_TRUE(fails(status, MGPU_ERROR_COMM, "for 1 seconds, during NCCL's start"));
            me.meet();
        }
    });
}

TEST_P(Stalls, InAFirstConnection) {
    const ScopedVariable blocks("GPUSIM_NCCL_MEET", "connect");
    with_each_nccl([](Rank &me) {
        const Buffer<float> values(me.device, {1, 2});
        EXPECT_TRUE(times_out(mgpu_comm_all_reduce_mean(me.comm, values.data(), 2)));
    });
}

TEST_P(Stalls, OnAFullLaunchQueue) {
    with_each_nccl([](Rank &me) {
        const Buffer<float> values(me.device, {1, 2});
        mgpu_status status = MGPU_OK;
        for (int i = 0; i < 2000 && status == MGPU_OK; i++)
            status = mgpu_comm_all_reduce_mean(me.comm, values.data(), 2);
        EXPECT_TRUE(times_out(status));
    });
}

// The copy would otherwise deliver what an aborted sum has left.
TEST_P(Stalls, InAWaitThatKnowsNothingOfRanks) {
    with_each_nccl([](Rank &me) {
        const Buffer<float> values(me.device, {1, 2});
        float host[2];
        ok(mgpu_comm_all_reduce_mean(me.comm, values.data(), 2));
        EXPECT_TRUE(times_out(mgpu_device_copy(me.device, host, values.data(), sizeof host)));
        EXPECT_TRUE(times_out(mgpu_comm_wait(me.comm)));
    });
}

TEST_P(Stalls, BehindACallersCommunicator) {
    const ScopedVariable claimed("GPUSIM_NCCL_VERSION", "22809");
    on_ranks(gpus(2), [](Rank &me) {
        const OwnNccl own(me);
        me.options.timeout = 1;
        ok(mgpu_comm_create_from_nccl(me.device, own.comm, &me.options, &me.comm));
        mgpu_comm *second = nullptr; // which must not take the first one's guard with it
        ok(mgpu_comm_create_from_nccl(me.device, own.comm, &me.options, &second));
        mgpu_comm_destroy(second);
        const Buffer<float> values(me.device, {1, 2});
        if (me.rank == 0) {
            ok(mgpu_comm_all_reduce_mean(me.comm, values.data(), 2));
            EXPECT_TRUE(times_out(mgpu_device_synchronize(me.device)));
            EXPECT_TRUE(times_out(mgpu_comm_wait(me.comm)));
        }
        me.meet();
        me.destroy();
        EXPECT_EQ(own.api.CommAbort(own.comm), ncclSuccess);
    });
}

// Rank 0 never waits, so only destroying its trainer finds that the last all-reduce has stalled.
TEST_P(Stalls, LeaveWeightsThatOnlyACheckpointMends) {
    const TempDir folder;
    const std::string good = folder / "good", bad = folder / "bad";
    on_ranks(gpus(2), [&](Rank &me) {
        create(me);
        Recipe recipe = regression(4);
        recipe.training.comm = me.comm;
        const Model model(me.device, 6, 3, recipe.model);
        const Input x(me.device, recipe.examples.inputs), t(me.device, recipe.examples.targets);
        const Output y(me.device, 4, 3);
        {
            const Trainer trainer(model, nullptr, recipe.trainer_options());
            ok(mgpu_trainer_step(trainer, x, t, nullptr));
            ok(mgpu_trainer_wait(trainer, nullptr));
            if (me.rank == 0) {
                ok(mgpu_trainer_save(trainer, good.c_str()));
                ok(mgpu_trainer_step(trainer, x, t, nullptr));
            }
        }
        me.meet();
        mgpu_comm_abandon(me.comm);
        me.destroy();
        if (me.rank != 0)
            return;
        EXPECT_TRUE(fails(mgpu_model_predict(model, x, y), MGPU_ERROR_COMM, "partial sum"));
        EXPECT_TRUE(fails(mgpu_model_save(model, bad.c_str()), MGPU_ERROR_COMM, "partial sum"));
        recipe.training.comm = nullptr;
        const Trainer alone(model, nullptr, recipe.trainer_options());
        EXPECT_TRUE(fails(mgpu_trainer_step(alone, x, t, nullptr), MGPU_ERROR_COMM, "partial sum"));
        ok(mgpu_trainer_load(alone, good.c_str()));
        ok(mgpu_model_predict(model, x, y));
    });
}

TEST_P(Stalls, InNcclsShutdown) {
    const ScopedVariable blocks("GPUSIM_NCCL_MEET", "finalize");
    on_ranks(gpus(2), [](Rank &me) {
        create(me);
        if (me.rank == 0) {
            me.destroy();
            EXPECT_NE(me.device.log.find("1 seconds, during NCCL's shutdown"), std::string::npos);
        }
        me.meet();
    });
}

TEST_P(Stalls, InTheAbortItself) {
    const ScopedVariable blocks("GPUSIM_NCCL_MEET", "abort");
    on_ranks(gpus(2), [](Rank &me) {
        create(me);
        if (me.rank == 0) {
            EXPECT_TRUE(times_out(sum_twice(me)));
        }
        me.meet();
        mgpu_comm_abandon(me.comm);
    });
}

TEST_P(Stalls, NotWhileEveryRankIsBusyElsewhere) {
    on_ranks(gpus(2), [](Rank &me) {
        const Buffer<float> values(me.device, {1, 2});
        create(me);
        ok(mgpu_comm_all_reduce_mean(me.comm, values.data(), 2));
        std::this_thread::sleep_for(std::chrono::milliseconds(1500));
        ok(mgpu_comm_wait(me.comm));
        EXPECT_EQ(values.read(), (std::vector<float>{1, 2}));
    });
}

} // namespace
} // namespace mgpu_test
