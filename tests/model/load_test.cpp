// Loading and warm starts, from TensorFlow's and PyTorch's own files and from ones named like
// theirs.
#include <cmath>

#include "host/formats/safetensors.h"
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
        ok(mgpu_model_load(device, path.c_str(), nullptr, &loaded));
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
        ok(mgpu_safetensors_write(path.c_str(), &file));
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
        device.warnings = 0;
        ok(start());
        EXPECT_TRUE(same_bits(model.read(), w)) << scope;
        EXPECT_EQ(device.warnings, 1);
    }
    EXPECT_TRUE(logged("a/old_mlp_l0/kernel [4, 4] of " + path + " is left unused"));
}

TEST_P(WarmStart, AnAmbiguousSuffixNeedsAMap) {
    Named file = named({"student/mlp/mlp_l0", "student/mlp/mlp_l1", "student/mlp/mlp_l2"});
    file.emplace_back("teacher/mlp/mlp_l0/kernel", w[2]);
    save(file);
    EXPECT_TRUE(fails(start(), MGPU_ERROR_DATA, "student/mlp/mlp_l0/kernel or teacher/mlp/mlp_l0"));
    ok(start("new=student"));
    EXPECT_TRUE(same_bits(model.read(), w));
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
    ok(start("mlp_l1=mlp_l0"));
    EXPECT_TRUE(same_bits(model.read(), {w[0], w[1], w[0], w[1], w[4], w[5]}));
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

    ok(start());
    EXPECT_TRUE(same_bits(model.read(), w));
    EXPECT_TRUE(logged("was trained with the activation none"));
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

} // namespace load_test
