// A parsed PTX module. Every string_view points into Module::text.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace gpusim::ptx {

class Lexer;

enum class Space : uint8_t { Generic, Global, Const, Shared, Local, Param };

// Generic if the word (such as ".shared") names no state space.
Space find_space(std::string_view word);
inline bool is_space(std::string_view word) {
    return find_space(word) != Space::Generic;
}

struct Type {
    char kind = 'b'; // b, s, u, f, or p for a predicate
    unsigned bytes = 0;
};

// `bytes` is 0 if the word (such as ".u32") names no type.
Type find_type(std::string_view word);

struct Variable {
    std::string_view name;
    Space space = Space::Global;
    Type type;
    size_t alignment = 1;
    size_t size = 0;              // bytes; 0 for dynamic shared memory
    std::string_view initialiser; // unparsed, as most tables are never used
};

struct Operand {
    enum Kind {
        Absent,   // "_", or the base of an absolute address
        Register, // index into Body::registers
        Local,    // index into Body::variables
        Label,    // index into Body::statements
        Symbol,   // by name: a parameter, module variable, function or special register
        Integer,
        Float32,
        Float64,
        List, // {a, b}, (a, b) or a|b
    };
    Kind kind = Absent;
    bool is_address = false; // written in [brackets]
    bool negated = false;    // !predicate
    std::string_view name;
    size_t index = 0;
    uint64_t value = 0; // a constant's bits, or the offset after a name
    std::vector<Operand> items;
};

struct SourceLine {
    unsigned file = 0; // key of Module::files
    unsigned line = 0;
    int inlined_at = -1; // index into Body::lines
};

struct Statement {
    std::string_view opcode; // with its modifiers; empty for a label
    Operand guard;
    std::vector<Operand> operands; // a label has some if it names a list of branch targets
    int line = -1;                 // index into Body::lines
};

struct Body {
    std::vector<Type> registers;
    std::vector<Variable> variables;
    std::vector<Statement> statements;
    std::vector<SourceLine> lines;
};

struct Function {
    std::string_view name;
    bool is_kernel = false;
    std::vector<Variable> results;
    std::vector<Variable> parameters;
    unsigned max_threads = 0; // from __launch_bounds__; 0 if there is none
    std::string_view body;    // unparsed until the function is needed
};

struct Module {
    std::string text;
    int target = 0; // 90 for sm_90
    std::map<std::string_view, Variable> variables;
    std::map<std::string_view, Function> functions; // those defined here
    std::map<unsigned, std::string_view> files;
};

std::unique_ptr<Module> parse_module(std::string text);
Body parse_body(const Function &function);

// Parses a declaration from its state space (".shared") up to its ";" or ",".
Variable parse_variable(Lexer &lexer);

} // namespace gpusim::ptx
