// Turns a kernel into a Program: lays out its memory, gives registers rows, and inlines calls.
#include "core/fault.h"
#include "exec/decoder.h"

#include <algorithm>
#include <unordered_map>

namespace gpusim {
namespace {

using ptx::Operand;
using ptx::Space;
using Place = Names::Place;

constexpr uint64_t kSharedGap = 1024;
constexpr unsigned kMaxCallDepth = 32;

uint64_t round_up(uint64_t value, uint64_t step) {
    return (value + step - 1) / step * step;
}

// What the kernel and the functions inlined into it share.
struct Layout {
    Program &program;
    const VariableAddress &address_of;
    std::unordered_map<uint64_t, Row> constant_rows = {};
    std::vector<uint64_t> constants = {};
    std::vector<Row> free_rows[2] = {}; // of 32-bit and of 64-bit registers
    std::map<const ptx::Variable *, uint64_t> shared_addresses = {};

    Row new_row(bool wide) {
        const Row row = program.register_words;
        program.register_words += (wide ? 2 : 1) * kRowWords;
        return row;
    }

    Row borrow_row(bool wide) {
        if (free_rows[wide].empty())
            return new_row(wide);
        const Row row = free_rows[wide].back();
        free_rows[wide].pop_back();
        return row;
    }

    // Dynamic shared memory comes after the largest static layout, gaps included.
    uint64_t place_shared(const ptx::Variable &variable) {
        if (variable.size == 0)
            return program.dynamic_shared_start;
        const auto [entry, is_new] = shared_addresses.try_emplace(&variable);
        if (is_new) {
            std::vector<Span> &spans = program.shared_variables;
            const uint64_t end = spans.empty() ? 0 : spans.back().start + spans.back().size;
            // Aligned as declared and no better, to catch vector accesses that rely on luck.
            entry->second = round_up(end + kSharedGap, kSharedGap) + variable.alignment;
            spans.push_back({entry->second, variable.size});
            program.static_shared_bytes =
                round_up(program.static_shared_bytes, variable.alignment) + variable.size;
        }
        return entry->second;
    }

    Place place(const ptx::Variable &variable) {
        if (variable.space == Space::Shared)
            return {Space::Shared, place_shared(variable)};
        if (variable.space == Space::Global || variable.space == Space::Const)
            return {variable.space, address_of(variable)};
        const uint64_t address = round_up(program.local_bytes, variable.alignment);
        program.local_bytes = address + variable.size;
        return {Space::Local, address};
    }

    void store_constants() {
        for (auto bits = constants.rbegin(); bits != constants.rend(); ++bits)
            for (const uint32_t word : {uint32_t(*bits), uint32_t(*bits >> 32)})
                std::fill_n(program.constants.emplace_back().words, kRowWords, word);
    }
};

// PTX has thousands of registers, most of them live for a few statements. Those share rows,
// which keeps a warp's registers in the host's cache.
struct Lifetime {
    bool seen = false;
    bool temporary = false; // written first, and with no label before its last use
    size_t stretch = 0;     // labels before it
    size_t last_use = 0;
};

void note_use(std::vector<Lifetime> &lifetimes, const Operand &operand, Lifetime use) {
    for (const Operand &item : operand.items)
        note_use(lifetimes, item, use);
    if (operand.kind != Operand::Register)
        return;
    Lifetime &lifetime = lifetimes[operand.index];
    if (lifetime.seen) {
        lifetime.temporary &= lifetime.stretch == use.stretch;
        lifetime.last_use = use.last_use;
    } else {
        lifetime = use;
        lifetime.temporary &= !operand.is_address;
    }
}

std::vector<Lifetime> find_lifetimes(const ptx::Body &body) {
    std::vector<Lifetime> lifetimes(body.registers.size());
    size_t stretch = 0;
    for (size_t i = 0; i < body.statements.size(); i++) {
        const ptx::Statement &statement = body.statements[i];
        stretch += statement.opcode.empty();
        note_use(lifetimes, statement.guard, {true, false, stretch, i});
        const bool always_runs = statement.guard.kind == Operand::Absent;
        for (size_t k = statement.operands.size(); k-- > 0;) // sources before the destination
            note_use(lifetimes, statement.operands[k], {true, k == 0 && always_runs, stretch, i});
    }
    return lifetimes;
}

const ptx::Body &body_of(Program &program, const ptx::Function &function) {
    const auto [entry, is_new] = program.bodies.try_emplace(function.name);
    if (is_new)
        entry->second = ptx::parse_body(function);
    return entry->second;
}

// Compiles one copy of one function.
class FunctionCompiler final : public Names {
public:
    FunctionCompiler(Layout &layout, const ptx::Function &function, unsigned depth)
        : layout_(layout), program_(layout.program), body_(body_of(program_, function)),
          depth_(depth), lifetimes_(find_lifetimes(body_)), rows_(body_.registers.size()) {}

    void bind(std::string_view parameter, Place place) { parameters_[parameter] = place; }

    void compile() {
        for (size_t i = 0; i < body_.statements.size(); i++) {
            starts_.push_back(program_.code.size());
            compile_statement(body_.statements[i]);
            return_rows(i);
        }
        starts_.push_back(program_.code.size());
        for (const auto &[pc, label] : jumps_)
            program_.code[pc].target = target_of(label);
    }

    // Appends an instruction that stands for `statement`.
    void emit(const ptx::Statement &statement) {
        Decoder decoder(statement, *this);
        program_.origins.push_back({statement.opcode, "", &body_, statement.line});
        try {
            decoder.decode();
        } catch (Fault &fault) {
            fault.message +=
                "\n  in " + program_.name + "\n  at " + program_.source_of(program_.code.size());
            throw;
        }
        if (statement.guard.kind == Operand::Register) {
            decoder.instruction.guard = register_row(statement.guard.index);
            decoder.instruction.guard_flip = statement.guard.negated ? kAllLanes : 0;
        }
        program_.origins.back().form = decoder.form;
        program_.code.push_back(decoder.instruction);
    }

    Row register_row(size_t index) override {
        if (rows_[index] == 0) {
            const bool wide = register_type(index).bytes == 8;
            const bool temporary = lifetimes_[index].temporary;
            rows_[index] = temporary ? layout_.borrow_row(wide) : layout_.new_row(wide);
            if (temporary)
                borrowed_.emplace(lifetimes_[index].last_use, index);
        }
        return rows_[index];
    }

    ptx::Type register_type(size_t index) const override { return body_.registers[index]; }

    Row constant_row(uint64_t bits) override {
        const auto [entry, is_new] = layout_.constant_rows.try_emplace(bits);
        if (is_new) {
            layout_.constants.push_back(bits);
            entry->second = -2 * kRowWords * static_cast<Row>(layout_.constants.size());
        }
        return entry->second;
    }

    Row special_row(const SpecialRegister &special) override {
        for (const auto &[known, row] : program_.special_registers)
            if (known == &special)
                return row;
        return program_.special_registers.emplace_back(&special, layout_.new_row(false)).second;
    }

    Place place_of(const Operand &operand) override {
        if (operand.kind == Operand::Local) {
            const auto [entry, is_new] = locals_.try_emplace(operand.index);
            if (is_new)
                entry->second = layout_.place(body_.variables[operand.index]);
            return entry->second;
        }
        if (const auto parameter = parameters_.find(operand.name); parameter != parameters_.end())
            return parameter->second;
        const auto variable = program_.module->variables.find(operand.name);
        if (variable == program_.module->variables.end())
            fail(cudaErrorInvalidPtx, "unknown name %s", std::string(operand.name).c_str());
        return layout_.place(variable->second);
    }

    void jump_to(const Operand *label) override {
        if (label && label->kind != Operand::Label)
            fail(cudaErrorInvalidPtx, "unknown label %s", std::string(label->name).c_str());
        jumps_.emplace_back(program_.code.size(), label ? label->index : body_.statements.size());
    }

private:
    void compile_statement(const ptx::Statement &statement) {
        const bool is_call = statement.opcode == "call" || statement.opcode == "call.uni";
        if (!statement.opcode.empty() && !(is_call && inline_call(statement)))
            emit(statement);
    }

    // call [(results),] function [, (arguments)]. False if the function is not in the module.
    bool inline_call(const ptx::Statement &call) {
        const std::vector<Operand> &operands = call.operands;
        const size_t name = operands.at(0).kind == Operand::List ? 1 : 0;
        const auto found = program_.module->functions.find(operands.at(name).name);
        if (found == program_.module->functions.end() || call.guard.kind != Operand::Absent)
            return false;
        if (depth_ == kMaxCallDepth)
            fail(cudaErrorInvalidPtx, "recursion is not simulated, in %s", program_.name.c_str());
        const ptx::Function &function = found->second;
        FunctionCompiler callee(layout_, function, depth_ + 1);
        for (size_t i = 0; i < function.results.size(); i++)
            callee.bind(function.results[i].name, place_of(operands[0].items.at(i)));
        for (size_t i = 0; i < function.parameters.size(); i++)
            callee.bind(function.parameters[i].name, place_of(operands.at(name + 1).items.at(i)));
        callee.compile();
        return true;
    }

    void return_rows(size_t statement) {
        while (!borrowed_.empty() && borrowed_.begin()->first <= statement) {
            const size_t index = borrowed_.begin()->second;
            layout_.free_rows[register_type(index).bytes == 8].push_back(rows_[index]);
            borrowed_.erase(borrowed_.begin());
        }
    }

    uint32_t target_of(size_t label) {
        if (label == body_.statements.size() || body_.statements[label].operands.empty())
            return starts_[label];
        std::vector<uint32_t> &table = program_.branch_tables.emplace_back();
        for (const Operand &entry : body_.statements[label].operands)
            table.push_back(starts_[entry.index]);
        return program_.branch_tables.size() - 1;
    }

    Layout &layout_;
    Program &program_;
    const ptx::Body &body_;
    unsigned depth_;
    std::vector<Lifetime> lifetimes_;
    std::vector<Row> rows_;                  // by register; 0 until it is first used
    std::multimap<size_t, size_t> borrowed_; // last use -> register
    std::map<std::string_view, Place> parameters_;
    std::map<size_t, Place> locals_;
    std::vector<uint32_t> starts_;                   // statement -> instruction
    std::vector<std::pair<uint32_t, size_t>> jumps_; // instruction, label
};

} // namespace

Program compile(const ptx::Module &module, const ptx::Function &kernel,
                const VariableAddress &address_of) {
    Program program;
    program.name = demangle(kernel.name);
    program.module = &module;
    program.max_threads = kernel.max_threads;
    program.dynamic_shared_start = 256 * kSharedGap;

    Layout layout{program, address_of};
    FunctionCompiler compiler(layout, kernel, 0);
    for (const ptx::Variable &parameter : kernel.parameters) {
        const uint64_t start = round_up(program.parameter_bytes, parameter.alignment);
        program.parameters.push_back({start, parameter.size});
        program.parameter_bytes = start + parameter.size;
        compiler.bind(parameter.name, {Space::Param, start});
    }
    compiler.compile();
    ptx::Statement exit; // where the kernel's "ret" leads
    exit.opcode = "exit";
    compiler.emit(exit);
    layout.store_constants();

    program.local_bytes = round_up(program.local_bytes, 16);
    const std::vector<Span> &shared = program.shared_variables;
    if (program.code.size() >> Touch::kPcBits ||
        (!shared.empty() &&
         shared.back().start + shared.back().size > program.dynamic_shared_start))
        fail(cudaErrorInvalidPtx, "%s is too large to simulate", program.name.c_str());
    return program;
}

} // namespace gpusim
