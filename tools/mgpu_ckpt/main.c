/* mgpu_ckpt: looks into checkpoints, and converts them. See docs/tools.md. */
#include <stdlib.h>
#include <string.h>

#include "tools/mgpu_ckpt/commands.h"

static const command *const commands[] = {&list_command,   &diff_command,      &import_command,
                                          &export_command, &projector_command, NULL};

void print_name(const char *name, int width) {
    for (; *name; name++, width--)
        putchar((unsigned char)*name < ' ' ? '?' : *name);
    printf("%*s", width > 0 ? width : 0, "");
}

static void print_help(void) {
    for (const command *const *each = commands; *each; each++) {
        printf("usage: mgpu_ckpt %s %s\n%s\n", (*each)->name, (*each)->arguments, (*each)->summary);
        flags_print_help((*each)->options, stdout);
        putchar('\n');
    }
    puts("A checkpoint is a file of mgpu's, a model folder (for its newest), a TensorFlow\n"
         "prefix or SavedModel, or PyTorch's state_dict as safetensors.\n"
         "\n"
         "Exit status: 0 finished, 1 failed, 2 bad usage or input. That of diff is 0 for\n"
         "the same, 1 for different, and 2 for any trouble.");
}

static bool has_argument(int argc, char **argv, const char *argument) {
    for (int i = 1; i < argc; i++)
        if (strcmp(argv[i], argument) == 0)
            return true;
    return false;
}

static mgpu_status find_command(const char *name, const command **found) {
    MGPU_REQUIRE(name, "give a command, such as `mgpu_ckpt list FILE`; --help lists them");
    for (const command *const *each = commands; (*found = *each); each++)
        if (strcmp((*each)->name, name) == 0)
            return MGPU_OK;
    return MGPU_FAIL(MGPU_ERROR_ARGUMENT, "unknown command '%.200s'; --help lists the commands",
                     name);
}

static int run_command(console *c, int argc, char **argv) {
    const command *chosen = NULL;
    mgpu_status status = find_command(argc > 1 ? argv[1] : NULL, &chosen);
    if (status != MGPU_OK)
        return program_end(c, status);
    void *values = calloc(1, chosen->values_size);
    status = values ? flags_parse(chosen->options, argc - 1, argv + 1, values)
                    : MGPU_OUT_OF_MEMORY("the options");
    const int exit_status = status == MGPU_OK ? chosen->run(c, values) : program_end(c, status);
    free(values);
    return exit_status;
}

MGPU_API int mgpu_ckpt_main(int argc, char **argv) {
    console c = console_open("mgpu_ckpt");
    int exit_status = EXIT_FINISHED;
    if (has_argument(argc, argv, "--help") || has_argument(argc, argv, "-h"))
        print_help();
    else if (has_argument(argc, argv, "--version"))
        program_print_version(&c);
    else
        exit_status = run_command(&c, argc, argv);
    const mgpu_status printed = program_flush(&c);
    if (printed == MGPU_OK)
        return exit_status;
    const int failed = program_end(&c, printed);
    return argc > 1 && strcmp(argv[1], diff_command.name) == 0 ? EXIT_BAD_INPUT : failed;
}
