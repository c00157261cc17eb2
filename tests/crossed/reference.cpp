#include "tests/crossed/reference.h"

namespace mgpu_test::crossed {
namespace {

using dual::Row;
using dual::value_of;

bool has_kink(mgpu_activation f) {
    return f == MGPU_ACTIVATION_RELU || f == MGPU_ACTIVATION_LEAKY_RELU ||
           f == MGPU_ACTIVATION_ELU || f == MGPU_ACTIVATION_CELU || f == MGPU_ACTIVATION_SELU ||
           f == MGPU_ACTIVATION_SOFTSIGN;
}

// What is exactly at the kink, as a ReLU's 0 is, is so in every precision.
void approach(const Row &values, double kink, double &distance) {
    for (const dual::Number &value : values)
        if (value_of(value) != kink)
            distance = std::min(distance, std::fabs(value_of(value) - kink));
}

Table dropout_of(const mgpu_node &node, const Pass &pass, int64_t row) {
    mgpu_activation_options options = {};
    options.dropout_keep_prob = pass.step >= 0 ? node.after.keep_prob : 1;
    options.layer = static_cast<int>(node.key);
    options.step = pass.step;
    options.first_row = pass.first_row + row;
    options.seed = pass.seed + (static_cast<uint64_t>(pass.member) << 32);
    return float64::dropout_factors(1, node.out->cols, options);
}

Row run_row(const dual::Network &network, const Pass &pass, int64_t row, Row x, double &to_kink) {
    std::vector<Row> values = {std::move(x)};
    for (int i = 0; i < network.n.count; i++) {
        const mgpu_node &node = network.n.nodes[i];
        mgpu_node linear = node;
        linear.after.activation = MGPU_ACTIVATION_NONE;
        Row y = network.run_node(linear, pass.member, values);
        if (node.op == &mgpu_prelu_op || node.op == &mgpu_row_max_op)
            approach(values[node.in[0]->number], node.op == &mgpu_prelu_op ? 0 : value_of(y[0]),
                     to_kink);
        if (has_kink(node.after.activation))
            approach(y, 0, to_kink);
        const Table kept = dropout_of(node, pass, row);
        for (size_t c = 0; c < y.size(); c++)
            y[c] = dual::activated(node.after, y[c]) * kept.values[c];
        values.push_back(std::move(y));
    }
    return values.back();
}

} // namespace

Exact evaluate(const dual::Network &network, const Pass &pass) {
    const int64_t rows = pass.x.rows, inputs = pass.x.cols, outputs = network.n.outputs;
    Exact found = {{{rows, outputs}, {rows, outputs * inputs}, {rows, outputs * inputs}},
                   std::vector<double>(rows, HUGE_VAL)};
    for (int64_t r = 0; r < rows; r++)
        for (int64_t n = 0; n < (pass.with_derivatives ? inputs : 1); n++) {
            Row x(&pass.x.values[r * inputs], &pass.x.values[r * inputs] + inputs);
            x[n].v.v.d = x[n].v.d.v = 1;
            const Row y = run_row(network, pass, r, std::move(x), found.to_kink[r]);
            for (int64_t m = 0; m < outputs; m++) {
                const auto &part = network.change.empty() ? y[m].v : y[m].d;
                found.outputs(r, m) = part.v.v;
                found.jacobian(r, m * inputs + n) = part.v.d;
                found.second(r, m * inputs + n) = part.d.d;
            }
        }
    return found;
}

// By bisection. The new weight falls as the gradient rises, with Adam too while |m| < eps.
Table gradient_behind(float64::Optimized &state, const Table &weights, int64_t t,
                      const mgpu_optimizer_options &rule) {
    Table gradient(weights.rows, weights.cols);
    for (int power = 12; power > -28; power--) {
        float64::Optimized tried = state;
        float64::update(tried, gradient, t, rule);
        const double half = std::ldexp(1, power);
        for (size_t i = 0; i < gradient.values.size(); i++)
            gradient.values[i] += tried.w.values[i] > weights.values[i] ? half : -half;
    }
    float64::update(state, gradient, t, rule);
    state.w = weights;
    return gradient;
}

} // namespace mgpu_test::crossed
