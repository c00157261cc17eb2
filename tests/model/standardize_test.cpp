// Models that standardise, and data sets that must be converted.
#include <cmath>
#include <filesystem>
#include <set>

#include "tests/comm/ranks.h"
#include "tests/model/host_array.h"
#include "tests/support/files.h"
#include "tests/support/job.h"

extern "C" {
#include "host/convert/export.h"
}

namespace mgpu_test {
namespace {

// A row of means, and one of deviations.
Table statistics_of(const Table &x) {
    const double share = 1.0 / static_cast<double>(x.rows);
    const Table first = slice_rows(x, 0, 1), mean = first + column_sums(x - first) * share;
    const Table variance = column_sums((x - mean) * (x - mean)) * share;
    return tabulate(2, x.cols, [&](int64_t r, int64_t c) {
        return r == 0 ? mean(0, c) : variance(0, c) > 0 ? std::sqrt(variance(0, c)) : 1;
    });
}

Table statistics_of(mgpu_model *model, mgpu_side side) {
    const mgpu_model_info *info = mgpu_model_describe(model);
    Table t(2, side == MGPU_SIDE_INPUTS ? info->inputs : info->outputs);
    ok(mgpu_model_read_statistics(model, side, &t(0, 0), &t(1, 0), t.cols));
    return t;
}

Table standardized(const Table &x, const Table &s) {
    return tabulate(x.rows, x.cols,
                    [&](int64_t r, int64_t c) { return (x(r, c) - s(0, c)) * (1 / s(1, c)); });
}

Table outputs_of(mgpu_model *model, const Table &x) {
    const HostArray y(Table(x.rows, mgpu_model_describe(model)->outputs), MGPU_F64, false);
    ok(mgpu_model_predict(model, HostArray(x, MGPU_F64, false), y));
    return y.read();
}

// Doubles, with columns that fp32 could not tell from constants, and one that is constant.
Recipe in_awkward_units(int64_t rows = 37, double offset = 1e9) {
    Recipe r(rows, 4, 2, MGPU_LOSS_MSE);
    Examples &e = r.examples;
    e.inputs = e.inputs * Table{{1, 1e-3, 0, 50}} + Table{{offset, 0, 0.1, -3}};
    e.targets = e.targets * Table{{1, 200}} + Table{{-offset, 7}};
    e.input_layout = {MGPU_F64, 0, 1, 1, true};
    e.target_layout = {MGPU_F64};
    r.model.standardize_inputs = r.model.standardize_targets = true;
    r.model.inference_batch_size = 16;
    return r;
}

class Standardizing : public BackendTest {
protected:
    void expect_statistics(mgpu_model *model, const Examples &e) {
        EXPECT_TRUE(
            close(statistics_of(model, MGPU_SIDE_INPUTS), statistics_of(e.inputs), 1e-6, 0));
        EXPECT_TRUE(
            close(statistics_of(model, MGPU_SIDE_TARGETS), statistics_of(e.targets), 1e-6, 0));
    }

    Recipe recipe = in_awkward_units();
    const Table &x = recipe.examples.inputs, &y = recipe.examples.targets;
    const TempDir folder;
};
MGPU_TEST_ON(backends, Standardizing);

TEST_P(Standardizing, PredictsAConstantTargetExactlyUntilItVaries) {
    recipe.examples.targets = y * Table{{1, 0}} + Table{{0, 3e-9}};
    recipe.model.members = 2;
    const Job job(device, recipe);
    job.trainer.run(6);
    const auto second_column = [&] {
        return slice_rows(transposed(outputs_of(job.model, x)), 1, 1);
    };
    EXPECT_TRUE(same_bits(second_column(), Table(1, x.rows, 3e-9)));

    Examples later = recipe.examples;
    later.targets = y + Table{{0, 0.5}};
    const Dataset data(device, later);
    Trainer(job.model, data, recipe.trainer_options()).run(5);
    EXPECT_GT(sum(second_column()) / static_cast<double>(x.rows), 0.02);
}

TEST_P(Standardizing, TrainsAsOnFloatsThatWereStandardisedBeforehand) {
    recipe.data.sample_size = 30;
    for (const Path &path : paths_of(device)) {
        SCOPED_TRACE(mgpu_executor_name(path.executor));
        recipe.model.executor = path.executor;
        recipe.model.precision = path.precision;
        const Job job(device, recipe);
        const Table in = statistics_of(job.model, MGPU_SIDE_INPUTS),
                    out = statistics_of(job.model, MGPU_SIDE_TARGETS);
        Recipe plain = recipe;
        plain.examples = {standardized(x, in), standardized(y, out), {}, {}};
        plain.model.standardize_inputs = plain.model.standardize_targets = false;
        const Job twin(device, plain);
        EXPECT_TRUE(same_bits(job.weights_at(6), twin.weights_at(6)));
        EXPECT_TRUE(
            same_bits(outputs_of(job.model, x),
                      outputs_of(twin.model, plain.examples.inputs) * slice_rows(out, 1, 1) +
                          slice_rows(out, 0, 1)));
    }
}

TEST_P(Standardizing, DoublesAndBytesWithLabelsTrainAsFloatsDo) {
    Recipe floats, doubles, bytes;
    doubles.examples.input_layout.type = MGPU_F64;
    doubles.examples.target_layout.type = MGPU_U8;
    EXPECT_TRUE(same_bits(Job(device, doubles).weights_at(7), Job(device, floats).weights_at(7)));
    bytes.examples.inputs = Random(2).integers(37, 6, 256);
    bytes.examples.input_layout.type = MGPU_U8;
    bytes.model.standardize_inputs = true;
    EXPECT_TRUE(close(statistics_of(Job(device, bytes).model, MGPU_SIDE_INPUTS),
                      statistics_of(bytes.examples.inputs * (1.0f / 255)), 1e-14, 0));
}

// A window gets 1/64 of the cap: four batches, or two if it is streamed, of the eight in an epoch.
TEST_P(Standardizing, BitsDependNeitherOnWindowsNorOnStreamingNorOnARestart) {
    recipe = in_awkward_units(701);
    recipe.training.batch_size = 96;
    const Job whole(device, recipe);
    const Parameters expected = whole.weights_at(17);
    const Device small(GetParam(), [](mgpu_device_options &o) { o.memory_limit = 640000; });
    const HostArray inputs(x, MGPU_F64, true), targets(y, MGPU_F64, false);
    for (const bool stream : {false, true}) {
        recipe.data.always_stream = stream;
        recipe.data.batch_size = 96;
        mgpu_dataset *data = nullptr;
        ok(mgpu_dataset_create(small, inputs, targets, &recipe.data, &data));
        for (const int64_t last : {6, 17}) {
            const Model model(small, 4, 2, recipe.model);
            const Trainer trainer(model, data, recipe.trainer_options());
            if (last == 17) {
                const double other[4] = {1, 2, 3, 4};
                ok(mgpu_model_write_statistics(model, MGPU_SIDE_INPUTS, other, other, 4));
                ok(mgpu_trainer_load(trainer, (folder / "dump").c_str()));
            }
            trainer.run(last);
            ok(mgpu_trainer_save(trainer, (folder / "dump").c_str()));
            EXPECT_TRUE(last < 17 || same_bits(model.read(), expected)) << stream;
            EXPECT_TRUE(same_bits(statistics_of(model, MGPU_SIDE_INPUTS),
                                  statistics_of(whole.model, MGPU_SIDE_INPUTS)));
        }
        mgpu_dataset_destroy(data);
    }
}

TEST_P(Standardizing, TheProjectorShowsTheActivationsOfStandardisedRows) {
    const Job job(device, recipe);
    recipe.examples = {standardized(x, statistics_of(job.model, MGPU_SIDE_INPUTS)), y, {}, {}};
    recipe.model.standardize_inputs = false;
    const Job twin(device, recipe);
    const auto files_of = [&](const Job &of) {
        ok(mgpu_projector_write_activations(folder.path().c_str(), of.model, of.data, 0, nullptr));
        std::set<std::string> contents;
        for (const auto &entry : std::filesystem::recursive_directory_iterator(folder.path()))
            if (entry.is_regular_file() &&
                entry.path().string().find("tfevents") == std::string::npos)
                contents.insert(read_file(entry.path()));
        std::filesystem::remove_all(folder.path());
        return contents;
    };
    const std::set<std::string> expected = files_of(twin);
    EXPECT_FALSE(expected.empty());
    EXPECT_TRUE(files_of(job) == expected);
}

TEST_P(Standardizing, ObservesOverCallsWithWeightsThatHideNaN) {
    const Model model(device, 4, 2, recipe.model);
    const mgpu_matrix none = {};
    ok(mgpu_model_observe(model, Input(device, slice_rows(x, 0, 5), {MGPU_F64}),
                          Input(device, slice_rows(y, 0, 5), {MGPU_F64}), none));
    ok(mgpu_model_observe(model, Input(device, Table(0, 4)), none, none));
    Table dirty = x, weights(1, 37, 1);
    dirty(20, 1) = NAN;
    weights(0, 20) = 0;
    weights(0, 21) = 2;
    ok(mgpu_model_observe(model, HostArray(dirty, MGPU_F64, true), HostArray(y, MGPU_F64, false),
                          HostArray(weights, MGPU_F32, false)));
    ok(mgpu_model_standardize(model, nullptr));
    std::vector<int64_t> counted = {0, 1, 2, 3, 4};
    for (int64_t r = 0; r < 37; r++)
        counted.push_back(r == 20 ? 21 : r);
    expect_statistics(model, {pick_rows(x, counted), pick_rows(y, counted), {}, {}});
    EXPECT_EQ(statistics_of(model, MGPU_SIDE_INPUTS)(1, 2), 1);
}

TEST_P(Standardizing, RefusesWhatItCannotUse) {
    const Model model(device, 4, 2, recipe.model), plain(device, 4, 2, model_options("7"));
    const mgpu_matrix none = {};
    const Input inputs(device, x, {MGPU_F64}), targets(device, y, {MGPU_F64});
    const Output outputs(device, 37, 2);
    EXPECT_TRUE(refused(mgpu_model_predict(model, inputs, outputs), "mgpu_model_standardize"));
    EXPECT_TRUE(refused(mgpu_model_standardize(model, nullptr), "observed no row of its inputs"));
    EXPECT_TRUE(refused(mgpu_model_observe(plain, inputs, targets, none), "standardises nothing"));
    EXPECT_TRUE(refused(mgpu_model_observe(model, inputs, inputs, none), "targets is [37, 4]"));
    EXPECT_TRUE(refused(mgpu_model_observe(model, inputs, targets, targets), "row_weights"));

    Table dirty = y;
    dirty(30, 1) = INFINITY;
    ok(mgpu_model_observe(model, inputs, Input(device, dirty, {MGPU_F64}), none));
    EXPECT_TRUE(fails(mgpu_model_standardize(model, nullptr), MGPU_ERROR_DATA,
                      "column 1 (from 0) of the targets"));
    double values[4] = {1, 1, 0, 1};
    EXPECT_TRUE(refused(mgpu_model_read_statistics(model, MGPU_SIDE_INPUTS, values, values, 4),
                        "no statistics"));
    ok(mgpu_model_observe(model, inputs, targets, Input(device, Table(37, 1, -1))));
    EXPECT_TRUE(fails(mgpu_model_standardize(model, nullptr), MGPU_ERROR_DATA, "negative"));
    ok(mgpu_model_observe_dataset(model, Dataset(device, recipe.examples)));
    ok(mgpu_model_standardize(model, nullptr));
    expect_statistics(model, recipe.examples);

    const auto write = [&](mgpu_model *to, int64_t count) {
        return mgpu_model_write_statistics(to, MGPU_SIDE_INPUTS, values, values, count);
    };
    EXPECT_TRUE(refused(write(model, 4), "column 2 of the inputs"));
    EXPECT_TRUE(refused(write(model, 2), "4 columns"));
    EXPECT_TRUE(refused(write(plain, 4), "standardize_inputs"));
    Recipe classes;
    classes.model.standardize_targets = true;
    EXPECT_TRUE(refused(plan(device, classes), "for a regression"));
}

TEST_P(Standardizing, ATrainerKeepsTheStatisticsThatTheModelHas) {
    const Model model(device, 4, 2, recipe.model);
    const double given[2] = {3, 4};
    ok(mgpu_model_write_statistics(model, MGPU_SIDE_TARGETS, given, given, 2));
    const Dataset data(device, recipe.examples);
    const Trainer trainer(model, data, recipe.trainer_options());
    EXPECT_TRUE(same_bits(statistics_of(model, MGPU_SIDE_TARGETS), {{3, 4}, {3, 4}}));
    EXPECT_TRUE(close(statistics_of(model, MGPU_SIDE_INPUTS), statistics_of(x), 1e-6, 0));
}

TEST_P(Standardizing, EvaluationReportsErrorsInTheUsersUnits) {
    for (const bool standardizes : {true, false}) {
        if (!standardizes)
            recipe = Recipe(37, 4, 2, MGPU_LOSS_MSE);
        const Job job(device, recipe);
        job.trainer.run(5);
        const Table errors = outputs_of(job.model, x) - y, spread = statistics_of(y);
        const Table squares = column_sums(errors * errors) * (1.0 / 37);
        const mgpu_scores scores = job.model.evaluate(job.data, MGPU_LOSS_MSE);
        EXPECT_NEAR(scores.rmse / std::sqrt(sum(squares) / 2), 1, 1e-6);
        const double unexplained = (squares(0, 0) / std::pow(spread(1, 0), 2) +
                                    squares(0, 1) / std::pow(spread(1, 1), 2)) /
                                   2;
        EXPECT_NEAR(scores.r_squared, 1 - unexplained, 1e-5);
        EXPECT_NEAR(scores.loss, standardizes ? unexplained : sum(squares) / 2, 1e-5);
    }
    const Job classifier(device, Recipe());
    EXPECT_TRUE(std::isnan(classifier.model.evaluate(classifier.data, {}).rmse));
}

// Rank 1 has no rows. Then rank 2 changes its statistics, and must take rank 0's again.
TEST_P(Standardizing, RanksPoolTheirRowsAndFollowTheFirst) {
    const Job alone(device, recipe);
    const mgpu_scores expected = alone.model.evaluate(alone.data, MGPU_LOSS_MSE);
    on_ranks(std::vector<std::string>(3, GetParam()), [&](Rank &me) {
        ok(me.create());
        Recipe mine = recipe;
        const int64_t first = me.rank == 0 ? 0 : 10, rows = std::vector{10, 0, 27}[me.rank];
        mine.examples.inputs = slice_rows(x, first, rows);
        mine.examples.targets = slice_rows(y, first, rows);
        mine.data.comm = me.comm;
        const Job job(me.device, mine);
        expect_statistics(job.model, recipe.examples);
        const mgpu_scores scores = job.model.evaluate(job.data, MGPU_LOSS_MSE);
        EXPECT_NEAR(scores.rmse / expected.rmse, 1, 1e-5);
        EXPECT_NEAR(scores.r_squared, expected.r_squared, 1e-5);
        job.trainer.run(1);
        const double other[2] = {3, 4};
        if (me.rank == 2)
            ok(mgpu_model_write_statistics(job.model, MGPU_SIDE_TARGETS, other, other, 2));
        job.trainer.run(2);
        expect_statistics(job.model, recipe.examples);
    });
}

// Each rank's slice of a batch is long enough to be converted by itself.
TEST_P(Standardizing, RanksWithTheSameRowsConvertTheirOwnSlices) {
    if (simulated())
        recipe = Recipe(37, 4, 2, MGPU_LOSS_MSE);
    else
        recipe = Recipe(300, 4200, 2, MGPU_LOSS_MSE);
    recipe.training.batch_size = simulated() ? 8 : 128;
    recipe.data.same_rows = true;
    on_ranks(std::vector<std::string>(2, GetParam()), [&](Rank &me) {
        ok(me.create());
        Recipe floats = recipe;
        floats.data.comm = me.comm;
        Recipe doubles = floats;
        doubles.examples.target_layout.type = MGPU_F64;
        const Parameters expected = Job(me.device, floats).weights_at(4);
        EXPECT_TRUE(same_bits(Job(me.device, doubles).weights_at(4), expected));
    });
}

class SavedStatistics : public Standardizing {
protected:
    using Loaded = std::unique_ptr<mgpu_model, void (*)(mgpu_model *)>;

    Loaded load(const std::string &from) {
        mgpu_model *model = nullptr;
        ok(mgpu_model_load(device, from.c_str(), nullptr, &model));
        return {model, mgpu_model_destroy};
    }

    mgpu_status export_to(const std::string &to, decltype(mgpu_export_tf) *write) {
        const mgpu_logger quiet = {};
        mgpu_source source;
        ok(mgpu_source_read(path.c_str(), {}, &source));
        const mgpu_model_options model = defaults(mgpu_model_options_init);
        const mgpu_export_options options = {&model, false};
        const mgpu_status status = write(&source, &options, to.c_str(), &quiet);
        mgpu_source_free(&source);
        return status;
    }

    const std::string path = folder / "saved.safetensors";
};
MGPU_TEST_ON(backends, SavedStatistics);

TEST_P(SavedStatistics, AreLoadedWithTheScaleAndTheSettings) {
    recipe.data.input_scale = 0.5;
    recipe.model.activation = MGPU_ACTIVATION_LEAKY_RELU;
    recipe.model.leaky_slope = 0.25;
    recipe.training.loss = MGPU_LOSS_HUBER;
    recipe.training.huber_delta = 0.125;
    const Job job(device, recipe);
    job.trainer.run(2);
    ok(mgpu_trainer_save(job.trainer, path.c_str()));
    const Loaded loaded = load(path);
    EXPECT_TRUE(same_bits(outputs_of(loaded.get(), x), outputs_of(job.model, x)));
    const Table errors = standardized(outputs_of(job.model, x), statistics_of(y)) -
                         standardized(y, statistics_of(y));
    double huber = 0;
    for (const double e : errors.values)
        huber += std::abs(e) < 0.125 ? e * e / 2 : 0.125 * (std::abs(e) - 0.0625);
    mgpu_scores scores;
    ok(mgpu_model_evaluate(loaded.get(), job.data, MGPU_LOSS_HUBER, &scores));
    EXPECT_NEAR(scores.loss, huber / (37 * 2), 1e-5);

    const auto resume = [&] {
        return mgpu_trainer_load(Job(device, recipe).trainer, path.c_str());
    };
    recipe.data.input_scale = 1;
    EXPECT_TRUE(refused(resume(), "input_scale is 0.5 there, but 1.0 here"));
    recipe.data.input_scale = 0.5;
    recipe.model.standardize_targets = false;
    EXPECT_TRUE(refused(resume(), "the targets are standardised in"));
    recipe.model.leaky_slope = 0.5;
    EXPECT_TRUE(refused(resume(), "leaky slope"));
}

TEST_P(SavedStatistics, GoWithTheirLayersInAWarmStart) {
    recipe.data.input_scale = 0.5;
    const Job job(device, recipe);
    ok(mgpu_model_save(job.model, path.c_str()));
    recipe.model.seed = 5;
    recipe.model.scope = "student";
    const Model whole(device, 4, 2, recipe.model), trunk(device, 4, 3, recipe.model);
    ok(mgpu_model_warm_start(whole, path.c_str(), nullptr));
    EXPECT_TRUE(same_bits(outputs_of(whole, x), outputs_of(job.model, x)));

    auto options = defaults(mgpu_warm_start_options_init);
    options.exclude = "mlp_l1";
    ok(mgpu_model_warm_start(trunk, path.c_str(), &options));
    EXPECT_TRUE(
        same_bits(statistics_of(trunk, MGPU_SIDE_INPUTS), statistics_of(whole, MGPU_SIDE_INPUTS)));
    double values[3];
    EXPECT_TRUE(refused(mgpu_model_read_statistics(trunk, MGPU_SIDE_TARGETS, values, values, 3),
                        "no statistics"));
    EXPECT_EQ(device.log.find("another function"), std::string::npos);
    const Model plain(device, 4, 2, model_options("7"));
    const Parameters initial = plain.read();
    EXPECT_TRUE(refused(mgpu_model_warm_start(plain, path.c_str(), nullptr),
                        "standardising the inputs is on in"));
    EXPECT_TRUE(same_bits(plain.read(), initial));
    options.exclude = "";
    options.allow_other_function = true;
    ok(mgpu_model_warm_start(plain, path.c_str(), &options));
    EXPECT_TRUE(same_bits(plain.read(), job.model.read()));
    EXPECT_NE(device.log.find("but off in this model"), std::string::npos);
}

TEST_P(SavedStatistics, AreFoldedIntoAnExport) {
    ok(mgpu_model_save(Job(device, recipe).model, path.c_str()));
    EXPECT_TRUE(fails(export_to(folder / "no", mgpu_export_tf), MGPU_ERROR_UNSUPPORTED,
                      "column 0 of the inputs"));
    recipe = in_awkward_units(37, 20);
    for (const char *layers : {"7", "none"}) {
        recipe.model.layers = layers;
        const Job job(device, recipe);
        job.trainer.run(3);
        ok(mgpu_trainer_save(job.trainer, path.c_str()));
        for (const auto write : {mgpu_export_tf, mgpu_export_torch}) {
            const std::string to = folder / (write == mgpu_export_tf ? "tf" : "torch.safetensors");
            ok(export_to(to, write));
            EXPECT_TRUE(close(standardized(outputs_of(load(to).get(), x), statistics_of(y)),
                              standardized(outputs_of(job.model, x), statistics_of(y)), 1e-4));
        }
    }
    recipe.model.output_activation = MGPU_ACTIVATION_RELU;
    ok(mgpu_model_save(Job(device, recipe).model, path.c_str()));
    EXPECT_TRUE(fails(export_to(folder / "no", mgpu_export_torch), MGPU_ERROR_UNSUPPORTED,
                      "output activation"));
}

} // namespace
} // namespace mgpu_test
