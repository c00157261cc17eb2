// Twenty steps of every optimizer against TensorFlow and PyTorch.
#include <filesystem>

#include "tests/support/files.h"
#include "tests/support/job.h"
#include "tests/support/reference.h"

namespace mgpu_test {
namespace {

constexpr double reference_tolerance = 1e-5;

mgpu_optimizer_options optimizer_of(const Reference &run) {
    static const std::map<std::string, mgpu_optimizer_kind> kinds = {
        {"sgd", MGPU_OPTIMIZER_SGD},
        {"momentum", MGPU_OPTIMIZER_MOMENTUM},
        {"adam_torch", MGPU_OPTIMIZER_ADAM},
        {"adam_tf1", MGPU_OPTIMIZER_ADAM_TF1},
        {"adamw_torch", MGPU_OPTIMIZER_ADAMW}};
    auto rule = defaults(mgpu_optimizer_options_init);
    rule.kind = kinds.at(run.metadata.at("optimizer"));
    for (auto [key, field] : {std::pair{"lr", &rule.lr},
                              {"momentum", &rule.momentum},
                              {"beta1", &rule.beta1},
                              {"beta2", &rule.beta2},
                              {"eps", &rule.eps},
                              {"weight_decay", &rule.weight_decay}})
        if (run.metadata.count(key))
            *field = std::stod(run.metadata.at(key));
    return rule;
}

// The batches in a row, as one epoch of bytes.
Recipe recipe_of(const Reference &run) {
    const Reference batches("train/batches");
    Table images = batches.tensors.at("images"), labels = batches.tensors.at("labels");
    Recipe recipe;
    recipe.training.batch_size = labels.cols;
    images.rows = labels.rows = labels.rows * labels.cols;
    images.cols = static_cast<int64_t>(images.values.size()) / images.rows;
    labels.cols = 1;
    recipe.examples = {images, labels, {MGPU_U8}, {MGPU_U8}};
    recipe.outputs = 10;
    recipe.model = model_options(run.metadata.at("hidden").c_str());
    recipe.model.scope = "mnist_dense_nn";
    recipe.optimizer = optimizer_of(run);
    recipe.training.shuffle = false;
    if (run.metadata.at("loss") == "mse")
        recipe.training.loss = MGPU_LOSS_SOFTMAX_MSE;
    return recipe;
}

class ReferenceRuns : public BackendTest {
protected:
    void check(const Reference &initial, const Reference &run) {
        Job job(device, recipe_of(run));
        const std::vector<std::string> names = job.model.names();
        ASSERT_EQ(names.size(), initial.tensors.size());
        Parameters start(names.size());
        for (size_t i = 0; i < names.size(); i++)
            start[i] = initial.tensors.at(names[i]);
        job.model.write(start);

        const auto &calls = job.trainer.watch_every(1);
        const Table &losses = run.tensors.at("losses");
        const Parameters end = job.weights_at(losses.cols);
        EXPECT_TRUE(close(losses_of(calls), losses, reference_tolerance, 0));
        for (size_t i = 0; i < names.size(); i++)
            EXPECT_TRUE(close(end[i], run.tensors.at(names[i]), reference_tolerance, 0))
                << names[i];
    }

    void check_folder(const std::string &folder) {
        const Reference initial(folder + "/initial");
        int runs = 0;
        for (const auto &file : std::filesystem::directory_iterator(data_path(folder))) {
            if (file.path().stem() == "initial")
                continue;
            SCOPED_TRACE(file.path().filename());
            check(initial, Reference(folder / file.path().stem()));
            runs++;
        }
        EXPECT_GT(runs, 0);
    }
};
MGPU_TEST_ON(backends, ReferenceRuns);

TEST_P(ReferenceRuns, WithOneHiddenLayer) {
    check_folder("train/a");
}

TEST_P(ReferenceRuns, WithTwoHiddenLayers) {
    check_folder("train/b");
}

} // namespace
} // namespace mgpu_test
