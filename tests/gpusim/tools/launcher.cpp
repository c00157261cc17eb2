// gpusim: runs a command with the stand-in libcudart, and fails if any process found a fault.
#include "core/settings.h"
#include "tools/stats.h"

#include <charconv>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

namespace {

namespace fs = std::filesystem;
using namespace gpusim;

constexpr int kUsageStatus = 2;
constexpr int kFaultStatus = 99;
constexpr int kCannotRunStatus = 127;

constexpr char kUsage[] = R"(usage: gpusim [OPTION]... -- COMMAND...
Runs a CUDA program on the CPU by interpreting its PTX, and checks it as it runs.

  --devices N      how many GPUs, up to 16 (1)
  --arch A         75, 80, 90 or 120 (90)
  --sms N          multiprocessors a GPU (those of a common card)
  --memory BYTES   memory a GPU; K, M and G multiply by powers of 1024 (4G)
  --seed S         for the order of blocks, warps, atomics and streams (0)
  --stats FILE     write the counters as JSON
  --fail CALL:N    make the N-th call of a runtime function fail; "any" counts all

The exit status is 99 if a fault was found, and otherwise the command's.
)";

struct NumberOption {
    const char *flag, *variable;
    uint64_t lowest, highest;
};

constexpr NumberOption kNumberOptions[] = {
    {"--devices", "GPUSIM_DEVICES", 1, kMaxDevices},
    {"--arch", "GPUSIM_ARCH", 1, 999},
    {"--sms", "GPUSIM_SMS", 1, 1024},
    {"--memory", "GPUSIM_MEMORY", 1, UINT64_MAX},
    {"--seed", "GPUSIM_SEED", 0, UINT64_MAX},
};

[[noreturn]] void stop(int status, const std::string &message) {
    fprintf(stderr, "gpusim: %s\n", message.c_str());
    exit(status);
}

bool parse_number(std::string_view text, uint64_t &value) {
    const size_t unit = text.empty() ? text.npos : std::string_view("KMG").find(text.back());
    const unsigned shift = unit == text.npos ? 0 : 10 * (unit + 1);
    const char *end = text.data() + text.size() - (shift != 0);
    const auto [stopped, error] = std::from_chars(text.data(), end, value);
    if (error != std::errc() || stopped != end || value > UINT64_MAX >> shift)
        return false;
    value <<= shift;
    return true;
}

// Passes an option on through the environment. False if its value is bad.
bool export_option(const std::string &flag, const std::string &text) {
    uint64_t value = 0;
    if (flag == "--fail") {
        const size_t colon = text.find(':');
        return colon != text.npos && parse_number(text.substr(colon + 1), value) && value > 0 &&
               value < INT32_MAX &&
               setenv("GPUSIM_FAIL", (text.substr(0, colon + 1) + std::to_string(value)).c_str(),
                      1) == 0;
    }
    for (const NumberOption &option : kNumberOptions)
        if (flag == option.flag)
            return parse_number(text, value) && value >= option.lowest && value <= option.highest &&
                   (flag != "--arch" || find_architecture(value)) &&
                   setenv(option.variable, std::to_string(value).c_str(), 1) == 0;
    stop(kUsageStatus, "unknown option " + flag + "; see gpusim --help");
}

// Returns the command.
char **parse_options(char **argument, std::string &stats_file) {
    for (; *argument && strcmp(*argument, "--") != 0; argument++) {
        std::string flag = *argument, value;
        if (flag == "--help" || flag == "-h") {
            fputs(kUsage, stdout);
            exit(0);
        }
        if (const size_t equals = flag.find('='); equals != flag.npos) {
            value = flag.substr(equals + 1);
            flag.resize(equals);
        } else if (flag[0] != '-') {
            stop(kUsageStatus, "put -- before the command " + flag);
        } else if (argument[1]) {
            value = *++argument;
        }
        if (flag == "--stats" && !value.empty())
            stats_file = value;
        else if (flag == "--stats" || !export_option(flag, value))
            stop(kUsageStatus, flag.append(" cannot be \"" + value + "\"; see gpusim --help"));
    }
    if (!*argument || !argument[1])
        stop(kUsageStatus, "no command after --; see gpusim --help");
    return argument + 1;
}

void prepend(const char *variable, const std::string &entry) {
    const char *rest = getenv(variable);
    setenv(variable, (rest && *rest ? entry + ":" + rest : entry).c_str(), 1);
}

// The search path loses to a program's RPATH, and a preload does not; but the list of preloads
// cannot hold a path with a space.
void insert_stand_in() {
    const fs::path folder = fs::read_symlink("/proc/self/exe").parent_path() / "../lib/gpusim";
    const fs::path library = (folder / GPUSIM_CUDART).lexically_normal();
    if (!fs::exists(library))
        stop(kCannotRunStatus, library.string() + " is missing; build the target gpusim_cudart");
    prepend("LD_LIBRARY_PATH", library.parent_path());
    prepend("LD_PRELOAD",
            library.string().find(' ') == std::string::npos ? library : library.filename());
}

constexpr int kForwarded[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU};
volatile sig_atomic_t child = 0;

// A terminal signals the whole process group itself, so only what kill() sent is passed on.
void forward(int signal, siginfo_t *info, void *) {
    if (info->si_code <= 0 && child > 0)
        kill(child, signal);
}

// Returns the exit status as a shell would.
int run(char **command) {
    struct sigaction action = {};
    action.sa_sigaction = forward;
    action.sa_flags = SA_SIGINFO | SA_RESTART;
    sigset_t before;
    for (const int signal : kForwarded)
        sigaddset(&action.sa_mask, signal);
    sigprocmask(SIG_BLOCK, &action.sa_mask, &before); // until there is a child to pass them to
    child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        sigprocmask(SIG_SETMASK, &before, nullptr);
        execvp(command[0], command);
    }
    if (child <= 0)
        stop(kCannotRunStatus, std::string("cannot run ") + command[0] + ": " + strerror(errno));
    for (const int signal : kForwarded)
        sigaction(signal, &action, nullptr);
    sigprocmask(SIG_SETMASK, &before, nullptr);
    int status = 0;
    if (waitpid(child, &status, 0) < 0)
        stop(kCannotRunStatus, std::string("lost the command: ") + strerror(errno));
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

int simulate(char **arguments) {
    std::string stats_file;
    char **command = parse_options(arguments, stats_file);
    insert_stand_in();
    std::string folder = fs::absolute(fs::temp_directory_path() / "gpusim.XXXXXX");
    if (!mkdtemp(folder.data()))
        stop(kCannotRunStatus, "cannot create " + folder + ": " + strerror(errno));
    setenv("GPUSIM_RUN_FOLDER", folder.c_str(), 1);
    setenv("GPUSIM", "1", 1);
    unsetenv("CUDA_VISIBLE_DEVICES"); // Out here it speaks of real GPUs.

    const int status = run(command);
    const bool faulted = fs::exists(fs::path(folder) / kFaultFile);
    const bool saved = stats_file.empty() || write_stats(folder, stats_file);
    fs::remove_all(folder);
    if (!saved)
        stop(faulted ? kFaultStatus : kUsageStatus, "cannot write " + stats_file);
    return faulted ? kFaultStatus : status;
}

} // namespace

int main(int, char **argv) {
    try {
        return simulate(argv + 1);
    } catch (const std::exception &error) {
        fprintf(stderr, "gpusim: %s\n", error.what());
        return kCannotRunStatus;
    }
}
