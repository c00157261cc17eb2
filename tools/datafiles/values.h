/* Arrays from files, in the types that a data set takes. Messages count from 0. */
#ifndef MGPU_TOOLS_DATAFILES_VALUES_H
#define MGPU_TOOLS_DATAFILES_VALUES_H

#include "host/formats/array.h"

/* To U8, I32, F32 or F64, which must hold every value. */
mgpu_status mgpu_values_cast(mgpu_array *array, const char *path, mgpu_element type);

/* Makes them F32; or F64, with `doubles`, where a float could lose digits. A mapped array of either
 * stays as it is. */
mgpu_status mgpu_values_convert(mgpu_array *array, const char *path, bool doubles);

/* The same, after requiring values that a float holds. */
mgpu_status mgpu_values_check_and_convert(mgpu_array *array, const char *path, bool doubles);

bool mgpu_values_are_within(const mgpu_array *array, float least, float most);

mgpu_status mgpu_values_require_probabilities(const mgpu_array *array, const char *path);

/* Makes it U8 if every value is a whole number from 0 to 255, and the greatest is at least
 * `least_top`. */
mgpu_status mgpu_values_try_bytes(mgpu_array *array, const char *path, int least_top);

#endif
