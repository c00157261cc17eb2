#include "core/settings.h"

#include <cstdlib>

namespace gpusim {
namespace {

std::string text(const char *variable) {
    const char *value = getenv(variable);
    return value ? value : "";
}

// The launcher has validated these.
uint64_t number(const char *variable, uint64_t fallback) {
    const char *value = getenv(variable);
    return value ? strtoull(value, nullptr, 10) : fallback;
}

Settings read_environment() {
    Settings result;
    result.devices = number("GPUSIM_DEVICES", 1);
    result.architecture = find_architecture(number("GPUSIM_ARCH", 90));
    if (!result.architecture)
        abort();
    result.sms = number("GPUSIM_SMS", result.architecture->sms);
    result.memory = number("GPUSIM_MEMORY", uint64_t{4} << 30);
    result.seed = number("GPUSIM_SEED", 0);
    result.fail = text("GPUSIM_FAIL");
    result.run_folder = text("GPUSIM_RUN_FOLDER");
    return result;
}

} // namespace

const Settings &settings() {
    // Never destroyed: the program's own destructors may still call CUDA.
    static const Settings *const instance = new Settings(read_environment());
    return *instance;
}

} // namespace gpusim
