// One list of cases for every back end. With MGPU_TEST_DEVICE=gpu a case runs on the GPU, and fails
// if there is none. Otherwise it runs once for each instruction set that this processor has.
#ifndef MGPU_TESTS_SUPPORT_BACKEND_H
#define MGPU_TESTS_SUPPORT_BACKEND_H

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "mgpu/device.h"

namespace mgpu_test {

// "gpu", or the instruction sets: "avx2", "portable" and so on.
std::vector<std::string> backends();
std::vector<std::string> gpu_backends();
std::vector<std::string> cpu_backends();
// Those, and any that differs from one of them only in bf16.
std::vector<std::string> instruction_sets();
// Those with convolution and pooling, which a GPU has only in a build with cuDNN.
std::vector<std::string> spatial_backends();

// Whether this is gpusim, where a test may take smaller shapes.
bool simulated();

// Whether MGPU_TEST_BRIEF=1 asks for fewer trials and one instruction set, as suits
// compute-sanitizer.
bool brief();

// Varies the property tests: MGPU_TEST_SEED, else 0.
uint64_t test_seed();

class Device {
public:
    explicit Device(const std::string &backend, int threads = 0, bool log_placement = false);
    Device(const std::string &backend, const std::function<void(mgpu_device_options &)> &adjust);
    Device(const Device &) = delete;
    Device &operator=(const Device &) = delete;
    ~Device() { mgpu_device_destroy(handle_); }

    operator mgpu_device *() const { return handle_; }
    bool is_gpu() const { return info.gpu >= 0; }
    bool has_tensor_cores() const { return info.compute_capability >= 80; } // and bf16 arrays
    bool has_bf16() const { return !is_gpu() || has_tensor_cores(); }       // as a precision

    mgpu_device_info info{};
    std::string log; // its messages so far, a line each
    int warnings = 0;

private:
    mgpu_device *handle_ = nullptr;
};

class BackendTest : public testing::TestWithParam<std::string> {
protected:
    Device device{GetParam()};
};

} // namespace mgpu_test

// Runs the TEST_Ps of a BackendTest on `list`: one of the four above.
#define MGPU_TEST_ON(list, Suite)                                                                  \
    GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(Suite);                                          \
    INSTANTIATE_TEST_SUITE_P(, Suite, testing::ValuesIn(mgpu_test::list()),                        \
                             [](const auto &backend) { return backend.param; })

#endif
