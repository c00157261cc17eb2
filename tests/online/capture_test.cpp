// A trainer's calls in the caller's CUDA graph.
#include <cuda_runtime_api.h>

#include <thread>

#include "tests/online/online.h"

namespace mgpu_test {
namespace {

class Captures : public BackendTest {
protected:
    Captures() {
        EXPECT_EQ(cudaStreamCreateWithFlags(&stream_, cudaStreamNonBlocking), cudaSuccess);
        ok(mgpu_device_set_stream(device, stream_));
    }
    ~Captures() override {
        for (cudaGraphExec_t graph : graphs_)
            cudaGraphExecDestroy(graph);
        EXPECT_EQ(mgpu_device_synchronize(device), MGPU_OK);
        EXPECT_EQ(mgpu_device_set_stream(device, nullptr), MGPU_OK);
        cudaStreamDestroy(stream_);
    }

    void capture(const std::function<void()> &calls) {
        cudaGraph_t graph = nullptr;
        ASSERT_EQ(cudaStreamBeginCapture(stream_, cudaStreamCaptureModeGlobal), cudaSuccess);
        calls();
        ASSERT_EQ(cudaStreamEndCapture(stream_, &graph), cudaSuccess);
        EXPECT_EQ(cudaGraphInstantiate(&graphs_.emplace_back(), graph, 0), cudaSuccess);
        cudaGraphDestroy(graph);
    }
    void replay(int times = 1) {
        for (int i = 0; i < times; i++)
            ASSERT_EQ(cudaGraphLaunch(graphs_.back(), stream_), cudaSuccess);
    }
    mgpu_status step(const UserSteps &fed) { return mgpu_trainer_step(fed.trainer, x, y, nullptr); }

    const Recipe recipe = regression(8);
    const Input x{device, recipe.examples.inputs}, y{device, recipe.examples.targets};

private:
    cudaStream_t stream_ = nullptr;
    std::vector<cudaGraphExec_t> graphs_;
};
MGPU_TEST_ON(gpu_backends, Captures);

TEST_P(Captures, AGraphChecksRemembersReplaysAndTrainsAsPlainCallsDo) {
    const UserSteps plain(device, recipe), captured(device, recipe);
    const Output counts(device, 8, 1), expected(device, 8, 1);
    const auto advance = [&](const UserSteps &fed, mgpu_matrix flags) {
        if (flags.data)
            ok(mgpu_model_check_bounds(fed.model, x, 0, flags));
        ok(mgpu_trainer_replay(fed.trainer, 5, nullptr));
        ok(mgpu_trainer_remember(fed.trainer, x, y, nullptr));
        ok(step(fed));
    };
    for (const UserSteps *fed : {&plain, &captured}) {
        ok(mgpu_trainer_add_replay(fed->trainer, 10));
        advance(*fed, {});
    }
    capture([&] { advance(captured, counts); });
    for (const double factor : {2.0, 2.0, 4.0}) {
        x.write(recipe.examples.inputs * factor);
        replay();
        advance(plain, expected);
        EXPECT_TRUE(same_bits(counts.read(), expected.read()));
    }
    EXPECT_GT(sum(counts.read()), 0);
    EXPECT_TRUE(same_bits(captured.model.read(), plain.model.read()));
    EXPECT_TRUE(same_bits(bounds_of(captured.model), bounds_of(plain.model)));
}

TEST_P(Captures, AStepIsCountedOnlyOnceItHasRunAndCallsNoHook) {
    UserSteps fed(device, recipe);
    const auto &calls = fed.trainer.watch_every(1);
    ok(step(fed));
    capture([&] { ok(step(fed)); });
    EXPECT_EQ(fed.trainer.progress().step, 1);
    replay(3);
    ok(step(fed));
    EXPECT_EQ(steps_of(calls), (std::vector<int64_t>{1, 5}));
}

TEST_P(Captures, ACheckpointCountsTheReplaysSinceALoad) {
    const TempDir folder;
    const std::string path = folder / "state.safetensors";
    const UserSteps fed(device, recipe), resumed(device, recipe), plain(device, recipe);
    ok(step(fed));
    capture([&] { ok(step(fed)); });
    ok(mgpu_trainer_save(fed.trainer, path.c_str()));
    ok(mgpu_trainer_load(fed.trainer, path.c_str()));
    replay(3);
    ok(mgpu_trainer_save(fed.trainer, path.c_str()));

    ok(mgpu_trainer_load(resumed.trainer, path.c_str()));
    EXPECT_EQ(resumed.trainer.progress().step, 4);
    ok(step(resumed));
    for (int i = 0; i < 5; i++)
        ok(step(plain));
    EXPECT_TRUE(same_bits(resumed.model.read(), plain.model.read()));
}

TEST_P(Captures, PartOfAStepIsRefused) {
    const UserSteps fed(device, recipe);
    const auto accumulate = [&] { ok(mgpu_trainer_accumulate(fed.trainer, x, y, nullptr)); };
    accumulate();
    capture([&] { EXPECT_TRUE(refused(step(fed), "capture whole steps")); });
    ok(step(fed));
    capture(accumulate);
    EXPECT_TRUE(refused(mgpu_trainer_update(fed.trainer), "capture whole steps"));
    ok(mgpu_trainer_discard(fed.trainer));
    ok(step(fed));
    fed.wait();
    EXPECT_EQ(fed.trainer.progress().step, 2);
}

TEST_P(Captures, ARateThatTheHostChangesIsRefusedInEitherOrder) {
    auto options = defaults(mgpu_validation_options_init);
    options.plateau_patience = 1;
    const UserSteps first(device, recipe), second(device, recipe);
    ok(mgpu_trainer_add_validation(first.trainer, nullptr, &options));
    capture([&] {
        EXPECT_TRUE(refused(step(first), "plateau_patience"));
        ok(step(second));
    });
    EXPECT_TRUE(refused(mgpu_trainer_add_validation(second.trainer, nullptr, &options),
                        "plateau_patience"));
}

// Both before and after the first use of the buffers for host arrays.
TEST_P(Captures, CallsThatWouldWaitAreRefusedAndTheCaptureGoesOn) {
    const UserSteps fed(device, recipe);
    const HostArray inputs(recipe.examples.inputs, MGPU_F64, true);
    const HostArray outputs(recipe.examples.targets, MGPU_F64, true);
    const Output replayed(device, 8, recipe.outputs);
    for (int round = 0; round < 2; round++) {
        capture([&] {
            float value;
            EXPECT_TRUE(refused(mgpu_model_predict(fed.model, inputs, replayed), "captured"));
            EXPECT_TRUE(refused(mgpu_model_predict(fed.model, x, outputs), "captured"));
            EXPECT_TRUE(refused(mgpu_trainer_step(fed.trainer, inputs, y, nullptr), "captured"));
            EXPECT_TRUE(refused(mgpu_trainer_wait(fed.trainer, nullptr), "captured"));
            EXPECT_TRUE(refused(mgpu_device_synchronize(device), "captured"));
            EXPECT_TRUE(refused(mgpu_device_copy(device, &value, x.floats(), 4), "captured"));
            ok(mgpu_model_predict(fed.model, x, replayed));
        });
        replay();
        ok(mgpu_model_predict(fed.model, inputs, outputs));
        EXPECT_TRUE(same_bits(replayed.read(), outputs.read()));
    }
}

TEST_P(Captures, AnotherThreadMayPredictOnHostArraysMeanwhile) {
    const Device other(GetParam());
    const Model model(other, 6, recipe.outputs, recipe.model);
    const HostArray inputs(recipe.examples.inputs, MGPU_F32, false);
    const HostArray during(recipe.examples.targets, MGPU_F32, false);
    const HostArray after(recipe.examples.targets, MGPU_F32, false);
    capture([&] {
        std::thread([&] { EXPECT_EQ(mgpu_model_predict(model, inputs, during), MGPU_OK); }).join();
    });
    ok(mgpu_model_predict(model, inputs, after));
    EXPECT_TRUE(same_bits(during.read(), after.read()));
}

} // namespace
} // namespace mgpu_test
