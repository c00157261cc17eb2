#include "runtime/runtime.h"

#include "core/patience.h"

#include <cstring>
#include <mutex>
#include <unistd.h>

namespace gpusim {
namespace {

std::mutex lock;
Runtime *instance = nullptr; // never destroyed: the program's destructors may still call CUDA
pid_t owner = 0;

cudaError_t run_guarded(const char *name, const std::function<void()> &body) {
    Runtime &state = runtime();
    if (state.sticky_error != cudaSuccess)
        return state.sticky_error;
    try {
        body();
        return cudaSuccess;
    } catch (const Refusal &refusal) {
        return refusal.code;
    } catch (const Fault &fault) {
        state.faulted = true;
        report_fault(format("%s\n  found in %s, with --arch %d --seed %lu", fault.message.c_str(),
                            name, settings().architecture->number, settings().seed)
                         .c_str());
        return fault.code;
    }
}

// The runtime promises no context for a query, and a vendor's library binds none.
bool binds_context(const char *name) {
    for (const char *part :
         {"Get", "Peek", "IsCapturing", "CaptureMode", "gpusim_", "cublasLt", "cudnn"})
        if (strstr(name, part))
            return false;
    return strncmp(name, "cuda", 4) == 0;
}

cudaError_t injected_error(const char *name) {
    if (runtime().failure != cudaSuccess)
        return runtime().failure;
    if (strstr(name, "Malloc") || strstr(name, "Alloc"))
        return cudaErrorMemoryAllocation;
    return strstr(name, "Launch") ? cudaErrorLaunchOutOfResources : cudaErrorUnknown;
}

// Runs after the destructors of the program and of every library that links this one.
[[gnu::destructor]] void at_exit() {
    if (instance && owner == getpid()) // A forked child would report its parent's state again.
        locked(write_reports);
}

} // namespace

Runtime::Runtime() : machine(settings().seed), devices(settings().devices) {
    if (devices.empty())
        sticky_error = cudaErrorNoDevice;
    const size_t colon = settings().fail.find(':');
    if (colon != std::string::npos) {
        failing_call = settings().fail.substr(0, colon);
        calls_until_failure = std::stol(settings().fail.substr(colon + 1));
    }
}

bool Runtime::advance(const Clock &clock) {
    try {
        return scheduler.run_until(clock);
    } catch (const Fault &fault) {
        sticky_error = fault.code;
        scheduler.drop_everything();
        throw;
    }
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): other threads may change the original.
void Runtime::run_until(Clock clock) {
    for (Patience patience; !advance(clock);) {
        lock.unlock();
        const bool goes_on = patience.rest();
        lock.lock();
        if (sticky_error != cudaSuccess)
            throw Refusal{sticky_error};
        if (!goes_on) {
            sticky_error = cudaErrorLaunchTimeout;
            scheduler.drop_everything();
            fail(sticky_error,
                 "deadlock: the host blocks behind a collective that never completes");
        }
    }
}

// Loading waits for the device's queued work, and may hold up the process's other threads.
void Runtime::load_kernel(const std::string &name, int device) const {
    const char *mode = getenv("CUDA_MODULE_LOADING");
    if (mode && strcmp(mode, "EAGER") == 0)
        return;
    for (const auto &[key, channel] : channels)
        if (channel.device == device && channel.shares_process && !scheduler.done(channel.last))
            fail(cudaErrorLaunchTimeout,
                 "deadlock: a kernel is loaded behind a collective that needs another thread of "
                 "this process\n  in kernel %s on device %d",
                 name.c_str(), device);
}

bool Runtime::should_fail(const char *call) {
    if (calls_until_failure <= 0 || (failing_call != "any" && failing_call != call) ||
        --calls_until_failure > 0)
        return false;
    if (!settings().fail.empty())
        fprintf(stderr, "gpusim: failing %s, as asked\n", call);
    return true;
}

Runtime &runtime() {
    if (!instance) {
        instance = new Runtime;
        owner = getpid();
    }
    return *instance;
}

int &current_device() {
    thread_local int device = 0;
    return device;
}

bool &has_context() {
    thread_local bool bound = false;
    return bound;
}

cudaError_t &last_error() {
    thread_local cudaError_t error = cudaSuccess;
    return error;
}

void locked(const std::function<void()> &body) {
    const std::lock_guard<std::mutex> guard(lock);
    body();
}

cudaError_t cleanup_call(const char *name, const std::function<void()> &body) {
    const std::lock_guard<std::mutex> guard(lock);
    has_context() = has_context() || binds_context(name);
    const cudaError_t result = run_guarded(name, body);
    if (result != cudaSuccess && result != cudaErrorNotReady)
        last_error() = result;
    return result;
}

cudaError_t call(const char *name, const std::function<void()> &body) {
    return cleanup_call(name, [&] {
        if (runtime().should_fail(name))
            throw Refusal{injected_error(name)};
        body();
    });
}

} // namespace gpusim

// For tests, which find it with dlsym: makes the n-th call of this name ("any" for all) from now
// fail; 0 turns that off. Returns what was left of the last count: 0 if that failure happened.
extern "C" long gpusim_fail_call(const char *name, long n) {
    long left = 0;
    gpusim::locked([&] {
        gpusim::runtime().failing_call = name;
        left = std::exchange(gpusim::runtime().calls_until_failure, n);
    });
    return left;
}

// Chooses the error of that call; cudaSuccess brings back the usual one.
extern "C" void gpusim_fail_with(cudaError_t error) {
    gpusim::locked([&] { gpusim::runtime().failure = error; });
}
