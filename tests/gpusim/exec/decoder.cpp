#include "exec/decoder.h"

#include "core/fault.h"
#include "isa/forms.h"
#include "isa/rows.h"

#include <algorithm>

namespace gpusim {
namespace {

using ptx::Operand;

uint64_t constant_bits(const Operand &constant, ptx::Type type) {
    if (type.kind == 'p')
        return constant.value ? ~uint64_t{0} : 0;
    if (type.kind == 'f' && type.bytes == 4 && constant.kind == Operand::Float64)
        return bit_cast<uint32_t>(static_cast<float>(bit_cast<double>(constant.value)));
    if (type.kind == 'f' && type.bytes == 8 && constant.kind == Operand::Float32)
        return bit_cast<uint64_t>(double{bit_cast<float>(static_cast<uint32_t>(constant.value))});
    return constant.value;
}

} // namespace

Decoder::Decoder(const ptx::Statement &statement, Names &function_names)
    : names(function_names), statement_(statement) {
    std::string_view rest = statement.opcode;
    name_ = rest.substr(0, rest.find('.'));
    for (rest.remove_prefix(name_.size()); !rest.empty();) {
        const std::string_view modifier = rest.substr(0, rest.find('.', 1));
        (ptx::find_type(modifier).bytes ? types_ : modifiers_).push_back(modifier);
        rest.remove_prefix(modifier.size());
    }
}

void Decoder::decode() {
    const Form *found = find_form(name_, modifiers_, types_);
    if (!found)
        reject("unknown instruction or modifier");
    found->decode(*this);
}

void Decoder::reject(const char *why) const {
    fail(cudaErrorInvalidPtx, "%s: %s", why, std::string(statement_.opcode).c_str());
}

bool Decoder::has(std::string_view modifier) const {
    return std::count(modifiers_.begin(), modifiers_.end(), modifier) != 0;
}

unsigned Decoder::choice(std::initializer_list<std::string_view> options, unsigned fallback) const {
    for (const std::string_view &option : options)
        if (has(option))
            return &option - options.begin();
    return fallback;
}

ptx::Space Decoder::space() const {
    for (const std::string_view modifier : modifiers_) {
        const ptx::Space found = ptx::find_space(modifier.substr(0, modifier.find("::")));
        if (found != ptx::Space::Generic)
            return found;
    }
    return ptx::Space::Generic;
}

void Decoder::expect_operands(size_t count) const {
    if (operand_count() != count)
        reject("unsupported number of operands");
}

const Operand &Decoder::operand(size_t index) const {
    if (index >= operand_count())
        reject("too few operands");
    return statement_.operands[index];
}

std::vector<Operand> Decoder::items(size_t index) const {
    return operand(index).kind == Operand::List ? operand(index).items
                                                : std::vector<Operand>{operand(index)};
}

uint64_t Decoder::integer(size_t index) const {
    if (operand(index).kind != Operand::Integer)
        reject("expected a constant operand");
    return operand(index).value;
}

bool Decoder::is_wide(const Operand &operand) const {
    return operand.kind == Operand::Register && names.register_type(operand.index).bytes == 8;
}

void Decoder::add_row(Row row) {
    if (row_count_ == std::size(instruction.rows))
        reject("too many operands");
    instruction.rows[row_count_++] = row;
}

void Decoder::add_result(const Operand &operand, ptx::Type type) {
    if (operand.kind == Operand::Absent)
        return add_row(kDiscardRow);
    if (operand.kind != Operand::Register || is_wide(operand) != (type.bytes == 8))
        reject("unsupported destination");
    add_row(names.register_row(operand.index));
}

void Decoder::add_source(const Operand &operand, ptx::Type type) {
    add_row(source_row(operand, type));
}

bool Decoder::add_condition(Operand operand) {
    const bool negated = std::exchange(operand.negated, false);
    add_source(operand, kPredicate);
    return negated;
}

Row Decoder::source_row(const Operand &operand, ptx::Type type) {
    if (operand.negated || operand.is_address)
        reject("unsupported operand");
    switch (operand.kind) {
    case Operand::Register:
        if (operand.value != 0 || (type.bytes == 8 && !is_wide(operand)))
            reject("unsupported use of a register");
        return names.register_row(operand.index);
    case Operand::Integer:
    case Operand::Float32:
    case Operand::Float64:
        return names.constant_row(constant_bits(operand, type));
    case Operand::Symbol:
        if (const SpecialRegister *special = find_special_register(operand.name))
            return names.special_row(*special);
        [[fallthrough]];
    case Operand::Local:
        return names.constant_row(names.place_of(operand).address + operand.value);
    default:
        reject("unsupported operand");
    }
}

Access Decoder::address(const Operand &operand, ptx::Space space, unsigned bytes) {
    if (!operand.is_address || bytes > 16)
        reject("unsupported memory operand");
    Access access;
    access.space = space;
    access.bytes = bytes;
    access.offset = operand.value;
    access.wide_base = operand.kind != Operand::Register || is_wide(operand);
    if (operand.kind == Operand::Register) {
        access.base = names.register_row(operand.index);
    } else if (operand.kind == Operand::Integer) {
        access.base = names.constant_row(0);
    } else {
        // The variable knows best: a device function's ".param" lives in local memory.
        const Names::Place place = names.place_of(operand);
        access.space = place.space;
        access.base = names.constant_row(place.address);
    }
    return access;
}

void Decoder::needs_calibration(const std::string &variant) {
    std::vector<std::string_view> sorted = modifiers_;
    std::sort(sorted.begin(), sorted.end());
    sorted.insert(sorted.end(), types_.begin(), types_.end());
    form = name_;
    for (const std::string_view modifier : sorted)
        if (modifier.substr(0, 5) != ".L2::") // A prefetch hint changes no result.
            form += modifier.substr(0, modifier.find("::cta"));
    form += variant;
}

} // namespace gpusim
