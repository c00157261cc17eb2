// A small training job that a test describes, changes in one respect, and runs.
#ifndef MGPU_TESTS_SUPPORT_JOB_H
#define MGPU_TESTS_SUPPORT_JOB_H

#include <cmath>

#include "tests/support/assertions.h"
#include "tests/support/float64.h"
#include "tests/support/training.h"

namespace mgpu_test {

// At first an epoch is five steps, the last of them short.
struct Recipe {
    explicit Recipe(int64_t rows = 37, int64_t features = 6, int64_t output_count = 3,
                    mgpu_loss_kind loss = MGPU_LOSS_CROSS_ENTROPY)
        : outputs(output_count) {
        Random random(1);
        examples = make_examples(random, rows, features, outputs, loss);
        training.loss = loss;
        training.batch_size = 8;
    }

    mgpu_trainer_options trainer_options() const {
        mgpu_trainer_options options = training;
        options.optimizer = &optimizer;
        return options;
    }

    Examples examples;
    int64_t outputs;
    mgpu_dataset_options data = defaults(mgpu_dataset_options_init);
    mgpu_model_options model = model_options("7");
    mgpu_optimizer_options optimizer = optimizer_options(MGPU_OPTIMIZER_ADAM, 0.01);
    mgpu_trainer_options training = defaults(mgpu_trainer_options_init);
};

struct Job {
    Job(const Device &device, const Recipe &recipe)
        : data(device, recipe.examples, &recipe.data),
          model(device, recipe.examples.inputs.cols, recipe.outputs, recipe.model),
          trainer(model, data, recipe.trainer_options()) {}

    Parameters weights_at(int64_t step) const {
        trainer.run(step);
        return model.read();
    }

    Dataset data;
    Model model;
    Trainer trainer;
};

struct Path {
    mgpu_executor executor;
    mgpu_precision precision;
};

inline std::vector<Path> paths_of(const Device &device) {
    std::vector<Path> paths = {{MGPU_EXECUTOR_LAYERED, MGPU_PRECISION_FP32}};
    if (device.has_bf16())
        paths.insert(paths.end(), {{MGPU_EXECUTOR_LAYERED, MGPU_PRECISION_BF16},
                                   {MGPU_EXECUTOR_FUSED, MGPU_PRECISION_BF16}});
    paths.push_back({MGPU_EXECUTOR_FUSED, MGPU_PRECISION_FP32});
    if (!device.is_gpu() || device.info.compute_capability >= 90)
        paths.push_back({MGPU_EXECUTOR_RESIDENT, MGPU_PRECISION_FP32});
    if (!device.is_gpu())
        paths.push_back({MGPU_EXECUTOR_RESIDENT, MGPU_PRECISION_BF16});
    return paths;
}

// At least the 163 KiB a block of an A100. Others have 99 KiB or 64.
inline bool has_large_shared_memory(const Device &device) {
    const int architecture = device.info.compute_capability;
    return architecture == 80 || architecture == 90 || architecture == 100;
}

// The status of creating the recipe's trainer.
inline mgpu_status plan(const Device &device, const Recipe &recipe) {
    const Dataset data(device, recipe.examples, &recipe.data);
    const Model model(device, recipe.examples.inputs.cols, recipe.outputs, recipe.model);
    const mgpu_trainer_options options = recipe.trainer_options();
    mgpu_trainer *trainer = nullptr;
    const mgpu_status status = mgpu_trainer_create(model, data, &options, &trainer);
    mgpu_trainer_destroy(trainer);
    return status;
}

} // namespace mgpu_test
#endif
