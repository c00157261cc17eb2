#include "tools/mgpu_train/rank.h"

#include <string.h>

#include "tools/common/program.h"
#include "tools/mgpu_train/run.h"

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

int rank_run(world *w, void *setup) {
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
