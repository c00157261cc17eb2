/* Which columns of a table, or variables of a NetCDF file, the user and the model ask for. */
#ifndef MGPU_TOOLS_DATAFILES_COLUMN_CHOICE_H
#define MGPU_TOOLS_DATAFILES_COLUMN_CHOICE_H

#include "host/data/schema.h"

typedef struct mgpu_column_choice {
    /* Names, or for a table numbers from 1 or back from -1, with commas between. NULL: by the usual
     * rules. */
    const char *inputs, *targets, *ignored;
    const char *feature_dims;
    const mgpu_schema *schema; /* of the model or training set to match; NULL: there is none yet */
    const json_t *earlier_schema; /* as JSON. Its names only help to find the header. */
    bool inputs_only;             /* it needs a schema */
} mgpu_column_choice;

/* Names that the user gives stand for the model's by their places. So one of the model's own in
 * another place is a slip. `option` has no dashes in front, and either list may be NULL. */
mgpu_status mgpu_names_require_places(const json_t *given, const json_t *of_model,
                                      const char *option);

#endif
