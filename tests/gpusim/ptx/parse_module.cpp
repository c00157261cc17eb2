// The top level of a PTX file: variables, function headers and file names.
#include "ptx/lexer.h"
#include "ptx/syntax.h"

#include <algorithm>

namespace gpusim::ptx {
namespace {

constexpr std::pair<std::string_view, Type> kTypes[] = {
    {".pred", {'p', 4}},  {".b8", {'b', 1}},    {".b16", {'b', 2}},  {".b32", {'b', 4}},
    {".b64", {'b', 8}},   {".s8", {'s', 1}},    {".s16", {'s', 2}},  {".s32", {'s', 4}},
    {".s64", {'s', 8}},   {".u8", {'u', 1}},    {".u16", {'u', 2}},  {".u32", {'u', 4}},
    {".u64", {'u', 8}},   {".f16", {'f', 2}},   {".bf16", {'f', 2}}, {".f32", {'f', 4}},
    {".f64", {'f', 8}},   {".f16x2", {'b', 4}}, {".tf32", {'b', 4}}, {".bf16x2", {'b', 4}},
    {".f32x2", {'b', 8}},
};

constexpr std::pair<std::string_view, Space> kSpaces[] = {
    {".global", Space::Global}, {".const", Space::Const}, {".shared", Space::Shared},
    {".local", Space::Local},   {".param", Space::Param},
};

std::vector<Variable> parse_parameters(Lexer &lexer) {
    std::vector<Variable> parameters;
    if (!lexer.accept("("))
        return parameters;
    while (!lexer.accept(")")) {
        parameters.push_back(parse_variable(lexer));
        lexer.accept(",");
    }
    return parameters;
}

void parse_attributes(Lexer &lexer, Function &function) {
    while (lexer.peek() != "{" && lexer.peek() != ";") {
        if (lexer.accept(".maxntid")) {
            function.max_threads = lexer.take_number();
            while (lexer.accept(","))
                function.max_threads *= lexer.take_number();
        } else if (lexer.accept(".minnctapersm") || lexer.accept(".maxnreg")) {
            lexer.take_number(); // advice to ptxas
        } else if (!lexer.accept(".noreturn")) {
            lexer.reject("unknown function attribute");
        }
    }
}

void parse_function(Lexer &lexer, Module &module) {
    Function function;
    function.is_kernel = lexer.take() == ".entry";
    function.results = parse_parameters(lexer);
    function.name = lexer.take();
    function.parameters = parse_parameters(lexer);
    parse_attributes(lexer, function);
    if (lexer.accept(";"))
        return;
    function.body = lexer.take_braces();
    module.functions[function.name] = function;
}

void parse_file_name(Lexer &lexer, Module &module) {
    const unsigned number = lexer.take_number();
    const std::string_view quoted = lexer.take();
    module.files[number] = quoted.substr(1, quoted.size() - 2);
    while (lexer.accept(","))
        lexer.take_number();
}

void parse_directive(Lexer &lexer, Module &module) {
    if (is_space(lexer.peek())) {
        const Variable variable = parse_variable(lexer);
        module.variables[variable.name] = variable;
        lexer.expect(";");
    } else if (lexer.peek() == ".entry" || lexer.peek() == ".func") {
        parse_function(lexer, module);
    } else if (lexer.accept(".file")) {
        parse_file_name(lexer, module);
    } else if (lexer.accept(".target")) {
        module.target = std::stoi(std::string(lexer.take().substr(sizeof "sm_" - 1)));
        while (lexer.accept(","))
            lexer.take();
    } else if (lexer.accept(".section")) {
        lexer.take();
        lexer.take_braces(); // debugging data
    } else if (lexer.accept(".version")) {
        lexer.take();
    } else if (lexer.accept(".address_size")) {
        lexer.expect("64");
    } else if (!lexer.accept(".visible") && !lexer.accept(".extern") && !lexer.accept(".weak")) {
        lexer.reject("unknown directive");
    }
}

std::string_view parse_initialiser(Lexer &lexer) {
    if (lexer.peek() == "{")
        return lexer.take_braces();
    const char *start = lexer.peek().data();
    while (lexer.peek() != ";")
        lexer.take();
    return {start, static_cast<size_t>(lexer.peek().data() - start)};
}

} // namespace

Type find_type(std::string_view word) {
    for (const auto &[name, type] : kTypes)
        if (name == word)
            return type;
    return {};
}

Space find_space(std::string_view word) {
    for (const auto &[name, space] : kSpaces)
        if (name == word)
            return space;
    return Space::Generic;
}

Variable parse_variable(Lexer &lexer) {
    Variable variable;
    variable.space = find_space(lexer.take());
    if (lexer.accept(".align"))
        variable.alignment = lexer.take_number();
    variable.type = find_type(lexer.peek());
    if (variable.type.bytes == 0)
        lexer.reject("expected a type");
    lexer.take();
    if (lexer.accept(".ptr")) { // What follows describes the memory pointed to.
        lexer.accept(".global");
        if (lexer.accept(".align"))
            lexer.take_number();
    }
    variable.name = lexer.take();
    variable.size = variable.type.bytes;
    variable.alignment = std::max(variable.alignment, variable.size);
    while (lexer.accept("[")) {
        variable.size *= lexer.at_number() ? lexer.take_number() : 0;
        lexer.expect("]");
    }
    if (lexer.accept("="))
        variable.initialiser = parse_initialiser(lexer);
    return variable;
}

std::unique_ptr<Module> parse_module(std::string text) {
    auto module = std::make_unique<Module>();
    module->text = std::move(text);
    for (Lexer lexer(module->text); !lexer.done();)
        parse_directive(lexer, *module);
    return module;
}

} // namespace gpusim::ptx
