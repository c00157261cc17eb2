#include "tools/mgpu_train/run_record.h"

#include <fcntl.h>
#include <math.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "host/core/clock.h"
#include "host/tool_api/runtime.h"

/* git itself, because HEAD may be in a linked work tree, in packed refs or in a reftable. */
static bool start_git(int output, pid_t *child) {
    char *const arguments[] = {"git", "rev-parse", "--verify", "--quiet", "HEAD", NULL};
    posix_spawn_file_actions_t actions;
    if (posix_spawn_file_actions_init(&actions) != 0)
        return false;
    const bool started =
        posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) == 0 &&
        posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0) == 0 &&
        posix_spawnp(child, "git", &actions, NULL, arguments, environ) == 0;
    posix_spawn_file_actions_destroy(&actions);
    return started;
}

/* Asks git for the working folder's HEAD. NULL without git, a repository or a first commit. */
static const char *find_commit(run_record *r) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return NULL;
    pid_t child;
    const bool started = start_git(ends[1], &child);
    close(ends[1]);
    /* git prints nothing when it fails, and else one short line, which arrives whole. */
    const ssize_t length = read(ends[0], r->head, sizeof r->head - 1);
    close(ends[0]);
    if (started)
        waitpid(child, NULL, 0);
    r->head[length > 0 ? length : 0] = '\0';
    r->head[strspn(r->head, "0123456789abcdef")] = '\0';
    return strlen(r->head) >= 40 ? r->head : NULL;
}

/* 5, and not 5.0. */
static json_t *epochs_json(double epochs) {
    const bool whole = epochs == floor(epochs) && epochs < 0x1p53;
    return whole ? json_integer((json_int_t)epochs) : mgpu_json_number(epochs);
}

static json_t *validation_json(const mgpu_validation *v) {
    if (!v)
        return json_null();
    /* clang-format off */
    return json_pack("{s:o, s:o, s:o, s:I, s:f, s:b}",
        "loss", mgpu_json_number(v->scores.loss),
        "best_step", v->best_step < 0 ? json_null() : json_integer(v->best_step),
        "best_loss", mgpu_json_number(v->best_loss),
        "since_improvement", (json_int_t)v->since_improvement,
        "lr_factor", v->lr_factor,
        "out_of_patience", v->out_of_patience);
    /* clang-format on */
}

static json_t *record_json(const run_record *r, bool ended, const char *error) {
    const job *j = r->job;
    const train_options *o = &j->options;
    const mgpu_progress *p = mgpu_trainer_progress(j->trainer);
    const mgpu_memory_use *use = mgpu_device_memory(j->device);
    const bool stopped = p->step < p->last_step;
    const int64_t eval_steps = o->eval_steps.set ? o->eval_steps.integer : p->steps_per_epoch;
    /* clang-format off */
    return json_pack("{s:o, s:s, s:o, s:I, s:I, s:o, s:o, s:O?, s:o,"
                     " s:f, s:o, s:o, s:s, s:o, s:o, s:O?, s:s, s:{s:I, s:I, s:I},"
                     " s:o, s:o, s:s, s:I, s:o,  s:I, s:I, s:I, s:I, s:O?}",
        "run_name", mgpu_json_text(o->run_name.text),
        "status", !ended ? "running" : error ? "failed" : stopped ? "stopped" : "finished",
        "error", mgpu_json_text(error),
        "step", (json_int_t)p->step,
        "first_step", (json_int_t)r->first_step,
        "saved_step", r->saved_step < 0 ? json_null() : json_integer(r->saved_step),
        "metrics", reports_metrics(&j->reports),
        "outputs", j->reports.outputs,
        "validation", validation_json(j->reports.validation),

        "start_time", r->start_time,
        "end_time", ended ? json_real(mgpu_unix_seconds()) : json_null(),
        "run_file", mgpu_json_text(j->program.text),
        "version", mgpu_version(),
        "commit", mgpu_json_text(r->commit),
        "slurm_job", mgpu_json_text(slurm_job()),
        "devices", j->devices,
        "executor", mgpu_executor_name(mgpu_trainer_executor(j->trainer)),
        "memory", "used", (json_int_t)use->used, "peak", (json_int_t)use->peak,
                  "cap", (json_int_t)use->cap,

        "dataset", mgpu_json_text(o->data.text),
        "model", mgpu_json_text(mgpu_model_outline_of(j->model).text),
        "train_procedure", mgpu_optimizer_name((mgpu_optimizer_kind)o->optimizer.integer),
        "rng_seed", (json_int_t)o->seed.integer,
        "epochs", epochs_json((double)j->last_step / (double)p->steps_per_epoch),

        "train_batch_size", (json_int_t)o->batch_size.integer,
        "test_batch_size", (json_int_t)o->test_batch_size.integer,
        "eval_interval", (json_int_t)eval_steps,
        "checkpoint_interval", (json_int_t)o->checkpoint_steps.integer,
        "config", j->config);
    /* clang-format on */
}

static mgpu_status write_record(run_record *r, bool ended, const char *error) {
    const mgpu_lock *lock = mgpu_checkpoint_hook_lock(r->job->trainer);
    r->saved_step = mgpu_checkpoint_hook_saved_step(r->job->trainer);
    MGPU_TRY(mgpu_lock_check(lock));
    json_t *json = record_json(r, ended, error);
    char *text = json_dumps(json, JSON_INDENT(2) | MGPU_JSON_DIGITS);
    json_decref(json);
    if (!text)
        return MGPU_OUT_OF_MEMORY(MGPU_RUN_RECORD_NAME);
    const mgpu_bytes pieces[] = {{text, (int64_t)strlen(text)}, {"\n", 1}};
    const mgpu_status status = mgpu_write_file(&lock->folder, MGPU_RUN_RECORD_NAME, pieces, 2);
    free(text);
    return status;
}

/* Once there is a first checkpoint, so that even a killed run's record shows that it had one. And
 * before the last, so that a start which finds only that left to record has the scores. A failure
 * here must not cost the checkpoint, and shows when the record is closed. */
static mgpu_status record_progress(void *user, const mgpu_progress *p, const mgpu_scores *scores) {
    (void)scores;
    run_record *r = user;
    if (p->step >= p->last_step ||
        (r->saved_step <= 0 && mgpu_checkpoint_hook_saved_step(r->job->trainer) > 0))
        write_record(r, false, NULL);
    return MGPU_OK;
}

mgpu_status run_record_begin(run_record *r, job *j) {
    *r = (run_record){.job = j, .first_step = mgpu_trainer_progress(j->trainer)->step};
    r->commit = j->options.commit.text ? j->options.commit.text : find_commit(r);
    mgpu_hook_options when;
    mgpu_hook_options_init(&when, sizeof when);
    when.at_stop = false;
    when.every_seconds = 1;
    MGPU_TRY(mgpu_trainer_add_hook(j->trainer, record_progress, r, &when));
    MGPU_TRY(start_point_claim(&j->start_point, j->trainer));
    r->start_time = mgpu_unix_seconds();
    return write_record(r, false, NULL);
}

mgpu_status run_record_end(run_record *r, mgpu_status outcome) {
    char error[MGPU_PATH_BYTES];
    snprintf(error, sizeof error, "%s",
             outcome == MGPU_OK ? "the checkpoint is saved" : mgpu_last_error());
    if (write_record(r, true, outcome == MGPU_OK ? NULL : error) != MGPU_OK)
        return MGPU_FAIL(MGPU_ERROR_IO, "%s; the run record is out of date: %s", error,
                         mgpu_last_error());
    return outcome;
}
