// Saving and loading through the library.
#include <csignal>
#include <filesystem>
#include <thread>
#include <utility>

extern "C" {
#include "host/checkpoint/checkpoint.h"
#include "host/core/crc32c.h"
}
#include "tests/support/files.h"
#include "tests/support/user_steps.h"

namespace mgpu_test {
namespace {

Recipe with_dropout() {
    Recipe recipe;
    recipe.model = model_options("7", 0.8f);
    return recipe;
}

class Checkpoints : public BackendTest {
protected:
    void resumes_exactly(const Recipe &recipe) {
        const Job whole(device, recipe);
        const Parameters expected = whole.weights_at(100);
        const Job first(device, recipe), second(device, recipe);
        first.trainer.run(37);
        ok(mgpu_trainer_save(first.trainer, file.c_str()));
        ok(mgpu_trainer_load(second.trainer, file.c_str()));
        EXPECT_EQ(second.trainer.progress().step, 37);
        EXPECT_EQ(second.trainer.progress().epoch, 7);
        EXPECT_TRUE(same_bits(second.weights_at(100), expected));
    }

    const TempDir folder;
    const std::string file = folder / "new/dump.safetensors";
};
MGPU_TEST_ON(backends, Checkpoints);

TEST_P(Checkpoints, ResumeBitForBitInEveryExecutorAndPrecision) {
    if (getenv("MGPU_TEST_LAYERED"))
        GTEST_SKIP() << "this case chooses its own executors";
    std::vector<Path> paths = paths_of(device);
    if (device.has_tensor_cores() && MGPU_TEST_CUBLASLT)
        paths.push_back({MGPU_EXECUTOR_LAYERED, MGPU_PRECISION_TF32});
    for (const Path &path : paths) {
        SCOPED_TRACE(testing::Message()
                     << "executor " << path.executor << ", precision " << path.precision);
        Recipe recipe = with_dropout();
        recipe.model.executor = path.executor;
        recipe.model.precision = path.precision;
        resumes_exactly(recipe);
    }
    EXPECT_EQ(device.warnings, 0) << device.log;
}

TEST_P(Checkpoints, RefuseEachChangedSettingUnlessItIsAccepted) {
    Recipe recipe = with_dropout();
    recipe.examples = regression().examples;
    recipe.training.loss = MGPU_LOSS_HUBER;
    const TempDir dumps;
    const std::string dump = dumps / "model.ckpt-3.safetensors";
    const Job first(device, recipe);
    const Parameters saved = first.weights_at(3);
    ok(mgpu_trainer_save(first.trainer, dump.c_str()));
    const std::tuple<const char *, const char *, void (*)(Recipe &)> changes[] = {
        {"input_scale", "1.0 there, but 0.5 here", [](Recipe &r) { r.data.input_scale = 0.5; }},
        {"loss", "\"huber\" there, but \"l1\" here",
         [](Recipe &r) { r.training.loss = MGPU_LOSS_L1; }},
        {"huber_delta", "1.0 there, but 2.0 here", [](Recipe &r) { r.training.huber_delta = 2; }},
        {"dropout_keep_prob", "", [](Recipe &r) { r.model.dropout_keep_prob = 1; }},
        {"rows", "37 there, but 30 here", [](Recipe &r) { r.data.sample_size = 30; }},
        {"batch_size", "8 there, but 9 here", [](Recipe &r) { r.training.batch_size = 9; }},
        {"shuffle", "true there, but false here", [](Recipe &r) { r.training.shuffle = false; }},
        {"seed", "", [](Recipe &r) { r.training.seed++; }},
        {"beta1", "0.9 there, but 0.5 here", [](Recipe &r) { r.optimizer.beta1 = 0.5; }},
        {"beta2", "0.999 there, but 0.5 here", [](Recipe &r) { r.optimizer.beta2 = 0.5; }}};
    for (const auto &[name, values, change] : changes) {
        Recipe other = recipe;
        change(other);
        other.training.accept_changes = std::string(name) == "seed" ? "rows" : "seed";
        const Job refusing(device, other);
        const Parameters before = refusing.model.read();
        const std::string words = std::string(name) + " is " + values;
        EXPECT_TRUE(refused(mgpu_trainer_load(refusing.trainer, dump.c_str()), words));
        EXPECT_TRUE(refused(
            mgpu_trainer_use_folder(refusing.trainer, dumps.path().c_str(), nullptr), words));
        EXPECT_TRUE(same_bits(refusing.model.read(), before));
        other.training.accept_changes = name;
        const Job accepting(device, other);
        ok(mgpu_trainer_load(accepting.trainer, dump.c_str()));
        EXPECT_TRUE(same_bits(accepting.model.read(), saved));
        EXPECT_EQ(accepting.trainer.progress().step, 3);
    }
    EXPECT_EQ(device.warnings, 0) << device.log;
    recipe.training.accept_changes = "seed, row";
    EXPECT_TRUE(refused(plan(device, recipe), "'row'"));
}

TEST_P(Checkpoints, RefuseAnotherSampleOfTheSameSize) {
    Recipe recipe;
    recipe.data.sample_size = 30;
    ok(mgpu_trainer_save(Job(device, recipe).trainer, file.c_str()));
    ok(mgpu_trainer_load(Job(device, recipe).trainer, file.c_str()));
    recipe.data.seed++;
    EXPECT_TRUE(refused(mgpu_trainer_load(Job(device, recipe).trainer, file.c_str()), "sample is"));
    recipe.training.accept_changes = "sample";
    ok(mgpu_trainer_load(Job(device, recipe).trainer, file.c_str()));
}

TEST_P(Checkpoints, HoldTheLastStepOfATrainerThatWasNeverFinished) {
    const Recipe recipe = regression();
    for (int64_t step = 0; step < 9; step += 3) {
        const UserSteps fed(device, recipe);
        ok(mgpu_trainer_use_folder(fed.trainer, folder.path().c_str(), nullptr));
        EXPECT_EQ(fed.trainer.progress().step, step);
        fed.steps(recipe, step, step + 3);
    }
    EXPECT_EQ(device.warnings, 0) << device.log;
}

// A solver that restarts repeats its set-up, on the field that it then has.
TEST_P(Checkpoints, KeepTheirStatisticsFromARepeatedSetUp) {
    Recipe recipe = regression();
    recipe.model.standardize_inputs = true;
    const Table &x = recipe.examples.inputs;
    const auto set_up = [&](const UserSteps &fed, const Table &field) {
        ok(mgpu_model_observe(fed.model, Input(device, field), {}, {}));
        return mgpu_model_standardize(fed.model, nullptr);
    };
    const UserSteps first(device, recipe), resumed(device, recipe);
    ok(set_up(first, x));
    first.step(recipe.examples);
    ok(mgpu_trainer_save(first.trainer, file.c_str()));
    ok(mgpu_trainer_load(resumed.trainer, file.c_str()));
    ok(set_up(resumed, x));
    EXPECT_TRUE(refused(set_up(resumed, x * 2.0), "has resumed with statistics of the inputs"));
    first.step(recipe.examples);
    resumed.step(recipe.examples);
    EXPECT_TRUE(same_bits(resumed.model.read(), first.model.read()));

    double mean[6], deviation[6];
    ok(mgpu_model_read_statistics(resumed.model, MGPU_SIDE_INPUTS, mean, deviation, 6));
    ok(mgpu_model_write_statistics(resumed.model, MGPU_SIDE_INPUTS, mean, deviation, 6));
    ok(mgpu_model_standardize(resumed.model, nullptr));
}

TEST_P(Checkpoints, GoBackToAnOlderDumpWithItsNoteWhateverTheOptimizer) {
    for (auto kind : {MGPU_OPTIMIZER_SGD, MGPU_OPTIMIZER_MOMENTUM, MGPU_OPTIMIZER_ADAMW}) {
        Recipe recipe = with_dropout();
        recipe.optimizer.kind = kind;
        Job job(device, recipe);
        ok(mgpu_trainer_set_note(job.trainer, "t = 0.5 µs"));
        job.trainer.watch_every(1, [&, saved = false](const mgpu_progress &at) mutable {
            if (at.step != 3 || std::exchange(saved, true))
                return MGPU_OK;
            EXPECT_TRUE(
                refused(mgpu_trainer_load(job.trainer,
                                          data_path("checkpoints/version1.safetensors").c_str()),
                        "hook"));
            return mgpu_trainer_save(job.trainer, file.c_str());
        });
        const Parameters expected = job.weights_at(8);
        ok(mgpu_trainer_set_note(job.trainer, "later"));
        ok(mgpu_trainer_load(job.trainer, file.c_str()));
        EXPECT_STREQ(mgpu_trainer_note(job.trainer), "t = 0.5 µs");
        EXPECT_TRUE(same_bits(job.weights_at(8), expected)) << kind;
    }
}

TEST_P(Checkpoints, OfAnotherJobAreRefusedAndChangeNothing) {
    ok(mgpu_trainer_save(Job(device, Recipe()).trainer, file.c_str()));
    const std::pair<std::function<void(Recipe &)>, const char *> changes[] = {
        {[](Recipe &r) { r.outputs = 4; }, "but '4 from 7 inputs' here"},
        {[](Recipe &r) { r.model.layers = "7,3"; }, "layer 1 is '3 from 7 inputs' in"},
        {[](Recipe &r) { r.model.scope = "s"; }, "has no s/mlp/mlp_l0/kernel"},
        {[](Recipe &r) { r.model.activation = MGPU_ACTIVATION_NONE; }, "relu' in"},
        {[](Recipe &r) { r.optimizer.kind = MGPU_OPTIMIZER_ADAMW; }, "optimizer is 'adam'"}};
    for (const auto &[change, cause] : changes) {
        Recipe recipe;
        change(recipe);
        const Job job(device, recipe);
        const Parameters before = job.weights_at(1);
        EXPECT_TRUE(refused(mgpu_trainer_load(job.trainer, file.c_str()), cause));
        EXPECT_TRUE(same_bits(job.model.read(), before));
        EXPECT_EQ(job.trainer.progress().step, 1);
    }
    const Job job(device, Recipe());
    ok(mgpu_model_save(job.model, file.c_str()));
    EXPECT_TRUE(refused(mgpu_trainer_load(job.trainer, file.c_str()), "no state of training"));
}

TEST_P(Checkpoints, FromBeforeAFoldersNewestAreRefused) {
    const TempDir runs;
    const Job job(device, Recipe());
    ok(mgpu_trainer_use_folder(job.trainer, runs.path().c_str(), nullptr));
    job.trainer.run(1);
    const Parameters newest = job.weights_at(2);
    const auto load = [&](const std::string &step) {
        return mgpu_trainer_load(job.trainer,
                                 (runs / ("model.ckpt-" + step + ".safetensors")).c_str());
    };
    EXPECT_TRUE(refused(load("1"), "at step 1, but the trainer's model folder has step 2"));
    ok(load("2"));
    EXPECT_TRUE(same_bits(job.model.read(), newest));
}

TEST_P(Checkpoints, InAFolderResumeAndKeepOthersOut) {
    auto options = defaults(mgpu_checkpoint_options_init);
    options.every_steps = 2;
    options.keep = 2;
    const Job other(device, with_dropout());
    {
        const Job job(device, with_dropout());
        ok(mgpu_trainer_use_folder(job.trainer, folder.path().c_str(), &options));
        job.trainer.run(7);
        EXPECT_TRUE(refused(mgpu_trainer_use_folder(other.trainer, folder.path().c_str(), &options),
                            "in use"));
        EXPECT_TRUE(refused(mgpu_checkpoint_clear(folder.path().c_str(), nullptr), "in use"));
    }
    ok(mgpu_trainer_use_folder(other.trainer, folder.path().c_str(), &options));
    EXPECT_EQ(other.trainer.progress().step, 7);
    EXPECT_TRUE(same_bits(other.weights_at(9), Job(device, with_dropout()).weights_at(9)));
    EXPECT_TRUE(std::filesystem::exists(folder / "model.ckpt-8.safetensors"));
    EXPECT_FALSE(std::filesystem::exists(folder / "model.ckpt-7.safetensors"));
}

// This file is never written again: every later version must go on from it as version 1 did.
TEST_P(Checkpoints, AndEventsGoToTheLockedFolderWhereverItIsMoved) {
    namespace fs = std::filesystem;
    for (const bool log_first : {true, false}) {
        const TempDir runs;
        const std::string old = runs / "run", moved = runs / "moved", log = old + "/log";
        mgpu_checkpoint_options options;
        mgpu_checkpoint_options_init(&options, sizeof options);
        options.every_steps = options.keep = 1;
        mgpu_events *events = nullptr;
        ok(mgpu_events_create(device, log.c_str(), nullptr, &events));
        {
            const Job job(device, with_dropout());
            if (log_first)
                ok(mgpu_trainer_add_summaries(job.trainer, events, nullptr));
            ok(mgpu_trainer_use_folder(job.trainer, old.c_str(), &options));
            if (!log_first)
                ok(mgpu_trainer_add_summaries(job.trainer, events, nullptr));
            fs::rename(old, moved);
            fs::create_directory(old);
            write_file(old + "/model.ckpt-1.safetensors", "another run's");
            write_file(old + "/mgpu.lock", "");
            job.trainer.run(3);
        }
        mgpu_events_destroy(events);
        EXPECT_EQ(std::distance(fs::directory_iterator(old), {}), 2);
        EXPECT_EQ(read_file(old + "/model.ckpt-1.safetensors"), "another run's");
        EXPECT_EQ(std::distance(fs::directory_iterator(moved), {}), 2);
        EXPECT_TRUE(fs::exists(moved + "/model.ckpt-3.safetensors"));
        EXPECT_FALSE(fs::is_empty(moved + "/log"));
    }
    EXPECT_EQ(device.warnings, 0) << device.log;
}

TEST_P(Checkpoints, ThatKeepFailingEndTheRun) {
    const std::string run = folder / "run";
    mgpu_checkpoint_options options;
    mgpu_checkpoint_options_init(&options, sizeof options);
    options.every_steps = 1;
    options.keep = 0; // so that none is passed over, and the run waits for a writer far behind
    const Job job(device, with_dropout());
    ok(mgpu_trainer_use_folder(job.trainer, run.c_str(), &options));
    job.trainer.run(2);
    std::filesystem::remove_all(run);
    EXPECT_EQ(mgpu_trainer_run(job.trainer, 1000), MGPU_ERROR_IO);
    const std::string error = mgpu_last_error();
    EXPECT_NE(error.find("keep failing: the folder " + run + " was removed"), error.npos) << error;
    EXPECT_LT(job.trainer.progress().step, 100);
}

TEST_P(Checkpoints, OfFormatVersion1Load) {
    const std::string kept = data_path("checkpoints/version1.safetensors");
    Job job(device, with_dropout()), unbroken(device, with_dropout());
    auto when = defaults(mgpu_hook_options_init);
    when.name = "report";
    const auto &calls = job.trainer.watch(when), &expected_calls = unbroken.trainer.watch(when);
    ok(mgpu_trainer_load(job.trainer, kept.c_str()));
    EXPECT_EQ(job.trainer.progress().step, 7);
    EXPECT_STREQ(mgpu_trainer_note(job.trainer), "kept for good");
    const Parameters weights = job.weights_at(12), expected = unbroken.weights_at(12);
    for (size_t i = 0; i < weights.size(); i++)
        EXPECT_TRUE(close(weights[i], expected[i]));
    EXPECT_EQ(calls.at(0).scores.rows, expected_calls.at(0).scores.rows);
    EXPECT_NEAR(calls.at(0).scores.loss, expected_calls.at(0).scores.loss, 1e-5);
}

TEST_P(Checkpoints, AreSavedWhereASignalStopsTheRun) {
    const int signals[] = {SIGHUP, SIGKILL};
    EXPECT_TRUE(refused(mgpu_signals_catch(signals, 2), "9 is no signal"));
    const auto earlier = std::signal(SIGHUP, SIG_IGN);
    ok(mgpu_signals_catch(signals, 1));
    Job job(device, Recipe());
    auto when = defaults(mgpu_hook_options_init);
    when.at_stop = false;
    const auto &at_end = job.trainer.watch(when);
    ok(mgpu_trainer_use_folder(job.trainer, folder.path().c_str(), nullptr));
    job.trainer.watch_every(3, [](const mgpu_progress &) {
        std::raise(SIGHUP);
        return MGPU_OK;
    });
    job.trainer.run(100);
    EXPECT_EQ(mgpu_signals_caught(), SIGHUP);
    mgpu_signals_release();
    EXPECT_EQ(mgpu_signals_caught(), 0);
    EXPECT_EQ(std::signal(SIGHUP, earlier), SIG_IGN);
    EXPECT_TRUE(at_end.empty());
    EXPECT_TRUE(std::filesystem::exists(folder / "model.ckpt-3.safetensors"));
}

TEST(CheckpointFile, NoFlippedBitGoesUnseen) {
    const TempDir folder;
    const std::string whole = read_file(data_path("checkpoints/version1.safetensors")),
                      path = folder / "c";
    for (size_t byte = 0; byte < whole.size(); byte++) {
        std::string flipped = whole;
        flipped[byte] = static_cast<char>(flipped[byte] ^ 1 << (byte + test_seed()) % 8);
        std::filesystem::remove(path); // ext4 syncs a file that is written over
        write_file(path, flipped);
        mgpu_tensors contents;
        EXPECT_NE(mgpu_checkpoint_read(path.c_str(), &contents), MGPU_OK) << "byte " << byte;
        mgpu_tensors_free(&contents);
    }
}

TEST(CheckpointFile, CrcIsCastagnolisByEitherMethod) {
    EXPECT_EQ(mgpu_crc32c(0, "123456789", 9), 0xE3069283);
    EXPECT_EQ(mgpu_crc32c_masked(0xE3069283), 0xC78AB0E5);
    const std::string text = read_file(data_path("checkpoints/version1.safetensors"));
    for (int split = 0; split < 40; split++)
        EXPECT_EQ(mgpu_crc32c_portable(mgpu_crc32c_portable(0, text.data(), split), &text[split],
                                       999 - split),
                  mgpu_crc32c(0, text.data(), 999));
}

TEST(ModelFolder, HasANewestCheckpointOrNone) {
    const TempDir root;
    const std::string folder = root / "a", moved = root / "b";
    char path[MGPU_PATH_BYTES] = "x";
    ok(mgpu_checkpoint_latest(folder.c_str(), path));
    EXPECT_STREQ(path, "");
    std::filesystem::create_directory(folder);
    for (const char *name :
         {"9.safetensors", "10.safetensors", "11.safetensors.tmp-1-0", "012.safetensors"})
        write_file(folder + "/model.ckpt-" + name, "");
    ok(mgpu_checkpoint_latest(folder.c_str(), path));
    const std::string seen = path;
    EXPECT_EQ(seen, folder + "/model.ckpt-10.safetensors");

    std::filesystem::rename(folder, moved);
    ok(mgpu_checkpoint_wait(moved.c_str(), path, 0.01, path));
    EXPECT_STREQ(path, "");
    std::thread trainer([&] {
        std::this_thread::sleep_for(std::chrono::milliseconds(50));
        write_file(moved + "/model.ckpt-20.safetensors", "");
    });
    const mgpu_status status = mgpu_checkpoint_wait(moved.c_str(), seen.c_str(), -1, path);
    trainer.join();
    ok(status);
    EXPECT_EQ(path, moved + "/model.ckpt-20.safetensors");

    int64_t removed;
    ok(mgpu_checkpoint_clear(moved.c_str(), &removed));
    EXPECT_EQ(removed, 4);
    EXPECT_TRUE(std::filesystem::exists(moved + "/model.ckpt-012.safetensors"));
}

TEST(ResultsFile, TakesALineACall) {
    const TempDir folder;
    const std::string path = folder / "new/results.txt";
    ok(mgpu_results_append(path.c_str(), 0.875, "first", "lr=0.1"));
    ok(mgpu_results_append(path.c_str(), NAN, "second", "a\nb"));
    EXPECT_EQ(read_file(path),
              "Acc:0.875 Tag:first Params: lr=0.1 \nAcc:nan Tag:second Params: a\\x0ab \n");
}

TEST(ResultsFile, IsResultsTxtByDefault) {
    const TempDir folder;
    const auto before = std::filesystem::current_path();
    std::filesystem::current_path(folder.path());
    const mgpu_status status = mgpu_results_append(nullptr, 0.5, "a", "b");
    std::filesystem::current_path(before);
    ok(status);
    EXPECT_EQ(read_file(folder / "results/results.txt"), "Acc:0.5 Tag:a Params: b \n");
}

} // namespace
} // namespace mgpu_test
