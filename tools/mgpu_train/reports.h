/* The hooks that report on a run: the progress bar, the loss lines and the evaluations. */
#ifndef MGPU_TOOLS_TRAIN_REPORTS_H
#define MGPU_TOOLS_TRAIN_REPORTS_H

#include "mgpu/events.h"
#include "tools/common/console.h"
#include "tools/mgpu_train/options.h"

typedef struct reports {
    /* The caller's to set. */
    console *console;
    const train_options *options;
    mgpu_model *model;
    mgpu_events *events; /* optional: it gets the evaluations */
    const mgpu_dataset *test_set;
    mgpu_loss_kind loss;

    /* The latest evaluation, and the training batches between it and the one before; NaN at first.
     */
    mgpu_scores test, train;

    /* Where the latest loss line was printed, for the rate since. */
    int64_t logged_step;
    double logged_seconds;
} reports;

/* `r` must outlive the trainer's runs. */
mgpu_status reports_attach(reports *r, mgpu_trainer *trainer);

/* Goes on from `step`, and from the "metrics" of a run record at that step, which may be NULL. */
void reports_resume(reports *r, int64_t step, const json_t *metrics);

#endif
