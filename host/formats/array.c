#include "host/formats/array.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "host/core/mapping.h"
#include "host/core/resources.h"
#include "host/core/sizes.h"
#include "kernels/convert.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "the file formats assume a little-endian host");

static const struct {
    const char *name;
    int64_t bytes;
    bool is_float;
} elements[MGPU_ELEMENT_COUNT] = {
    [MGPU_ELEMENT_BOOL] = {"BOOL", 1, false},   [MGPU_ELEMENT_U8] = {"U8", 1, false},
    [MGPU_ELEMENT_I8] = {"I8", 1, false},       [MGPU_ELEMENT_I16] = {"I16", 2, false},
    [MGPU_ELEMENT_I32] = {"I32", 4, false},     [MGPU_ELEMENT_I64] = {"I64", 8, false},
    [MGPU_ELEMENT_F16] = {"F16", 2, true},      [MGPU_ELEMENT_BF16] = {"BF16", 2, true},
    [MGPU_ELEMENT_F32] = {"F32", 4, true},      [MGPU_ELEMENT_F64] = {"F64", 8, true},
    [MGPU_ELEMENT_U16] = {"U16", 2, false},     [MGPU_ELEMENT_U32] = {"U32", 4, false},
    [MGPU_ELEMENT_U64] = {"U64", 8, false},     [MGPU_ELEMENT_STRING] = {"STRING", 0, false},
    [MGPU_ELEMENT_OTHER] = {"OTHER", 0, false},
};

const char *mgpu_element_name(mgpu_element type) {
    return elements[type].name;
}

int64_t mgpu_element_bytes(mgpu_element type) {
    return elements[type].bytes;
}

bool mgpu_element_is_number(mgpu_element type) {
    return elements[type].bytes > 0;
}

bool mgpu_element_is_float(mgpu_element type) {
    return elements[type].is_float;
}

int64_t mgpu_array_count(const mgpu_array *array) {
    int64_t count = 1;
    for (int i = 0; i < array->rank; i++)
        count = mgpu_size_mul(count, array->shape[i]);
    return count;
}

int64_t mgpu_array_bytes(const mgpu_array *array) {
    return mgpu_size_mul(mgpu_array_count(array), mgpu_element_bytes(array->type));
}

int64_t mgpu_array_columns(const mgpu_array *array) {
    return mgpu_array_count(array) / array->shape[0];
}

mgpu_status mgpu_array_allocate(mgpu_array *array, const char *what) {
    const int64_t bytes = mgpu_array_bytes(array);
    const bool fits = bytes < mgpu_memory_allowance().amount;
    array->data = fits ? malloc((size_t)mgpu_max(bytes, 1)) : NULL;
    array->mapping = NULL;
    array->by_columns = false;
    return array->data ? MGPU_OK : MGPU_OUT_OF_MEMORY(what);
}

/* IEEE half precision: a sign, 5 bits of exponent biased by 15, and 10 of fraction. */
static double from_f16(uint16_t bits) {
    const int exponent = (bits >> 10) & 31, fraction = bits & 1023;
    double magnitude = ldexp(1024 + fraction, exponent - 25);
    if (exponent == 0)
        magnitude = ldexp(fraction, -24);
    else if (exponent == 31)
        magnitude = fraction ? NAN : INFINITY;
    return bits >> 15 ? -magnitude : magnitude;
}

double mgpu_array_get(const mgpu_array *array, int64_t index) {
    const void *data = array->data;
    if (array->by_columns)
        index = index % array->shape[1] * array->shape[0] + index / array->shape[1];
    switch (array->type) {
    case MGPU_ELEMENT_BOOL:
    case MGPU_ELEMENT_U8:
        return ((const uint8_t *)data)[index];
    case MGPU_ELEMENT_I8:
        return ((const int8_t *)data)[index];
    case MGPU_ELEMENT_I16:
        return ((const int16_t *)data)[index];
    case MGPU_ELEMENT_I32:
        return ((const int32_t *)data)[index];
    case MGPU_ELEMENT_I64:
        return (double)((const int64_t *)data)[index];
    case MGPU_ELEMENT_F16:
        return from_f16(((const uint16_t *)data)[index]);
    case MGPU_ELEMENT_BF16:
        return mgpu_from_bf16(((const uint16_t *)data)[index]);
    case MGPU_ELEMENT_F32:
        return ((const float *)data)[index];
    case MGPU_ELEMENT_F64:
        return ((const double *)data)[index];
    case MGPU_ELEMENT_U16:
        return ((const uint16_t *)data)[index];
    case MGPU_ELEMENT_U32:
        return ((const uint32_t *)data)[index];
    case MGPU_ELEMENT_U64:
        return (double)((const uint64_t *)data)[index];
    case MGPU_ELEMENT_STRING:
    case MGPU_ELEMENT_OTHER:
    case MGPU_ELEMENT_COUNT:
        break;
    }
    return NAN;
}

mgpu_shape_text mgpu_array_shape_text(const mgpu_array *array) {
    mgpu_shape_text shape = {"["};
    char *end = shape.text + 1;
    for (int i = 0; i < array->rank; i++)
        end += sprintf(end, "%s%" PRId64, i ? ", " : "", array->shape[i]);
    *end = ']';
    return shape;
}

void mgpu_array_free(mgpu_array *array) {
    if (array->mapping)
        mgpu_mapping_close(array->mapping);
    else
        free(array->data);
    *array = (mgpu_array){0};
}
