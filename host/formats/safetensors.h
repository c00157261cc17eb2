/* safetensors: a 64-bit length, that many bytes of JSON, then the tensors back to back. */
#ifndef MGPU_HOST_FORMATS_SAFETENSORS_H
#define MGPU_HOST_FORMATS_SAFETENSORS_H

#include "host/formats/array.h"
#include "mgpu/status.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct mgpu_tensor {
    char *name;
    mgpu_array array;
} mgpu_tensor;

/* A file's contents, all of which it owns. Zeroed, it is an empty file. */
typedef struct mgpu_safetensors {
    mgpu_tensor *tensors; /* in the order of their data */
    int64_t count;
    struct json_t *metadata; /* NULL, or an object of strings */
} mgpu_safetensors;

/* Each tensor's data is aligned for its type. On failure `contents` is left empty. */
mgpu_status mgpu_safetensors_read(const char *path, mgpu_safetensors *contents);

/* Atomic: see mgpu_write_file. */
mgpu_status mgpu_safetensors_write(const char *path, const mgpu_safetensors *contents);

/* Appends a tensor of the type and shape of `like`, and points `data` at its unfilled elements. */
mgpu_status mgpu_safetensors_add(mgpu_safetensors *contents, const char *name,
                                 const mgpu_array *like, void **data);
mgpu_status mgpu_safetensors_set_metadata(mgpu_safetensors *contents, const char *key,
                                          const char *value);

/* Both are NULL if there is no such entry. */
const mgpu_array *mgpu_safetensors_find(const mgpu_safetensors *contents, const char *name);
const char *mgpu_safetensors_metadata(const mgpu_safetensors *contents, const char *key);

void mgpu_safetensors_free(mgpu_safetensors *contents);

#ifdef __cplusplus
}
#endif
#endif
