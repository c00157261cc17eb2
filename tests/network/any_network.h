// Building any network of nodes, and running it in float64.
#ifndef MGPU_TESTS_NETWORK_ANY_NETWORK_H
#define MGPU_TESTS_NETWORK_ANY_NETWORK_H

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

extern "C" {
#include "host/model/model.h"
}
#include "tests/support/user_steps.h"

namespace mgpu_test {

// Each call adds a node, and returns its value. Keys are 10 and up, so that nothing can take a
// node's place for its key.
class Builder : public mgpu_network {
public:
    explicit Builder(int64_t input_count, const mgpu_model_options &given = model_options(""))
        : mgpu_network{} {
        ok(mgpu_network_begin(this, input_count, 200, &given));
    }
    Builder(const Builder &) = delete;
    ~Builder() { mgpu_network_release(this); }

    int add(const std::string &word, const std::vector<int> &from,
            mgpu_attributes attributes = {}) {
        mgpu_node_spec spec = {
            word.c_str(), 10 + count, {}, static_cast<int>(from.size()), attributes};
        std::copy(from.begin(), from.end(), spec.inputs);
        ok(mgpu_network_add(this, &spec));
        return count;
    }
    int then(mgpu_activation activation, float alpha = 0.5f) {
        ok(mgpu_network_activate(this, activation, alpha, 1));
        return count;
    }
    int dense(int from, int64_t cols, mgpu_activation activation = MGPU_ACTIVATION_NONE) {
        add(std::to_string(cols), {from});
        return then(activation);
    }
    int constant(const char *word, int64_t cols, bool fixed = false) {
        mgpu_attributes attributes = {};
        attributes.cols = cols;
        attributes.fixed_kernel = fixed;
        return add(word, {}, attributes);
    }
    int gather(const std::vector<int> &from, const std::vector<int32_t> &columns) {
        mgpu_attributes attributes = {};
        attributes.cols = static_cast<int64_t>(columns.size());
        attributes.columns = columns.data();
        return add("gather", from, attributes);
    }
    int norm(const char *word, int from) {
        mgpu_attributes attributes = {};
        attributes.epsilon = 0.1f;
        return add(word, {from}, attributes);
    }
    int64_t width(int value) const { return values[value].cols; }

    // The builder is empty afterwards.
    Model make(mgpu_device *device, const mgpu_model_options &given, int member_count = 1) {
        ok(mgpu_network_end(this));
        ok(mgpu_network_set_members(this, member_count));
        mgpu_model *model = nullptr;
        ok(mgpu_model_from_network(device, this, &given, &model));
        return Model(model);
    }
};

inline const mgpu_network &network_of(const Model &model) {
    return static_cast<const mgpu_model *>(model)->network;
}

// Every one, at a size that keeps the values near 1.
inline Parameters randomize(const Model &model, Random &random) {
    Parameters parameters = model.read();
    for (Table &p : parameters)
        p = random.uniform(p.rows, p.cols, std::min(1.0, 1.5 / std::sqrt(p.rows)));
    model.write(parameters);
    return model.read();
}

namespace float64 {

inline double function_of(const std::string &word, double a, double b, double c) {
    static const std::map<std::string, double (*)(double)> of_one = {
        {"abs", std::fabs},        {"floor", std::floor}, {"ceil", std::ceil},
        {"round", std::nearbyint}, {"sqrt", std::sqrt},   {"exp", std::exp},
        {"log", std::log},         {"erf", std::erf},     {"cos", std::cos},
        {"tan", std::tan},         {"asin", std::asin},   {"acos", std::acos},
        {"atan", std::atan},       {"sinh", std::sinh},   {"cosh", std::cosh},
        {"asinh", std::asinh},     {"acosh", std::acosh}, {"atanh", std::atanh}};
    if (const auto found = of_one.find(word); found != of_one.end())
        return found->second(a);
    const bool nan = std::isnan(a) || std::isnan(b);
    const std::pair<const char *, double> others[] = {
        {"identity", a},
        {"neg", -a},
        {"sign", a == 0 || std::isnan(a) ? a : std::copysign(1, a)},
        {"reciprocal", 1 / a},
        {"add", a + b},
        {"sub", a - b},
        {"mul", a * b},
        {"div", a / b},
        {"min", nan ? NAN : std::min(a, b)},
        {"max", nan ? NAN : std::max(a, b)},
        {"prelu", a > 0 ? a : a * b},
        {"less", a < b},
        {"less_equal", a <= b},
        {"equal", a == b},
        {"where", a != 0 ? b : c}};
    for (const auto &[name, value] : others)
        if (word == name)
            return value;
    EXPECT_EQ(word, "pow");
    return std::pow(a, b);
}

// Element `col` of what a function along a row makes of one group, before any gamma and beta.
inline double along_row(const mgpu_node &node, const double *x, int64_t col) {
    const std::string word = node.op->name;
    const double *end = x + node.group_width;
    const auto mean = [&](auto term) {
        return std::accumulate(x, end, 0.0, [&](double sum, double v) { return sum + term(v); }) /
               static_cast<double>(node.group_width);
    };
    const double average = mean([](double v) { return v; });
    if (word == "row_sum" || word == "row_mean")
        return average * static_cast<double>(word == "row_sum" ? node.group_width : 1);
    const double most = std::isnan(average) ? NAN : *std::max_element(x, end);
    if (word == "row_max")
        return most;
    if (word == "norm" || word == "rms_norm") {
        const double centre = word == "norm" ? average : 0;
        const double variance = mean([&](double v) { return (v - centre) * (v - centre); });
        return (x[col] - centre) / std::sqrt(variance + node.attributes.epsilon);
    }
    const double total =
        mean([&](double v) { return std::exp(v - most); }) * static_cast<double>(node.group_width);
    return word == "softmax" ? std::exp(x[col] - most) / total : x[col] - most - std::log(total);
}

inline double element_of(const mgpu_node &node, const std::vector<Table> &values, const Table *p,
                         int64_t row, int64_t col) {
    const auto input = [&](int j) -> const Table & {
        return values[node.in[std::min(j, node.input_count - 1)]->number];
    };
    if (node.out->is_constant)
        return p[node.kernel](0, col % node.kernel_cols);
    if (node.op->is_elementwise)
        return function_of(node.word, input(0)(row, col), input(1)(row, col), input(2)(row, col));
    if (node.op == &mgpu_gather_op) {
        int j = 0;
        for (col = node.attributes.columns[col]; col >= input(j).cols; j++)
            col -= input(j).cols;
        return input(j)(row, col);
    }
    const bool reduces = mgpu_starts_with(node.word, "row_");
    const int64_t group = reduces ? col : col / node.group_width;
    const double *x = &input(0).values[row * input(0).cols + group * node.group_width];
    const double y = along_row(node, x, col % node.group_width);
    return (node.kernel < 0 ? y : y * p[node.kernel](0, col)) +
           (node.bias < 0 ? 0 : p[node.bias](0, col));
}

// Of any nodes but convolutions, pooling and users' layers. Dropout is that of step 0, and
// of the member's seed in a trainer with seed 0.
inline Table run(const mgpu_network &n, const Parameters &parameters, const Table &x,
                 int member = 0, bool training = false) {
    const Table *p = parameters.data() + mgpu_member_parameter(&n, member, 0);
    std::vector<Table> values = {x};
    for (const mgpu_node *node = n.nodes; node < n.nodes + n.count; node++) {
        const Table z = node->op == &mgpu_dense_op
                            ? product(values[node->in[0]->number], p[node->kernel]) + p[node->bias]
                            : tabulate(x.rows, node->out->cols, [&](int64_t row, int64_t col) {
                                  return element_of(*node, values, p, row, col);
                              });
        auto after = defaults(mgpu_activation_options_init);
        after.activation = node->after.activation;
        after.alpha = after.leaky_slope = node->after.alpha;
        after.dropout_keep_prob = training ? node->after.keep_prob : 1;
        after.layer = static_cast<int>(node->key);
        after.seed = static_cast<uint64_t>(member) << 32;
        values.push_back(activate(z, after));
    }
    return values.back();
}

} // namespace float64

inline mgpu_activation any_activation(Random &random) {
    return static_cast<mgpu_activation>(random.below(MGPU_ACTIVATION_MISH + 1));
}

// Adds a few nodes that read `x`, and perhaps an earlier value too, with widths up to `widest`.
inline int add_random_block(Builder &b, Random &random, int x, int64_t widest) {
    const int64_t cols = b.width(x);
    const char *const kind = random.coin() ? "constant" : "scalar";
    switch (random.below(9)) {
    case 0: {
        const int inner = b.dense(x, 1 + random.below(widest), any_activation(random));
        b.add("add", {x, b.dense(inner, cols,
                                 random.coin() ? MGPU_ACTIVATION_NONE : any_activation(random))});
        return b.then(any_activation(random));
    }
    case 1:
        return b.norm(random.coin() ? "norm" : "rms_norm", x);
    case 2: {
        const int scaled = b.add("mul", {x, b.constant(kind, cols, random.coin())});
        const int shifted = b.add("sub", {b.constant("constant", cols, random.coin()), scaled});
        return b.add("mul", {b.add("cos", {shifted}), x});
    }
    case 3:
        return b.add("prelu", {x, b.constant(kind, cols)});
    case 4: {
        const int third = b.constant(kind, 2, random.coin());
        std::vector<int32_t> columns(1 + random.below(widest));
        for (int32_t &column : columns)
            column = static_cast<int32_t>(random.below(cols + b.inputs + 2));
        columns[0] = 0;
        return b.gather({x, 0, third}, columns);
    }
    case 5: {
        const char *const words[] = {"row_sum", "row_mean", "row_max"};
        const int reduced = b.add(words[random.below(3)], {x});
        b.add("sub", {x, b.gather({reduced}, std::vector<int32_t>(cols))});
        return b.then(MGPU_ACTIVATION_SOFTSIGN);
    }
    case 6:
        return b.add(std::string(random.coin() ? "softmax" : "log_softmax") +
                         (cols % 2 == 0 && random.coin() ? "2" : ""),
                     {x});
    case 7: {
        mgpu_attributes fixed = {};
        fixed.fixed_bias = true;
        fixed.fixed_kernel = random.coin();
        b.add(std::to_string(1 + random.below(widest)), {x}, fixed);
        return b.then(any_activation(random));
    }
    default:
        return b.dense(x, 1 + random.below(widest), any_activation(random));
    }
}

// It has a dense layer with this many outputs, and half the time an elementwise end after that.
inline void add_random_nodes(Builder &b, Random &random, int64_t widest, int64_t outputs) {
    int x = 0;
    for (int64_t blocks = 1 + random.below(5); blocks > 0; blocks--)
        x = add_random_block(b, random, x, widest);
    x = b.dense(x, outputs);
    if (random.coin())
        b.add("add", {b.add("atan", {x}), b.constant("constant", outputs, true)});
}

} // namespace mgpu_test
#endif
