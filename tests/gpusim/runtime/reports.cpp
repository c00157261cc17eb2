// What a process leaves behind as it ends, whether it exits or crashes on a device pointer.
#include "runtime/runtime.h"

#include <csignal>
#include <cstdio>
#include <unistd.h>

namespace gpusim {
namespace {

template <class Objects>
void note_leaks(std::string &leaks, const Objects &objects) {
    if (!objects.all().empty())
        leaks += format("\n  %zu of: %s", objects.all().size(), objects.name);
}

void report_leaks(const Runtime &state) {
    std::string leaks;
    for (const auto &[address, allocation] : state.machine.memory.by_address())
        if (!allocation->freed && allocation->kind != Allocation::Variable)
            leaks += format("\n  %lu bytes of %s memory", allocation->size,
                            allocation->on_host() ? "pinned" : "device");
    note_leaks(leaks, state.streams);
    note_leaks(leaks, state.events);
    note_leaks(leaks, state.graphs);
    note_leaks(leaks, state.executables);
    if (!leaks.empty())
        report_fault(("leak: the program ended without releasing" + leaks).c_str());
}

// The name is unique, as many processes share the folder.
void write_new_file(const std::string &prefix, const std::string &text) {
    std::string path = prefix + "XXXXXX";
    const int file = mkstemp(path.data());
    if (file < 0 || write(file, text.data(), text.size()) != static_cast<ssize_t>(text.size()))
        report_fault(("cannot write " + path).c_str());
    if (file >= 0)
        close(file);
}

std::string counters_text(const KernelCounters &counters) {
    std::string text;
    for (const CounterName &counter : kCounterNames)
        text += format("%lu ", counters.*counter.field);
    return text;
}

// A line of "host_syncs allocations host_launches". Then for each kernel that ran: its counters,
// its PTX target, a 0 or 1 for each instruction, its name, and on the next line its identity.
std::string counts_text(const Runtime &state) {
    std::string text =
        format("%lu %lu %lu\n", state.host_syncs, state.allocations, state.host_launches);
    for (const auto &kernel : state.modules.loaded_kernels()) {
        const Program &program = kernel->program;
        if (kernel->counters.launches == 0)
            continue;
        text += counters_text(kernel->counters) + format("%d ", program.module->target);
        for (const Instruction &instruction : program.code)
            text += instruction.reached ? '1' : '0';
        text += format(" %s\n%s\n", program.name.c_str(), program.identity().c_str());
    }
    for (const auto &[name, counters] : state.library_kernels) // They have no PTX.
        text += counters_text(counters) + format("0 1 %s\n%s\n", name.c_str(), name.c_str());
    return text;
}

struct sigaction previous_action;

void on_crash(int signal, siginfo_t *info, void *) {
    const auto address = reinterpret_cast<uint64_t>(info->si_addr);
    if (Memory::is_device_address(address)) {
        char message[80];
        snprintf(message, sizeof message, "the host used the device pointer 0x%lx", address);
        report_fault(message);
    }
    // On return the access faults again, and meets whatever would have handled it.
    sigaction(signal, &previous_action, nullptr);
    if (info->si_code <= 0)
        raise(signal); // It was sent, so it will not come again by itself.
}

} // namespace

void write_reports() {
    const Runtime &state = runtime();
    if (!state.faulted) // After a fault the program may be unable to clean up.
        report_leaks(state);
    if (!settings().run_folder.empty())
        write_new_file(settings().run_folder + "/" + kCountsPrefix, counts_text(state));
}

void watch_host_accesses() {
    static bool watching = false;
    if (std::exchange(watching, true))
        return;
    struct sigaction action = {};
    action.sa_sigaction = on_crash;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGSEGV, &action, &previous_action);
}

} // namespace gpusim
