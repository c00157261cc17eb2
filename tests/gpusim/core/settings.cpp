#include "core/settings.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>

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

// As in CUDA, the list ends at its first entry that names no card.
std::vector<int> visible_cards(int count) {
    std::vector<int> cards(count);
    std::iota(cards.begin(), cards.end(), 0);
    const char *list = getenv("CUDA_VISIBLE_DEVICES");
    if (!list)
        return cards;
    cards.clear();
    for (char *end = nullptr;; list = end + 1) {
        const long card = strtol(list, &end, 10);
        if (end == list || card < 0 || card >= count)
            return cards;
        if (std::count(cards.begin(), cards.end(), card))
            return {};
        cards.push_back(card);
        if (*end != ',')
            return cards;
    }
}

Settings read_environment() {
    Settings result;
    result.cards = visible_cards(number("GPUSIM_DEVICES", 1));
    result.devices = result.cards.size();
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
