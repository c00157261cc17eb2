// Loading and warm starts, from TensorFlow's and PyTorch's own files and from ones named like
// theirs.
#include <cmath>
#include <filesystem>

extern "C" {
#include "host/formats/safetensors.h"
}
#include "tests/support/assertions.h"
#include "tests/support/files.h"
#include "tests/support/reference.h"
#include "tests/support/training.h"

namespace load_test {

using namespace mgpu_test;

Table logits_of(const Device &device, mgpu_model *model) {
    const Table images = Reference("checkpoints/test_images").tensors.at("images");
    Table rows(32, 784);
    rows.values = images.values;
    const Output logits(device, 32, 10);
    ok(mgpu_model_predict(model, Input(device, rows, {MGPU_U8}), logits));
    return logits.read();
}

class Foreign : public BackendTest {};
MGPU_TEST_ON(backends, Foreign);

TEST_P(Foreign, ModelsGiveTheirFrameworksLogits) {
    const char *cases[][3] = {
        {"relative", "", "logits"},
        {"relative", "/model.ckpt-12", "logits"},
        {"relative", "/model.ckpt-12.index", "logits"},
        {"relative", "/model.ckpt-12.meta", "logits"},
        {"relative", "/checkpoint", "logits"},
        {"absolute", "/", "logits"},
        {"sharded", "/model.ckpt-12.data-00001-of-00003", "logits"},
        {"object", "", "logits"},
        {"torch", "/mlp_f32.safetensors", "logits_f32"},
        {"torch", "/mlp_bf16.safetensors", "logits_bf16"},
    };
    for (const auto &[folder, file, key] : cases) {
        const std::string name = std::string("checkpoints/") + folder,
                          path = data_path(name + file);
        const Table expected = Reference(name + "/expected").tensors.at(key);
        mgpu_model *loaded = nullptr;
        auto named = defaults(mgpu_model_options_init);
        EXPECT_TRUE(refused(mgpu_model_load(device, path.c_str(), &named, &loaded),
                            "do not record their activation"));
        named.activation = MGPU_ACTIVATION_RELU;
        ok(mgpu_model_load(device, path.c_str(), &named, &loaded));
        EXPECT_TRUE(close(logits_of(device, loaded), expected)) << path;
        mgpu_model_destroy(loaded);
        if (device.is_gpu() && std::string(folder) != "torch")
            continue;
        const Model model(device, 784, 10, model_options("6"));
        ok(mgpu_model_warm_start(model, path.c_str(), nullptr));
        EXPECT_TRUE(close(logits_of(device, model), expected)) << path;
    }
    EXPECT_EQ(device.warnings, 0) << device.log;
}

TEST_P(Foreign, AWarmStartReachesTheBf16Weights) {
    if (!device.has_bf16())
        return;
    mgpu_model_options options = model_options("6");
    options.precision = MGPU_PRECISION_BF16;
    const Model model(device, 784, 10, options);
    ok(mgpu_model_warm_start(model, data_path("checkpoints/torch/mlp_bf16.safetensors").c_str(),
                             nullptr));
    const Table expected = Reference("checkpoints/torch/expected").tensors.at("logits_bf16");
    EXPECT_TRUE(close(logits_of(device, model), expected, largest_magnitude(expected) / 64));
}

TEST_P(Foreign, ARunIsCarriedOnOnlyWithItsActivationAndSlots) {
    const TempDir folder;
    std::filesystem::copy(data_path("checkpoints/absolute"), folder.path());
    const auto carry_on = [&](mgpu_activation activation, mgpu_optimizer_kind kind) {
        auto shape = model_options("6");
        shape.activation = activation;
        const Model model(device, 784, 10, shape);
        const auto optimizer = optimizer_options(kind, 0.1);
        auto options = defaults(mgpu_trainer_options_init);
        options.optimizer = &optimizer;
        mgpu_trainer *trainer = nullptr;
        ok(mgpu_trainer_create(model, nullptr, &options, &trainer));
        const mgpu_status status = mgpu_trainer_use_folder(trainer, folder.path().c_str(), nullptr);
        EXPECT_EQ(mgpu_trainer_progress(trainer)->step, status == MGPU_OK ? 12 : 0);
        mgpu_trainer_destroy(trainer);
        return status;
    };
    EXPECT_TRUE(refused(carry_on(MGPU_ACTIVATION_DEFAULT, MGPU_OPTIMIZER_SGD),
                        "do not record their activation"));
    EXPECT_TRUE(refused(carry_on(MGPU_ACTIVATION_RELU, MGPU_OPTIMIZER_ADAM), "has no Adam slot"));
    ok(carry_on(MGPU_ACTIVATION_RELU, MGPU_OPTIMIZER_SGD));
}

// A 4-4-4-2 model, whose square layers would hide a wrong order or layout behind right shapes.
class WarmStart : public BackendTest {
protected:
    using Named = std::vector<std::pair<std::string, Table>>;

    // A table of one row is a vector.
    void save(const Named &tensors) const {
        mgpu_tensors file{};
        for (const auto &[name, table] : tensors) {
            const mgpu_array vector{MGPU_ELEMENT_F64, 1, {table.cols}, nullptr, nullptr, false};
            const mgpu_array matrix{MGPU_ELEMENT_F64, 2,       {table.rows, table.cols},
                                    nullptr,          nullptr, false};
            void *data = nullptr;
            ok(mgpu_tensors_add(&file, name.c_str(), table.rows == 1 ? &vector : &matrix, &data));
            std::copy(table.values.begin(), table.values.end(), static_cast<double *>(data));
        }
        ok(mgpu_safetensors_write(nullptr, path.c_str(), &file));
        mgpu_tensors_free(&file);
    }

    // `w` under these names, in order. PyTorch's weights are transposed.
    Named named(const std::vector<std::string> &layers, const std::string &kernel = "/kernel",
                const std::string &bias = "/bias") const {
        Named tensors;
        for (size_t i = 0; i < layers.size(); i++) {
            tensors.emplace_back(layers[i] + kernel,
                                 kernel == ".weight" ? transposed(w[2 * i]) : w[2 * i]);
            tensors.emplace_back(layers[i] + bias, w[2 * i + 1]);
        }
        return tensors;
    }

    mgpu_status start(const char *var_map = "") {
        model.write(initial);
        options.var_map = var_map;
        return mgpu_model_warm_start(model, path.c_str(), &options);
    }

    bool logged(const std::string &text) const {
        return device.log.find(text) != std::string::npos;
    }

    static mgpu_model_options scoped() {
        mgpu_model_options options = model_options("4,4");
        options.scope = "new";
        return options;
    }

    TempDir folder;
    const std::string path = folder / "weights.safetensors";
    Random random{1};
    const Parameters w = {random.uniform(4, 4), random.uniform(1, 4), random.uniform(4, 4),
                          random.uniform(1, 4), random.uniform(4, 2), random.uniform(1, 2)};
    const Model model{device, 4, 2, scoped()};
    const Parameters initial = model.read();
    mgpu_warm_start_options options = defaults(mgpu_warm_start_options_init);
};
MGPU_TEST_ON(cpu_backends, WarmStart);

TEST_P(WarmStart, FindsTheLayersUnderEachFrameworksNames) {
    const std::string value = "/.ATTRIBUTES/VARIABLE_VALUE";
    const Named files[] = {
        named({"0", "2", "10"}, ".weight", ".bias"),
        named({"module.fc1", "module.fc2", "module.a_head"}, ".weight", ".bias"),
        named({"dense_9", "dense_10", "dense_11"}),
        named({"dense", "dense_1", "dense_2"}, "/kernel:0", "/bias:0"),
        named({"fully_connected", "fully_connected_1", "logits"}, "/weights", "/biases"),
        named({"layer1", "layer2", "layer3"}, "/weights/Variable", "/biases/Variable"),
        named({"layer_with_weights-0", "layer_with_weights-1", "layer_with_weights-2"},
              "/kernel" + value, "/bias" + value),
        {{"W1", w[0]}, {"b1", w[1]}, {"W2", w[2]}, {"b2", w[3]}, {"W3", w[4]}, {"b3", w[5]}},
    };
    for (Named file : files) {
        const std::string first = file[0].first;
        for (const std::string &slot : {first + "/Adam", first + "/Adam_1", first + "/Momentum",
                                        "a/kernel/.OPTIMIZER_SLOT/optimizer/m" + value,
                                        std::string("training/Adam/a/kernel/v")})
            file.emplace_back(slot, w[2]);
        save(file);
        ok(start());
        EXPECT_TRUE(same_bits(model.read(), w)) << first;
    }
    EXPECT_EQ(device.warnings, 0) << device.log;
    EXPECT_TRUE(
        logged("new/mlp/mlp_l2/kernel <- 10.weight F64 [2, 4], by layer order, transposed"));
}

TEST_P(WarmStart, NamesWinOverOrder) {
    for (const std::string scope : {"new/mlp/", "tower/new/mlp/", "old/mlp/", "mlp/", ""}) {
        Named file = named({scope + "mlp_l0", scope + "mlp_l1", scope + "mlp_l2"});
        file.emplace_back("a/old_mlp_l0/kernel", w[2]);
        save(file);
        options.ignore_weights = "";
        EXPECT_TRUE(fails(start(), MGPU_ERROR_DATA, "a/old_mlp_l0/kernel [4, 4] of " + path))
            << scope;
        options.ignore_weights = "a";
        ok(start());
        EXPECT_TRUE(same_bits(model.read(), w)) << scope;
    }
    EXPECT_EQ(device.warnings, 0) << device.log;
}

TEST_P(WarmStart, AnAmbiguousSuffixNeedsAMap) {
    Named file = named({"student/mlp/mlp_l0", "student/mlp/mlp_l1", "student/mlp/mlp_l2"});
    file.emplace_back("teacher/mlp/mlp_l0/kernel", w[2]);
    file.emplace_back("teacher/mlp/mlp_l1/kernel", w[4]);
    save(file);
    EXPECT_TRUE(fails(start(), MGPU_ERROR_DATA, "student/mlp/mlp_l0/kernel or teacher/mlp/mlp_l0"));
    ok(start("new=student"));
    EXPECT_TRUE(same_bits(model.read(), w));
    EXPECT_TRUE(logged("teacher/mlp/mlp_l0/kernel [4, 4] of " + path + " is left unused"));
}

TEST_P(WarmStart, TakesAMapInEachForm) {
    save(named({"z", "y", "x"}, ".weight", ".bias"));
    const std::string lines = folder / "map.txt", json = folder / "map.json";
    write_file(lines,
               "\xEF\xBB\xBF# ours=theirs\r\n mlp_l0 = z \r\n\r\n\"mlp_l1\"=\"y\" # hidden\r\n");
    write_file(json, "\xEF\xBB\xBF{\"mlp_l0\": \"z\",\r\n \"y\": \"mlp_l1\"}");
    for (const char *map : {"mlp_l0=z,mlp_l1=y", "z=new/mlp/mlp_l0/, y=mlp/mlp_l1",
                            "mlp_l0/kernel=z.weight,mlp_l1/kernel=y.weight",
                            "mlp_l1/bias=y.bias,mlp_l1=z,mlp_l1/kernel=y.weight,mlp_l0=z",
                            R"({"mlp_l0": "z", "mlp_l1": "y"})", lines.c_str(), json.c_str()}) {
        ok(start(map));
        EXPECT_TRUE(same_bits(model.read(), w)) << map;
    }
    EXPECT_EQ(device.warnings, 0) << device.log;

    write_file(lines, "\n");
    EXPECT_TRUE(refused(start(lines.c_str()), "map.txt: the variable map is empty"));
    EXPECT_TRUE(refused(start("mlp_l7=z"), "neither side"));
    EXPECT_TRUE(refused(start("mlp_l0=z,mlp/mlp_l0=y"), "both z and y"));
    EXPECT_TRUE(refused(start("mlp_l0=z,mlp_l1"), "'mlp_l1', which is not one pair"));
    EXPECT_TRUE(refused(start("mlp_l0="), "lacks a name"));
    EXPECT_TRUE(refused(start("missing.json"), "neither a file nor pairs"));
    EXPECT_TRUE(refused(start(R"({"mlp_l0": 0})"), "no string"));
    EXPECT_TRUE(fails(start("mlp_l0=q"), MGPU_ERROR_NOT_FOUND, "no weight q/kernel"));
}

TEST_P(WarmStart, WhereBothSidesAreOursTheLeftIsTheModels) {
    save(named({"mlp/mlp_l0", "mlp/mlp_l1", "mlp/mlp_l2"}));
    ok(start("mlp_l1=mlp_l0,mlp_l0=mlp_l1"));
    EXPECT_TRUE(same_bits(model.read(), {w[2], w[3], w[0], w[1], w[4], w[5]}));
}

TEST_P(WarmStart, ABadWeightChangesNothing) {
    Named file = named({"0", "1", "2"}, ".weight", ".bias");
    for (const double value : {std::nan(""), 1e39}) {
        file[5].second(0, 1) = value;
        save(file);
        EXPECT_TRUE(fails(start(), MGPU_ERROR_DATA, "at index 1, which is not finite"));
        EXPECT_TRUE(same_bits(model.read(), initial));
    }
    file[4].second = random.uniform(3, 4);
    save(file);
    EXPECT_TRUE(fails(start(), MGPU_ERROR_DATA,
                      "new/mlp/mlp_l2/kernel is [4, 2], but 2.weight of " + path + " is [3, 4]"));
    EXPECT_TRUE(same_bits(model.read(), initial));

    options.exclude = "mlp_l2";
    ok(start());
    EXPECT_TRUE(same_bits(model.read(), {w[0], w[1], w[2], w[3], initial[4], initial[5]}));
    EXPECT_TRUE(logged("new/mlp/mlp_l2/bias keeps its"));
    EXPECT_EQ(device.warnings, 0);
    options.exclude = "mlp_l3";
    EXPECT_TRUE(refused(start(), "'mlp_l3' matches no parameter"));
}

TEST_P(WarmStart, AMissingWeightIsAnErrorOrAWarning) {
    save(named({"mlp/mlp_l1"}));
    EXPECT_TRUE(fails(start(), MGPU_ERROR_NOT_FOUND, "no weight for new/mlp/mlp_l0/kernel"));
    options.ignore_missing = true;
    ok(start());
    EXPECT_TRUE(
        same_bits(model.read(), {initial[0], initial[1], w[0], w[1], initial[4], initial[5]}));
    EXPECT_EQ(device.warnings, 4);
    options.exclude = "mlp_l1"; // whose weights must not pass to the first layer
    ok(start());
    EXPECT_TRUE(same_bits(model.read(), initial));
}

TEST_P(WarmStart, TellsWhichParametersNothingHasFilled) {
    const Model fresh(device, 4, 2, model_options("4,4"));
    const auto filled = [&] {
        std::string marks;
        for (int i = 0; mgpu_model_parameter(fresh, i); i++)
            marks += mgpu_model_parameter(fresh, i)->filled ? 'x' : '-';
        return marks;
    };
    EXPECT_EQ(filled(), "------");
    save(named({"mlp/mlp_l1"}));
    options.ignore_missing = true;
    ok(mgpu_model_warm_start(fresh, path.c_str(), &options));
    EXPECT_EQ(filled(), "--xx--");
    const float bias[] = {1, 2};
    ok(mgpu_model_write_parameter(fresh, "mlp/mlp_l2/bias", bias, 2));
    EXPECT_EQ(filled(), "--xx-x");
}

TEST_P(WarmStart, ReshapesOnlyWhenAsked) {
    Named file = named({"mlp/mlp_l0", "mlp/mlp_l1", "mlp/mlp_l2"});
    std::swap(file[4].second.rows, file[4].second.cols);
    save(file);
    EXPECT_TRUE(fails(start(), MGPU_ERROR_DATA, "is [2, 4]; reshape it"));
    options.reshape = true;
    ok(start());
    EXPECT_TRUE(same_bits(model.read(), w));
}

TEST_P(WarmStart, OurOwnFileMakesItsModel) {
    mgpu_model_options linear = model_options("4,4");
    linear.activation = MGPU_ACTIVATION_NONE;
    linear.scope = "optimizer";
    const Model saved(device, 4, 2, linear);
    saved.write(w);
    ok(mgpu_model_save(saved, path.c_str()));
    mgpu_model *loaded = nullptr;
    ok(mgpu_model_load(device, (folder / "weights").c_str(), nullptr, &loaded));
    EXPECT_STREQ(mgpu_model_parameter(loaded, 0)->name, "optimizer/mlp/mlp_l0/kernel");
    const Table x = random.uniform(5, 4);
    const Output y(device, 5, 2);
    ok(mgpu_model_predict(loaded, Input(device, x), y));
    EXPECT_TRUE(close(y.read(), network_outputs(w, linear, x)));
    mgpu_model_destroy(loaded);

    EXPECT_TRUE(refused(start(), "the activation is none in " + path + ", but relu in this model"));
    EXPECT_TRUE(same_bits(model.read(), initial));
    options.allow_other_function = true;
    ok(start());
    EXPECT_TRUE(same_bits(model.read(), w));
    EXPECT_TRUE(logged("starts as another function"));
    std::string bytes = read_file(path);
    bytes.back() ^= 1;
    write_file(path, bytes);
    EXPECT_TRUE(fails(start(), MGPU_ERROR_DATA, "checksum"));
}

TEST_P(WarmStart, LoadingNeedsOneChainOfLayers) {
    mgpu_model *loaded = nullptr;
    const auto load = [&] { return mgpu_model_load(device, path.c_str(), nullptr, &loaded); };
    EXPECT_TRUE(fails(load(), MGPU_ERROR_NOT_FOUND, path));
    save({{"scale", w[1]}});
    EXPECT_TRUE(fails(load(), MGPU_ERROR_DATA, "holds no dense layers"));
    save({{"a/kernel", w[4]}, {"b/kernel", w[4]}});
    EXPECT_TRUE(fails(load(), MGPU_ERROR_DATA, "a/kernel gives 2 values, and b/kernel takes 4"));
    save({{"a/kernel", w[4]}, {"a/bias", w[1]}});
    EXPECT_TRUE(fails(load(), MGPU_ERROR_DATA, "a/bias of " + path + " is [4]"));
    EXPECT_EQ(loaded, nullptr);

    save({{"weight", transposed(w[4])}}); // nn.Linear(4, 2, bias=False)
    ok(load());
    const Table x = random.uniform(5, 4);
    const Output y(device, 5, 2);
    ok(mgpu_model_predict(loaded, Input(device, x), y));
    EXPECT_TRUE(close(y.read(), product(x, w[4])));
    mgpu_model_destroy(loaded);
}

TEST_P(WarmStart, LoadingNeedsWhatBareWeightsLeaveOpen) {
    auto given = defaults(mgpu_model_options_init);
    auto tanh = model_options("4,4");
    tanh.activation = MGPU_ACTIVATION_TANH;
    const auto load = [&] {
        mgpu_model *loaded = nullptr;
        const mgpu_status status = mgpu_model_load(device, path.c_str(), &given, &loaded);
        if (status == MGPU_OK) {
            const Table x = random.uniform(5, 4);
            const Output y(device, 5, 2);
            ok(mgpu_model_predict(loaded, Input(device, x), y));
            EXPECT_TRUE(close(y.read(), network_outputs(w, tanh, x)));
        }
        mgpu_model_destroy(loaded);
        return status;
    };
    Named file = named({"stem", "body", "head"}, ".weight", ".bias");
    file.emplace_back("noise", w[1]);
    save(file);
    EXPECT_TRUE(fails(load(), MGPU_ERROR_DATA, "noise [4] of " + path + " would be left unused"));
    given.ignore_weights = "noise";
    EXPECT_TRUE(refused(load(), "more than one (body, stem, head)"));
    given.layer_order = "stem,body,head";
    EXPECT_TRUE(refused(load(), "no skip (residual) connection"));
    given.activation = MGPU_ACTIVATION_TANH;
    ok(load());

    given.layer_order = "stem,head";
    EXPECT_TRUE(refused(load(), "leaves out body.weight"));
    given.layer_order = "stem,stem,head";
    EXPECT_TRUE(refused(load(), "'stem' twice"));
    given.layer_order = "stem,tail";
    EXPECT_TRUE(refused(load(), "'tail', which is no dense layer"));
    given.layer_order = "head,stem,body";
    EXPECT_TRUE(fails(load(), MGPU_ERROR_DATA, "head.weight gives 2 values"));

    // Paddle's "weight" is [in, out].
    save({{"l0.weight", w[0]},
          {"l0.bias", w[1]},
          {"l1.weight", w[2]},
          {"l1.bias", w[3]},
          {"l2.weight", w[4]},
          {"l2.bias", w[5]}});
    given.layer_order = "";
    EXPECT_TRUE(fails(load(), MGPU_ERROR_DATA, "stored the other way round"));
    given.kernel_layout = MGPU_KERNEL_LAYOUT_IN_OUT;
    ok(load());
}

TEST_P(WarmStart, OptionsMayNotContradictOurOwnFile) {
    auto made = model_options("4,4");
    made.activation = MGPU_ACTIVATION_LEAKY_RELU;
    made.output_activation = MGPU_ACTIVATION_SIGMOID;
    made.leaky_slope = 0.25;
    ok(mgpu_model_save(Model(device, 4, 2, made), path.c_str()));
    const auto load = [&](const std::function<void(mgpu_model_options &)> &change) {
        auto given = made;
        change(given);
        mgpu_model *loaded = nullptr;
        const mgpu_status status = mgpu_model_load(device, path.c_str(), &given, &loaded);
        mgpu_model_destroy(loaded);
        return status;
    };
    ok(load([](auto &) {}));
    ok(load([](auto &o) { o.layer_order = "mlp/mlp_l0,mlp/mlp_l1,mlp/mlp_l2"; }));
    const std::function<void(mgpu_model_options &)> changes[] = {
        [](auto &o) { o.activation = MGPU_ACTIVATION_RELU; },
        [](auto &o) { o.output_activation = MGPU_ACTIVATION_NONE; },
        [](auto &o) { o.leaky_slope = 0.5; },
        [](auto &o) { o.standardize_inputs = true; },
        [](auto &o) { o.kernel_layout = MGPU_KERNEL_LAYOUT_OUT_IN; },
        [](auto &o) { o.layer_order = "mlp/mlp_l1,mlp/mlp_l0,mlp/mlp_l2"; },
    };
    for (const auto &change : changes)
        EXPECT_TRUE(refused(load(change), "contradicts " + path));
}

TEST_P(WarmStart, RefusesToGuessAnOrderOrALayout) {
    save(named({"stem", "body", "head"}, ".weight", ".bias"));
    EXPECT_TRUE(refused(start(), "does not record the order"));
    EXPECT_TRUE(same_bits(model.read(), initial));
    EXPECT_TRUE(refused(start("mlp_l0=stem"), "does not record the order"));
    ok(start("mlp_l0=stem,mlp_l1=body"));
    EXPECT_TRUE(same_bits(model.read(), w));
    options.layer_order = "stem,body,head";
    ok(start());
    EXPECT_TRUE(same_bits(model.read(), w));

    options.layer_order = "";
    options.exclude = "mlp_l2";
    save({{"w1", transposed(w[0])}, {"b1", w[1]}, {"w2", transposed(w[2])}, {"b2", w[3]}});
    EXPECT_TRUE(refused(start(), "could be [in, out] or [out, in]"));
    options.kernel_layout = MGPU_KERNEL_LAYOUT_OUT_IN;
    ok(start());
    EXPECT_TRUE(same_bits(model.read(), {w[0], w[1], w[2], w[3], initial[4], initial[5]}));
}

// The model takes the first two layers, and not the head.
TEST_P(WarmStart, RefusesUnusedWeightsThatActOnTheLayersItTakes) {
    options.exclude = "mlp_l2";
    const auto start_with = [&](const std::string &name, const Table &values) {
        Named file = named({"net.1", "net.4", "net.7"}, ".weight", ".bias");
        file.emplace_back(name, values);
        save(file);
        return start();
    };
    for (const char *name : {"net.2.weight", "net.3.running_var", "net.4.weight_g", "net.0.bias",
                             "net.1.parametrizations.bias.original", "norms.0.weight", "x_mean"}) {
        EXPECT_TRUE(fails(start_with(name, w[1]), MGPU_ERROR_DATA, name + std::string(" [4] of")));
        EXPECT_TRUE(same_bits(model.read(), initial));
    }
    EXPECT_TRUE(fails(start_with("slope", Table(1, 1)), MGPU_ERROR_DATA, "slope [1] of"));
    EXPECT_EQ(device.warnings, 0);
    ok(start_with("net.5.weight", w[1]));
    ok(start_with("y_mean", w[5]));
    EXPECT_EQ(device.warnings, 2) << device.log;
    options.exclude = "";
    EXPECT_TRUE(fails(start(), MGPU_ERROR_DATA, "y_mean [2] of"));

    // A layer that the map passes over.
    Named file = named({"fc1", "fc3", "fc4"}, ".weight", ".bias");
    file.emplace_back("fc2.weight", w[2]);
    save(file);
    EXPECT_TRUE(fails(start("mlp_l1=fc3,mlp_l2=fc4"), MGPU_ERROR_DATA, "fc2.weight [4, 4] of"));
    options.ignore_weights = "fc2";
    ok(start());
    EXPECT_TRUE(same_bits(model.read(), w));
}

TEST_P(WarmStart, RefusesAnotherScaleOrOutputActivation) {
    auto made = scoped();
    made.input_scale = 0.5;
    made.output_activation = MGPU_ACTIVATION_TANH;
    ok(mgpu_model_save(Model(device, 4, 2, made), path.c_str()));
    EXPECT_TRUE(refused(start(), "the output activation is tanh in"));
    options.exclude = "mlp_l2";
    made.input_scale = 2;
    EXPECT_TRUE(refused(mgpu_model_warm_start(Model(device, 4, 2, made), path.c_str(), &options),
                        "the input scale is 0.5 in " + path + ", but 2"));
    ok(start());
    EXPECT_EQ(mgpu_model_describe(model)->input_scale, 0.5);
}

TEST_P(WarmStart, OnlyAModelThatHasSeenLabelsIsSavedAsAClassifier) {
    const auto says_classifier = [&](mgpu_model *saved) {
        ok(mgpu_model_save(saved, path.c_str()));
        return read_file(path).find(R"("task":"classify")") != std::string::npos;
    };
    mgpu_trainer *trainer = nullptr;
    ok(mgpu_trainer_create(model, nullptr, nullptr, &trainer));
    EXPECT_FALSE(says_classifier(model));
    const float x[4] = {1, 2, 3, 4};
    const int32_t label = 1;
    ok(mgpu_trainer_step(trainer, mgpu_matrix_packed(x, MGPU_F32, 1, 4),
                         mgpu_matrix_packed(&label, MGPU_I32, 1, 1), nullptr));
    mgpu_trainer_destroy(trainer);
    EXPECT_TRUE(says_classifier(model));
    mgpu_model *loaded = nullptr;
    ok(mgpu_model_load(device, path.c_str(), nullptr, &loaded));
    EXPECT_TRUE(says_classifier(loaded));
    mgpu_model_destroy(loaded);
}

TEST_P(WarmStart, AKerasFileIsLeftToTheTools) {
    for (const char *contents : {"\x89HDF\r\n\x1a\n", "PK\3\4 config.json model.weights.h5"}) {
        write_file(path, contents);
        EXPECT_TRUE(fails(start(), MGPU_ERROR_DATA, "mgpu_ckpt import '" + path + "'"));
    }
}

} // namespace load_test
