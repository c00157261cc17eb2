#include "tools/common/run_record.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "host/core/clock.h"
#include "host/formats/json.h"
#include "host/tool_api/checkpoints.h"

/* 5, and not 5.0. */
static json_t *epochs_json(double epochs) {
    const bool whole = epochs == floor(epochs) && epochs < 0x1p53;
    return whole ? json_integer((json_int_t)epochs) : mgpu_json_number(epochs);
}

static json_t *memory_json(const mgpu_memory_use *use) {
    if (!use)
        return json_null();
    return json_pack("{s:I, s:I, s:I}", "used", (json_int_t)use->used, "peak",
                     (json_int_t)use->peak, "cap", (json_int_t)use->cap);
}

static json_t *record_json(const mgpu_run_record *r, bool ended, const char *error) {
    /* clang-format off */
    json_t *metrics = json_pack("{s:o, s:o, s:o, s:o, s:o}",
        "train_loss", mgpu_json_number(r->train_loss),
        "test_loss", mgpu_json_number(r->test_loss),
        "test_accuracy", mgpu_json_number(r->test_accuracy),
        "test_rmse", mgpu_json_number(r->test_rmse),
        "test_r_squared", mgpu_json_number(r->test_r_squared));
    return json_pack("{s:o, s:s, s:o, s:I, s:I, s:o, s:o, "
                     " s:f, s:o, s:o, s:s, s:o, s:o, s:O?, s:o, s:o,"
                     " s:o, s:o, s:o, s:I, s:o,  s:I, s:I, s:I, s:I, s:O?}",
        "run_name", mgpu_json_text(r->run_name),
        "status", !ended ? "running" : error ? "failed" : r->stopped ? "stopped" : "finished",
        "error", mgpu_json_text(error),
        "step", (json_int_t)r->step,
        "first_step", (json_int_t)r->first_step,
        "saved_step", r->saved_step < 0 ? json_null() : json_integer(r->saved_step),
        "metrics", metrics,

        "start_time", r->start_time,
        "end_time", ended ? json_real(mgpu_unix_seconds()) : json_null(),
        "run_file", mgpu_json_text(r->run_file),
        "version", mgpu_version(),
        "commit", mgpu_json_text(r->commit),
        "slurm_job", mgpu_json_text(r->slurm_job),
        "devices", r->devices,
        "executor", mgpu_json_text(r->executor),
        "memory", memory_json(r->memory),

        "dataset", mgpu_json_text(r->dataset),
        "model", mgpu_json_text(r->model),
        "train_procedure", mgpu_json_text(r->train_procedure),
        "rng_seed", (json_int_t)r->rng_seed,
        "epochs", epochs_json(r->epochs),

        "train_batch_size", (json_int_t)r->train_batch_size,
        "test_batch_size", (json_int_t)r->test_batch_size,
        "eval_interval", (json_int_t)r->eval_interval,
        "checkpoint_interval", (json_int_t)r->checkpoint_interval,
        "config", r->config);
    /* clang-format on */
}

static mgpu_status write_record(const mgpu_run_record *record, const mgpu_lock *lock, bool ended,
                                const char *error) {
    MGPU_TRY(mgpu_lock_check(lock));
    json_t *json = record_json(record, ended, error);
    char *text = json_dumps(json, JSON_INDENT(2) | MGPU_JSON_DIGITS);
    json_decref(json);
    if (!text)
        return MGPU_OUT_OF_MEMORY(MGPU_RUN_RECORD_NAME);
    const mgpu_bytes pieces[] = {{text, (int64_t)strlen(text)}, {"\n", 1}};
    const mgpu_status status = mgpu_write_file_in(&lock->folder, MGPU_RUN_RECORD_NAME, pieces, 2);
    free(text);
    return status;
}

#define REQUIRE_TEXT(field)                                                                        \
    MGPU_REQUIRE(record->field && record->field[0], "a run record's " #field " is empty; name it")

mgpu_status mgpu_run_record_start(mgpu_run_record *record, const mgpu_lock *lock) {
    REQUIRE_TEXT(run_name);
    REQUIRE_TEXT(dataset);
    REQUIRE_TEXT(model);
    REQUIRE_TEXT(train_procedure);
    record->start_time = mgpu_unix_seconds();
    return mgpu_run_record_update(record, lock);
}

mgpu_status mgpu_run_record_update(const mgpu_run_record *record, const mgpu_lock *lock) {
    return write_record(record, lock, false, NULL);
}

mgpu_status mgpu_run_record_end(const mgpu_run_record *record, const mgpu_lock *lock,
                                const char *error) {
    return write_record(record, lock, true, error);
}
