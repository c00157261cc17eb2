#include "tools/mgpu_train/run.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "host/tool_api/checkpoints.h"
#include "host/tool_api/runtime.h"
#include "mgpu/signals.h"
#include "tools/common/program.h"
#include "tools/common/run_record.h"
#include "tools/mgpu_train/commit.h"
#include "tools/mgpu_train/footprint.h"
#include "tools/mgpu_train/slurm.h"

/* The record borrows `model`, and the job's texts and options. */
static mgpu_run_record describe_run(const job *j, const char *model) {
    const train_options *o = &j->options;
    const int64_t steps_per_epoch = mgpu_trainer_progress(j->trainer)->steps_per_epoch;
    return (mgpu_run_record){
        .run_name = o->run_name.text,
        .dataset = o->data.text,
        .model = model,
        .train_procedure = mgpu_optimizer_name((mgpu_optimizer_kind)o->optimizer.integer),
        .run_file = j->program.text,
        .commit = o->commit.text,
        .slurm_job = slurm_job(),
        .devices = j->devices,
        .executor = mgpu_executor_name(mgpu_trainer_executor(j->trainer)),
        .rng_seed = o->seed.integer,
        .epochs = (double)j->last_step / (double)steps_per_epoch,
        .train_batch_size = o->batch_size.integer,
        .test_batch_size = o->test_batch_size.integer,
        .eval_interval = o->eval_steps.set ? o->eval_steps.integer : steps_per_epoch,
        .checkpoint_interval = o->checkpoint_steps.integer,
        .config = j->config,
        .memory = mgpu_device_memory(j->device),
        .first_step = mgpu_trainer_progress(j->trainer)->step,
    };
}

static void update_record(const job *j, mgpu_run_record *record) {
    record->step = mgpu_trainer_progress(j->trainer)->step;
    record->saved_step = mgpu_checkpoint_hook_saved_step(j->trainer);
    record->stopped = record->step < j->last_step;
    record->train_loss = j->reports.train.loss;
    record->test_loss = j->reports.test.loss;
    record->test_accuracy = j->reports.test.accuracy;
    record->test_rmse = j->reports.test.rmse;
    record->test_r_squared = j->reports.test.r_squared;
}

typedef struct recorder {
    const job *job;
    mgpu_run_record *record;
} recorder;

/* Once there is a first checkpoint, so that even a killed run's record shows that it had one. And
 * before the last, so that a start which finds only that left to record has the scores. A failure
 * here must not cost the checkpoint, and shows when the record is closed. */
static mgpu_status record_progress(void *user, const mgpu_progress *p, const mgpu_scores *scores) {
    (void)scores;
    const recorder *r = user;
    if (p->step < p->last_step &&
        (r->record->saved_step > 0 || mgpu_checkpoint_hook_saved_step(r->job->trainer) <= 0))
        return MGPU_OK;
    update_record(r->job, r->record);
    mgpu_run_record_update(r->record, mgpu_checkpoint_hook_lock(r->job->trainer));
    return MGPU_OK;
}

static mgpu_status attach_recorder(recorder *r) {
    mgpu_hook_options when;
    mgpu_hook_options_init(&when, sizeof when);
    when.at_stop = false;
    when.every_seconds = 1;
    return mgpu_trainer_add_hook(r->job->trainer, record_progress, r, &when);
}

static double mebibytes(int64_t bytes) {
    return (double)bytes / (1 << 20);
}

static void announce(const job *j, const mgpu_run_record *record) {
    const mgpu_sizes *sizes = mgpu_trainer_sizes(j->trainer);
    console_line(j->console,
                 "MiB: trainable %.3f, all variables %.3f, optimizer slots %.3f, activations %.3f",
                 mebibytes(sizes->trainable), mebibytes(sizes->parameters),
                 mebibytes(sizes->optimizer_slots), mebibytes(sizes->activations));
    console_line(j->console, "device %s; %s executor, %s",
                 console_describe_device(j->device_info).text, record->executor,
                 j->options.precision.text);
    if (j->comm)
        console_line(j->console, "%d ranks, over %s", mgpu_comm_size(j->comm),
                     mgpu_comm_transport_name(j->comm));
    console_line(j->console, "training %s to %s: %s, %" PRId64 " steps, seed %" PRId64,
                 record->model, j->data.task == MGPU_TASK_REGRESS ? "regress" : "classify",
                 record->train_procedure, j->last_step, record->rng_seed);
}

/* An earlier start may have been killed between this and recording that it had finished. */
static mgpu_status add_result(const job *j, const mgpu_run_record *record) {
    char *options = json_dumps(record->config, MGPU_JSON_DIGITS);
    if (!options)
        return MGPU_OUT_OF_MEMORY("the options");
    const mgpu_status status =
        mgpu_results_add(j->options.results_file.text, j->reports.test.accuracy, record->run_name,
                         options, j->start_point.newest.step >= 0);
    free(options);
    if (status == MGPU_OK)
        return MGPU_OK;
    return MGPU_FAIL(MGPU_ERROR_IO,
                     "%s; the run is saved, and the same command will add its result",
                     mgpu_last_error());
}

static mgpu_status train(const job *j, const mgpu_run_record *record) {
    const mgpu_progress *progress = mgpu_trainer_progress(j->trainer);
    MGPU_TRY(mgpu_trainer_run(j->trainer, j->last_step));
    mgpu_path path = mgpu_directory_location(&mgpu_checkpoint_hook_lock(j->trainer)->folder);
    MGPU_TRY(mgpu_folder_path(path.text, progress->step, &path));
    if (progress->step < j->last_step) {
        console_info(j->console, "stopped at step %" PRId64 " by a signal (%s); saved %s",
                     progress->step,
                     mgpu_signals_caught() ? strsignal(mgpu_signals_caught()) : "to another rank",
                     path.text);
        if (!j->options.model_dir.given && !j->options.run_name.given)
            console_info(j->console, "to resume, %sadd --run-name %s",
                         slurm_job() ? "requeue the job, or " : "", record->run_name);
        return MGPU_OK;
    }
    console_info(j->console, "trained in %.2f s; saved %s", progress->seconds, path.text);
    return j->options.results_file.set ? add_result(j, record) : MGPU_OK;
}

/* `outcome` is how the run ended. Its message survives a failure to record it. */
static mgpu_status close_record(const job *j, mgpu_run_record *record, mgpu_status outcome) {
    char error[MGPU_PATH_BYTES];
    snprintf(error, sizeof error, "%s",
             outcome == MGPU_OK ? "the checkpoint is saved" : mgpu_last_error());
    update_record(j, record);
    if (mgpu_run_record_end(record, mgpu_checkpoint_hook_lock(j->trainer),
                            outcome == MGPU_OK ? NULL : error) != MGPU_OK)
        return MGPU_FAIL(MGPU_ERROR_IO, "%s; the run record is out of date: %s", error,
                         mgpu_last_error());
    return outcome;
}

static mgpu_status begin_record(job *j, recorder *r) {
    MGPU_TRY(attach_recorder(r));
    MGPU_TRY(start_point_claim(&j->start_point, j->trainer));
    update_record(j, r->record);
    return mgpu_run_record_start(r->record, mgpu_checkpoint_hook_lock(j->trainer));
}

static mgpu_status lead(job *j) {
    const mgpu_model_outline model = mgpu_model_outline_of(j->model);
    mgpu_run_record record = describe_run(j, model.text);
    commit_id head;
    if (!record.commit && commit_find(&head))
        record.commit = head.text;
    recorder r = {j, &record};
    MGPU_TRY(world_agree(j->world, begin_record(j, &r)));
    if (!j->options.quiet.integer)
        announce(j, &record);
    return close_record(j, &record, train(j, &record));
}

static mgpu_status follow(job *j) {
    MGPU_TRY(world_agree(j->world, MGPU_OK));
    return mgpu_trainer_run(j->trainer, j->last_step);
}

static mgpu_status show_plan(const job *j) {
    const mgpu_model_outline model = mgpu_model_outline_of(j->model);
    const mgpu_run_record record = describe_run(j, model.text);
    announce(j, &record);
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
                     "; give more --steps or --epochs to go on%s",
                     j->options.model_dir.text, j->last_step,
                     j->options.model_dir.given || j->options.run_name.given
                         ? ""
                         : ", with that folder as --model-dir");
        return MGPU_OK;
    }
    const mgpu_status status = world_leads(j->world) ? lead(j) : follow(j);
    *stopped = mgpu_trainer_progress(j->trainer)->step < j->last_step;
    /* These two are the same on every rank. After anything else, the others may be anywhere. */
    return status == MGPU_OK || status == MGPU_ERROR_NON_FINITE ? world_agree(j->world, status)
                                                                : status;
}
