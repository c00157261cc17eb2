// Every executor, in every precision that it offers, against float64 and against the layered one.
extern "C" {
#include "host/device/device.h"
}
#include "tests/support/job.h"

namespace mgpu_test {
namespace {

struct Expected {
    Table outputs; // with the dropout of step 0 if it was asked for
    double loss = 0, accuracy = 0;
    int64_t rows = 0; // that count
    Parameters gradients;
};

// Whether the loss applies the model's last sigmoid itself.
bool takes_logits(const Recipe &recipe) {
    return recipe.training.loss == MGPU_LOSS_SIGMOID_CROSS_ENTROPY &&
           recipe.model.output_activation == MGPU_ACTIVATION_SIGMOID;
}

// Back-propagation in float64. For bf16 it rounds what the executors store as bf16.
Expected back_propagate(const Recipe &recipe, const Parameters &parameters, bool dropout,
                        float64::LossTerms terms = {}) {
    const bool bf16 = recipe.model.precision == MGPU_PRECISION_BF16;
    const auto stored = [&](const Table &t) { return bf16 ? to_bf16(t) : t; };
    const size_t depth = parameters.size() / 2;
    std::vector<mgpu_activation_options> after(depth, defaults(mgpu_activation_options_init));
    const double scale = recipe.examples.input_layout.type == MGPU_U8 ? 1.0f / 255 : 1;
    std::vector<Table> x = {stored(recipe.examples.inputs * scale)}, saved;
    Table z;
    for (size_t i = 0; i < depth; i++) {
        const bool hidden = i + 1 < depth;
        after[i].activation = hidden ? recipe.model.activation : recipe.model.output_activation;
        after[i].dropout_keep_prob = hidden && dropout ? recipe.model.dropout_keep_prob : 1;
        after[i].layer = static_cast<int>(i);
        after[i].leaky_slope = recipe.model.leaky_slope;
        z = product(x[i], stored(parameters[2 * i])) + parameters[2 * i + 1];
        const Table y = float64::activate(z, after[i]);
        const Table &needed = float64::needs_input(after[i].activation) ? z : y;
        x.push_back(hidden ? stored(y) : y);
        saved.push_back(hidden ? stored(needed) : needed);
    }
    terms.huber_delta = recipe.training.huber_delta;
    if (takes_logits(recipe))
        after.back().activation = MGPU_ACTIVATION_NONE;
    const auto loss = float64::loss(recipe.training.loss, takes_logits(recipe) ? z : x.back(),
                                    recipe.examples.targets, terms);
    const auto rows = static_cast<double>(x[0].rows);
    Expected e = {x.back(), sum(loss.row_losses) / rows, static_cast<double>(loss.correct) / rows,
                  loss.rows, Parameters(2 * depth)};
    Table dz = loss.gradient * (1 / rows);
    for (size_t i = depth; i-- > 0;) {
        dz = stored(float64::activation_gradient(saved[i], dz, after[i]));
        e.gradients[2 * i] = product(transposed(x[i]), dz);
        e.gradients[2 * i + 1] = column_sums(dz);
        dz = product(dz, transposed(stored(parameters[2 * i])));
    }
    return e;
}

// Errors are measured against a tensor's largest element. A sum in another order can round to the
// next bf16, which is 2^-8 away. The constant is what subtracting weights in fp32 costs.
testing::AssertionResult agrees(const Table &actual, const Table &expected,
                                mgpu_precision precision) {
    const double share = precision == MGPU_PRECISION_BF16 ? 1.0 / 64 : 2e-5;
    return close(actual, expected, share * largest_magnitude(expected) + 2e-7, 0);
}

struct Shape {
    int64_t rows, inputs;
    std::string layers;
    int64_t outputs;
};

class Executors : public BackendTest {
protected:
    void on_each_path(const std::function<void(Path)> &check) {
        for (const Path &path : paths_of(device)) {
            SCOPED_TRACE(testing::Message()
                         << mgpu_executor_name(path.executor) << ", precision " << path.precision);
            check(path);
        }
    }

    // In fp32 the fused kernel keeps every layer's values in shared memory.
    bool lacks_room(Path path) const {
        return device.is_gpu() && path.executor == MGPU_EXECUTOR_FUSED &&
               path.precision == MGPU_PRECISION_FP32 && !has_large_shared_memory(device);
    }

    static Recipe with_path(Recipe recipe, Path path) {
        recipe.model.executor = path.executor;
        recipe.model.precision = path.precision;
        return recipe;
    }

    // One step of SGD at a rate of 1, over all the rows, with random options.
    static Recipe random_recipe(Random &random, const Shape &shape, Path path) {
        const auto loss = float64::losses[random.below(6)];
        Recipe recipe(shape.rows, shape.inputs, shape.outputs, loss);
        const bool bytes = random.below(3) == 0;
        if (bytes)
            recipe.examples.inputs = random.integers(shape.rows, shape.inputs, 256);
        recipe.examples.input_layout =
            random_strides(random, shape.rows, shape.inputs, bytes ? MGPU_U8 : MGPU_F32);
        recipe.examples.target_layout =
            random_strides(random, shape.rows, recipe.examples.targets.cols,
                           !float64::takes_labels(loss) ? MGPU_F32
                           : random.coin()              ? MGPU_I32
                                                        : MGPU_U8);
        recipe.model = model_options(shape.layers.c_str(), random.coin() ? 0.8f : 1);
        recipe.model.activation = float64::activations[random.below(4) ? random.below(7) : 1];
        recipe.model.output_activation = float64::activations[random.coin() ? random.below(7) : 0];
        recipe.model.leaky_slope = 0.2f;
        recipe.training.huber_delta = 0.25;
        recipe.model.inference_batch_size = random.pick({shape.rows, 1 + shape.rows / 2});
        recipe.optimizer = optimizer_options(MGPU_OPTIMIZER_SGD, 1);
        recipe.training.batch_size = shape.rows;
        recipe.training.shuffle = false;
        return with_path(recipe, path);
    }

    void check_against_float64(Random &random, const Shape &shape, Path path) {
        SCOPED_TRACE(testing::Message() << shape.rows << " rows of " << shape.inputs << " - "
                                        << shape.layers << " - " << shape.outputs);
        const Recipe recipe = random_recipe(random, shape, path);
        Job job(device, recipe);
        ASSERT_EQ(mgpu_trainer_executor(job.trainer), path.executor);
        const Parameters start = job.model.randomize_biases(random);

        const Output outputs(device, shape.rows, shape.outputs,
                             random_layout(random, shape.outputs));
        const Input inputs(device, recipe.examples.inputs, recipe.examples.input_layout);
        ok(mgpu_model_predict(job.model, inputs, outputs));
        EXPECT_TRUE(
            agrees(outputs.read(), back_propagate(recipe, start, false).outputs, path.precision));

        const auto &calls = job.trainer.watch_every(1);
        const Parameters end = job.weights_at(1);
        const Expected expected = back_propagate(recipe, start, true);
        const mgpu_scores scores = calls.back().scores;
        EXPECT_EQ(scores.rows, shape.rows);
        EXPECT_TRUE(close({{scores.loss}}, {{expected.loss}}, 2e-5,
                          path.precision == MGPU_PRECISION_BF16 ? 1e-3 : 2e-5));
        if (float64::takes_labels(recipe.training.loss)) {
            EXPECT_NEAR(scores.accuracy, expected.accuracy, 0.005);
        }
        for (size_t i = 0; i < start.size(); i++)
            EXPECT_TRUE(agrees(start[i] - end[i], expected.gradients[i], path.precision))
                << "parameter " << i;
    }

    // Shuffled, with dropout, over epochs that end in a short batch.
    static Recipe long_recipe(Path path) {
        Recipe recipe(150, 21, 5);
        recipe.model = model_options("18,7", 0.9f);
        recipe.training.batch_size = 40;
        return with_path(recipe, path);
    }
};
MGPU_TEST_ON(backends, Executors);

TEST_P(Executors, MatchFloat64OnRandomShapes) {
    on_each_path([&](Path path) {
        Random random(test_seed());
        for (int trial = 0; trial < 24 && !HasFailure(); trial++) {
            const int64_t widest =
                std::min<int64_t>(random.pick({16, 32, 64, 128}), lacks_room(path) ? 32 : 128);
            const auto width = [&] { return random.below(4) ? 1 + random.below(widest) : widest; };
            // As many as every architecture's shared memory holds for each executor.
            const bool resident = path.executor == MGPU_EXECUTOR_RESIDENT;
            const int64_t hidden = random.below(widest > 64 ? 2 : 4);
            Shape shape = {1 + random.below(resident ? (widest > 32 ? 12 : 70) : 200), width(), "",
                           width()};
            for (int64_t i = 0; i < hidden; i++)
                shape.layers += (i ? "," : "") +
                                std::to_string(resident ? std::min<int64_t>(width(), 60) : width());
            check_against_float64(random, shape, path);
        }
    });
}

// Several tiles a block, with the sums on chip; then with the sums off it; then the weights too.
TEST_P(Executors, FusedMatchesFloat64WhateverFitsOnChip) {
    const int64_t rows = simulated() || !device.is_gpu() ? 700 : 300 * device.info.processors;
    for (const Path &path : paths_of(device)) {
        if (path.executor != MGPU_EXECUTOR_FUSED || lacks_room(path))
            continue;
        // With GELU or dropout a layer keeps two values, and an A100 has no room for eleven pairs.
        const bool is_tight =
            path.precision == MGPU_PRECISION_FP32 && device.info.compute_capability == 80;
        const std::string deep =
            is_tight ? "64,64,64,64,64,64,64" : "64,64,64,64,64,64,64,64,64,64,64";
        Random random(test_seed());
        for (const Shape &shape : std::vector<Shape>{{2 * rows, 20, "32,9", 3},
                                                     {rows, 32, "64,64,64,64", 8},
                                                     {rows, 40, "64,50,64,64,64,33", 10},
                                                     {rows, 64, deep, 2},
                                                     {rows, 100, "128,97", 128}})
            check_against_float64(random, shape, path);
    }
}

// The first has more rows than a block has warps; the second a slice wider than one pass loads.
TEST_P(Executors, ResidentMatchesFloat64OnTallBatchesAndWideInputs) {
    for (const Path &path : paths_of(device)) {
        if (path.executor != MGPU_EXECUTOR_RESIDENT)
            continue;
        Random random(test_seed());
        for (const Shape &shape :
             std::vector<Shape>{{301, 7, "9", 3}, {9, 1100, "16", 10}, {5, 30, "200", 4}})
            check_against_float64(random, shape, path);
    }
}

TEST_P(Executors, FollowTheLayeredOneAndRepeatTheirBits) {
    on_each_path([&](Path path) {
        const Recipe recipe = long_recipe(path);
        const Parameters at_once = Job(device, recipe).weights_at(10);
        const Job in_parts(device, recipe);
        for (int64_t step : {1, 2, 5})
            in_parts.trainer.run(step);
        EXPECT_TRUE(same_bits(in_parts.weights_at(10), at_once));

        const Parameters layered =
            Job(device, with_path(recipe, {MGPU_EXECUTOR_LAYERED, path.precision})).weights_at(10);
        for (size_t i = 0; i < layered.size(); i++)
            EXPECT_TRUE(agrees(at_once[i], layered[i], path.precision)) << "parameter " << i;
    });
}

// With GELU, what a layer keeps for the backward pass depends on how far down that goes.
TEST_P(Executors, TrainOnlyTheChosenParameters) {
    on_each_path([&](Path path) {
        for (auto activation : {MGPU_ACTIVATION_RELU, MGPU_ACTIVATION_GELU}) {
            Recipe recipe = long_recipe(path);
            recipe.model.activation = activation;
            recipe.optimizer = optimizer_options(MGPU_OPTIMIZER_SGD, 1);
            const Parameters start = Job(device, recipe).model.read(),
                             all = Job(device, recipe).weights_at(1);
            // There the fused kernel finds a layer's input again from a rounded pre-activation.
            const bool exact =
                activation == MGPU_ACTIVATION_RELU || path.precision != MGPU_PRECISION_BF16;
            const auto expect_trained = [&](const char *scopes,
                                            const std::vector<size_t> &trained) {
                recipe.training.trainable_scopes = scopes;
                const Parameters actual = Job(device, recipe).weights_at(1);
                for (size_t i = 0; i < start.size(); i++) {
                    const bool moves = std::count(trained.begin(), trained.end(), i) > 0;
                    EXPECT_TRUE(moves && !exact ? agrees(actual[i] - start[i], all[i] - start[i],
                                                         path.precision)
                                                : same_bits(actual[i], moves ? all[i] : start[i]))
                        << scopes << ", parameter " << i;
                }
            };
            expect_trained("mlp/mlp_l2", {4, 5});
            expect_trained("mlp/mlp_l1/kernel", {2});
            expect_trained("mlp/mlp_l0/bias, mlp/mlp_l2/kernel", {1, 4});
        }
    });
}

// Sigmoid is not 0 at 0, so the columns that pad a layer could learn.
TEST_P(Executors, FollowTheLayeredOneThroughEachActivation) {
    on_each_path([&](Path path) {
        if (path.executor == MGPU_EXECUTOR_LAYERED)
            return;
        for (mgpu_activation activation : float64::activations) {
            Recipe recipe(50, 21, 5, MGPU_LOSS_HUBER);
            recipe.model = model_options("18,7", 0.9f);
            recipe.model.activation = recipe.model.output_activation = activation;
            recipe.optimizer = optimizer_options(MGPU_OPTIMIZER_SGD, 1);
            const Parameters ours = Job(device, with_path(recipe, path)).weights_at(4);
            const Parameters layered =
                Job(device, with_path(recipe, {MGPU_EXECUTOR_LAYERED, path.precision}))
                    .weights_at(4);
            for (size_t i = 0; i < layered.size(); i++)
                EXPECT_TRUE(agrees(ours[i], layered[i], path.precision))
                    << "activation " << activation << ", parameter " << i;
        }
    });
}

// An infinite input can leave the loss finite, where ReLU turns minus infinity into 0.
TEST_P(Executors, KeepANonFiniteStepFromTheWeights) {
    on_each_path([&](Path path) {
        for (double poison : {double{NAN}, double{INFINITY}, 1e30}) {
            Recipe recipe = long_recipe(path);
            recipe.training.shuffle = false;
            const Parameters before = Job(device, recipe).weights_at(2);
            recipe.examples.inputs(99, 20) = poison;
            const Job job(device, recipe);
            EXPECT_TRUE(fails(mgpu_trainer_run(job.trainer, 9), MGPU_ERROR_NON_FINITE, "step 3"));
            EXPECT_TRUE(same_bits(job.model.read(), before));
        }
    });
}

TEST_P(Executors, AreChosenByRule) {
    const auto chosen = [&](const char *layers, int64_t batch, mgpu_precision precision) {
        Recipe recipe(batch, 32, 8);
        recipe.model.layers = layers;
        recipe.training.batch_size = batch;
        return mgpu_trainer_executor(
            Job(device, with_path(recipe, {MGPU_EXECUTOR_AUTO, precision})).trainer);
    };
    EXPECT_EQ(chosen("2000,2000", 64, MGPU_PRECISION_FP32), MGPU_EXECUTOR_LAYERED);
    if (device.is_gpu()) {
        EXPECT_EQ(chosen("32", 64, MGPU_PRECISION_FP32), device.info.compute_capability >= 90
                                                             ? MGPU_EXECUTOR_RESIDENT
                                                             : MGPU_EXECUTOR_FUSED);
        EXPECT_EQ(chosen("32", 2000, MGPU_PRECISION_FP32), MGPU_EXECUTOR_FUSED);
    }
    if (device.has_bf16()) {
        EXPECT_EQ(chosen("64,64,64,64", 2000, MGPU_PRECISION_BF16), MGPU_EXECUTOR_FUSED);
        EXPECT_EQ(chosen("129", 2000, MGPU_PRECISION_BF16), MGPU_EXECUTOR_LAYERED);
    }
}

TEST_P(Executors, SayWhyTheyCannotServe) {
    const auto create = [&](const char *layers, Path path) {
        auto options = model_options(layers);
        options.executor = path.executor;
        options.precision = path.precision;
        mgpu_model *model = nullptr;
        const mgpu_status status = mgpu_model_create(device, 8, 2, &options, &model);
        mgpu_model_destroy(model);
        return status;
    };
    const mgpu_status unsupported = MGPU_ERROR_UNSUPPORTED;
    const mgpu_status wide_bf16 = create("257", {MGPU_EXECUTOR_FUSED, MGPU_PRECISION_BF16});
    if (device.is_gpu()) {
        EXPECT_TRUE(
            fails(wide_bf16, unsupported, device.has_bf16() ? "at most 256" : "has no bf16"));
        EXPECT_TRUE(fails(create("257", {MGPU_EXECUTOR_FUSED, MGPU_PRECISION_FP32}), unsupported,
                          "at most 256"));
    } else {
        EXPECT_TRUE(fails(create("2000", {MGPU_EXECUTOR_FUSED, MGPU_PRECISION_FP32}), unsupported,
                          "do not fit"));
    }
    Recipe large;
    large.model.layers = "1000,1000";
    const char *why =
        !device.is_gpu() || device.info.compute_capability >= 90 ? "do not fit" : "sm_90";
    EXPECT_TRUE(fails(plan(device, with_path(large, {MGPU_EXECUTOR_RESIDENT, MGPU_PRECISION_FP32})),
                      unsupported, why));
}

// A network as the chain operations take it.
struct FlatNetwork {
    FlatNetwork(const Recipe &recipe, const Parameters &parameters) {
        chain.depth = static_cast<int>(parameters.size() / 2);
        chain.hidden.activation = recipe.model.activation;
        chain.hidden.alpha = chain.output_alpha = recipe.model.leaky_slope;
        chain.output = recipe.model.output_activation;
        chain.score = static_cast<mgpu_row_score>(recipe.training.loss);
        chain.precision = recipe.model.precision;
        int32_t at = 0;
        for (size_t i = 0; i < parameters.size(); i += 2) {
            const auto in = static_cast<int32_t>(parameters[i].rows),
                       out = static_cast<int32_t>(parameters[i].cols), ld = (out + 7) / 8 * 8;
            chain.layers[i / 2] = {in, out, ld, at, at + in * ld, true, true};
            at += (in + 1) * ld;
        }
    }

    static Table flatten(const Parameters &parameters) {
        Table flat(1, 0);
        for (const Table &p : parameters)
            for (int64_t r = 0; r < p.rows; r++)
                for (int64_t c = 0; c < (p.cols + 7) / 8 * 8; c++, flat.cols++)
                    flat.values.push_back(c < p.cols ? p(r, c) : 0);
        return flat;
    }

    mgpu_chain chain = {};
};

class FusedBatches : public Executors {
protected:
    // Zeroes the inputs of the rows that weigh nothing, and spoils the targets that do.
    static float64::LossTerms draw_weights(Random &random, Recipe &recipe) {
        Examples &e = recipe.examples;
        float64::LossTerms terms = {1, random.integers(1, e.inputs.rows, 4) * 0.5,
                                    random.integers(1, recipe.outputs, 4) * 0.5};
        const bool labels = float64::takes_labels(recipe.training.loss);
        e.inputs = tabulate(e.inputs.rows, e.inputs.cols, [&](int64_t r, int64_t c) {
            return terms.row_weights(0, r) == 0 ? 0 : e.inputs(r, c);
        });
        e.targets = tabulate(e.targets.rows, e.targets.cols, [&](int64_t r, int64_t c) {
            const bool hidden =
                terms.row_weights(0, r) == 0 || (!labels && terms.column_weights(0, c) == 0);
            return !hidden ? e.targets(r, c) : labels ? INT32_MAX : double{NAN};
        });
        return terms;
    }

    // The first call overwrites the gradients with the mean's, and the second adds the sum's.
    void check(Random &random, Recipe recipe) {
        const int64_t rows = recipe.examples.inputs.rows;
        const Parameters parameters =
            Model(device, recipe.examples.inputs.cols, recipe.outputs, recipe.model)
                .randomize_biases(random);
        const float64::LossTerms terms = draw_weights(random, recipe);
        const Table flat = FlatNetwork::flatten(parameters);
        const Input weights(device, flat), rounded(device, to_bf16(flat), {MGPU_BF16}),
            row_weights(device, terms.row_weights), column_weights(device, terms.column_weights),
            inputs(device, recipe.examples.inputs),
            targets(device, recipe.examples.targets, recipe.examples.target_layout);
        const Output gradients(device, flat);
        mgpu_step_state stale = {};
        stale.batch = {9, 9, 9};
        const Buffer<mgpu_step_state> state(device, {stale}, Role::output);

        mgpu_chain_gradients_args args = {};
        args.chain = FlatNetwork(recipe, parameters).chain;
        if (takes_logits(recipe))
            args.chain.output = MGPU_ACTIVATION_NONE;
        args.chain.weights = weights.floats();
        args.chain.weights_bf16 = rounded.matrix.data;
        args.train_batch.inputs = mgpu_rows_of(inputs);
        args.train_batch.targets = mgpu_rows_of(targets);
        args.train_batch.rows = rows;
        args.train_batch.score = args.chain.score;
        args.train_batch.terms = {recipe.training.huber_delta, row_weights.floats(),
                                  column_weights.floats()};
        args.train_batch.state = state.data();
        args.train_batch.gradient_limit = 1e9;
        args.gradients = gradients.floats();
        mgpu_device *handle = device;
        const Memory scratch(
            device, handle->backend->fit_chain(handle, &args.chain, MGPU_CHAIN_GRADIENTS, rows)
                        .scratch_bytes);
        args.scratch = scratch.data();

        const Expected expected = back_propagate(recipe, parameters, false, terms);
        const auto count = static_cast<double>(rows);
        for (int calls : {1, 2}) {
            args.train_batch.summed = args.train_batch.accumulate = calls == 2;
            ok(handle->backend->chain_gradients(handle, &args));
            const mgpu_step_state after = state.read()[0];
            EXPECT_EQ(after.non_finite, 0);
            EXPECT_EQ(after.batch.rows, calls * expected.rows);
            EXPECT_NEAR(static_cast<double>(after.batch.correct) / calls / count, expected.accuracy,
                        0.005);
            EXPECT_TRUE(close({{after.batch.loss / calls / count}}, {{expected.loss}}, 2e-5,
                              device.is_gpu() ? 1e-3 : 2e-5));
            const Table mean = FlatNetwork::flatten(expected.gradients);
            EXPECT_TRUE(agrees(gradients.read(), mean * (calls == 2 ? 2 * count : 1),
                               recipe.model.precision));
            gradients.write(mean * count); // as large as what is to be added
        }
    }
};
MGPU_TEST_ON(backends, FusedBatches);

TEST_P(FusedBatches, AreWeighedSummedAndAccumulated) {
    on_each_path([&](Path path) {
        // In fp32 a GPU has a tile program in the place of the chain operation.
        if (path.executor != MGPU_EXECUTOR_FUSED ||
            (device.is_gpu() && path.precision == MGPU_PRECISION_FP32))
            return;
        Random random(test_seed());
        for (mgpu_loss_kind loss : float64::losses) {
            SCOPED_TRACE(testing::Message() << "loss " << loss);
            Recipe recipe(300, 11, loss % 2 ? 10 : 37, loss);
            recipe.model.layers = "20";
            recipe.model.activation = float64::activations[1 + random.below(6)];
            recipe.model.output_activation = float64::activations[random.below(7)];
            check(random, with_path(recipe, path));
        }
    });
}

// The CPU's chain operations cut their work in ways that small shapes do not reach.
class CpuExecutors : public Executors {
protected:
    // Its inputs are cut into slices, and its batches into splits of several tiles.
    static Recipe large_recipe(Path path) {
        Recipe recipe(700, 523, 5);
        recipe.model = model_options("18,7", 0.9f);
        recipe.training.batch_size = 300;
        return with_path(recipe, path);
    }
};
MGPU_TEST_ON(cpu_backends, CpuExecutors);

TEST_P(CpuExecutors, AreChosenByTheBatchAndTheFirstLayer) {
    const auto chosen = [&](int64_t inputs, const char *layers, int64_t batch) {
        Recipe recipe(batch, inputs, 8);
        recipe.model.layers = layers;
        recipe.training.batch_size = batch;
        return mgpu_trainer_executor(
            Job(device, with_path(recipe, {MGPU_EXECUTOR_AUTO, MGPU_PRECISION_FP32})).trainer);
    };
    EXPECT_EQ(chosen(32, "64,64", 127), MGPU_EXECUTOR_RESIDENT);
    EXPECT_EQ(chosen(32, "64,64", 128), MGPU_EXECUTOR_FUSED);
    EXPECT_EQ(chosen(32, "129", 128), MGPU_EXECUTOR_LAYERED);
    EXPECT_EQ(chosen(784, "64", 256), MGPU_EXECUTOR_RESIDENT);
    EXPECT_EQ(chosen(784, "64", 257), MGPU_EXECUTOR_LAYERED);
}

// Uneven slices; slices of several passes; more rows, then more columns, than a product's block.
TEST_P(CpuExecutors, MatchFloat64OnLargeShapes) {
    on_each_path([&](Path path) {
        Random random(test_seed());
        for (const Shape &shape : std::vector<Shape>{{64, 784, "64", 10},
                                                     {1, 259, "", 3},
                                                     {33, 1021, "20,9,70", 17},
                                                     {7, 2500, "130", 2},
                                                     {1100, 300, "12", 4},
                                                     {20, 30, "300,270", 260}})
            check_against_float64(random, shape, path);
    });
}

TEST_P(CpuExecutors, GiveTheSameBitsOnAnyTeamAndInAnyParts) {
    on_each_path([&](Path path) {
        Recipe narrow = long_recipe(path);
        narrow.model.layers = "100,3,50";
        for (const Recipe &recipe : {large_recipe(path), narrow}) {
            const auto train = [&](int threads, int64_t pause) {
                const Device team(GetParam(), threads);
                Job job(team, recipe);
                const auto &calls = job.trainer.watch_every(5);
                job.trainer.run(pause);
                Parameters results = job.weights_at(10);
                results.push_back({{calls.back().scores.loss, calls.back().scores.accuracy,
                                    job.model.evaluate(job.data, recipe.training.loss).loss}});
                return results;
            };
            const Parameters expected = train(1, 0);
            for (int threads : {2, 3, 8})
                EXPECT_TRUE(same_bits(train(threads, threads / 2), expected)) << threads;
        }
    });
}

// Only the slice that holds the huge input sees a gradient over the limit.
TEST_P(CpuExecutors, KeepOneSlicesFaultFromAllTheWeights) {
    on_each_path([&](Path path) {
        Recipe recipe = large_recipe(path);
        recipe.training.shuffle = false;
        const Parameters before = Job(device, recipe).weights_at(1);
        recipe.examples.inputs(599, 522) = 1e30;
        const Job job(device, recipe);
        EXPECT_TRUE(fails(mgpu_trainer_run(job.trainer, 9), MGPU_ERROR_NON_FINITE, "step 2"));
        EXPECT_TRUE(same_bits(job.model.read(), before));
    });
}

} // namespace
} // namespace mgpu_test
