// A kernel, decoded once into handlers and register offsets, with its calls inlined.
#pragma once

#include "check/shadow.h"
#include "core/lanes.h"
#include "ptx/syntax.h"

#include <functional>

namespace gpusim {

class Warp;
struct Allocation;
struct Instruction;

// Runs an instruction for some lanes, never none.
using Handler = void (*)(Warp &, const Instruction &, Mask);

// Where a register's 32 words lie, one a lane. A 64-bit register is two rows, low words first;
// a narrower one uses the low bits; a predicate is 0 or all ones. Rows from 0 up are the warp's
// own, and those below 0 are the program's constants.
using Row = int32_t;
constexpr Row kRowWords = kLanes;
constexpr Row kDiscardRow = 0;             // two rows that take results which nobody wants
constexpr Row kScratchRow = 2 * kRowWords; // four rows for a handler's own use
constexpr Row kCarryRow = 6 * kRowWords;
constexpr Row kFirstFreeRow = 7 * kRowWords;

struct alignas(64) RowStorage {
    uint32_t words[kRowWords];
};

// A memory operand: `base` + `offset` in `space`.
struct Access {
    ptx::Space space = ptx::Space::Generic;
    Manner manner = Manner::Plain;
    uint8_t bytes = 0; // a lane
    bool wide_base = false;
    Row base = 0;
    int64_t offset = 0;
};

struct Instruction {
    Handler run = nullptr;
    Handler inner = nullptr; // for a handler that wraps another
    Row guard = 0;           // 0 if there is none
    Mask guard_flip = 0;
    uint32_t mode = 0; // the handler's own options
    uint32_t target = 0;
    Row rows[14] = {}; // operands, as the form's decoder lists them
    Access access;
    mutable Allocation *last_allocation = nullptr; // spares most look-ups
    // The pattern of its last access, and the sectors or bank conflicts that were counted for it.
    mutable uint32_t last_pattern = 0, last_cost = 0;
    mutable bool reached = false;
};

// Where an instruction came from.
struct Origin {
    std::string_view opcode;
    std::string form; // set if the form needs calibration
    const ptx::Body *body = nullptr;
    int line = -1;
};

struct Extent {
    unsigned x = 1, y = 1, z = 1;

    uint64_t count() const { return uint64_t{x} * y * z; }
    Extent point(uint64_t index) const {
        if (index < x)
            return {unsigned(index), 0, 0};
        return {unsigned(index % x), unsigned(index / x % y), unsigned(index / x / y)};
    }
};

struct SpecialRegister {
    std::string_view name;
    uint32_t (*value)(const Warp &, unsigned lane);
    bool same_in_all_lanes;
};

const SpecialRegister *find_special_register(std::string_view name);

struct Program {
    std::string name; // demangled
    const ptx::Module *module = nullptr;
    std::map<std::string_view, ptx::Body> bodies;

    std::vector<Instruction> code;
    std::vector<Origin> origins; // one an instruction
    std::vector<std::vector<uint32_t>> branch_tables;
    std::vector<RowStorage> constants; // the last is row -kRowWords
    std::vector<std::pair<const SpecialRegister *, Row>> special_registers;
    size_t register_words = kFirstFreeRow;

    std::vector<Span> parameters;
    size_t parameter_bytes = 0;
    size_t local_bytes = 0; // a thread
    unsigned max_threads = 0;
    // Shared variables lie apart, so that an overrun lands in no other.
    std::vector<Span> shared_variables;
    size_t static_shared_bytes = 0; // as hardware would pack them
    uint64_t dynamic_shared_start = 0;

    // "file:line", then the lines that it was inlined at.
    std::string source_of(unsigned pc) const;
    // The innermost of those lines that is not in a vendor's header.
    std::string own_source_of(unsigned pc) const;
    // Names the kernel across builds and processes.
    std::string identity() const;
};

// Gives the device address of a module's .global or .const variable.
using VariableAddress = std::function<uint64_t(const ptx::Variable &)>;

Program compile(const ptx::Module &module, const ptx::Function &kernel,
                const VariableAddress &address_of);

std::string demangle(std::string_view symbol);

} // namespace gpusim
