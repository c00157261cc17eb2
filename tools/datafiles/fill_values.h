/* The numbers that programs write where they have no value, such as -9999 and 1e20. */
#ifndef MGPU_TOOLS_DATAFILES_FILL_VALUES_H
#define MGPU_TOOLS_DATAFILES_FILL_VALUES_H

#include "host/formats/array.h"

/* What a model was trained on, in the units of a file times `scale`. Both lists are NULL if that
 * is not known. It stands in for the other rows of a file that has few. */
typedef struct mgpu_usual_values {
    const double *mean, *deviation;
    double scale;
} mgpu_usual_values;

/* Sets `fills`, one for each column, to a customary fill value that lies far from the column's
 * other values, or to 0 if it has none. Rows are passed over where `skipped`, which may be NULL, is
 * true. `are_finite` says whether a float holds every value of the others. */
mgpu_status mgpu_fill_values_find(const mgpu_array *array, const bool *skipped,
                                  mgpu_usual_values usual, float *fills, bool *are_finite);

#endif
