// Passes that the library sizes by memory.
extern "C" {
#include "host/model/model.h"
}
#include "tests/support/user_steps.h"

namespace mgpu_test {
namespace {

class Passes : public BackendTest {
protected:
    Device capped_at(int64_t bytes) const {
        return Device(GetParam(), [=](mgpu_device_options &o) { o.memory_limit = bytes; });
    }

    static int64_t rows_of_pass(const mgpu_model *model) { return model->inference.max_rows; }
};
MGPU_TEST_ON(backends, Passes);

TEST_P(Passes, ShrinkToLeaveMostOfTheCapToOthers) {
    const Device own = capped_at(4 << 20);
    Recipe recipe = regression(700);
    recipe.training.batch_size = 0;
    const UserSteps tight(own, recipe);
    EXPECT_LT(mgpu_device_memory(own)->used, 1 << 20);
    EXPECT_LT(rows_of_pass(tight.model), rows_of_pass(Model(device, 6, 3, recipe.model)));
    std::list<Model> more;
    for (int i = 0; i < 40; i++)
        more.emplace_back(own, 6, 3, recipe.model);
    const Table &x = recipe.examples.inputs;
    ASSERT_LT(rows_of_pass(more.back()), x.rows);
    const Output y(own, x.rows, 3, {MGPU_F64});
    ok(mgpu_model_predict(more.back(), Input(own, x, {MGPU_F64}), y));
    EXPECT_TRUE(close(y.read(), network_outputs(more.back().read(), recipe.model, x)));
}

// As beside a solver that has taken nearly all of the GPU.
TEST_P(Passes, ShrinkToWhatIsFreeOnAGpu) {
    const Device solver(GetParam(), [](mgpu_device_options &o) { o.memory_fraction = 1; });
    const mgpu_device *gpu = solver;
    if (!gpu->backend->free_bytes)
        GTEST_SKIP() << "only the cap limits the CPU";
    void *field = nullptr;
    ok(mgpu_device_alloc(solver, gpu->backend->free_bytes(gpu) - (48 << 20), &field));
    Recipe recipe = regression(70);
    recipe.model.layers = "64,64";
    recipe.training.batch_size = 0;
    UserSteps(device, recipe).step(recipe.examples);
    EXPECT_NE(device.log.find("free, so a pass takes"), std::string::npos) << device.log;
    mgpu_device_free(solver, field);
}

// Few rows take the resident executor, more take one pass, and under the cap they take several.
TEST_P(Passes, OfAnySizeGiveTheSameStep) {
    const Device own = capped_at(1 << 20);
    for (const int64_t rows : {1, 64, 65, 257, 700}) {
        Recipe recipe = showing_gradients(regression(rows));
        recipe.model.dropout_keep_prob = 0.8f;
        recipe.training.batch_size = rows;
        const Parameters expected = Job(device, recipe).weights_at(1);
        recipe.training.batch_size = 0;
        for (const Device *on : {static_cast<const Device *>(&device), &own}) {
            const UserSteps fed(*on, recipe);
            fed.step(recipe.examples);
            EXPECT_TRUE(all_close(fed.model.read(), expected)) << rows;
        }
    }
}

TEST_P(Passes, ADataSetKeepsItsBatchesOf64) {
    Recipe recipe = regression(129);
    recipe.training.batch_size = 0;
    EXPECT_EQ(Job(device, recipe).trainer.progress().steps_per_epoch, 3);
}

TEST_P(Passes, AForwardPassTakesAsManyRowsAsAStep) {
    Recipe recipe = regression(700);
    recipe.training.batch_size = 0;
    const UserSteps fed(device, recipe);
    const Table &x = recipe.examples.inputs;
    const Output y(device, x.rows, 3);
    ok(mgpu_trainer_forward(fed.trainer, nullptr, Input(device, x), y));
    EXPECT_TRUE(close(y.read(), network_outputs(fed.model.read(), recipe.model, x)));
}

} // namespace
} // namespace mgpu_test
