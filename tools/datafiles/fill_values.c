#include "tools/datafiles/fill_values.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/core/error.h"
#include "host/core/mapping.h"
#include "tools/datafiles/values.h"

#define NETCDF_FILL 9.96921e36f

enum { GREATEST_NEGATIVE_FILL = -99, LEAST_POSITIVE_FILL = 9999, USUAL_DEVIATIONS = 4 };

typedef struct range {
    float low, high; /* `low` is above `high` if there are no values */
} range;

/* As in 9999, -99.9 and 9.99e8; or the -999.25 of well logs. */
static bool is_nines(float value) {
    char text[32];
    snprintf(text, sizeof text, fabsf(value) < 1e7f && value == floorf(value) ? "%.7g" : "%.6g",
             fabsf(value));
    return (strspn(text, "9.,") >= 2 && strchr("e", text[strspn(text, "9.,")])) ||
           value == -999.25f;
}

/* How many times greater than all other values it must be, to count as a fill value; 0 if it is no
 * customary one. Round numbers need the most, since densities of 1e19 and 1e20 are data. */
static double least_ratio(float value) {
    const float size = fabsf(value);
    if (!(value <= GREATEST_NEGATIVE_FILL || value >= LEAST_POSITIVE_FILL) || isinf(value))
        return 0;
    if (size == NETCDF_FILL || size >= 3.4e38f || size == 1.70141e38f)
        return 1;
    if (size >= 1e10f && size == (float)pow(10, round(log10((double)size))))
        return 1e6;
    if (size == 32767 || size == 32768 || size == 65535 || size == 0x1p31f)
        return 10;
    return !is_nines(value) ? 0 : size >= 1e10f ? 1e6 : value < 0 ? 3 : 10;
}

static bool is_fill(float value, range rest) {
    if (rest.low > rest.high) /* a constant, or a file of one row */
        return fabsf(value) == NETCDF_FILL || (value <= -999 && is_nines(value));
    return fabsf(value) > least_ratio(value) * fmaxf(-rest.low, rest.high) ||
           (value < 0 && rest.low >= 0 && is_nines(value));
}

/* With no branch and a constant `type`, so that it is vectorised. */
static inline bool widen_by_row(const void *row, mgpu_element type, int64_t columns,
                                range *restrict ranges) {
    int outside = 0;
    for (int64_t i = 0; i < columns; i++) {
        const float value =
            type == MGPU_ELEMENT_F32 ? ((const float *)row)[i] : (float)((const double *)row)[i];
        outside |= !(fabsf(value) <= FLT_MAX);
        ranges[i].low = value < ranges[i].low ? value : ranges[i].low;
        ranges[i].high = value > ranges[i].high ? value : ranges[i].high;
    }
    return !outside;
}

static bool scan_rows_of_floats(const mgpu_array *array, const bool *skipped, range *ranges) {
    const int64_t columns = mgpu_array_columns(array),
                  bytes = columns * mgpu_element_bytes(array->type);
    bool are_finite = true;
    for (int64_t i = 0; i < array->shape[0]; i++) {
        const char *row = (const char *)array->data + i * bytes;
        if (!skipped || !skipped[i])
            are_finite &= array->type == MGPU_ELEMENT_F32
                              ? widen_by_row(row, MGPU_ELEMENT_F32, columns, ranges)
                              : widen_by_row(row, MGPU_ELEMENT_F64, columns, ranges);
    }
    return are_finite;
}

/* The range of each column, less the values as large as its `excluded`. In the order of memory. */
static bool scan_any(const mgpu_array *array, const bool *skipped, const float *excluded,
                     range *ranges) {
    const int64_t rows = array->shape[0], columns = mgpu_array_columns(array);
    const int64_t lines = array->by_columns ? columns : rows,
                  length = array->by_columns ? rows : columns;
    mgpu_array stored = *array;
    stored.by_columns = false;
    bool are_finite = true;
    for (int64_t line = 0, at = 0; line < lines; line++) {
        for (int64_t i = 0; i < length; i++, at++) {
            const int64_t row = array->by_columns ? i : line;
            const int64_t column = array->by_columns ? line : i;
            const float value = stored.type == MGPU_ELEMENT_F32 ? ((const float *)stored.data)[at]
                                : stored.type == MGPU_ELEMENT_F64
                                    ? (float)((const double *)stored.data)[at]
                                    : (float)mgpu_array_get(&stored, at);
            if ((skipped && skipped[row]) ||
                (excluded && value != 0 && fabsf(value) == fabsf(excluded[column])))
                continue;
            are_finite &= fabsf(value) <= FLT_MAX;
            ranges[column].low = value < ranges[column].low ? value : ranges[column].low;
            ranges[column].high = value > ranges[column].high ? value : ranges[column].high;
        }
    }
    return are_finite;
}

static bool scan(const mgpu_array *array, const bool *skipped, const float *excluded,
                 range *ranges) {
    for (int64_t column = mgpu_array_columns(array); column-- > 0;)
        ranges[column] = (range){INFINITY, -INFINITY};
    const bool is_plain = !excluded && !array->by_columns &&
                          (array->type == MGPU_ELEMENT_F32 || array->type == MGPU_ELEMENT_F64);
    mgpu_mapping_expect_scan(array->mapping, true);
    const bool are_finite = is_plain ? scan_rows_of_floats(array, skipped, ranges)
                                     : scan_any(array, skipped, excluded, ranges);
    mgpu_mapping_expect_scan(array->mapping, false);
    return are_finite;
}

/* The larger end of the range that is a customary fill value; else 0. */
static float suspect_in(range r) {
    const float low = least_ratio(r.low) > 0 ? r.low : 0,
                high = least_ratio(r.high) > 0 ? r.high : 0;
    return fabsf(low) > fabsf(high) ? low : high;
}

static range widened(range r, mgpu_usual_values usual, int64_t column) {
    if (!usual.mean)
        return r;
    const double mean = usual.mean[column], reach = USUAL_DEVIATIONS * usual.deviation[column];
    return (range){fminf(r.low, (float)((mean - reach) / usual.scale)),
                   fmaxf(r.high, (float)((mean + reach) / usual.scale))};
}

mgpu_status mgpu_fill_values_find(const mgpu_array *array, const bool *skipped,
                                  mgpu_usual_values usual, float *fills, bool *are_finite) {
    const int64_t columns = mgpu_array_columns(array);
    memset(fills, 0, (size_t)columns * sizeof *fills);
    *are_finite = true;
    if (array->type == MGPU_ELEMENT_U8 ||
        mgpu_values_are_within(array, GREATEST_NEGATIVE_FILL + 1, LEAST_POSITIVE_FILL - 1))
        return MGPU_OK;
    range *ranges = calloc((size_t)columns, sizeof *ranges);
    if (!ranges)
        return MGPU_OUT_OF_MEMORY("the columns' ranges");
    *are_finite = scan(array, skipped, NULL, ranges);
    bool any = false;
    for (int64_t column = 0; column < columns; column++)
        any |= (fills[column] = suspect_in(ranges[column])) != 0;
    if (any)
        scan(array, skipped, fills, ranges);
    for (int64_t column = 0; column < columns; column++)
        if (fills[column] != 0 && !is_fill(fills[column], widened(ranges[column], usual, column)))
            fills[column] = 0;
    free(ranges);
    return MGPU_OK;
}
