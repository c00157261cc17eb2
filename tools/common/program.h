/* What the programs share beside their options and their console. */
#ifndef MGPU_TOOLS_COMMON_PROGRAM_H
#define MGPU_TOOLS_COMMON_PROGRAM_H

#include "host/core/files.h"
#include "tools/common/console.h"
#include "tools/common/flags.h"

enum { EXIT_FINISHED = 0, EXIT_FAILED = 1, EXIT_BAD_INPUT = 2, EXIT_STOPPED = 75 };

int program_exit_status(mgpu_status status);

/* The same, after printing the message of a failure. */
int program_end(console *c, mgpu_status status);

/* An input that cannot be read is bad input, and not a run that failed. */
static inline mgpu_status as_bad_input(mgpu_status status) {
    return status == MGPU_ERROR_IO ? MGPU_ERROR_DATA : status;
}

typedef struct program_usage {
    const char *opening, *closing; /* whole lines; the syntax and the options go between them */
} program_usage;

/* Prints the help, or else the version. */
mgpu_status program_answer(console *c, bool help, flag_table table, program_usage usage);
void program_print_version(const console *c);

/* Fails if output was lost, unless its reader has just stopped reading. */
mgpu_status program_flush(console *c);

/* This executable. */
mgpu_status program_path(mgpu_path *program);

/* A module of this name that was installed with it. */
mgpu_status program_module_path(const char *name, mgpu_path *module);

#endif
