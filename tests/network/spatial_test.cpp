// Models with convolution and pooling.
#include "tests/network/windows.h"
#include "tests/support/files.h"
#include "tests/support/reference.h"
#include "tests/support/user_steps.h"

namespace mgpu_test {
namespace {

Recipe on_images(mgpu_image_shape image, const char *layers, int64_t rows = 11) {
    Recipe recipe(rows, values_of(image));
    recipe.model = model_options(layers);
    recipe.model.image = image;
    recipe.model.inference_batch_size = recipe.training.batch_size = 4;
    return recipe;
}

Recipe small_convolutions() {
    return on_images({5, 6, 2}, "conv3k3,pool2,conv5k2v,4");
}

// The gradients are added up over `times` pairs of passes.
Passes run_passes(const Device &device, Recipe recipe, const Parameters &start, const Table &x,
                  const Table &dy, int times = 1) {
    recipe.outputs = dy.cols;
    recipe.training.batch_size = x.rows + 1;
    const UserSteps fed(device, showing_gradients(recipe));
    fed.model.write(start);
    const Output y(device, x.rows, dy.cols), dx(device, x.rows, x.cols);
    for (int i = 0; i < times; i++) {
        ok(mgpu_trainer_forward(fed.trainer, nullptr, Input(device, x), y));
        ok(mgpu_trainer_backward(fed.trainer, nullptr, Input(device, dy), dx));
    }
    ok(mgpu_trainer_update(fed.trainer));
    Passes result = {y.read(), dx.read(), fed.model.read()};
    for (size_t i = 0; i < start.size(); i++)
        result.gradients[i] = (start[i] - result.gradients[i]) * (1.0 / times);
    return result;
}

// Within that share of each array's largest value, or of 1.
void expect_passes(const Passes &actual, const Passes &expected, double share = 1e-5) {
    const auto near = [&](const Table &ours, const Table &theirs) {
        return close(ours, theirs, share * std::max(1.0, largest_magnitude(theirs)), 0);
    };
    EXPECT_TRUE(near(actual.y, expected.y)) << "outputs";
    EXPECT_TRUE(near(actual.dx, expected.dx)) << "the inputs' gradient";
    ASSERT_EQ(actual.gradients.size(), expected.gradients.size());
    for (size_t i = 0; i < expected.gradients.size(); i++)
        EXPECT_TRUE(near(actual.gradients[i], expected.gradients[i])) << "parameter " << i;
}

struct TorchCase {
    TorchCase(const Reference &file, const std::string &id)
        : layers(file.metadata.at(id + ".layers")) {
        const auto field = [&](const std::string &name) {
            return file.tensors.at(id + "." + name);
        };
        const Table image = field("image");
        recipe = on_images({int64_t(image(0, 0)), int64_t(image(0, 1)), int(image(0, 2))},
                           layers.c_str());
        const std::map<std::string, mgpu_activation> activations = {
            {"relu", MGPU_ACTIVATION_RELU},
            {"tanh", MGPU_ACTIVATION_TANH},
            {"gelu", MGPU_ACTIVATION_GELU},
            {"silu", MGPU_ACTIVATION_SILU},
            {"leaky_relu", MGPU_ACTIVATION_LEAKY_RELU}};
        recipe.model.activation = activations.at(file.metadata.at(id + ".activation"));
        x = field("x"), dy = field("dy"), expected = {field("y"), field("dx"), {}};
        for (int i = 0; file.tensors.count(id + ".p" + std::to_string(i)); i++) {
            start.push_back(field("p" + std::to_string(i)));
            expected.gradients.push_back(field("dp" + std::to_string(i)));
        }
    }

    std::string layers;
    Recipe recipe;
    Parameters start;
    Table x, dy;
    Passes expected;
};

class Spatial : public BackendTest {
protected:
    void expect_as_float64(Random &random, const WindowNetwork &net, int64_t rows, int times = 1) {
        const std::string words = net.words();
        SCOPED_TRACE(testing::Message()
                     << rows << " x " << net.image.height << " x " << net.image.width << " x "
                     << net.image.channels << ", " << words);
        const Recipe recipe = on_images(net.image, words.c_str());
        const Parameters start =
            Model(device, values_of(net.image), 3, recipe.model).randomize_biases(random);
        const Table x = random.uniform(rows, values_of(net.image)), dy = random.uniform(rows, 3);
        expect_passes(run_passes(device, recipe, start, x, dy, times), net.run(start, x, dy));
    }

    mgpu_status create(const Recipe &recipe) {
        mgpu_model *model = nullptr;
        const mgpu_status status =
            mgpu_model_create(device, recipe.examples.inputs.cols, 3, &recipe.model, &model);
        mgpu_model_destroy(model);
        return status;
    }
};
MGPU_TEST_ON(spatial_backends, Spatial);

TEST_P(Spatial, OutputsAndGradientsMatchPyTorch) {
    const Reference file("spatial");
    for (const std::string &id : file.cases()) {
        SCOPED_TRACE(id);
        const TorchCase c(file, id);
        expect_passes(run_passes(device, c.recipe, c.start, c.x, c.dy), c.expected);
        const Model model(device, c.x.cols, c.dy.cols, c.recipe.model);
        const Output y(device, c.x.rows, c.dy.cols);
        model.write(c.start);
        ok(mgpu_model_predict(model, Input(device, c.x), y));
        EXPECT_TRUE(close(y.read(), c.expected.y));
    }
}

// Rounding could move a maximum or flip a ReLU, so these cases have neither.
TEST_P(Spatial, LowerPrecisionsStayNearPyTorch) {
    if (!device.has_bf16())
        GTEST_SKIP() << "this device has only fp32";
    const Reference file("spatial");
    for (const char *id : {"strides", "large_window"}) {
        SCOPED_TRACE(id);
        TorchCase c(file, id);
        c.recipe.model.precision = MGPU_PRECISION_BF16;
        expect_passes(run_passes(device, c.recipe, c.start, c.x, c.dy), c.expected, 2e-2);
        c.recipe.model.precision = MGPU_PRECISION_TF32;
        if (MGPU_TEST_CUBLASLT && device.is_gpu())
            expect_passes(run_passes(device, c.recipe, c.start, c.x, c.dy), c.expected, 3e-3);
    }
}

TEST_P(Spatial, RandomShapesMatchFloat64) {
    Random random(3 + test_seed());
    for (int trial = 0; trial < (simulated() ? 6 : brief() ? 15 : 60); trial++) {
        WindowNetwork net = {
            {1 + random.below(9), 1 + random.below(9), int(random.pick({1, 2, 3, 8}))}, {}};
        mgpu_image_shape at = net.image;
        for (int64_t left = 1 + random.below(3); left > 0; left--) {
            Window w = {random.pick({0, 0, 0, 1, 3, 8, 16, 19}),
                        1 + random.below(std::min<int64_t>({at.height, at.width, 5})),
                        random.pick({1, 1, 2, 2, 3, 7})};
            w.valid = !w.filters || w.size % 2 == 0 || random.below(3) == 0;
            net.windows.push_back(w);
            at = w.output(at);
        }
        expect_as_float64(random, net, 1 + random.below(4), 1 + trial % 2);
    }
}

// Several passes, blocks and slabs on the CPU, and its usual pooling with and without a remainder.
TEST_P(Spatial, LargerShapesMatchFloat64) {
    Random random(4);
    expect_as_float64(random, {{6, 7, 1}, {{16, 3, 1, false}, {0, 2, 2}}}, 2);
    if (simulated())
        return;
    expect_as_float64(random, {{14, 12, 1}, {{32, 3, 1, false}, {0, 2, 2}, {16, 3, 1, false}}}, 7,
                      2);
    expect_as_float64(random, {{5, 4, 43}, {{21, 3, 1, false}, {270, 2, 2}}}, 6);
    expect_as_float64(random, {{3, 3, 150}, {{5, 3, 2, false}}}, 2);
}

TEST_P(Spatial, OneOfEqualMaximaGetsTheGradient) {
    for (int channels : {1, 16}) {
        const Table x(1, 4 * channels, 1), dy = {{1}};
        const Passes p = run_passes(device, on_images({2, 2, channels}, "pool2"),
                                    {Table(channels, 1, 1), Table(1, 1)}, x, dy);
        EXPECT_EQ(sum(p.dx), channels);
        EXPECT_EQ(sum(p.dx * p.dx), channels);
    }
}

TEST_P(Spatial, ANaNPixelNeverReachesTheWeights) {
    for (const char *layers : {"conv16k3,pool2", "pool3s1,conv2k1"}) {
        Recipe recipe = on_images({4, 4, 1}, layers, 4);
        recipe.examples.inputs(2, 5) = NAN;
        const Job job(device, recipe);
        const Parameters start = job.model.read();
        EXPECT_TRUE(fails(mgpu_trainer_run(job.trainer, 2), MGPU_ERROR_NON_FINITE, "step 1"));
        EXPECT_TRUE(same_bits(job.model.read(), start));
    }
}

TEST_P(Spatial, KernelsStartWithGlorotsFansOverTheWindowAndTakeNoDropout) {
    Recipe recipe = on_images({3, 3, 4}, "conv12k3");
    const Parameters plain = Job(device, recipe).weights_at(2);
    recipe.model.dropout_keep_prob = 0.5f;
    const Job job(device, recipe);
    const Table kernel = job.model.read()[0];
    EXPECT_EQ(kernel.rows, 3 * 3 * 4);
    EXPECT_EQ(kernel.cols, 12);
    EXPECT_NEAR(largest_magnitude(kernel), 0.99 * std::sqrt(6.0 / (9 * (4 + 12))), 0.002);
    EXPECT_TRUE(same_bits(job.weights_at(2), plain));
}

TEST_P(Spatial, AFrozenKernelStaysWhileItsBiasTrains) {
    Recipe recipe = small_convolutions();
    const Parameters all = Job(device, showing_gradients(recipe)).weights_at(1);
    recipe.training.trainable_scopes = "mlp_l0/bias";
    const Job job(device, showing_gradients(recipe));
    Parameters expected = job.model.read();
    expected[1] = all[1];
    EXPECT_GT(largest_magnitude(all[1]), 1e-4);
    EXPECT_TRUE(all_close(job.weights_at(1), expected));
}

TEST_P(Spatial, CheckpointsResumeLoadAndWarmStart) {
    const TempDir folder;
    const std::string path = folder / "model.safetensors";
    Recipe recipe = small_convolutions();
    const Job first(device, recipe);
    const Parameters saved = first.weights_at(2);
    ok(mgpu_trainer_save(first.trainer, path.c_str()));

    mgpu_model *loaded = nullptr;
    ok(mgpu_model_load(device, path.c_str(), nullptr, &loaded));
    const Input x(device, recipe.examples.inputs);
    const Output y(device, 11, 3), expected(device, 11, 3);
    EXPECT_EQ(mgpu_model_describe(loaded)->image.width, 6);
    ok(mgpu_model_predict(loaded, x, y));
    mgpu_model_destroy(loaded);
    ok(mgpu_model_predict(first.model, x, expected));
    EXPECT_TRUE(close(y.read(), expected.read()));

    recipe.model.layers = "conv03k3s1,pool2s2,conv5k2v,4"; // the same, spelt otherwise
    const Job second(device, recipe), warm(device, recipe);
    ok(mgpu_trainer_load(second.trainer, path.c_str()));
    EXPECT_TRUE(same_bits(second.weights_at(5), first.weights_at(5)));
    ok(mgpu_model_warm_start(warm.model, path.c_str(), nullptr));
    EXPECT_TRUE(same_bits(warm.model.read(), saved));

    recipe.model.image = {6, 5, 2}; // its parameters have the same shapes
    EXPECT_TRUE(refused(mgpu_trainer_load(Job(device, recipe).trainer, path.c_str()), "5 x 6 x 2"));
}

TEST_P(Spatial, RefusalsGiveTheShapes) {
    const std::pair<const char *, const char *> cases[] = {
        {"conv4k7", "7 x 7, which is larger than its input of 5 x 6 x 2"},
        {"conv4k6v", "6 x 6, which is larger than its input of 5 x 6 x 2"},
        {"conv4k3,pool2,pool3", "3 x 3, which is larger than its input of 2 x 3 x 4"},
        {"7,conv4k3", "follows '7', which gives plain rows of 7 values"},
        {"conv4k1,7,pool2", "follows '7'"},
        {"conv4k2", "needs an odd size"},
        {"conv2147483647k1", "5 x 6 x 2147483647"}};
    for (const auto &[layers, cause] : cases)
        EXPECT_TRUE(refused(create(on_images({5, 6, 2}, layers)), cause));
    for (const char *word : {"conv4", "conv0k3", "conv4k3s0", "conv4k3vs2", "conv4k-3", "pool",
                             "pool2v", "pool2s", "pool4294967298"})
        EXPECT_TRUE(refused(create(on_images({5, 6, 2}, word)), "conv32k3,pool2")) << word;

    Recipe recipe = small_convolutions();
    recipe.model.executor = MGPU_EXECUTOR_FUSED;
    EXPECT_TRUE(fails(create(recipe), MGPU_ERROR_UNSUPPORTED, "use auto or layered"));
    recipe.model.image = {};
    EXPECT_TRUE(refused(create(recipe), "plain rows of 60 values"));
    recipe.model.image = {5, 6, 3};
    EXPECT_TRUE(refused(create(recipe), "5 x 6 x 3, but it has 60 inputs"));
    recipe.model.image = {-5, -6, 2};
    EXPECT_TRUE(refused(create(recipe), "-5 x -6 x 2"));
}

class SpatialThreads : public BackendTest {};
MGPU_TEST_ON(cpu_backends, SpatialThreads);

TEST_P(SpatialThreads, ChangeNoBit) {
    Recipe recipe = on_images({14, 13, 3}, "conv32k3,pool2,conv35k3,pool3s2", 20);
    recipe.training.batch_size = 13;
    const Device one(GetParam(), 1), three(GetParam(), 3);
    EXPECT_TRUE(same_bits(Job(three, recipe).weights_at(2), Job(one, recipe).weights_at(2)));
}

} // namespace
} // namespace mgpu_test
