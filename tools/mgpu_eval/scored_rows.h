/* The test rows that an evaluation scored, with the model's predictions for them. */
#ifndef MGPU_TOOLS_EVAL_SCORED_ROWS_H
#define MGPU_TOOLS_EVAL_SCORED_ROWS_H

#include "host/data/schema.h"
#include "mgpu/model.h"
#include "tools/datafiles/split.h"

typedef struct scored_rows {
    mgpu_model *model; /* whose latest evaluation that was, and which has the inputs' scale */
    const mgpu_schema *schema;
    const mgpu_split *set;
    uint64_t seed; /* of the sample, if the scores have fewer rows than the set */
    mgpu_scores scores;
} scored_rows;

/* Both are in the user's units. A class is one target. */
typedef void (*scored_row_fn)(void *context, const double *outputs, const double *targets);

/* Predicts the rows again, in memory that does not grow with them, and shows each to `visit`. */
mgpu_status scored_rows_visit(const scored_rows *rows, scored_row_fn visit, void *context);

#endif
