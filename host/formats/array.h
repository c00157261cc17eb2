/* What the file formats read and write: a packed array in the host's byte order. */
#ifndef MGPU_HOST_FORMATS_ARRAY_H
#define MGPU_HOST_FORMATS_ARRAY_H

#include <stdbool.h>
#include <stdint.h>

#include "host/core/limits.h"
#include "mgpu/status.h"

typedef enum mgpu_element {
    MGPU_ELEMENT_BOOL,
    MGPU_ELEMENT_U8,
    MGPU_ELEMENT_I8,
    MGPU_ELEMENT_I16,
    MGPU_ELEMENT_I32,
    MGPU_ELEMENT_I64,
    MGPU_ELEMENT_F16,
    MGPU_ELEMENT_BF16,
    MGPU_ELEMENT_F32,
    MGPU_ELEMENT_F64,
    MGPU_ELEMENT_U16,
    MGPU_ELEMENT_U32,
    MGPU_ELEMENT_U64,
    /* A file may list these two, but their elements are not read, and take no bytes. */
    MGPU_ELEMENT_STRING,
    MGPU_ELEMENT_OTHER,
    MGPU_ELEMENT_COUNT
} mgpu_element;

typedef struct mgpu_array {
    mgpu_element type;
    int rank; /* 0: a scalar */
    int64_t shape[MGPU_MAX_RANK];
    void *data; /* from malloc, or else read-only and within `mapping` */
    struct mgpu_mapping *mapping;
    bool by_columns; /* else row-major. Only a mapped array of rank 2 is ever stored so. */
} mgpu_array;

/* "U8", "F32", ... */
const char *mgpu_element_name(mgpu_element type);
int64_t mgpu_element_bytes(mgpu_element type);
bool mgpu_element_is_number(mgpu_element type);
bool mgpu_element_is_float(mgpu_element type);

/* Both stop at MGPU_SIZE_OVERFLOW. */
int64_t mgpu_array_count(const mgpu_array *array);
int64_t mgpu_array_bytes(const mgpu_array *array);

/* The elements a row, of an array that has rows. */
int64_t mgpu_array_columns(const mgpu_array *array);

/* Gives an array whose type and shape are set its unfilled elements. `what` is for the message. */
mgpu_status mgpu_array_allocate(mgpu_array *array, const char *what);

/* Element `index` in row-major order, whatever its type. NaN if that is no number. */
double mgpu_array_get(const mgpu_array *array, int64_t index);

/* "[60000, 28, 28]", for messages. Returned by value, to be used within one expression. */
typedef struct mgpu_shape_text {
    char text[22 * MGPU_MAX_RANK + 3];
} mgpu_shape_text;

mgpu_shape_text mgpu_array_shape_text(const mgpu_array *array);

/* Frees the data, and leaves the array zeroed. */
void mgpu_array_free(mgpu_array *array);

#endif
