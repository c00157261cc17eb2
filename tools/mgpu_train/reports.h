/* The hooks that report on a run: the progress bar, the loss lines, the validations and the
 * evaluations. */
#ifndef MGPU_TOOLS_TRAIN_REPORTS_H
#define MGPU_TOOLS_TRAIN_REPORTS_H

#include "host/data/schema.h"
#include "mgpu/events.h"
#include "mgpu/validation.h"
#include "tools/common/console.h"
#include "tools/mgpu_train/options.h"

typedef struct reports {
    /* The caller's to set. */
    console *console;
    const train_options *options;
    const mgpu_schema *schema;
    mgpu_model *model;
    mgpu_events *events; /* optional: it gets the evaluations */
    const mgpu_dataset *test_set;
    mgpu_loss_kind loss;

    /* The latest evaluation, and the training batches between it and the one before; NaN at first.
     */
    mgpu_scores test, train;
    int64_t tested_step; /* -1 at first */
    json_t *outputs;     /* the scores of each there; may be NULL */

    const mgpu_validation *validation; /* NULL if the run has none */
    double lr_factor;                  /* as last reported */

    /* Where the latest loss line was printed, for the rate since. */
    int64_t logged_step;
    double logged_seconds;
} reports;

/* `r` must outlive the trainer's runs. */
mgpu_status reports_attach(reports *r, mgpu_trainer *trainer);

/* Goes on from the trainer's step, and from the scores in a run record of that step, or NULL. */
void reports_resume(reports *r, const mgpu_trainer *trainer, const json_t *record);

/* For a run that has finished. It tests the best checkpoint in place of the last, if it has one,
 * which leaves the trainer of no further use, and prints each output's scores. Collective. */
mgpu_status reports_conclude(reports *r, mgpu_trainer *trainer, int64_t best_step);

/* The "metrics" of a run record. NULL when out of memory. */
json_t *reports_metrics(const reports *r);

void reports_release(reports *r);

#endif
