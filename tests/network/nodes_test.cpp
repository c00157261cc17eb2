// Networks that no `layers` string describes, made with the builder, against float64.
extern "C" {
#include "host/executor/buffers.h"
#include "host/executor/optimizer.h"
#include "host/model/model.h"
#include "host/network/compare.h"
}
#include "tests/support/files.h"
#include "tests/support/user_steps.h"

namespace mgpu_test {
namespace {

struct NodeSpec {
    const char *word;
    std::vector<int> inputs;
    mgpu_activation activation = MGPU_ACTIVATION_NONE;
    float keep_prob = 1;
};
using Spec = std::vector<NodeSpec>;

constexpr auto RELU = MGPU_ACTIVATION_RELU, TANH = MGPU_ACTIVATION_TANH,
               SILU = MGPU_ACTIVATION_SILU;

// Value 1 outlives three others, so two alternating buffers would overwrite it.
const Spec residual = {{"5", {0}, RELU}, {"7", {1}, TANH}, {"7", {2}, TANH, 0.8f},
                       {"5", {3}, SILU}, {"add", {1, 4}},  {"3", {5}}};
const Spec skip_from_inputs = {{"6", {0}, SILU}, {"add", {0, 1}},  {"add", {2, 2}},
                               {"3", {3}},       {"3", {0}, TANH}, {"add", {4, 5}}};
const Spec mixed_activations = {{"5", {0}, RELU}, {"4", {1}, TANH}, {"3", {2}}};
// The last three are one fused run, and in training nothing below them needs a gradient.
const Spec doubled_inputs = {
    {"add", {0, 0}}, {"7", {1}, TANH, 0.8f}, {"5", {2}, TANH, 0.8f}, {"3", {3}}};

// Keys are 10 and up, so that nothing can take a node's place for its key.
mgpu_status build(mgpu_network *n, const Spec &spec, const mgpu_model_options &options) {
    MGPU_TRY(mgpu_network_begin(n, 6, static_cast<int>(spec.size()), &options));
    for (const NodeSpec &node : spec) {
        mgpu_node_spec added = {
            node.word, 10 + n->count, {}, static_cast<int>(node.inputs.size()), {}};
        std::copy(node.inputs.begin(), node.inputs.end(), added.inputs);
        MGPU_TRY(mgpu_network_add(n, &added));
        MGPU_TRY(mgpu_network_activate(n, node.activation, 0.01f, node.keep_prob));
    }
    return mgpu_network_end(n);
}

struct Network : mgpu_network {
    explicit Network(const Spec &spec, const mgpu_model_options &given = model_options(""))
        : mgpu_network{}, status(build(this, spec, given)) {}
    Network(const Network &) = delete;
    ~Network() { mgpu_network_release(this); }
    mgpu_status status;
};

Table outputs_of(const Spec &spec, const Parameters &p, const Table &x, bool training) {
    std::vector<Table> values = {x};
    size_t next = 0;
    for (const NodeSpec &node : spec) {
        if (node.inputs.size() == 2) {
            values.push_back(values[node.inputs[0]] + values[node.inputs[1]]);
            continue;
        }
        auto after = defaults(mgpu_activation_options_init);
        after.activation = node.activation;
        after.dropout_keep_prob = training ? node.keep_prob : 1;
        after.layer = 9 + static_cast<int>(values.size());
        values.push_back(
            float64::activate(product(values[node.inputs[0]], p[next]) + p[next + 1], after));
        next += 2;
    }
    return values.back();
}

class Nodes : public BackendTest {
protected:
    Model make(const Spec &spec, mgpu_precision precision) const {
        mgpu_model_options options = model_options("");
        options.precision = precision;
        Network network(spec, options);
        ok(network.status);
        mgpu_model *model = nullptr;
        ok(mgpu_model_from_network(device, &network, &options, &model));
        return Model(model);
    }

    // In bf16, about eight roundings add up.
    void check(const Spec &spec, mgpu_precision precision, int64_t rows, bool by_inputs) {
        const double rounding = precision == MGPU_PRECISION_BF16 ? 8.0 / 256 : 0;
        const auto near = [&](const Table &actual, const Table &expected) {
            return close(actual, expected, 5e-6 + rounding * largest_magnitude(expected));
        };
        Recipe recipe = showing_gradients(regression(rows));
        recipe.training.batch_size = rows;
        const Table &x = recipe.examples.inputs, &targets = recipe.examples.targets;
        const Model model = make(spec, precision);
        Random random(3);
        const Parameters start = model.randomize_biases(random);
        const Output y(device, rows, 3), dx(device, rows, 6);
        ok(mgpu_model_predict(model, Input(device, x), y));
        EXPECT_TRUE(near(y.read(), outputs_of(spec, start, x, false)));

        const auto loss = [&](const Parameters &p, const Table &inputs) {
            return sum(float64::loss(MGPU_LOSS_MSE, outputs_of(spec, p, inputs, true), targets)
                           .row_losses);
        };
        const Trainer trainer(model, nullptr, recipe.trainer_options());
        auto options = defaults(mgpu_step_options_init);
        options.input_gradient = by_inputs ? dx.matrix : mgpu_matrix{};
        ok(mgpu_trainer_step(trainer, Input(device, x), Input(device, targets), &options));
        const Parameters end = model.read(), expected = descend(start, [&](const Parameters &p) {
                                                 return loss(p, x) / static_cast<double>(rows);
                                             });
        for (size_t i = 0; i < start.size(); i++)
            EXPECT_TRUE(near(start[i] - end[i], start[i] - expected[i])) << "parameter " << i;
        if (by_inputs) {
            const auto along = [&](const Table &moved) { return loss(start, moved); };
            EXPECT_TRUE(near(dx.read(), float64::differences(along, x, 1e-7)));
        }
    }

    std::vector<mgpu_precision> precisions() const {
        if (device.has_bf16())
            return {MGPU_PRECISION_FP32, MGPU_PRECISION_BF16};
        return {MGPU_PRECISION_FP32};
    }
};
MGPU_TEST_ON(backends, Nodes);

TEST_P(Nodes, GiveTheOutputsAndGradientsOfFloat64) {
    for (const Spec *spec : {&residual, &skip_from_inputs, &mixed_activations, &doubled_inputs})
        for (const mgpu_precision precision : precisions())
            for (const bool by_inputs : {false, true}) {
                SCOPED_TRACE(testing::Message() << spec->size() << " nodes, precision " << precision
                                                << ", by inputs " << by_inputs);
                check(*spec, precision, 9, by_inputs);
            }
}

TEST_P(Nodes, AreFusedWhereTheyMakeARun) {
    if (std::getenv("MGPU_TEST_LAYERED"))
        GTEST_SKIP() << "the layered executor, when it is asked for, fuses nothing";
    Spec spec = residual; // with a layer that is too wide for the whole to take one launch
    spec.back() = {"257", {5}, RELU};
    spec.push_back({"3", {6}});
    const Model model = make(spec, precisions().back());
    const Table x = Random(1).uniform(9, 6), expected = outputs_of(spec, model.read(), x, false);
    const Output y(device, 9, 3);
    ok(mgpu_model_predict(model, Input(device, x), y));
    EXPECT_TRUE(
        close(y.read(), expected, device.has_bf16() ? largest_magnitude(expected) / 32 : 5e-6));
    const auto *buffers =
        static_cast<const mgpu_buffers *>(static_cast<const mgpu_model *>(model)->inference.state);
    EXPECT_EQ(buffers->of[1].shared == nullptr, buffers->of[1].fused_end != 0);
    EXPECT_EQ(buffers->of[0].fused_end, 0); // its value has two uses
    EXPECT_EQ(buffers->of[1].fused_end, device.is_gpu() && !device.has_bf16() ? 0 : 3);
}

TEST_P(Nodes, TrainAsOneRunAboveWhatIsFrozen) {
    check(doubled_inputs, MGPU_PRECISION_FP32, 130, false);
    const Model model = make(doubled_inputs, MGPU_PRECISION_FP32);
    mgpu_plan plan = mgpu_model_job(model, 130);
    mgpu_optimizer optimizer;
    const auto options = defaults(mgpu_trainer_options_init);
    ok(mgpu_optimizer_init(&optimizer, &plan, &options, false, false));
    plan.optimizer = &optimizer;
    ok(mgpu_plan_make(&plan));
    if (device.is_gpu() && plan.wanted == MGPU_EXECUTOR_AUTO)
        EXPECT_EQ(plan.executor, &mgpu_tiled_training);
    else
        EXPECT_EQ(static_cast<const mgpu_buffers *>(plan.state)->fused_tail,
                  plan.wanted == MGPU_EXECUTOR_LAYERED ? 0 : 1);
    mgpu_plan_release(&plan);
    mgpu_optimizer_release(&optimizer);
}

TEST_P(Nodes, KeepTheirWeightsWhenAnotherIsInserted) {
    const auto last_kernel = [&](bool inserted) {
        const mgpu_node_spec first = {"6", 9, {0}, 1, {}}, last = {"3", 4, {inserted}, 1, {}};
        const mgpu_model_options options = model_options("");
        mgpu_network network;
        ok(mgpu_network_begin(&network, 6, 2, &options));
        if (inserted)
            ok(mgpu_network_add(&network, &first));
        ok(mgpu_network_add(&network, &last));
        ok(mgpu_network_end(&network));
        mgpu_model *made = nullptr;
        ok(mgpu_model_from_network(device, &network, &options, &made));
        const Model model(made);
        EXPECT_EQ(model.names().back(), "mlp/mlp_l4/bias");
        return model.read()[2 * size_t{inserted}];
    };
    EXPECT_TRUE(same_bits(last_kernel(true), last_kernel(false)));
}

TEST(Builder, RefusesWhatCannotRun) {
    EXPECT_TRUE(refused(Network(Spec(1, {"3", {1}})).status, "no node before it"));
    EXPECT_TRUE(refused(Network({{"3", {0}}, {"3", {0}}}).status, "nothing reads mlp/mlp_l10"));
    EXPECT_TRUE(refused(Network({{"3", {0}}, {"add", {0, 1}}}).status, "not 6 and 3"));
    EXPECT_TRUE(refused(Network({{"6", {0}}, {"softmax", {1}, RELU}}).status, "cannot follow"));
    EXPECT_TRUE(
        fails(Network(Spec(1, {"add", {0}})).status, MGPU_ERROR_NOT_FOUND, "with 1 inputs"));
    mgpu_model_options images = model_options("");
    images.image = {2, 3, 1};
    EXPECT_TRUE(refused(Network({{"conv1k1", {0}}, {"add", {0, 1}}}, images).status, "share"));
}

TEST(Builder, ComparesNetworksByTheirNodes) {
    Spec rewired = residual, without_dropout = residual;
    rewired[4].inputs = {4, 1};
    without_dropout[2].keep_prob = 1;
    const Network a(residual), same(residual), b(rewired), c(without_dropout);
    mgpu_difference difference;
    EXPECT_FALSE(mgpu_networks_differ(&a, &same, true, &difference));
    EXPECT_EQ(mgpu_network_checksum(&a, true), mgpu_network_checksum(&same, true));
    EXPECT_TRUE(mgpu_networks_differ(&a, &b, false, &difference));
    EXPECT_EQ(difference.node, 4);
    EXPECT_STREQ(difference.texts[0], "add from 5 inputs (value 1) and 5 inputs");
    EXPECT_FALSE(mgpu_networks_differ(&a, &c, false, &difference));
    EXPECT_TRUE(mgpu_networks_differ(&a, &c, true, &difference));
    EXPECT_NE(mgpu_network_checksum(&a, true), mgpu_network_checksum(&c, true));
}

} // namespace
} // namespace mgpu_test
