// What a CUDA programmer relies on: their own streams, graphs, memory and current device.
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include "mgpu/statistics.h"
#include "tests/support/assertions.h"
#include "tests/support/training.h"

namespace mgpu_test {
namespace {

void cuda(cudaError_t error) {
    if (error != cudaSuccess)
        throw std::runtime_error(cudaGetErrorString(error));
}

// A training step from the operations alone, whose step number lives on the device.
class OwnStep {
public:
    explicit OwnStep(const Device &device) : device_(device) {
        ok(mgpu_dense_scratch_size(device, rows, in, out, &dense_.scratch_bytes));
        ok(mgpu_loss_scratch_size(device, &loss_.scratch_bytes));
        ok(mgpu_device_alloc(device, dense_.scratch_bytes, &dense_.scratch));
        ok(mgpu_device_alloc(device, loss_.scratch_bytes, &loss_.scratch));
        ok(mgpu_glorot_uniform(device, w_, 1, 0));
        dropout_.dropout_keep_prob = 0.75;
        dropout_.step_offset = step.data();
        loss_.gradient = dy_;
        loss_.accumulate = true;
    }

    void enqueue() const {
        ok(mgpu_gather_rows(device_, x_, nullptr, 0.5, 0, batch_));
        ok(mgpu_activation_forward(device_, batch_, nullptr, batch_, &dropout_));
        ok(mgpu_dense_forward(device_, batch_, w_, nullptr, y_, nullptr));
        ok(mgpu_loss(device_, y_, labels_, sums_.data(), &loss_));
        ok(mgpu_softmax(device_, y_, y_));
        ok(mgpu_argmax(device_, y_, best_.data()));
        ok(mgpu_dense_backward_weights(device_, batch_, dy_, dw_, nullptr, &dense_));
        ok(mgpu_dense_backward_input(device_, dy_, w_, batch_, nullptr));
        ok(mgpu_activation_backward(device_, batch_, batch_, batch_, &dropout_));
        ok(mgpu_optimizer_update(
            device_, {in * out, w_.floats(), dw_.floats(), m_.floats(), v_.floats(), nullptr}, 0,
            step.data(), nullptr));
    }

    Parameters results() const {
        return {w_.read(), y_.read(), batch_.read(), {{sums_.read()[0].loss}}};
    }

private:
    static constexpr int64_t rows = 2053, in = 5, out = 3;
    const Device &device_;
    Random random_{6};
    const Input x_{device_, random_.uniform(rows, in)};
    const Input labels_{device_, random_.integers(rows, 1, out), {MGPU_U8}};
    const Output batch_{device_, rows, in}, y_{device_, rows, out}, dy_{device_, rows, out};
    const Output w_{device_, in, out}, dw_{device_, in, out};
    const Output m_{device_, Table(in, out)}, v_{device_, Table(in, out)};
    const Buffer<mgpu_loss_sums> sums_{device_, {{}}};
    const Buffer<int64_t> best_{device_, std::vector<int64_t>(rows)};
    mgpu_activation_options dropout_ = defaults(mgpu_activation_options_init);
    mgpu_dense_options dense_ = defaults(mgpu_dense_options_init);
    mgpu_loss_options loss_ = defaults(mgpu_loss_options_init);

public:
    const Buffer<int64_t> step{device_, {0}};
};

Parameters train_on(const Device &device) {
    Random random(7);
    const Dataset data(device, make_examples(random, 70, 5, 3));
    const Model model(device, 5, 3, model_options("6", 0.5));
    Trainer(model, data, defaults(mgpu_trainer_options_init)).run(7);
    model.evaluate(data, MGPU_LOSS_CROSS_ENTROPY);
    return model.read();
}

class Streams : public BackendTest {
protected:
    Streams() { cuda(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking)); }
    ~Streams() override {
        EXPECT_EQ(mgpu_device_set_stream(device, nullptr), MGPU_OK);
        EXPECT_EQ(cudaStreamDestroy(stream), cudaSuccess);
    }

    cudaStream_t stream = nullptr;
};
MGPU_TEST_ON(gpu_backends, Streams);

// Global capture also refuses any allocation or wait inside the operations.
TEST_P(Streams, OperationsReplayInTheCallersGraph) {
    ok(mgpu_device_set_stream(device, stream));
    const OwnStep eager(device), replayed(device);
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t replay = nullptr;
    cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    replayed.enqueue();
    cuda(cudaStreamEndCapture(stream, &graph));
    cuda(cudaGraphInstantiate(&replay, graph, 0));

    for (int64_t step = 0; step < 3; step++) {
        eager.step.write({step});
        replayed.step.write({step});
        eager.enqueue();
        cuda(cudaGraphLaunch(replay, stream));
    }
    EXPECT_TRUE(same_bits(replayed.results(), eager.results()));
    cuda(cudaGraphExecDestroy(replay));
    cuda(cudaGraphDestroy(graph));
}

// The array is large enough for several blocks, which need their counts cleared at each replay.
TEST_P(Streams, StatisticsReplayInTheCallersGraph) {
    ok(mgpu_device_set_stream(device, stream));
    const Input x(device, Table(1, 20000)), labels(device, Table(1, 20000, 1), {MGPU_U8});
    const Output montage(device, 100, 200), pixels(device, Table(100, 200), {MGPU_U8});
    const Buffer<mgpu_zero_counts> zeros(device, {{}});
    const Buffer<mgpu_histogram_sums> sums(device, {{}});
    const Buffer<int64_t> buckets(device, {0, 0}), curve(device, {0, 0, 0, 0});
    auto options = defaults(mgpu_histogram_options_init);
    options.buckets = 2;
    ok(mgpu_histogram_scratch_size(device, &options.scratch_bytes));
    ok(mgpu_device_alloc(device, options.scratch_bytes, &options.scratch));

    cudaGraph_t graph = nullptr;
    cudaGraphExec_t replay = nullptr;
    cuda(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    ok(mgpu_count_zeros(device, x, zeros.data(), false));
    ok(mgpu_histogram(device, x, buckets.data(), sums.data(), &options));
    ok(mgpu_pr_count(device, x, labels, 2, curve.data(), nullptr));
    ok(mgpu_montage(device, x, {100, 200, 1}, 1, 1, montage));
    ok(mgpu_image_pixels(device, montage, 1, pixels));
    cuda(cudaStreamEndCapture(stream, &graph));
    cuda(cudaGraphInstantiate(&replay, graph, 0));
    for (const int value : {0, 1}) {
        x.write(Table(1, 20000, value));
        cuda(cudaGraphLaunch(replay, stream));
    }
    EXPECT_EQ(zeros.read()[0].zeros, 0);
    EXPECT_EQ(sums.read()[0].sum, 20000);
    EXPECT_EQ(buckets.read(), (std::vector<int64_t>{0, 20000}));
    EXPECT_EQ(curve.read(), (std::vector<int64_t>{0, 0, 0, 20000}));
    EXPECT_TRUE(same_bits(pixels.read(), Table(100, 200, 255)));
    cuda(cudaGraphExecDestroy(replay));
    cuda(cudaGraphDestroy(graph));
}

TEST_P(Streams, OperationsAreOrderedWithTheCallersWork) {
    float *host = nullptr, *gpu = nullptr;
    cuda(cudaMallocHost(reinterpret_cast<void **>(&host), 4 * sizeof(float)));
    cuda(cudaMalloc(reinterpret_cast<void **>(&gpu), 4 * sizeof(float)));
    const mgpu_matrix row = mgpu_matrix_packed(gpu, MGPU_F32, 1, 4);
    for (cudaStream_t mine : {stream, cudaStream_t{}}) {
        std::fill_n(host, 4, 3.0f);
        ok(mgpu_device_set_stream(device, mine));
        cuda(cudaMemcpyAsync(gpu, host, 4 * sizeof(float), cudaMemcpyHostToDevice, mine));
        ok(mgpu_softmax(device, row, row));
        cuda(cudaMemcpyAsync(host, gpu, 4 * sizeof(float), cudaMemcpyDeviceToHost, mine));
        cuda(cudaStreamSynchronize(mine));
        EXPECT_FLOAT_EQ(host[3], 0.25f);
    }
    cuda(cudaFree(gpu));
    cuda(cudaFreeHost(host));
}

TEST_P(Streams, ANewStreamFollowsTheWorkOnTheDevicesOwn) {
    const Output p(device, {{5, 5}});
    ok(mgpu_softmax(device, p, p));
    ok(mgpu_device_set_stream(device, stream));
    EXPECT_TRUE(close(p.read(), {{0.5, 0.5}}));
}

// CUDA cannot capture the default stream, so the trainer has to find another way.
TEST_P(Streams, TrainingGivesTheSameBitsOnAnyStream) {
    const Parameters expected = train_on(device);
    for (cudaStream_t mine : {stream, cudaStream_t{}}) {
        ok(mgpu_device_set_stream(device, mine));
        EXPECT_TRUE(same_bits(train_on(device), expected));
        EXPECT_EQ(cudaGetLastError(), cudaSuccess);
        EXPECT_EQ(device.warnings, 0) << device.log;
    }
}

TEST_P(Streams, MayChangeBetweenRuns) {
    Random random(7);
    const Dataset data(device, make_examples(random, 128, 5, 3));
    const Model first(device, 5, 3, model_options("6")), second(device, 5, 3, model_options("6"));
    Trainer(first, data, defaults(mgpu_trainer_options_init)).run(9);
    const Trainer trainer(second, data, defaults(mgpu_trainer_options_init));
    trainer.run(4);
    ok(mgpu_device_set_stream(device, stream));
    trainer.run(9);
    EXPECT_TRUE(same_bits(second.read(), first.read()));
}

TEST_P(Streams, ADataSetMayBePinnedOrOnAnotherGpu) {
    int count = 0;
    cuda(cudaGetDeviceCount(&count));
    const Device other("gpu:" + std::to_string(count - 1));
    const Input inputs(other, {{1, 2}, {3, 4}});
    float *targets = nullptr;
    cuda(cudaMallocHost(reinterpret_cast<void **>(&targets), 2 * sizeof(float)));
    targets[0] = 4;
    targets[1] = 10;
    mgpu_dataset *data = nullptr;
    ok(mgpu_dataset_create(device, inputs, mgpu_matrix_packed(targets, MGPU_F32, 2, 1), nullptr,
                           &data));
    const Model model(device, 2, 1, model_options(""));
    model.write({Table(2, 1, 1), Table(1, 1)});
    EXPECT_EQ(model.evaluate(data, MGPU_LOSS_MSE).loss, (1 + 9) / 2);
    mgpu_dataset_destroy(data);
    cuda(cudaFreeHost(targets));
}

// Such as that of the caller's own failed allocation, which they have dealt with.
TEST_P(Streams, AnEarlierErrorOfTheCallersIsNotOurs) {
    const Output p(device, {{5, 5}});
    void *memory = nullptr;
    ASSERT_EQ(cudaMalloc(&memory, 2 * device.info.memory_bytes), cudaErrorMemoryAllocation);
    EXPECT_EQ(mgpu_softmax(device, p, p), MGPU_OK);
    cudaGetLastError();
    EXPECT_TRUE(close(p.read(), {{0.5, 0.5}}));
}

TEST_P(Streams, HostArraysAreRefusedWhereTheGpuCannotReachThem) {
    int reaches = 0;
    cuda(cudaDeviceGetAttribute(&reaches, cudaDevAttrPageableMemoryAccess, device.info.gpu));
    mgpu_metric *mean = nullptr;
    ok(mgpu_metric_create(device, MGPU_METRIC_MEAN, &mean));
    const std::vector<float> x(8);
    const mgpu_status status =
        mgpu_metric_update(mean, mgpu_matrix_packed(x.data(), MGPU_F32, 4, 2), {});
    EXPECT_TRUE(reaches ? testing::AssertionResult(status == MGPU_OK)
                        : refused(status, "values is host memory"));
    mgpu_metric_destroy(mean);
}

TEST_P(Streams, AnotherGpusArraysAreRefused) {
    int count = 0;
    cuda(cudaGetDeviceCount(&count));
    const Device last("gpu:" + std::to_string(count - 1));
    const Input x(last, {{1, 2}});
    mgpu_metric *mean = nullptr;
    ok(mgpu_metric_create(device, MGPU_METRIC_MEAN, &mean));
    const mgpu_status status = mgpu_metric_update(mean, x, {});
    EXPECT_TRUE(count == 1 ? testing::AssertionResult(status == MGPU_OK)
                           : refused(status, "values is another GPU's memory"));
    mgpu_metric_destroy(mean);
}

TEST_P(Streams, TheCurrentGpuStaysCurrent) {
    int count = 0, current = -1;
    cuda(cudaGetDeviceCount(&count));
    const Parameters expected = train_on(device);
    cuda(cudaSetDevice(count - 1));
    EXPECT_EQ(Device("gpu").info.gpu, count - 1);
    EXPECT_TRUE(same_bits(train_on(Device("gpu:0")), expected));
    cuda(cudaGetDevice(&current));
    EXPECT_EQ(current, count - 1);
    cuda(cudaSetDevice(0));
}

class FailingCuda : public BackendTest {
protected:
    void SetUp() override {
        if (!simulated())
            GTEST_SKIP() << "only the simulator can fail a call";
    }

    static void fail_call(const char *name, long n, cudaError_t error = cudaSuccess) {
        reinterpret_cast<void (*)(cudaError_t)>(dlsym(RTLD_DEFAULT, "gpusim_fail_with"))(error);
        reinterpret_cast<long (*)(const char *, long)>(dlsym(RTLD_DEFAULT, "gpusim_fail_call"))(
            name, n);
    }
};
MGPU_TEST_ON(gpu_backends, FailingCuda);

// The host would crash if it took the arrays for its own.
TEST_P(FailingCuda, NoArrayIsGuessedToBeOnTheHost) {
    const Input x(device, {{1, 2}}), targets(device, {{3}});
    auto options = defaults(mgpu_dataset_options_init);
    options.always_stream = true;
    for (const long n : {1, 2}) {
        mgpu_dataset *data = nullptr;
        fail_call("cudaPointerGetAttributes", n);
        EXPECT_TRUE(fails(mgpu_dataset_create(device, x, targets, &options, &data),
                          MGPU_ERROR_DEVICE, "locating an array"));
    }
}

TEST_P(FailingCuda, PtxThatTheDriverCannotCompileIsGivenItsRemedy) {
    auto options = defaults(mgpu_device_options_init);
    options.name = "gpu";
    for (const cudaError_t error :
         {cudaErrorNoKernelImageForDevice, cudaErrorUnsupportedPtxVersion,
          cudaErrorJitCompilerNotFound, cudaErrorJitCompilationDisabled}) {
        mgpu_device *opened = nullptr;
        fail_call("cudaFuncGetAttributes", 1, error);
        EXPECT_TRUE(fails(mgpu_device_create(&options, &opened), MGPU_ERROR_NOT_FOUND,
                          "CMAKE_CUDA_ARCHITECTURES="));
        EXPECT_EQ(cudaGetLastError(), cudaSuccess);
    }
    fail_call("", 0);
}

} // namespace
} // namespace mgpu_test
