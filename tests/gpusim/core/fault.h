// A fault is a bug in the simulated program, or something that gpusim cannot simulate.
#pragma once

#include <driver_types.h>

#include <string>

namespace gpusim {

// Thrown where the fault is found, and reported by the runtime call that was under way.
struct Fault {
    cudaError_t code; // what that call returns
    std::string message;
};

[[gnu::format(printf, 1, 2)]] std::string format(const char *pattern, ...);

[[noreturn, gnu::format(printf, 2, 3)]] void fail(cudaError_t code, const char *pattern, ...);

// Prints the message and makes the launcher fail. Allocates nothing, for use in a signal handler.
void report_fault(const char *message);

} // namespace gpusim
