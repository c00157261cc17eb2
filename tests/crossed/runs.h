// A trial's two runs, on each of its ranks, and what they leave to compare.
#ifndef MGPU_TESTS_CROSSED_RUNS_H
#define MGPU_TESTS_CROSSED_RUNS_H

#include "tests/crossed/solver.h"

namespace mgpu_test::crossed {

struct Ending {
    Parameters weights;
    Predictions predictions;
    Table bounds;
};

struct Record {
    // The first run waits after each step.
    Predictions before;
    std::vector<Parameters> weights; // after each step, like the next two
    std::vector<double> losses, validation_losses;
    Ending watched;

    Ending repeated;    // without those waits; with summaries, and resumed, if the case is
    Predictions loaded; // by a model from the first run's file
    std::string error;
};

inline Ending ending_of(Solver &solver) {
    solver.finish();
    return {solver.model.read(), solver.predict(solver.model), bounds_of(solver.model)};
}

struct Runs {
    void watch(Record &record) const {
        Solver solver(t, me, host);
        solver.begin();
        solver.make_trainer();
        record.before = solver.predict(solver.model);
        const auto &calls = solver.trainer->watch_every(1);
        for (int step = 0; step < STEPS; step++) {
            solver.train(step, step + 1);
            record.weights.push_back(solver.model.read());
            record.losses.push_back(calls.at(step).scores.loss);
            if (const mgpu_validation *validation = mgpu_trainer_validation(*solver.trainer))
                record.validation_losses.push_back(validation->scores.loss);
        }
        record.watched = ending_of(solver);
        record.loaded = solver.predict(saved_and_loaded(solver.model));
    }

    Ending repeat() const {
        if (!t.c.has("unbroken"))
            run_until_stopped();
        Solver solver(t, me, host);
        if (t.c.has("unbroken"))
            solver.begin();
        make_trainer_with_summaries(solver);
        if (t.c.has("from a file"))
            ok(mgpu_trainer_load(*solver.trainer, checkpoint().c_str()));
        if (t.c.has("from a folder"))
            ok(mgpu_trainer_use_folder(*solver.trainer, checkpoint().c_str(), nullptr));
        solver.train(static_cast<int>(solver.trainer->progress().step), STEPS);
        return ending_of(solver);
    }

    const Trial &t;
    const Rank &me;
    const Device &host;
    const TempDir &folder;

private:
    // A file is one rank's own, unless the ranks have buffers to save with it.
    std::string checkpoint() const {
        const bool is_own = t.c.has("from a file") && t.c.has("no replay");
        return folder / ("checkpoint" + std::to_string(is_own ? me.rank : 0));
    }

    void make_trainer_with_summaries(Solver &solver) const {
        solver.make_trainer();
        if (t.c.has("summaries"))
            solver.add_summaries(folder / "events");
    }

    void run_until_stopped() const {
        Solver solver(t, me, host);
        solver.begin();
        make_trainer_with_summaries(solver);
        if (t.c.has("from a folder"))
            ok(mgpu_trainer_use_folder(*solver.trainer, checkpoint().c_str(), nullptr));
        solver.train(0, static_cast<int>(t.stop));
        solver.finish();
        if (t.c.has("from a file"))
            ok(mgpu_trainer_save(*solver.trainer, checkpoint().c_str()));
    }

    Model saved_and_loaded(mgpu_model *model) const {
        const std::string path = folder / ("model" + std::to_string(me.rank));
        ok(mgpu_model_save(model, path.c_str()));
        auto options = defaults(mgpu_model_options_init);
        options.precision = model_options_of(t.c).precision;
        options.executor = model_options_of(t.c).executor;
        mgpu_model *loaded = nullptr;
        ok(mgpu_model_load(me.device, path.c_str(), &options, &loaded));
        return Model(loaded);
    }
};

// If a rank fails alone, the others take these messages for its part in their collective calls. So
// they fail too, and do not wait for ever.
inline void wait_for_the_others(const Rank &me) {
    while (me.meet("over") != std::vector<std::string>(me.ranks.count, "over"))
        continue;
}

inline std::vector<Record> run_trial(const Trial &t, const std::vector<std::string> &places) {
    std::vector<Record> records(t.ranks);
    std::list<Device> hosts;
    for (int rank = 0; rank < t.ranks; rank++)
        hosts.emplace_back("portable", 1);
    const TempDir folder;
    on_ranks(places, [&](Rank &me) {
        const Runs runs = {t, me, *std::next(hosts.begin(), me.rank), folder};
        try {
            ok(t.ranks > 1 ? me.create() : MGPU_OK);
            runs.watch(records[me.rank]);
            records[me.rank].repeated = runs.repeat();
        } catch (const std::runtime_error &error) {
            records[me.rank].error = error.what();
        }
        wait_for_the_others(me);
    });
    return records;
}

} // namespace mgpu_test::crossed
#endif
