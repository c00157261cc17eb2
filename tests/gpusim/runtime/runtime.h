// The state behind the stand-in libcudart, and the frame that every call runs in.
#pragma once

#include "core/settings.h"
#include "runtime/modules.h"
#include "runtime/streams.h"

#include <set>

namespace gpusim {

// An error that a correct program may meet, such as running out of memory. Not a fault.
struct Refusal {
    cudaError_t code;
};

// Handles are numbers that are never reused, so a stale one is always noticed.
template <class Object, class Handle>
class Handles {
public:
    explicit Handles(const char *object_name) : name(object_name) {}

    Handle add(Object object) {
        const auto handle = reinterpret_cast<Handle>(next_ += 16);
        objects_[handle] = std::make_shared<Object>(std::move(object));
        return handle;
    }

    const std::shared_ptr<Object> &find(Handle handle) const {
        const auto found = objects_.find(handle);
        if (found == objects_.end())
            fail(cudaErrorInvalidResourceHandle, "%p is not a live %s", (void *)handle, name);
        return found->second;
    }

    void remove(Handle handle) {
        find(handle);
        objects_.erase(handle);
    }

    const std::map<Handle, std::shared_ptr<Object>> &all() const { return objects_; }

    const char *const name;

private:
    std::map<Handle, std::shared_ptr<Object>> objects_;
    uintptr_t next_ = 0x1000;
};

struct Device {
    uint64_t used = 0; // bytes
    Clock orphans;     // the work of streams that have been destroyed
};

// The collectives of one rank of a communicator; see library.h.
struct Channel {
    int device = 0;
    bool shares_process = false;
    Clock last;
    std::deque<Clock> sends; // that have not run
};

struct Runtime {
    Runtime();

    // Runs queued work, and is false if some of it waits for other ranks. A fault in it is sticky,
    // as on hardware.
    bool advance(const Clock &clock);
    // Runs all of it. Other threads have the lock while this one waits for other ranks.
    void run_until(Clock clock);
    // A kernel is about to be used on this device for the first time.
    void load_kernel(const std::string &name, int device) const;
    // Whether this call is the one that was chosen to fail.
    bool should_fail(const char *call);

    Machine machine;
    Scheduler scheduler{machine};
    Modules modules{machine.memory};
    std::vector<Device> devices;
    std::map<const void *, Channel> channels;
    Handles<Stream, cudaStream_t> streams{"stream"};
    Handles<Event, cudaEvent_t> events{"event"};
    Handles<Graph, cudaGraph_t> graphs{"graph"};
    Handles<ExecutableGraph, cudaGraphExec_t> executables{"executable graph"};
    // By device and thread; the legacy stream has no thread.
    std::map<std::pair<int, std::thread::id>, Stream> default_streams;
    std::vector<std::shared_ptr<Capture>> captures; // under way

    cudaError_t sticky_error = cudaSuccess;
    bool faulted = false;
    std::string failing_call;
    long calls_until_failure = 0;
    cudaError_t failure = cudaSuccess; // that the call gives; success for its usual one
    uint64_t ticks = 0;                // warp instructions and events so far: an order, not a time
    uint64_t host_syncs = 0;
    uint64_t host_launches = 0; // of kernels, collectives and whole graphs
    uint64_t allocations = 0;
    std::map<std::string, KernelCounters> library_kernels;        // by name; see library.h
    std::set<std::pair<std::string, int>> loaded_library_kernels; // by name and device
};

// Only inside call() or locked().
Runtime &runtime();
int &current_device();
// False in a new thread, until a call binds the current device's context to it.
bool &has_context();
cudaError_t &last_error();

// Runs a runtime call's body under the one lock, and turns what it throws into the result.
cudaError_t call(const char *name, const std::function<void()> &body);
// The same for the calls that --fail leaves alone: those that clean up.
cudaError_t cleanup_call(const char *name, const std::function<void()> &body);
// For what is no runtime call, and runs even after a fault.
void locked(const std::function<void()> &body);

// Faults unless a pointer argument is set.
template <class T>
T &output(T *pointer) {
    if (!pointer)
        fail(cudaErrorInvalidValue, "an argument is null");
    return *pointer;
}

// Reports leaks, and writes this process's counters and coverage.
void write_reports();
// Turns a crash on a device pointer into a report.
void watch_host_accesses();

} // namespace gpusim
