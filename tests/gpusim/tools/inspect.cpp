// gpusim_inspect: compares the PTX in a library or program with what gpusim has run of it.
#include "core/fault.h"
#include "exec/program.h"
#include "ptx/fatbin.h"
#include "tools/stats.h"

#include <fstream>
#include <set>
#include <sstream>

namespace {

using namespace gpusim;

constexpr char kUsage[] = R"(usage: gpusim_inspect COMMAND BINARY ...
STATS is a folder of files from gpusim --stats, and LIST a file of instruction forms.

  coverage BINARY STATS         fail if a kernel never ran; list the instructions never reached
  forms BINARY LIST             fail if a form that needs calibration is not in LIST
  calibrated BINARY STATS LIST  fail if a form in LIST was never reached

Each also fails if any PTX, for any architecture, holds an instruction that gpusim lacks.
)";

std::string read_file(const std::string &path) {
    std::ostringstream bytes;
    if (!(bytes << std::ifstream(path, std::ios::binary).rdbuf()))
        fail(cudaErrorFileNotFound, "cannot read %s", path.c_str());
    return bytes.str();
}

// Calls `visit` with each kernel, once for each architecture that has PTX for it.
void for_each_kernel(const std::string &path, const std::function<void(const Program &)> &visit) {
    const std::string file = read_file(path);
    std::string_view rest = elf_section(file, ".nv_fatbin");
    size_t kernels = 0;
    for (; !rest.empty(); rest.remove_prefix(std::min(rest.find_first_not_of('\0'), rest.size()))) {
        const Fatbin fatbin(rest.data());
        rest = rest.substr(fatbin.size());
        for (const Image &image : fatbin.images()) {
            if (image.kind != Image::Ptx)
                continue;
            const auto module = ptx::parse_module(image.unpack());
            for (const auto &[name, function] : module->functions) {
                if (function.is_kernel)
                    visit(compile(*module, function, [](const ptx::Variable &) { return 0; }));
                kernels += function.is_kernel;
            }
        }
    }
    if (kernels == 0)
        fail(cudaErrorNoKernelImageForDevice, "%s holds no PTX kernels", path.c_str());
}

// Null if this kernel, as it is now, never ran on this architecture.
const std::string *reached_of(const Coverage &coverage, const Program &program) {
    const auto found =
        coverage.find({program.identity(), program.module->target, program.code.size()});
    return found == coverage.end() ? nullptr : &found->second;
}

// Returns how many instructions it listed.
size_t list_unreached(const Program &program, const std::string &reached) {
    std::map<std::string, size_t> by_line;
    size_t count = 0;
    for (size_t pc = 0; pc + 1 < reached.size(); pc++) // The last is the decoder's own exit.
        if (reached[pc] == '0') {
            by_line[program.own_source_of(pc)]++;
            count++;
        }
    if (count > 0)
        printf("%s, sm_%d: %zu of %zu instructions never reached\n", program.name.c_str(),
               program.module->target, count, reached.size() - 1);
    for (const auto &[line, instructions] : by_line)
        printf("    %s: %zu\n", line.c_str(), instructions);
    return count;
}

// Prints each of the items, and returns the exit status.
int complain(const char *about, const std::set<std::string> &items) {
    for (const std::string &item : items)
        printf("%s: %s\n", about, item.c_str());
    return !items.empty();
}

int check_coverage(const std::string &binary, const Coverage &coverage) {
    std::set<std::string> launched, idle;
    size_t instructions = 0, unreached = 0;
    for_each_kernel(binary, [&](const Program &program) {
        const std::string *reached = reached_of(coverage, program);
        (reached ? launched : idle).insert(program.identity());
        if (reached) {
            instructions += reached->size() - 1;
            unreached += list_unreached(program, *reached);
        }
    });
    for (const std::string &kernel : launched)
        idle.erase(kernel);
    printf("%zu of %zu kernels ran; %zu of their %zu instructions were never reached\n",
           launched.size(), launched.size() + idle.size(), unreached, instructions);
    return complain("never launched", idle);
}

std::set<std::string> read_forms(const std::string &path) {
    std::set<std::string> forms;
    std::istringstream text(read_file(path));
    for (std::string line; std::getline(text, line);)
        if (!line.empty() && line[0] != '#')
            forms.insert(line);
    return forms;
}

int check_forms(const std::string &binary, const std::set<std::string> &allowed) {
    std::set<std::string> strangers;
    for_each_kernel(binary, [&](const Program &program) {
        for (const Origin &origin : program.origins)
            if (!origin.form.empty() && !allowed.count(origin.form))
                strangers.insert(origin.form + ", in " + program.name);
    });
    return complain("not calibrated", strangers);
}

int check_calibrated(const std::string &binary, const Coverage &coverage,
                     std::set<std::string> wanted) {
    for_each_kernel(binary, [&](const Program &program) {
        const std::string *reached = reached_of(coverage, program);
        for (size_t pc = 0; reached && pc < reached->size(); pc++)
            if ((*reached)[pc] == '1')
                wanted.erase(program.origins[pc].form);
    });
    return complain("never run", wanted);
}

int inspect(const std::vector<std::string> &arguments) {
    const auto is = [&](const char *command, size_t count) {
        return arguments.size() == count + 1 && arguments[0] == command;
    };
    if (is("coverage", 2))
        return check_coverage(arguments[1], read_coverage(arguments[2]));
    if (is("forms", 2))
        return check_forms(arguments[1], read_forms(arguments[2]));
    if (is("calibrated", 3))
        return check_calibrated(arguments[1], read_coverage(arguments[2]),
                                read_forms(arguments[3]));
    fputs(kUsage, stderr);
    return 2;
}

} // namespace

int main(int argc, char **argv) {
    try {
        return inspect({argv + 1, argv + argc});
    } catch (const Fault &fault) {
        fprintf(stderr, "gpusim_inspect: %s\n", fault.message.c_str());
    } catch (const std::exception &error) {
        fprintf(stderr, "gpusim_inspect: %s\n", error.what());
    }
    return 1;
}
