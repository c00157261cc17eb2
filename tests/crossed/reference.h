// The arithmetic that takes most of the time, in a file that is optimised.
#ifndef MGPU_TESTS_CROSSED_REFERENCE_H
#define MGPU_TESTS_CROSSED_REFERENCE_H

#include "tests/derivatives/dual.h"

namespace mgpu_test::crossed {

// Rows on their way through one member, in the network's units.
struct Pass {
    Table x;
    int member = 0;
    bool with_derivatives = false;
    int64_t step = -1, first_row = 0; // of the dropout masks; -1 for none
    uint64_t seed = 0;
};

struct Exact : dual::Derivatives {
    // For each row, how near a value comes to a point where a slope or a curvature jumps.
    std::vector<double> to_kink;
};

// With a `change` of the weights, the derivatives along that.
Exact evaluate(const dual::Network &network, const Pass &pass);

// The gradient with which update number `t` takes `state` to `weights`. It applies that update.
Table gradient_behind(float64::Optimized &state, const Table &weights, int64_t t,
                      const mgpu_optimizer_options &rule);

} // namespace mgpu_test::crossed
#endif
