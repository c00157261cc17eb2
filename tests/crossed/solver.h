// One rank's calls to the library in a trial, as a user would make them.
#ifndef MGPU_TESTS_CROSSED_SOLVER_H
#define MGPU_TESTS_CROSSED_SOLVER_H

#include <list>

#include "tests/crossed/trial.h"
#include "tests/online/online.h"

namespace mgpu_test::crossed {

// Of the rows that are held out, in the caller's units. Those not asked for have no rows.
struct Predictions {
    Table mean, spread, members, products;
    std::vector<Table> derivatives; // as Choice::arrays_from gives them

    Parameters all() const {
        Parameters tables = {mean, spread, members, products};
        tables.insert(tables.end(), derivatives.begin(), derivatives.end());
        return tables;
    }
};

inline mgpu_loss_kind loss_of(const Case &c) {
    return c.has("cross-entropy")           ? MGPU_LOSS_CROSS_ENTROPY
           : c.has("sigmoid cross-entropy") ? MGPU_LOSS_SIGMOID_CROSS_ENTROPY
           : c.has("Huber")                 ? MGPU_LOSS_HUBER
                                            : MGPU_LOSS_MSE;
}

// Adam's eps is so large that a step shows the gradient's size, and not only its sign.
inline mgpu_optimizer_options optimizer_of(const Case &c) {
    auto options =
        optimizer_options(named(c.values.at("optimizer"), mgpu_optimizer_name), 1.0 / 32);
    options.momentum = options.beta1 = 0.5;
    options.eps = 16;
    options.lr *= c.has("adamw") ? options.eps : 1;
    return options;
}

// The arrays that a rank gives, in the case's layout. They last as long as this does.
class Arrays {
public:
    Arrays(const Case &c, const Device &device, const Device &host, uint64_t seed)
        : c_(c), device_(c.has("host arrays") ? host : device), host_(host), random_(seed) {}

    mgpu_matrix in(const Table &t) { return place(t, real_type(), false); }
    mgpu_matrix inputs(const Table &t, bool is_streamed = false) {
        return c_.has("bytes") ? place(t + Table(1, t.cols, 0.5), MGPU_U8, is_streamed) // rounds
                               : place(t, real_type(), is_streamed);
    }
    mgpu_matrix targets(const Table &t, bool is_streamed = false) {
        return place(t, c_.has("cross-entropy") ? (coin_ ? MGPU_I32 : MGPU_U8) : real_type(),
                     is_streamed);
    }
    const Output &out(int64_t rows, int64_t cols) {
        return outputs_.emplace_back(device_, rows, cols, layout_of(rows, cols, real_type()));
    }

private:
    mgpu_dtype real_type() const {
        const bool are_doubles =
            c_.has("column-major doubles") || (coin_ && !c_.has("packed floats"));
        return are_doubles ? MGPU_F64 : MGPU_F32;
    }

    Layout layout_of(int64_t rows, int64_t cols, mgpu_dtype type) {
        return c_.has_any({"strided", "host arrays"})
                   ? random_strides(random_, rows, cols, type)
                   : Layout{type, 0, 0, 1, c_.has("column-major doubles")};
    }

    mgpu_matrix place(const Table &t, mgpu_dtype type, bool is_streamed) {
        return inputs_.emplace_back(is_streamed ? host_ : device_, t,
                                    layout_of(t.rows, t.cols, type));
    }

    const Case &c_;
    const Device &device_, &host_;
    Random random_;
    const bool coin_ = random_.coin();
    std::list<Input> inputs_;
    std::list<Output> outputs_;
};

class Solver {
public:
    // `host` is a CPU device, for the arrays in its memory.
    Solver(const Trial &trial, const Rank &me, const Device &host)
        : model(model_of(me.device, trial.c, trial.network_seed)), t_(trial), c_(trial.c), me_(me),
          arrays_(c_, me.device, host, trial.network_seed) {}

    // A resumed run skips this. A trainer takes the statistics from a data set itself.
    void begin() {
        if (me_.rank == 0) // the others get them from it
            model.write(t_.start);
        if (!standardises(c_) || t_.has_data_set())
            return;
        const Rows &rows = t_.held[me_.rank];
        mgpu_matrix targets = has_classes(c_) ? mgpu_matrix{} : arrays_.in(targets_of(rows));
        targets.cols = std::min(targets.cols, t_.n.outputs);
        ok(mgpu_model_observe(model, arrays_.inputs(inputs_of(rows)), targets, {}));
        ok(mgpu_model_standardize(model, me_.comm));
    }

    void make_trainer() {
        const mgpu_optimizer_options optimizer = optimizer_of(c_);
        mgpu_trainer_options options = trainer_options();
        options.optimizer = &optimizer;
        mgpu_dataset *data = t_.has_data_set() ? data_set(t_.held[me_.rank], true) : nullptr;
        trainer = std::make_unique<Trainer>(model, data, options);
        if (c_.has("replay"))
            ok(mgpu_trainer_add_replay(*trainer, REPLAY_CAPACITY));
        if (c_.has("validation"))
            add_validation();
    }

    void add_summaries(const std::string &folder) {
        auto where = defaults(mgpu_events_options_init);
        where.comm = me_.comm;
        mgpu_events *events = nullptr;
        ok(mgpu_events_create(me_.device, folder.c_str(), &where, &events));
        events_.reset(events);
        auto options = defaults(mgpu_summary_options_init);
        options.every_steps = 2;
        options.trace_steps = t_.has_data_set() && !c_.has("derivative_weight") ? 3 : 0;
        options.test_set = data_set(t_.held_out(), false);
        options.eval_steps = 3;
        ok(mgpu_trainer_add_summaries(*trainer, events, &options));
    }

    void train(int first, int end) {
        if (c_.has("source") ||
            (t_.has_data_set() && c_.has("no backward call") && c_.has("no weights")))
            return trainer->run(end);
        for (int step = first; step < end; step++)
            take_step(step);
    }

    void finish() const {
        if (!t_.has_data_set())
            ok(mgpu_trainer_finish(*trainer));
    }

    Predictions predict(mgpu_model *with) {
        const mgpu_network &n = t_.n;
        const mgpu_matrix x = arrays_.inputs(inputs_of(t_.held_out()));
        const Output &mean = arrays_.out(HELD_OUT, n.outputs);
        Predictions found;
        if (c_.has("ensemble")) {
            const Output &spread = arrays_.out(HELD_OUT, n.outputs),
                         &members = arrays_.out(HELD_OUT, n.members * n.outputs);
            ok(mgpu_model_predict_ensemble(with, x, mean, spread, members));
            found.spread = spread.read(), found.members = members.read();
        } else {
            ok(mgpu_model_predict(with, x, mean));
        }
        found.mean = mean.read();
        if (c_.has_any({"JVP", "VJP"}))
            found.products = products(with, x);
        if (c_.has_any({"Jacobian", "second derivatives"}))
            found.derivatives = derivatives(with, x);
        return found;
    }

    Model model;

private:
    // ---- Rows in the caller's units ----

    Table inputs_of(const Rows &rows) const {
        return pick_rows(t_.x, rows) * t_.in.deviation + t_.in.mean;
    }

    Table spoilt_inputs_of(const Rows &rows) const {
        Table x = inputs_of(rows);
        for (int64_t r = 0; r < x.rows && !c_.has("bytes"); r++)
            if (rows[r] == t_.spoilt_row || t_.row_weights(rows[r], 0) == 0)
                x(r, x.cols - 1) = NAN;
        return x;
    }

    Table targets_of(const Rows &rows) const {
        const Table all = pick_rows(t_.targets, rows);
        return tabulate(all.rows, all.cols, [&](int64_t r, int64_t col) {
            const int64_t entry = col - t_.n.outputs, inputs = t_.n.inputs;
            return entry < 0 ? all(r, col) * t_.out.deviation(0, col) + t_.out.mean(0, col)
                             : all(r, col) * t_.out.deviation(0, entry / inputs) /
                                   t_.in.deviation(0, entry % inputs);
        });
    }

    // ---- The trainer ----

    static mgpu_status own_loss(void *user, const mgpu_loss_call *call) {
        const auto *self = static_cast<Solver *>(user);
        auto options = defaults(mgpu_loss_options_init);
        options.kind = MGPU_LOSS_HUBER;
        options.huber_delta = huber_delta;
        options.row_losses = call->row_losses;
        options.gradient = call->gradient;
        options.total_rows = 1;
        return mgpu_loss(self->me_.device, call->outputs, call->targets, self->sums_.data(),
                         &options);
    }

    mgpu_trainer_options trainer_options() {
        auto options = defaults(mgpu_trainer_options_init);
        options.loss = loss_of(c_);
        options.huber_delta = huber_delta;
        options.own_loss = c_.has("own_loss") ? own_loss : nullptr;
        options.user = this;
        options.derivative_weight = c_.has("derivative_weight") ? derivative_weight : 0;
        options.batch_size = t_.has_data_set() ? t_.batch_size : 0;
        if (c_.has("several passes"))
            options.batch_size = PASS_ROWS + (t_.batch_size > 100) * 40;
        options.shuffle = t_.shuffles;
        options.seed = SEED;
        options.trainable_scopes = t_.scopes.c_str();
        options.clip_norm = c_.has("clipping") ? clip_norm : 0;
        options.skip_non_finite = c_.has("skipping");
        options.source = c_.has("source") ? source : nullptr;
        options.comm = t_.has_data_set() ? nullptr : me_.comm;
        return options;
    }

    mgpu_dataset *data_set(const Rows &rows, bool is_for_training) {
        auto options = defaults(mgpu_dataset_options_init);
        options.comm = me_.comm;
        options.same_rows = me_.comm && (t_.has_same_rows() || !is_for_training);
        options.input_scale = input_scale_of(c_);
        options.always_stream = c_.has("streamed data set");
        mgpu_dataset *data = nullptr;
        ok(mgpu_dataset_create(
            me_.device,
            arrays_.inputs(is_for_training ? spoilt_inputs_of(rows) : inputs_of(rows),
                           options.always_stream),
            arrays_.targets(targets_of(rows), options.always_stream), &options, &data));
        return data_sets_.emplace_back(data, mgpu_dataset_destroy).get();
    }

    // Only the first validation is an improvement, so each later one halves the rate.
    void add_validation() {
        auto options = defaults(mgpu_validation_options_init);
        options.every_steps = options.plateau_patience = 1;
        options.plateau_factor = 0.5;
        options.min_improvement = 0.999;
        ok(mgpu_trainer_add_validation(*trainer, data_set(t_.held_out(), false), &options));
    }

    // ---- Steps on the caller's arrays ----

    // What has a weight of 0 is NaN.
    template <class Call>
    void give(Call call, const Rows &rows) {
        const Table weights = pick_rows(t_.row_weights, rows);
        Table y = targets_of(rows);
        for (int64_t r = 0; r < y.rows; r++) {
            for (int64_t col = 0; !c_.has("cross-entropy") && col < t_.n.outputs; col++)
                y(r, col) = weights(r, 0) * t_.column_weights(0, col) > 0 ? y(r, col) : NAN;
        }
        mgpu_step_options options = with_column_weights();
        if (t_.has_row_weights())
            options.row_weights = arrays_.in(weights);
        ok(call(*trainer, arrays_.inputs(spoilt_inputs_of(rows)), arrays_.targets(y), &options));
    }

    mgpu_step_options with_column_weights() {
        auto options = defaults(mgpu_step_options_init);
        if (t_.has_column_weights())
            options.column_weights = arrays_.in(t_.column_weights);
        return options;
    }

    static mgpu_derivatives with_arrays(const Choice &choice, const mgpu_matrix (&arrays)[4]) {
        auto d = defaults(mgpu_derivatives_init);
        d.outputs = arrays[0], d.jacobian = arrays[1], d.second = arrays[2];
        d.laplacian = arrays[3];
        d.along = choice.along.data(), d.along_count = static_cast<int>(choice.along.size());
        d.by_input = choice.by_input;
        return d;
    }

    void go_backward(const Rows &rows) {
        const mgpu_matrix x = arrays_.inputs(inputs_of(rows));
        mgpu_matrix gradients[4] = {};
        for (int i = 0; i < 4; i++)
            if (t_.gradients[i].rows > 0)
                gradients[i] = arrays_.in(pick_rows(t_.gradients[i], rows));
        if (c_.has("backward from outputs")) {
            ok(mgpu_trainer_forward(*trainer, nullptr, x, arrays_.out(x.rows, t_.n.outputs)));
            return ok(mgpu_trainer_backward(*trainer, nullptr, gradients[0], {}));
        }
        const mgpu_derivatives given = with_arrays(t_.backward, gradients);
        ok(mgpu_trainer_backward_derivatives(*trainer, x, &given));
    }

    void begin_step(int step) {
        if (c_.has("replay"))
            give(mgpu_trainer_remember, t_.offered[step][me_.rank]);
        if (!c_.has("no backward call"))
            go_backward(t_.backward_rows(step, me_.rank));
    }

    static mgpu_status source(void *user, int64_t step, mgpu_matrix *inputs, mgpu_matrix *targets,
                              mgpu_step_options *options) {
        auto *self = static_cast<Solver *>(user);
        const auto take = [&](mgpu_trainer *, mgpu_matrix x, mgpu_matrix y,
                              const mgpu_step_options *own) {
            return *inputs = x, *targets = y, *options = *own, MGPU_OK;
        };
        try {
            self->begin_step(static_cast<int>(step));
            self->give(take, self->t_.offered[step][self->me_.rank]);
            return MGPU_OK;
        } catch (const std::runtime_error &) { // it must not unwind through C
            return MGPU_ERROR_ARGUMENT;        // which keeps the library's message
        }
    }

    void take_step(int step) {
        const Rows &rows = t_.offered[step][me_.rank];
        begin_step(step);
        if (!t_.has_loss(step))
            return ok(mgpu_trainer_update(*trainer));
        if (c_.has("replay")) {
            const mgpu_step_options options = with_column_weights();
            ok(mgpu_trainer_replay(*trainer, REPLAYED_ROWS, &options));
        }
        if (!c_.has("accumulation"))
            return give(mgpu_trainer_step, rows);
        give(mgpu_trainer_accumulate, slice(rows, 0, 3));
        give(mgpu_trainer_accumulate, slice(rows, 3, t_.training_rows));
        ok(mgpu_trainer_update(*trainer));
    }

    // ---- Derivatives ----

    Table products(mgpu_model *with, mgpu_matrix x) {
        const bool is_reverse = c_.has("VJP");
        const Output &result = arrays_.out(HELD_OUT, t_.vectors[!is_reverse].cols);
        ok((is_reverse ? mgpu_model_vjp
                       : mgpu_model_jvp)(with, x, arrays_.in(t_.vectors[is_reverse]), {}, result));
        return result.read();
    }

    std::vector<Table> derivatives(mgpu_model *with, mgpu_matrix x) {
        const Table wide(HELD_OUT, t_.n.outputs * t_.n.inputs);
        std::vector<Table> found = t_.predicted.arrays_from({{HELD_OUT, t_.n.outputs}, wide, wide});
        const Output *results[4] = {};
        mgpu_matrix matrices[4] = {};
        for (int i = 0; i < 4; i++)
            if (found[i].rows > 0)
                matrices[i] = *(results[i] = &arrays_.out(HELD_OUT, found[i].cols));
        const mgpu_derivatives wanted = with_arrays(t_.predicted, matrices);
        ok(mgpu_model_derivatives(with, x, &wanted));
        for (int i = 0; i < 4; i++)
            found[i] = results[i] ? results[i]->read() : found[i];
        return found;
    }

    const Trial &t_;
    const Case &c_;
    const Rank &me_;
    Arrays arrays_;
    Buffer<mgpu_loss_sums> sums_{me_.device, {{}}};
    std::list<std::unique_ptr<mgpu_dataset, void (*)(mgpu_dataset *)>> data_sets_;
    std::unique_ptr<mgpu_events, void (*)(mgpu_events *)> events_{nullptr, mgpu_events_destroy};

public:
    std::unique_ptr<Trainer> trainer; // last, so that it is destroyed first
};

} // namespace mgpu_test::crossed
#endif
