// The kernels and variables that the program has registered. PTX is unpacked, parsed and decoded
// only when a kernel is first used.
#pragma once

#include "exec/launch.h"
#include "ptx/fatbin.h"

namespace gpusim {

struct Binary {
    const char *start = nullptr; // of the fatbin
    std::unique_ptr<ptx::Module> module;
    std::string cubin; // empty if there is none for this architecture
    std::map<std::pair<std::string_view, int>, Allocation *> variables; // by name and device
};

// A kernel as loaded on one device.
struct Kernel {
    Program program;
    KernelCounters counters;
    unsigned registers = 0;        // a thread
    size_t max_dynamic_shared = 0; // bytes
    bool large_clusters = false;

    unsigned max_threads() const;
    // How many blocks one SM holds at once.
    int occupancy(unsigned threads, size_t dynamic_shared) const;
};

class Modules {
public:
    explicit Modules(Memory &memory) : memory_(memory) {}

    Binary *add_binary(const char *fatbin);
    // `handle` is the address of the host's stand-in for the kernel or variable.
    void add_symbol(const void *handle, Binary *binary, const char *name);

    Kernel &kernel(const void *handle, int device);
    bool is_loaded(const void *handle, int device) const;
    Allocation &variable(const void *handle, int device);

    const std::vector<std::unique_ptr<Kernel>> &loaded_kernels() const { return kernels_; }

private:
    struct Symbol {
        Binary *binary;
        std::string name;
        std::map<int, Kernel *> loaded; // by device
    };

    Symbol &load_symbol(const void *handle, cudaError_t if_unknown);
    Allocation &place(Binary &binary, const ptx::Variable &variable, int device);

    Memory &memory_;
    // Kept after the program unloads them, for the reports at exit.
    std::vector<std::unique_ptr<Binary>> binaries_;
    std::vector<std::unique_ptr<Kernel>> kernels_;
    std::map<const void *, Symbol> symbols_;
};

} // namespace gpusim
