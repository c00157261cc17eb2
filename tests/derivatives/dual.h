// Any network in dual numbers, nested three deep. They give exact derivatives to the third order
// from the first derivatives of a few elementary functions, and so share no formula with the
// kernels.
#ifndef MGPU_TESTS_DERIVATIVES_DUAL_H
#define MGPU_TESTS_DERIVATIVES_DUAL_H

#include "tests/network/any_network.h"

namespace mgpu_test::dual {

template <class T>
struct Dual {
    T v = 0, d = 0; // the value, and its derivative

    Dual(double x = 0) : v(x) {}
    Dual(T value, T derivative) : v(value), d(derivative) {}

    friend Dual operator+(const Dual &a, const Dual &b) { return {a.v + b.v, a.d + b.d}; }
    friend Dual operator-(const Dual &a, const Dual &b) { return {a.v - b.v, a.d - b.d}; }
    friend Dual operator*(const Dual &a, const Dual &b) {
        return {a.v * b.v, a.v * b.d + a.d * b.v};
    }
    friend Dual operator/(const Dual &a, const Dual &b) {
        return {a.v / b.v, (a.d - a.v / b.v * b.d) / b.v};
    }
    friend Dual exp(const Dual &a) { return {exp(a.v), exp(a.v) * a.d}; }
    friend Dual log(const Dual &a) { return {log(a.v), a.d / a.v}; }
    friend Dual sqrt(const Dual &a) { return {sqrt(a.v), a.d / (2 * sqrt(a.v))}; }
    friend Dual sin(const Dual &a) { return {sin(a.v), sin(a.v + M_PI_2) * a.d}; }
    friend Dual atan(const Dual &a) { return {atan(a.v), a.d / (1 + a.v * a.v)}; }
    friend Dual erf(const Dual &a) { return {erf(a.v), M_2_SQRTPI * exp(0 - a.v * a.v) * a.d}; }
};

// From the inside out, the derivatives are along two directions of the inputs and one of the
// weights.
using Number = Dual<Dual<Dual<double>>>;
using Row = std::vector<Number>;

inline double value_of(const Number &x) {
    return x.v.v.v;
}

inline Number tanh_of(const Number &x) {
    return 1 - 2 / (exp(2 * x) + 1);
}

inline Number activated(const mgpu_nonlinearity &f, const Number &z) {
    const bool above = value_of(z) > 0;
    const double alpha = f.alpha;
    switch (f.activation) {
    case MGPU_ACTIVATION_NONE:
        return z;
    case MGPU_ACTIVATION_RELU:
        return above ? z : 0;
    case MGPU_ACTIVATION_LEAKY_RELU:
        return above ? z : alpha * z;
    case MGPU_ACTIVATION_TANH:
        return tanh_of(z);
    case MGPU_ACTIVATION_SIGMOID:
        return 1 / (1 + exp(0 - z));
    case MGPU_ACTIVATION_SILU:
        return z / (1 + exp(0 - z));
    case MGPU_ACTIVATION_GELU:
        return z * (1 + erf(z * M_SQRT1_2)) / 2;
    case MGPU_ACTIVATION_GELU_TANH:
        return z * (1 + tanh_of(std::sqrt(M_2_PI) * (z + 0.044715 * z * z * z))) / 2;
    case MGPU_ACTIVATION_ELU:
        return above ? z : alpha * (exp(z) - 1);
    case MGPU_ACTIVATION_CELU:
        return above ? z : alpha * (exp(z / alpha) - 1);
    case MGPU_ACTIVATION_SELU:
        return 1.0507009873554805 * (above ? z : 1.6732632423543772 * (exp(z) - 1));
    case MGPU_ACTIVATION_SOFTPLUS:
        return log(1 + exp(z));
    case MGPU_ACTIVATION_SOFTSIGN:
        return z / (above ? 1 + z : 1 - z);
    case MGPU_ACTIVATION_SIN:
        return sin(alpha * z);
    default:
        return z * tanh_of(log(1 + exp(z)));
    }
}

inline Number function_of(const mgpu_node &node, const Number &a, const Number &b,
                          const Number &c) {
    const double x = value_of(a), y = value_of(b);
    switch (node.op->function) {
    case MGPU_FUNCTION_identity:
        return a;
    case MGPU_FUNCTION_neg:
        return 0 - a;
    case MGPU_FUNCTION_abs:
        return x < 0 ? 0 - a : a;
    case MGPU_FUNCTION_reciprocal:
        return 1 / a;
    case MGPU_FUNCTION_sqrt:
        return sqrt(a);
    case MGPU_FUNCTION_exp:
        return exp(a);
    case MGPU_FUNCTION_log:
        return log(a);
    case MGPU_FUNCTION_erf:
        return erf(a);
    case MGPU_FUNCTION_cos:
        return sin(a + M_PI_2);
    case MGPU_FUNCTION_tan:
        return sin(a) / sin(a + M_PI_2);
    case MGPU_FUNCTION_asin:
        return atan(a / sqrt(1 - a * a));
    case MGPU_FUNCTION_acos:
        return M_PI_2 - atan(a / sqrt(1 - a * a));
    case MGPU_FUNCTION_atan:
        return atan(a);
    case MGPU_FUNCTION_sinh:
        return (exp(a) - exp(0 - a)) / 2;
    case MGPU_FUNCTION_cosh:
        return (exp(a) + exp(0 - a)) / 2;
    case MGPU_FUNCTION_asinh:
        return log(a + sqrt(a * a + 1));
    case MGPU_FUNCTION_acosh:
        return log(a + sqrt(a * a - 1));
    case MGPU_FUNCTION_atanh:
        return log((1 + a) / (1 - a)) / 2;
    case MGPU_FUNCTION_add:
        return a + b;
    case MGPU_FUNCTION_sub:
        return a - b;
    case MGPU_FUNCTION_mul:
        return a * b;
    case MGPU_FUNCTION_div:
        return a / b;
    case MGPU_FUNCTION_pow:
        return exp(b * log(a));
    case MGPU_FUNCTION_min:
        return y < x ? b : a;
    case MGPU_FUNCTION_max:
        return y > x ? b : a;
    case MGPU_FUNCTION_prelu:
        return x > 0 ? a : a * b;
    case MGPU_FUNCTION_where:
        return x != 0 ? b : c;
    default:
        return float64::function_of(node.word, x, y, value_of(c)); // it is flat
    }
}

// Appends what the node makes of one group, before any gamma and beta.
inline void along_row(const mgpu_node &node, Row x, Row &y) {
    const auto f = static_cast<mgpu_row_function>(node.op->function);
    const auto total = [&](auto term) {
        return std::accumulate(x.begin(), x.end(), Number(),
                               [&](const Number &sum, const Number &v) { return sum + term(v); });
    };
    const auto width = static_cast<double>(x.size());
    const Number sum = total([](const Number &v) { return v; });
    if (f == MGPU_ROW_SUM || f == MGPU_ROW_MEAN)
        return y.push_back(f == MGPU_ROW_SUM ? sum : sum / width);
    if (f == MGPU_ROW_MAX)
        return y.push_back(*std::max_element(
            x.begin(), x.end(), [](auto &a, auto &b) { return value_of(a) < value_of(b); }));
    for (Number &v : x)
        v = f == MGPU_ROW_NORM ? v - sum / width : v;
    const Number divisor =
        mgpu_row_normalizes(f)
            ? sqrt(total([](const Number &v) { return v * v; }) / width + node.attributes.epsilon)
            : total([](const Number &v) { return exp(v); });
    for (const Number &v : x)
        y.push_back(mgpu_row_normalizes(f)  ? v / divisor
                    : f == MGPU_ROW_SOFTMAX ? exp(v) / divisor
                                            : v - log(divisor));
}

// `change` is the direction of the weights, and may be empty.
struct Network {
    const mgpu_network &n;
    Parameters parameters, change;

    Number weight(int member, int index, int64_t row, int64_t col) const {
        const int i = mgpu_member_parameter(&n, member, index);
        return {parameters[i](row, col), change.empty() ? 0 : change[i](row, col)};
    }

    Row run_node(const mgpu_node &node, int member, const std::vector<Row> &values) const {
        Row all, y;
        for (int j = 0; j < node.input_count; j++)
            all.insert(all.end(), values[node.in[j]->number].begin(),
                       values[node.in[j]->number].end());
        const int64_t cols = node.out->cols, width = node.group_width, last = node.input_count - 1;
        for (auto at = all.begin(); width > 0 && at < all.end(); at += width)
            along_row(node, Row(at, at + width), y);
        y.resize(cols);
        for (int64_t c = 0; c < cols; c++) {
            if (node.out->is_constant)
                y[c] = weight(member, node.kernel, 0, c % node.kernel_cols);
            else if (node.op == &mgpu_gather_op)
                y[c] = all[node.attributes.columns[c]];
            else if (node.op->is_elementwise)
                y[c] = function_of(node, all[c], all[std::min<int64_t>(1, last) * cols + c],
                                   all[last * cols + c]);
            else if (mgpu_node_normalizes(&node))
                y[c] = y[c] * weight(member, node.kernel, 0, c);
            for (int64_t k = 0; node.op == &mgpu_dense_op && k < node.kernel_rows; k++)
                y[c] = y[c] + all[k] * weight(member, node.kernel, k, c);
            y[c] = activated(node.after,
                             node.bias < 0 ? y[c] : y[c] + weight(member, node.bias, 0, c));
        }
        return y;
    }

    // The members' mean.
    Row run(const Row &x) const {
        Row mean(n.outputs);
        for (int member = 0; member < n.members; member++) {
            std::vector<Row> values = {x};
            for (int i = 0; i < n.count; i++)
                values.push_back(run_node(n.nodes[i], member, values));
            for (int64_t m = 0; m < n.outputs; m++)
                mean[m] = mean[m] + values.back()[m] / n.members;
        }
        return mean;
    }
};

// In the order of mgpu_derivatives, with every input chosen.
struct Derivatives {
    Table outputs, jacobian, second;
};

// With a `change` of the weights, their derivatives along that.
inline Derivatives derivatives_of(const Network &network, const Table &x) {
    const int64_t outputs = network.n.outputs;
    Derivatives found = {{x.rows, outputs}, {x.rows, outputs * x.cols}, {x.rows, outputs * x.cols}};
    for (int64_t r = 0; r < x.rows; r++)
        for (int64_t n = 0; n < x.cols; n++) {
            Row row(&x.values[r * x.cols], &x.values[r * x.cols] + x.cols);
            row[n].v.v.d = row[n].v.d.v = 1;
            const Row y = network.run(row);
            for (int64_t m = 0; m < outputs; m++) {
                const auto &part = network.change.empty() ? y[m].v : y[m].d;
                found.outputs(r, m) = part.v.v;
                found.jacobian(r, m * x.cols + n) = part.v.d;
                found.second(r, m * x.cols + n) = part.d.d;
            }
        }
    return found;
}

} // namespace mgpu_test::dual
#endif
