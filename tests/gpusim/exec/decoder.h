// What a form's decode function works with: one PTX statement in, one Instruction out.
#pragma once

#include "exec/program.h"

#include <initializer_list>

namespace gpusim {

// What a name stands for, in the function being compiled.
class Names {
public:
    struct Place {
        ptx::Space space;
        uint64_t address;
    };

    virtual ~Names() = default;
    virtual Row register_row(size_t index) = 0;
    virtual ptx::Type register_type(size_t index) const = 0;
    virtual Row constant_row(uint64_t bits) = 0;
    virtual Row special_row(const SpecialRegister &special) = 0;
    virtual Place place_of(const ptx::Operand &variable) = 0;
    // Has the current instruction's `target` set to a label's instruction, or to the index of
    // its branch table. Null stands for the end of the function.
    virtual void jump_to(const ptx::Operand *label) = 0;
};

class Decoder {
public:
    Decoder(const ptx::Statement &statement, Names &names);

    // Finds the statement's form and runs its decode function.
    void decode();

    bool has(std::string_view modifier) const;
    // The position of the first of these modifiers that is present, or `fallback`.
    unsigned choice(std::initializer_list<std::string_view> options, unsigned fallback = 0) const;
    ptx::Space space() const;
    // The statement's type modifiers, in order.
    std::string_view type_name(size_t index = 0) const { return types_.at(index); }
    ptx::Type type(size_t index = 0) const { return ptx::find_type(type_name(index)); }

    size_t operand_count() const { return statement_.operands.size(); }
    void expect_operands(size_t count) const;
    const ptx::Operand &operand(size_t index) const;
    // A list's items; any other operand is a list of one.
    std::vector<ptx::Operand> items(size_t index) const;
    uint64_t integer(size_t index) const;
    bool is_wide(const ptx::Operand &operand) const; // a 64-bit register

    // These append to instruction.rows.
    void add_row(Row row);
    void add_result(const ptx::Operand &operand, ptx::Type type);
    void add_source(const ptx::Operand &operand, ptx::Type type);
    // For a predicate that may be written "!p". Returns whether it is.
    bool add_condition(ptx::Operand operand);

    Row source_row(const ptx::Operand &operand, ptx::Type type);
    Access address(const ptx::Operand &operand, ptx::Space space, unsigned bytes);

    // Marks a form that a calibration program must also run. `variant` tells apart uses that
    // differ only in their operands.
    void needs_calibration(const std::string &variant = "");

    [[noreturn]] void reject(const char *why) const;

    Names &names;
    Instruction instruction;
    std::string form;

private:
    const ptx::Statement &statement_;
    std::string_view name_;
    std::vector<std::string_view> modifiers_; // all but the types
    std::vector<std::string_view> types_;
    size_t row_count_ = 0;
};

constexpr ptx::Type kWord{'b', 4};
constexpr ptx::Type kPredicate{'p', 4};

} // namespace gpusim
