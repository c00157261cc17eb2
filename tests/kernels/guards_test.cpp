// The other tests pass only if these alarms stay silent, so each must be seen to ring.
#include <gtest/gtest-spi.h>

#include "tests/kernels/cases.h"

namespace mgpu_test {
namespace {

class Guards : public BackendTest {};
MGPU_TEST_ON(backends, Guards);

TEST_P(Guards, CatchAStrayWrite) {
    for (auto [element, where] : {std::pair{-1, "before"}, {3, "between"}, {7, "after"}}) {
        const Output y(device, 2, 3, {MGPU_F32, 0, 1});
        const float zero = 0;
        ok(mgpu_device_copy(device, y.floats() + element, &zero, sizeof zero));
        EXPECT_NONFATAL_FAILURE(y.read(), where);
    }
}

TEST(Comparisons, CatchEachKindOfDifference) {
    const Table expected = {{1, 0}};
    EXPECT_TRUE(close({{1.00003, -0.00001}}, expected));
    for (const Table &wrong : {Table{{1.0001, 0}}, Table{{1, NAN}}, transposed(expected)})
        EXPECT_FALSE(close(wrong, expected));
    EXPECT_FALSE(close({{1, 0}}, {{1, NAN}}));
    EXPECT_FALSE(close({{1, 0}}, {{1, INFINITY}}));
    EXPECT_FALSE(same_bits({{1, -0.0}}, expected));
}

} // namespace
} // namespace mgpu_test
