// How a stand-in library finds that a call breaks a rule. The call catches this and reports it.
#pragma once

#include "runtime/library.h"

#include <atomic>
#include <cfenv>
#include <string>

namespace gpusim {

struct BrokenRule {
    std::string message;
};

inline void require(bool condition, const char *rule) {
    if (!condition)
        throw BrokenRule{rule};
}

// The object behind an opaque handle.
template <class Object, class Handle>
Object &behind(Handle handle) {
    require(handle != nullptr, "a handle or descriptor is null");
    return *reinterpret_cast<Object *>(handle);
}

// The frame of a library's calls: a broken rule fails the run, and the call gives `refusal`.
template <class Status>
struct Checked {
    const char *library;
    Status refusal;

    Status report(const char *call, const std::string &rule) const {
        gpusim_library_fault(call, (library + (" rule broken: " + rule)).c_str());
        return refusal;
    }

    template <class Body>
    Status operator()(const char *call, const Body &body) const {
        try {
            return body();
        } catch (const BrokenRule &broken) {
            return report(call, broken.message);
        }
    }
};

// A library's descriptors. Success is 0 in every library.
template <class Status>
struct Descriptors {
    const Checked<Status> &checked;
    std::atomic<long> live{0};

    template <class Object, class Handle>
    Status create(const char *call, Handle *handle, const Object &object) {
        return checked(call, [&] {
            auto &result = behind<Handle>(handle);
            result = reinterpret_cast<Handle>(new Object(object));
            live++;
            return Status{};
        });
    }

    template <class Object, class Handle>
    Status destroy(const char *call, Handle handle) {
        return checked(call, [&] {
            delete &behind<Object>(handle);
            live--;
            return Status{};
        });
    }

    void report_leaks() const {
        if (live > 0)
            checked.report("the program's exit", "a descriptor was never destroyed");
    }
};

// No vendor promises that its heuristics' arithmetic is free of exceptions.
inline void estimate_speeds() {
    feraiseexcept(FE_INVALID | FE_DIVBYZERO);
}

} // namespace gpusim
