#include "core/fault.h"

#include "core/settings.h"

#include <climits>
#include <cstdarg>
#include <cstdio>
#include <fcntl.h>
#include <unistd.h>

namespace gpusim {
namespace {

std::string format_list(const char *pattern, va_list arguments) {
    va_list again;
    va_copy(again, arguments);
    std::string text(vsnprintf(nullptr, 0, pattern, arguments), '\0');
    vsnprintf(text.data(), text.size() + 1, pattern, again);
    va_end(again);
    return text;
}

} // namespace

std::string format(const char *pattern, ...) {
    va_list arguments;
    va_start(arguments, pattern);
    std::string text = format_list(pattern, arguments);
    va_end(arguments);
    return text;
}

void fail(cudaError_t code, const char *pattern, ...) {
    va_list arguments;
    va_start(arguments, pattern);
    std::string text = format_list(pattern, arguments);
    va_end(arguments);
    throw Fault{code, text};
}

void report_fault(const char *message) {
    fprintf(stderr, "gpusim: fault: %s\n", message);
    if (settings().run_folder.empty())
        return;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", settings().run_folder.c_str(), kFaultFile);
    const int file = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0)
        _exit(1); // The launcher cannot be told, and the run must not pass.
    close(file);
}

} // namespace gpusim
