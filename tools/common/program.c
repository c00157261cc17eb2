#include "tools/common/program.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

int program_exit_status(mgpu_status status) {
    if (status == MGPU_OK)
        return EXIT_FINISHED;
    const bool bad_input = status == MGPU_ERROR_ARGUMENT || status == MGPU_ERROR_DATA ||
                           status == MGPU_ERROR_NOT_FOUND || status == MGPU_ERROR_UNSUPPORTED;
    return bad_input ? EXIT_BAD_INPUT : EXIT_FAILED;
}

int program_end(console *c, mgpu_status status) {
    if (status != MGPU_OK)
        console_error(c, mgpu_last_error());
    return program_exit_status(status);
}

mgpu_status program_answer(console *c, bool help, flag_table table, program_usage usage) {
    if (help) {
        printf("%s--name value and --name=value both work, and _ may stand for -. Defaults are in\n"
               "parentheses.\n",
               usage.opening);
        flags_print_help(table, stdout);
        printf("\n%s", usage.closing);
    } else {
        program_print_version(c);
    }
    return program_flush(c);
}

void program_print_version(const console *c) {
    printf("%s %s (%s)\n", c->program, mgpu_version(), MGPU_HAVE_CUDA ? "CUDA" : "CPU only");
}

mgpu_status program_flush(console *c) {
    if (!console_flush(c) && c->write_error != EPIPE)
        return MGPU_FAIL(MGPU_ERROR_IO, "cannot write to stdout: %s", strerror(c->write_error));
    return MGPU_OK;
}

mgpu_status program_path(mgpu_path *program) {
    const ssize_t length = readlink("/proc/self/exe", program->text, sizeof program->text - 1);
    if (length <= 0)
        return mgpu_path_format(program, "%s", program_invocation_name);
    program->text[length] = '\0';
    return MGPU_OK;
}

mgpu_status program_module_path(const char *name, mgpu_path *module) {
    mgpu_path program, folder;
    MGPU_TRY(program_path(&program));
    MGPU_TRY(mgpu_path_folder(program.text, &folder));
    return mgpu_path_format(module, "%s/../lib/%s", folder.text, name);
}
