// A model with random weights, inputs for it, and its exact derivatives there.
#ifndef MGPU_TESTS_DERIVATIVES_SUBJECT_H
#define MGPU_TESTS_DERIVATIVES_SUBJECT_H

#include "tests/derivatives/dual.h"

namespace mgpu_test {

// Within fp32's rounding of the largest element, or of 1.
inline testing::AssertionResult nearly(const Table &actual, const Table &expected) {
    return close(actual, expected, 2e-5 * std::max(1.0, largest_magnitude(expected)), 0);
}

inline mgpu_model_options on_executor(mgpu_executor executor, const char *layers = "") {
    mgpu_model_options options = model_options(layers);
    options.executor = executor;
    return options;
}

// Whether a loss on second derivatives can go through it.
inline bool is_smooth(const mgpu_network &n) {
    return std::none_of(n.nodes, n.nodes + n.count, [](const mgpu_node &node) {
        return node.after.activation == MGPU_ACTIVATION_RELU ||
               node.after.activation == MGPU_ACTIVATION_LEAKY_RELU || node.op == &mgpu_prelu_op;
    });
}

inline std::vector<int> all_of(int64_t count) {
    std::vector<int> list(count);
    std::iota(list.begin(), list.end(), 0);
    return list;
}

// Of [rows, outputs * inputs], these inputs' columns, in either order.
inline Table chosen_of(const Table &all, int64_t outputs, const std::vector<int> &along,
                       bool by_input) {
    const auto count = static_cast<int64_t>(along.size());
    return tabulate(all.rows, outputs * count, [&](int64_t r, int64_t c) {
        const int64_t m = by_input ? c % outputs : c / count,
                      j = by_input ? c / outputs : c % count;
        return all(r, m * (all.cols / outputs) + along[j]);
    });
}

inline Table laplacian_of(const Table &second, int64_t outputs, const std::vector<int> &along) {
    Table total(second.rows, outputs);
    for (const int input : along)
        total = total + chosen_of(second, outputs, {input}, false);
    return total;
}

// Which of the arrays of a mgpu_derivatives a call has.
struct Choice {
    bool outputs = true, jacobian = true, second = false, laplacian = false, by_input = false;
    std::vector<int> along;

    static Choice any(Random &random, int64_t inputs, bool to_second_order) {
        Choice c = {random.coin(),
                    random.coin(),
                    to_second_order && random.coin(),
                    to_second_order && random.coin(),
                    random.coin(),
                    all_of(inputs)};
        c.jacobian |= !c.second && !c.laplacian;
        for (int &input : c.along)
            std::swap(input, c.along[random.below(inputs)]);
        c.along.resize(1 + random.below(inputs));
        return c;
    }

    // With no rows for those that it does not have.
    std::vector<Table> arrays_from(const dual::Derivatives &d) const {
        const int64_t m = d.outputs.cols;
        return {outputs ? d.outputs : Table(),
                jacobian ? chosen_of(d.jacobian, m, all_of(d.jacobian.cols / m), by_input)
                         : Table(),
                second ? chosen_of(d.second, m, along, by_input) : Table(),
                laplacian ? laplacian_of(d.second, m, along) : Table()};
    }
};

// A mgpu_derivatives with arrays that hold these values, in any types and layouts.
struct DerivativeArrays : mgpu_derivatives {
    DerivativeArrays(const Device &device, const Choice &choice, const std::vector<Table> &values,
                     Random &random)
        : mgpu_derivatives(defaults(mgpu_derivatives_init)) {
        mgpu_matrix *fields[] = {&outputs, &jacobian, &second, &laplacian};
        for (int i = 0; i < 4; i++) {
            const Table &v = values[i];
            if (v.rows == 0)
                continue;
            const mgpu_dtype type = random.coin() ? MGPU_F32 : MGPU_F64;
            arrays[i] =
                std::make_unique<Output>(device, v, random_strides(random, v.rows, v.cols, type));
            *fields[i] = *arrays[i];
        }
        along = choice.along.empty() ? nullptr : choice.along.data();
        along_count = static_cast<int>(choice.along.size());
        by_input = choice.by_input;
    }

    std::unique_ptr<Output> arrays[4];
};

struct Subject {
    Subject(Model made, Random &random, int64_t rows)
        : model(std::move(made)), n(network_of(model)), parameters(randomize(model, random)),
          x(random.uniform(rows, n.inputs)) {}

    dual::Derivatives exact(const Parameters &change = {}) const {
        return dual::derivatives_of({n, parameters, change}, x);
    }

    Model model;
    const mgpu_network &n;
    Parameters parameters;
    Table x;
};

// The function on arguments within its domain, between two dense layers. The shift is trained.
inline void add_function(Builder &b, const mgpu_op &op) {
    const std::string word = op.name;
    std::vector<int> arguments(op.input_count);
    for (int &argument : arguments)
        argument = b.dense(0, 19, MGPU_ACTIVATION_TANH);
    if (word == "sqrt" || word == "log" || word == "reciprocal" || word == "pow")
        arguments[0] = b.add("exp", {arguments[0]});
    if (word == "div")
        arguments[1] = b.add("exp", {arguments[1]});
    if (word == "acosh")
        arguments[0] = b.add("exp", {b.add("exp", {arguments[0]})});
    if (word == "asin" || word == "acos" || word == "atanh")
        arguments[0] = b.add("atan", {arguments[0]});
    if (word == "where")
        arguments[0] = b.add("less", {arguments[0], b.constant("scalar", 19)});
    b.dense(b.add("mul", {b.add(word, arguments), b.dense(0, 19)}), 2);
}

#define MGPU_OP_OF(word, onnx, operands) &mgpu_##word##_op,
inline const mgpu_op *const function_ops[] = {MGPU_FUNCTIONS(MGPU_OP_OF)};

} // namespace mgpu_test
#endif
