/* Neighbouring outputs that are one variable, and so have one unit, as T_0 to T_31 are. */
#ifndef MGPU_TOOLS_COMMON_OUTPUT_VARIABLES_H
#define MGPU_TOOLS_COMMON_OUTPUT_VARIABLES_H

#include "tools/common/output_scores.h"

enum { MAX_VARIABLES = 24 };

typedef struct output_variables {
    int count;
    int64_t starts[MAX_VARIABLES + 1]; /* of each variable's outputs, and their end */
} output_variables;

/* Names that do not fall into so few runs count as one variable. */
output_variables output_variables_of(const mgpu_schema *schema, const mgpu_model *model);

/* "T" for the output "T_12", "T[3,4]" or "T(12)". */
output_name output_variable_name(const mgpu_schema *schema, const mgpu_model *model,
                                 int64_t output);

#endif
