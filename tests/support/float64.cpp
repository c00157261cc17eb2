#include "tests/support/float64.h"

#include <algorithm>
#include <cmath>

namespace mgpu_test::float64 {
namespace {

enum Purpose : uint32_t { for_dropout = 0, for_weights = 1 };

// Saved runs repeat only while this layout stays, so it is stated again here.
uint32_t random_word(uint64_t seed, Purpose purpose, int layer, int64_t step, int64_t row,
                     int64_t col) {
    const auto low = [](int64_t value) { return static_cast<uint32_t>(value); };
    const uint32_t rest = low(layer) + (purpose << 16) + (low(step >> 32) << 20);
    return philox({low(col / 4), low(row), low(step), rest}, seed)[col % 4];
}

double sigmoid(double z) {
    return 1 / (1 + std::exp(-z));
}

double normal_below(double z) {
    return std::erfc(-z / std::sqrt(2.0)) / 2;
}

constexpr double selu_scale = 1.0507009873554805, selu_alpha = 1.6732632423543772;

double softplus(double z) {
    return std::max(z, 0.0) + std::log1p(std::exp(-std::abs(z)));
}

double gelu_tanh_angle(double z) {
    return std::sqrt(2 / M_PI) * (z + 0.044715 * z * z * z);
}

double value_at(double z, const mgpu_activation_options &options) {
    switch (options.activation) {
    case MGPU_ACTIVATION_DEFAULT:
    case MGPU_ACTIVATION_NONE:
        break;
    case MGPU_ACTIVATION_RELU:
        return z < 0 ? 0 : z;
    case MGPU_ACTIVATION_TANH:
        return std::tanh(z);
    case MGPU_ACTIVATION_SIGMOID:
        return sigmoid(z);
    case MGPU_ACTIVATION_GELU:
        return z * normal_below(z);
    case MGPU_ACTIVATION_SILU:
        return z * sigmoid(z);
    case MGPU_ACTIVATION_LEAKY_RELU:
        return z < 0 ? options.leaky_slope * z : z;
    case MGPU_ACTIVATION_ELU:
        return z < 0 ? options.alpha * std::expm1(z) : z;
    case MGPU_ACTIVATION_CELU:
        return z < 0 ? options.alpha * std::expm1(z / options.alpha) : z;
    case MGPU_ACTIVATION_SELU:
        return selu_scale * (z < 0 ? selu_alpha * std::expm1(z) : z);
    case MGPU_ACTIVATION_SOFTPLUS:
        return softplus(z);
    case MGPU_ACTIVATION_SOFTSIGN:
        return z / (1 + std::abs(z));
    case MGPU_ACTIVATION_GELU_TANH:
        return z * sigmoid(2 * gelu_tanh_angle(z));
    case MGPU_ACTIVATION_SIN:
        return std::sin(options.alpha * z);
    case MGPU_ACTIVATION_MISH:
        return z * std::tanh(softplus(z));
    }
    return z;
}

double slope_at(double saved, const mgpu_activation_options &options) {
    const double z = saved, y = saved * options.dropout_keep_prob;
    switch (options.activation) {
    case MGPU_ACTIVATION_DEFAULT:
    case MGPU_ACTIVATION_NONE:
        break;
    case MGPU_ACTIVATION_RELU:
        return y > 0;
    case MGPU_ACTIVATION_TANH:
        return 1 - y * y;
    case MGPU_ACTIVATION_SIGMOID:
        return y * (1 - y);
    case MGPU_ACTIVATION_GELU:
        return normal_below(z) + z * std::exp(-z * z / 2) / std::sqrt(2 * M_PI);
    case MGPU_ACTIVATION_SILU:
        return sigmoid(z) * (1 + z * sigmoid(-z));
    case MGPU_ACTIVATION_LEAKY_RELU:
        return y > 0 ? 1 : options.leaky_slope;
    case MGPU_ACTIVATION_ELU:
        return y > 0 ? 1 : y + options.alpha;
    case MGPU_ACTIVATION_CELU:
        return y > 0 ? 1 : y / options.alpha + 1;
    case MGPU_ACTIVATION_SELU:
        return y > 0 ? selu_scale : y + selu_scale * selu_alpha;
    case MGPU_ACTIVATION_SOFTPLUS:
        return -std::expm1(-y);
    case MGPU_ACTIVATION_SOFTSIGN:
        return std::pow(1 - std::abs(y), 2);
    case MGPU_ACTIVATION_GELU_TANH: {
        const double u = gelu_tanh_angle(z), du = std::sqrt(2 / M_PI) * (1 + 3 * 0.044715 * z * z);
        return sigmoid(2 * u) * (1 + 2 * z * du * sigmoid(-2 * u));
    }
    case MGPU_ACTIVATION_SIN:
        return options.alpha * std::cos(options.alpha * z);
    case MGPU_ACTIVATION_MISH:
        return std::tanh(softplus(z)) + z * sigmoid(z) / std::pow(std::cosh(softplus(z)), 2);
    }
    return 1;
}

Table one_hot(const Table &labels, int64_t classes) {
    return tabulate(labels.rows, classes,
                    [&](int64_t r, int64_t c) { return labels(r, 0) == static_cast<double>(c); });
}

Table row_sums(const Table &a) {
    return product(a, Table(a.cols, 1, 1));
}

Table log_softmax(Table z) {
    for (int64_t r = 0; r < z.rows && z.cols > 0; r++) {
        double *row = &z(r, 0), total = 0;
        const double top = *std::max_element(row, row + z.cols);
        for (int64_t c = 0; c < z.cols; c++)
            total += std::exp(row[c] - top);
        for (int64_t c = 0; c < z.cols; c++)
            row[c] = row[c] - top - std::log(total);
    }
    return z;
}

Loss squared_error(const Table &error) {
    const double share = 1.0 / static_cast<double>(error.cols);
    return {row_sums(error * error) * share, error * (2 * share)};
}

Loss cross_entropy(const Table &z, const Table &labels) {
    const Table logs = log_softmax(z);
    const auto at_label = [&](int64_t r, int64_t) { return -logs(r, std::lround(labels(r, 0))); };
    return {tabulate(z.rows, 1, at_label), softmax(z) - one_hot(labels, z.cols)};
}

Loss softmax_squared_error(const Table &z, const Table &labels) {
    const Table p = softmax(z);
    Loss result = squared_error(p - one_hot(labels, z.cols));
    const Table mean_slope = product(row_sums(result.gradient * p), Table(1, z.cols, 1));
    result.gradient = p * (result.gradient - mean_slope);
    return result;
}

// One column's loss, and its slope by z.
std::pair<double, double> term(mgpu_loss_kind kind, double delta, double z, double target) {
    const double d = z - target, sign = (d > 0) - (d < 0);
    if (kind == MGPU_LOSS_MSE)
        return {d * d, 2 * d};
    if (kind == MGPU_LOSS_L1)
        return {std::fabs(d), sign};
    if (kind == MGPU_LOSS_HUBER && std::fabs(d) <= delta)
        return {d * d / 2, d};
    if (kind == MGPU_LOSS_HUBER)
        return {delta * (std::fabs(d) - delta / 2), delta * sign};
    return {std::max(z, 0.0) - z * target + std::log1p(std::exp(-std::fabs(z))),
            sigmoid(z) - target};
}

double weight_at(const Table &weights, int64_t i) {
    return weights.values.empty() ? 1 : weights.values.at(i);
}

// These two take one row.

Loss against_values(mgpu_loss_kind kind, const Table &z, const Table &values,
                    const LossTerms &terms) {
    Loss result = {Table(1, 1), Table(1, z.cols)};
    for (int64_t c = 0; c < z.cols; c++) {
        if (kind == MGPU_LOSS_SIGMOID_CROSS_ENTROPY)
            result.correct += (z(0, c) > 0) == (values(0, c) > 0.5);
        const double share = weight_at(terms.column_weights, c) / static_cast<double>(z.cols);
        if (share == 0)
            continue;
        const auto [value, slope] = term(kind, terms.huber_delta, z(0, c), values(0, c));
        result.row_losses(0, 0) += share * value;
        result.gradient(0, c) = share * slope;
    }
    return result;
}

Loss against_label(mgpu_loss_kind kind, const Table &z, const Table &label,
                   const LossTerms &terms) {
    const Loss plain =
        kind == MGPU_LOSS_CROSS_ENTROPY ? cross_entropy(z, label) : softmax_squared_error(z, label);
    const int64_t column = std::lround(label(0, 0));
    const double weight = weight_at(terms.column_weights, column);
    return {plain.row_losses * weight, plain.gradient * weight, argmax(z)[0] == column};
}

void update_adam(double &w, double &m, double &v, double g, double t,
                 const mgpu_optimizer_options &rule) {
    m = rule.beta1 * m + (1 - rule.beta1) * g;
    v = rule.beta2 * v + (1 - rule.beta2) * g * g;
    const double c1 = 1 - std::pow(rule.beta1, t), c2 = 1 - std::pow(rule.beta2, t);
    if (rule.kind == MGPU_OPTIMIZER_ADAMW)
        w *= 1 - rule.lr * rule.weight_decay;
    if (rule.kind == MGPU_OPTIMIZER_ADAM_TF1)
        w -= rule.lr * std::sqrt(c2) / c1 * m / (std::sqrt(v) + rule.eps);
    else
        w -= rule.lr / c1 * m / (std::sqrt(v / c2) + rule.eps);
}

} // namespace

bool needs_input(mgpu_activation activation) {
    return activation == MGPU_ACTIVATION_GELU || activation == MGPU_ACTIVATION_SILU ||
           activation == MGPU_ACTIVATION_GELU_TANH || activation == MGPU_ACTIVATION_SIN ||
           activation == MGPU_ACTIVATION_MISH;
}

bool takes_labels(mgpu_loss_kind kind) {
    return kind == MGPU_LOSS_CROSS_ENTROPY || kind == MGPU_LOSS_SOFTMAX_MSE;
}

Words philox(Words counter, uint64_t key) {
    auto k0 = static_cast<uint32_t>(key), k1 = static_cast<uint32_t>(key >> 32);
    for (int round = 0; round < 10; round++, k0 += 0x9E3779B9u, k1 += 0xBB67AE85u) {
        const uint64_t p = uint64_t{0xD2511F53u} * counter[0];
        const uint64_t q = uint64_t{0xCD9E8D57u} * counter[2];
        counter = {static_cast<uint32_t>(q >> 32) ^ counter[1] ^ k0, static_cast<uint32_t>(q),
                   static_cast<uint32_t>(p >> 32) ^ counter[3] ^ k1, static_cast<uint32_t>(p)};
    }
    return counter;
}

Table dropout_factors(int64_t rows, int64_t cols, const mgpu_activation_options &options) {
    if (options.dropout_keep_prob == 1)
        return Table(rows, cols, 1);
    return tabulate(rows, cols, [&](int64_t r, int64_t c) {
        const uint32_t word = random_word(options.seed, for_dropout, options.layer, options.step,
                                          options.first_row + r, c);
        return word * 0x1p-32 < options.dropout_keep_prob ? 1.0 / options.dropout_keep_prob : 0.0;
    });
}

Table activate(const Table &z, const mgpu_activation_options &options) {
    Table y = z;
    for (double &value : y.values)
        value = value_at(value, options);
    return y * dropout_factors(z.rows, z.cols, options);
}

Table saved(const Table &z, const mgpu_activation_options &options) {
    return needs_input(options.activation) ? z : activate(z, options);
}

Table activation_gradient(const Table &saved, const Table &dy,
                          const mgpu_activation_options &options) {
    Table slopes = saved;
    for (double &value : slopes.values)
        value = slope_at(value, options);
    return dy * slopes * dropout_factors(saved.rows, saved.cols, options);
}

Table glorot(int64_t in, int64_t out, uint64_t seed, int layer) {
    const double limit = static_cast<float>(std::sqrt(6.0 / static_cast<double>(in + out)));
    return tabulate(in, out, [&](int64_t r, int64_t c) {
        // The middle of one of 2^24 equal cells.
        const double cell = random_word(seed, for_weights, layer, 0, r, c) >> 8;
        return static_cast<float>(((cell + 0.5) * 0x1p-23 - 1) * limit);
    });
}

Table softmax(const Table &z) {
    Table p = log_softmax(z);
    for (double &value : p.values)
        value = std::exp(value);
    return p;
}

std::vector<int64_t> argmax(const Table &z) {
    const auto key = [&](int64_t r, int64_t c) { return std::fmax(z(r, c), -HUGE_VAL); };
    std::vector<int64_t> index(z.rows, 0);
    for (int64_t r = 0; r < z.rows; r++)
        for (int64_t c = 1; c < z.cols; c++)
            if (key(r, c) > key(r, index[r]))
                index[r] = c;
    return index;
}

Loss loss(mgpu_loss_kind kind, const Table &z, const Table &targets, const LossTerms &terms) {
    Loss all = {Table(z.rows, 1), Table(z.rows, z.cols)};
    for (int64_t r = 0; r < z.rows; r++) {
        const double weight = weight_at(terms.row_weights, r);
        if (weight == 0)
            continue;
        const Loss one = (takes_labels(kind) ? against_label : against_values)(
            kind, slice_rows(z, r, 1), slice_rows(targets, r, 1), terms);
        all.row_losses(r, 0) = weight * one.row_losses(0, 0);
        for (int64_t c = 0; c < z.cols; c++)
            all.gradient(r, c) = weight * one.gradient(0, c);
        all.correct += one.correct;
        all.rows++;
    }
    return all;
}

void update(Optimized &state, const Table &gradient, int64_t t,
            const mgpu_optimizer_options &rule) {
    if (rule.kind == MGPU_OPTIMIZER_SGD) {
        state.w = state.w - gradient * rule.lr;
    } else if (rule.kind == MGPU_OPTIMIZER_MOMENTUM) {
        state.m = state.m * rule.momentum + gradient;
        state.w = state.w - state.m * rule.lr;
    } else {
        for (size_t i = 0; i < gradient.values.size(); i++)
            update_adam(state.w.values[i], state.m.values[i], state.v.values[i], gradient.values[i],
                        static_cast<double>(t), rule);
    }
}

Table differences(const std::function<double(const Table &)> &f, Table x, double h) {
    return tabulate(x.rows, x.cols, [&](int64_t r, int64_t c) {
        const double middle = x(r, c);
        x(r, c) = middle + h;
        const double above = f(x);
        x(r, c) = middle - h;
        const double below = f(x);
        x(r, c) = middle;
        return (above - below) / (2 * h);
    });
}

} // namespace mgpu_test::float64
