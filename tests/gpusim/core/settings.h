// The launcher's options, which reach each simulated process through its environment.
#pragma once

#include "core/architecture.h"

#include <cstdint>
#include <string>
#include <vector>

namespace gpusim {

// In the run folder: a file that exists once any process has found a fault, and the prefix of
// each process's counters.
constexpr char kFaultFile[] = "fault";
constexpr char kCountsPrefix[] = "counts.";

struct Settings {
    int devices;            // that this process sees
    std::vector<int> cards; // which of the machine's each one is
    const Architecture *architecture;
    int sms;
    uint64_t memory; // bytes a device
    uint64_t seed;
    std::string fail;       // "CALL:N", or empty
    std::string run_folder; // empty without the launcher
};

const Settings &settings();

} // namespace gpusim
