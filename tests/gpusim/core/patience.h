// Waiting for other ranks without using a core, and not for ever.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <thread>

namespace gpusim {

class Patience {
public:
    // Sleeps a little longer each time. False once the wait counts as a deadlock.
    bool rest() {
        const std::chrono::duration<double> pause(std::clamp(rested_ / 8, 1e-4, 5e-3));
        std::this_thread::sleep_for(pause);
        rested_ += pause.count();
        const char *limit = getenv("GPUSIM_PATIENCE");
        return rested_ < (limit ? strtod(limit, nullptr) : 120);
    }

private:
    double rested_ = 0; // seconds
};

} // namespace gpusim
