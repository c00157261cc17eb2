// Whole models against finite differences of the same network in float64. A step of SGD at a rate
// of 1 moves each weight by exactly its gradient, so the public API shows it.
#include "tests/support/job.h"

namespace mgpu_test {
namespace {

class ModelGradients : public BackendTest {
protected:
    // Each step starts from the library's own weights, so that rounding cannot build up.
    void check(Recipe recipe, int64_t steps) {
        recipe.optimizer = optimizer_options(MGPU_OPTIMIZER_SGD, 1);
        recipe.training.shuffle = false;
        recipe.training.seed = 0x123456789;
        Job job(device, recipe);
        const auto &calls = job.trainer.watch_every(1);
        // The network in float64 does not round, and in bf16 about eight roundings add up.
        const double rounding = recipe.model.precision == MGPU_PRECISION_BF16 ? 8.0 / 256 : 0;
        Random random(3);
        const Parameters start = job.model.randomize_biases(random);
        for (int64_t step = 0; step < steps; step++) {
            SCOPED_TRACE("step " + std::to_string(step));
            job.model.write(start);
            const Parameters end = job.weights_at(step + 1);
            EXPECT_TRUE(close({{calls.back().scores.loss}}, {{batch_loss(recipe, start, step)}},
                              2e-5, 2e-5 + rounding));
            for (size_t i = 0; i < start.size(); i++) {
                const Table expected = gradient(recipe, start, i, step);
                EXPECT_TRUE(close(start[i] - end[i], expected,
                                  2e-6 + rounding * largest_magnitude(expected)))
                    << "parameter " << i;
            }
        }
    }

private:
    static double batch_loss(const Recipe &recipe, const Parameters &parameters, int64_t step) {
        const int64_t all = recipe.examples.inputs.rows, size = recipe.training.batch_size;
        const int64_t first = step % ((all + size - 1) / size) * size;
        const int64_t rows = std::min(size, all - first);
        const Table z = network_outputs(parameters, recipe.model,
                                        slice_rows(recipe.examples.inputs, first, rows), step,
                                        recipe.training.seed);
        const Table targets = slice_rows(recipe.examples.targets, first, rows);
        return sum(float64::loss(recipe.training.loss, z, targets,
                                 {recipe.training.huber_delta, {}, {}})
                       .row_losses) /
               static_cast<double>(rows);
    }

    static Table gradient(const Recipe &recipe, Parameters parameters, size_t which, int64_t step) {
        const auto loss = [&](const Table &moved) {
            parameters[which] = moved;
            return batch_loss(recipe, parameters, step);
        };
        return float64::differences(loss, parameters[which], 1e-7);
    }
};
MGPU_TEST_ON(backends, ModelGradients);

// Three steps are a whole batch, a short one, and the start of the next epoch.
TEST_P(ModelGradients, OfEachLossAndDepth) {
    for (auto loss : {MGPU_LOSS_CROSS_ENTROPY, MGPU_LOSS_SOFTMAX_MSE, MGPU_LOSS_MSE})
        for (const char *layers : {"", "7", "5,1,6"}) {
            SCOPED_TRACE(testing::Message() << "loss " << loss << ", layers " << layers);
            Recipe recipe(11, 5, 3, loss);
            recipe.model.layers = layers;
            check(recipe, 3);
        }
}

TEST_P(ModelGradients, ThroughDropoutAndEachActivation) {
    for (auto hidden : {MGPU_ACTIVATION_RELU, MGPU_ACTIVATION_NONE})
        for (auto last : {MGPU_ACTIVATION_RELU, MGPU_ACTIVATION_NONE})
            for (auto loss : {MGPU_LOSS_CROSS_ENTROPY, MGPU_LOSS_MSE}) {
                SCOPED_TRACE(testing::Message() << hidden << ", " << last << ", loss " << loss);
                Recipe recipe(11, 5, 3, loss);
                recipe.model = model_options("9,6", 0.7f);
                recipe.model.activation = hidden;
                recipe.model.output_activation = last;
                check(recipe, 3);
            }
}

// Each loss meets one activation as the hidden function, and another as the output function.
TEST_P(ModelGradients, OfEachActivationAndLossInEachExecutor) {
    for (const Path &path : paths_of(device))
        for (int i = 0; i < 6; i++) {
            SCOPED_TRACE(testing::Message() << mgpu_executor_name(path.executor) << ", precision "
                                            << path.precision << ", case " << i);
            Recipe recipe(11, 5, 3, float64::losses[i]);
            recipe.model = model_options("9,6", i % 2 ? 0.7f : 1);
            recipe.model.activation = float64::activations[2 + i % 5];
            recipe.model.output_activation = float64::activations[i < 5 ? 2 + (i + 2) % 5 : 0];
            recipe.model.leaky_slope = 0.2f;
            recipe.model.executor = path.executor;
            recipe.model.precision = path.precision;
            recipe.training.huber_delta = 0.25;
            check(recipe, 1);
        }
}

// Tall enough for the loss and the weight gradients to be split, and taller than the batch that the
// model was planned to predict.
TEST_P(ModelGradients, OfATallBatch) {
    Recipe recipe(4099, 2, 2);
    recipe.model.layers = "3";
    recipe.training.batch_size = 4096;
    check(recipe, 2);
}

TEST_P(ModelGradients, OfABatchThatIsLargerThanTheData) {
    Recipe recipe(5);
    recipe.training.batch_size = 64;
    check(recipe, 2);
}

TEST_P(ModelGradients, LeadToAModelThatHasLearnt) {
    Recipe recipe(200);
    recipe.training.batch_size = 50;
    recipe.optimizer.lr = 0.05;
    const Job job(device, recipe);
    EXPECT_LT(job.model.evaluate(job.data, MGPU_LOSS_CROSS_ENTROPY).accuracy, 0.6);
    job.trainer.run(60);
    EXPECT_GT(job.model.evaluate(job.data, MGPU_LOSS_CROSS_ENTROPY).accuracy, 0.9);
}

} // namespace
} // namespace mgpu_test
