/* The scores of each output of a model's latest evaluation, by name: in lines, and as JSON. */
#ifndef MGPU_TOOLS_COMMON_OUTPUT_SCORES_H
#define MGPU_TOOLS_COMMON_OUTPUT_SCORES_H

#include "host/data/schema.h"
#include "mgpu/events.h"
#include "mgpu/scores.h"
#include "tools/common/console.h"

typedef struct output_name {
    char text[128];
} output_name;

/* The data's name for that output, else the model's, else "output_<index>". It is cut short at a
 * whole character, and has '?' for a control character. */
output_name output_name_of(const mgpu_schema *schema, const mgpu_model *model, int64_t index);

/* Gives the event log those names. */
mgpu_status output_names_log(mgpu_events *events, const mgpu_schema *schema,
                             const mgpu_model *model);

/* The indices of all the outputs, from the worst. From malloc; NULL if there is no memory. */
int64_t *outputs_by_merit(const mgpu_model *model);

typedef struct worst_field {
    char text[200];
} worst_field;

/* "  worst R^2 0.35012 (drag)", or "" unless several outputs have scores. */
worst_field output_scores_worst(const mgpu_schema *schema, const mgpu_model *model);

/* A table, if several outputs have scores. Of many it has only the worst, unless `all` is set. */
mgpu_status output_scores_print(console *c, const mgpu_schema *schema, const mgpu_model *model,
                                bool all);

/* A list with an object for each, or null if they have no scores. NULL if there is no memory. */
json_t *output_scores_json(const mgpu_schema *schema, const mgpu_model *model);

#endif
