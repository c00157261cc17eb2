// Each operation, and seeded random networks of them, against float64.
#include "tests/network/any_network.h"
#include "tests/support/files.h"

extern "C" {
#include "host/checkpoint/checkpoint.h"
#include "host/executor/buffers.h"
#include "host/network/compare.h"
#include "mgpu/checkpoint.h"
#include "mgpu/load.h"
}

namespace mgpu_test {
namespace {

class Operations : public BackendTest {
protected:
    static mgpu_model_options layered(mgpu_precision precision = MGPU_PRECISION_FP32) {
        mgpu_model_options options = model_options("");
        options.executor = MGPU_EXECUTOR_LAYERED;
        options.precision = precision;
        return options;
    }

    Table predict(const Model &model, const Table &x) const {
        const Output y(device, x.rows, network_of(model).outputs);
        ok(mgpu_model_predict(model, Input(device, x), y));
        return y.read();
    }

    // The outputs, and one step's gradients by the parameters and by the inputs. The tolerance is
    // relative to the largest of each kind.
    void check(const Model &model, const Table &x, double tolerance, Random &random) const {
        const mgpu_network &n = network_of(model);
        const Parameters start = model.read();
        const Table y = float64::run(n, start, x), targets = random.uniform(x.rows, n.outputs);
        EXPECT_TRUE(
            close(predict(model, x), y, tolerance * std::max(1.0, largest_magnitude(y)), 0));
        const auto loss = [&](const Parameters &p, const Table &inputs) {
            return sum(float64::loss(MGPU_LOSS_MSE, float64::run(n, p, inputs, 0, true), targets)
                           .row_losses);
        };
        Recipe recipe = showing_gradients(regression(x.rows));
        recipe.training.batch_size = x.rows;
        const Trainer trainer(model, nullptr, recipe.trainer_options());
        const Output dx(device, x.rows, x.cols);
        auto options = defaults(mgpu_step_options_init);
        options.input_gradient = random.coin() ? dx.matrix : mgpu_matrix{};
        ok(mgpu_trainer_step(trainer, Input(device, x), Input(device, targets), &options));
        const Parameters end = model.read(), expected = descend(start, [&](const Parameters &p) {
                                                 return loss(p, x) / static_cast<double>(x.rows);
                                             });
        double size = 1;
        for (size_t i = 0; i < start.size(); i++)
            size = std::max(size, largest_magnitude(start[i] - expected[i]));
        for (size_t i = 0; i < start.size(); i++) {
            const mgpu_parameter_info &info = n.parameters.list[i].info;
            EXPECT_TRUE(info.fixed ? same_bits(end[i], start[i])
                                   : close(end[i], expected[i], tolerance * size, 0))
                << info.name;
        }
        if (!options.input_gradient.data)
            return;
        const Table by_inputs =
            float64::differences([&](const Table &moved) { return loss(start, moved); }, x, 1e-7);
        EXPECT_TRUE(close(dx.read(), by_inputs,
                          tolerance * std::max(1.0, largest_magnitude(by_inputs)), 0));
    }

    // Of the function on the columns of its inputs, which are dealt out in turn.
    Model function_model(const char *word, int operands, int64_t cols, bool trains) const {
        Builder b(operands * cols);
        const int x = trains ? b.add("add", {0, b.constant("constant", b.inputs)}) : 0;
        std::vector<int> from;
        for (int j = 0; j < operands; j++) {
            std::vector<int32_t> columns(cols);
            for (int c = 0; c < cols; c++)
                columns[c] = c * operands + j;
            from.push_back(b.gather({x}, columns));
        }
        b.add(word, from);
        return b.make(device, layered());
    }
};
MGPU_TEST_ON(backends, Operations);

#define FUNCTION(word, onnx, operands) {#word, operands},
const std::pair<std::string, int> every_function[] = {MGPU_FUNCTIONS(FUNCTION)};
#undef FUNCTION

TEST_P(Operations, FunctionsMatchFloat64AtEveryMagnitude) {
    const double values[] = {0, 1e-30, 1e-6, 0.3,  0.5,  1,   1.0001, 1.5,      2,  2.5,
                             7, 30,    80,   8191, 8200, 1e7, 3e12,   INFINITY, NAN};
    constexpr int64_t count = 2 * std::size(values);
    for (const auto &[word, operands] : every_function) {
        const Table x =
            tabulate(operands > 1 ? count * count : count, operands, [&](int64_t r, int64_t c) {
                const int64_t i = (c == 0 ? r : r / count + c) % count;
                return static_cast<float>(i % 2 ? -values[i / 2] : values[i / 2]);
            });
        const Model model = function_model(word.c_str(), operands, 1, false);
        Table expected = float64::run(network_of(model), {}, x);
        for (double &v : expected.values)
            v = static_cast<float>(v);
        const bool is_circular = word == "cos" || word == "tan";
        EXPECT_TRUE(close(predict(model, x), expected, is_circular ? 3e-7 : 2e-38,
                          word == "tan" ? 2e-6 : 1e-6))
            << word;
    }
}

TEST_P(Operations, FunctionsHaveTheSlopesOfFloat64) {
    Random random(1);
    for (const auto &[word, operands] : every_function) {
        SCOPED_TRACE(word);
        const bool is_positive = word == "sqrt" || word == "log" || word == "pow" ||
                                 word == "div" || word == "reciprocal" || word == "acosh";
        Table x = random.uniform(3, 5 * int64_t{operands}, 0.875) +
                  Table(1, 5 * int64_t{operands}, is_positive ? 2 : 0);
        check(function_model(word.c_str(), operands, 5, true), x, 1e-5, random);
    }
}

TEST_P(Operations, RandomNetworksMatchFloat64) {
    for (uint64_t seed = 0; seed < 40; seed++) {
        SCOPED_TRACE(testing::Message() << "seed " << seed);
        Random random(seed);
        Builder b(1 + random.below(9));
        add_random_nodes(b, random, 9, 1 + random.below(4));
        const Model model = b.make(device, seed % 2 ? layered() : model_options(""));
        randomize(model, random);
        check(model, random.uniform(1 + random.below(7), network_of(model).inputs), 2e-5, random);
    }
}

// It has no corner that rounding could put a value on the other side of.
TEST_P(Operations, RunInBf16) {
    if (!device.has_bf16())
        GTEST_SKIP() << "the device has no bf16";
    Random random(2);
    Builder b(5);
    const int x = b.dense(b.add("mul", {0, b.constant("constant", 5)}), 10, MGPU_ACTIVATION_MISH);
    b.add("add", {x, b.dense(b.norm("norm", x), 10)});
    const int sum = b.then(MGPU_ACTIVATION_ELU, 1);
    const int mixed =
        b.gather({b.add("softmax5", {sum}), b.add("row_mean", {sum}), b.norm("rms_norm", x)},
                 {0, 9, 10, 10, 11, 20});
    b.add("mul", {b.dense(mixed, 3, MGPU_ACTIVATION_SOFTPLUS), b.constant("scalar", 3)});
    const Model model = b.make(device, layered(MGPU_PRECISION_BF16));
    randomize(model, random);
    check(model, random.uniform(9, 5), 4.0 / 256, random);
}

// In bf16 these inputs would all be 1, and the sine's argument off by several turns.
TEST_P(Operations, KeepAllDigitsBeforeTheFirstTrainedLayer) {
    if (!device.has_bf16())
        GTEST_SKIP() << "the device has no bf16";
    Random random(2);
    for (const char *layers : {"fourier4=1000", "log,norm=0"}) {
        mgpu_model_options options = model_options(layers);
        options.precision = MGPU_PRECISION_BF16;
        const Model model(device, 3, 2, options);
        const Table x = Input(device, random.uniform(5, 3, 1.0 / 1024) + Table(1, 3, 1)).read();
        EXPECT_TRUE(
            close(predict(model, x), float64::run(network_of(model), model.read(), x), 0.03, 0))
            << layers;
    }
}

TEST_P(Operations, ServeLongRowsAndManyOfThem) {
    Random random(3);
    for (const auto &[rows, cols] : {std::pair<int64_t, int64_t>{3, 1030}, {700, 3}, {37, 130}}) {
        Builder b(cols);
        const int x = b.add("mul", {b.norm("norm", 0), b.constant("constant", cols)});
        b.add("add", {b.add("log_softmax", {x}), b.add("softmax", {0})});
        const Model model = b.make(device, layered());
        const Parameters parameters = randomize(model, random);
        const Table inputs = random.uniform(rows, cols);
        EXPECT_TRUE(close(predict(model, inputs),
                          float64::run(network_of(model), parameters, inputs), 3e-6, 1e-6));
    }
}

TEST_P(Operations, AlongARowPassNaNOn) {
    for (const char *word :
         {"norm", "rms_norm", "softmax", "log_softmax", "row_sum", "row_mean", "row_max"}) {
        Builder b(21);
        b.add(word, {0});
        const Model model = b.make(device, layered());
        const Table y =
            predict(model, tabulate(21, 21, [](int64_t r, int64_t c) { return r == c ? NAN : c; }));
        EXPECT_TRUE(close(y, Table(y.rows, y.cols, NAN))) << word;
    }
}

TEST_P(Operations, TakeOnePassARunAndSplitALongOne) {
    Random random(4);
    Builder b(3);
    int x = 0;
    for (int i = 0; i < 15; i++)
        x = b.add("add", {b.add("cos", {x}), b.constant("scalar", 3)});
    const Model model = b.make(device, layered());
    const auto *buffers =
        static_cast<const mgpu_buffers *>(static_cast<const mgpu_model *>(model)->inference.state);
    std::vector<int> lengths;
    for (int i = 0; i < x; i++)
        if (buffers->of[i].elementwise.expression.length > 0)
            lengths.push_back(buffers->of[i].elementwise.expression.length);
    EXPECT_EQ(lengths, (std::vector<int>{20, 10}));
    randomize(model, random);
    check(model, random.uniform(4, 3), 1e-5, random);
}

TEST_P(Operations, GiveNoGradientThroughTheBranchThatIsNotTaken) {
    Random random(5);
    Builder b(4);
    const int x = b.dense(0, 4);
    b.add("where", {b.add("less", {b.add("neg", {x}), x}), b.add("sqrt", {x}), x});
    const Model model = b.make(device, layered());
    randomize(model, random);
    check(model, random.uniform(6, 4), 1e-5, random);
}

TEST_P(Operations, IgnoreARowOfWeightZeroBehindALogarithmAndANorm) {
    const Table x = {{1, 2}, {NAN, -1}, {3, 4}}, y = {{1}, {NAN}, {2}};
    const auto step = [&](const Table &inputs, const Table &targets, const Table &weights) {
        const Model model(device, 2, 1, model_options("log,rms_norm=0,3:tanh"));
        const Recipe recipe = showing_gradients(regression(3));
        const Trainer trainer(model, nullptr, recipe.trainer_options());
        const Input row_weights(device, weights);
        auto options = defaults(mgpu_step_options_init);
        options.row_weights = row_weights;
        ok(mgpu_trainer_step(trainer, Input(device, inputs), Input(device, targets), &options));
        return model.read();
    };
    EXPECT_TRUE(all_close(step(x, y, {{1}, {0}, {1}}),
                          step(pick_rows(x, {0, 2}), pick_rows(y, {0, 2}), Table(2, 1, 1))));
}

TEST_P(Operations, TrainOnARowOfZerosThroughANormWithoutAnEpsilon) {
    for (const mgpu_executor executor : {MGPU_EXECUTOR_AUTO, MGPU_EXECUTOR_LAYERED}) {
        mgpu_model_options options = model_options("rms_norm=0,3:tanh");
        options.executor = executor;
        const Model model(device, 2, 1, options);
        const Trainer trainer(model, nullptr, regression(3).trainer_options());
        ok(mgpu_trainer_step(trainer, Input(device, {{1, 2}, {0, 0}, {3, 4}}),
                             Input(device, Table(3, 1, 1)), nullptr));
        EXPECT_EQ(mgpu_trainer_finish(trainer), MGPU_OK);
    }
}

// ---- layers ----

std::string outline_of(const char *layers, mgpu_activation activation = MGPU_ACTIVATION_TANH) {
    mgpu_model_options options = model_options(layers);
    options.activation = activation;
    mgpu_network n;
    std::string text = mgpu_network_from_options(&n, 6, 3, &options) ? mgpu_last_error() : "";
    for (int i = 0; i < (n.outputs ? n.count : 0); i++) {
        const mgpu_node &node = n.nodes[i];
        text += (i ? " " : "") + std::string(node.word);
        if (node.input_count == 2)
            text += "<" + std::to_string(node.in[0]->number);
        if (node.after.activation)
            text += std::string(":") + mgpu_activation_name(node.after.activation);
        if (mgpu_activation_has_alpha(node.after.activation))
            text += "=" + testing::PrintToString(node.after.alpha);
    }
    mgpu_network_release(&n);
    return text;
}

TEST(Layers, SpellTheCommonNetworks) {
    EXPECT_EQ(outline_of("fourier32,128:sin,res(128,128),norm"),
              "64:sin=1 128:sin=1 128:tanh 128 add<2:tanh norm 3");
    EXPECT_EQ(outline_of(" 8 : celu = 0.5 , res( norm, 9:gelu, 8 ) : none, 4:linear"),
              "8:celu=0.5 norm 9:gelu 8 add<1 4 3");
    EXPECT_EQ(outline_of("res(res(6:relu):elu),5:prelu"),
              "6:relu add<0:elu=1 add<0:tanh 5 constant prelu<4 3");
    EXPECT_EQ(outline_of("log,4:none,rms_norm:mish,softplus,softmax"),
              "log 4 rms_norm identity:mish identity:softplus softmax 3");
    EXPECT_EQ(outline_of("4,4:leaky_relu=0.25", MGPU_ACTIVATION_LEAKY_RELU),
              "4:leaky_relu=0.01 4:leaky_relu=0.25 3");
}

TEST(Layers, HaveRoomForTheMostNodesAnItem) {
    EXPECT_EQ(outline_of("prelu:prelu,prelu:prelu,prelu:prelu,prelu:prelu").back(), '3');
}

TEST(Layers, ThatCannotBeReadAreRefusedWithTheCause) {
    const std::pair<const char *, const char *> cases[] = {
        {"8:swish", "':swish', which is no activation"},
        {"8:tanh=2", "':tanh=2'"},
        {"8:", "no activation"},
        {"8:elu=-1", "alpha is -1"},
        {"8:sin=x", "'sin=x'"},
        {"8=2", "'8=2'"},
        {"res(8)", "takes 6 and gives 8"},
        {"res(6", "not closed"},
        {"res()", "hold ''"},
        {"6)", "hold ')'"},
        {"fourier", "'fourier'"},
        {"8:relu:tanh", "':tanh'"},
        {"softmax4", "cannot divide 6"},
        {"norm=-1", "epsilon"},
        {"add", "'add'"},
        {"constant", "'constant'"},
        {"8,none", "'none'"}};
    for (const auto &[layers, cause] : cases)
        EXPECT_NE(outline_of(layers).find(cause), std::string::npos)
            << layers << ": " << outline_of(layers);
    std::string deep;
    for (int i = 0; i < 10000; i++)
        deep += "res(";
    EXPECT_NE(outline_of(deep.c_str()).find("at most 16 deep"), std::string::npos);
}

TEST_P(Operations, FourierFeaturesAreSinesAndCosinesOfNormalFrequencies) {
    const Model model(device, 50, 1, model_options("fourier40=3"));
    const Parameters p = model.read(); // the fixed ones are last
    const Table &frequencies = p[2], &phases = p[3];
    for (int64_t c = 0; c < 40; c++) {
        EXPECT_EQ(frequencies(7, c), frequencies(7, 40 + c));
        EXPECT_NEAR(3 * (phases(0, 40 + c) - phases(0, c)), M_PI / 2, 1e-6);
    }
    EXPECT_NEAR(sum(frequencies) / 4000, 0, 0.1);
    EXPECT_NEAR(sum(frequencies * frequencies) / 4000, 1, 0.1);
}

// ---- Checkpoint format 2 ----

std::string format_of(const std::string &path) {
    mgpu_tensors contents;
    ok(mgpu_checkpoint_read(path.c_str(), &contents));
    std::string version = mgpu_tensors_metadata(&contents, "mgpu_format_version");
    mgpu_tensors_free(&contents);
    return version;
}

TEST_P(Operations, AreSavedAndLoadedWhole) {
    const TempDir folder;
    const std::string path = folder / "model.safetensors";
    for (uint64_t seed = 0; seed < 12; seed++) {
        Random random(seed);
        Builder b(5);
        add_random_nodes(b, random, 9, 2);
        ok(mgpu_network_name_columns(&b, MGPU_SIDE_INPUTS, "T \"in\" °C", 5));
        const Model model = b.make(device, model_options(""), 1 + static_cast<int>(seed % 2));
        randomize(model, random);
        ok(mgpu_model_save(model, path.c_str()));
        EXPECT_EQ(format_of(path), "2");
        mgpu_model_options options = model_options("");
        options.activation = options.output_activation = MGPU_ACTIVATION_DEFAULT;
        mgpu_model *made = nullptr;
        ok(mgpu_model_load(device, path.c_str(), &options, &made));
        const Model loaded(made);
        mgpu_difference difference;
        EXPECT_FALSE(
            mgpu_networks_differ(&network_of(model), &network_of(loaded), true, &difference));
        EXPECT_STREQ(network_of(loaded).ranges[MGPU_SIDE_INPUTS].list->name, "T \"in\" °C");
        const Table x = random.uniform(3, 5);
        EXPECT_TRUE(same_bits(predict(loaded, x), predict(model, x)));
    }
}

TEST_P(Operations, LeavePlainChainsInFormat1) {
    const TempDir folder;
    const std::string path = folder / "model.safetensors";
    const auto format = [&](const char *layers, mgpu_activation activation) {
        mgpu_model_options options = model_options(layers);
        options.activation = activation;
        ok(mgpu_model_save(Model(device, 4, 2, options), path.c_str()));
        return format_of(path);
    };
    EXPECT_EQ(format("5,6", MGPU_ACTIVATION_LEAKY_RELU), "1");
    EXPECT_EQ(format("5,6", MGPU_ACTIVATION_ELU), "2");
    EXPECT_EQ(format("5,6:tanh", MGPU_ACTIVATION_RELU), "2");
    EXPECT_EQ(format("5,norm", MGPU_ACTIVATION_RELU), "2");
}

TEST_P(Operations, AreNotLoadedFromADescriptionThatSaysTooLittleOrTooMuch) {
    const TempDir folder;
    const std::string path = folder / "model.safetensors";
    const auto load_edited = [&](const char *layers, const std::string &from,
                                 const std::string &to) {
        ok(mgpu_model_save(Model(device, 4, 2, model_options(layers)), path.c_str()));
        mgpu_tensors contents;
        ok(mgpu_checkpoint_read(path.c_str(), &contents));
        std::string text = mgpu_tensors_metadata(&contents, "model");
        ok(mgpu_tensors_set_metadata(&contents, "model",
                                     text.replace(text.find(from), from.size(), to).c_str()));
        ok(mgpu_checkpoint_write(nullptr, path.c_str(), &contents));
        mgpu_tensors_free(&contents);
        mgpu_model *made = nullptr;
        const mgpu_status status = mgpu_model_load(device, path.c_str(), nullptr, &made);
        EXPECT_TRUE(!made || mgpu_model_describe(Model(made))->members == 1);
        return status;
    };
    EXPECT_TRUE(refused(load_edited("3:sin=30", R"(, "alpha": 30.0)", ""), "lacks its alpha"));
    EXPECT_TRUE(refused(load_edited("norm=2", R"(, "epsilon": 2.0)", ""), "lacks its epsilon"));
    EXPECT_TRUE(
        refused(load_edited("3:tanh", R"("key": 0)", R"("key": 0, "alpha": 2)"), "takes no alpha"));
    EXPECT_TRUE(refused(load_edited("prelu", R"("constant", "key": 0, "inputs": [], "width": 4)",
                                    R"("scalar", "key": 0, "inputs": [], "width": 9999999)"),
                        "the limit is 1048576"));
    ok(load_edited("3", R"("name")", R"("members": 5, "name")"));
}

// Release 0.1 had no "softmax" of its own, so a program may have given that name to a layer.
TEST_P(Operations, DoNotPassForAUsersLayerOfTheSameName) {
    const TempDir folder;
    const std::string path = folder / "model.safetensors";
    auto type = defaults(mgpu_layer_type_init);
    type.name = "softmax";
    type.forward = [](void *, const mgpu_layer_call *) { return MGPU_OK; };
    for (const char *layers : {"4,softmax", "4:elu,softmax"}) {
        mgpu_model_options options = model_options(layers),
                           loading = defaults(mgpu_model_options_init);
        options.layer_types = &type;
        ok(mgpu_model_save(Model(device, 4, 2, options), path.c_str()));
        mgpu_model *made = nullptr;
        EXPECT_TRUE(refused(mgpu_model_load(device, path.c_str(), &loading, &made), "layer types"));
        loading.layer_types = &type;
        ok(mgpu_model_load(device, path.c_str(), &loading, &made));
        EXPECT_TRUE(network_of(Model(made)).calls_back);
    }
}

} // namespace
} // namespace mgpu_test
