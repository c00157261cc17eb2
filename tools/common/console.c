#include "tools/common/console.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "host/core/log.h"

#define ERASE_TO_END "\033[K"

enum { LINE_BYTES = 8192 };

/* If stdout were closed, the next file to be opened would take its number and receive its lines.
 * Read-only, so that writing still fails. */
static void occupy_closed_streams(void) {
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++)
        if (fcntl(descriptor, F_GETFD) < 0 && open("/dev/null", O_RDONLY) < 0)
            return;
}

console console_open(const char *program) {
    occupy_closed_streams();
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    return (console){.program = program, .terminal = mgpu_terminal_columns(stdout) > 0};
}

bool console_flush(console *c) {
    if ((fflush(stdout) != 0 || ferror(stdout)) && c->write_error == 0)
        c->write_error = errno ? errno : EIO;
    return c->write_error == 0;
}

static void erase_status(console *c) {
    if (!c->status_shown)
        return;
    console_show_status(c, "");
    c->status_shown = false;
}

void console_line(console *c, const char *format, ...) {
    if (c->muted)
        return;
    char line[LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    erase_status(c);
    mgpu_log_to_file(stdout, MGPU_LOG_INFO, line);
    console_flush(c);
}

int console_width(void) {
    return mgpu_terminal_columns(stdout) - 1; /* some terminals wrap on the last one */
}

void console_show_status(console *c, const char *text) {
    printf("\r%.*s" ERASE_TO_END, console_width(), text);
    c->status_shown = true;
    console_flush(c);
}

static void print_to_stderr(console *c, const char *kind, const char *color_name,
                            const char *message) {
    char line[LINE_BYTES];
    snprintf(line, sizeof line, "%s", message);
    for (char *at = line; *at; at++)
        if ((unsigned char)*at < ' ')
            *at = '?';
    erase_status(c);
    const mgpu_color color = mgpu_color_for(stderr, color_name);
    fprintf(stderr, "%s: %s%s:%s %s\n", c->program, color.on, kind, color.off, line);
}

void console_warning(console *c, const char *message) {
    print_to_stderr(c, "warning", "yellow", message);
}

void console_error(console *c, const char *message) {
    print_to_stderr(c, "error", "red", message);
}

void console_log(void *user, mgpu_log_level level, const char *message) {
    console *c = user;
    if (level == MGPU_LOG_WARNING)
        console_warning(c, message);
    else
        console_info(c, "%s", message);
}

score_fields console_describe_scores(const char *prefix, const mgpu_scores *scores) {
    char accuracy[40] = "", rmse[40] = "", r_squared[40] = "";
    if (!isnan(scores->accuracy))
        snprintf(accuracy, sizeof accuracy, "  %saccuracy %.4f", prefix, scores->accuracy);
    if (!isnan(scores->rmse))
        snprintf(rmse, sizeof rmse, "  %sRMSE %#.5g", prefix, scores->rmse);
    if (!isnan(scores->r_squared))
        snprintf(r_squared, sizeof r_squared, "  %sR^2 %#.5g", prefix, scores->r_squared);
    score_fields fields;
    snprintf(fields.text, sizeof fields.text, "%s%s%s", accuracy, rmse, r_squared);
    return fields;
}

device_line console_describe_device(const mgpu_device_info *info) {
    char architecture[24] = "";
    if (info->gpu >= 0)
        snprintf(architecture, sizeof architecture, "sm_%d, ", info->compute_capability);
    device_line line;
    snprintf(line.text, sizeof line.text, "%s (%s, %s%d %s%s, %.1f GiB)", info->name, info->product,
             architecture, info->processors, info->gpu < 0 ? "thread" : "multiprocessor",
             info->processors == 1 ? "" : "s", (double)info->memory_bytes / (1 << 30));
    return line;
}
