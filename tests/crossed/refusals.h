// Every combination of values that mgpu refuses. "Combining features" in docs/limits.md tells users
// the same.
#ifndef MGPU_TESTS_CROSSED_REFUSALS_H
#define MGPU_TESTS_CROSSED_REFUSALS_H

#include "tests/crossed/features.h"
#include "tests/support/backend.h"

namespace mgpu_test::crossed {

struct Refusal {
    std::vector<Names> when; // a case has a value from each of these
    std::string cause;       // which the message must hold

    bool applies_to(const Case &c) const {
        for (const Names &some : when)
            if (!c.has_any(some))
                return false;
        return true;
    }
};

using Refusals = std::vector<Refusal>;

inline Refusals operator+(Refusals some, const Refusals &more) {
    some.insert(some.end(), more.begin(), more.end());
    return some;
}

inline Refusals refusals_of_training() {
    const Names data_sets = {"data set", "streamed data set"};
    const Names of_derivatives = {"backward from Jacobians", "backward from second derivatives"};
    const Names backward_calls = {"backward from outputs", of_derivatives[0], of_derivatives[1]};
    const char *const only_runs = "the trainer has a data set";
    const char *const in_callback = "callback cannot take steps";
    return {{{data_sets, {"row weights", "column weights", "both weights"}}, only_runs},
            {{data_sets, {"replay"}}, only_runs},
            {{data_sets, backward_calls}, only_runs},
            {{{"source"}, {"replay"}}, "the trainer has a source"},
            {{{"source"}, backward_calls}, in_callback},
            {{{"own_loss"}, {"column weights", "both weights"}},
             "column_weights cannot go with a loss"},
            {{{"own_loss"}, {"validation"}}, "cannot be scored with the trainer's own_loss"},
            {{{"ensemble"}, {"backward from outputs"}}, "take no ensemble"},
            {{{"dropout"}, {"derivative_weight", of_derivatives[0], of_derivatives[1]}},
             "a loss on derivatives cannot go through the dropout"},
            {{{of_derivatives[1]}, {"relu", "leaky_relu", "PReLU"}}, "relu of"},
            {{{"fused", "resident"}, {"derivative_weight"}}, "it has no loss on derivatives"},
            {{{"fused", "resident"}, {"own_loss"}}, "mgpu's own losses"},
            {{{"resident"}, {"two ranks", "three ranks"}}, "one rank"},
            {{{"resident"}, {"clipping", "skipping"}}, "neither clips gradients nor skips"}};
}

// Of kernels that take only a chain, in the cases that they train.
inline Refusals refusals_of_chain_kernels(const Device &device, const std::vector<Names> &when) {
    Refusals found = {{{{"residual blocks", "norms", "PReLU", "any nodes"}}, "only dense layers"},
                      {{{"Fourier features"}}, "one chain"}};
    if (device.is_gpu())
        found.push_back(
            {{{"elu", "celu", "selu", "softplus", "softsign", "gelu_tanh", "sin", "mish"}},
             "does not have that activation"});
    for (Refusal &refusal : found)
        refusal.when.insert(refusal.when.end(), when.begin(), when.end());
    return found;
}

inline Refusals refusals_of_device(const Device &device) {
    const char *const too_old = "compute capability 8.0";
    if (!device.is_gpu())
        return Refusals{{{{"tf32"}}, too_old}} +
               refusals_of_chain_kernels(device, {{"fused", "resident"}});
    Refusals found = refusals_of_chain_kernels(device, {{"resident"}}) +
                     refusals_of_chain_kernels(device, {{"fused"}, {"bf16"}});
    if (!device.has_tensor_cores())
        found.push_back({{{"tf32", "bf16"}}, too_old});
    else if (!WITH_CUBLASLT || getenv("MGPU_NO_CUBLASLT"))
        found.push_back({{{"tf32"}}, "cuBLASLt"});
    if (device.info.compute_capability < 90)
        found.push_back({{{"resident"}}, "sm_90"});
    else
        found.push_back({{{"resident"}, {"bf16"}}, "not bf16"});
    return found;
}

inline Refusals refusals_on(const Device &device) {
    return refusals_of_training() + refusals_of_device(device);
}

// Empty if the case must work. Else the message must hold one of them.
inline Names causes_for(const Refusals &refusals, const Case &c) {
    Names causes;
    for (const Refusal &refusal : refusals)
        if (refusal.applies_to(c))
            causes.push_back(refusal.cause);
    return causes;
}

} // namespace mgpu_test::crossed
#endif
