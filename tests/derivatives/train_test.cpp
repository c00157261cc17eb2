// Training on derivatives. A step of SGD at a rate of 1 moves each weight by its gradient, and dual
// numbers give that gradient's product with a random change of each parameter.
#include "tests/derivatives/subject.h"
#include "tests/support/files.h"

namespace mgpu_test {
namespace {

Table side_by_side(const Table &a, const Table &b) {
    return tabulate(a.rows, a.cols + b.cols,
                    [&](int64_t r, int64_t c) { return c < a.cols ? a(r, c) : b(r, c - a.cols); });
}

Recipe sobolev(float weight) {
    Recipe recipe = showing_gradients(regression());
    recipe.training.derivative_weight = weight;
    return recipe;
}

class DerivativeTraining : public BackendTest {
protected:
    // `along` gives the loss's derivative from those of the network's.
    void check_step(const Subject &s,
                    const std::function<double(const dual::Derivatives &)> &along) {
        const Parameters end = s.model.read();
        for (size_t i = 0; i < end.size(); i++) {
            Parameters change = s.parameters;
            for (size_t j = 0; j < change.size(); j++)
                change[j] = random.uniform(change[j].rows, change[j].cols, i == j);
            const Table gradient = s.parameters[i] - end[i];
            const double expected = s.n.parameters.list[i].info.fixed ? 0 : along(s.exact(change));
            EXPECT_NEAR(
                sum(gradient * change[i]), expected,
                1e-5 * (1 + std::sqrt(sum(gradient * gradient)) + largest_magnitude(gradient) * 2))
                << s.n.parameters.list[i].name;
        }
    }

    void check_backward(const Subject &s, const Choice &choice) {
        std::vector<Table> given = choice.arrays_from(s.exact());
        for (Table &t : given)
            t = random.uniform(t.rows, t.cols);
        const DerivativeArrays gradients(device, choice, given, random);
        const Trainer trainer(s.model, nullptr, sobolev(0).trainer_options());
        ok(mgpu_trainer_backward_derivatives(trainer, Input(device, s.x), &gradients));
        ok(mgpu_trainer_update(trainer));
        check_step(s, [&](const dual::Derivatives &d) {
            const std::vector<Table> arrays = choice.arrays_from(d);
            double total = 0;
            for (int i = 0; i < 4; i++)
                total += given[i].rows > 0 ? sum(arrays[i] * given[i]) : 0;
            return total;
        });
    }

    void check_to_highest_order(const Subject &s) {
        check_backward(s, {true, true, is_smooth(s.n), is_smooth(s.n), false, {2, 0}});
    }

    // A third of the Jacobian's entries are not known.
    Table targets_for(const Subject &s) {
        Table jacobian = random.uniform(s.x.rows, s.n.outputs * s.n.inputs);
        for (double &entry : jacobian.values)
            entry = random.below(3) == 0 ? NAN : entry;
        return side_by_side(random.uniform(s.x.rows, s.n.outputs), jacobian);
    }

    // Each entry's error, and its share of the loss at a derivative_weight of 3.
    struct Errors {
        Table error, share;
    };
    static Errors errors_of(const Subject &s, const Table &targets, const Table &row_weights) {
        const dual::Derivatives d = s.exact();
        Errors e = {side_by_side(d.outputs, d.jacobian) - targets, targets};
        for (int64_t r = 0; r < targets.rows; r++)
            for (int64_t c = 0; c < targets.cols; c++) {
                e.error(r, c) = std::isnan(e.error(r, c)) ? 0 : e.error(r, c);
                e.share(r, c) =
                    row_weights(r, 0) / sum(row_weights) /
                    static_cast<double>(c < d.outputs.cols ? d.outputs.cols : d.jacobian.cols) *
                    (c < d.outputs.cols ? 1 : 3);
            }
        return e;
    }

    void check_loss_step(const Subject &s, const Errors &e, double loss) {
        EXPECT_TRUE(nearly({{loss}}, {{sum(e.error * e.error * e.share)}}));
        check_step(s, [&](const dual::Derivatives &d) {
            return 2 * sum(side_by_side(d.outputs, d.jacobian) * e.error * e.share);
        });
    }

    Random random{test_seed() + 9};
};
MGPU_TEST_ON(backends, DerivativeTraining);

TEST_P(DerivativeTraining, ThroughEachActivation) {
    for (int f = MGPU_ACTIVATION_RELU; f <= MGPU_ACTIVATION_MISH; f++) {
        SCOPED_TRACE(testing::Message() << "activation " << f);
        Builder b(3);
        b.dense(b.dense(b.add("exp", {0}), 19, static_cast<mgpu_activation>(f)), 2);
        check_to_highest_order({b.make(device, model_options("")), random, 2});
    }
}

TEST_P(DerivativeTraining, ThroughEachFunction) {
    for (const mgpu_op *op : function_ops) {
        SCOPED_TRACE(op->name);
        Builder b(3);
        add_function(b, *op);
        check_to_highest_order({b.make(device, model_options("")), random, 1});
    }
}

TEST_P(DerivativeTraining, OfRandomNetworksOnACallersGradients) {
    for (int trial = 0; trial < (brief() || simulated() ? 12 : 40); trial++) {
        SCOPED_TRACE(testing::Message() << "trial " << trial);
        Builder b(1 + random.below(4));
        add_random_nodes(b, random, 9, 1 + random.below(3));
        const Subject s(b.make(device, model_options(""), trial % 4 ? 1 : 2), random,
                        1 + random.below(5));
        check_backward(s, Choice::any(random, s.n.inputs, is_smooth(s.n)));
    }
}

TEST_P(DerivativeTraining, OnTheOutputsAloneAsAtABoundary) {
    const Subject s(Model(device, 2, 1, model_options("9:tanh")), random, 4);
    const Output y(device, 4, 1);
    auto wanted = defaults(mgpu_derivatives_init);
    wanted.outputs = y;
    ok(mgpu_trainer_forward_derivatives(Trainer(s.model, nullptr, sobolev(0).trainer_options()),
                                        Input(device, s.x), &wanted));
    EXPECT_TRUE(nearly(y.read(), s.exact().outputs));
    check_backward(s, {true, false, false, false, false, {}});
}

// Without its kernel, a layer's gradient is split more finely among a GPU's blocks.
TEST_P(DerivativeTraining, OfBiasesAlone) {
    Parameters ends[2];
    for (const char *scopes : {"", "mlp/mlp_l0/bias"}) {
        Random same(4);
        const Subject s(Model(device, 130, 1, model_options("130:tanh")), same, 300);
        Recipe recipe = sobolev(0);
        recipe.training.batch_size = 1024;
        recipe.training.trainable_scopes = scopes;
        const Trainer trainer(s.model, nullptr, recipe.trainer_options());
        const Input given(device, same.uniform(300, 1, 0.01));
        auto gradients = defaults(mgpu_derivatives_init);
        gradients.outputs = given;
        ok(mgpu_trainer_backward_derivatives(trainer, Input(device, s.x), &gradients));
        ok(mgpu_trainer_update(trainer));
        ends[*scopes != 0] = s.model.read();
        EXPECT_EQ(s.model.read()[0].values == s.parameters[0].values, *scopes != 0);
    }
    EXPECT_TRUE(nearly(ends[1][1], ends[0][1]));
}

TEST_P(DerivativeTraining, KeepsToTheMemoryOfAPlainTrainer) {
    int64_t used[2];
    for (const int weight : {0, 1}) {
        const Model model(device, 64, 64, model_options("8:tanh"));
        const int64_t before = mgpu_device_memory(device)->used;
        Recipe recipe = sobolev(static_cast<float>(weight));
        recipe.training.batch_size = 0;
        const Trainer trainer(model, nullptr, recipe.trainer_options());
        ok(mgpu_trainer_step(trainer, Input(device, Table(1, 64), {MGPU_F64}),
                             Input(device, Table(1, weight ? 64 * 65 : 64), {MGPU_F64}), nullptr));
        used[weight] = mgpu_device_memory(device)->used - before;
    }
    EXPECT_LT(used[1], used[0] + 4 * static_cast<mgpu_device *>(device)->backend->pass_bytes);
}

TEST_P(DerivativeTraining, OfRandomNetworksOnTargetsWithWeightedRows) {
    for (int trial = 0; trial < (brief() || simulated() ? 8 : 30); trial++) {
        SCOPED_TRACE(testing::Message() << "trial " << trial);
        Builder b(1 + random.below(4));
        add_random_nodes(b, random, 9, 1 + random.below(3));
        const Subject s(b.make(device, model_options("")), random, 3);
        const Table targets = targets_for(s), row_weights = {{0.5}, {0}, {2}};
        Table x = s.x;
        x(1, 0) = NAN;
        const Trainer trainer(s.model, nullptr, sobolev(3).trainer_options());
        const Input weights(device, row_weights);
        auto options = defaults(mgpu_step_options_init);
        options.row_weights = weights;
        ok(mgpu_trainer_step(trainer, Input(device, x), Input(device, targets), &options));
        mgpu_scores scores;
        ok(mgpu_trainer_wait(trainer, &scores));
        check_loss_step(s, errors_of(s, targets, row_weights), scores.loss);
    }
}

// The Jacobian's units are far beyond a float's range.
TEST_P(DerivativeTraining, OnADataSetIsInTheNetworksUnits) {
    const double in[] = {1e-30, 1e25, 4}, out[] = {1e30, 2e-40, 1, 5};
    for (const int64_t outputs : {2, 4}) {
        mgpu_model_options options = model_options("9:tanh");
        options.standardize_inputs = options.standardize_targets = true;
        const Subject s(Model(device, 3, outputs, options), random, 6);
        ok(mgpu_model_write_statistics(s.model, MGPU_SIDE_INPUTS, in, in, 3));
        ok(mgpu_model_write_statistics(s.model, MGPU_SIDE_TARGETS, out, out, outputs));
        const Table targets = targets_for(s);
        const Examples examples = {
            tabulate(6, 3, [&](int64_t r, int64_t c) { return (s.x(r, c) + 1) * in[c]; }),
            tabulate(6, targets.cols,
                     [&](int64_t r, int64_t c) {
                         const int64_t entry = c - outputs;
                         return entry < 0 ? (targets(r, c) + 1) * out[c]
                                          : targets(r, c) * out[entry / 3] / in[entry % 3];
                     }),
            {MGPU_F64},
            {MGPU_F64}};
        const Dataset data(device, examples);
        Trainer trainer(s.model, data, sobolev(3).trainer_options());
        const int64_t planned = mgpu_device_memory(device)->used;
        const double evaluated = s.model.evaluate(data, MGPU_LOSS_MSE).loss;
        EXPECT_EQ(mgpu_device_memory(device)->used, planned);
        const auto &calls = trainer.watch_every(1);
        trainer.run(1);
        EXPECT_TRUE(nearly({{evaluated}}, {{calls.back().scores.loss}}));
        check_loss_step(s, errors_of(s, targets, Table(6, 1, 1)), evaluated);
    }
}

// In forward and reverse mode, with a unit for each column and a weight for each output.
TEST_P(DerivativeTraining, OnColumnMajorJacobiansHasTheSameBits) {
    for (const int64_t outputs : {2, 4}) {
        const Table x = random.uniform(5, 3), y = random.uniform(5, outputs),
                    jacobian = random.uniform(5, 3 * outputs);
        const Input weights(device, random.integers(1, outputs, 9) * 0.25);
        const TempDir folder;
        const std::string path = folder / "trained.safetensors";
        Parameters ends[2];
        double losses[2];
        for (const bool by_input : {false, true}) {
            mgpu_model_options options = model_options("7:tanh");
            options.standardize_inputs = options.standardize_targets = true;
            options.targets_by_input = by_input;
            const Model model(device, 3, outputs, options);
            const double units[] = {0.5, 3, 7, 2};
            ok(mgpu_model_write_statistics(model, MGPU_SIDE_INPUTS, units, units + 1, 3));
            ok(mgpu_model_write_statistics(model, MGPU_SIDE_TARGETS, units, units, outputs));
            const Table targets =
                side_by_side(y, chosen_of(jacobian, outputs, all_of(3), by_input));
            const Trainer trainer(model, nullptr, sobolev(3).trainer_options());
            ok(mgpu_trainer_add_replay(trainer, 2));
            auto step = defaults(mgpu_step_options_init);
            step.column_weights = weights;
            ok(mgpu_trainer_step(trainer, Input(device, x), Input(device, targets), &step));
            ends[by_input] = model.read();
            if (by_input)
                EXPECT_TRUE(refused(mgpu_trainer_load(trainer, path.c_str()), "replay"));
            else
                ok(mgpu_trainer_save(trainer, path.c_str()));

            auto loading = defaults(mgpu_model_options_init);
            loading.targets_by_input = by_input;
            mgpu_model *loaded;
            ok(mgpu_model_load(device, path.c_str(), &loading, &loaded));
            const Dataset data(device, {x, targets, {}, {}});
            losses[by_input] = Model(loaded).evaluate(data, MGPU_LOSS_MSE).loss;
        }
        EXPECT_TRUE(same_bits(ends[0], ends[1]));
        EXPECT_TRUE(nearly({{losses[0]}}, {{losses[1]}}));
    }
}

TEST_P(DerivativeTraining, OfAnEnsembleIsThatOfEachMember) {
    mgpu_model_options options = model_options("7:tanh");
    const Model single(device, 3, 2, options);
    options.members = 2;
    const Subject s(Model(device, 3, 2, options), random, 5);
    const Table targets = targets_for(s);
    const auto step = [&](const Model &model) {
        const Trainer trainer(model, nullptr, sobolev(3).trainer_options());
        ok(mgpu_trainer_step(trainer, Input(device, s.x), Input(device, targets), nullptr));
        return model.read();
    };
    const Parameters together = step(s.model);
    for (const int first : {0, 4}) {
        single.write({&s.parameters[first], &s.parameters[first] + 4});
        EXPECT_TRUE(all_close({&together[first], &together[first] + 4}, step(single)));
    }
}

// A wide layer makes the passes short, so a batch takes several.
TEST_P(DerivativeTraining, OfATallBatchIsTheSumOfItsParts) {
    if (device.is_gpu())
        GTEST_SKIP() << "a GPU's passes are too tall to simulate";
    Parameters ends[2];
    for (const int64_t batch_size : {700, 50}) {
        Random same(4);
        const Subject s(Model(device, 3, 2, model_options("1000:tanh")), same, 700);
        Recipe recipe = sobolev(3);
        recipe.training.batch_size = batch_size;
        const Trainer trainer(s.model, nullptr, recipe.trainer_options());
        ok(mgpu_trainer_step(trainer, Input(device, s.x), Input(device, same.uniform(700, 8)),
                             nullptr));
        const Input given(device, same.uniform(700, 2, 1e-3));
        auto gradients = defaults(mgpu_derivatives_init);
        gradients.laplacian = given;
        ok(mgpu_trainer_backward_derivatives(trainer, Input(device, s.x), &gradients));
        ok(mgpu_trainer_update(trainer));
        ends[batch_size == 50] = s.model.read();
    }
    EXPECT_TRUE(all_close(ends[0], ends[1], 1e-5));
}

TEST_P(DerivativeTraining, ResumesBitForBitAndOnlyWithTheSameWeight) {
    Recipe recipe = regression(21);
    recipe.model = model_options("7:tanh");
    recipe.model.standardize_inputs = recipe.model.standardize_targets = true;
    recipe.examples.targets = side_by_side(recipe.examples.targets, random.uniform(21, 18));
    recipe.training.derivative_weight = 0.5;
    recipe.training.shuffle = true;
    const TempDir folder;
    const std::string path = folder / "half.safetensors";
    const Job whole(device, recipe), resumed(device, recipe);
    whole.trainer.run(2);
    ok(mgpu_trainer_save(whole.trainer, path.c_str()));
    ok(mgpu_trainer_load(resumed.trainer, path.c_str()));
    EXPECT_TRUE(same_bits(resumed.weights_at(5), whole.weights_at(5)));
    recipe.training.derivative_weight = 2;
    EXPECT_TRUE(refused(mgpu_trainer_load(Job(device, recipe).trainer, path.c_str()),
                        "derivative_weight is 0.5 there"));
}

TEST_P(DerivativeTraining, RefusesWhatWouldLearnNothingOrBeWrong) {
    const Input x(device, Table(4, 6)), y(device, Table(4, 3));
    auto gradients = defaults(mgpu_derivatives_init);
    gradients.laplacian = y;
    Recipe recipe = regression();
    EXPECT_TRUE(
        fails(mgpu_trainer_backward_derivatives(UserSteps(device, recipe).trainer, x, &gradients),
              MGPU_ERROR_UNSUPPORTED, "through the relu of mlp/mlp_l0"));
    recipe.model = model_options("7:tanh", 0.5f);
    EXPECT_TRUE(
        fails(mgpu_trainer_backward_derivatives(UserSteps(device, recipe).trainer, x, &gradients),
              MGPU_ERROR_UNSUPPORTED, "dropout"));
    EXPECT_TRUE(refused(plan(device, sobolev(1)), "a row of targets has 21 values"));
    EXPECT_TRUE(refused(plan(device, sobolev(-1)), "derivative_weight is -1"));
    EXPECT_TRUE(refused(mgpu_trainer_step(UserSteps(device, sobolev(1)).trainer, x, y, nullptr),
                        "21 values"));
    recipe = sobolev(1);
    recipe.training.loss = MGPU_LOSS_CROSS_ENTROPY;
    EXPECT_TRUE(refused(plan(device, recipe), "is for a regression"));
}

} // namespace
} // namespace mgpu_test
