/* Scores checkpoints, and keeps the device and the test set between them. */
#ifndef MGPU_TOOLS_EVAL_EVALUATOR_H
#define MGPU_TOOLS_EVAL_EVALUATOR_H

#include "host/core/directory.h"
#include "host/tool_api/checkpoints.h"
#include "mgpu/events.h"
#include "tools/common/data.h"
#include "tools/common/program.h"
#include "tools/common/recorded.h"
#include "tools/mgpu_eval/options.h"

typedef struct evaluator {
    /* The caller's to set; the rest starts as zeros. */
    console *console;
    eval_options options;
    mgpu_device *device;

    json_t *record;            /* the run's, if its data is taken */
    recorded_model recorded;   /* of the latest checkpoint */
    mgpu_data_request request; /* that `data` was loaded with */
    json_t *loaded_for;        /* all else that decided it */
    mgpu_data data;
    float input_scale; /* of `test_set` */
    mgpu_dataset *test_set;
    mgpu_events *events; /* NULL until the first score, and without an event log */
    mgpu_directory log_folder;
} evaluator;

/* Looks for the data that the options name, so that a mistake shows before there is a checkpoint.
 */
mgpu_status evaluator_check_data(const evaluator *e);

/* Makes the source's model, scores it, and reports that. */
mgpu_status evaluator_score(evaluator *e, const mgpu_source *source);

void evaluator_close(evaluator *e);

#endif
