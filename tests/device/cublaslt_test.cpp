// Layers that go to cuBLASLt. tests/gpusim/cublaslt/test_cublaslt.py runs some of these cases
// again, and checks from the simulator's counts that they take the paths that they are meant to.
#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <cfenv>
#include <thread>

#include "host/device/cuda/cublaslt/api.h"
extern "C" {
#include "host/device/device.h"
}
#include "tests/support/files.h"
#include "tests/support/user_steps.h"

namespace mgpu_test {
namespace {

// The fewest rows that make a layer of 256 by 256 large: a block's work for two in three
// multiprocessors.
int64_t large_rows(const Device &device) {
    return 32 * ((2 * int64_t{device.info.processors} + 2) / 3);
}

std::vector<mgpu_precision> precisions_of(const Device &device) {
    if (!device.has_bf16())
        return {MGPU_PRECISION_FP32};
    return {MGPU_PRECISION_FP32, MGPU_PRECISION_TF32, MGPU_PRECISION_BF16};
}

// Whole numbers from -limit to limit.
Table whole_numbers(Random &random, int64_t rows, int64_t cols, int64_t limit) {
    return random.integers(rows, cols, 2 * limit + 1) - Table(1, cols, static_cast<double>(limit));
}

// With inputs of 0, 1 or 2, and dropout that doubles, these make two hidden layers exact even in
// bf16, and put no ReLU at 0. So however a path rounds, it cannot flip a ReLU.
Parameters exact_parameters(Random &random, Parameters p) {
    double least_bias = 0.5;
    for (size_t i = 0; i < p.size(); i += 2, least_bias /= 2) {
        const int64_t in = p[i].rows, out = p[i].cols;
        p[i + 1] = tabulate(1, out, [&](int64_t, int64_t) {
            return static_cast<double>(2 * random.below(4) - 3) * least_bias;
        });
        if (i + 2 == p.size()) {
            p[i] = whole_numbers(random, in, out, 2) * (1.0 / 64);
            continue;
        }
        p[i] = Table(in, out);
        for (int64_t term = 0; term < 3 * out; term++)
            p[i](random.below(in), term / 3) = random.coin() ? 1 : -1;
    }
    return p;
}

// With `uncancelled`, every term of the backward pass counts as positive. A rounding error is a
// share of that, and not of what is left once terms have cancelled.
Parameters float64_gradients(const Recipe &recipe, const Parameters &p, int64_t step,
                             bool uncancelled = false) {
    const auto term = [&](const Table &t) {
        return uncancelled ? tabulate(t.rows, t.cols,
                                      [&](int64_t r, int64_t c) { return std::fabs(t(r, c)); })
                           : t;
    };
    const int64_t first = step * recipe.training.batch_size;
    const int64_t rows = std::min(recipe.training.batch_size, recipe.examples.inputs.rows - first);
    const size_t depth = p.size() / 2;
    std::vector<mgpu_activation_options> after(depth, defaults(mgpu_activation_options_init));
    std::vector<Table> x = {slice_rows(recipe.examples.inputs, first, rows)}, saved;
    for (size_t i = 0; i < depth; i++) {
        if (i + 1 < depth) {
            after[i].activation = recipe.model.activation;
            after[i].dropout_keep_prob = recipe.model.dropout_keep_prob;
        }
        after[i].layer = static_cast<int>(i);
        after[i].step = step;
        const Table z = product(x[i], p[2 * i]) + p[2 * i + 1];
        x.push_back(float64::activate(z, after[i]));
        saved.push_back(float64::saved(z, after[i]));
    }
    const Table targets = slice_rows(recipe.examples.targets, first, rows);
    Table dz = float64::loss(recipe.training.loss, x.back(), targets).gradient *
               (1 / static_cast<double>(rows));
    Parameters gradients(p.size());
    for (size_t i = depth; i-- > 0;) {
        dz = term(float64::activation_gradient(saved[i], dz, after[i]));
        gradients[2 * i] = product(term(transposed(x[i])), dz);
        gradients[2 * i + 1] = column_sums(dz);
        dz = product(dz, term(transposed(p[2 * i])));
    }
    return gradients;
}

// Against the largest element of `scale`: on its way down a gradient is rounded about four times,
// to 10 or 8 bits. The constant is what subtracting weights in fp32 costs.
testing::AssertionResult agrees(const Table &actual, const Table &expected, const Table &scale,
                                mgpu_precision precision) {
    const double share = precision == MGPU_PRECISION_FP32   ? 2e-5
                         : precision == MGPU_PRECISION_TF32 ? 4.0 / 1024
                                                            : 4.0 / 256;
    return close(actual, expected, share * largest_magnitude(scale) + 2e-7, 0);
}

// SGD at a rate of 1, over a full batch and a short one.
Recipe recipe_of(int64_t batch, int64_t short_batch, int64_t inputs, const char *layers,
                 int64_t outputs, mgpu_precision precision) {
    Recipe recipe(batch + short_batch, inputs, outputs);
    recipe.examples.inputs = Random(test_seed()).integers(batch + short_batch, inputs, 3);
    recipe.model = model_options(layers);
    recipe.model.executor = MGPU_EXECUTOR_LAYERED;
    recipe.model.precision = precision;
    recipe.model.inference_batch_size = batch;
    recipe.optimizer = optimizer_options(MGPU_OPTIMIZER_SGD, 1);
    recipe.training.batch_size = batch;
    recipe.training.shuffle = false;
    return recipe;
}

// Every layer is large. In the short batch the first is not, and so leaves its mask stale.
Recipe large_recipe(const Device &device, mgpu_precision precision) {
    return recipe_of(large_rows(device) + 5, large_rows(device) * 5 / 8, 257, "256,459", 258,
                     precision);
}

void check_steps(const Device &device, const Recipe &recipe, int64_t steps,
                 const std::vector<size_t> &frozen = {}) {
    SCOPED_TRACE(testing::Message() << "precision " << recipe.model.precision << ", keep_prob "
                                    << recipe.model.dropout_keep_prob);
    const Job job(device, recipe);
    Random random(test_seed() + 1);
    const Parameters start = exact_parameters(random, job.model.read());
    for (int64_t step = 0; step < steps; step++) {
        job.model.write(start);
        const Parameters end = job.weights_at(step + 1);
        const Parameters expected = float64_gradients(recipe, start, step);
        // Among many elements some do not cancel. A tiny model's few may all do so.
        const bool tiny = recipe.examples.inputs.cols < 8;
        const Parameters scale = tiny ? float64_gradients(recipe, start, step, true) : expected;
        for (size_t i = 0; i < start.size(); i++) {
            const bool stays = std::count(frozen.begin(), frozen.end(), i) > 0;
            EXPECT_TRUE(
                stays ? same_bits(end[i], start[i])
                      : agrees(start[i] - end[i], expected[i], scale[i], recipe.model.precision))
                << "parameter " << i << " at step " << step;
        }
    }
    EXPECT_EQ(device.warnings, 0) << device.log;
}

class Cublaslt : public BackendTest {};
MGPU_TEST_ON(gpu_backends, Cublaslt);

TEST_P(Cublaslt, GradientsMatchFloat64) {
    for (const mgpu_precision precision : precisions_of(device)) {
        Recipe recipe = large_recipe(device, precision);
        check_steps(device, recipe, 2);
        recipe.model.dropout_keep_prob = 0.5;
        check_steps(device, recipe, 1);
    }
}

// One curve that is undone from its result, and one from its pre-activation.
TEST_P(Cublaslt, TakesLayersWithGeneralActivations) {
    for (const auto activation : {MGPU_ACTIVATION_TANH, MGPU_ACTIVATION_GELU}) {
        Recipe recipe =
            recipe_of(large_rows(device), 0, 264, "256,256", 10, precisions_of(device).back());
        recipe.model.activation = activation;
        check_steps(device, recipe, 1);
        recipe.model.precision = MGPU_PRECISION_FP32;
        recipe.model.dropout_keep_prob = 0.5;
        check_steps(device, recipe, 1);
    }
}

TEST_P(Cublaslt, PredictionsMatchFloat64) {
    for (const mgpu_precision precision : precisions_of(device)) {
        Recipe recipe = large_recipe(device, precision);
        recipe.model.input_scale = 0.25;
        const Table &x = recipe.examples.inputs;
        const Model model(device, x.cols, recipe.outputs, recipe.model);
        Random random(test_seed());
        const Parameters parameters = exact_parameters(random, model.read());
        model.write(parameters);
        const Output y(device, x.rows, recipe.outputs, {MGPU_F32, 1});
        ok(mgpu_model_predict(model, Input(device, x * 4, {MGPU_U8}), y));
        EXPECT_TRUE(close(y.read(), network_outputs(parameters, recipe.model, x), 0, 0));
    }
}

TEST_P(Cublaslt, Tf32ServesLayersOfAnySize) {
    for (const char *layers : {"", "9,5", "1,6", "6,1"})
        for (const auto activation : {MGPU_ACTIVATION_RELU, MGPU_ACTIVATION_NONE}) {
            SCOPED_TRACE(layers);
            Recipe recipe = recipe_of(13, 1, 7, layers, 3, MGPU_PRECISION_TF32);
            recipe.model.activation = activation;
            if (device.has_bf16())
                check_steps(device, recipe, 2);
            else
                EXPECT_THROW(Job(device, recipe), std::exception);
        }
}

TEST_P(Cublaslt, TrainsOnlyTheChosenParameters) {
    Recipe recipe = large_recipe(device, precisions_of(device).back());
    recipe.training.trainable_scopes = "mlp/mlp_l0/bias, mlp/mlp_l2/kernel";
    check_steps(device, recipe, 1, {0, 2, 3, 5});
}

// The stand-in's refusals. A real cuBLASLt ignores the variable, and refuses what it will.
TEST_P(Cublaslt, EachFallbackMatchesFloat64) {
    for (const char *refusal : {"status:fused", "count:fused", "state:fused", "count:relu_aux_bias",
                                "status:drelu", "invalid:fused", "count:all"}) {
        SCOPED_TRACE(refusal);
        const ScopedVariable variable("GPUSIM_CUBLASLT_REFUSE", refusal);
        const Device fresh(GetParam());
        if (fresh.has_bf16())
            check_steps(fresh,
                        recipe_of(large_rows(fresh), 0, 256, "256,256", 3, MGPU_PRECISION_TF32), 1);
    }
    const ScopedVariable variable("GPUSIM_CUBLASLT_REFUSE", "status:fused");
    check_steps(device, large_recipe(device, precisions_of(device).back()), 1);
}

// The short batch is large too, and so needs an algorithm that was chosen for the full one.
TEST_P(Cublaslt, FewerRowsMatchFloat64WhetherOrNotTheAlgorithmServesThem) {
    for (const char *refusal : {"", "check:all", "check:fused"}) {
        SCOPED_TRACE(refusal);
        const ScopedVariable variable("GPUSIM_CUBLASLT_REFUSE", refusal);
        const int64_t rows = large_rows(device);
        check_steps(device, recipe_of(rows + 9, rows + 1, 256, "256", 3, MGPU_PRECISION_FP32), 2);
    }
}

TEST_P(Cublaslt, ANewRowCountDoesNotAskTheHeuristicAgain) {
    if (!simulated())
        GTEST_SKIP() << "only the stand-in counts its calls";
    const int64_t least = large_rows(device);
    Recipe recipe(2 * least + 9, 256, 256, MGPU_LOSS_MSE);
    recipe.model = model_options("256");
    recipe.training.batch_size = 0;
    const UserSteps fed(device, recipe);
    mgpu_blaslt_api api = {};
    ok(mgpu_blaslt_load(&api));
    const auto calls =
        reinterpret_cast<long (*)()>(dlsym(api.library, "gpusim_cublaslt_heuristic_calls"));
    const auto asked_by = [&](int64_t rows) {
        const long before = calls();
        const Examples e = rows_of(recipe.examples, 0, rows);
        fed.step(e);
        const Output y(device, rows, 256, {MGPU_F64});
        ok(mgpu_model_predict(fed.model, Input(device, e.inputs), y));
        EXPECT_TRUE(
            close(y.read(), network_outputs(fed.model.read(), recipe.model, e.inputs), 1e-4, 0));
        return calls() - before;
    };
    EXPECT_EQ(asked_by(least + 1), 4); // forward with ReLU and without, and the two gradients
    for (const int64_t rows : {least, 2 * least + 9})
        EXPECT_EQ(asked_by(rows), 0) << rows;
}

TEST_P(Cublaslt, MatchesFloat64WithoutItsBackwardEpilogues) {
    const ScopedVariable variable("MGPU_NO_BACKWARD_EPILOGUES", "1");
    const Device fresh(GetParam());
    check_steps(fresh, large_recipe(fresh, precisions_of(fresh).back()), 1);
}

// The benchmark's `wide`, shrunk: large hidden layers, and ten classes.
TEST_P(Cublaslt, TakesAWideStep) {
    check_steps(device,
                recipe_of(large_rows(device), 0, 264, "256,256", 10, precisions_of(device).back()),
                1);
}

TEST_P(Cublaslt, IsLeftOutOfASmallModel) {
    Recipe recipe = recipe_of(64, 0, 784, "64", 10, MGPU_PRECISION_FP32);
    recipe.model.inference_batch_size = 1024;
    check_steps(device, recipe, 1);
}

TEST_P(Cublaslt, CanBeSwitchedOff) {
    const ScopedVariable variable("MGPU_NO_CUBLASLT", "1");
    const Device without(GetParam());
    check_steps(without, recipe_of(large_rows(device), 0, 256, "256", 3, MGPU_PRECISION_FP32), 1);
    auto options = model_options("8");
    options.precision = MGPU_PRECISION_TF32;
    mgpu_model *model = nullptr;
    EXPECT_TRUE(fails(mgpu_model_create(without, 8, 2, &options, &model), MGPU_ERROR_UNSUPPORTED,
                      device.has_bf16() ? "MGPU_NO_CUBLASLT" : "8.0"));
}

// Three full batches an epoch, so that graphs replay between the short ones.
TEST_P(Cublaslt, RepeatsItsBitsWithGraphsOrWithout) {
    const int64_t batch = large_rows(device);
    Recipe recipe = recipe_of(batch, 2 * batch + 3, 256, "256", 3, precisions_of(device).back());
    recipe.optimizer = optimizer_options(MGPU_OPTIMIZER_ADAM, 0.01);
    recipe.training.shuffle = true;
    const Parameters replayed = Job(device, recipe).weights_at(6);
    EXPECT_EQ(device.warnings, 0) << device.log;
    const ScopedVariable variable("MGPU_NO_GRAPHS", "1");
    const Device direct(GetParam());
    EXPECT_TRUE(same_bits(Job(direct, recipe).weights_at(6), replayed));
}

// cuBLASLt's ReLU may hide these from the loss, and then only the guard can see them.
TEST_P(Cublaslt, KeepsANonFiniteStepFromTheWeights) {
    const int64_t batch = large_rows(device);
    Recipe recipe = recipe_of(batch, batch, 256, "256", 3, MGPU_PRECISION_FP32);
    recipe.optimizer.lr = 0.01;
    const Parameters before = Job(device, recipe).weights_at(1);
    for (const double poison : {double{NAN}, double{INFINITY}, 1e30}) {
        // Of two classes, since a huge input that picks the right one has no gradient.
        for (const int label : {0, 1}) {
            recipe.examples.inputs(batch + 7 + label, 255) = poison;
            recipe.examples.targets(batch + 7 + label, 0) = label;
        }
        const Job job(device, recipe);
        EXPECT_TRUE(fails(mgpu_trainer_run(job.trainer, 4), MGPU_ERROR_NON_FINITE, "step 2"));
        EXPECT_TRUE(same_bits(job.model.read(), before));
    }
}

// No guard looks at a frozen layer's inputs.
TEST_P(Cublaslt, ANanInputStopsTrainingAboveAFrozenLayer) {
    const int64_t batch = large_rows(device);
    Recipe recipe = recipe_of(batch, 0, 256, "256", 3, MGPU_PRECISION_FP32);
    recipe.training.trainable_scopes = "mlp/mlp_l1";
    recipe.examples.inputs(7, 255) = NAN;
    EXPECT_TRUE(
        fails(mgpu_trainer_run(Job(device, recipe).trainer, 1), MGPU_ERROR_NON_FINITE, "step 1"));
}

TEST_P(Cublaslt, ANanInputReachesItsOwnPredictions) {
    const int64_t rows = large_rows(device);
    Recipe recipe = recipe_of(rows, 0, 256, "1024,256", 3, precisions_of(device).back());
    recipe.examples.inputs(7, 255) = NAN;
    const Model model(device, 256, 3, recipe.model);
    const Output y(device, rows, 3);
    ok(mgpu_model_predict(model, Input(device, recipe.examples.inputs), y));
    const Table outputs = y.read();
    for (int64_t i = 0; i < rows * 3; i++)
        EXPECT_EQ(std::isnan(outputs.values[i]), i / 3 == 7) << i;
}

// ---- The public operations

// A large layer of whole numbers so small that every product is exact in every type.
class CublasltOps : public BackendTest {
protected:
    CublasltOps() {
        options.scratch = scratch.data();
        options.scratch_bytes = scratch.size();
    }

    int64_t scratch_bytes() const {
        int64_t bytes = 0;
        ok(mgpu_dense_scratch_size(device, rows, in, out, &bytes));
        return bytes;
    }

    enum Bias { no_bias, aligned_bias, misaligned_bias };

    void check(mgpu_dtype factors, mgpu_dtype results, bool transposed_weights, Bias bias) {
        const auto before = [&](const Table &t) { return t * (options.accumulate ? 1 : 0); };
        const mgpu_activation_options &after = *options.activation;
        Layout w_layout = random_layout(random, transposed_weights ? in : out, factors);
        w_layout.transposed = transposed_weights;
        const Input x_in(device, x, random_layout(random, in, factors)), w_in(device, w, w_layout),
            dy_in(device, dy, random_layout(random, out, factors)),
            b_in(device, b, {MGPU_F32, bias == misaligned_bias ? 1 : 0});
        const Output y(device, dy, random_layout(random, out, results)),
            dx(device, x, random_layout(random, in, results)), db(device, b);
        w_layout.type = MGPU_F32;
        const Output dw(device, w, w_layout);
        const bool biased = bias != no_bias;
        options.input = x_in;
        ok(mgpu_dense_forward(device, x_in, w_in, biased ? b_in.floats() : nullptr, y, &options));
        ok(mgpu_dense_backward_input(device, dy_in, w_in, dx, &options));
        ok(mgpu_dense_backward_weights(device, x_in, dy_in, dw, db.floats(), &options));
        const Table z = x_w + b * (biased ? 1 : 0);
        EXPECT_TRUE(close(y.read(), before(dy) + float64::activate(z, after), 0, 0));
        EXPECT_TRUE(
            close(dx.read(), before(x) + float64::activation_gradient(x, dy_wt, after), 0, 0));
        EXPECT_TRUE(close(dw.read(), before(w) + xt_dy, 0, 0));
        EXPECT_TRUE(close(db.read(), before(b) + column_sums(dy), 0, 0));
    }

    const int64_t rows = large_rows(device) + 1, in = 256, out = 259;
    Random random{test_seed()};
    const Table x = whole_numbers(random, rows, in, 1), w = whole_numbers(random, in, out, 1),
                b = whole_numbers(random, 1, out, 3), dy = whole_numbers(random, rows, out, 1);
    const Table x_w = product(x, w), dy_wt = product(dy, transposed(w)),
                xt_dy = product(transposed(x), dy);
    const Memory scratch{device, scratch_bytes(), Role::output, 16};
    mgpu_dense_options options = defaults(mgpu_dense_options_init);
};
MGPU_TEST_ON(gpu_backends, CublasltOps);

TEST_P(CublasltOps, MatchFloat64InEveryLayout) {
    for (int trial = 0; trial < 48 && !HasFailure(); trial++) {
        SCOPED_TRACE(trial);
        auto activation = defaults(mgpu_activation_options_init);
        activation.activation = trial & 1 ? MGPU_ACTIVATION_RELU : MGPU_ACTIVATION_NONE;
        options.activation = &activation;
        options.accumulate = trial & 2;
        options.allow_tf32 = random.coin();
        const mgpu_dtype narrow = device.has_bf16() ? MGPU_BF16 : MGPU_F32;
        check(trial & 4 ? narrow : MGPU_F32, random.below(3) == 0 ? narrow : MGPU_F32, trial & 8,
              static_cast<Bias>(trial % 3));
    }
    scratch.read(); // which checks the zones around it
}

// 1 + 2^-12 is a float, and as TF32 it is 1. A real GPU may keep more bits than it is asked to.
TEST_P(CublasltOps, RoundToTf32OnlyIfAllowed) {
    const double factor = 1 + 0x1p-12;
    const Input x_in(device, x * factor), w_in(device, w);
    const Output y(device, rows, out);
    const Table exact = x_w * factor;
    ok(mgpu_dense_forward(device, x_in, w_in, nullptr, y, &options));
    EXPECT_TRUE(close(y.read(), exact, 0, 0));
    options.allow_tf32 = true;
    ok(mgpu_dense_forward(device, x_in, w_in, nullptr, y, &options));
    if (simulated() && device.has_bf16())
        EXPECT_TRUE(close(y.read(), x_w, 0, 0));
    else
        EXPECT_TRUE(close(y.read(), exact, 0, 0x1p-11));
}

TEST_P(CublasltOps, CanBeCapturedTheFirstTimeThatTheyRun) {
    const Input x_in(device, x), w_in(device, w), b_in(device, b);
    const Output y(device, rows, out);
    cudaStream_t stream = nullptr;
    cudaGraph_t graph = nullptr;
    cudaGraphExec_t executable = nullptr;
    ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
    ok(mgpu_device_set_stream(device, stream));
    ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
    ok(mgpu_dense_forward(device, x_in, w_in, b_in.floats(), y, &options));
    ASSERT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);
    ASSERT_EQ(cudaGraphInstantiateWithFlags(&executable, graph, 0), cudaSuccess);
    EXPECT_EQ(cudaGraphLaunch(executable, stream), cudaSuccess);
    EXPECT_TRUE(close(y.read(), x_w + b, 0, 0));
    ok(mgpu_device_set_stream(device, nullptr));
    cudaGraphExecDestroy(executable);
    cudaGraphDestroy(graph);
    cudaStreamDestroy(stream);
}

TEST_P(CublasltOps, ReluPassesNanOn) {
    const Input x_in(device, x * NAN), w_in(device, w), b_in(device, b);
    const Output y(device, Table(rows, out));
    auto relu = defaults(mgpu_activation_options_init);
    relu.activation = MGPU_ACTIVATION_RELU;
    options.activation = &relu;
    ok(mgpu_dense_forward(device, x_in, w_in, b_in.floats(), y, &options));
    EXPECT_TRUE(std::isnan(y.read()(0, 0)));
}

// A new thread has no CUDA context. This one has floating-point traps too, as Fortran's often do.
TEST_P(CublasltOps, CanBeTheFirstCallOfAThread) {
    const Input x_in(device, x), w_in(device, w);
    const Output y(device, rows, out);
    std::thread([&] {
        feenableexcept(FE_INVALID | FE_DIVBYZERO);
        EXPECT_EQ(mgpu_dense_forward(device, x_in, w_in, nullptr, y, &options), MGPU_OK);
        EXPECT_EQ(fegetexcept(), FE_INVALID | FE_DIVBYZERO);
    }).join();
    EXPECT_TRUE(close(y.read(), x_w, 0, 0));
}

// The last element of dw is x dy, and that of dbias is dy.
TEST_P(CublasltOps, GuardEveryElementOfTheGradient) {
    const auto trips = [&](double last_x, double last_dy) {
        Table inputs(rows, in), gradient(rows, out);
        inputs(0, in - 1) = last_x;
        gradient(0, out - 1) = last_dy;
        const Input x_in(device, inputs), dy_in(device, gradient);
        const Output dw(device, in, out), db(device, 1, out);
        const Buffer<int32_t> flag(device, {0}, Role::output);
        const Memory workspace(device, scratch.size());
        mgpu_dense_backward_weights_args args = {};
        args.x = mgpu_rows_of(x_in);
        args.dy = dy_in;
        args.dw = dw;
        args.dbias = db.floats();
        args.finite_check = {flag.data(), 6};
        args.gemm_context.workspace = workspace.data();
        mgpu_device *handle = device;
        ok(handle->backend->dense_backward_weights(handle, &args));
        return flag.read()[0] == 1;
    };
    EXPECT_FALSE(trips(1, -6));
    EXPECT_TRUE(trips(2, -4));
    EXPECT_TRUE(trips(0, 7));
    EXPECT_TRUE(trips(NAN, 0));
}

TEST_P(CublasltOps, RefuseScratchThatIsShort) {
    const Input x_in(device, x), w_in(device, w);
    options.scratch_bytes--;
    EXPECT_TRUE(refused(
        mgpu_dense_forward(device, x_in, w_in, nullptr, Output(device, rows, out), &options),
        "scratch_bytes"));
}

// Outside gpusim this is NVIDIA's library, whose descriptors work without a GPU.
TEST(CublasltLibrary, AcceptsOurDescriptors) {
    mgpu_blaslt_api api = {};
    ok(mgpu_blaslt_load(&api));
    alignas(256) static char array[256];
    for (int epilogue = MGPU_EPILOGUE_NONE; epilogue <= MGPU_EPILOGUE_SUM_LEFT; epilogue++)
        for (const mgpu_dtype type : {MGPU_F32, MGPU_BF16}) {
            const mgpu_blaslt_gemm p = {
                mgpu_matrix_transposed(mgpu_matrix_strided(array, type, 20, 30, 32)),
                mgpu_matrix_packed(array + 4, type, 20, 10),
                mgpu_matrix_strided(array, type, 30, 10, 16),
                static_cast<mgpu_epilogue>(epilogue),
                array,
                array,
                false,
                false,
                {array, true, 30, false, false}};
            mgpu_blaslt_form form;
            mgpu_blaslt_descriptors descriptors = {};
            ASSERT_TRUE(mgpu_blaslt_form_of(&p, &form));
            EXPECT_EQ(mgpu_blaslt_describe(&api, &p, &form, &descriptors), CUBLAS_STATUS_SUCCESS);
            EXPECT_EQ(mgpu_blaslt_prefer(&api, &form, 1 << 22, &descriptors),
                      CUBLAS_STATUS_SUCCESS);
            mgpu_blaslt_release(&api, &descriptors);
        }
}

} // namespace
} // namespace mgpu_test
