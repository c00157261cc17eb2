// A program that never names a stream: its own work and the library's must keep their order.
#include <cuda_runtime_api.h>

#include "mgpu/mgpu.h"
#include "tests/support/assertions.h"
#include "tests/support/files.h"
#include "tests/support/training.h"

namespace mgpu_test {
namespace {

#define CUDA(call) ASSERT_EQ(call, cudaSuccess)

// y = x0 + 2 x1. The simulator runs queued work only when something waits for it.
class DefaultStream : public BackendTest {
protected:
    static Model weighted_sum(const Device &on) {
        Model model(on, 2, 1, model_options(""));
        model.write({Table{{1}, {2}}, Table(1, 1)});
        return model;
    }

    static void fill_later(cudaStream_t stream, float *x) {
        x[0] = x[1] = 0;
        const auto fill = [](void *array) { std::fill_n(static_cast<float *>(array), 2, 3.0f); };
        CUDA(cudaLaunchHostFunc(stream, fill, x));
    }

    // Each call that reads a host array must see what the stream's earlier work writes there.
    static void expect_reads_in_order(const Device &on, float *x) {
        const mgpu_matrix inputs = mgpu_matrix_packed(x, MGPU_F32, 1, 2);
        const Model model = weighted_sum(on);
        const Output y(on, 1, 1);
        fill_later(nullptr, x);
        ok(mgpu_model_predict(model, inputs, y));
        EXPECT_EQ(y.read()(0, 0), 9);

        auto options = defaults(mgpu_trainer_options_init);
        const auto still = optimizer_options(MGPU_OPTIMIZER_SGD, 0);
        options.loss = MGPU_LOSS_MSE;
        options.optimizer = &still;
        const Trainer trainer(model, nullptr, options);
        const Input zero(on, Table(1, 1));
        for (const auto call : {mgpu_trainer_step, mgpu_trainer_accumulate}) {
            fill_later(nullptr, x);
            ok(call(trainer, inputs, zero, nullptr));
            ok(mgpu_trainer_update(trainer));
            mgpu_scores scores;
            ok(mgpu_trainer_wait(trainer, &scores));
            EXPECT_EQ(scores.loss, 81);
        }
        const Output dx(on, 1, 2);
        fill_later(nullptr, x);
        ok(mgpu_trainer_forward(trainer, nullptr, inputs, y));
        EXPECT_EQ(y.read()(0, 0), 9);
        fill_later(nullptr, x);
        ok(mgpu_trainer_backward(trainer, nullptr, mgpu_matrix_packed(x, MGPU_F32, 1, 1), dx));
        EXPECT_TRUE(same_bits(dx.read(), {{3, 6}}));

        fill_later(nullptr, x);
        ok(mgpu_model_write_parameter(model, model.names()[0].c_str(), x, 2));
        EXPECT_TRUE(same_bits(model.read()[0], Table(2, 1, 3)));

        auto standardizing = model_options("");
        standardizing.standardize_inputs = true;
        const Model observer(on, 2, 1, standardizing);
        fill_later(nullptr, x);
        ok(mgpu_model_observe(observer, inputs, {}, {}));
        ok(mgpu_model_standardize(observer, nullptr));
        double mean[2], deviation[2];
        ok(mgpu_model_read_statistics(observer, MGPU_SIDE_INPUTS, mean, deviation, 2));
        EXPECT_EQ(mean[1], 3);
    }
};
MGPU_TEST_ON(gpu_backends, DefaultStream);

TEST_P(DefaultStream, IsOrderedBothWaysWithEveryBlockingStream) {
    const Model model = weighted_sum(device);
    float *host = nullptr, *gpu = nullptr;
    cudaStream_t blocking = nullptr;
    CUDA(cudaMallocHost(reinterpret_cast<void **>(&host), 3 * sizeof(float)));
    CUDA(cudaMalloc(reinterpret_cast<void **>(&gpu), 3 * sizeof(float)));
    CUDA(cudaStreamCreate(&blocking));
    float value = 0;
    for (cudaStream_t mine : {cudaStream_t{}, cudaStreamPerThread, blocking}) {
        host[0] = host[1] = ++value;
        CUDA(cudaMemcpyAsync(gpu, host, 2 * sizeof(float), cudaMemcpyDefault, mine));
        ok(mgpu_model_predict(model, mgpu_matrix_packed(gpu, MGPU_F32, 1, 2),
                              mgpu_matrix_packed(gpu + 2, MGPU_F32, 1, 1)));
        CUDA(cudaMemcpyAsync(host + 2, gpu + 2, sizeof(float), cudaMemcpyDefault, mine));
        CUDA(cudaStreamSynchronize(mine));
        EXPECT_EQ(host[2], 3 * value);
    }
    CUDA(cudaStreamDestroy(blocking));
    CUDA(cudaFree(gpu));
    CUDA(cudaFreeHost(host));
}

TEST_P(DefaultStream, CanBeLeftForAStreamThatIsBeingCaptured) {
    for (const unsigned flags : {cudaStreamDefault, cudaStreamNonBlocking}) {
        const Device own(GetParam());
        const Model model = weighted_sum(own);
        const Input x(own, {{1, 2}});
        const Output y(own, 1, 1);
        cudaStream_t stream = nullptr;
        cudaGraph_t graph = nullptr;
        cudaGraphExec_t replay = nullptr;
        CUDA(cudaStreamCreateWithFlags(&stream, flags));
        CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
        ok(mgpu_device_set_stream(own, stream));
        ok(mgpu_model_predict(model, x, y));
        CUDA(cudaStreamEndCapture(stream, &graph));
        CUDA(cudaGraphInstantiate(&replay, graph, 0));
        CUDA(cudaGraphLaunch(replay, stream));
        EXPECT_EQ(y.read()(0, 0), 5);
        ok(mgpu_device_set_stream(own, nullptr));
        CUDA(cudaGraphExecDestroy(replay));
        CUDA(cudaGraphDestroy(graph));
        CUDA(cudaStreamDestroy(stream));
    }
}

// Its buffer is larger than any room that the device's memory has to spare.
TEST_P(DefaultStream, ASectionsFirstCopyCanBeCaptured) {
    const Device own(GetParam());
    const Model model = weighted_sum(own);
    const Buffer<float> values(own, {1, 2, 3});
    const mgpu_section section = {values.data() + 2, MGPU_F32, {3, 1, 1}, {-1, 0, 0}};
    const mgpu_section large = {values.data(), MGPU_F32, {1 << 26, 1, 1}, {0, 0, 0}};
    cudaStream_t stream = nullptr;
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t replay = nullptr;
    void *packed = nullptr;
    CUDA(cudaStreamCreate(&stream));
    ok(mgpu_device_set_stream(own, stream));
    CUDA(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    ok(mgpu_section_acquire(model, &large, false, &packed));
    ok(mgpu_section_release(model, &large, false, packed));
    ok(mgpu_section_acquire(model, &section, true, &packed));
    const mgpu_section forwards = {values.data(), MGPU_F32, {3, 1, 1}, {1, 0, 0}};
    ok(mgpu_section_release(model, &forwards, true, packed));
    CUDA(cudaStreamEndCapture(stream, &graph));
    CUDA(cudaGraphInstantiate(&replay, graph, 0));
    CUDA(cudaGraphLaunch(replay, stream));
    EXPECT_EQ(values.read(), (std::vector<float>{3, 2, 1}));
    ok(mgpu_device_set_stream(own, nullptr));
    CUDA(cudaGraphExecDestroy(replay));
    CUDA(cudaGraphDestroy(graph));
    CUDA(cudaStreamDestroy(stream));
}

TEST_P(DefaultStream, PinnedArraysAreReadAfterEarlierWork) {
    float *x = nullptr;
    CUDA(cudaMallocHost(reinterpret_cast<void **>(&x), 2 * sizeof(float)));
    expect_reads_in_order(device, x);
    CUDA(cudaFreeHost(x));
}

// As on Grace Hopper, where kernels write memory from malloc.
TEST_P(DefaultStream, PageableArraysAreTooWhereTheGpuReachesThem) {
    const ScopedVariable variable("GPUSIM_PAGEABLE_ACCESS", "1");
    const Device own(GetParam());
    int reaches = 0;
    CUDA(cudaDeviceGetAttribute(&reaches, cudaDevAttrPageableMemoryAccess, own.info.gpu));
    if (!reaches)
        GTEST_SKIP() << "this GPU cannot reach pageable memory";
    float x[2];
    expect_reads_in_order(own, x);
}

#undef CUDA

} // namespace
} // namespace mgpu_test
