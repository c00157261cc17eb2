#include "runtime/modules.h"

#include "core/settings.h"
#include "ptx/lexer.h"

#include <algorithm>
#include <cstring>

namespace gpusim {
namespace {

// Without machine code for this architecture, the driver would compile the PTX and decide.
constexpr unsigned kAssumedRegisters = 32;

// How many warps' registers one SM holds: it has four files, given out 256 registers at a time.
unsigned warps_by_registers(unsigned registers) {
    const unsigned per_warp = (registers * kLanes + 255) / 256 * 256;
    return kRegistersPerSm / 4 / per_warp * 4;
}

void load(Binary &binary) {
    const int architecture = settings().architecture->number;
    const Fatbin fatbin(binary.start);
    const Image *text = fatbin.best(Image::Ptx, architecture);
    if (!text)
        fail(cudaErrorNoKernelImageForDevice,
             "the program has no PTX for sm_%d or older: build for that architecture, without -rdc",
             architecture);
    binary.module = ptx::parse_module(text->unpack());
    if (const Image *cubin = fatbin.best(Image::Cubin, architecture))
        binary.cubin = cubin->unpack();
}

} // namespace

unsigned Kernel::max_threads() const {
    return std::min(program.max_threads ? program.max_threads : kMaxThreadsPerBlock,
                    warps_by_registers(registers) * kLanes);
}

int Kernel::occupancy(unsigned threads, size_t dynamic_shared) const {
    const Architecture &sm = *settings().architecture;
    if (threads == 0 || threads > max_threads() || dynamic_shared > max_dynamic_shared)
        return 0;
    const unsigned warps = (threads + kLanes - 1) / kLanes;
    const size_t shared = program.static_shared_bytes + dynamic_shared + sm.shared_reserved;
    return std::min<size_t>({size_t(sm.blocks_per_sm), sm.threads_per_sm / kLanes / warps,
                             warps_by_registers(registers) / warps,
                             sm.shared_per_sm / std::max<size_t>(shared, 1)});
}

Binary *Modules::add_binary(const char *fatbin) {
    binaries_.push_back(std::make_unique<Binary>());
    binaries_.back()->start = fatbin;
    return binaries_.back().get();
}

void Modules::add_symbol(const void *handle, Binary *binary, const char *name) {
    symbols_[handle] = {binary, name, {}};
}

Modules::Symbol &Modules::load_symbol(const void *handle, cudaError_t if_unknown) {
    const auto found = symbols_.find(handle);
    if (found == symbols_.end())
        fail(if_unknown, "%p is not a kernel or device variable", handle);
    if (!found->second.binary->module)
        load(*found->second.binary);
    return found->second;
}

Kernel &Modules::kernel(const void *handle, int device) {
    Symbol &symbol = load_symbol(handle, cudaErrorInvalidDeviceFunction);
    Kernel *&loaded = symbol.loaded[device];
    if (loaded)
        return *loaded;
    Binary &binary = *symbol.binary;
    const auto function = binary.module->functions.find(symbol.name);
    if (function == binary.module->functions.end())
        fail(cudaErrorInvalidDeviceFunction, "the PTX lacks %s", demangle(symbol.name).c_str());
    auto kernel = std::make_unique<Kernel>();
    kernel->program = compile(*binary.module, function->second, [&](const ptx::Variable &variable) {
        return place(binary, variable, device).address;
    });
    const unsigned recorded = binary.cubin.empty() ? 0 : register_count(binary.cubin, symbol.name);
    kernel->registers = recorded ? recorded : kAssumedRegisters;
    kernel->max_dynamic_shared = kSharedWithoutOptIn - kernel->program.static_shared_bytes;
    loaded = kernels_.emplace_back(std::move(kernel)).get();
    return *loaded;
}

bool Modules::is_loaded(const void *handle, int device) const {
    const auto found = symbols_.find(handle);
    return found != symbols_.end() && found->second.loaded.count(device);
}

Allocation &Modules::variable(const void *handle, int device) {
    const Symbol &symbol = load_symbol(handle, cudaErrorInvalidSymbol);
    const auto &variables = symbol.binary->module->variables;
    const auto found = variables.find(symbol.name);
    if (found == variables.end())
        fail(cudaErrorInvalidSymbol, "the PTX lacks the variable %s", symbol.name.c_str());
    return place(*symbol.binary, found->second, device);
}

Allocation &Modules::place(Binary &binary, const ptx::Variable &variable, int device) {
    Allocation *&placed = binary.variables[{variable.name, device}];
    if (placed)
        return *placed;
    placed = memory_.allocate(Allocation::Variable, device, variable.size);
    if (!placed)
        fail(cudaErrorMemoryAllocation, "the host is out of memory");
    placed->mark_written(placed->address, variable.size); // with zeros
    size_t offset = 0;
    for (ptx::Lexer lexer(variable.initialiser); !lexer.done(); lexer.accept(",")) {
        uint64_t value = 0;
        if (lexer.accept("generic")) { // generic(name) [+ offset]
            lexer.expect("(");
            value = place(binary, binary.module->variables.at(lexer.take()), device).address;
            lexer.expect(")");
            value += lexer.accept("+") ? lexer.take_number() : 0;
        } else {
            value = lexer.take_number();
        }
        if (offset + variable.type.bytes > variable.size)
            lexer.reject("too many values");
        memcpy(placed->data + offset, &value, variable.type.bytes);
        offset += variable.type.bytes;
    }
    return *placed;
}

} // namespace gpusim
