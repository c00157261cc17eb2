// What gpusim counts. The names are the keys of the --stats file.
#pragma once

#include <cstdint>

namespace gpusim {

struct KernelCounters {
    uint64_t launches = 0;
    uint64_t global_bytes_read = 0;
    uint64_t global_bytes_written = 0;
    uint64_t global_requests = 0; // one a warp's access
    uint64_t global_sectors = 0;  // distinct 32-byte sectors, summed over the requests
    uint64_t shared_requests = 0;
    uint64_t bank_conflicts = 0; // passes over shared memory beyond the fewest possible
    uint64_t barriers = 0;       // one a block's barrier
    uint64_t tensor_core_instructions = 0;
    uint64_t warp_instructions = 0;
    uint64_t busiest_block_instructions = 0; // each launch's largest block, summed over launches
};

struct CounterName {
    const char *name;
    uint64_t KernelCounters::*field;
};

constexpr CounterName kCounterNames[] = {
    {"launches", &KernelCounters::launches},
    {"global_bytes_read", &KernelCounters::global_bytes_read},
    {"global_bytes_written", &KernelCounters::global_bytes_written},
    {"global_requests", &KernelCounters::global_requests},
    {"global_sectors", &KernelCounters::global_sectors},
    {"shared_requests", &KernelCounters::shared_requests},
    {"bank_conflicts", &KernelCounters::bank_conflicts},
    {"barriers", &KernelCounters::barriers},
    {"tensor_core_instructions", &KernelCounters::tensor_core_instructions},
    {"warp_instructions", &KernelCounters::warp_instructions},
    {"busiest_block_instructions", &KernelCounters::busiest_block_instructions},
};

} // namespace gpusim
