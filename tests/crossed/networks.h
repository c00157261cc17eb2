// A case's model: a random network of its kind.
#ifndef MGPU_TESTS_CROSSED_NETWORKS_H
#define MGPU_TESTS_CROSSED_NETWORKS_H

#include "tests/crossed/features.h"
#include "tests/derivatives/subject.h"

namespace mgpu_test::crossed {

// The enum value that `name_of` gives this name.
template <class Enum>
Enum named(const std::string &name, const char *(*name_of)(Enum)) {
    int value = 0;
    while (name != name_of(static_cast<Enum>(value)))
        value++;
    return static_cast<Enum>(value);
}

inline bool has_classes(const Case &c) {
    return c.has_any({"cross-entropy", "sigmoid cross-entropy"});
}

inline bool standardises(const Case &c) {
    return c.has_any({"standardised", "scaled and standardised"});
}

// 0 leaves it to the inputs' type.
inline float input_scale_of(const Case &c) {
    return c.has_any({"input_scale", "scaled and standardised"}) ? 0.75f : 0;
}

inline mgpu_model_options model_options_of(const Case &c) {
    mgpu_model_options options = model_options("", c.has("dropout") ? 0.75f : 1);
    options.activation = named(c.values.at("activation"), mgpu_activation_name);
    options.output_activation = c.has("probabilities")       ? MGPU_ACTIVATION_SIGMOID
                                : c.has("output activation") ? options.activation
                                                             : MGPU_ACTIVATION_NONE;
    options.input_scale = input_scale_of(c);
    options.leaky_slope = 0.25f;
    options.precision = c.has("bf16")   ? MGPU_PRECISION_BF16
                        : c.has("tf32") ? MGPU_PRECISION_TF32
                                        : MGPU_PRECISION_FP32;
    options.executor = named(c.values.at("executor"), mgpu_executor_name);
    options.members = c.has("ensemble") ? 2 + c.number("optimizer") % 2 : 1;
    options.standardize_inputs = standardises(c);
    options.standardize_targets = standardises(c) && !has_classes(c);
    options.inference_batch_size = c.has("several passes") ? 4 : 0;
    return options;
}

// Tensor cores start at 16 inputs in some kernels, and at 32 in others.
inline std::string any_width(Random &random) {
    return std::to_string(random.below(5) == 0 ? 32 + random.below(3) : 5 + random.below(15));
}

// The norms' epsilon keeps their gradients well conditioned.
inline std::string any_layers(const Case &c, Random &random) {
    const std::string a = any_width(random), b = any_width(random);
    const auto one_of = [&](const Names &texts) {
        return texts[random.below(static_cast<int64_t>(texts.size()))];
    };
    if (c.has("residual blocks"))
        return a + one_of({",res(" + b + "," + a + ")", ",res(" + a + "),res(" + a + "):none",
                           ",res(res(" + a + "),6," + a + "),7"});
    if (c.has("norms"))
        return one_of({a + ",norm=0.1," + b, "rms_norm=0.1," + a + ",norm=0.1",
                       a + ",res(rms_norm=0.1," + b + "," + a + "):none"});
    if (c.has("Fourier features"))
        return "fourier" + std::to_string(3 + random.below(8)) + "," + one_of({a, a + "," + b});
    if (c.has("PReLU"))
        return one_of({a + ":prelu," + b, a + "," + b + ":prelu", a + ",res(" + a + "):prelu"});
    return one_of({a, a + "," + b, a + ",9," + b});
}

// As an imported network may, it ends in a softmax where `layers` can have only a sigmoid.
inline Model model_of_any_nodes(const Device &device, const Case &c,
                                const mgpu_model_options &options, int64_t inputs, int64_t outputs,
                                Random &random) {
    Builder b(inputs);
    int x = b.dense(0, 4 + random.below(9));
    ok(mgpu_network_activate(&b, options.activation, 0.5f, options.dropout_keep_prob));
    for (int64_t blocks = 1 + random.below(3); blocks > 0; blocks--)
        x = add_random_block(b, random, x, 12);
    b.add("add", {b.dense(x, outputs), b.constant("constant", outputs, random.coin())});
    if (c.has("probabilities") && !c.has("sigmoid cross-entropy") && outputs > 1)
        b.add("softmax", {b.count});
    else if (!c.has("linear outputs"))
        b.then(c.has("probabilities") ? MGPU_ACTIVATION_SIGMOID : MGPU_ACTIVATION_TANH);
    return b.make(device, options, options.members);
}

// The same seed gives the same network.
inline Model model_of(const Device &device, const Case &c, uint64_t seed) {
    Random random(seed);
    const int64_t inputs = (random.below(8) == 0 ? 16 : 2) + random.below(4);
    const int64_t outputs = 1 + has_classes(c) + random.below(4);
    mgpu_model_options options = model_options_of(c);
    if (c.has("any nodes"))
        return model_of_any_nodes(device, c, options, inputs, outputs, random);
    const std::string layers = any_layers(c, random);
    options.layers = layers.c_str();
    return Model(device, inputs, outputs, options);
}

} // namespace mgpu_test::crossed
#endif
