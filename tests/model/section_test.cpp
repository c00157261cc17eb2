// Packed copies of arrays that no matrix describes.
#include <numeric>

#include "mgpu/mgpu.h"
#include "tests/support/assertions.h"
#include "tests/support/training.h"

namespace mgpu_test {
namespace {

class Sections : public BackendTest {
protected:
    // The interior of a [7, 60, 11] grid, with its middle axis reversed.
    template <class T>
    void expect_round_trip(mgpu_dtype type) {
        constexpr int64_t size = sizeof(T), first = 1 + 7 * 58 + 420;
        std::vector<T> grid(size_t{7} * 60 * 11), expected, negated;
        std::iota(grid.begin(), grid.end(), T{1});
        std::vector<T> after = grid;
        for (int k = 0; k < 9; k++)
            for (int j = 0; j < 58; j++)
                for (int i = 0; i < 5; i++) {
                    T &value = after[first + i - 7 * j + 420 * k];
                    expected.push_back(value);
                    negated.push_back(value = -value);
                }
        const Buffer<T> near(device, grid);
        for (T *data : {near.data(), grid.data()}) {
            const mgpu_section section = {data + first, type, {5, 58, 9}, {1, -7, 420}};
            void *packed = nullptr;
            ok(mgpu_section_acquire(model, &section, true, &packed));
            std::vector<T> found(expected.size());
            ok(mgpu_device_copy(device, found.data(), packed, size * 5 * 58 * 9));
            EXPECT_EQ(found, expected);
            ok(mgpu_device_copy(device, packed, negated.data(), size * 5 * 58 * 9));
            ok(mgpu_section_release(model, &section, true, packed));
        }
        EXPECT_EQ(near.read(), after);
        EXPECT_EQ(grid, after);
    }

    Model model{device, 2, 1, model_options("")};
};
MGPU_TEST_ON(backends, Sections);

TEST_P(Sections, ArePackedAndWrittenBackInEachTypeAndKindOfMemory) {
    expect_round_trip<float>(MGPU_F32);
    expect_round_trip<double>(MGPU_F64);
    expect_round_trip<int32_t>(MGPU_I32);
}

TEST_P(Sections, ThatGrowTakeNoMoreThanOneCallNeeds) {
    const Buffer<float> grid(device, std::vector<float>(4000));
    const int64_t before = mgpu_device_memory(device)->used;
    for (int64_t count = 100; count <= 2000; count += 100) {
        const mgpu_section section = {grid.data(), MGPU_F32, {count, 1, 1}, {2, 0, 0}};
        void *inputs = nullptr, *outputs = nullptr;
        ok(mgpu_section_acquire(model, &section, true, &inputs));
        ok(mgpu_section_acquire(model, &section, false, &outputs));
        EXPECT_NE(inputs, outputs);
        ok(mgpu_section_release(model, &section, false, inputs));
        ok(mgpu_section_release(model, &section, false, outputs));
    }
    EXPECT_LE(mgpu_device_memory(device)->used - before, 2 * 9216);
}

} // namespace
} // namespace mgpu_test
