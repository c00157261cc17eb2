// The cap on a device's memory, sizing a job, and streaming the data that does not fit.
#include <dlfcn.h>

#include <filesystem>

extern "C" {
#include "host/data/batch_reader.h"
#include "host/device/dry_run.h"
#include "tools/datafiles/idx.h"
#include "tools/datafiles/split.h"
}
#include "tests/summary/log.h"
#include "tests/support/files.h"
#include "tests/support/job.h"

namespace mgpu_test {
namespace {

constexpr int64_t KiB = 1 << 10, MiB = 1 << 20;

// A window is 1/64 of the cap, and so here holds few rows unless the batch is larger.
constexpr int64_t small_cap = 256 * KiB;

Device capped(const std::string &backend, int64_t limit, bool growth = true) {
    return Device(backend, [=](mgpu_device_options &options) {
        options.memory_limit = limit;
        options.memory_growth = growth;
    });
}

const mgpu_memory_use &use_of(const Device &device) {
    return *mgpu_device_memory(device);
}

mgpu_status alloc(const Device &device, int64_t bytes, void **memory = nullptr) {
    void *unused;
    return mgpu_device_alloc(device, bytes, memory ? memory : &unused);
}

// The recipe's arrays in host memory, and a data set over them.
class HostData {
public:
    HostData(const Device &device, const Recipe &recipe)
        : inputs(host_, recipe.examples.inputs, recipe.examples.input_layout),
          targets(host_, recipe.examples.targets, recipe.examples.target_layout) {
        ok(mgpu_dataset_create(device, inputs, targets, &recipe.data, &handle_));
    }
    ~HostData() { mgpu_dataset_destroy(handle_); }
    operator mgpu_dataset *() const { return handle_; }
    bool streams() const { return handle_->streams; }

private:
    Device host_{"portable", 1};
    mgpu_dataset *handle_ = nullptr;

public:
    const Input inputs, targets;
};

struct HostJob {
    HostJob(const Device &device, const Recipe &recipe)
        : data(device, recipe),
          model(device, recipe.examples.inputs.cols, recipe.outputs, recipe.model),
          trainer(model, data, recipe.trainer_options()) {}

    Parameters weights_at(int64_t step) const {
        trainer.run(step);
        return model.read();
    }

    HostData data;
    Model model;
    Trainer trainer;
};

// Under small_cap, a window has 19 rows: two batches. An epoch is 5 steps in 3 windows.
Recipe streamed(int64_t rows = 37, mgpu_loss_kind loss = MGPU_LOSS_CROSS_ENTROPY) {
    Recipe recipe(rows, 49, 3, loss);
    recipe.model = model_options("4", 0.8f);
    recipe.model.inference_batch_size = 7;
    recipe.data.always_stream = true;
    recipe.data.batch_size = 8;
    return recipe;
}

Recipe unstreamed(Recipe recipe) {
    recipe.data.always_stream = false;
    return recipe;
}

// ---- The cap ----

class Cap : public BackendTest {
    const ScopedVariable chunks_{"MGPU_SEPARATE_ALLOCATIONS", "0"};
};
MGPU_TEST_ON(backends, Cap);

TEST_P(Cap, IsTheSmallerOfTheFractionAndTheLimit) {
    const int64_t total = device.info.memory_bytes;
    EXPECT_EQ(use_of(device).cap, device.is_gpu() ? static_cast<int64_t>(0.95 * total) : total);
    for (int64_t limit : {total / 8, total / 2}) {
        const Device own(GetParam(), [&](mgpu_device_options &options) {
            options.memory_fraction = 0.25;
            options.memory_limit = limit;
        });
        EXPECT_EQ(use_of(own).cap, device.is_gpu() ? std::min(limit, total / 4) : limit);
        EXPECT_EQ(use_of(own).held, 0);
    }
    EXPECT_EQ(mgpu_device_memory(nullptr), nullptr);
}

TEST_P(Cap, RefusesBadOptions) {
    mgpu_device *made = nullptr;
    auto options = defaults(mgpu_device_options_init);
    for (double fraction : {0.0, 1.01, double{NAN}}) {
        options.memory_fraction = fraction;
        EXPECT_TRUE(refused(mgpu_device_create(&options, &made), "memory_fraction"));
    }
    options.memory_fraction = 1;
    options.memory_limit = -1;
    EXPECT_TRUE(refused(mgpu_device_create(&options, &made), "memory_limit is -1"));
}

TEST_P(Cap, CanBeUsedToItsLastByteAndNoFurther) {
    for (bool growth : {true, false}) {
        const Device own = capped(GetParam(), 8 * MiB, growth);
        const mgpu_memory_use &use = use_of(own);
        void *large;
        ok(alloc(own, 1));
        EXPECT_EQ(use.held, growth ? 256 : 8 * MiB);
        ok(alloc(own, 8 * MiB - 256, &large));
        EXPECT_TRUE(fails(alloc(own, 1), MGPU_ERROR_MEMORY,
                          "(8388864 bytes), over its cap of 8 MiB (8388608 bytes)"));
        EXPECT_EQ(use.held, 8 * MiB);
        mgpu_device_free(own, large);
        EXPECT_EQ(use.used, 256);
        EXPECT_EQ(use.peak, 8 * MiB);
        EXPECT_EQ(use.held, growth ? 256 : 8 * MiB);
    }
}

TEST_P(Cap, ByDefaultGrowsInChunksThatDouble) {
    const Device own(GetParam());
    for (int64_t held : {2, 2, 4, 4, 8, 8, 8, 8, 16}) {
        ok(alloc(own, MiB));
        EXPECT_EQ(use_of(own).held, held * MiB);
    }
    EXPECT_EQ(use_of(own).used, 9 * MiB);
}

TEST_P(Cap, AJobFitsUnderExactlyItsSize) {
    for (const Path &path : paths_of(device)) {
        Recipe recipe = unstreamed(streamed());
        recipe.data.sample_size = 30;
        recipe.model.executor = path.executor;
        recipe.model.precision = path.precision;
        const Device tiny = capped(GetParam(), 256, false);
        ok(mgpu_dry_run_begin(tiny));
        const int64_t size = (HostJob(tiny, recipe), use_of(tiny).peak);
        mgpu_dry_run_end(tiny);
        EXPECT_EQ(use_of(tiny).peak, 0);
        EXPECT_EQ(use_of(tiny).held, 256);
        EXPECT_EQ(tiny.log, "");

        const Device exact = capped(GetParam(), size);
        const HostJob job(exact, recipe);
        job.trainer.run(6);
        job.model.evaluate(job.data, recipe.training.loss);
        EXPECT_FALSE(job.data.streams());
        EXPECT_EQ(use_of(exact).peak, size);
    }
}

// ---- Streaming ----

class Streaming : public testing::TestWithParam<std::string> {
protected:
    void TearDown() override { EXPECT_EQ(device.warnings, 0) << device.log; }

    void expect_same_bits(const Recipe &recipe, int64_t steps) {
        const HostJob job(device, recipe), twin(device, unstreamed(recipe));
        ASSERT_TRUE(job.data.streams() && !twin.data.streams());
        const int64_t peak = use_of(device).peak;
        EXPECT_TRUE(same_bits(job.weights_at(steps), twin.weights_at(steps)));
        const mgpu_scores scores = job.model.evaluate(job.data, recipe.training.loss),
                          expected = twin.model.evaluate(twin.data, recipe.training.loss);
        EXPECT_EQ(scores.loss, expected.loss);
        EXPECT_EQ(scores.rows, expected.rows);
        EXPECT_EQ(use_of(device).peak, peak);
    }

    static Recipe on(Path path, Recipe recipe) {
        recipe.model.executor = path.executor;
        recipe.model.precision = path.precision;
        return recipe;
    }

    const Device device = capped(GetParam(), small_cap);
};
MGPU_TEST_ON(backends, Streaming);

TEST_P(Streaming, GivesTheSameBitsOnEveryExecutor) {
    for (const Path &path : paths_of(device)) {
        SCOPED_TRACE(testing::Message() << "executor " << path.executor);
        expect_same_bits(on(path, streamed()), 7);
    }
}

// An epoch ends with a window, within one, in the only one, and with the only batch.
TEST_P(Streaming, WhereverAnEpochEnds) {
    for (int64_t rows : {32, 24, 17, 16, 5})
        for (bool shuffle : {true, false}) {
            SCOPED_TRACE(testing::Message() << rows << " rows, shuffle " << shuffle);
            Recipe recipe = streamed(rows);
            recipe.model.executor = simulated() ? MGPU_EXECUTOR_LAYERED : MGPU_EXECUTOR_AUTO;
            recipe.training.shuffle = shuffle;
            expect_same_bits(recipe, 2 * ((rows + 7) / 8) + 1);
        }
}

TEST_P(Streaming, SamplesOfAnyTypeAndStrides) {
    Random random(test_seed());
    for (int trial = 0; trial < 8; trial++) {
        SCOPED_TRACE(trial);
        const bool bytes = trial % 2, values = trial % 4 >= 2;
        Recipe recipe = streamed(60, values ? MGPU_LOSS_MSE : MGPU_LOSS_CROSS_ENTROPY);
        Examples &e = recipe.examples;
        if (bytes)
            e.inputs = random.integers(60, 201, 256);
        e.input_layout = random_strides(random, 60, e.inputs.cols, bytes ? MGPU_U8 : MGPU_F32);
        e.target_layout = random_strides(random, 60, e.targets.cols,
                                         values      ? MGPU_F32
                                         : trial < 4 ? MGPU_U8
                                                     : MGPU_I32);
        e.input_layout.transposed = trial >= 4;
        recipe.model.executor = MGPU_EXECUTOR_LAYERED;
        recipe.data.sample_size = 27;
        recipe.data.seed = recipe.training.seed = trial;
        expect_same_bits(recipe, 5);
    }
}

TEST_P(Streaming, WhenHooksReadTheSameDataAndAfterARestart) {
    const Recipe recipe = on({MGPU_EXECUTOR_LAYERED, MGPU_PRECISION_FP32}, streamed());
    const Parameters expected = HostJob(device, unstreamed(recipe)).weights_at(12);
    const TempDir folder;
    HostJob job(device, recipe), resumed(device, recipe);
    job.trainer.watch_every(3, [&](const mgpu_progress &at) {
        job.model.evaluate(job.data, recipe.training.loss);
        return mgpu_trainer_save(job.trainer, (folder / std::to_string(at.step)).c_str());
    });
    EXPECT_TRUE(same_bits(job.weights_at(12), expected));
    for (const char *step : {"9", "3"}) { // in the short batch's window, and in mid-window
        ok(mgpu_trainer_load(resumed.trainer, (folder / step).c_str()));
        EXPECT_TRUE(same_bits(resumed.weights_at(12), expected)) << step;
    }
}

TEST_P(Streaming, BatchesLargerThanTheDataSetWasToldOf) {
    Recipe recipe = on({MGPU_EXECUTOR_LAYERED, MGPU_PRECISION_FP32}, streamed(70));
    recipe.training.batch_size = 25;
    recipe.model.inference_batch_size = 30;
    const HostJob job(device, recipe), twin(device, unstreamed(recipe));
    EXPECT_TRUE(same_bits(job.weights_at(4), twin.weights_at(4)));
    const int64_t used = use_of(device).used;
    EXPECT_EQ(job.model.evaluate(job.data, recipe.training.loss).loss,
              twin.model.evaluate(twin.data, recipe.training.loss).loss);
    EXPECT_EQ(use_of(device).used, used);
}

// Later windows are on their way behind the step that diverges.
TEST_P(Streaming, StopsAtALatchedStep) {
    for (const Path &path : paths_of(device)) {
        for (int64_t row : {9, 36}) {
            Recipe recipe = on(path, streamed());
            recipe.training.shuffle = false;
            const HostJob twin(device, unstreamed(recipe));
            recipe.examples.inputs(row, 2) = NAN;
            const HostJob job(device, recipe);
            ok(mgpu_trainer_run(job.trainer, 1)); // so that the next stride is long
            EXPECT_TRUE(fails(mgpu_trainer_run(job.trainer, 8), MGPU_ERROR_NON_FINITE,
                              "step " + std::to_string(row / 8 + 1)));
            EXPECT_TRUE(same_bits(job.model.read(), twin.weights_at(row / 8)));
        }
    }
}

TEST_P(Streaming, MovesOnlyTheSliceThatIsWanted) {
    const Recipe recipe = streamed(35);
    const HostData data(device, recipe), twin(device, unstreamed(recipe));
    const auto slice = [&](const mgpu_dataset *dataset, int64_t first, int64_t rows) {
        mgpu_batch_reader feed;
        int64_t reached = 0;
        ok(mgpu_batch_reader_init(&feed, dataset, {8, true, 3, 2, 3, false, {}, {}}));
        ok(mgpu_batch_reader_reach(&feed, 1, first, 35 - first, &reached));
        EXPECT_EQ(reached, dataset->streams && first < 32 ? 16 - first % 16 : 35 - first);
        const Output out(device, rows, 49);
        const mgpu_gather_args args = {
            mgpu_batch_reader_batch(&feed, {mgpu_batch_reader_position(&feed, first) + 2, nullptr},
                                    rows)
                .inputs,
            0, out};
        ok(dataset->device->backend->gather(device, &args));
        mgpu_batch_reader_release(&feed);
        return out.read();
    };
    for (int64_t first = 0; first < 35; first += 8) {
        const int64_t rows = first < 32 ? 3 : 1;
        EXPECT_TRUE(same_bits(slice(data, first, rows), slice(twin, first, rows))) << first;
    }
    EXPECT_EQ(largest_magnitude(slice_rows(slice(data, 0, 4), 3, 1)), 0);
}

TEST_P(Streaming, GathersLargeWindowsWithSeveralThreads) {
    const Device own(GetParam(), 3);
    Recipe recipe(3500, 2, 2);
    recipe.model = model_options("");
    recipe.training.batch_size = 3400;
    const Parameters expected = HostJob(own, recipe).weights_at(2);
    recipe.data.always_stream = true;
    EXPECT_TRUE(same_bits(HostJob(own, recipe).weights_at(2), expected));
}

TEST_P(Streaming, LeavesTheSameSummariesAndProjection) {
    const Device own = capped(GetParam(), MiB); // for windows of 78 rows
    Recipe recipe = on({MGPU_EXECUTOR_LAYERED, MGPU_PRECISION_FP32}, streamed(120));
    recipe.data.sample_size = 100;
    recipe.training.batch_size = recipe.model.inference_batch_size = 30;
    const TempDir folders[2];
    for (bool stream : {false, true}) {
        recipe.data.always_stream = stream;
        const Events events(own, folders[stream].path(), MiB / 4);
        const HostJob job(own, recipe);
        auto options = defaults(mgpu_summary_options_init);
        options.every_steps = 2;
        options.test_set = job.data;
        ok(mgpu_trainer_add_summaries(job.trainer, events, &options));
        job.trainer.run(2);
        ok(mgpu_projector_write_activations(folders[stream].path().c_str(), job.model, job.data, 0,
                                            nullptr));
    }
    const Log expected(folders[0].path()), log(folders[1].path());
    int histograms = 0, tables = 0;
    for (const std::string &tag : expected.tags()) {
        if (expected.steps(tag).back() != 2 ||
            expected.at(tag, 2).kind_case != MGPU__TF__VALUE__KIND_HISTOGRAM)
            continue;
        EXPECT_EQ(log.at(tag, 2).histogram->sum, expected.at(tag, 2).histogram->sum) << tag;
        histograms++;
    }
    const std::string curve = "test/class_1/pr_curves";
    EXPECT_TRUE(same_bits(log.curve(curve, 2), expected.curve(curve, 2)));
    for (const auto &file : std::filesystem::recursive_directory_iterator(folders[0].path())) {
        const std::string name = file.path().lexically_relative(folders[0].path());
        if (!file.is_regular_file() || name.find("tfevents") != std::string::npos)
            continue;
        EXPECT_EQ(read_file(folders[1] / name), read_file(file.path())) << name;
        tables++;
    }
    EXPECT_GE(histograms, 6);
    EXPECT_GE(tables, 2);
}

// ---- Giving way ----

class GivingWay : public BackendTest {
protected:
    // A loss keeps partial sums for each multiprocessor: in a model's scores, and in a trainer.
    int64_t cap_with_room_for(int64_t bytes) const {
        int64_t scratch = 0;
        ok(mgpu_loss_scratch_size(device, &scratch));
        return bytes + 2 * scratch;
    }
};
MGPU_TEST_ON(gpu_backends, GivingWay);

// The data is 196 KB, and the rest of the job is `width` times 1 KB or so.
Recipe crowded(const char *width) {
    Recipe recipe = unstreamed(streamed(1000));
    recipe.model.layers = width;
    recipe.model.executor = MGPU_EXECUTOR_LAYERED;
    return recipe;
}

TEST_P(GivingWay, DataStreamsWhenItDoesNotFitBesideTheRest) {
    for (auto [cap, width, at_first, in_the_end] : {std::tuple{small_cap, "4", false, false},
                                                    {small_cap, "96", false, true},
                                                    {128 * KiB, "4", true, true}}) {
        const Device own = capped(GetParam(), cap_with_room_for(cap));
        const Recipe recipe = crowded(width);
        EXPECT_EQ(HostData(own, recipe).streams(), at_first);
        const HostJob job(own, recipe);
        EXPECT_EQ(job.data.streams(), in_the_end);
        EXPECT_TRUE(same_bits(job.weights_at(3), HostJob(device, recipe).weights_at(3)));
    }
}

TEST_P(GivingWay, EvenToItsOwnOrder) {
    const Recipe recipe = crowded("4");
    const int64_t size = (HostJob(device, recipe), use_of(device).peak);
    const Device own = capped(GetParam(), size - 1);
    const HostJob job(own, recipe);
    EXPECT_TRUE(job.data.streams());
    EXPECT_TRUE(same_bits(job.weights_at(3), HostJob(device, recipe).weights_at(3)));
}

TEST_P(GivingWay, NotInVainAndNotUnderATrainer) {
    const int64_t cap = cap_with_room_for(small_cap);
    const Device own = capped(GetParam(), cap);
    const Recipe recipe = crowded("4");
    const HostData data(own, recipe);
    const Model model(own, 49, 3, recipe.model);
    EXPECT_TRUE(fails(alloc(own, cap), MGPU_ERROR_MEMORY, "over its cap"));
    {
        const Trainer trainer(model, data, recipe.trainer_options());
        EXPECT_TRUE(fails(alloc(own, 128 * KiB), MGPU_ERROR_MEMORY, "over its cap"));
    }
    EXPECT_FALSE(data.streams());
    const double loss = model.evaluate(data, recipe.training.loss).loss;
    ok(alloc(own, 128 * KiB));
    EXPECT_TRUE(data.streams());
    EXPECT_EQ(model.evaluate(data, recipe.training.loss).loss, loss);
}

TEST_P(GivingWay, AlsoWhenTheCapHasRoomAndTheCardHasNone) {
    if (!simulated())
        GTEST_SKIP() << "it makes an allocation fail";
    const auto fail_call =
        reinterpret_cast<long (*)(const char *, long)>(dlsym(RTLD_DEFAULT, "gpusim_fail_call"));
    const Device own = capped(GetParam(), MiB);
    const Recipe recipe = crowded("4");
    const HostData first(own, recipe);
    fail_call("cudaMalloc", 1);
    ok(alloc(own, 128 * KiB));
    EXPECT_TRUE(first.streams());
    fail_call("cudaMalloc", 1);
    const HostJob job(own, recipe);
    EXPECT_TRUE(job.data.streams());
    EXPECT_TRUE(same_bits(job.weights_at(3), HostJob(device, recipe).weights_at(3)));
}

TEST_P(GivingWay, DeviceArraysCannotBeStreamed) {
    const Recipe recipe = streamed();
    const Input inputs(device, recipe.examples.inputs), targets(device, Table(37, 1));
    mgpu_dataset *dataset;
    EXPECT_TRUE(refused(mgpu_dataset_create(device, inputs, targets, &recipe.data, &dataset),
                        "device memory"));
}

// ---- Failures ----

class FailedCalls : public BackendTest {};
MGPU_TEST_ON(gpu_backends, FailedCalls);

mgpu_status train_once(mgpu_device *device, const Recipe &recipe, const HostData &arrays) {
    mgpu_dataset *data = nullptr;
    mgpu_model *model = nullptr;
    mgpu_trainer *trainer = nullptr;
    const mgpu_trainer_options options = recipe.trainer_options();
    mgpu_status status =
        mgpu_dataset_create(device, arrays.inputs, arrays.targets, &recipe.data, &data);
    if (status == MGPU_OK)
        status = mgpu_model_create(device, 49, 3, &recipe.model, &model);
    if (status == MGPU_OK)
        status = mgpu_trainer_create(model, data, &options, &trainer);
    if (status == MGPU_OK)
        status = mgpu_trainer_run(trainer, 3);
    mgpu_trainer_destroy(trainer);
    mgpu_model_destroy(model);
    mgpu_dataset_destroy(data);
    return status;
}

TEST_P(FailedCalls, ACopyDoesNotGuessWhereItsArraysAre) {
    const auto fail_call =
        reinterpret_cast<long (*)(const char *, long)>(dlsym(RTLD_DEFAULT, "gpusim_fail_call"));
    if (!fail_call)
        GTEST_SKIP() << "only the simulator can fail a call";
    const Buffer<int32_t> there(device, {1});
    int32_t here = 0;
    for (const long call : {1, 2}) {
        fail_call("cudaPointerGetAttributes", call);
        EXPECT_TRUE(fails(mgpu_device_copy(device, &here, there.data(), sizeof here),
                          MGPU_ERROR_DEVICE, "locating an array"));
    }
}

// The simulator itself reports whatever is never given back to it.
TEST_P(FailedCalls, EachInTurnGivesAnErrorAndNoLeak) {
    const auto fail_call =
        reinterpret_cast<long (*)(const char *, long)>(dlsym(RTLD_DEFAULT, "gpusim_fail_call"));
    if (!fail_call)
        GTEST_SKIP() << "only the simulator can fail a call";
    const Device own = capped(GetParam(), small_cap);
    Recipe recipe = streamed();
    recipe.model.executor = MGPU_EXECUTOR_LAYERED;
    recipe.data.sample_size = 30;
    const HostData arrays(device, recipe);
    for (auto [call, stream] : {std::pair{"cudaMalloc", false},
                                {"cudaMalloc", true},
                                {"cudaMallocHost", true},
                                {"cudaEventCreateWithFlags", true},
                                {"cudaEventRecord", true},
                                {"cudaEventSynchronize", true},
                                {"cudaStreamWaitEvent", true}}) {
        recipe.data.always_stream = stream;
        for (long n = 1;; n++) {
            fail_call(call, n);
            const mgpu_status status = train_once(own, recipe, arrays);
            const bool failed = fail_call(call, 0) == 0;
            ASSERT_EQ(status != MGPU_OK, failed) << call << " " << n << ": " << mgpu_last_error();
            ASSERT_EQ(use_of(own).held, 0) << call << " " << n;
            if (!failed) {
                EXPECT_GT(n, 2) << call;
                break;
            }
        }
    }
}

// ---- Mapped files ----

class MappedData : public BackendTest {
protected:
    MappedData() {
        write_file(path, std::string("\0\0\x08\x02\0\0\0\x28\0\0\0\x03", 12) + std::string(120, 7));
        ok(mgpu_idx_read(path.c_str(), 0, &split.inputs));
        split.targets = {MGPU_ELEMENT_U8, 1, {40}, labels, nullptr, false};
    }
    ~MappedData() override { mgpu_array_free(&split.inputs); }

    const TempDir folder;
    const std::string path = folder / "inputs";
    uint8_t labels[40] = {1};
    mgpu_split split{};
};
MGPU_TEST_ON(backends, MappedData);

TEST_P(MappedData, ThatChangesEndsTheRunUnlessItWasCopied) {
    ASSERT_NE(split.inputs.mapping, nullptr);
    EXPECT_EQ(mgpu_array_get(&split.inputs, 0), 7);
    auto options = defaults(mgpu_dataset_options_init);
    mgpu_dataset *plain = nullptr, *streaming = nullptr;
    ok(mgpu_split_dataset(&split, device, &options, &plain));
    options.always_stream = true;
    ok(mgpu_split_dataset(&split, device, &options, &streaming));
    {
        auto layered = model_options("");
        layered.executor = MGPU_EXECUTOR_LAYERED;
        const Model model(device, 3, 2, layered);
        const Trainer trainer(model, streaming, defaults(mgpu_trainer_options_init));
        trainer.run(1);
        mgpu_scores scores;
        const auto written = std::filesystem::last_write_time(path);
        std::filesystem::last_write_time(path, written + std::chrono::seconds(1));
        EXPECT_TRUE(fails(mgpu_trainer_run(trainer, 2), MGPU_ERROR_IO, path + " was written to"));
        std::filesystem::resize_file(path, 100); // within the page, where the rest reads as zeros
        std::filesystem::last_write_time(path, written);
        EXPECT_TRUE(fails(mgpu_model_evaluate(model, streaming, MGPU_LOSS_CROSS_ENTROPY, &scores),
                          MGPU_ERROR_IO, path + " was cut short"));
        EXPECT_EQ(mgpu_model_evaluate(model, plain, MGPU_LOSS_CROSS_ENTROPY, &scores),
                  device.is_gpu() ? MGPU_OK : MGPU_ERROR_IO);
    }
    mgpu_dataset_destroy(streaming);
    mgpu_dataset_destroy(plain);
}

TEST_P(MappedData, MustHaveTheLengthOfItsHeader) {
    mgpu_array array;
    for (auto [bytes, cause] : {std::pair{131, "truncated"}, {133, "trailing"}}) {
        std::filesystem::resize_file(path, bytes);
        EXPECT_TRUE(fails(mgpu_idx_read(path.c_str(), 0, &array), MGPU_ERROR_DATA, cause));
    }
}

} // namespace
} // namespace mgpu_test
