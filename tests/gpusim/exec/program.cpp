#include "exec/program.h"

#include <cstdlib>
#include <cxxabi.h>

namespace gpusim {
namespace {

std::vector<std::string> inlining_chain(const Program &program, unsigned pc) {
    const Origin &origin = program.origins[pc];
    std::vector<std::string> chain;
    for (int index = origin.line; index >= 0; index = origin.body->lines[index].inlined_at) {
        const ptx::SourceLine &line = origin.body->lines[index];
        const auto file = program.module->files.find(line.file);
        if (file != program.module->files.end())
            chain.push_back(std::string(file->second) + ":" + std::to_string(line.line));
    }
    if (chain.empty())
        chain.emplace_back("(no line information)");
    return chain;
}

} // namespace

std::string Program::source_of(unsigned pc) const {
    std::string text;
    for (const std::string &line : inlining_chain(*this, pc))
        text += (text.empty() ? "" : ", inlined at ") + line;
    return text;
}

std::string Program::own_source_of(unsigned pc) const {
    const std::vector<std::string> chain = inlining_chain(*this, pc);
    for (const std::string &line : chain)
        if (line.find("/include/") == std::string::npos)
            return line;
    return chain.back();
}

std::string Program::identity() const {
    // Kernels that are static in two files may share a name.
    const std::string first = inlining_chain(*this, 0).back();
    const std::string file = first.substr(0, first.rfind(':'));
    return name + " in " + file.substr(file.rfind('/') + 1);
}

std::string demangle(std::string_view symbol) {
    std::string name(symbol);
    if (symbol.substr(0, 2) != "_Z")
        return name;
    if (char *plain = abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr)) {
        name = plain;
        free(plain);
    }
    for (const std::string_view noise : {"(anonymous namespace)::", "void "})
        for (size_t at; (at = name.find(noise)) != std::string::npos;)
            name.erase(at, noise.size());
    return name;
}

} // namespace gpusim
