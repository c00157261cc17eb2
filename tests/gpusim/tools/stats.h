#pragma once

#include <string>

namespace gpusim {

// Sums the counters that the processes left in the run folder, and writes them as JSON.
bool write_stats(const std::string &run_folder, const std::string &path);

} // namespace gpusim
