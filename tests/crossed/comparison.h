// A trial's record against float64. Each step starts from the weights that the library had, so that
// errors do not add up.
#ifndef MGPU_TESTS_CROSSED_COMPARISON_H
#define MGPU_TESTS_CROSSED_COMPARISON_H

#include "tests/crossed/runs.h"

namespace mgpu_test::crossed {

struct Tolerance {
    double values;    // times the largest, or 1
    double gradients; // times their norm
    double margin;    // around a kink
};

inline constexpr Tolerance in_fp32 = {2e-5, 2e-5, 2e-5};

inline Tolerance tolerance_of(const Case &c) {
    const double unit = c.has("bf16") ? 0x1p-8 : 0x1p-11;
    return c.has("fp32") ? in_fp32 : Tolerance{8 * unit, 12 * unit, 6 * unit};
}

inline testing::AssertionResult within(const Table &actual, const Table &expected, double share) {
    return close(actual, expected, share * std::max(1.0, largest_magnitude(expected)), 0);
}

inline double dot(const Table &a, const Table &b) {
    return std::inner_product(a.values.begin(), a.values.end(), b.values.begin(), 0.0);
}

class Comparison {
public:
    Comparison(const Trial &trial, const Record &record) : t(trial), r(record) {}

    void check() {
        check_predictions(r.before, t.start);
        check_predictions(r.watched.predictions, r.watched.weights);
        for (const Table &w : t.start)
            slots.push_back({w, w * 0, w * 0});
        for (int step = 0; step < STEPS; step++) {
            SCOPED_TRACE(testing::Message() << "step " << step + 1);
            check_step(step);
            if (t.c.has("validation")) {
                EXPECT_TRUE(within({{r.validation_losses.at(step)}},
                                   {{validation_loss(r.weights[step])}}, tolerance.values));
            }
        }
    }

private:
    // ---- Predictions ----

    // Less the outputs' means.
    dual::Derivatives in_callers_units(const dual::Derivatives &d) const {
        const auto units = [&](int order) {
            return tabulate(1, d.jacobian.cols, [&](int64_t, int64_t col) {
                return t.out.deviation(0, col / n.inputs) /
                       std::pow(t.in.deviation(0, col % n.inputs), order);
            });
        };
        return {d.outputs * t.out.deviation, d.jacobian * units(1), d.second * units(2)};
    }

    std::vector<Exact> members_on_held_out(const Parameters &weights) const {
        std::vector<Exact> members(n.members);
        for (int m = 0; m < n.members; m++)
            members[m] = evaluate({n, weights, {}}, t.pass_of({t.held_out(), 0}, -1, m, true));
        return members;
    }

    Exact mean_of(const std::vector<Exact> &members) const {
        Exact mean = members[0];
        for (int m = 1; m < n.members; m++) {
            const auto add = [&](Table &to, const Table &one) {
                to = to + (one - to) * (1.0 / (m + 1));
            };
            add(mean.outputs, members[m].outputs), add(mean.jacobian, members[m].jacobian);
            add(mean.second, members[m].second);
            for (int row = 0; row < HELD_OUT; row++)
                mean.to_kink[row] = std::min(mean.to_kink[row], members[m].to_kink[row]);
        }
        return mean;
    }

    void check_members(const Predictions &p, const std::vector<Exact> &members,
                       const Table &mean) const {
        const Table all = tabulate(HELD_OUT, n.members * n.outputs, [&](int64_t row, int64_t col) {
            const int64_t m = col % n.outputs;
            return members[col / n.outputs].outputs(row, m) * t.out.deviation(0, m) +
                   t.out.mean(0, m);
        });
        EXPECT_TRUE(within(p.members, all, tolerance.values));
        const Table spread = tabulate(HELD_OUT, n.outputs, [&](int64_t row, int64_t col) {
            double squares = 0;
            for (int m = 0; m < n.members; m++)
                squares += std::pow(all(row, m * n.outputs + col) - mean(row, col), 2);
            return std::sqrt(squares / n.members);
        });
        EXPECT_TRUE(
            within(p.spread, spread, tolerance.values * std::max(1.0, largest_magnitude(all))));
    }

    Table products_with(const Table &jacobian) const {
        const bool is_reverse = t.c.has("VJP");
        Table products(HELD_OUT, is_reverse ? n.inputs : n.outputs);
        for (int64_t row = 0; row < HELD_OUT; row++)
            for (int64_t col = 0; col < jacobian.cols; col++) {
                const int64_t sides[] = {col % n.inputs, col / n.inputs};
                products(row, sides[!is_reverse]) +=
                    jacobian(row, col) * t.vectors[is_reverse](row, sides[is_reverse]);
            }
        return products;
    }

    // Derivatives are found in fp32 whatever the precision.
    void check_predictions(const Predictions &p, const Parameters &weights) const {
        const std::vector<Exact> members = members_on_held_out(weights);
        const Exact mean = mean_of(members);
        dual::Derivatives exact = in_callers_units(mean);
        exact.outputs = exact.outputs + t.out.mean;
        EXPECT_TRUE(within(p.mean, exact.outputs, tolerance.values));
        if (t.c.has("ensemble"))
            check_members(p, members, exact.outputs);
        Rows clear;
        for (int row = 0; row < HELD_OUT; row++)
            if (mean.to_kink[row] >= in_fp32.margin)
                clear.push_back(row);
        const auto check = [&](const Table &actual, const Table &expected) {
            if (expected.rows > 0) {
                EXPECT_TRUE(
                    within(pick_rows(actual, clear), pick_rows(expected, clear), in_fp32.values));
            }
        };
        if (t.c.has_any({"JVP", "VJP"}))
            check(p.products * t.input_unit(), products_with(exact.jacobian) * t.input_unit());
        for (size_t i = 0; i < p.derivatives.size(); i++)
            check(p.derivatives[i] * t.unit_of(i),
                  t.predicted.arrays_from(exact)[i] * t.unit_of(i));
    }

    // ---- Losses ----

    // The sum over some rows, and its gradient by their outputs and Jacobians.
    struct Loss {
        double total = 0;
        Table by_outputs, by_jacobian;
    };

    // What the loss takes, and its slopes by the outputs. A cross-entropy gets the logits of a
    // network that ends in its own softmax or sigmoid.
    std::pair<Table, Table> logits_of(Table y) const {
        const mgpu_node *last = mgpu_network_last(&n);
        const bool is_sigmoid =
            t.c.has("sigmoid cross-entropy") && last->after.activation == MGPU_ACTIVATION_SIGMOID;
        const bool is_softmax = t.c.has("cross-entropy") && last->op == &mgpu_softmax_op;
        Table slopes(y.rows, y.cols, 1);
        for (size_t i = 0; (is_sigmoid || is_softmax) && i < y.values.size(); i++) {
            const double p = y.values[i], rest = is_sigmoid ? 1 - p : 1;
            y.values[i] = std::log(p / rest), slopes.values[i] = 1 / (p * rest);
        }
        return {y, slopes};
    }

    Loss loss_on(const dual::Derivatives &d, const Rows &rows, bool is_weighted) const {
        const Table targets = pick_rows(t.targets, rows);
        const Table row_weights =
                        is_weighted ? pick_rows(t.row_weights, rows) : Table(targets.rows, 1, 1),
                    column_weights = is_weighted ? t.column_weights : Table(1, n.outputs, 1);
        const auto [z, slopes] = logits_of(d.outputs);
        const float64::Loss values =
            float64::loss(t.c.has("own_loss") ? MGPU_LOSS_HUBER : loss_of(t.c), z, targets,
                          {huber_delta, row_weights, column_weights});
        Loss loss = {sum(values.row_losses), values.gradient * slopes, d.jacobian * 0};
        for (int64_t row = 0; t.c.has("derivative_weight") && row < targets.rows; row++)
            for (int64_t col = 0; col < d.jacobian.cols; col++) {
                const double error = d.jacobian(row, col) - targets(row, n.outputs + col);
                const double weight = derivative_weight * row_weights(row, 0) *
                                      column_weights(0, col / n.inputs) / d.jacobian.cols;
                loss.total += std::isnan(error) ? 0 : weight * error * error;
                loss.by_jacobian(row, col) = std::isnan(error) ? 0 : 2 * weight * error;
            }
        return loss;
    }

    double validation_loss(const Parameters &weights) const {
        return loss_on(mean_of(members_on_held_out(weights)), t.held_out(), false).total / HELD_OUT;
    }

    // ---- Steps ----

    // What one member minimises in a step.
    struct Objective {
        int step, member;
        dual::Network network;
        std::vector<Loss> losses; // of each part
        double divisor = 0, loss = 0, to_kink = HUGE_VAL;
    };

    Exact evaluate_part(const Objective &o, const Part &part) const {
        const bool with_derivatives =
            part.is_backward ? !t.c.has("backward from outputs") : t.c.has("derivative_weight");
        return evaluate(o.network, t.pass_of(part, o.step, o.member, with_derivatives));
    }

    Objective objective_of(int step, int member) const {
        Objective o = {step, member, {n, step == 0 ? t.start : r.weights[step - 1], {}}, {}};
        for (const Part &part : t.parts[step]) {
            const Exact exact = evaluate_part(o, part);
            for (const double distance : exact.to_kink)
                o.to_kink = std::min(o.to_kink, distance);
            o.losses.push_back(part.is_backward ? Loss() : loss_on(exact, part.rows, true));
            o.loss += o.losses.back().total;
            o.divisor += part.is_backward ? 0 : sum(pick_rows(t.row_weights, part.rows));
        }
        o.divisor = t.has_loss(step) ? o.divisor : 1;
        return o;
    }

    // Its derivative along the network's `change`. A caller's gradients are by the members' mean.
    double slope_of(const Objective &o) const {
        double slope = 0;
        for (size_t i = 0; i < o.losses.size(); i++) {
            const Part &part = t.parts[o.step][i];
            const Exact d = evaluate_part(o, part);
            if (!part.is_backward) {
                slope += dot(d.outputs, o.losses[i].by_outputs) +
                         dot(d.jacobian, o.losses[i].by_jacobian);
                continue;
            }
            const std::vector<Table> arrays = t.backward.arrays_from(in_callers_units(d));
            for (int j = 0; j < 4; j++)
                if (t.gradients[j].rows > 0)
                    slope += dot(arrays[j], pick_rows(t.gradients[j], part.rows)) / n.members;
        }
        return slope / o.divisor;
    }

    mgpu_optimizer_options rule_at(int step) const {
        mgpu_optimizer_options rule = optimizer_of(t.c);
        rule.lr /= t.c.has("validation") ? 1 << std::max(0, step - 1) : 1;
        return rule;
    }

    // Zeros, but for the member's parameters that are trained.
    Parameters applied_gradient(int step, int member) {
        Parameters gradient = zeros();
        for (int own = 0; own < static_cast<int>(t.is_trained.size()); own++) {
            const int i = mgpu_member_parameter(&n, member, own);
            if (t.is_trained[own])
                gradient[i] = gradient_behind(slots[i], r.weights[step][i], updates, rule_at(step));
            else
                EXPECT_TRUE(same_bits(r.weights[step][i], t.start[i])) << name_of(i);
        }
        return gradient;
    }

    // Along itself, which shows by how much it was clipped, and then along a random change of each
    // parameter. The weights' own rounding hides `unseen` of each element.
    void check_gradient(Objective o, const Parameters &applied, double share) {
        const mgpu_optimizer_options rule = rule_at(o.step);
        const double unseen = 0x1p-22 / rule.lr * (t.c.has("adamw") ? 2 * rule.eps : 1);
        double norm = 0, count = 0;
        for (const Table &part : applied)
            norm = std::hypot(norm, std::sqrt(dot(part, part))), count += part.rows * part.cols;
        o.network.change = applied;
        const double exact_norm = slope_of(o) / norm;
        const double factor = t.c.has("clipping") ? clip_norm / std::max(clip_norm, exact_norm) : 1;
        EXPECT_NEAR(norm, factor * exact_norm,
                    share * norm + unseen * std::sqrt(count / n.members));
        for (int own = 0; own < static_cast<int>(t.is_trained.size()); own++) {
            if (!t.is_trained[own])
                continue;
            const int i = mgpu_member_parameter(&n, o.member, own);
            o.network.change = zeros();
            const Table &change = o.network.change[i] =
                random.uniform(applied[i].rows, applied[i].cols);
            EXPECT_NEAR(dot(applied[i], change), factor * slope_of(o),
                        share * norm + unseen * std::sqrt(dot(change, change)))
                << name_of(i);
        }
    }

    // The loss is continuous, and so is compared even where a row is too near a kink.
    void check_step(int step) {
        if (t.skips(step)) {
            EXPECT_TRUE(same_bits(r.weights[step], r.weights[step - 1]));
            return;
        }
        updates++;
        const bool is_all_derivatives = !t.c.has("backward from outputs") &&
                                        (t.c.has("derivative_weight") || !t.has_loss(step));
        const Tolerance own = is_all_derivatives ? in_fp32 : tolerance;
        double loss = 0;
        for (int member = 0; member < n.members; member++) {
            const Objective o = objective_of(step, member);
            const Parameters applied = applied_gradient(step, member);
            loss += o.loss / o.divisor / n.members;
            if (o.to_kink >= own.margin)
                check_gradient(o, applied, own.gradients);
            else
                EXPECT_GT(step, 0) << "the first step's rows were drawn away from the kinks";
        }
        if (t.has_loss(step)) {
            EXPECT_TRUE(within({{r.losses.at(step)}}, {{loss}}, own.values));
        }
    }

    Parameters zeros() const {
        Parameters all;
        for (const Table &w : t.start)
            all.emplace_back(w.rows, w.cols);
        return all;
    }

    const char *name_of(int parameter) const { return n.parameters.list[parameter].name; }

    const Trial &t;
    const Record &r;
    const mgpu_network &n = t.n;
    const Tolerance tolerance = tolerance_of(t.c);
    std::vector<float64::Optimized> slots;
    int updates = 0;
    Random random{t.network_seed + 1};
};

} // namespace mgpu_test::crossed
#endif
