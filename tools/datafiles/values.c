#include "tools/datafiles/values.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "host/core/mapping.h"
#include "tools/datafiles/row_store.h"

enum { BLOCK = 4096 };

/* With no branch, so that it is vectorised. */
static bool block_is_within(const mgpu_array *array, int64_t first, float least, float most) {
    int outside = 0;
    if (array->type == MGPU_ELEMENT_F32) {
        const float *values = (const float *)array->data + first;
        for (int i = 0; i < BLOCK; i++)
            outside |= !(values[i] >= least) | !(values[i] <= most);
    } else {
        const double *values = (const double *)array->data + first;
        for (int i = 0; i < BLOCK; i++)
            outside |= !(values[i] >= least) | !(values[i] <= most);
    }
    return !outside;
}

/* In the order of memory; the count if there is none. */
static int64_t first_outside(const mgpu_array *array, float least, float most) {
    const int64_t count = mgpu_array_count(array);
    mgpu_array stored = *array;
    stored.by_columns = false;
    int64_t i = 0;
    mgpu_mapping_expect_scan(array->mapping, true);
    if (array->type == MGPU_ELEMENT_F32 || array->type == MGPU_ELEMENT_F64)
        while (i + BLOCK <= count && block_is_within(array, i, least, most))
            i += BLOCK;
    while (i < count && mgpu_array_get(&stored, i) >= least && mgpu_array_get(&stored, i) <= most)
        i++;
    mgpu_mapping_expect_scan(array->mapping, false);
    return i;
}

bool mgpu_values_are_within(const mgpu_array *array, float least, float most) {
    return first_outside(array, least, most) == mgpu_array_count(array);
}

/* Caught here, a NaN has a row and a column. In training it would only have a step. */
static mgpu_status require_within(const mgpu_array *array, const char *path, float least,
                                  float most, const char *what) {
    const int64_t i = first_outside(array, least, most);
    if (i == mgpu_array_count(array))
        return MGPU_OK;
    const int64_t rows = array->shape[0], columns = mgpu_array_columns(array);
    const int64_t row = array->by_columns ? i % rows : i / columns;
    const int64_t column = array->by_columns ? i / rows : i % columns;
    const double value = mgpu_array_get(array, row * columns + column);
    return MGPU_FAIL(
        MGPU_ERROR_DATA,
        "%s: the value %g in row %" PRId64 ", column %" PRId64 " is not %s; correct it or %s", path,
        value, row, column, what, isfinite(value) ? "drop the row" : "give --drop-missing");
}

mgpu_status mgpu_values_cast(mgpu_array *array, const char *path, mgpu_element type) {
    mgpu_array converted = *array;
    converted.type = type;
    mgpu_row_store store = mgpu_row_store_for(path, mgpu_array_bytes(&converted), array->mapping);
    mgpu_mapping_expect_scan(array->mapping, true);
    mgpu_status status =
        mgpu_row_store_add_elements(&store, array, 0, mgpu_array_count(array), type);
    if (status == MGPU_OK)
        status = mgpu_row_store_finish(&store, &converted);
    mgpu_row_store_free(&store);
    MGPU_TRY(status);
    mgpu_array_free(array);
    *array = converted;
    return MGPU_OK;
}

mgpu_status mgpu_values_check_and_convert(mgpu_array *array, const char *path, bool doubles) {
    if (mgpu_element_is_float(array->type))
        MGPU_TRY(require_within(array, path, -FLT_MAX, FLT_MAX, "a finite 32-bit float"));
    return mgpu_values_convert(array, path, doubles);
}

mgpu_status mgpu_values_convert(mgpu_array *array, const char *path, bool doubles) {
    if (array->type == MGPU_ELEMENT_F32 ||
        (array->type == MGPU_ELEMENT_F64 && (doubles || array->mapping)))
        return MGPU_OK;
    const bool wide = doubles && mgpu_element_bytes(array->type) >= 4;
    return mgpu_values_cast(array, path, wide ? MGPU_ELEMENT_F64 : MGPU_ELEMENT_F32);
}

mgpu_status mgpu_values_require_probabilities(const mgpu_array *array, const char *path) {
    return require_within(array, path, 0, 1, "from 0 to 1, as sigmoid cross-entropy needs");
}

mgpu_status mgpu_values_try_bytes(mgpu_array *array, const char *path, int least_top) {
    const int64_t count = mgpu_array_count(array);
    bool reaches_top = false;
    for (int64_t i = 0; i < count; i++) {
        const double value = mgpu_array_get(array, i);
        if (!(value >= 0 && value <= UINT8_MAX && value == (uint8_t)value))
            return MGPU_OK;
        reaches_top |= value >= least_top;
    }
    return reaches_top ? mgpu_values_cast(array, path, MGPU_ELEMENT_U8) : MGPU_OK;
}
