// Owners of models, data sets and trainers, and the same network in float64.
#ifndef MGPU_TESTS_SUPPORT_TRAINING_H
#define MGPU_TESTS_SUPPORT_TRAINING_H

#include <list>

#include "mgpu/mgpu.h"
#include "tests/support/arrays.h"

namespace mgpu_test {

// Kernel, bias, kernel, bias, ... in layer order.
using Parameters = std::vector<Table>;

testing::AssertionResult same_bits(const Parameters &actual, const Parameters &expected);

// The executor is left to the library, unless MGPU_TEST_LAYERED is set.
mgpu_model_options model_options(const char *layers, float keep_prob = 1);
mgpu_optimizer_options optimizer_options(mgpu_optimizer_kind kind, double lr);

// What `options` describes, on x. A `step` of 0 or more applies that step's dropout.
Table network_outputs(const Parameters &parameters, const mgpu_model_options &options, Table x,
                      int64_t step = -1, uint64_t seed = 0);

template <class T>
class Handle {
public:
    operator T *() const { return handle_.get(); }

protected:
    explicit Handle(void (*destroy)(T *)) : handle_(nullptr, destroy) {}
    std::unique_ptr<T, void (*)(T *)> handle_;
};

class Model : public Handle<mgpu_model> {
public:
    Model(const Device &device, int64_t inputs, int64_t outputs, const mgpu_model_options &options);
    explicit Model(mgpu_model *made) : Handle(mgpu_model_destroy) { handle_.reset(made); }

    std::vector<std::string> names() const;
    Parameters read() const;
    void write(const Parameters &parameters) const;
    // Gives the biases random values, since zeros hide mistakes.
    Parameters randomize_biases(Random &random) const;
    mgpu_scores evaluate(const mgpu_dataset *dataset, mgpu_loss_kind loss) const;
};

struct Examples {
    Table inputs, targets;
    Layout input_layout, target_layout;
};

// Float inputs with labels or values that depend on them, so that there is something to learn.
Examples make_examples(Random &random, int64_t rows, int64_t features, int64_t outputs,
                       mgpu_loss_kind loss = MGPU_LOSS_CROSS_ENTROPY);

// Over arrays in device memory.
class Dataset {
public:
    Dataset(const Device &device, const Examples &examples,
            const mgpu_dataset_options *options = nullptr);
    ~Dataset() { mgpu_dataset_destroy(handle_); }
    operator mgpu_dataset *() const { return handle_; }

private:
    Input inputs_, targets_;
    mgpu_dataset *handle_ = nullptr;
};

struct HookCall {
    mgpu_progress progress;
    mgpu_scores scores;
};

class Trainer : public Handle<mgpu_trainer> {
public:
    using Action = std::function<mgpu_status(const mgpu_progress &)>;

    Trainer(const Model &model, const mgpu_dataset *dataset, const mgpu_trainer_options &options);

    // Adds a hook that runs `action`, if there is one. The result grows with each call.
    const std::vector<HookCall> &watch(const mgpu_hook_options &when, Action action = nullptr);
    const std::vector<HookCall> &watch_every(int64_t steps, Action action = nullptr);
    void run(int64_t last_step) const;
    const mgpu_progress &progress() const { return *mgpu_trainer_progress(*this); }

private:
    struct Watcher {
        Action action;
        std::vector<HookCall> calls;
    };
    std::list<Watcher> watchers_;
};

std::vector<int64_t> steps_of(const std::vector<HookCall> &calls);
Table losses_of(const std::vector<HookCall> &calls); // one row

} // namespace mgpu_test
#endif
