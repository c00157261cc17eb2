// Predicting on the caller's arrays, from the caller's threads, and through instances of a model.
#include <thread>

#include "tests/model/host_array.h"
#include "tests/support/assertions.h"
#include "tests/support/training.h"

#if MGPU_HAVE_CUDA
#include <cuda_runtime_api.h>
#endif

namespace mgpu_test {
namespace {

using Instance = std::unique_ptr<mgpu_model, void (*)(mgpu_model *)>;

Instance instance_of(mgpu_model *model, const Device &device) {
    mgpu_model *instance = nullptr;
    ok(mgpu_model_share(model, device, &instance));
    return {instance, mgpu_model_destroy};
}

Table predicted(mgpu_model *model, const Table &x) {
    const HostArray y(Table(x.rows, mgpu_model_describe(model)->outputs), MGPU_F64, false);
    ok(mgpu_model_predict(model, HostArray(x, MGPU_F64, true), y));
    return y.read();
}

class Predictions : public BackendTest {
protected:
    static mgpu_model_options in_passes_of_8() {
        auto options = model_options("7");
        options.inference_batch_size = 8;
        options.input_scale = 0.01f;
        return options;
    }

    Random random{test_seed()};
    mgpu_model_options options = in_passes_of_8();
    const Model model{device, 5, 3, options};
    const Parameters weights = model.randomize_biases(random);
};
MGPU_TEST_ON(backends, Predictions);

TEST_P(Predictions, HaveTheSameBitsForEveryKindOfArray) {
    for (const int64_t rows : {0, 1, 19}) {
        const Table x = random.integers(rows, 5, 256);
        const Output plain(device, rows, 3);
        ok(mgpu_model_predict(model, Input(device, x), plain));
        EXPECT_TRUE(close(plain.read(), network_outputs(weights, options, x * 0.01)));
        for (int kind = 0; kind < 6; kind++) {
            SCOPED_TRACE(testing::Message() << rows << " rows, kind " << kind);
            const mgpu_dtype in = std::vector{MGPU_F32, MGPU_F64, MGPU_U8}[kind % 3],
                             out = kind % 2 ? MGPU_F64 : MGPU_F32;
            const Input near(device, x, random_strides(random, rows, 5, in));
            const Output y(device, rows, 3, random_strides(random, rows, 3, out));
            const HostArray far(x, in, kind < 3), host_y(Table(rows, 3), out, kind < 3);
            ok(mgpu_model_predict(model, near, host_y));
            ok(mgpu_model_predict(model, far, y));
            EXPECT_TRUE(same_bits(host_y.read(), plain.read()));
            EXPECT_TRUE(same_bits(y.read(), plain.read()));
        }
    }
}

// The CPU has a kernel for it. The widths take each of its loops, and several passes.
TEST_P(Predictions, OfOneRowAreAsInABatch) {
    options.layers = simulated() ? "9" : "250,7";
    for (const mgpu_activation activation :
         {MGPU_ACTIVATION_RELU, MGPU_ACTIVATION_LEAKY_RELU, MGPU_ACTIVATION_GELU}) {
        options.activation = options.output_activation = activation;
        options.executor = device.is_gpu() ? MGPU_EXECUTOR_AUTO : MGPU_EXECUTOR_FUSED;
        const int64_t in = simulated() ? 5 : 531;
        const Model deep(device, in, 19, options);
        deep.randomize_biases(random);
        const Table x = random.integers(3, in, 256);
        const Output batch(device, 3, 19), row(device, 1, 19);
        ok(mgpu_model_predict(deep, Input(device, x), batch));
        for (const Layout layout : {Layout{}, Layout{MGPU_U8}, Layout{MGPU_F32, 1, 0, 2}}) {
            ok(mgpu_model_predict(deep, Input(device, slice_rows(x, 2, 1), layout), row));
            EXPECT_TRUE(same_bits(row.read(), slice_rows(batch.read(), 2, 1)));
        }
    }
}

TEST_P(Predictions, RefuseOutputsThatOverlapOrAreNotReal) {
    const Input x(device, Table(4, 5));
    const Output y(device, Table(4, 4));
    const auto into = [&](mgpu_dtype type, int64_t row_stride, int64_t col_stride) {
        return mgpu_model_predict(model, x, {y.matrix.data, type, 4, 3, row_stride, col_stride});
    };
    EXPECT_TRUE(refused(into(MGPU_F32, 2, 1), "two elements in one place"));
    EXPECT_TRUE(refused(into(MGPU_F32, 1, 3), "two elements in one place"));
    EXPECT_TRUE(refused(into(MGPU_F32, 0, 0), "two elements in one place"));
    EXPECT_TRUE(refused(into(MGPU_I32, 3, 1), "must be MGPU_F32 or MGPU_F64"));
    EXPECT_EQ(into(MGPU_F32, 3, 2), MGPU_OK); // interleaved, but apart
}

// One layer, whose kernel would otherwise write a row while other threads still read it.
TEST_P(Predictions, MayReplaceTheirOwnRowsInputs) {
    options.layers = "";
    options.executor = MGPU_EXECUTOR_LAYERED;
    const Model square(device, 70, 70, options);
    const Table x = random.uniform(19, 70);
    const Table expected = network_outputs(square.read(), options, x * 0.01);
    const Output near(device, x);
    const HostArray far(x, MGPU_F64, true);
    for (const Output *array : {&near, static_cast<const Output *>(&far)}) {
        ok(mgpu_model_predict(square, *array, *array));
        EXPECT_TRUE(close(array->read(), expected));
    }
    EXPECT_TRUE(
        refused(mgpu_model_predict(model, mgpu_matrix_packed(near.matrix.data, MGPU_F32, 19, 5),
                                   mgpu_matrix_packed(near.matrix.data, MGPU_F32, 19, 3)),
                "another distance apart"));
}

// Against a list of every element, for all small layouts within one array.
TEST_P(Predictions, AreRefusedExactlyWhereOutputsLieOnAnotherRowsInputs) {
    const Buffer<float> memory(device, std::vector<float>(100));
    const int64_t layouts[][3] = {{8, 1, 1}, {5, 1, 1}, {10, 2, 1}, {1, 4, 4}, {2, 9, 12}};
    for (const auto &[row, in_col, out_col] : layouts)
        for (int64_t shift = -20; shift <= 20; shift++) {
            bool crosses = false;
            for (int64_t apart = -2; apart <= 2; apart++)
                for (int64_t i = 0; i < 5; i++)
                    for (int64_t o = 0; o < 3; o++)
                        crosses |= apart != 0 && shift + o * out_col == apart * row + i * in_col;
            const mgpu_status status =
                mgpu_model_predict(model, {memory.data() + 20, MGPU_F32, 3, 5, row, in_col},
                                   {memory.data() + 20 + shift, MGPU_F32, 3, 3, row, out_col});
            EXPECT_EQ(status, crosses ? MGPU_ERROR_ARGUMENT : MGPU_OK) << row << " " << shift;
        }
}

// Two threads take turns on the model, one has an instance on its handle, and one on another.
TEST_P(Predictions, ComeFromSeveralThreadsAtOnce) {
    const Device other(GetParam());
    const Instance near = instance_of(model, device), far = instance_of(model, other);
    std::vector<std::thread> threads;
    for (mgpu_model *used : std::vector<mgpu_model *>{model, model, near.get(), far.get()}) {
        const Table x = random.uniform(19, 5);
        threads.emplace_back([used, x, expected = predicted(model, x)] {
            for (int call = 0; call < (simulated() ? 3 : 200); call++)
                ASSERT_TRUE(same_bits(predicted(used, x), expected));
        });
    }
    for (std::thread &thread : threads)
        thread.join();
}

TEST_P(Predictions, OfAnInstanceFollowTrainingAndOutliveTheModel) {
    const Table x = random.uniform(4, 5);
    auto owner = std::make_unique<Model>(device, 5, 3, options);
    const Instance first = instance_of(*owner, device), second = instance_of(first.get(), device);
    const Table before = predicted(second.get(), x);
    auto data_options = defaults(mgpu_dataset_options_init);
    data_options.input_scale = 2;
    const Dataset data(device, make_examples(random, 9, 5, 3), &data_options);
    Trainer(*owner, data, defaults(mgpu_trainer_options_init)).run(2);
    const Table after = predicted(*owner, x);
    EXPECT_FALSE(close(after, before));
    mgpu_trainer *trainer = nullptr;
    EXPECT_TRUE(refused(mgpu_trainer_create(first.get(), data, nullptr, &trainer), "instance"));
    owner.reset();
    EXPECT_EQ(mgpu_model_describe(second.get())->input_scale, 2);
    EXPECT_TRUE(same_bits(predicted(second.get(), x), after));
}

TEST_P(Predictions, ANameIsMadeOnceInAFamilyAndReusedOnlyIfItIsThere) {
    mgpu_model *made = nullptr;
    const auto create = [&] { return mgpu_model_create(device, 5, 3, &options, &made); };
    options.reuse = true;
    EXPECT_TRUE(fails(create(), MGPU_ERROR_NOT_FOUND, "no variables of 'mlp'"));
    options.beside = model;
    options.reuse = false;
    EXPECT_TRUE(refused(create(), "'mlp' exist already"));
    options.scope = "critic";
    options.seed = 1;
    auto critic = std::make_unique<Model>(device, 5, 3, options);
    EXPECT_TRUE(refused(create(), "'critic/mlp' exist already"));
    options.reuse = true;
    options.seed = 2;
    EXPECT_TRUE(same_bits(Model(device, 5, 3, options).read(), critic->read()));
    options.layers = "8";
    EXPECT_TRUE(refused(create(), "other widths"));
    critic.reset();
    EXPECT_TRUE(fails(create(), MGPU_ERROR_NOT_FOUND, "no variables of 'critic/mlp'"));
    EXPECT_EQ(made, nullptr);
}

#if MGPU_HAVE_CUDA

class GpuPredictions : public Predictions {};
MGPU_TEST_ON(gpu_backends, GpuPredictions);

// A global capture refuses any wait or allocation, and this is each model's first call.
TEST_P(GpuPredictions, ReplayInTheCallersGraphWithTheLatestStatistics) {
    cudaStream_t stream = nullptr;
    ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
    ok(mgpu_device_set_stream(device, stream));
    options.standardize_targets = true;
    for (const mgpu_precision precision : {MGPU_PRECISION_FP32, MGPU_PRECISION_BF16}) {
        options.precision = device.has_bf16() ? precision : MGPU_PRECISION_FP32;
        const Model fresh(device, 5, 3, options);
        double mean[3] = {1, 2, 3};
        ok(mgpu_model_write_statistics(fresh, MGPU_SIDE_TARGETS, mean, mean, 3));
        const Input x(device, Table(19, 5), {MGPU_F64, 0, 1, 1, true});
        const Output y(device, 19, 3, {MGPU_F64});
        cudaGraph_t graph = nullptr;
        cudaGraphExec_t replay = nullptr;
        ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
        ok(mgpu_model_predict(fresh, x, y));
        ASSERT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
        ASSERT_EQ(cudaGraphInstantiate(&replay, graph, 0), cudaSuccess);
        for (int turn = 0; turn < 2; turn++) {
            const Table values = random.uniform(19, 5);
            x.write(values);
            ASSERT_EQ(cudaGraphLaunch(replay, stream), cudaSuccess);
            EXPECT_TRUE(same_bits(y.read(), predicted(fresh, values)));
            mean[1] = 50;
            ok(mgpu_model_write_statistics(fresh, MGPU_SIDE_TARGETS, mean, mean, 3));
        }
        cudaGraphExecDestroy(replay);
        cudaGraphDestroy(graph);
    }
    ok(mgpu_device_set_stream(device, nullptr));
    cudaStreamDestroy(stream);
}

TEST_P(GpuPredictions, UseManagedArraysInPlace) {
    const Table x = random.uniform(19, 5);
    void *memory = nullptr;
    ASSERT_EQ(cudaMallocManaged(&memory, sizeof(double) * 19 * 8), cudaSuccess);
    double *in = static_cast<double *>(memory), *out = in + x.values.size();
    std::copy(x.values.begin(), x.values.end(), in);
    const int64_t used = mgpu_device_memory(device)->used;
    ok(mgpu_model_predict(model, mgpu_matrix_packed(in, MGPU_F64, 19, 5),
                          mgpu_matrix_packed(out, MGPU_F64, 19, 3)));
    EXPECT_EQ(mgpu_device_memory(device)->used, used);
    ok(mgpu_device_synchronize(device));
    EXPECT_TRUE(same_bits(tabulate(19, 3, [&](int64_t r, int64_t c) { return out[3 * r + c]; }),
                          predicted(model, x)));
    cudaFree(memory);
}

TEST_P(GpuPredictions, AnInstanceStaysOnItsModelsProcessor) {
    mgpu_model *instance = nullptr;
    EXPECT_TRUE(refused(mgpu_model_share(model, Device("portable"), &instance), "cannot share"));
}

TEST_P(GpuPredictions, RefuseTheMemoryOfAnotherGpu) {
    int devices = 0;
    ok(mgpu_device_list(nullptr, 0, 0, &devices));
    const Device last("gpu:" + std::to_string(devices - 2));
    const mgpu_status status =
        mgpu_model_predict(model, Input(last, Table(2, 5)), Output(device, 2, 3));
    EXPECT_TRUE(last.info.gpu == device.info.gpu ? testing::AssertionResult(status == MGPU_OK)
                                                 : refused(status, "on another GPU"));
}

#endif

} // namespace
} // namespace mgpu_test
