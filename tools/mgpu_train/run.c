#include "tools/mgpu_train/run.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "host/tool_api/checkpoints.h"
#include "host/tool_api/runtime.h"
#include "mgpu/signals.h"
#include "tools/mgpu_train/footprint.h"
#include "tools/mgpu_train/run_record.h"

/* At the default rate, so few of Adam's steps can move a weight by no more than about 1. */
enum { FEW_STEPS = 1000 };

static double mebibytes(int64_t bytes) {
    return (double)bytes / (1 << 20);
}

static void announce(const job *j) {
    const mgpu_sizes *sizes = mgpu_trainer_sizes(j->trainer);
    console_line(j->console,
                 "MiB: trainable %.3f, all variables %.3f, optimizer slots %.3f, activations %.3f",
                 mebibytes(sizes->trainable), mebibytes(sizes->parameters),
                 mebibytes(sizes->optimizer_slots), mebibytes(sizes->activations));
    console_line(j->console, "device %s; %s executor, %s",
                 console_describe_device(j->device_info).text,
                 mgpu_executor_name(mgpu_trainer_executor(j->trainer)), j->options.precision.text);
    if (j->comm)
        console_line(j->console, "%d ranks, over %s", mgpu_comm_size(j->comm),
                     mgpu_comm_transport_name(j->comm));
    console_line(j->console, "training %s to %s: %s, %" PRId64 " steps, seed %" PRId64,
                 mgpu_model_outline_of(j->model).text,
                 j->data.task == MGPU_TASK_REGRESS ? "regress" : "classify",
                 mgpu_optimizer_name((mgpu_optimizer_kind)j->options.optimizer.integer),
                 j->last_step, j->options.seed.integer);
}

/* An earlier start may have been killed between this and recording that it had finished. */
static mgpu_status add_result(const job *j) {
    char *options = json_dumps(j->config, MGPU_JSON_DIGITS);
    if (!options)
        return MGPU_OUT_OF_MEMORY("the options");
    const mgpu_scores *test = &j->reports.test;
    const mgpu_status status = mgpu_results_add(
        j->options.results_file.text, isnan(test->accuracy) ? test->r_squared : test->accuracy,
        j->options.run_name.text, options, j->start_point.newest.step >= 0);
    free(options);
    if (status == MGPU_OK)
        return MGPU_OK;
    return MGPU_FAIL(MGPU_ERROR_IO,
                     "%s; the run is saved, and the same command will add its result",
                     mgpu_last_error());
}

/* By a signal. A run whose patience has run out has finished. */
static bool was_stopped(const job *j) {
    const mgpu_progress *progress = mgpu_trainer_progress(j->trainer);
    return progress->step < progress->last_step;
}

/* -1 if there is none. */
static int64_t best_step_of(const job *j) {
    return j->reports.validation ? j->reports.validation->best_step : -1;
}

/* Every rank's part. */
static mgpu_status train(job *j) {
    MGPU_TRY(mgpu_trainer_run(j->trainer, j->last_step));
    if (was_stopped(j))
        return MGPU_OK;
    const int64_t step = mgpu_trainer_progress(j->trainer)->step;
    if (step < j->last_step)
        console_info(j->console,
                     "finished early, at step %" PRId64 " of %" PRId64 ": %" PRId64
                     " validations in a row brought no improvement",
                     step, j->last_step, j->reports.validation->since_improvement);
    else if (j->options.patience.set && !j->reports.validation->out_of_patience)
        console_info(
            j->console,
            "the patience has not run out, so more --steps or --epochs may improve the model");
    else if (!j->options.epochs.given && !j->options.steps.given && !j->options.patience.set &&
             step < FEW_STEPS)
        console_info(j->console,
                     "the default of %s epochs made only %" PRId64 " steps; give more --epochs, or "
                     "start a run with --patience 10, which trains until it stops improving",
                     j->options.epochs.text, step);
    int64_t best_step = best_step_of(j); /* only rank 0 knows whether its checkpoint is there */
    if (j->reports.validation)
        MGPU_TRY(world_broadcast(j->world, &best_step, sizeof best_step));
    return reports_conclude(&j->reports, j->trainer, best_step);
}

static mgpu_status checkpoint_path(const job *j, int64_t step, mgpu_path *path) {
    return mgpu_folder_path(
        mgpu_directory_location(&mgpu_checkpoint_hook_lock(j->trainer)->folder).text, step, path);
}

static mgpu_status train_and_tell(job *j) {
    const mgpu_progress *progress = mgpu_trainer_progress(j->trainer);
    MGPU_TRY(train(j));
    mgpu_path path;
    MGPU_TRY(checkpoint_path(j, progress->step, &path));
    if (was_stopped(j)) {
        console_info(j->console, "stopped at step %" PRId64 " by a signal (%s); saved %s",
                     progress->step,
                     mgpu_signals_caught() ? strsignal(mgpu_signals_caught()) : "to another rank",
                     path.text);
        if (!j->options.model_dir.given && !j->options.run_name.given)
            console_info(j->console, "to resume, %sadd --run-name %s",
                         slurm_job() ? "requeue the job, or " : "", j->options.run_name.text);
        return MGPU_OK;
    }
    console_info(j->console, "trained in %.2f s; saved %s", progress->seconds, path.text);
    if (best_step_of(j) >= 0) {
        MGPU_TRY(checkpoint_path(j, best_step_of(j), &path));
        console_info(j->console, "the best is %s, which the other tools take from this folder",
                     path.text);
    }
    return j->options.results_file.set ? add_result(j) : MGPU_OK;
}

static mgpu_status lead(job *j) {
    run_record record;
    TOGETHER(run_record_begin(&record, j));
    if (!j->options.quiet.integer)
        announce(j);
    return run_record_end(&record, train_and_tell(j));
}

static mgpu_status follow(job *j) {
    MGPU_TRY(world_agree(j->world, MGPU_OK));
    return train(j);
}

static mgpu_status show_plan(const job *j) {
    announce(j);
    MGPU_TRY(footprint_print(j));
    MGPU_TRY(program_flush(j->console));
    return footprint_check(j);
}

mgpu_status run_job(job *j, bool *stopped) {
    if (j->options.dry_run.integer)
        return world_agree(j->world, show_plan(j));
    bool finished = world_leads(j->world) && start_point_is_finished(&j->start_point, j->last_step);
    MGPU_TRY(world_broadcast(j->world, &finished, sizeof finished));
    if (finished) {
        console_info(j->console,
                     "the run in %s has already finished, at step %" PRId64
                     "; give more %s to go on%s",
                     j->options.model_dir.text, j->start_point.newest.step,
                     j->start_point.is_out_of_patience ? "--patience" : "--steps or --epochs",
                     j->options.model_dir.given || j->options.run_name.given
                         ? ""
                         : ", with that folder as --model-dir");
        return MGPU_OK;
    }
    const mgpu_status status = world_leads(j->world) ? lead(j) : follow(j);
    *stopped = was_stopped(j);
    /* These two are the same on every rank. After anything else, the others may be anywhere. */
    return status == MGPU_OK || status == MGPU_ERROR_NON_FINITE ? world_agree(j->world, status)
                                                                : status;
}
