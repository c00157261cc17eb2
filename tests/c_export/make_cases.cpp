// Exports many networks into the current folder, with cases.h, which lists them for run_cases.c
// beside what mgpu_model_predict makes of their inputs.
#include <fstream>
#include <iomanip>

#include "tests/network/any_network.h"

extern "C" {
#include "host/convert/export.h"
}

namespace mgpu_test {
namespace {

constexpr int64_t rows = 4;

mgpu_status export_as(const Model &model, const std::string &name) {
    const std::string path = name + ".safetensors", module = name + ".F90";
    ok(mgpu_model_save(model, path.c_str()));
    const auto loading = defaults(mgpu_model_options_init);
    const mgpu_c_export_options options = {&loading, nullptr, module.c_str()};
    const mgpu_logger quiet = {mgpu_log_nowhere, nullptr};
    mgpu_source source = {};
    mgpu_status status = mgpu_source_read(path.c_str(), mgpu_layer_hints_in(&loading), &source);
    if (status == MGPU_OK)
        status = mgpu_export_c(&source, &options, (name + ".h").c_str(), &quiet);
    mgpu_source_free(&source);
    return status;
}

class Cases : public testing::Test {
protected:
    Cases() { out_ << std::setprecision(17); }
    void TearDown() override { out_ << "#define CASES(X)" << list_ << "\n"; }

    static mgpu_model_options options(const char *layers, int variant) {
        mgpu_model_options o = model_options(layers);
        o.standardize_inputs = variant & 1;
        o.standardize_targets = variant & 2;
        o.input_scale = variant & 4 ? 0.25f : 0;
        return o;
    }

    // The last row has a NaN.
    void add_random(const Model &model) {
        randomize(model, random);
        Table x = random.uniform(rows, network_of(model).inputs, 2);
        x(rows - 1, 0) = NAN;
        standardize(model, MGPU_SIDE_TARGETS, 0.5);
        add(model, x + standardize(model, MGPU_SIDE_INPUTS, 1e4), false);
    }

    void add(const Model &model, const Table &x, bool is_relative) {
        const mgpu_network &n = network_of(model);
        const std::string name = "net" + std::to_string(count_++);
        ok(export_as(model, name));
        const Input inputs(device, x, {MGPU_F32});
        const Output y(device, x.rows, n.outputs, {MGPU_F64});
        const Output spread(device, Table(x.rows, n.outputs), {MGPU_F64});
        ok(n.members > 1 ? mgpu_model_predict_ensemble(model, inputs, y, spread, {})
                         : mgpu_model_predict(model, inputs, y));
        out_ << "#include \"" << name << ".h\"\nstatic const double " << name << "_case[] = {\n";
        for (const Table &part : {inputs.read(), y.read(), spread.read()})
            write_by_columns(part);
        out_ << "};\n";
        list_ += " X(" + name + ", " + std::to_string(x.rows) + ", " + (is_relative ? "1" : "0") +
                 (n.members > 1 ? ", ENSEMBLE)" : ", SINGLE)");
    }

    const Device device{cpu_backends().front(), 1};
    Random random{test_seed()};

private:
    // Gives the means in the caller's units, or zeros. Floats would lose 1e-3 of the deviation.
    Table standardize(const Model &model, mgpu_side side, double size) {
        const int64_t cols = mgpu_model_columns(model, side);
        if (!mgpu_model_standardizes(model, side))
            return {1, cols};
        const Table mean = random.uniform(1, cols) * (size * M_PI);
        const Table deviation = random.uniform(1, cols) + Table(1, cols, 2.1);
        ok(mgpu_model_write_statistics(model, side, mean.values.data(), deviation.values.data(),
                                       cols));
        const double scale = mgpu_model_describe(model)->input_scale;
        return mean * (scale == 0 ? 1 : 1 / scale);
    }

    void write_by_columns(const Table &table) {
        for (const double value : transposed(table).values)
            if (std::isfinite(value))
                out_ << std::scientific << value << ",\n";
            else
                out_ << (std::isnan(value) ? "NAN" : value < 0 ? "-INFINITY" : "INFINITY") << ",\n";
    }

    std::ofstream out_{"cases.h"};
    std::string list_;
    int count_ = 0;
};

#define FUNCTION(word, onnx, operands) {#word, operands},
const std::pair<const char *, int> every_function[] = {MGPU_FUNCTIONS(FUNCTION)};
#undef FUNCTION

// Each function and activation of three inputs, side by side.
void add_every_function(Builder &b) {
    const std::vector<int> inputs = {b.gather({0}, {0}), b.gather({0}, {1}), b.gather({0}, {2})};
    int all = inputs[0];
    const auto append = [&](int value) {
        std::vector<int32_t> columns(b.width(all) + 1);
        std::iota(columns.begin(), columns.end(), 0);
        all = b.gather({all, value}, columns);
    };
    for (const auto &[word, operands] : every_function)
        append(b.add(word, {inputs.begin(), inputs.begin() + operands}));
    for (int activation = 0; activation <= MGPU_ACTIVATION_MISH; activation++) {
        b.add("identity", {inputs[0]});
        append(b.then(static_cast<mgpu_activation>(activation), 0.75f));
    }
}

Table special_values() {
    const double values[] = {0, 1e-6, -0.3, 0.5, 1, -1.25, 2.5, -7, 30, -200, 200, NAN};
    constexpr int64_t count = std::size(values);
    return tabulate(3 * count, 3,
                    [&](int64_t r, int64_t c) { return values[(r + r / count * c) % count]; });
}

TEST_F(Cases, AreWritten) {
    Builder functions(3);
    add_every_function(functions);
    add(functions.make(device, options("", 0)), special_values(), true);

    for (int i = 0; i < 16; i++) {
        Builder b(1 + random.below(9));
        add_random_nodes(b, random, i % 8 == 7 ? 100 : 9, 1 + random.below(4));
        add_random(b.make(device, options("", i), i % 3 == 2 ? 3 : 1));
    }
    for (const char *layers : {"70:tanh,norm,res(2,70),softmax7,row_max5,3", "32,rms_norm,2",
                               "6,row_sum3,4,row_mean2,4,log_softmax2"})
        add_random(Model(device, 2, 33, options(layers, 3)));
    for (const char *layers : {"conv3k3,pool2,conv4k2v,5", "conv33k3s2:prelu,pool3s1"}) {
        mgpu_model_options o = options(layers, 4);
        o.image = {7, 6, 2};
        add_random(Model(device, mgpu_image_values(o.image), 2, o));
    }
}

TEST(Exports, RefuseAUsersLayerByName) {
    auto type = defaults(mgpu_layer_type_init);
    type.name = "square";
    type.forward = [](void *, const mgpu_layer_call *) { return MGPU_OK; };
    const Device device(cpu_backends().front(), 1);
    for (const char *layers : {"4,square", "4:elu,square"}) {
        mgpu_model_options options = model_options(layers);
        options.layer_types = &type;
        const mgpu_status status = export_as(Model(device, 4, 2, options), "own");
        EXPECT_NE(status, MGPU_OK);
        EXPECT_TRUE(fails(status, status, "square"));
        EXPECT_FALSE(std::ifstream("own.h"));
    }
}

} // namespace
} // namespace mgpu_test
