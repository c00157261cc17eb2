#include "host/core/log.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <time.h>

void mgpu_log(const mgpu_logger *logger, mgpu_log_level level, const char *format, ...) {
    if (!logger->write)
        return;
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    logger->write(logger->user, level, message);
}

/* Among a host program's output, the line must say whose it is. */
static void print_warning(void *user, mgpu_log_level level, const char *message) {
    (void)user;
    if (level == MGPU_LOG_WARNING)
        fprintf(stderr, "mgpu: warning: %s\n", message);
}

const mgpu_logger mgpu_default_logger = {print_warning, NULL};

static void pass_on_warnings(void *logger, mgpu_log_level level, const char *message) {
    if (level == MGPU_LOG_WARNING)
        mgpu_log(logger, level, "%s", message);
}

mgpu_logger mgpu_warnings_to(mgpu_logger *logger) {
    return (mgpu_logger){pass_on_warnings, logger};
}

void mgpu_log_nowhere(void *user, mgpu_log_level level, const char *message) {
    (void)user, (void)level, (void)message;
}

/* Open MPI gives a rank a pseudo-terminal with no size, wherever mpirun's own output goes. */
int mgpu_terminal_columns(FILE *file) {
    const char *kind = getenv("TERM");
    struct winsize size;
    if ((kind && strcmp(kind, "dumb") == 0) || ioctl(fileno(file), TIOCGWINSZ, &size) != 0)
        return 0;
    return size.ws_col;
}

static bool shows_color(FILE *file) {
    const char *refusal = getenv("NO_COLOR");
    return mgpu_terminal_columns(file) > 0 && !(refusal && *refusal);
}

mgpu_color mgpu_color_for(FILE *file, const char *name) {
    static const struct {
        const char *name, *code;
    } colors[] = {{"gray", "\033[90m"},   {"red", "\033[31m"},   {"green", "\033[32m"},
                  {"yellow", "\033[33m"}, {"blue", "\033[34m"},  {"magenta", "\033[35m"},
                  {"cyan", "\033[36m"},   {"white", "\033[37m"}, {"crimson", "\033[38;5;161m"}};
    for (size_t i = 0; i < sizeof colors / sizeof *colors; i++)
        if (strcmp(colors[i].name, name) == 0)
            return shows_color(file) ? (mgpu_color){colors[i].code, "\033[0m"}
                                     : (mgpu_color){"", ""};
    return (mgpu_color){0};
}

static void print_line(FILE *out, mgpu_color color, const char *kind, const char *message) {
    const time_t now = time(NULL);
    struct tm local;
    char stamp[32] = "";
    if (localtime_r(&now, &local))
        strftime(stamp, sizeof stamp, "%Y-%m-%d %H:%M:%S", &local);
    fprintf(out, "%s %s%s%s%s\n", stamp, color.on, kind, message ? message : "", color.off);
    fflush(out);
}

void mgpu_log_to_file(void *file, mgpu_log_level level, const char *message) {
    FILE *out = file ? file : stderr;
    if (level == MGPU_LOG_WARNING)
        print_line(out, mgpu_color_for(out, "yellow"), "warning: ", message);
    else
        print_line(out, (mgpu_color){"", ""}, "", message);
}

mgpu_status mgpu_log_in_color(void *file, const char *color, const char *message) {
    MGPU_REQUIRE_POINTER(color);
    MGPU_REQUIRE_POINTER(message);
    FILE *out = file ? file : stderr;
    const mgpu_color codes = mgpu_color_for(out, color);
    MGPU_REQUIRE(codes.on,
                 "there is no colour '%.60s'; use gray, red, green, yellow, blue, magenta, cyan, "
                 "white or crimson",
                 color);
    print_line(out, codes, "", message);
    return MGPU_OK;
}

mgpu_size_text mgpu_describe_size(int64_t bytes) {
    mgpu_size_text size;
    snprintf(size.text, sizeof size.text, "%.*f MiB (%" PRId64 " bytes)", bytes % (1 << 20) ? 2 : 0,
             (double)bytes / (1 << 20), bytes);
    return size;
}
