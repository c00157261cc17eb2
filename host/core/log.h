/* Messages for the caller's log function. */
#ifndef MGPU_HOST_CORE_LOG_H
#define MGPU_HOST_CORE_LOG_H

#include <stdint.h>
#include <stdio.h>

#include "host/core/error.h"
#include "mgpu/log.h"

typedef struct mgpu_logger {
    mgpu_log_fn write; /* NULL: drop the messages */
    void *user;
} mgpu_logger;

/* For a caller who has given no log: warnings go to stderr, and the rest nowhere. */
extern const mgpu_logger mgpu_default_logger;

/* A logger that passes only the warnings on to that one, which must outlive it. */
mgpu_logger mgpu_warnings_to(mgpu_logger *logger);

void mgpu_log(const mgpu_logger *logger, mgpu_log_level level, const char *format, ...)
    MGPU_PRINTF(3, 4);

/* 0 unless the file is a terminal that takes escape codes. */
int mgpu_terminal_columns(FILE *file);

/* What to print around text so that it has the named colour on that file; "" where it is to have
 * none. `on` is NULL for an unknown name. */
typedef struct mgpu_color {
    const char *on, *off;
} mgpu_color;

mgpu_color mgpu_color_for(FILE *file, const char *name);

/* "64 MiB (67108864 bytes)". Returned by value, to be used within one expression. */
typedef struct mgpu_size_text {
    char text[64];
} mgpu_size_text;

mgpu_size_text mgpu_describe_size(int64_t bytes);

#endif
