// The bounds of a model's inputs, against plain loops over the rows that it was trained on.
#include <filesystem>
#include <future>

extern "C" {
#include "host/checkpoint/checkpoint.h"
#include "host/formats/json.h"
}
#include "tests/online/online.h"

namespace mgpu_test {
namespace {

class Bounds : public OnRanks {
protected:
    Table outside(mgpu_model *model, const Table &x, Layout layout = {}, double margin = 0) {
        const Output counts(device, Table(x.rows, 1, -1), {MGPU_I32, 0, 2});
        ok(mgpu_model_check_bounds(model, Input(device, x, layout), margin, counts));
        return counts.read();
    }

    Random random{test_seed()};
    TempDir folder;
};
MGPU_TEST_ON(backends, Bounds);

TEST_P(Bounds, AreTheExtremesOfADataSetHoweverItIsHeld) {
    for (const int64_t cols : {1, 6, 300}) {
        for (const mgpu_dtype type : {MGPU_F32, MGPU_F64, MGPU_U8}) {
            Recipe recipe(cols > 6 ? 40 : 700, cols, 1, MGPU_LOSS_MSE);
            Table &x = recipe.examples.inputs;
            if (type == MGPU_U8)
                x = random.integers(x.rows, cols, 256);
            recipe.examples.input_layout = random_strides(random, x.rows, cols, type);
            recipe.data.input_scale = cols == 6 ? -0.25f : 0.5f;
            recipe.model = model_options("");
            recipe.model.executor = MGPU_EXECUTOR_LAYERED;
            recipe.model.standardize_inputs = type == MGPU_F64;
            const Job job(device, recipe);
            job.trainer.run(1);
            EXPECT_TRUE(close(bounds_of(job.model), extremes_of(x * recipe.data.input_scale), 0, 0))
                << cols << " columns of type " << type;
            EXPECT_EQ(sum(outside(job.model, x, {type})), 0);
        }
    }
}

TEST_P(Bounds, OfAStreamedSampleLeaveOutTheOtherRows) {
    const Table x = tabulate(5000, 1, [](int64_t r, int64_t) { return double(r); });
    const HostArray inputs(x, MGPU_F32, false);
    const auto trained = [&](bool streams, int64_t sample) {
        auto options = defaults(mgpu_dataset_options_init);
        options.always_stream = streams;
        options.sample_size = sample;
        options.batch_size = 8;
        mgpu_dataset *data;
        ok(mgpu_dataset_create(device, inputs, inputs, &options, &data));
        const Model model(device, 1, 1, model_options(""));
        Trainer(model, data, regression().trainer_options()).run(1);
        mgpu_dataset_destroy(data);
        return bounds_of(model);
    };
    EXPECT_TRUE(same_bits(trained(true, 0), {{0}, {4999}}));
    const Table one = trained(true, 1);
    EXPECT_EQ(one(0, 0), one(1, 0));
    EXPECT_TRUE(same_bits(trained(true, 9), trained(false, 9)));
}

TEST_P(Bounds, FollowTheCallersStepsOnEveryPath) {
    const Recipe all = regression(150);
    for (const Path path : paths_of(device)) {
        for (const int64_t batch_size : {20, 75}) { // several passes, and one
            Recipe recipe = all;
            recipe.model.executor = path.executor;
            recipe.model.precision = path.precision;
            recipe.training.batch_size = batch_size;
            recipe.examples.input_layout =
                random_strides(random, 75, 6, random.coin() ? MGPU_F32 : MGPU_F64);
            const UserSteps fed(device, recipe);
            const Examples first = rows_of(recipe.examples, 0, 75),
                           next = rows_of(all.examples, 75, 75);
            fed.step(first);
            EXPECT_TRUE(same_bits(bounds_of(fed.model), extremes_of(first.inputs)))
                << path.executor;
            ok(mgpu_trainer_step(fed.trainer, HostArray(next.inputs, MGPU_F64, random.coin()),
                                 HostArray(next.targets, MGPU_F32, false), nullptr));
            EXPECT_TRUE(same_bits(bounds_of(fed.model), extremes_of(all.examples.inputs)))
                << path.executor;
        }
    }
}

TEST_P(Bounds, TakeNoRowThatTheWeightsDidNotLearnFrom) {
    for (const bool skips : {false, true}) {
        Recipe recipe = regression(40);
        recipe.training.batch_size = 0;
        recipe.training.skip_non_finite = skips;
        const UserSteps fed(device, recipe);
        const Examples &good = recipe.examples;
        Examples wild = good;
        wild.inputs = good.inputs * 100;
        const Output y(device, 40, 3), dx(device, 40, 6);
        fed.accumulate(wild);
        ok(mgpu_trainer_forward(fed.trainer, nullptr, Input(device, wild.inputs), y));
        ok(mgpu_trainer_backward(fed.trainer, nullptr, y, dx));
        ok(mgpu_trainer_discard(fed.trainer));

        wild.targets(3, 1) = NAN;
        fed.step(wild);
        ok(mgpu_trainer_step(fed.trainer, HostArray(wild.inputs, MGPU_F32, false),
                             Input(device, wild.targets), nullptr));
        EXPECT_EQ(mgpu_trainer_wait(fed.trainer, nullptr), skips ? MGPU_OK : MGPU_ERROR_NON_FINITE);
        EXPECT_EQ(sum(outside(fed.model, good.inputs)), 40 * 6);

        Examples masked = good;
        masked.inputs(38, 0) = 1e6, masked.inputs(39, 2) = NAN;
        masked.input_layout.transposed = skips;
        const Input weights(device, tabulate(40, 1, [](int64_t r, int64_t) { return r < 38; }));
        const mgpu_step_options options = with_row_weights(weights);
        fed.step(masked, &options);
        EXPECT_TRUE(same_bits(bounds_of(fed.model), extremes_of(slice_rows(good.inputs, 0, 38))));

        ok(mgpu_trainer_forward(fed.trainer, nullptr, Input(device, wild.inputs), y));
        ok(mgpu_trainer_backward(fed.trainer, nullptr, y, {}));
        ok(mgpu_trainer_update(fed.trainer));
        EXPECT_EQ(sum(outside(fed.model, wild.inputs)), 0);
    }
}

TEST_P(Bounds, FollowAnEnsemblesStepsAndThoseOnDerivatives) {
    Recipe recipe = regression(20);
    const Examples &e = recipe.examples;
    Examples wild = e;
    wild.inputs = e.inputs * 100;
    wild.targets(3, 1) = NAN;
    recipe.model.members = 3;
    for (const int64_t batch_size : {0, 300}) { // on a GPU, resident and not
        recipe.training.batch_size = batch_size;
        const UserSteps fed(device, recipe);
        fed.step(e);
        fed.step(wild);
        EXPECT_EQ(mgpu_trainer_wait(fed.trainer, nullptr), MGPU_ERROR_NON_FINITE);
        EXPECT_TRUE(same_bits(bounds_of(fed.model), extremes_of(e.inputs)));
    }

    const UserSteps fed(device, regression());
    const Input slopes(device, Table(20, 18, 1));
    auto gradients = defaults(mgpu_derivatives_init);
    gradients.jacobian = slopes;
    ok(mgpu_trainer_backward_derivatives(fed.trainer, HostArray(e.inputs, MGPU_F64, true),
                                         &gradients));
    ok(mgpu_trainer_update(fed.trainer));
    EXPECT_TRUE(same_bits(bounds_of(fed.model), extremes_of(e.inputs)));
}

TEST_P(Bounds, CountEachRowsInputsOutside) {
    for (const int64_t cols : {3, 260}) {
        auto options = model_options("");
        options.inference_batch_size = 100;
        const Model model(device, cols, 1, options);
        const Table ends =
            tabulate(2, cols, [](int64_t r, int64_t c) { return r ? 0.75 : -0.5 - c % 2; });
        ok(mgpu_model_write_bounds(model, &ends.values[0], &ends.values[cols], cols));
        Table x = random.uniform(cols == 3 ? 300 : 9, cols, 2);
        x(0, 0) = NAN, x(1, 1) = INFINITY, x(2, 2) = -INFINITY, x(3, 0) = 0.75, x(4, 0) = -0.5;
        for (const double margin : {0.0, 0.25}) {
            const Table expected = tabulate(x.rows, 1, [&](int64_t r, int64_t) {
                int count = 0;
                for (int64_t c = 0; c < cols; c++) {
                    const double more = margin * (ends(1, c) - ends(0, c));
                    count += !(x(r, c) >= ends(0, c) - more && x(r, c) <= ends(1, c) + more);
                }
                return count;
            });
            for (const mgpu_dtype type : {MGPU_F32, MGPU_F64}) {
                EXPECT_TRUE(
                    same_bits(outside(model, x, {type, 1, 1, 1, margin > 0}, margin), expected));
                const HostArray counts(Table(1, x.rows), margin > 0 ? MGPU_I32 : type, false);
                ok(mgpu_model_check_bounds(model, HostArray(x, type, margin > 0), margin, counts));
                EXPECT_TRUE(same_bits(transposed(counts.read()), expected));
            }
        }
    }
}

TEST_P(Bounds, FlagNoTrainingRowForItsRounding) {
    // A constant, a denormal, and a large mean with a small spread.
    const Table x = tabulate(50, 4, [&](int64_t r, int64_t c) {
        const double noise = double(random.below(1000)) / 997;
        return c == 0 ? 0.1 : c == 1 ? noise : c == 2 ? 1e-42 * double(r) : 1e9 + 0.1 + noise;
    });
    for (const mgpu_dtype trained_as : {MGPU_F32, MGPU_F64}) {
        for (const float scale : {1.0f, 0.3f}) {
            Recipe recipe(50, 4, 1, MGPU_LOSS_MSE);
            recipe.examples.inputs = x;
            recipe.examples.input_layout = {trained_as};
            recipe.model.standardize_inputs = true;
            recipe.data.input_scale = scale;
            const Job job(device, recipe);
            job.trainer.run(1);
            const std::string path = folder / "model";
            ok(mgpu_model_save(job.model, path.c_str()));
            mgpu_model *made;
            ok(mgpu_model_load(device, path.c_str(), nullptr, &made));
            const Model loaded(made);
            EXPECT_EQ(sum(outside(loaded, x, {MGPU_F32})), 0);
            EXPECT_EQ(sum(outside(loaded, x, {MGPU_F64})), 0);
            // Only doubles can tell 1e9 + 2 from the rest.
            const Table beyond = {{0.1, 0.5, 0, 1e9 + 2}, {0.1001, 0.5, 0, x(0, 3)}};
            EXPECT_TRUE(same_bits(outside(loaded, beyond, {MGPU_F64}),
                                  {{trained_as == MGPU_F64 ? 1.0 : 0.0}, {1}}));
        }
    }
}

TEST_P(Bounds, OfBytesHoldTheFloatsThatTheirOwnerScales) {
    Recipe recipe(2, 250, 1, MGPU_LOSS_MSE);
    const Table bytes = tabulate(2, 250, [](int64_t r, int64_t c) { return double(c + 5 * r); });
    recipe.examples.inputs = bytes;
    recipe.examples.input_layout = {MGPU_U8};
    const Job job(device, recipe);
    job.trainer.run(1);
    ok(mgpu_model_save(job.model, (folder / "model").c_str()));
    auto options = defaults(mgpu_model_options_init);
    options.input_scale = 1;
    mgpu_model *made;
    ok(mgpu_model_load(device, (folder / "model").c_str(), &options, &made));
    const Model loaded(made);
    for (const mgpu_dtype type : {MGPU_F32, MGPU_F64})
        EXPECT_EQ(sum(outside(loaded, bytes * (1 / 255.0), {type})), 0);
    EXPECT_EQ(sum(outside(loaded, (bytes + Table(1, 250, 1)) * (1 / 255.0))), 250);
}

void rewrite_bounds(const std::string &path, const char *text) {
    mgpu_tensors contents;
    ok(mgpu_checkpoint_read(path.c_str(), &contents));
    json_object_del(contents.metadata, "input_bounds");
    if (text)
        ok(mgpu_tensors_set_metadata(&contents, "input_bounds", text));
    ok(mgpu_checkpoint_write(nullptr, path.c_str(), &contents));
    mgpu_tensors_free(&contents);
}

TEST_P(Bounds, GoBackWithALoadAndOnWithAWarmStart) {
    const Recipe recipe = regression();
    const Examples first = rows_of(recipe.examples, 0, 8), rest = rows_of(recipe.examples, 8, 29);
    const std::string new_one = folder / "0", path = folder / "1";
    const UserSteps fed(device, recipe);
    ok(mgpu_trainer_save(fed.trainer, new_one.c_str()));
    fed.step(first);
    ok(mgpu_trainer_save(fed.trainer, path.c_str()));
    fed.step(rest);
    ok(mgpu_trainer_load(fed.trainer, path.c_str()));
    EXPECT_TRUE(same_bits(bounds_of(fed.model), extremes_of(first.inputs)));
    ok(mgpu_trainer_load(fed.trainer, new_one.c_str()));
    EXPECT_EQ(sum(outside(fed.model, first.inputs)), 8 * 6);

    Recipe later = recipe;
    later.examples = rest;
    const Job tuned(device, later);
    ok(mgpu_model_warm_start(tuned.model, path.c_str(), nullptr));
    tuned.trainer.run(0);
    EXPECT_TRUE(same_bits(bounds_of(tuned.model), extremes_of(first.inputs)));
    tuned.trainer.run(1);
    EXPECT_TRUE(same_bits(bounds_of(tuned.model), extremes_of(recipe.examples.inputs)));
    auto options = defaults(mgpu_warm_start_options_init);
    for (const char *layer : {"mlp/mlp_l0", "mlp/mlp_l1"}) {
        const Job fresh(device, later);
        options.exclude = layer;
        ok(mgpu_model_warm_start(fresh.model, path.c_str(), &options));
        fresh.trainer.run(1);
        EXPECT_TRUE(same_bits(bounds_of(fresh.model), extremes_of(rest.inputs))) << layer;
    }
}

TEST_P(Bounds, AreRefusedByNameWhereAFileHasNone) {
    const Recipe recipe = regression();
    const std::string path = folder / "model";
    const UserSteps fed(device, recipe), resumed(device, recipe), warm(device, recipe);
    fed.step(recipe.examples);
    ok(mgpu_trainer_save(fed.trainer, path.c_str()));
    mgpu_model *made;
    for (const char *text : {"{\"lowest\": [0], \"highest\": [1]}",
                             "{\"lowest\": [0,0,0,0,0,2], \"highest\": [1,1,1,1,1,1]}"}) {
        rewrite_bounds(path, text);
        EXPECT_TRUE(fails(mgpu_model_load(device, path.c_str(), nullptr, &made), MGPU_ERROR_DATA,
                          "input_bounds"));
    }
    rewrite_bounds(path, nullptr);
    ok(mgpu_model_load(device, path.c_str(), nullptr, &made));
    const Model loaded(made);
    ok(mgpu_trainer_load(resumed.trainer, path.c_str()));
    ok(mgpu_model_warm_start(warm.model, path.c_str(), nullptr));
    const Input x(device, recipe.examples.inputs);
    const Output counts(device, 37, 1);
    for (const Model *model : {&loaded, &resumed.model, &warm.model})
        EXPECT_TRUE(fails(mgpu_model_check_bounds(*model, x, 0, counts), MGPU_ERROR_NOT_FOUND,
                          "has no bounds"));
    resumed.step(recipe.examples);
    EXPECT_EQ(sum(outside(resumed.model, recipe.examples.inputs)), 0);
}

TEST_P(Bounds, CanBeCheckedByAnyThreadsAndInstances) {
    const Recipe recipe = regression();
    const UserSteps fed(device, recipe);
    mgpu_model *made;
    ok(mgpu_model_share(fed.model, device, &made));
    const Model instance(made);
    fed.step(rows_of(recipe.examples, 0, 8));
    const Table expected = outside(fed.model, recipe.examples.inputs);
    ASSERT_GT(sum(expected), 0);
    const HostArray x(recipe.examples.inputs, MGPU_F64, true);
    std::vector<std::future<void>> threads(4);
    for (size_t i = 0; i < threads.size(); i++)
        threads[i] = std::async(std::launch::async, [&, i] {
            Table counts(37, 1);
            for (int turn = 0; turn < 5; turn++)
                ok(mgpu_model_check_bounds(i % 2 ? instance : fed.model, x, 0,
                                           mgpu_matrix_packed(&counts(0, 0), MGPU_F64, 37, 1)));
            EXPECT_TRUE(same_bits(counts, expected));
        });
    for (auto &thread : threads)
        thread.get();
}

TEST_P(Bounds, CoverTheRowsOfAllRanks) {
    const Recipe recipe = regression(36);
    const Table expected = extremes_of(recipe.examples.inputs);
    for (const bool same_rows : {false, true})
        together(3, recipe, [&](Rank &me, Recipe mine) {
            mine.data.comm = std::exchange(mine.training.comm, nullptr);
            mine.data.same_rows = same_rows;
            if (!same_rows)
                mine.examples =
                    rows_of(recipe.examples, me.rank / 2 * 10, me.rank ? 26 * (me.rank / 2) : 10);
            const Job job(me.device, mine);
            job.trainer.run(1);
            EXPECT_TRUE(same_bits(bounds_of(job.model), expected));
        });
    together(3, recipe, [&](Rank &me, const Recipe &mine) {
        const UserSteps fed(me.device, mine);
        const auto options = every(1);
        ok(mgpu_trainer_use_folder(fed.trainer, folder.path().c_str(), &options));
        const Examples own = rows_of(recipe.examples, 12 * me.rank, 12);
        fed.step(own);
        // A checkpoint, whose time may come from a clock, changes no answer.
        EXPECT_TRUE(same_bits(bounds_of(fed.model), extremes_of(own.inputs)));
        fed.wait();
        EXPECT_TRUE(same_bits(bounds_of(fed.model), expected));
    });
    together(2, recipe, [&](Rank &me, const Recipe &mine) {
        const UserSteps fed(me.device, mine);
        ok(mgpu_trainer_use_folder(fed.trainer, folder.path().c_str(), nullptr));
        EXPECT_TRUE(same_bits(bounds_of(fed.model), expected));
        fed.step(rows_of(recipe.examples, 0, 1));
        ok(mgpu_trainer_finish(fed.trainer));
    });
}

} // namespace
} // namespace mgpu_test
