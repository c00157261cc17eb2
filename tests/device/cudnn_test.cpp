// cuDNN: its operations alone, models on it, and its descriptors.
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <cfenv>

#include "host/device/cuda/cudnn/api.h"
extern "C" {
#include "host/device/device.h"
}
#include "tests/network/windows.h"
#include "tests/support/files.h"
#include "tests/support/job.h"

// The program is linked so that its calls of dlopen come here. Files with this in their names are
// not found.
static const char *hidden_library = nullptr;
extern "C" void *__real_dlopen(const char *name, int flags);
extern "C" void *__wrap_dlopen(const char *name, int flags) {
    const bool hidden = hidden_library && name && strstr(name, hidden_library);
    return __real_dlopen(hidden ? "libhidden.so" : name, flags);
}

namespace mgpu_test {
namespace {

mgpu_window_shape window_shape_of(mgpu_image_shape in, const Window &w) {
    const mgpu_image_shape out = w.output(in);
    return {int(in.height), int(in.width),   in.channels,    int(w.size), int(w.stride),
            int(w.pad()),   int(out.height), int(out.width), out.channels};
}

std::vector<mgpu_precision> cudnn_precisions(const Device &device) {
    if (!device.has_bf16())
        return {MGPU_PRECISION_FP32};
    return {MGPU_PRECISION_FP32, MGPU_PRECISION_TF32, MGPU_PRECISION_BF16};
}

// -1, 0 or 1, so that short sums are exact in every precision.
Table signs(Random &random, int64_t rows, int64_t cols) {
    return random.integers(rows, cols, 3) - Table(1, cols, 1);
}

// A convolution with a workspace of exactly the planned size.
struct PlannedConv {
    PlannedConv(const Device &on, mgpu_image_shape in, Window w, mgpu_precision precision,
                int64_t max_rows)
        : device(on), handle(on), ops(*handle->backend->spatial), image(in),
          window(w), conv{window_shape_of(in, w), precision, max_rows, nullptr},
          type(precision == MGPU_PRECISION_BF16 ? MGPU_BF16 : MGPU_F32),
          workspace(on, planned_bytes()) {
        conv.workspace = workspace.data();
    }

    int64_t planned_bytes() const {
        int64_t bytes = 0;
        ok(ops.plan_conv(handle, &conv, true, &bytes));
        return bytes;
    }

    int64_t filter_length() const { return window.size * window.size * image.channels; }

    Table forward(const Table &x, const Table &w, const Table &bias, int64_t offset = 0) const {
        const Input x_in(device, x, {type, offset}), w_in(device, w, {type, 0, 3}), b(device, bias);
        const Output y(device, x.rows, values_of(window.output(image)), {type, offset});
        const mgpu_conv_forward_args args = {conv, x_in, w_in, b.floats(), {}, y, {}};
        ok(ops.conv_forward(handle, &args));
        return y.read();
    }

    Table input_gradient(const Table &dy, const Table &w) const {
        const Input dy_in(device, dy, {type}), w_in(device, w, {type});
        const Output dx(device, dy.rows, values_of(image), {type});
        const mgpu_conv_backward_input_args args = {conv, dy_in, w_in, {}, {}, dx};
        ok(ops.conv_backward_input(handle, &args));
        return dx.read();
    }

    // dw and dbias. A `start` that is not NaN is in all their elements, and is added to.
    Parameters gradients(const Table &x, const Table &dy, double start = NAN,
                         mgpu_finite_check finite_check = {}) const {
        const Input x_in(device, x, {type}), dy_in(device, dy, {type});
        const Output dw(device, Table(filter_length(), window.filters, start), {MGPU_F32, 0, 3});
        const Output db(device, Table(1, window.filters, start));
        const mgpu_conv_backward_weights_args args = {
            conv, x_in, dy_in, dw, db.floats(), !std::isnan(start), finite_check};
        ok(ops.conv_backward_weights(handle, &args));
        return {dw.read(), db.read()};
    }

    void expect_as_loops(Random &random, int64_t rows) const {
        SCOPED_TRACE(testing::Message() << rows << " rows, precision " << conv.precision);
        const int64_t filters = window.filters, out = values_of(window.output(image));
        const Table x = signs(random, rows, values_of(image)), dy = signs(random, rows, out);
        const Table w = signs(random, filter_length(), filters), b = signs(random, 1, filters);
        const double start = rows % 2 ? 5 : 0;
        Table y = tabulate(rows, out, [&](int64_t, int64_t c) { return b(0, c % filters); });
        Table dx(rows, x.cols), dw(w.rows, filters, start), db(1, filters, start);
        window.walk(image, [&](int64_t pixel, int64_t k, int64_t at) {
            for (int64_t i = 0; i < rows * filters; i++) {
                const int64_t r = i / filters, f = i % filters, to = pixel * filters + f;
                y(r, to) += x(r, at) * w(k, f);
                dx(r, at) += dy(r, to) * w(k, f);
                dw(k, f) += dy(r, to) * x(r, at);
            }
        });
        for (int64_t i = 0; i < rows * out; i++)
            db(0, i % filters) += dy.values[i];
        EXPECT_TRUE(close(forward(x, w, b, rows % 2), y));
        EXPECT_TRUE(close(input_gradient(dy, w), dx));
        const Parameters found = gradients(x, dy, start ? start : NAN);
        EXPECT_TRUE(close(found[0], dw));
        EXPECT_TRUE(close(found[1], db));
        workspace.read(); // which checks the zones around it
    }

    const Device &device;
    mgpu_device *handle;
    const mgpu_spatial &ops;
    mgpu_image_shape image;
    Window window;
    mgpu_conv conv;
    mgpu_dtype type;
    Memory workspace;
};

Recipe cudnn_recipe() {
    Recipe recipe(11, 4 * 5 * 2);
    recipe.model = model_options("conv3k3,pool2,conv2k1");
    recipe.model.image = {4, 5, 2};
    recipe.model.inference_batch_size = recipe.training.batch_size = 4;
    return recipe;
}

class Cudnn : public BackendTest {
protected:
    void TearDown() override { hidden_library = nullptr; }

    void expect_every_row_count(mgpu_precision precision) {
        const PlannedConv conv(device, {5, 4, 3}, {2, 3, 2, false}, precision, 6);
        for (int64_t rows = 1; rows <= 6; rows++)
            conv.expect_as_loops(random, rows);
    }

    mgpu_status plan_conv(const mgpu_conv &conv, bool trains = true) {
        mgpu_device *handle = device;
        return handle->backend->spatial->plan_conv(handle, &conv, trains, &bytes);
    }

    Random random{5};
    int64_t bytes = 0;
    const mgpu_conv small = {window_shape_of({5, 4, 3}, {2, 3, 1}), MGPU_PRECISION_FP32, 6,
                             nullptr};
};
MGPU_TEST_ON(gpu_backends, Cudnn);

TEST_P(Cudnn, OneWorkspaceServesEveryRowCountInEveryPrecision) {
    for (const mgpu_precision precision : cudnn_precisions(device))
        expect_every_row_count(precision);
}

// 1 + 2^-12 is a float, and as TF32 it is 1. A real GPU may keep more bits than it is asked to.
TEST_P(Cudnn, RoundsToTf32OnlyIfAsked) {
    const Table exact(2, 8, 1 + 0x1p-12), ones(2, 8, 1);
    const Table identity = tabulate(8, 8, [](int64_t r, int64_t c) { return r == c; });
    for (const mgpu_precision precision : {MGPU_PRECISION_FP32, MGPU_PRECISION_TF32}) {
        const PlannedConv conv(device, {1, 1, 8}, {8, 1, 1}, precision, 2);
        const bool rounds = precision == MGPU_PRECISION_TF32 && device.has_bf16();
        const Table &expected = rounds ? ones : exact;
        const double slack = rounds && !simulated() ? 0x1p-11 : 0x1p-20;
        EXPECT_TRUE(close(conv.forward(exact, identity, Table(1, 8)), expected, 0, slack));
        EXPECT_TRUE(close(conv.input_gradient(exact, identity), expected, 0, slack));
        EXPECT_TRUE(
            close(conv.gradients(exact, ones)[0], Table(8, 8, 2 * expected(0, 0)), 0, slack));
    }
}

// 289 needs nine bits, and bf16 has eight.
TEST_P(Cudnn, GradientsOfBf16ImagesKeepFp32) {
    if (!device.has_bf16())
        GTEST_SKIP() << "this GPU has only fp32";
    const PlannedConv conv(device, {17, 17, 1}, {1, 1, 1}, MGPU_PRECISION_BF16, 2);
    const Table ones(2, 289, 1);
    EXPECT_TRUE(same_bits(conv.gradients(ones, ones), {Table{{578}}, Table{{578}}}));
}

TEST_P(Cudnn, GuardsTheAccumulatedGradients) {
    const PlannedConv conv(device, {1, 1, 2}, {2, 1, 1}, MGPU_PRECISION_FP32, 1);
    const auto trips = [&](double last_x, double last_dy, double start) {
        const Buffer<int32_t> flag(device, {0}, Role::output);
        conv.gradients({{0, last_x}}, {{0, last_dy}}, start, {flag.data(), 6.5});
        return flag.read()[0] == 1;
    };
    EXPECT_FALSE(trips(2, 3, NAN));
    EXPECT_TRUE(trips(2, 3, 1));
    EXPECT_TRUE(trips(0, 7, NAN));
    EXPECT_TRUE(trips(NAN, 0, NAN));
}

TEST_P(Cudnn, PoolsMoreRowsThanOneCallTakes) {
    mgpu_device *handle = device;
    const mgpu_window_shape window_shape = window_shape_of({2, 2, 1}, {0, 2, 2});
    const int64_t rows = mgpu_cudnn_most_rows(&window_shape) + 3;
    const auto peak = [](int64_t r, int64_t c) { return c == r % 3 ? double(r + 1) : 0; };
    const Table peaks = tabulate(rows, 4, peak);
    const Input x(device, peaks);
    const Output y(device, rows, 1), dx(device, rows, 4);
    const mgpu_pool_forward_args forward = {window_shape, x, y};
    const mgpu_pool_backward_args backward = {window_shape, x, y, y, {}, {}, dx};
    ok(handle->backend->spatial->plan_pool(handle, &window_shape, rows));
    ok(handle->backend->spatial->pool_forward(handle, &forward));
    ok(handle->backend->spatial->pool_backward(handle, &backward));
    EXPECT_TRUE(same_bits(dx.read(), peaks));
}

TEST_P(Cudnn, PlansBeyondItsLargestTensorInBoundedMemory) {
    for (const mgpu_precision precision : cudnn_precisions(device)) {
        ok(plan_conv(
            {window_shape_of({512, 512, 32}, {32, 3, 1, false}), precision, 1 << 20, nullptr}));
        EXPECT_LT(bytes, 257 << 20);
    }
    const mgpu_conv wide = {
        window_shape_of({1, 1, 1 << 16}, {1 << 15, 1, 1}), MGPU_PRECISION_FP32, 1, {}};
    EXPECT_TRUE(fails(plan_conv(wide), MGPU_ERROR_UNSUPPORTED, "32768 filters of 1x1x65536"));
}

TEST_P(Cudnn, PlanningSpringsNoFloatingPointTrap) {
    feenableexcept(FE_INVALID | FE_DIVBYZERO);
    const mgpu_status status = plan_conv(small);
    EXPECT_EQ(fedisableexcept(FE_ALL_EXCEPT), FE_INVALID | FE_DIVBYZERO);
    ok(status);
}

TEST_P(Cudnn, GraphsRepeatTheBitsOfPlainLaunches) {
    Recipe recipe = cudnn_recipe();
    const ScopedVariable off("MGPU_NO_GRAPHS", "1");
    const Device plain(GetParam());
    for (const mgpu_precision precision : cudnn_precisions(device)) {
        if (precision == MGPU_PRECISION_TF32 && !MGPU_TEST_CUBLASLT)
            continue;
        recipe.model.precision = precision;
        EXPECT_TRUE(same_bits(Job(device, recipe).weights_at(4), Job(plain, recipe).weights_at(4)));
    }
    EXPECT_EQ(device.warnings, 0) << device.log; // as when a capture fails
}

// The capture's mode forbids allocating and waiting.
TEST_P(Cudnn, PredictingCanBeCapturedOnAnyStreamOnceItHasRun) {
    const Recipe recipe = cudnn_recipe();
    const Model model(device, 40, 3, recipe.model);
    const Input x(device, slice_rows(recipe.examples.inputs, 0, 7));
    const Output y(device, 7, 3), expected(device, 7, 3);
    cudaStream_t streams[2] = {};
    for (cudaStream_t &stream : streams)
        ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
    const auto capture = [&](cudaStream_t stream) {
        cudaGraph_t graph = nullptr;
        cudaGraphExec_t executable = nullptr;
        ok(mgpu_device_set_stream(device, stream));
        EXPECT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
        const mgpu_status status = mgpu_model_predict(model, x, y);
        EXPECT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
        EXPECT_EQ(cudaGraphInstantiateWithFlags(&executable, graph, 0), cudaSuccess);
        EXPECT_EQ(cudaGraphLaunch(executable, stream), cudaSuccess);
        EXPECT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
        cudaGraphExecDestroy(executable);
        cudaGraphDestroy(graph);
        return status;
    };
    EXPECT_TRUE(refused(capture(streams[0]), "once before the capture"));
    ok(mgpu_model_predict(model, x, expected));
    const Table outputs = expected.read();
    ok(capture(streams[1]));
    EXPECT_TRUE(same_bits(y.read(), outputs));
    ok(mgpu_device_set_stream(device, nullptr));
    for (cudaStream_t stream : streams)
        cudaStreamDestroy(stream);
}

// tests/gpusim/cudnn/test_cudnn.py runs this with two GPUs.
TEST_P(Cudnn, LeavesTheCurrentDeviceAsItWas) {
    int count = 0, current = -1;
    ASSERT_EQ(cudaGetDeviceCount(&count), cudaSuccess);
    const std::string name = "gpu:" + std::to_string(count - 1);
    const Device last(GetParam(), [&](mgpu_device_options &o) { o.name = name.c_str(); });
    PlannedConv(last, {3, 3, 1}, {2, 3, 1}, MGPU_PRECISION_FP32, 2).expect_as_loops(random, 2);
    Job(last, cudnn_recipe()).trainer.run(1);
    EXPECT_EQ(cudaGetDevice(&current), cudaSuccess);
    EXPECT_EQ(current, 0);
}

TEST_P(Cudnn, WithoutItDenseModelsTrainAndOthersSayWhatToInstall) {
    Recipe recipe = cudnn_recipe();
    mgpu_model *model = nullptr;
    for (const char *missing : {"libcudnn", "libcudnn_cnn"}) {
        hidden_library = missing;
        for (const char *layers : {"conv3k3", "pool2"}) {
            recipe.model.layers = layers;
            EXPECT_TRUE(fails(mgpu_model_create(device, 40, 3, &recipe.model, &model),
                              MGPU_ERROR_UNSUPPORTED, "install it (conda-forge's cudnn"));
        }
    }
    hidden_library = "libcudnn";
    Job(device, Recipe()).trainer.run(1);
    EXPECT_EQ(device.warnings, 0) << device.log;
    hidden_library = nullptr;
    ok(plan_conv(small));
}

// These need the stand-in to play a part.
class CudnnStandIn : public Cudnn {
    void SetUp() override {
        if (!simulated())
            GTEST_SKIP() << "it needs gpusim's cuDNN";
    }
};
MGPU_TEST_ON(gpu_backends, CudnnStandIn);

TEST_P(CudnnStandIn, RowsWithNoAlgorithmGoInPieces) {
    const ScopedVariable refusal("GPUSIM_CUDNN_REFUSE", "2");
    expect_every_row_count(cudnn_precisions(device).back());
}

TEST_P(CudnnStandIn, Bf16WithNoAlgorithmIsWidened) {
    const ScopedVariable refusal("GPUSIM_CUDNN_REFUSE", "bf16");
    expect_every_row_count(cudnn_precisions(device).back());
}

TEST_P(CudnnStandIn, Fp32StaysExactWhenOnlyTheDefaultMathIsListed) {
    const ScopedVariable refusal("GPUSIM_CUDNN_REFUSE", "fma");
    expect_every_row_count(MGPU_PRECISION_FP32);
}

TEST_P(CudnnStandIn, AnAlgorithmThatIsListedAndThenRefusedGivesWayToTheNext) {
    const ScopedVariable refusal("GPUSIM_CUDNN_REFUSE", "late");
    for (const mgpu_precision precision : cudnn_precisions(device))
        expect_every_row_count(precision);
    Job(device, cudnn_recipe()).trainer.run(3);
    EXPECT_EQ(device.warnings, 0) << device.log; // as when a capture fails
}

TEST_P(CudnnStandIn, IfEveryCallRefusesTheShapesAreGiven) {
    const ScopedVariable refusal("GPUSIM_CUDNN_REFUSE", "calls");
    EXPECT_TRUE(fails(mgpu_trainer_run(Job(device, cudnn_recipe()).trainer, 1),
                      MGPU_ERROR_UNSUPPORTED, "no repeatable algorithm for the output"));
}

TEST_P(CudnnStandIn, NoAlgorithmAtAllIsRefusedWithTheShapes) {
    const ScopedVariable refusal("GPUSIM_CUDNN_REFUSE", "all");
    EXPECT_TRUE(fails(plan_conv(small), MGPU_ERROR_UNSUPPORTED,
                      "output of 2 filters of 3x3 with stride 1 on images of 5x4x3"));
}

TEST_P(CudnnStandIn, PredictingNeedsNoAlgorithmForGradients) {
    const ScopedVariable refusal("GPUSIM_CUDNN_REFUSE", "gradients");
    ok(plan_conv(small, false));
    EXPECT_TRUE(fails(plan_conv(small), MGPU_ERROR_UNSUPPORTED, "input gradient"));
}

TEST_P(CudnnStandIn, AnotherMajorVersionIsRefused) {
    const ScopedVariable version("GPUSIM_CUDNN_MAJOR", "8");
    EXPECT_TRUE(fails(plan_conv(small), MGPU_ERROR_UNSUPPORTED, "has version 8"));
}

TEST_P(CudnnStandIn, ABuildForACudaThatIsMissingIsRefused) {
    const ScopedVariable version("GPUSIM_CUDNN_CUDA", "99");
    EXPECT_TRUE(fails(plan_conv(small), MGPU_ERROR_UNSUPPORTED,
                      "is for CUDA 99 and needs libcublasLt.so.99"));
}

// NVIDIA's own library, whose descriptors work without a GPU.
class CudnnLibrary : public testing::Test {
protected:
    void SetUp() override {
        if (simulated())
            GTEST_SKIP() << "gpusim hides NVIDIA's cuDNN";
        const mgpu_status status = mgpu_cudnn_load(&api);
        if (!api.library)
            GTEST_SKIP() << "our descriptors are NOT checked: " << mgpu_last_error();
        ok(status);
        ok(mgpu_cudnn_make_descriptors(&api, &d));
    }

    void TearDown() override { mgpu_cudnn_release(&api, &d); }

#define MGPU_ASK_CUDNN(name, ...)                                                                  \
    EXPECT_EQ(reinterpret_cast<decltype(name) *>(dlsym(api.library, #name))(__VA_ARGS__),          \
              CUDNN_STATUS_SUCCESS)

    using Sizes = std::vector<int>;

    void expect_images(cudnnTensorDescriptor_t tensor, cudnnDataType_t expected, int n, int h,
                       int w, int c) {
        cudnnDataType_t type{};
        Sizes s(8);
        MGPU_ASK_CUDNN(cudnnGetTensor4dDescriptor, tensor, &type, &s[0], &s[1], &s[2], &s[3], &s[4],
                       &s[5], &s[6], &s[7]);
        EXPECT_EQ(type, expected);
        EXPECT_EQ(s, Sizes({n, c, h, w, h * w * c, 1, w * c, c}));
    }

    void expect_convolution(const mgpu_window_shape &window_shape, cudnnDataType_t expected,
                            cudnnMathType_t expected_math) {
        cudnnDataType_t type{};
        cudnnTensorFormat_t format{};
        cudnnConvolutionMode_t mode{};
        cudnnMathType_t math{};
        Sizes s(4), window(6);
        MGPU_ASK_CUDNN(cudnnGetFilter4dDescriptor, d.w, &type, &format, &s[0], &s[1], &s[2], &s[3]);
        EXPECT_EQ(std::pair(type, format), std::pair(expected, CUDNN_TENSOR_NHWC));
        EXPECT_EQ(s, Sizes({window_shape.out_channels, window_shape.channels, window_shape.size,
                            window_shape.size}));
        MGPU_ASK_CUDNN(cudnnGetConvolution2dDescriptor, d.convolution, &window[0], &window[1],
                       &window[2], &window[3], &window[4], &window[5], &mode, &type);
        EXPECT_EQ(std::pair(mode, type), std::pair(CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT));
        EXPECT_EQ(window, Sizes({window_shape.pad, window_shape.pad, window_shape.stride,
                                 window_shape.stride, 1, 1}));
        MGPU_ASK_CUDNN(cudnnGetConvolutionMathType, d.convolution, &math);
        EXPECT_EQ(math, expected_math);
        MGPU_ASK_CUDNN(cudnnGetConvolution2dForwardOutputDim, d.convolution, d.x, d.w, &s[0], &s[1],
                       &s[2], &s[3]);
        expect_images(d.y, expected, s[0], s[2], s[3], s[1]);
    }

    void expect_pooling(cudnnDataType_t expected) {
        cudnnPoolingMode_t mode{};
        cudnnNanPropagation_t nan{};
        Sizes s(6);
        MGPU_ASK_CUDNN(cudnnGetPooling2dDescriptor, d.pooling, &mode, &nan, &s[0], &s[1], &s[2],
                       &s[3], &s[4], &s[5]);
        EXPECT_EQ(std::pair(mode, nan),
                  std::pair(CUDNN_POOLING_MAX_DETERMINISTIC, CUDNN_PROPAGATE_NAN));
        MGPU_ASK_CUDNN(cudnnGetPooling2dForwardOutputDim, d.pooling, d.x, &s[0], &s[1], &s[2],
                       &s[3]);
        expect_images(d.y, expected, s[0], s[2], s[3], s[1]);
    }

    mgpu_cudnn_api api = {};
    mgpu_cudnn_descriptors d = {};
};

TEST_F(CudnnLibrary, ReadsOurDescriptorsAsWeMeanThem) {
    const std::tuple<mgpu_precision, cudnnDataType_t, cudnnMathType_t> precisions[] = {
        {MGPU_PRECISION_FP32, CUDNN_DATA_FLOAT, CUDNN_FMA_MATH},
        {MGPU_PRECISION_TF32, CUDNN_DATA_FLOAT, CUDNN_DEFAULT_MATH},
        {MGPU_PRECISION_BF16, CUDNN_DATA_BFLOAT16, CUDNN_TENSOR_OP_MATH}};
    const Window windows[] = {{4, 3, 1, false}, {6, 5, 2, false}, {1, 2, 3}, {9, 7, 1},
                              {0, 2, 2},        {0, 3, 2},        {0, 2, 5}};
    for (const auto &[precision, type, math] : precisions)
        for (const Window &window : windows) {
            SCOPED_TRACE(window.word());
            const mgpu_cudnn_form form = {window.filters ? MGPU_CUDNN_FORWARD
                                                         : MGPU_CUDNN_POOL_FORWARD,
                                          precision, window_shape_of({7, 10, 3}, window), 2};
            ok(mgpu_cudnn_describe(&api, &form, &d));
            expect_images(d.x, type, 2, 7, 10, 3);
            if (window.filters)
                expect_convolution(form.window_shape, type, math);
            else
                expect_pooling(type);
        }
}

TEST_F(CudnnLibrary, TakesOurLargestCallAndNoLargerAlignedOne) {
    mgpu_cudnn_form form = {MGPU_CUDNN_FORWARD, MGPU_PRECISION_FP32,
                            window_shape_of({512, 512, 3}, {32, 3, 1, false}), 0};
    form.rows = mgpu_cudnn_most_rows(&form.window_shape);
    ok(mgpu_cudnn_describe(&api, &form, &d));
    EXPECT_EQ(form.rows % 8, 0);
    form.rows += 8;
    EXPECT_TRUE(fails(mgpu_cudnn_describe(&api, &form, &d), MGPU_ERROR_DEVICE, "NOT_SUPPORTED"));
}

} // namespace
} // namespace mgpu_test
