#include "tests/support/backend.h"

#include <algorithm>
#include <cstdlib>

#include "kernels/cpu/cpu.h"
#include "tests/support/assertions.h"
#include "tests/support/files.h"

namespace mgpu_test {
namespace {

std::string variable(const char *name) {
    const char *value = std::getenv(name);
    return value ? value : "";
}

void keep_message(void *user, mgpu_log_level level, const char *message) {
    auto &device = *static_cast<Device *>(user);
    device.log += std::string(message) + "\n";
    device.warnings += level == MGPU_LOG_WARNING;
}

} // namespace

std::vector<std::string> gpu_backends() {
    if (variable("MGPU_TEST_DEVICE") == "gpu")
        return {"gpu"};
    return {};
}

std::vector<std::string> instruction_sets() {
    std::vector<std::string> names;
    for (int i = 0; gpu_backends().empty() && mgpu_cpu_instruction_set(i); i++)
        names.emplace_back(mgpu_cpu_instruction_set(i));
    return names;
}

std::vector<std::string> cpu_backends() {
    std::vector<std::string> names = instruction_sets();
    if (std::count(names.begin(), names.end(), "avx512_bf16"))
        names.erase(names.begin() + 1); // the slower of it and avx512
    if (brief() && !names.empty())
        names.resize(1);
    return names;
}

std::vector<std::string> backends() {
    return gpu_backends().empty() ? cpu_backends() : gpu_backends();
}

std::vector<std::string> spatial_backends() {
    return MGPU_HAVE_CUDNN ? backends() : cpu_backends();
}

bool simulated() {
    return variable("GPUSIM") == "1";
}

bool brief() {
    return variable("MGPU_TEST_BRIEF") == "1";
}

uint64_t test_seed() {
    return std::strtoull(variable("MGPU_TEST_SEED").c_str(), nullptr, 10);
}

Device::Device(const std::string &backend, int threads, bool log_placement)
    : Device(backend, [=](mgpu_device_options &options) {
          options.threads = threads;
          options.log_placement = log_placement;
      }) {}

Device::Device(const std::string &backend,
               const std::function<void(mgpu_device_options &)> &adjust) {
    const bool gpu = backend.rfind("gpu", 0) == 0;
    const ScopedVariable isa("MGPU_CPU_ISA", gpu ? nullptr : backend.c_str());
    auto options = defaults(mgpu_device_options_init);
    options.name = gpu ? backend.c_str() : "cpu";
    adjust(options);
    options.log = keep_message;
    options.log_user = this;
    ok(mgpu_device_create(&options, &handle_));
    info = *mgpu_device_describe(handle_);
}

} // namespace mgpu_test
