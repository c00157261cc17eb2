// A solver that resumes with its network. test_kills.py kills a real one.
#include <filesystem>
#include <set>

#include "tests/online/online.h"

namespace mgpu_test {
namespace {

namespace fs = std::filesystem;

// Its field depends on its past, on the network and on the flags, so any loss shows at the end.
struct Solver : UserSteps {
    Solver(const Device &on, const Recipe &recipe, bool keeps_arrays = true)
        : UserSteps(on, recipe), rank(mgpu_comm_rank(recipe.training.comm)), rows(4 + rank),
          field(on, Table(rows, 6)) {
        ok(mgpu_trainer_add_replay(trainer, 10));
        if (!keeps_arrays)
            return;
        ok(mgpu_trainer_keep_array(trainer, "w", field.matrix.data, MGPU_F32, 6 * rows));
        ok(mgpu_trainer_keep_array(trainer, "time", &time, MGPU_I32, 1));
    }

    mgpu_status use(const TempDir &folder, mgpu_checkpoint_options options = every(4)) const {
        return mgpu_trainer_use_folder(trainer, folder.path().c_str(), &options);
    }

    void learn(const Table &x) const {
        const Examples e = {x, Random(x.rows).uniform(x.rows, 3), {}, {}};
        ok(mgpu_trainer_replay(trainer, 3, nullptr));
        ok(give(mgpu_trainer_remember, e, nullptr));
        step(e);
    }

    // Three steps of training for each of its own.
    void run_to(int end) {
        for (; time < end; time++) {
            ok(mgpu_trainer_save_if_due(trainer));
            const Output y(device, rows, 3), flags(device, rows, 1);
            ok(mgpu_model_predict(model, field, y));
            ok(mgpu_model_check_bounds(model, field, 0, flags));
            const Table before = field.read(), closure = y.read(), outside = flags.read();
            for (int i = 0; i < 3; i++)
                learn(before * (1 - i / 4.0));
            const Table forcing = Random(100 * time + rank).uniform(rows, 6);
            field.write(forcing + tabulate(rows, 6, [&](int64_t r, int64_t c) {
                            return before(r, c) / 2 + closure(r, c % 3) / (4 + outside(r, 0));
                        }));
        }
    }

    Parameters state() const {
        Parameters all = model.read();
        all.insert(all.end(), {field.read(), bounds_of(model), Table(1, 1, time)});
        return all;
    }

    const int rank;
    const int64_t rows;
    Output field;
    int32_t time = 0;
};

std::set<std::string> names_in(const std::string &folder) {
    std::set<std::string> names;
    for (const auto &entry : fs::directory_iterator(folder)) {
        const std::string name = entry.path().filename();
        names.insert(entry.is_directory() ? name.substr(0, name.rfind('-')) : name);
    }
    return names;
}

fs::path rank_file(const std::string &checkpoint, int rank) {
    for (const auto &entry : fs::directory_iterator(fs::path(checkpoint).parent_path()))
        if (entry.path().string().rfind(checkpoint + ".ranks-", 0) == 0)
            return entry.path() / ("rank-" + std::to_string(rank) + ".safetensors");
    throw std::runtime_error(checkpoint + " has no rank folder");
}

class KeptArrays : public OnRanks {
protected:
    const Recipe recipe = regression();
    TempDir folder;
};
MGPU_TEST_ON(backends, KeptArrays);

TEST_P(KeptArrays, ResumeWithTheNetworkBitForBit) {
    for (const int ranks : {1, 2}) {
        const TempDir run;
        together(ranks, recipe, [&](Rank &me, Recipe mine) {
            mine.training.comm = ranks > 1 ? me.comm : nullptr;
            Solver whole(me.device, mine);
            whole.run_to(6);
            {
                Solver abandoned(me.device, mine);
                ok(abandoned.use(run));
                abandoned.run_to(5);
            }
            Solver resumed(me.device, mine);
            ok(resumed.use(run));
            EXPECT_EQ(resumed.time, 4);
            EXPECT_EQ(resumed.trainer.progress().step, 12);
            resumed.run_to(6);
            EXPECT_TRUE(same_bits(resumed.state(), whole.state()));
            ok(mgpu_trainer_finish(resumed.trainer));
            resumed.time = 77; // the same step, with other arrays
            ok(mgpu_trainer_finish(resumed.trainer));
            EXPECT_EQ(me.device.warnings, 0);
        });
        std::set<std::string> expected;
        for (const std::string name : {"model.ckpt-12.safetensors", "model.ckpt-18.safetensors"})
            expected.insert({name, ranks > 1 ? name + ".ranks" : name});
        EXPECT_EQ(names_in(run.path()), expected);
        EXPECT_EQ(std::distance(fs::directory_iterator(run.path()), {}), 2 * ranks);
        mgpu_model *model;
        ok(mgpu_model_load(device, run.path().c_str(), nullptr, &model));
        ok(mgpu_model_warm_start(Model(model), run.path().c_str(), nullptr));
        ok(mgpu_checkpoint_clear(run.path().c_str(), nullptr));
        EXPECT_EQ(names_in(run.path()).count("model.ckpt-18.safetensors.ranks"), 0u);
    }
}

TEST_P(KeptArrays, AReplayBufferAloneIsSavedByTheSteps) {
    together(2, recipe, [&](Rank &me, const Recipe &mine) {
        const auto run = [&](const Solver &s, int64_t end) {
            for (int64_t step = s.trainer.progress().step; step < end; step++)
                s.learn(Random(10 * step + me.rank).uniform(s.rows, 6));
        };
        const Solver whole(me.device, mine, false), resumed(me.device, mine, false);
        run(whole, 7);
        {
            const Solver abandoned(me.device, mine, false);
            ok(abandoned.use(folder, me.rank == 0 ? every(4, 1e6) : every(3)));
            run(abandoned, 6);
        }
        ok(resumed.use(folder, every(0, 1e-9)));
        EXPECT_EQ(resumed.trainer.progress().step, 4);
        run(resumed, 7);
        EXPECT_TRUE(same_bits(resumed.state(), whole.state()));
    });
    EXPECT_TRUE(fs::exists(rank_file(folder / "model.ckpt-7.safetensors", 1)));
}

TEST_P(KeptArrays, GoBackToADumpOfOnesOwn) {
    const std::string path = folder / "dump/closure.safetensors";
    together(2, recipe, [&](Rank &me, const Recipe &mine) {
        Solver s(me.device, mine);
        for (const int time : {1, 2}) {
            s.run_to(time);
            ok(mgpu_trainer_save(s.trainer, path.c_str()));
        }
        s.run_to(3);
        const Parameters expected = s.state();
        for (int turn = 0; turn < 2; turn++)
            ok(mgpu_trainer_load(s.trainer, path.c_str()));
        s.run_to(3);
        EXPECT_TRUE(same_bits(s.state(), expected));
    });
    EXPECT_EQ(std::distance(fs::directory_iterator(folder / "dump"), {}), 2);
}

TEST_P(KeptArrays, OneRanksRequestStopsAllAtTheSameStep) {
    together(2, recipe, [&](Rank &me, const Recipe &mine) {
        Solver solver(me.device, mine);
        bool stop = false;
        while (!stop && solver.time < 6) {
            solver.run_to(solver.time + 1);
            if (solver.rank == 1 && solver.time == 2)
                mgpu_trainer_request_stop(solver.trainer);
            ok(mgpu_trainer_should_stop(solver.trainer, &stop));
        }
        EXPECT_EQ(solver.time, 2);
        ok(mgpu_trainer_should_stop(solver.trainer, &stop));
        EXPECT_FALSE(stop);
    });
}

TEST_P(KeptArrays, OneRanksDamagedFileTakesAllToAnEarlierCheckpoint) {
    const auto start = [&](const std::function<void(Rank &, Solver &, mgpu_status)> &check) {
        together(2, recipe, [&](Rank &me, const Recipe &mine) {
            Solver s(me.device, mine);
            check(me, s, s.use(folder, every(3)));
        });
    };
    start([](Rank &, Solver &s, mgpu_status) { s.run_to(3); });
    const fs::path file = rank_file(folder / "model.ckpt-6.safetensors", 1);
    std::string bytes = read_file(file);
    bytes.back() ^= 1;
    write_file(file, bytes);
    start([](Rank &me, Solver &s, mgpu_status status) {
        ok(status);
        EXPECT_EQ(s.time, 1);
        EXPECT_EQ(me.device.warnings, me.rank == 0);
    });
    fs::remove(rank_file(folder / "model.ckpt-3.safetensors", 0));
    start([](Rank &, Solver &s, mgpu_status status) {
        EXPECT_TRUE(fails(status, MGPU_ERROR_DATA, "lacks a rank's file"));
        EXPECT_EQ(s.time, 0);
    });
    EXPECT_TRUE(fs::exists(folder / "model.ckpt-3.safetensors"));
}

TEST_P(KeptArrays, AFailedWriteIsAWarningUntilItIsTheLast) {
    const std::string run = folder / "run";
    together(2, recipe, [&](Rank &me, const Recipe &mine) {
        Solver s(me.device, mine);
        const auto options = every(3);
        ok(mgpu_trainer_use_folder(s.trainer, run.c_str(), &options));
        if (me.rank == 0)
            fs::remove_all(run);
        s.run_to(3);
        EXPECT_EQ(me.device.warnings > 0, me.rank == 0);
        EXPECT_TRUE(fails(mgpu_trainer_finish(s.trainer), MGPU_ERROR_IO, "step 9 is not saved"));
    });
}

TEST_P(KeptArrays, OtherRanksOrArraysAreRefusedUnlessAccepted) {
    together(2, recipe, [&](Rank &me, const Recipe &mine) {
        Solver s(me.device, mine);
        ok(s.use(folder));
        s.run_to(1);
        ok(mgpu_trainer_finish(s.trainer));
        EXPECT_TRUE(refused(mgpu_trainer_keep_array(s.trainer, "v", &s.time, MGPU_I32, 1),
                            "before mgpu_trainer_use_folder"));
    });
    together(2, recipe, [&](Rank &me, const Recipe &mine) {
        Solver s(me.device, mine);
        if (me.rank == 1)
            ok(mgpu_trainer_keep_array(s.trainer, "w", s.field.matrix.data, MGPU_F32, 6));
        EXPECT_TRUE(refused(s.use(folder), "arrays/w/data is F32 [30]"));
        EXPECT_EQ(s.time, 0);
        EXPECT_TRUE(
            refused(Solver(me.device, mine, me.rank == 0).use(folder), "whether they keep"));
        const UserSteps bare(me.device, mine);
        EXPECT_TRUE(refused(mgpu_trainer_use_folder(bare.trainer, folder.path().c_str(), nullptr),
                            "keep arrays, but these do not"));
    });
    EXPECT_TRUE(refused(Solver(device, recipe).use(folder), "each of 2 ranks, but there are 1"));

    Recipe accepting = recipe;
    accepting.training.accept_changes = "arrays,replay";
    together(3, accepting, [&](Rank &me, const Recipe &mine) {
        Solver s(me.device, mine);
        s.run_to(2);
        ok(s.use(folder));
        EXPECT_EQ(s.time, 2);
        EXPECT_EQ(s.trainer.progress().step, 3);
        ok(mgpu_trainer_replay(s.trainer, 5, nullptr));
        ok(mgpu_trainer_update(s.trainer));
        s.wait();
        EXPECT_EQ(s.trainer.progress().skipped, 1); // the buffers are empty
    });

    const std::string path = folder / "alone";
    ok(mgpu_trainer_save(Solver(device, recipe).trainer, path.c_str()));
    EXPECT_TRUE(refused(mgpu_trainer_load(Solver(device, recipe, false).trainer, path.c_str()),
                        "keeps arrays/w/data, but the trainer does not"));
    Solver more(device, recipe);
    ok(mgpu_trainer_keep_array(more.trainer, "v", nullptr, MGPU_F64, 0));
    EXPECT_TRUE(refused(mgpu_trainer_load(more.trainer, path.c_str()), "add \"arrays\""));
}

TEST_P(KeptArrays, AreNotSavedWithTheWeightsOfAnEarlierStep) {
    Solver s(device, recipe);
    ok(s.use(folder, every(1)));
    s.run_to(1);
    s.step({Table(1, 6, NAN), Table(1, 3), {}, {}});
    EXPECT_TRUE(fails(mgpu_trainer_save_if_due(s.trainer), MGPU_ERROR_NON_FINITE, "step 4"));
    EXPECT_EQ(names_in(folder.path()), std::set<std::string>{"mgpu.lock"});
    s.accumulate(recipe.examples);
    EXPECT_TRUE(refused(mgpu_trainer_save_if_due(s.trainer), "a step is under way"));
}

TEST_P(KeptArrays, TheBestCheckpointHasEveryRanksFileToo) {
    for (const bool keeps_arrays : {false, true}) {
        const TempDir run;
        together(2, recipe, [&](Rank &me, const Recipe &mine) {
            Solver s(me.device, mine, keeps_arrays);
            ok(mgpu_trainer_add_validation(s.trainer, nullptr, nullptr));
            ok(s.use(run, every(6)));
            for (const double loss : {3, 1, 2, 2, 2, 2}) {
                ok(mgpu_trainer_validate(s.trainer, loss));
                s.run_to(s.time + 1);
            }
            ok(mgpu_trainer_finish(s.trainer));
            EXPECT_EQ(me.device.warnings, 0);
        });
        char best[MGPU_PATH_BYTES];
        ok(mgpu_checkpoint_best(run.path().c_str(), best));
        EXPECT_EQ(best, run / "model.ckpt-3.safetensors");
        EXPECT_TRUE(fs::exists(rank_file(best, 1)));
        EXPECT_EQ(names_in(run.path()).size(), 6u);
    }
}

TEST_P(KeptArrays, ABestThatTheSolverMovedOnFromLeavesTheSavedOneStanding) {
    const Solver s(device, recipe);
    ok(mgpu_trainer_add_validation(s.trainer, nullptr, nullptr));
    ok(s.use(folder, every(1)));
    for (const double loss : {2, 1, 3, 4}) {
        s.step(rows_of(recipe.examples, 0, 2));
        ok(mgpu_trainer_validate(s.trainer, loss));
        ok(loss == 1 ? MGPU_OK : mgpu_trainer_save_if_due(s.trainer));
    }
    ok(mgpu_trainer_finish(s.trainer));
    char best[MGPU_PATH_BYTES];
    ok(mgpu_checkpoint_best(folder.path().c_str(), best));
    EXPECT_EQ(best, folder / "model.ckpt-1.safetensors");
    EXPECT_EQ(mgpu_trainer_validation(s.trainer)->best_loss, 2);
    EXPECT_NE(device.log.find("step 1 takes its place"), std::string::npos);
}

TEST_P(KeptArrays, ARankWhoseOwnHookFailsStillSavesWithTheOthers) {
    together(2, recipe, [&](Rank &me, const Recipe &mine) {
        Solver s(me.device, mine, false);
        const bool fails = s.rank == 0;
        s.trainer.watch_every(2, [&](const mgpu_progress &p) {
            return fails && p.step == 2 ? MGPU_ERROR_CALLBACK : MGPU_OK;
        });
        ok(s.use(folder, every(2)));
        for (int step = 1; step <= 3; step++)
            EXPECT_EQ(s.give(mgpu_trainer_step, rows_of(mine.examples, 0, 2), nullptr),
                      fails && step == 2 ? MGPU_ERROR_CALLBACK : MGPU_OK);
        ok(mgpu_trainer_finish(s.trainer));
    });
    EXPECT_TRUE(fs::exists(folder / "model.ckpt-2.safetensors"));
}

TEST_P(KeptArrays, ASolverThatNeverAsksForACheckpointIsTold) {
    const Solver s(device, recipe);
    ok(s.use(folder, every(2)));
    for (int step = 0; step < 7; step++)
        s.step(rows_of(recipe.examples, 0, 2));
    EXPECT_EQ(device.warnings, 1);
    EXPECT_NE(device.log.find("mgpu_trainer_save_if_due"), std::string::npos);
}

} // namespace
} // namespace mgpu_test
