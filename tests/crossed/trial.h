// What a case draws at random: its weights, its rows, and which of them each rank has in each step.
#ifndef MGPU_TESTS_CROSSED_TRIAL_H
#define MGPU_TESTS_CROSSED_TRIAL_H

#include "kernels/ops.h"
#include "kernels/reservoir.h"
#include "tests/crossed/networks.h"
#include "tests/crossed/reference.h"

namespace mgpu_test::crossed {

enum { STEPS = 4, SEED = 7, PASS_ROWS = 5, REPLAY_CAPACITY = 9, REPLAYED_ROWS = 6, HELD_OUT = 7 };
inline constexpr float derivative_weight = 2, huber_delta = 0.5f;
inline constexpr double clip_norm = 0.25;

using Rows = std::vector<int64_t>;

inline Rows slice(const Rows &rows, int64_t first, int64_t count) {
    const auto size = static_cast<int64_t>(rows.size());
    return {rows.begin() + std::min(first, size), rows.begin() + std::min(first + count, size)};
}

inline Rows numbers(int64_t first, int64_t count) {
    Rows rows(count);
    std::iota(rows.begin(), rows.end(), first);
    return rows;
}

// Rows that go through the network together.
struct Part {
    Rows rows;
    int64_t first_row;        // in the dropout masks
    bool is_backward = false; // the caller gives their gradients
};

struct Units {
    Table mean, deviation; // of one row
};

// Tables are in the network's units, and have the rows to train on and then those held out.
struct Trial {
    Trial(const Device &device, const Case &chosen, uint64_t seed)
        : c(chosen), network_seed(seed), model(model_of(device, c, seed)), n(network_of(model)),
          ranks(1 + c.number("ranks")), random_(~seed) {
        start = randomize(model, random_);
        batch_size = random_.below(8) == 0 ? 130 + random_.below(9) : 7 + random_.below(14);
        stop = 1 + random_.below(STEPS - 1);
        shuffles = random_.below(4) > 0;
        has_data_set() ? divide_data_set() : divide_steps();
        choose_trained();
        draw_tables();
        choose_spoilt_row();
        for (int step = 0; step < STEPS; step++)
            for (int rank = 0; rank < ranks; rank++)
                has_data_set() ? add_batch(step, rank) : add_calls(step, rank);
    }

    // Rounding moves a value across a kink, and then changes the gradient by far more than itself.
    // So it draws the first step's rows again until none is within `margin` of one. False if that
    // fails, or if the network is not what the case needs.
    bool settle(double margin) {
        if (c.has("backward from second derivatives") && c.has("any nodes") && !is_smooth(n))
            return false;
        std::vector<bool> is_settled(training_rows);
        for (const Part &part : parts[0])
            for (const int64_t row : part.rows)
                if (!is_settled[row] && !(is_settled[row] = redraw(row, margin)))
                    return false;
        if (standardises(c))
            standardise(x, n.inputs, is_settled);
        return true;
    }

    bool has_data_set() const { return c.has_any({"data set", "streamed data set"}); }
    bool has_row_weights() const { return c.has_any({"row weights", "both weights"}); }
    bool has_column_weights() const { return c.has_any({"column weights", "both weights"}); }
    bool has_same_rows() const { return ranks == 2; }
    // The caller's gradients make every other step alone.
    bool has_loss(int step) const { return c.has("no backward call") || step % 2 == 0; }
    bool skips(int step) const {
        return std::any_of(parts[step].begin(), parts[step].end(), [&](const Part &part) {
            return std::count(part.rows.begin(), part.rows.end(), spoilt_row) > 0;
        });
    }
    double input_unit() const {
        return c.has("bytes") ? 255 : input_scale_of(c) > 0 ? 1.0 / input_scale_of(c) : 1;
    }
    // What brings an array of a Choice from the caller's units to a size near 1.
    double unit_of(size_t array) const { return std::pow(input_unit(), array < 2 ? array : 2); }
    Rows held_out() const { return numbers(training_rows, HELD_OUT); }
    Rows backward_rows(int step, int rank) const {
        return slice(offered[step][rank], 0, c.has("backward from outputs") ? PASS_ROWS : 11);
    }

    Pass pass_of(const Part &part, int step, int member, bool with_derivatives) const {
        return {pick_rows(x, part.rows), member, with_derivatives, step, part.first_row, SEED};
    }

    const Case c;
    const uint64_t network_seed;
    const Model model; // never trained
    const mgpu_network &n;
    const int ranks; // the third has no rows

    Parameters start;
    std::vector<bool> is_trained; // of a member's parameters
    std::string scopes;
    int64_t batch_size, training_rows = 0, stop; // the step after which a run is resumed
    int64_t spoilt_row = -1;                     // it has a NaN, so its steps are skipped
    bool shuffles;
    Units in, out;
    Table x, targets, row_weights, column_weights, vectors[2]; // shaped as inputs, and as outputs
    Choice predicted, backward;
    std::vector<Table> gradients;     // for `backward`, in the caller's units
    std::vector<Rows> held;           // by each rank: its data set, or all that it offers
    std::vector<Rows> offered[STEPS]; // by each rank, to its calls
    std::vector<Part> parts[STEPS];   // of all the ranks

private:
    Rows take_rows(int64_t count) { return numbers((training_rows += count) - count, count); }

    // An epoch has three steps, the last of them short.
    void divide_data_set() {
        held.assign(ranks, take_rows(2 * batch_size + 1 + random_.below(batch_size - 1)));
        if (ranks == 3)
            held[1] = take_rows(batch_size + 2), held[2] = {};
        for (auto &of_step : offered)
            of_step.resize(ranks);
    }

    void divide_steps() {
        held.resize(ranks);
        for (auto &of_step : offered)
            for (int rank = 0; rank < ranks; rank++) {
                of_step.push_back(
                    take_rows(rank == 2 ? 0 : batch_size / (1 + rank) + random_.below(3)));
                held[rank].insert(held[rank].end(), of_step[rank].begin(), of_step[rank].end());
            }
    }

    void choose_trained() {
        const int count = n.parameters.count / n.members;
        const mgpu_node *last = mgpu_network_last(&n);
        while (last->op != &mgpu_dense_op)
            last--;
        const int last_layer = last->kernel;
        const int64_t first = std::min<int64_t>(1 + random_.below(last_layer + 1), last_layer);
        for (int i = 0; i < count; i++) {
            const bool is_chosen = c.has("first layers frozen")     ? i >= first
                                   : c.has("any parameters frozen") ? i == first || random_.coin()
                                                                    : true;
            const mgpu_parameter_info &info = n.parameters.list[i].info;
            is_trained.push_back(is_chosen && !info.fixed);
            if (is_trained[i] && !c.has("nothing frozen"))
                scopes += (scopes.empty() ? "" : ",") +
                          std::string(info.name + (n.members > 1 ? strlen("member0/") : 0));
        }
    }

    // ---- Tables ----

    Units any_units(int64_t cols, bool is_standardised) {
        if (!is_standardised)
            return {Table(1, cols), Table(1, cols, 1)};
        return {random_.uniform(1, cols, 2), random_.uniform(1, cols, 0.75) + Table(1, cols, 1.25)};
    }

    // Gives the training rows a mean of 0 and a deviation of 1, by changing those that are free.
    void standardise(Table &t, int64_t cols, const std::vector<bool> &is_fixed) const {
        for (int64_t col = 0; col < cols; col++) {
            double count = 0, sums[2] = {}, squares[2] = {};
            for (int64_t r = 0; r < training_rows; r++) {
                count += !is_fixed[r];
                sums[is_fixed[r]] += t(r, col), squares[is_fixed[r]] += t(r, col) * t(r, col);
            }
            const double mean = sums[0] / count, wanted_mean = -sums[1] / count;
            const double variance = squares[0] / count - mean * mean;
            const double wanted = (training_rows - squares[1]) / count - wanted_mean * wanted_mean;
            for (int64_t r = 0; r < training_rows; r++)
                if (!is_fixed[r])
                    t(r, col) = wanted_mean + (t(r, col) - mean) * std::sqrt(wanted / variance);
        }
    }

    Table any_inputs(int64_t rows) {
        return c.has("bytes") ? random_.integers(rows, n.inputs, 256) * (1.0 / 255)
                              : random_.uniform(rows, n.inputs);
    }

    // A quarter of a Jacobian's entries are not known.
    Table any_targets(int64_t rows) {
        if (c.has("cross-entropy"))
            return random_.integers(rows, 1, n.outputs);
        if (c.has("sigmoid cross-entropy"))
            return random_.integers(rows, n.outputs, 5) * 0.25;
        Table t = random_.uniform(rows, n.outputs * (1 + c.has("derivative_weight") * n.inputs));
        for (size_t i = 0; i < t.values.size(); i++)
            if (static_cast<int64_t>(i) % t.cols >= n.outputs && random_.below(4) == 0)
                t.values[i] = NAN;
        if (standardises(c))
            standardise(t, n.outputs, std::vector<bool>(training_rows));
        return t;
    }

    void draw_tables() {
        const int64_t rows = training_rows + HELD_OUT;
        in = any_units(n.inputs, standardises(c));
        out = any_units(n.outputs, standardises(c) && !has_classes(c));
        in = {in.mean * input_unit(), in.deviation * input_unit()};
        x = any_inputs(rows);
        targets = any_targets(rows);
        row_weights = tabulate(rows, 1, [&](int64_t r, int64_t) {
            return has_row_weights() ? (r % 4 != 2) * (1 + random_.below(6)) * 0.5 : 1;
        });
        column_weights = tabulate(1, n.outputs, [&](int64_t, int64_t col) {
            return has_column_weights() ? (col != 2) * (1 + random_.below(4)) * 0.5 : 1;
        });
        vectors[0] = random_.uniform(HELD_OUT, n.inputs);
        vectors[1] = random_.uniform(HELD_OUT, n.outputs);
        predicted = any_choice(c.has("second derivatives"));
        backward = c.has("backward from outputs")
                       ? Choice{true, false, false, false, false, {}}
                       : any_choice(c.has("backward from second derivatives"));
        const Table wide(rows, n.outputs * n.inputs);
        gradients = backward.arrays_from({{rows, n.outputs}, wide, wide});
        for (int i = 0; i < 4; i++)
            gradients[i] =
                random_.uniform(gradients[i].rows, gradients[i].cols, 0.125) * unit_of(i);
    }

    Choice any_choice(bool has_second_order) {
        Choice choice = Choice::any(random_, n.inputs, has_second_order);
        choice.laplacian |= has_second_order && !choice.second;
        return choice;
    }

    bool redraw(int64_t row, double margin) {
        const dual::Network network = {n, start, {}};
        for (int tries = 0; tries < 200; tries++) {
            double nearest = HUGE_VAL;
            for (const Part &part : parts[0])
                for (size_t i = 0; i < part.rows.size(); i++)
                    for (int m = 0; part.rows[i] == row && m < n.members && nearest >= margin;
                         m++) {
                        const Part one = {{row}, part.first_row + static_cast<int64_t>(i)};
                        nearest = evaluate(network, pass_of(one, 0, m, false)).to_kink[0];
                    }
            if (nearest >= margin)
                return true;
            std::copy_n(any_inputs(1).values.begin(), n.inputs, &x(row, 0));
        }
        return false;
    }

    // ---- The steps' rows. Other tests check the order of an epoch and the buffer's sample. ----

    Rows batch_of(int step, int rank) const {
        const auto count = static_cast<int64_t>(held[rank].size());
        Rows order = held[rank];
        for (int64_t i = 0; shuffles && i < count; i++)
            order[i] = held[rank][mgpu_permute(i, count, mgpu_order_key(SEED, step / 3))];
        return slice(order, step % 3 * batch_size, batch_size);
    }

    // In the third step, on the last rank that has rows. Bytes cannot be NaN, and a data set with
    // one has no statistics.
    void choose_spoilt_row() {
        if (c.has("no skipping") || c.has("bytes") || (has_data_set() && standardises(c)))
            return;
        spoilt_row = has_data_set() ? batch_of(2, 0).back() : offered[2][ranks > 1].back();
        row_weights(spoilt_row, 0) = 1;
    }

    // Ranks with the same rows divide one batch.
    void add_batch(int step, int rank) {
        if (has_same_rows() && rank > 0)
            return;
        int64_t first_row = 0;
        for (const Part &earlier : parts[step])
            first_row += static_cast<int64_t>(earlier.rows.size());
        parts[step].push_back({batch_of(step, rank), first_row});
    }

    // What the buffer gives once it has been offered the rows of this step. Empty if it is.
    Rows replayed(int step, int rank, int64_t first_row) const {
        uint64_t seen = 0;
        mgpu_draw_rows_args draw = {};
        draw.reservoir.slots.inputs.rows = REPLAY_CAPACITY;
        draw.reservoir.seen = &seen;
        draw.reservoir.key = mgpu_order_key(SEED, -2 - rank);
        draw.step.value = step;
        draw.first_row = first_row;
        Rows slots(REPLAY_CAPACITY), drawn;
        for (int earlier = 0; earlier <= step; earlier++)
            for (const int64_t row : offered[earlier][rank])
                if (row_weights(row, 0) > 0 && row != spoilt_row &&
                    mgpu_slot_for(&draw.reservoir, ++seen) >= 0)
                    slots[mgpu_slot_for(&draw.reservoir, seen)] = row;
        for (int64_t i = 0; seen > 0 && i < REPLAYED_ROWS; i++)
            drawn.push_back(slots[mgpu_slot_drawn(&draw, i)]);
        return drawn;
    }

    // In the order of Solver::take_step.
    void add_calls(int step, int rank) {
        const int64_t share = (int64_t{1} << 32) / ranks * rank;
        int64_t rows = 0;
        const auto add = [&](const Rows &some, bool is_backward) {
            parts[step].push_back({some, share + rows, is_backward});
            rows += static_cast<int64_t>(some.size());
        };
        if (!c.has("no backward call"))
            add(backward_rows(step, rank), true);
        if (has_loss(step) && c.has("replay"))
            add(replayed(step, rank, rows), false);
        if (has_loss(step))
            add(offered[step][rank], false);
    }

    Random random_;
};

} // namespace mgpu_test::crossed
#endif
