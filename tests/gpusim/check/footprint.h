// The global memory that one piece of stream work touched, for finding races between streams.
#pragma once

#include "exec/launch.h"

namespace gpusim {

class Footprint {
public:
    explicit Footprint(std::string name) : name_(std::move(name)) {}
    // Reads the launch's shadow pages, so the launch must still exist.
    explicit Footprint(const Launch &launch);

    void add(uint64_t address, uint64_t bytes, bool writes);
    // Faults if one writes what the other touches.
    void check_against(const Footprint &earlier, const Memory &memory) const;
    // Joins neighbouring runs, and so forgets their threads.
    void compact();

private:
    struct Run {
        uint64_t start, end;
        bool writes;
        Touch touch;    // kernels only
        uint64_t block; // kernels only
    };

    std::string describe(const Run &run) const;

    std::string name_;
    const Program *program_ = nullptr;
    const Launch *launch_ = nullptr; // until compact()
    std::vector<Run> runs_;          // by address
};

} // namespace gpusim
