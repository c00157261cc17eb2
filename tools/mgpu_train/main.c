/* mgpu_train: trains a dense network from the command line. See docs/command-line.md. */
#include <stdlib.h>
#include <string.h>

#include "mgpu/signals.h"
#include "tools/common/console.h"
#include "tools/mgpu_train/devices.h"
#include "tools/mgpu_train/parse_options.h"
#include "tools/mgpu_train/prepare.h"
#include "tools/mgpu_train/run.h"
#include "tools/ranks/launcher.h"
#include "tools/ranks/threads.h"
#include "tools/ranks/world.h"

static mgpu_status list_devices(console *c) {
    int capacity, count;
    MGPU_TRY(mgpu_device_list(NULL, 0, 0, &capacity));
    mgpu_device_info *infos = calloc((size_t)capacity, sizeof *infos);
    if (!infos)
        return MGPU_OUT_OF_MEMORY("the list of devices");
    const mgpu_status status = mgpu_device_list(infos, sizeof *infos, capacity, &count);
    for (int i = 0; status == MGPU_OK && i < count && i < capacity; i++)
        puts(console_describe_device(&infos[i]).text);
    free(infos);
    return status == MGPU_OK ? program_flush(c) : status;
}

typedef struct rank_setup {
    console console; /* each rank takes a copy */
    int argc;
    char **argv;
} rank_setup;

static mgpu_status train(job *j, const rank_setup *setup, bool *stopped) {
    MGPU_TRY(world_agree(j->world, options_parse(setup->argc, setup->argv, &j->options)));
    j->console->quiet = j->options.quiet.integer;
    MGPU_TRY(job_prepare(j));
    MGPU_TRY(run_job(j, stopped));
    /* The results are the files, so losing the log does not fail the run. */
    if (world_leads(j->world) && !console_flush(j->console)) {
        char message[MGPU_PATH_BYTES + 256];
        snprintf(message, sizeof message, "cannot write to stdout (%s), but the run is saved in %s",
                 strerror(j->console->write_error), j->options.model_dir.text);
        console_warning(j->console, message);
    }
    return MGPU_OK;
}

static int fail(world *w, console *c, mgpu_status status) {
    if (!w->abort || w->failed_together)
        return world_leads(w) ? program_end(c, status) : program_exit_status(status);
    mgpu_set_error("rank %d: %s", w->ranks.rank, mgpu_last_error());
    console_error(c, mgpu_last_error());
    w->abort(EXIT_FAILED);
    return EXIT_FAILED;
}

/* One rank's life. A failure that the other ranks do not know of ends them all, without returning.
 */
static int rank_run(world *w, void *setup) {
    console c = ((const rank_setup *)setup)->console;
    c.muted = !world_leads(w);
    job j = {.console = &c, .world = w};
    bool stopped = false;
    const mgpu_status status = train(&j, setup, &stopped);
    const int exit_status = status != MGPU_OK ? fail(w, &c, status)
                            : stopped         ? EXIT_STOPPED
                                              : EXIT_FINISHED;
    job_destroy(&j);
    return exit_status;
}

/* Starts this process's ranks. A rank whose options are bad still joins, so that the others hear.
 */
static mgpu_status start(const train_options *o, mgpu_status parsed, rank_setup *setup,
                         int *exit_status) {
    /* From the start, so that a signal during a long load is answered like any other. */
    MGPU_TRY(mgpu_signals_catch(NULL, 0));
    setenv("NCCL_ALGO", "Ring,Tree", 0); /* which add in the same order every time */
    const double timeout = o->collective_timeout.real;
    bool only_task;
    MGPU_TRY(launcher_run(launcher_find(), timeout, rank_run, setup, exit_status, &only_task));
    if (!only_task)
        return MGPU_OK;
    MGPU_TRY(parsed);
    int count;
    MGPU_TRY(devices_count(o->devices.text, &count));
    if (count > 1)
        return threads_run(count, timeout, rank_run, setup, exit_status);
    world alone = world_alone(timeout);
    *exit_status = rank_run(&alone, setup);
    return MGPU_OK;
}

MGPU_API int mgpu_train_main(int argc, char **argv) {
    rank_setup setup = {console_open("mgpu_train"), argc, argv};
    train_options o;
    mgpu_status status = options_parse(argc, argv, &o);
    int exit_status = EXIT_FINISHED;
    if (status == MGPU_OK && (o.help.integer || o.version.integer))
        status = program_answer(&setup.console, o.help.integer, options_table, options_usage);
    else if (status == MGPU_OK && o.list_devices.integer)
        status = list_devices(&setup.console);
    else
        status = start(&o, status, &setup, &exit_status);
    options_release(&o);
    return status == MGPU_OK ? exit_status : program_end(&setup.console, status);
}
