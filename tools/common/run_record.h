/* run.json: what was run, with what, and how it ended. docs/command-line.md lists the keys. */
#ifndef MGPU_TOOLS_COMMON_RUN_RECORD_H
#define MGPU_TOOLS_COMMON_RUN_RECORD_H

#include <stdbool.h>
#include <stdint.h>

#include "host/core/lock.h"
#include "mgpu/device.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The record borrows its strings and its JSON. */
typedef struct mgpu_run_record {
    /* Set before mgpu_run_record_start. The first four must not be empty. */
    const char *run_name, *dataset, *model, *train_procedure;
    const char *run_file;  /* the program */
    const char *commit;    /* NULL: unknown */
    const char *slurm_job; /* NULL: none */
    const char *executor;
    struct json_t *devices; /* a list, with each rank's */
    int64_t rng_seed;
    double epochs; /* planned; a number of steps may make it fractional */
    int64_t train_batch_size, test_batch_size;
    int64_t eval_interval, checkpoint_interval; /* in steps; 0: not by steps */
    struct json_t *config;                      /* every option */
    const mgpu_memory_use *memory;              /* NULL: unknown */

    int64_t first_step; /* where this start of the run began */

    /* Kept up to date by the caller. NaN: not measured. */
    int64_t step, saved_step; /* the latter is the newest checkpoint's; -1: none */
    double train_loss, test_loss, test_accuracy, test_rmse, test_r_squared;
    bool stopped; /* before its last step, with a checkpoint */

    double start_time; /* Unix seconds; set by mgpu_run_record_start */
} mgpu_run_record;

/* Writes the record in the locked folder, as "running". */
mgpu_status mgpu_run_record_start(mgpu_run_record *record, const mgpu_lock *lock);

/* Writes it again, still as "running". */
mgpu_status mgpu_run_record_update(const mgpu_run_record *record, const mgpu_lock *lock);

/* Replaces the record with one that is "finished" or "stopped", or "failed" if there is an `error`.
 */
mgpu_status mgpu_run_record_end(const mgpu_run_record *record, const mgpu_lock *lock,
                                const char *error);

#ifdef __cplusplus
}
#endif
#endif
