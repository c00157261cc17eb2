#include "tests/support/training.h"

#include <cmath>

#include <cstdlib>

#include "tests/support/assertions.h"
#include "tests/support/float64.h"

namespace mgpu_test {

testing::AssertionResult same_bits(const Parameters &actual, const Parameters &expected) {
    if (actual.size() != expected.size())
        return testing::AssertionFailure()
               << actual.size() << " parameters, not " << expected.size();
    for (size_t i = 0; i < actual.size(); i++)
        if (auto result = same_bits(actual[i], expected[i]); !result)
            return result << " in parameter " << i;
    return testing::AssertionSuccess();
}

mgpu_model_options model_options(const char *layers, float keep_prob) {
    auto options = defaults(mgpu_model_options_init);
    options.layers = layers;
    options.activation = MGPU_ACTIVATION_RELU;
    options.output_activation = MGPU_ACTIVATION_NONE;
    options.dropout_keep_prob = keep_prob;
    if (std::getenv("MGPU_TEST_LAYERED"))
        options.executor = MGPU_EXECUTOR_LAYERED;
    return options;
}

mgpu_optimizer_options optimizer_options(mgpu_optimizer_kind kind, double lr) {
    auto options = defaults(mgpu_optimizer_options_init);
    options.kind = kind;
    options.lr = lr;
    return options;
}

Table network_outputs(const Parameters &parameters, const mgpu_model_options &options, Table x,
                      int64_t step, uint64_t seed) {
    auto after = defaults(mgpu_activation_options_init);
    after.leaky_slope = options.leaky_slope;
    after.step = step;
    after.seed = seed;
    for (size_t i = 0; i < parameters.size(); i += 2, after.layer++) {
        const bool hidden = i + 2 < parameters.size();
        after.activation = hidden ? options.activation : options.output_activation;
        after.dropout_keep_prob = hidden && step >= 0 ? options.dropout_keep_prob : 1;
        x = float64::activate(product(x, parameters[i]) + parameters[i + 1], after);
    }
    return x;
}

Model::Model(const Device &device, int64_t inputs, int64_t outputs,
             const mgpu_model_options &options)
    : Handle(mgpu_model_destroy) {
    mgpu_model *model = nullptr;
    ok(mgpu_model_create(device, inputs, outputs, &options, &model));
    handle_.reset(model);
}

std::vector<std::string> Model::names() const {
    std::vector<std::string> found;
    for (int i = 0; const auto *info = mgpu_model_parameter(*this, i); i++)
        found.emplace_back(info->name);
    return found;
}

Parameters Model::read() const {
    Parameters parameters;
    for (int i = 0; const auto *info = mgpu_model_parameter(*this, i); i++) {
        std::vector<float> values(info->rows * info->cols);
        ok(mgpu_model_read_parameter(*this, info->name, values.data(), info->rows * info->cols));
        parameters.emplace_back(info->rows, info->cols);
        parameters.back().values.assign(values.begin(), values.end());
    }
    return parameters;
}

void Model::write(const Parameters &parameters) const {
    for (int i = 0; const auto *info = mgpu_model_parameter(*this, i); i++) {
        const Table &values = parameters.at(i);
        ok(mgpu_model_write_parameter(*this, info->name, values.floats().data(),
                                      values.rows * values.cols));
    }
}

Parameters Model::randomize_biases(Random &random) const {
    Parameters parameters = read();
    for (size_t i = 1; i < parameters.size(); i += 2)
        parameters[i] = random.uniform(1, parameters[i].cols, 0.5);
    write(parameters);
    return parameters;
}

mgpu_scores Model::evaluate(const mgpu_dataset *dataset, mgpu_loss_kind loss) const {
    mgpu_scores scores{};
    ok(mgpu_model_evaluate(*this, dataset, loss, &scores));
    return scores;
}

Examples make_examples(Random &random, int64_t rows, int64_t features, int64_t outputs,
                       mgpu_loss_kind loss) {
    const Table inputs = random.uniform(rows, features);
    const Table values = product(inputs, random.uniform(features, outputs, 0.5));
    const auto chance = [&](int64_t r, int64_t c) {
        return static_cast<float>(1 / (1 + std::exp(-values(r, c))));
    };
    if (loss == MGPU_LOSS_SIGMOID_CROSS_ENTROPY)
        return {inputs, tabulate(rows, outputs, chance), {}, {}};
    if (!float64::takes_labels(loss))
        return {inputs, values, {}, {}};
    const std::vector<int64_t> labels = float64::argmax(values);
    return {
        inputs, tabulate(rows, 1, [&](int64_t r, int64_t) { return labels[r]; }), {}, {MGPU_I32}};
}

Dataset::Dataset(const Device &device, const Examples &examples,
                 const mgpu_dataset_options *options)
    : inputs_(device, examples.inputs, examples.input_layout),
      targets_(device, examples.targets, examples.target_layout) {
    ok(mgpu_dataset_create(device, inputs_, targets_, options, &handle_));
}

Trainer::Trainer(const Model &model, const mgpu_dataset *dataset,
                 const mgpu_trainer_options &options)
    : Handle(mgpu_trainer_destroy) {
    mgpu_trainer *trainer = nullptr;
    ok(mgpu_trainer_create(model, dataset, &options, &trainer));
    handle_.reset(trainer);
}

const std::vector<HookCall> &Trainer::watch(const mgpu_hook_options &when, Action action) {
    const auto hook = [](void *user, const mgpu_progress *progress, const mgpu_scores *scores) {
        auto &watcher = *static_cast<Watcher *>(user);
        watcher.calls.push_back({*progress, *scores});
        try {
            return watcher.action ? watcher.action(*progress) : MGPU_OK;
        } catch (const std::exception &error) { // it must not unwind through C
            ADD_FAILURE() << error.what();
            return MGPU_ERROR_CALLBACK;
        }
    };
    watchers_.push_back({std::move(action), {}});
    ok(mgpu_trainer_add_hook(*this, hook, &watchers_.back(), &when));
    return watchers_.back().calls;
}

const std::vector<HookCall> &Trainer::watch_every(int64_t steps, Action action) {
    auto when = defaults(mgpu_hook_options_init);
    when.every_steps = steps;
    return watch(when, std::move(action));
}

void Trainer::run(int64_t last_step) const {
    ok(mgpu_trainer_run(*this, last_step));
}

std::vector<int64_t> steps_of(const std::vector<HookCall> &calls) {
    std::vector<int64_t> steps(calls.size());
    for (size_t i = 0; i < calls.size(); i++)
        steps[i] = calls[i].progress.step;
    return steps;
}

Table losses_of(const std::vector<HookCall> &calls) {
    return tabulate(1, static_cast<int64_t>(calls.size()),
                    [&](int64_t, int64_t i) { return calls[i].scores.loss; });
}

} // namespace mgpu_test
