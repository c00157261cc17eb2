// A whole network's gradients in one kernel, on the caller's own arrays, against float64.
#include "tests/network/any_network.h"

namespace mgpu_test {
namespace {

// One step of SGD at a rate of 1, which moves each weight by its gradient.
struct GradientCase {
    GradientCase(const Device &on, Builder &b, mgpu_loss_kind loss_kind, int64_t rows,
                 Random &generator, mgpu_precision precision = MGPU_PRECISION_FP32)
        : device(on), random(generator), kind(loss_kind), standardizes(random.coin()),
          model(b.make(on, options(precision))), n(network_of(model)),
          start(randomize(model, random)), x(random.uniform(rows, n.inputs, 2)),
          targets(float64::takes_labels(kind) ? random.integers(rows, 1, n.outputs)
                                              : random.uniform(rows, n.outputs)) {
        recipe.training.loss = kind;
        recipe.training.batch_size = rows;
        recipe.training.huber_delta = static_cast<float>(terms.huber_delta = 0.5);
        if (standardizes)
            give_statistics(MGPU_SIDE_INPUTS, n.inputs);
        if (standardizes_targets())
            give_statistics(MGPU_SIDE_TARGETS, n.outputs);
    }

    bool standardizes_targets() const {
        return standardizes && !float64::takes_labels(kind) &&
               kind != MGPU_LOSS_SIGMOID_CROSS_ENTROPY;
    }

    mgpu_model_options options(mgpu_precision precision) const {
        mgpu_model_options o = model_options("");
        o.executor = MGPU_EXECUTOR_FUSED;
        o.precision = precision;
        o.input_scale = 0.5f;
        o.standardize_inputs = standardizes;
        o.standardize_targets = standardizes_targets();
        return o;
    }

    void give_statistics(mgpu_side side, int64_t cols) {
        mean[side] = random.uniform(1, cols);
        deviation[side] = random.uniform(1, cols, 0.25) + Table(1, cols, 1);
        ok(mgpu_model_write_statistics(model, side, mean[side].values.data(),
                                       deviation[side].values.data(), cols));
    }

    Table standardized(mgpu_side side, const Table &t) const {
        return mean[side].values.empty() ? t : tabulate(t.rows, t.cols, [&](int64_t r, int64_t c) {
            return (t(r, c) - mean[side](0, c)) / deviation[side](0, c);
        });
    }

    bool is_hidden(int64_t row) const {
        return !terms.row_weights.values.empty() && terms.row_weights(row, 0) == 0;
    }

    double loss(const Parameters &p) const {
        const Table y = float64::run(n, p, standardized(MGPU_SIDE_INPUTS, x * 0.5), 0, true);
        const double weight = terms.row_weights.values.empty() ? x.rows : sum(terms.row_weights);
        return sum(float64::loss(kind, y, standardized(MGPU_SIDE_TARGETS, targets), terms)
                       .row_losses) /
               weight;
    }

    // Rows of weight 0 hold NaN.
    Input given(const Table &t, bool is_labels) const {
        const Table spoiled = tabulate(t.rows, t.cols, [&](int64_t r, int64_t c) {
            return !is_hidden(r) ? t(r, c) : is_labels ? 200 : NAN;
        });
        const mgpu_dtype type = is_labels ? (random.coin() ? MGPU_I32 : MGPU_U8)
                                          : (random.coin() ? MGPU_F64 : MGPU_F32);
        return Input(device, spoiled, random_strides(random, t.rows, t.cols, type));
    }

    bool lacks_room() const {
        const mgpu_trainer_options training = recipe.trainer_options();
        mgpu_trainer *made = nullptr;
        const mgpu_status status = mgpu_trainer_create(model, nullptr, &training, &made);
        mgpu_trainer_destroy(made);
        return fails(status, MGPU_ERROR_UNSUPPORTED, "do not fit in shared memory");
    }

    void check() const {
        if (!has_large_shared_memory(device) && lacks_room())
            return;
        const Trainer trainer(model, nullptr, recipe.trainer_options());
        ASSERT_EQ(mgpu_trainer_executor(trainer), MGPU_EXECUTOR_FUSED);
        const Input row_weights(device, terms.row_weights), weights(device, terms.column_weights);
        auto step = defaults(mgpu_step_options_init);
        step.row_weights = terms.row_weights.values.empty() ? mgpu_matrix{} : row_weights.matrix;
        step.column_weights = terms.column_weights.values.empty() ? mgpu_matrix{} : weights.matrix;
        ok(mgpu_trainer_step(trainer, given(x, false), given(targets, float64::takes_labels(kind)),
                             &step));
        mgpu_scores scores;
        ok(mgpu_trainer_wait(trainer, &scores));
        EXPECT_NEAR(scores.loss, loss(start), 1e-5 * std::max(1.0, std::abs(loss(start))));
        if (kind == MGPU_LOSS_SIGMOID_CROSS_ENTROPY) {
            const Table y =
                float64::run(n, start, standardized(MGPU_SIDE_INPUTS, x * 0.5), 0, true);
            const float64::Loss expected = float64::loss(kind, y, targets, terms);
            EXPECT_EQ(scores.accuracy,
                      static_cast<double>(expected.correct) / (expected.rows * n.outputs));
        }
        check_gradients(model.read());
    }

    // Along each parameter's last element, a few others, and all of them with random signs.
    void check_gradients(const Parameters &end) const {
        double size = 0.1;
        for (size_t i = 0; i < start.size(); i++)
            size = std::max(size, largest_magnitude(start[i] - end[i]));
        for (size_t i = 0; i < start.size(); i++) {
            const mgpu_parameter &parameter = n.parameters.list[i];
            SCOPED_TRACE(parameter.name);
            if (parameter.info.fixed || !std::strstr(parameter.name, trained.c_str())) {
                EXPECT_TRUE(same_bits(end[i], start[i]));
                continue;
            }
            const auto count = static_cast<int64_t>(start[i].values.size());
            for (const int64_t one : {count - 1, random.below(count), int64_t{-1}}) {
                const Table direction =
                    tabulate(start[i].rows, start[i].cols, [&](int64_t r, int64_t c) {
                        return one < 0 ? 2.0 * random.coin() - 1 : r * start[i].cols + c == one;
                    });
                EXPECT_NEAR(sum((start[i] - end[i]) * direction), slope_along(i, direction),
                            1e-5 * size * std::sqrt(one < 0 ? count : 1));
            }
        }
    }

    double slope_along(size_t i, const Table &direction) const {
        constexpr double h = 1e-8;
        Parameters up = start, down = start;
        up[i] = start[i] + direction * h, down[i] = start[i] - direction * h;
        return (loss(up) - loss(down)) / (2 * h);
    }

    const Device &device;
    Random &random;
    const mgpu_loss_kind kind;
    const bool standardizes;
    const Model model;
    const mgpu_network &n;
    const Parameters start;
    const Table x, targets;
    Table mean[2], deviation[2];
    float64::LossTerms terms;
    std::string trained; // a part of the names of the parameters that are not frozen
    Recipe recipe = showing_gradients(regression());
};

class TiledTraining : public BackendTest {
protected:
    void SetUp() override {
        BackendTest::SetUp();
        if (!IsSkipped() && !static_cast<const mgpu_device *>(device)->backend->fit_tile_training)
            GTEST_SKIP() << "the back end has no such kernel";
    }

    static int dropped_dense(Builder &b, int from, int64_t cols, mgpu_activation activation,
                             float keep_prob) {
        b.add(std::to_string(cols), {from});
        ok(mgpu_network_activate(&b, activation, 0.5f, keep_prob));
        return b.count;
    }

    // A layer, and then residual blocks of one or two.
    static void add_residual_network(Builder &b, Random &random, int64_t width, float keep_prob) {
        int x = dropped_dense(b, 0, width, any_activation(random), keep_prob);
        for (int blocks = 0; blocks < 2; blocks++) {
            const int inner = random.coin() ? x
                                            : dropped_dense(b, x, 1 + random.below(width),
                                                            any_activation(random), keep_prob);
            b.add("add", {x, dropped_dense(b, inner, width, MGPU_ACTIVATION_NONE,
                                           random.coin() ? keep_prob : 1)});
            x = b.then(random.coin() ? MGPU_ACTIVATION_RELU : any_activation(random));
        }
        // A loss on logits would refuse a sigmoid, or leave it out.
        const mgpu_activation last = any_activation(random);
        b.dense(x, 1 + random.below(11),
                random.coin() || last == MGPU_ACTIVATION_SIGMOID ? MGPU_ACTIVATION_NONE : last);
    }
};
MGPU_TEST_ON(backends, TiledTraining);

TEST_P(TiledTraining, RandomNetworksHaveTheGradientsOfFloat64) {
    for (uint64_t seed = 0; seed < 60; seed++) {
        SCOPED_TRACE(testing::Message() << "seed " << seed);
        Random random(seed);
        const int64_t widest = random.pick({9, 9, 20, 40});
        Builder b(1 + random.below(widest));
        add_random_nodes(b, random, widest, 1 + random.below(widest));
        GradientCase(device, b, MGPU_LOSS_MSE, random.pick({1, 5, 33, widest < 20 ? 140 : 64}),
                     random)
            .check();
    }
}

TEST_P(TiledTraining, TakesEveryLossWithWeightsDropoutAndSeveralPasses) {
    for (uint64_t seed = 0; seed < 48; seed++) {
        SCOPED_TRACE(testing::Message() << "seed " << seed);
        Random random(seed);
        Builder b(1 + random.below(12));
        add_residual_network(b, random, 2 + random.below(18), seed / 6 % 2 ? 0.75f : 1);
        const int64_t rows = random.pick({2, 31, 70, 130});
        GradientCase c(device, b, float64::losses[seed % 6], rows, random);
        if (seed / 12 % 2) {
            c.terms.row_weights = random.integers(rows, 1, 3) * 0.5;
            c.terms.row_weights(0, 0) = 1;
        }
        if (seed / 24 % 2)
            c.terms.column_weights = random.integers(1, c.n.outputs, 4) * 0.25;
        if (random.coin())
            c.recipe.training.batch_size = 50;
        c.check();
    }
}

// Between them they take each height of tile, shape of patch and size of block, blocks with several
// tiles, and weights in shared memory and in L2.
TEST_P(TiledTraining, TakesWideLayersAndManyRows) {
    const std::pair<int64_t, std::vector<int64_t>> cases[] = {
        {4200, {3, 8, 2}},  {1300, {27, 32, 32, 3}}, {300, {18, 64, 64, 70}},
        {70, {300, 16, 9}}, {200, {3, 128, 128, 1}}, {40, {10, 133, 133, 133, 8}},
        {33, {5, 256, 3}},  {1100, {40, 12}}};
    Random random(1);
    for (const auto &[rows, widths] : cases) {
        SCOPED_TRACE(testing::Message() << rows << " rows");
        Builder b(widths[0]);
        for (size_t i = 1; i < widths.size(); i++)
            b.dense(b.count, widths[i],
                    i + 1 == widths.size() ? MGPU_ACTIVATION_NONE
                    : i % 2                ? MGPU_ACTIVATION_RELU
                                           : MGPU_ACTIVATION_TANH);
        GradientCase(device, b, MGPU_LOSS_MSE, rows, random).check();
    }
}

TEST_P(TiledTraining, HasTheSlopeOfEveryFunction) {
#define FUNCTION(word, onnx, operands) {#word, operands},
    const std::pair<const char *, int> functions[] = {MGPU_FUNCTIONS(FUNCTION)};
#undef FUNCTION
    Random random(2);
    for (const auto &[word, operands] : functions) {
        SCOPED_TRACE(word);
        Builder b(3);
        std::vector<int> from(operands);
        for (int &value : from)
            value = b.dense(0, 5, MGPU_ACTIVATION_SIGMOID);
        if (word == std::string("acosh"))
            from[0] = b.add("exp", from);
        b.dense(b.add(word, from), 2);
        GradientCase(device, b, MGPU_LOSS_MSE, 7, random).check();
    }
}

TEST_P(TiledTraining, LeavesFrozenAndFixedParametersAlone) {
    for (const char *scope : {"mlp_l11", "mlp_l12", "mlp_l14"}) {
        Random random(3);
        Builder b(3);
        mgpu_attributes fourier = {};
        fourier.fixed_kernel = fourier.fixed_bias = fourier.is_fourier = true;
        b.add("12", {0}, fourier);
        const int x = b.dense(b.then(MGPU_ACTIVATION_SIN, 3), 9, MGPU_ACTIVATION_GELU);
        b.dense(b.add("add", {x, b.dense(x, 9)}), 2);
        GradientCase c(device, b, MGPU_LOSS_HUBER, 40, random);
        c.recipe.training.trainable_scopes = scope;
        c.trained = scope;
        c.check();
    }
}

// A hidden row's zeros have no logarithm, and no norm.
TEST_P(TiledTraining, KeepsRowsPastTheLastOutOfTheGradients) {
    Random random(4);
    Builder b(4);
    const int scaled = b.add("mul", {b.add("log", {b.add("abs", {0})}), b.constant("scalar", 4)});
    b.dense(b.add("rms_norm", {scaled}), 2);
    GradientCase c(device, b, MGPU_LOSS_MSE, 35, random);
    c.terms.row_weights = tabulate(35, 1, [](int64_t r, int64_t) { return r % 3; });
    c.check();
}

TEST_P(TiledTraining, ComputesInFp32WhereTf32IsAllowed) {
    if (device.info.compute_capability < 80)
        GTEST_SKIP() << "the device has no tf32";
    Random random(5);
    Builder b(40);
    b.dense(b.dense(0, 64, MGPU_ACTIVATION_TANH), 40);
    GradientCase(device, b, MGPU_LOSS_MSE, 64, random, MGPU_PRECISION_TF32).check();
}

TEST_P(TiledTraining, IsChosenForTallBatchesOfNarrowNetworks) {
    const auto chosen = [&](const char *layers, int64_t rows) {
        Recipe recipe = regression();
        recipe.model.layers = layers;
        recipe.model.executor = MGPU_EXECUTOR_AUTO;
        recipe.training.batch_size = rows;
        return mgpu_trainer_executor(UserSteps(device, recipe).trainer);
    };
    EXPECT_EQ(chosen("32,res(32,32),norm", 8), MGPU_EXECUTOR_FUSED);
    EXPECT_EQ(chosen("64,64", 8192), MGPU_EXECUTOR_FUSED);
    EXPECT_EQ(chosen("256,200", 8192), MGPU_EXECUTOR_LAYERED);
    EXPECT_EQ(chosen("200,200:elu", 32), MGPU_EXECUTOR_LAYERED);
    EXPECT_EQ(chosen("32,32", 64),
              device.info.compute_capability >= 90 ? MGPU_EXECUTOR_RESIDENT : MGPU_EXECUTOR_FUSED);
}

} // namespace
} // namespace mgpu_test
