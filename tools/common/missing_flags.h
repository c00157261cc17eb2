/* The options for rows that lack a value, in every tool that reads data. */
#ifndef MGPU_TOOLS_COMMON_MISSING_FLAGS_H
#define MGPU_TOOLS_COMMON_MISSING_FLAGS_H

#include "tools/common/flags.h"
#include "tools/datafiles/load.h"

/* Rows for the table of a struct that has both fields. `action` ends in "rows". */
/* clang-format off */
#define MISSING_FLAGS_OF(values, action, usual, its_role) \
    FLAG_OF(values, TEXT, missing_value, "X,Y,...", action " with such a number or word, an empty " \
            "cell, NA or NaN; none: no number is a fill value" usual, \
            .synonym = "fill-value", .role = (its_role)), \
    FLAG_OF(values, SWITCH, drop_missing, NULL, action " with an empty cell, NA, NaN, or a fill " \
            "value such as -9999 or 1e20" usual, .synonym = "dropna", .role = (its_role))
/* clang-format on */

/* Sets the rules that the options give, and leaves the others. */
static inline void missing_flags_apply(const flag_value *missing_value,
                                       const flag_value *drop_missing, mgpu_missing_rules *rules) {
    if (missing_value->set)
        rules->values = missing_value->text;
    if (drop_missing->set)
        rules->drop = drop_missing->integer;
}

#endif
