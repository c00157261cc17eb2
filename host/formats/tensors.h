/* Named arrays with text metadata: what a file of tensors holds, whatever its format. */
#ifndef MGPU_HOST_FORMATS_TENSORS_H
#define MGPU_HOST_FORMATS_TENSORS_H

#include "host/formats/array.h"
#include "mgpu/status.h"

typedef struct mgpu_tensor {
    char *name;
    mgpu_array array;
} mgpu_tensor;

/* A file's contents, all of which it owns. Zeroed, it is an empty file. */
typedef struct mgpu_tensors {
    mgpu_tensor *tensors; /* in the order of their data */
    int64_t count;
    struct json_t *metadata; /* NULL, or an object of strings */
    struct json_t *places;   /* by name, in `tensors`; of two with one name, the first's */
} mgpu_tensors;

/* Appends a tensor of the type and shape of `like`, and points `data` at its unfilled elements. */
mgpu_status mgpu_tensors_add(mgpu_tensors *contents, const char *name, const mgpu_array *like,
                             void **data);
mgpu_status mgpu_tensors_add_copy(mgpu_tensors *contents, const char *name,
                                  const mgpu_array *array);
mgpu_status mgpu_tensors_remove(mgpu_tensors *contents, int64_t place);
mgpu_status mgpu_tensors_set_metadata(mgpu_tensors *contents, const char *key, const char *value);

/* Both are NULL if there is no such entry. */
const mgpu_array *mgpu_tensors_find(const mgpu_tensors *contents, const char *name);
const char *mgpu_tensors_metadata(const mgpu_tensors *contents, const char *key);

void mgpu_tensors_free(mgpu_tensors *contents);

#endif
