// The features that are crossed, and their values.
#ifndef MGPU_TESTS_CROSSED_FEATURES_H
#define MGPU_TESTS_CROSSED_FEATURES_H

#include <map>
#include <stdexcept>
#include <string>
#include <vector>

namespace mgpu_test::crossed {

using Names = std::vector<std::string>;

// No two values have the same name. A feature's first value is its plain one, which goes with every
// other value.
inline const std::map<std::string, Names> features = {
    {"network", {"chain", "residual blocks", "norms", "Fourier features", "PReLU", "any nodes"}},
    {"activation",
     {"tanh", "none", "relu", "sigmoid", "gelu", "silu", "leaky_relu", "elu", "celu", "selu",
      "softplus", "softsign", "gelu_tanh", "sin", "mish"}},
    {"ending", {"linear outputs", "output activation", "probabilities"}},
    {"precision", {"fp32", "tf32", "bf16"}},
    {"executor", {"auto", "layered", "fused", "resident"}},
    {"layout", {"packed floats", "column-major doubles", "strided", "host arrays"}},
    {"members", {"one member", "ensemble"}},
    {"units", {"plain inputs", "standardised", "input_scale", "scaled and standardised", "bytes"}},
    {"dropout", {"no dropout", "dropout"}},
    {"predicting", {"values alone", "Jacobian", "JVP", "VJP", "second derivatives"}},
    {"batches",
     {"steps", "accumulation", "several passes", "source", "data set", "streamed data set"}},
    {"loss",
     {"squared error", "Huber", "cross-entropy", "sigmoid cross-entropy", "own_loss",
      "derivative_weight"}},
    {"backward",
     {"no backward call", "backward from outputs", "backward from Jacobians",
      "backward from second derivatives"}},
    {"weights", {"no weights", "row weights", "column weights", "both weights"}},
    {"frozen", {"nothing frozen", "first layers frozen", "any parameters frozen"}},
    {"optimizer", {"sgd", "momentum", "adamw"}},
    {"clipping", {"no clipping", "clipping"}},
    {"skipping", {"no skipping", "skipping"}},
    {"summaries", {"no summaries", "summaries"}},
    {"replay", {"no replay", "replay"}},
    {"validation", {"no validation", "validation"}},
    {"ranks", {"one rank", "two ranks", "three ranks"}},
    {"resuming", {"unbroken", "from a file", "from a folder"}}};

inline const std::string &feature_of(const std::string &value) {
    static const auto index = [] {
        std::map<std::string, std::string> found;
        for (const auto &[feature, values] : features)
            for (const std::string &name : values)
                found[name] = feature;
        return found;
    }();
    const auto found = index.find(value);
    if (found == index.end())
        throw std::logic_error("no feature has the value " + value);
    return found->second;
}

// A value of each feature.
struct Case {
    // The other features are plain.
    explicit Case(const Names &chosen = {}) {
        for (const auto &[feature, all] : features)
            values[feature] = all[0];
        for (const std::string &value : chosen)
            values[feature_of(value)] = value;
    }

    bool has(const std::string &value) const { return values.at(feature_of(value)) == value; }
    bool has_any(const Names &some) const {
        for (const std::string &value : some)
            if (has(value))
                return true;
        return false;
    }
    // The place of its value in the feature's list.
    int number(const std::string &feature) const {
        int place = 0;
        while (features.at(feature)[place] != values.at(feature))
            place++;
        return place;
    }

    // The values that are not plain.
    std::string text() const {
        std::string all;
        for (const auto &[feature, value] : values)
            all += number(feature) > 0 ? (all.empty() ? "" : ", ") + value : "";
        return all;
    }

    std::map<std::string, std::string> values;
};

} // namespace mgpu_test::crossed
#endif
