/* The subcommands, one a file. main.c lists them. */
#ifndef MGPU_TOOLS_CKPT_COMMANDS_H
#define MGPU_TOOLS_CKPT_COMMANDS_H

#include "tools/common/flags.h"
#include "tools/common/program.h"

typedef struct command {
    const char *name, *arguments, *summary;
    flag_table options;
    size_t values_size; /* of the struct that the options fill */
    /* Prints its own errors, and gives the exit status. */
    int (*run)(console *c, const void *values);
} command;

extern const command list_command, diff_command, import_command, export_command, projector_command;

/* Prints a name from a file, with '?' for each control character, and pads it to `width`. */
void print_name(const char *name, int width);

#endif
