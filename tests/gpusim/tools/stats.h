// The --stats file.
#pragma once

#include <map>
#include <string>
#include <tuple>

namespace gpusim {

// A 0 or 1 for each instruction, by the kernel's identity, PTX target and length. With the length
// in the key, what an older build of a kernel reached is seldom taken for this one's.
using Coverage = std::map<std::tuple<std::string, int, size_t>, std::string>;

// Sums what the processes left in the run folder, and writes it as JSON.
bool write_stats(const std::string &run_folder, const std::string &path);

// Merges the coverage of every .json file in a folder.
Coverage read_coverage(const std::string &folder);

} // namespace gpusim
