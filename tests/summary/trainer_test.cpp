// What a trainer's summaries hold, and that they leave the training alone.
extern "C" {
#include "host/summary/curves.h"
}
#include "mgpu/checkpoint.h"
#include "tests/summary/log.h"
#include "tests/support/job.h"

namespace mgpu_test {
namespace {

using Steps = std::vector<int64_t>;

class Summaries : public LogTest {
protected:
    Summaries() { options.every_steps = 4; }
    void attach(const Job &job) const {
        ok(mgpu_trainer_add_summaries(job.trainer, events, &options));
    }

    Recipe recipe;
    mgpu_summary_options options = defaults(mgpu_summary_options_init);
};
MGPU_TEST_ON(backends, Summaries);

class CpuSummaries : public Summaries {};
MGPU_TEST_ON(cpu_backends, CpuSummaries);

testing::AssertionResult describes(const Mgpu__Tf__Value &value, const Table &x) {
    const auto &h = *value.histogram;
    const auto [least, most] = std::minmax_element(x.values.begin(), x.values.end());
    return close({{h.count, h.min, h.max, h.sum, h.sum_squares}},
                 {{1.0 * x.values.size(), *least, *most, sum(x), sum(x * x)}});
}

TEST_P(Summaries, ChangeNoBitOnAnyExecutor) {
    recipe.model.dropout_keep_prob = 0.8f;
    options.every_steps = 2;
    options.trace_steps = 5;
    options.image = {2, 3, 1};
    int served = 0;
    for (const auto executor :
         {MGPU_EXECUTOR_LAYERED, MGPU_EXECUTOR_FUSED, MGPU_EXECUTOR_RESIDENT}) {
        for (const auto precision : {MGPU_PRECISION_FP32, MGPU_PRECISION_BF16}) {
            recipe.model.executor = executor;
            recipe.model.precision = precision;
            mgpu_model *model = nullptr;
            const bool offered = mgpu_model_create(device, 6, 3, &recipe.model, &model) == MGPU_OK;
            mgpu_model_destroy(model);
            if (!offered || plan(device, recipe) != MGPU_OK)
                continue;
            const Job plain(device, recipe), watched(device, recipe);
            options.test_set = watched.data;
            attach(watched);
            EXPECT_TRUE(same_bits(watched.weights_at(7), plain.weights_at(7)))
                << mgpu_executor_name(executor);
            served++;
        }
    }
    EXPECT_GE(served, device.is_gpu() && device.info.compute_capability < 90 ? 1 : 3);
}

// With SGD at a rate of 1, a step's change is minus its gradient.
TEST_P(Summaries, DescribeTheWeightsAndTheNextStep) {
    recipe.optimizer = optimizer_options(MGPU_OPTIMIZER_SGD, 1);
    recipe.model.dropout_keep_prob = 0.7f;
    recipe.training.shuffle = false;
    const Job job(device, recipe);
    attach(job);
    const Parameters before = job.weights_at(4), after = job.weights_at(5);
    const Log log = events.read();
    const std::vector<std::string> names = job.model.names();
    for (size_t i = 0; i < names.size(); i++) {
        EXPECT_TRUE(describes(log.at(names[i], 4), before[i]));
        EXPECT_TRUE(describes(log.at(names[i] + "/gradient", 4), before[i] - after[i])) << names[i];
    }
    const Table x = slice_rows(recipe.examples.inputs, 32, 5);
    const Table z = product(x, before[0]) + before[1];
    const Table hidden =
        tabulate(5, 7, [&](int64_t r, int64_t c) { return std::max(z(r, c), 0.0); });
    EXPECT_TRUE(describes(log.at("mlp/mlp_l0/activation", 4), hidden));
    EXPECT_TRUE(
        describes(log.at("mlp/mlp_l1/activation", 4), network_outputs(before, recipe.model, x)));
    EXPECT_FLOAT_EQ(log.at("mlp/mlp_l0/fraction_of_zero_values", 4).scalar,
                    std::count(hidden.values.begin(), hidden.values.end(), 0.0) / 35.0f);
}

// A norm reads fp32, which takes more room than the gradient that shares its buffer.
TEST_P(Summaries, DescribeAPredictionInBf16ThroughANorm) {
    if (!device.has_bf16())
        GTEST_SKIP() << "this GPU has no bf16";
    recipe.model.layers = "64,norm,64";
    recipe.model.precision = MGPU_PRECISION_BF16;
    recipe.model.executor = MGPU_EXECUTOR_LAYERED;
    recipe.training.batch_size = 37;
    const Job job(device, recipe);
    attach(job);
    job.trainer.run(0);
    const Output y(device, 37, 3);
    ok(mgpu_model_predict(job.model, Input(device, recipe.examples.inputs), y));
    EXPECT_TRUE(describes(events.read().at("mlp/mlp_l3/activation", 0), y.read()));
}

TEST_P(Summaries, TakeTheFirstRowsOfAHugeBatch) {
    recipe = Recipe(1100, 2, 2);
    recipe.training.batch_size = 1100;
    const Job job(device, recipe);
    attach(job);
    job.trainer.run(0);
    EXPECT_EQ(events.read().at("mlp/mlp_l0/activation", 0).histogram->count, 1024 * 7);
}

TEST_P(Summaries, HaveTheScoresThatAHookSees) {
    Job job(device, recipe);
    const float own = 2.5;
    ok(mgpu_events_add_to_collection(events, "mine", "physics/energy/total", &own));
    options.collection = "mine";
    attach(job);
    const auto &calls = job.trainer.watch_every(4);
    job.trainer.run(10);
    const Log log = events.read();
    for (const HookCall &call : calls) {
        EXPECT_FLOAT_EQ(log.at("train/loss", call.progress.step).scalar, call.scores.loss);
        EXPECT_FLOAT_EQ(log.at("train/accuracy", call.progress.step).scalar, call.scores.accuracy);
    }
    EXPECT_EQ(log.steps("train/loss"), (Steps{4, 8, 10}));
    EXPECT_EQ(log.steps("mlp/mlp_l0/kernel"), (Steps{0, 4, 8, 10}));
    EXPECT_EQ(log.scalars("learning_rate").back().second, 0.01f);
    EXPECT_GT(log.scalars("global_step/sec").back().second, 0);
    EXPECT_EQ(log.scalars("physics/energy"), (Series{{4, 2.5}, {8, 2.5}, {10, 2.5}}));
}

TEST_P(Summaries, OfAResumedRunAreThoseOfAnUnbrokenOne) {
    const Events unbroken(device, folder / "unbroken");
    const Job whole(device, recipe);
    ok(mgpu_trainer_add_summaries(whole.trainer, unbroken, &options));
    whole.trainer.run(9);
    const std::string checkpoint = folder / "saved.safetensors";
    {
        Job first(device, recipe);
        attach(first);
        first.trainer.watch_every(6, [&](const mgpu_progress &) {
            mgpu_trainer_request_stop(first.trainer);
            return MGPU_OK;
        });
        first.trainer.run(9);
        ok(mgpu_trainer_save(first.trainer, checkpoint.c_str()));
    }
    const Job second(device, recipe);
    attach(second);
    ok(mgpu_trainer_load(second.trainer, checkpoint.c_str()));
    second.trainer.run(9);
    second.trainer.run(9);
    const Log log = events.read();
    EXPECT_EQ(log.scalars("train/loss"), unbroken.read().scalars("train/loss"));
    EXPECT_EQ(log.steps("mlp/mlp_l1/bias/gradient"), (Steps{0, 4, 8, 9}));
    EXPECT_EQ(log.of_kind(MGPU__TF__EVENT__WHAT_SESSION_LOG).at(1)->step, 7);
}

TEST_P(Summaries, ShowTheInputsAndEachUnitsWeightsAsImages) {
    recipe.examples.inputs = Random(2).integers(37, 6, 255);
    recipe.examples.inputs(0, 0) = 255;
    recipe.examples.input_layout.type = MGPU_U8;
    recipe.training.shuffle = false;
    options.image = {2, 3, 1};
    const Job job(device, recipe);
    attach(job);
    const Table kernel = job.weights_at(0)[0];
    const Log log = events.read();
    const auto tiled = [](const Table &images, int64_t down, int64_t across) {
        return tabulate(2 * down, 3 * across, [&](int64_t y, int64_t x) {
            return images(y / 2 * across + x / 3, y % 2 * 3 + x % 3);
        });
    };
    EXPECT_TRUE(close(log.pixels("inputs/image", 0), tiled(recipe.examples.inputs, 2, 4), 1, 0));
    const Table units = tiled(transposed(kernel), 2, 3);
    EXPECT_TRUE(close(log.pixels("mlp/mlp_l0/kernel/image", 0),
                      units * (127 / largest_magnitude(units)) + Table(1, 9, 128), 1, 0));
}

TEST_P(CpuSummaries, HaveEverFewerMontages) {
    options.image = {2, 3, 1};
    options.every_steps = 1;
    const Job job(device, recipe);
    attach(job);
    job.trainer.run(43);
    const Steps steps = events.read().steps("inputs/image");
    EXPECT_EQ(Steps(steps.begin() + 15, steps.end()),
              (Steps{15, 16, 18, 20, 22, 24, 26, 28, 30, 32, 36, 40, 43}));
}

TEST_P(Summaries, EvaluateASampleInSeveralPassesWithACurveForEachClass) {
    recipe.model.inference_batch_size = 8;
    auto sample = defaults(mgpu_dataset_options_init);
    sample.sample_size = 19;
    // Each class has one row of inputs, so the counts tell whether the labels stayed with theirs.
    Examples test = recipe.examples;
    test.inputs = tabulate(37, 6, [&](int64_t r, int64_t c) { return c == test.targets(r, 0); });
    const Dataset test_set(device, test, &sample);
    recipe.model.layers = "none";
    const Job job(device, recipe);
    job.model.write(
        {tabulate(6, 3, [](int64_t r, int64_t c) { return r == c ? 2 : 0; }), Table(1, 3)});
    options.test_set = test_set;
    options.pr_thresholds = 3;
    attach(job);
    job.trainer.run(7);
    const Log log = events.read();
    EXPECT_EQ(log.scalars("test/accuracy"), (Series{{5, 1}, {7, 1}}));
    EXPECT_FLOAT_EQ(log.at("test/loss", 7).scalar,
                    job.model.evaluate(test_set, recipe.training.loss).loss);
    double rows = 0;
    for (const char *k : {"0", "1", "2"}) {
        const Table curve = log.curve(std::string("test/class_") + k + "/pr_curves", 7);
        const double n = curve(0, 0);
        EXPECT_TRUE(same_bits(slice_rows(curve, 0, 2), {{n, n, 0}, {19 - n, 0, 0}}));
        rows += n;
    }
    EXPECT_EQ(rows, 19);
}

TEST_P(Summaries, GiveASigmoidItsAccuracyAndOneCurve) {
    const auto loss = MGPU_LOSS_SIGMOID_CROSS_ENTROPY;
    auto identity = model_options("none");
    identity.inference_batch_size = 8;
    const Model model(device, 3, 3, identity);
    model.write({tabulate(3, 3, [](int64_t r, int64_t c) { return r == c; }), Table(1, 3)});
    // Every row has a true yes, a false yes, and a no that is true in the first 5 rows alone.
    Examples test;
    test.inputs = tabulate(19, 3, [](int64_t, int64_t c) { return c < 2 ? 2 : -2; });
    test.targets = tabulate(19, 3, [](int64_t r, int64_t c) { return c ? c > 1 && r >= 5 : 0.75; });
    for (mgpu_dtype type : {MGPU_F32, MGPU_F64}) {
        test.target_layout = {type};
        const Dataset test_set(device, test);
        mgpu_scores scores;
        ok(mgpu_events_evaluate(events, type, model, test_set, loss, 3, &scores));
        EXPECT_EQ(scores.accuracy, (19.0 + 5) / 57);
        const Log log = events.read();
        EXPECT_FLOAT_EQ(log.at("test/accuracy", type).scalar, scores.accuracy);
        EXPECT_TRUE(same_bits(slice_rows(log.curve("test/pr_curves", type), 0, 2),
                              {{19 + 14, 19, 0}, {19 + 5, 19, 0}}));
    }
}

TEST_P(CpuSummaries, GiveEachOutputOfAValidationItsName) {
    recipe = Recipe(37, 6, 2, MGPU_LOSS_MSE);
    const Job job(device, recipe);
    const Dataset rows(device, recipe.examples);
    options.output_names = "lift";
    EXPECT_TRUE(refused(mgpu_trainer_add_summaries(job.trainer, events, &options), "has 1 names"));
    options.output_names = "lift, drag";
    attach(job);
    ok(mgpu_trainer_add_validation(job.trainer, rows, nullptr));
    job.trainer.run(5);
    EXPECT_FLOAT_EQ(events.read().at("validation_rmse/drag", 5).scalar,
                    mgpu_model_output_scores(job.model, 1)->rmse);
}

TEST_P(Summaries, TraceTheTrainedPartsByTheGraphsNames) {
    recipe.model.layers = "7,5";
    recipe.training.trainable_scopes = "mlp_l1";
    options.every_steps = 0;
    options.trace_steps = 3;
    const Job job(device, recipe);
    attach(job);
    job.trainer.run(2);
    job.trainer.run(7);
    const Log log = events.read();
    EXPECT_TRUE(log.tags().empty());

    const ProtobufCBinaryData bytes = log.of_kind(MGPU__TF__EVENT__WHAT_GRAPH).at(0)->graph;
    Mgpu__Tf__Graph *graph = mgpu__tf__graph__unpack(nullptr, bytes.len, bytes.data);
    std::set<std::string> nodes, inputs, operations;
    for (size_t i = 0; i < graph->n_node; i++) {
        const Mgpu__Tf__Node &node = *graph->node[i];
        nodes.insert(node.name);
        inputs.insert(node.input, node.input + node.n_input);
        if (node.n_input > 0)
            operations.insert(node.name);
    }
    mgpu__tf__graph__free_unpacked(graph, nullptr);
    EXPECT_TRUE(std::includes(nodes.begin(), nodes.end(), inputs.begin(), inputs.end()));
    EXPECT_EQ(operations,
              (std::set<std::string>{"mlp/mlp_l0/dense", "mlp/mlp_l1/dense", "mlp/mlp_l2/dense",
                                     "loss", "gradients/mlp/mlp_l2/by_input",
                                     "gradients/mlp/mlp_l1/by_weights", "update"}));
    std::vector<std::string> tags;
    for (const auto *event : log.of_kind(MGPU__TF__EVENT__WHAT_TRACE)) {
        tags.emplace_back(event->trace->tag);
        const Mgpu__Tf__DeviceStats &stats = *event->trace->run->step->device[0];
        std::set<std::string> timed;
        for (size_t i = 0; i < stats.n_node; i++)
            timed.insert(stats.node[i]->name);
        EXPECT_EQ(timed, operations);
    }
    EXPECT_EQ(tags, (std::vector<std::string>{"step_1", "step_3", "step_6"}));
}

TEST_P(Summaries, ThatAreRefusedLeaveTheTrainerAsItWas) {
    Job job(device, recipe);
    const auto add = [&] { return mgpu_trainer_add_summaries(job.trainer, events, &options); };
    options.image = {2, 2, 1};
    EXPECT_TRUE(refused(add(), "a row has 6"));
    options.image = {};
    options.pr_thresholds = 1;
    EXPECT_TRUE(refused(add(), "thresholds"));
    options.pr_thresholds = 0;
    for (int i = 0; i < MGPU_MAX_HOOKS - 1; i++)
        job.trainer.watch_every(100);
    EXPECT_TRUE(refused(add(), "hooks"));
    job.trainer.run(4);
    EXPECT_TRUE(events.read().tags().empty());
}

} // namespace
} // namespace mgpu_test
