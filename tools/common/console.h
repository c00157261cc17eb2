/* What a program prints: time-stamped lines and a status line on stdout, and trouble on stderr. */
#ifndef MGPU_TOOLS_COMMON_CONSOLE_H
#define MGPU_TOOLS_COMMON_CONSOLE_H

#include <stdbool.h>

#include "host/core/error.h"
#include "mgpu/model.h"

typedef struct console {
    const char *program;
    bool quiet;        /* the caller's to set: drop the library's reports, and console_info's */
    bool muted;        /* likewise: drop all that would go to stdout */
    bool terminal;     /* stdout can redraw a line */
    bool status_shown; /* the cursor is at the end of a status line */
    int write_error;   /* errno of the first write to stdout that failed; 0 if none has */
} console;

/* Also makes a closed pipe or a file size limit fail a write, where it would end the process. */
console console_open(const char *program);

void console_line(console *c, const char *format, ...) MGPU_PRINTF(2, 3);

/* The same, unless the console is quiet. */
#define console_info(c, ...) ((c)->quiet ? (void)0 : console_line(c, __VA_ARGS__))

/* The columns that a status line may fill. */
int console_width(void);

/* Replaces the status line, which any other output erases. Only for a terminal. */
void console_show_status(console *c, const char *text);

/* One line on stderr, whatever characters the message holds. */
void console_warning(console *c, const char *message);
void console_error(console *c, const char *message);

/* A mgpu_log_fn, whose user is a console. */
void console_log(void *user, mgpu_log_level level, const char *message);

/* Whether everything printed on stdout so far has been delivered. */
bool console_flush(console *c);

typedef struct score_fields {
    char text[128];
} score_fields;

/* Those that apply, as "  test accuracy 0.8512" or "  test RMSE 1.204  test R^2 0.9731". */
score_fields console_describe_scores(const char *prefix, const mgpu_scores *scores);

typedef struct device_line {
    char text[400];
} device_line;

/* "gpu:0 (NVIDIA H100 80GB HBM3, sm_90, 132 multiprocessors, 79.2 GiB)" */
device_line console_describe_device(const mgpu_device_info *info);

#endif
