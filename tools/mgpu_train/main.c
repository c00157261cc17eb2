/* mgpu_train: trains a dense network from the command line. See docs/command-line.md. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "mgpu/signals.h"
#include "tools/common/program.h"
#include "tools/mgpu_train/run.h"

static mgpu_status list_devices(void) {
    int capacity, count;
    MGPU_TRY(mgpu_device_list(NULL, 0, &capacity));
    mgpu_device_info *infos = calloc((size_t)capacity, sizeof *infos);
    if (!infos)
        return MGPU_OUT_OF_MEMORY("the list of devices");
    const mgpu_status status = mgpu_device_list(infos, capacity, &count);
    for (int i = 0; status == MGPU_OK && i < count && i < capacity; i++)
        puts(console_describe_device(&infos[i]).text);
    free(infos);
    return status;
}

/* --help, --version and --list-devices, whose output is all that they are for. */
static mgpu_status answer(console *c, const train_options *options) {
    if (options->help.integer)
        options_print_help(stdout);
    else if (options->version.integer)
        printf("mgpu_train %s (%s)\n", mgpu_version(), MGPU_HAVE_CUDA ? "CUDA" : "CPU only");
    else
        MGPU_TRY(list_devices());
    if (!console_flush(c) && c->write_error != EPIPE)
        return MGPU_FAIL(MGPU_ERROR_IO, "cannot write to stdout: %s", strerror(c->write_error));
    return MGPU_OK;
}

static mgpu_status train(job *j) {
    /* From the start, so that a signal during a long load is answered like any other. */
    MGPU_TRY(mgpu_signals_catch(NULL, 0));
    j->console->quiet = j->options.quiet.integer;
    MGPU_TRY(job_prepare(j));
    MGPU_TRY(run_job(j));
    /* The results are the files, so losing the log does not fail the run. */
    if (!console_flush(j->console)) {
        char message[MGPU_PATH_BYTES + 256];
        snprintf(message, sizeof message, "cannot write to stdout (%s), but the run is saved in %s",
                 strerror(j->console->write_error), j->options.model_dir.text);
        console_warning(j->console, message);
    }
    return MGPU_OK;
}

int main(int argc, char **argv) {
    console c = console_open("mgpu_train");
    job j = {.console = &c};
    const train_options *o = &j.options;
    mgpu_status status = options_parse(argc, argv, &j.options);
    if (status == MGPU_OK) {
        const bool question = o->help.integer || o->version.integer || o->list_devices.integer;
        status = question ? answer(&c, o) : train(&j);
    }
    const bool stopped =
        status == MGPU_OK && j.trainer && mgpu_trainer_progress(j.trainer)->step < j.last_step;
    const int exit_status = stopped ? EXIT_STOPPED : program_end(&c, status);
    job_destroy(&j);
    return exit_status;
}
