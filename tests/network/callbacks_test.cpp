// Users' layers, losses and sources of batches. Their arithmetic is the public operations', so that
// it runs on either kind of device.
#include "tests/support/files.h"
#include "tests/support/user_steps.h"

namespace mgpu_test {
namespace {

// "mix" is x w, with 4 outputs from 7 inputs. "copy" is x.
struct OwnLayers {
    explicit OwnLayers(const Device &on) : device(on) {
        mix.name = "mix";
        mix.outputs = mix.kernel_cols = 4;
        mix.kernel_rows = 7;
        mix.forward = [](void *self, const mgpu_layer_call *c) {
            return mgpu_dense_forward(seen(self, c), c->x, c->kernel, nullptr, c->y, nullptr);
        };
        mix.backward_input = [](void *self, const mgpu_layer_call *c) {
            return mgpu_dense_backward_input(seen(self, c), c->dy, c->kernel, c->dx, nullptr);
        };
        mix.backward_weights = [](void *self, const mgpu_layer_call *c) {
            auto adding = defaults(mgpu_dense_options_init);
            adding.accumulate = true;
            if (static_cast<OwnLayers *>(self)->spoils)
                return mgpu_gather_rows(seen(self, c), mgpu_matrix_packed(nullptr, MGPU_F32, 0, 4),
                                        nullptr, 1, NAN, c->dkernel);
            return mgpu_dense_backward_weights(seen(self, c), c->x, c->dy, c->dkernel, nullptr,
                                               &adding);
        };
        copy.name = "copy";
        copy.forward = [](void *self, const mgpu_layer_call *c) {
            return mgpu_gather_rows(seen(self, c), c->x, nullptr, 1, 0, c->y);
        };
        copy.backward_input = [](void *self, const mgpu_layer_call *c) {
            return mgpu_gather_rows(seen(self, c), c->dy, nullptr, 1, 0, c->dx);
        };
        mix.user = copy.user = this;
        mix.next = &copy;
    }

    static mgpu_device *seen(void *user, const mgpu_layer_call *call) {
        auto *self = static_cast<OwnLayers *>(user);
        EXPECT_EQ(call->stream, mgpu_device_stream(self->device));
        self->calls++;
        return self->device;
    }

    Recipe recipe(int64_t rows) const {
        Recipe r = regression(rows);
        r.model.layers = "copy,7,mix,copy";
        r.model.layer_types = &mix;
        return r;
    }

    static Table outputs(const Parameters &p, const Table &x) {
        Table hidden = product(x, p[0]) + p[1];
        for (double &value : hidden.values)
            value = std::max(value, 0.0);
        return product(product(hidden, p[2]), p[3]) + p[4];
    }

    const Device &device;
    mgpu_layer_type mix = defaults(mgpu_layer_type_init), copy = mix;
    int calls = 0;
    bool spoils = false;
};

class Callbacks : public BackendTest {
protected:
    OwnLayers own{device};
};
MGPU_TEST_ON(backends, Callbacks);

TEST_P(Callbacks, OwnLayersAreTrainedInRunsAndInSteps) {
    const Recipe recipe = showing_gradients(own.recipe(8));
    const Job job(device, recipe);
    EXPECT_EQ(job.model.names()[2], "mlp/mlp_l2/kernel");
    const Parameters start = job.model.read();
    const Parameters expected = descend(start, [&](const Parameters &p) {
        const Table error = OwnLayers::outputs(p, recipe.examples.inputs) - recipe.examples.targets;
        return sum(error * error) / 24;
    });
    EXPECT_TRUE(all_close(job.weights_at(1), expected));
    const UserSteps fed(device, recipe);
    fed.accumulate(rows_of(recipe.examples, 0, 3));
    fed.step(rows_of(recipe.examples, 3, 5));
    EXPECT_TRUE(all_close(fed.model.read(), expected));
}

// Three forward calls a step and three backward: none is replayed from a recording.
TEST_P(Callbacks, OwnLayersAreCalledAtEveryStep) {
    Job(device, own.recipe(8)).trainer.run(40);
    EXPECT_EQ(own.calls, 40 * 6);
}

TEST_P(Callbacks, OwnLayersAreSavedLoadedAndSummarised) {
    const Recipe recipe = own.recipe(37);
    const TempDir folder;
    const std::string path = folder / "state.safetensors";
    mgpu_events *events = nullptr;
    ok(mgpu_events_create(device, folder.path().c_str(), nullptr, &events));
    {
        const Job first(device, recipe), second(device, recipe), warm(device, recipe);
        auto summaries = defaults(mgpu_summary_options_init);
        summaries.trace_steps = 2;
        summaries.image = {2, 3, 1};
        ok(mgpu_trainer_add_summaries(first.trainer, events, &summaries));
        const Parameters saved = first.weights_at(3);
        ok(mgpu_trainer_save(first.trainer, path.c_str()));
        ok(mgpu_trainer_load(second.trainer, path.c_str()));
        EXPECT_TRUE(same_bits(second.weights_at(6), first.weights_at(6)));
        ok(mgpu_model_warm_start(warm.model, path.c_str(), nullptr));
        EXPECT_TRUE(same_bits(warm.model.read(), saved));

        mgpu_model *loaded = nullptr;
        EXPECT_TRUE(refused(mgpu_model_load(device, path.c_str(), nullptr, &loaded), "'copy'"));
        ok(mgpu_model_load(device, path.c_str(), &recipe.model, &loaded));
        const Output y(device, 37, 3);
        ok(mgpu_model_predict(loaded, Input(device, recipe.examples.inputs), y));
        mgpu_model_destroy(loaded);
        EXPECT_TRUE(close(y.read(), OwnLayers::outputs(saved, recipe.examples.inputs)));
    }
    mgpu_events_destroy(events);
}

TEST_P(Callbacks, MoreOwnLayersThanThereMayBeTypesResume) {
    Recipe recipe = own.recipe(8);
    std::string layers = own.mix.name;
    for (int i = 0; i < 300; i++)
        layers += std::string(",") + own.copy.name;
    recipe.model.layers = layers.c_str();
    const TempDir folder;
    const Job job(device, recipe);
    ok(mgpu_trainer_save(job.trainer, (folder / "saved").c_str()));
    ok(mgpu_trainer_load(job.trainer, (folder / "saved").c_str()));
}

TEST_P(Callbacks, AnOwnLayersNaNNeverReachesTheWeights) {
    const Job job(device, own.recipe(8));
    const Parameters before = job.weights_at(2);
    own.spoils = true;
    EXPECT_TRUE(fails(mgpu_trainer_run(job.trainer, 9), MGPU_ERROR_NON_FINITE, "step 3"));
    EXPECT_TRUE(same_bits(job.model.read(), before));
}

TEST_P(Callbacks, AFailurePartWayDropsTheStep) {
    own.copy.backward_input = [](void *self, const mgpu_layer_call *c) {
        return c->dy.rows == 5
                   ? MGPU_ERROR_CALLBACK
                   : mgpu_gather_rows(OwnLayers::seen(self, c), c->dy, nullptr, 1, 0, c->dx);
    };
    const Recipe recipe = own.recipe(13);
    const UserSteps fed(device, recipe), expected(device, recipe);
    EXPECT_EQ(fed.give(mgpu_trainer_step, recipe.examples, nullptr), MGPU_ERROR_CALLBACK);
    fed.steps(recipe, 0, 1);
    expected.steps(recipe, 0, 1);
    EXPECT_TRUE(same_bits(fed.model.read(), expected.model.read()));
}

TEST_P(Callbacks, BadLayerTypesAndFailuresAreNamed) {
    const auto create = [&](const char *layers) {
        mgpu_model_options options = own.recipe(8).model;
        options.layers = layers;
        mgpu_model *model = nullptr;
        const mgpu_status status = mgpu_model_create(device, 6, 3, &options, &model);
        mgpu_model_destroy(model);
        return status;
    };
    EXPECT_TRUE(refused(create("7,mixx"), "'mixx'"));
    own.copy.backward_input = nullptr;
    EXPECT_TRUE(refused(mgpu_trainer_run(Job(device, own.recipe(8)).trainer, 1),
                        "'copy' has no backward_input"));
    own.copy.forward = [](void *, const mgpu_layer_call *) { return MGPU_ERROR_CALLBACK; };
    EXPECT_TRUE(fails(mgpu_trainer_run(Job(device, own.recipe(8)).trainer, 1), MGPU_ERROR_CALLBACK,
                      "mlp/mlp_l0"));
    own.mix.kernel_cols = 0;
    EXPECT_TRUE(refused(create("7,mix"), "7 kernel_rows and 0 kernel_cols"));
    own.copy.next = &own.mix;
    EXPECT_TRUE(refused(create("other"), "at most 256"));
}

struct OwnLoss {
    static mgpu_status call(void *user, const mgpu_loss_call *c) {
        const auto *self = static_cast<OwnLoss *>(user);
        auto options = defaults(mgpu_loss_options_init);
        options.kind = MGPU_LOSS_L1;
        options.row_losses = c->row_losses;
        options.gradient = c->gradient;
        options.total_rows = 1;
        return mgpu_loss(self->device, c->outputs, c->targets, self->sums.data(), &options);
    }

    const Device &device;
    Buffer<mgpu_loss_sums> sums{device, {{}}};
};

TEST_P(Callbacks, AnOwnLossTrainsAsTheSameBuiltInOne) {
    OwnLoss loss{device};
    Recipe built_in = regression(), ours = built_in;
    built_in.training.loss = MGPU_LOSS_L1;
    ours.training.loss = MGPU_LOSS_CROSS_ENTROPY;
    ours.training.own_loss = OwnLoss::call;
    ours.training.user = &loss;
    ours.training.shuffle = built_in.training.shuffle = true;
    EXPECT_TRUE(all_close(Job(device, ours).weights_at(7), Job(device, built_in).weights_at(7)));

    const Input weights(device, tabulate(37, 1, [](int64_t r, int64_t) { return double(r % 3); }));
    auto options = defaults(mgpu_step_options_init);
    options.row_weights = weights;
    ours.examples.targets(3, 1) = NAN;
    const UserSteps fed(device, showing_gradients(ours)),
        expected(device, showing_gradients(built_in));
    fed.step(ours.examples, &options);
    expected.step(built_in.examples, &options);
    EXPECT_TRUE(all_close(fed.model.read(), expected.model.read()));
    EXPECT_NEAR(fed.wait().loss, expected.wait().loss, 1e-6);
}

// Host arrays that it overwrites for each batch.
struct Source {
    static mgpu_status call(void *user, int64_t step, mgpu_matrix *x, mgpu_matrix *y,
                            mgpu_step_options *) {
        auto *self = static_cast<Source *>(user);
        self->batch = rows_of(self->all, step % 4 * 8, 8);
        *x = mgpu_matrix_packed(self->batch.inputs.values.data(), MGPU_F64, 8, 6);
        *y = mgpu_matrix_packed(self->batch.targets.values.data(), MGPU_F64, 8, 3);
        if (step == 8)
            mgpu_trainer_request_stop(self->trainer);
        return step == 10 ? MGPU_ERROR_CALLBACK : MGPU_OK;
    }

    Examples all, batch = {};
    mgpu_trainer *trainer = nullptr;
};

TEST_P(Callbacks, ARunTakesItsBatchesFromASourceThatMayStopOrFail) {
    Recipe recipe = regression(32);
    const Job expected(device, recipe);
    Source source{recipe.examples};
    recipe.training.source = Source::call;
    recipe.training.user = &source;
    EXPECT_TRUE(refused(plan(device, recipe), "no data set"));
    UserSteps fed(device, recipe);
    source.trainer = fed.trainer;
    const auto &calls = fed.trainer.watch_every(4);
    fed.trainer.run(100);
    EXPECT_EQ(steps_of(calls), (std::vector<int64_t>{4, 8, 9}));
    EXPECT_TRUE(same_bits(fed.model.read(), expected.weights_at(9)));
    EXPECT_TRUE(fails(mgpu_trainer_run(fed.trainer, 100), MGPU_ERROR_CALLBACK, "step 11"));
    EXPECT_TRUE(same_bits(fed.model.read(), expected.weights_at(10)));
}

TEST_P(Callbacks, ARunDoesNotDropTheRowsOfAStepThatIsUnderWay) {
    Recipe recipe = regression(32);
    const Job expected(device, recipe);
    Source source{recipe.examples};
    recipe.training.source = Source::call;
    recipe.training.user = &source;
    const UserSteps fed(device, recipe);
    fed.steps(recipe, 0, 1);
    fed.accumulate(rows_of(recipe.examples, 8, 8));
    EXPECT_TRUE(refused(mgpu_trainer_run(fed.trainer, 3), "a step is under way"));
    ok(mgpu_trainer_update(fed.trainer));
    fed.trainer.run(3);
    EXPECT_TRUE(all_close(fed.model.read(), expected.weights_at(3)));
}

} // namespace
} // namespace mgpu_test
