// Which parameters a trainer changes, what it plans for them, and which options it refuses.
#include "tests/support/job.h"

namespace mgpu_test {
namespace {

using Indices = std::vector<size_t>;

class Scopes : public BackendTest {
protected:
    // Twelve layers, so that there is an mlp_l10 and an mlp_l11. Without a ReLU none can be dead,
    // and AdamW would shrink even a frozen weight whose gradient was merely zero.
    Scopes() {
        recipe.model = model_options("3,3,3,3,3,3,3,3,3,3,3");
        recipe.model.activation = MGPU_ACTIVATION_NONE;
        recipe.model.scope = "outer/inner";
        recipe.optimizer.kind = MGPU_OPTIMIZER_ADAMW;
        recipe.optimizer.weight_decay = 0.5;
    }

    Indices changed_by(const char *scopes) {
        recipe.training.trainable_scopes = scopes;
        const Job job(device, recipe);
        Random random(2);
        const Parameters before = job.model.randomize_biases(random), after = job.weights_at(3);
        Indices changed;
        for (size_t i = 0; i < before.size(); i++)
            if (!same_bits(after[i], before[i]))
                changed.push_back(i);
        return changed;
    }

    Recipe recipe;
};
MGPU_TEST_ON(backends, Scopes);

TEST_P(Scopes, PickWholePartsOfNames) {
    EXPECT_EQ(changed_by("outer/inner/mlp/mlp_l1"), (Indices{2, 3}));
    EXPECT_EQ(changed_by("mlp/mlp_l1"), (Indices{2, 3}));
    EXPECT_EQ(changed_by("mlp_l1"), (Indices{2, 3}));
    EXPECT_EQ(changed_by(" mlp/mlp_l11/kernel ,mlp/mlp_l0/bias, mlp/mlp_l5"),
              (Indices{1, 10, 11, 22}));
    EXPECT_EQ(changed_by("mlp/mlp_l10, mlp/mlp_l10/bias"), (Indices{20, 21}));
    for (const char *all : {"", "outer", "outer/inner", "mlp"})
        EXPECT_EQ(changed_by(all).size(), 24u) << all;
}

TEST_P(Scopes, ThatMatchNothingAreNamed) {
    for (const std::string scope :
         {"mlp/mlp_l", "mlp/mlp_l12", "out", "kernel", "mlp/mlp_l1/ker"}) {
        const std::string list = "mlp/mlp_l0, " + scope;
        recipe.training.trainable_scopes = list.c_str();
        EXPECT_TRUE(refused(plan(device, recipe), "'" + scope + "'"));
    }
}

// TensorFlow's users end a scope with a slash so that mlp_l1 does not pick mlp_l10.
TEST_P(Scopes, MayEndInASlash) {
    EXPECT_EQ(changed_by("mlp/mlp_l1/"), (Indices{2, 3}));
}

TEST_P(Scopes, ThatAreBlankPickEverythingOrAreRefused) {
    for (const char *blank : {" ", ",", " , ", "/", static_cast<const char *>(nullptr)}) {
        recipe.training.trainable_scopes = blank;
        const mgpu_status status = plan(device, recipe);
        if (status == MGPU_OK)
            EXPECT_EQ(changed_by(blank).size(), 24u);
        else
            EXPECT_TRUE(refused(status, "scope"));
    }
}

TEST_P(Scopes, AreLogged) {
    changed_by("mlp/mlp_l3/bias");
    EXPECT_NE(device.log.find("outer/inner/mlp/mlp_l3/bias"), std::string::npos) << device.log;
}

// Gradients still have to pass through the frozen layers above.
TEST_P(Scopes, DoNotChangeTheGradientOfWhatTheyPick) {
    recipe.model = model_options("7,5,4", 0.8f);
    recipe.optimizer = optimizer_options(MGPU_OPTIMIZER_SGD, 1);
    const Job unrestricted(device, recipe);
    const Parameters all = unrestricted.weights_at(1);
    const std::vector<std::string> names = unrestricted.model.names();
    for (size_t i = 0; i < names.size(); i++) {
        recipe.training.trainable_scopes = names[i].c_str();
        EXPECT_TRUE(close(Job(device, recipe).weights_at(1)[i], all[i], 1e-6, 0)) << names[i];
    }
}

TEST_P(Scopes, DecideTheSizesOfTheCollections) {
    recipe = Recipe();
    recipe.model.executor = MGPU_EXECUTOR_LAYERED; // the others keep activations on chip
    constexpr int64_t first = (6 * 7 + 7) * sizeof(float), second = (7 * 3 + 3) * sizeof(float);
    const auto sizes = [&] { return *mgpu_trainer_sizes(Job(device, recipe).trainer); };
    const mgpu_sizes whole = sizes();
    EXPECT_EQ(whole.trainable, first + second);
    EXPECT_EQ(whole.parameters, first + second);
    EXPECT_EQ(whole.optimizer_slots, 2 * (first + second));
    EXPECT_GE(whole.activations, 8 * (7 + 3) * 4);

    recipe.training.trainable_scopes = "mlp/mlp_l1";
    recipe.optimizer.kind = MGPU_OPTIMIZER_MOMENTUM;
    const mgpu_sizes part = sizes();
    EXPECT_EQ(part.trainable, second);
    EXPECT_EQ(part.parameters, first + second);
    EXPECT_EQ(part.optimizer_slots, first + second); // a slot is one flat buffer
    recipe.optimizer.kind = MGPU_OPTIMIZER_SGD;
    EXPECT_EQ(sizes().optimizer_slots, 0);
}

class TrainerOptions : public BackendTest {};
MGPU_TEST_ON(backends, TrainerOptions);

TEST_P(TrainerOptions, AreChecked) {
    Recipe recipe;
    recipe.training.batch_size = -1;
    EXPECT_TRUE(refused(plan(device, recipe), "batch"));
    recipe.training.batch_size = INT64_MAX; // as large as the data, then
    EXPECT_EQ(plan(device, recipe), MGPU_OK);
    recipe.optimizer.lr = -1;
    EXPECT_TRUE(refused(plan(device, recipe), "lr"));

    mgpu_trainer *trainer = nullptr;
    EXPECT_TRUE(refused(mgpu_trainer_create(nullptr, nullptr, nullptr, &trainer), "model"));
    EXPECT_TRUE(refused(mgpu_trainer_run(nullptr, 1), "trainer"));
    EXPECT_EQ(mgpu_trainer_progress(nullptr), nullptr);
    EXPECT_EQ(mgpu_trainer_sizes(nullptr), nullptr);
}

} // namespace
} // namespace mgpu_test
