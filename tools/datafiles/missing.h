/* Rows that lack a value: they are refused, or dropped if the user has said so. */
#ifndef MGPU_TOOLS_DATAFILES_MISSING_H
#define MGPU_TOOLS_DATAFILES_MISSING_H

#include "host/core/log.h"
#include "tools/datafiles/fill_values.h"
#include "tools/datafiles/vocabulary.h"

#define MGPU_NO_FILL_VALUES "none"

/* Either of the first two also drops the rows that have an empty cell, NA or NaN. */
typedef struct mgpu_missing_rules {
    /* Numbers or words that stand for no value, with commas between; MGPU_NO_FILL_VALUES, which
     * drops nothing, and makes every number data; or NULL. */
    const char *values;
    bool drop; /* the rows with a fill value that is found, too */
    mgpu_usual_values usual_inputs;
} mgpu_missing_rules;

bool mgpu_missing_rules_drop(const mgpu_missing_rules *rules);
bool mgpu_missing_rules_find_fills(const mgpu_missing_rules *rules);

/* The first fill value in the inputs, else in the targets, else in the Jacobians. */
typedef struct mgpu_fill {
    const mgpu_array *array; /* NULL: there is none */
    int64_t row, column;
} mgpu_fill;

typedef struct mgpu_missing_search {
    /* The caller's to set. */
    const char *path;
    const mgpu_logger *logger;
    mgpu_array *inputs;
    mgpu_array *targets;    /* NULL if they are not wanted */
    mgpu_array *jacobians;  /* may be NULL; a NaN there drops no row */
    bool targets_are_text;  /* and not numbers, as they are in a table, with NaN for a name */
    mgpu_vocabulary *words; /* of the targets; may be empty */
    int64_t dropped;        /* before the rows became arrays */
    bool has_gaps;          /* without targets: NaN marks missing rows, whatever the rules */

    mgpu_fill fill;         /* one that the rules do not drop; nothing else has then been done */
    bool inputs_are_finite; /* but for the missing rows */
    /* Without targets the rows stay, and this marks the missing ones. From malloc, or NULL. */
    bool *is_missing;
} mgpu_missing_search;

/* Drops rows as the rules say, with a warning that counts them. */
mgpu_status mgpu_missing_handle(const mgpu_missing_rules *rules, mgpu_missing_search *search);

/* The failure for a fill value, which stands at `place`. */
mgpu_status mgpu_missing_refuse(mgpu_fill fill, const char *path, const char *place);

/* The failure for a file that has no row left. */
mgpu_status mgpu_missing_refuse_all(const char *path);

#endif
