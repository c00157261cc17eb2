/* A summary of what was written, from which a user can choose when a solver is to fall back. */
#ifndef MGPU_TOOLS_PREDICT_TALLY_H
#define MGPU_TOOLS_PREDICT_TALLY_H

#include "host/formats/array.h"
#include "tools/common/output_variables.h"

/* Of values that are not negative. Zeroed, it is empty. */
typedef struct tally {
    int64_t rows;
    int64_t positive;        /* values */
    output_variables groups; /* each column, or of many columns each variable */
    double sums[MAX_VARIABLES], largest[MAX_VARIABLES];
} tally;

/* The first `rows` of `values`, but for those of NaN, which had a missing input. */
void tally_add(tally *t, const mgpu_schema *schema, const mgpu_model *model,
               const mgpu_array *values, int64_t rows);

/* Prints nothing if the tally is empty. */
void tally_print_spread(const tally *t, console *c, const mgpu_schema *schema,
                        const mgpu_model *model);
void tally_print_outside(const tally *t, console *c);

#endif
