#include "host/formats/tensors.h"

#include <stdlib.h>
#include <string.h>

#include "host/core/buffer.h"
#include "host/core/sizes.h"
#include "host/formats/json.h"

mgpu_status mgpu_tensors_add(mgpu_tensors *contents, const char *name, const mgpu_array *like,
                             void **data) {
    mgpu_tensor *tensors = mgpu_list_grow(contents->tensors, contents->count, sizeof *tensors);
    if (!tensors)
        return MGPU_OUT_OF_MEMORY(name);
    contents->tensors = tensors;
    mgpu_tensor tensor = {strdup(name), *like};
    tensor.array.data = malloc((size_t)mgpu_max(1, mgpu_array_bytes(like)));
    if (!tensor.name || !tensor.array.data) {
        free(tensor.name);
        free(tensor.array.data);
        return MGPU_OUT_OF_MEMORY(name);
    }
    contents->tensors[contents->count++] = tensor;
    *data = tensor.array.data;
    return MGPU_OK;
}

mgpu_status mgpu_tensors_add_copy(mgpu_tensors *contents, const char *name,
                                  const mgpu_array *array) {
    void *data;
    MGPU_TRY(mgpu_tensors_add(contents, name, array, &data));
    memcpy(data, array->data, (size_t)mgpu_array_bytes(array));
    return MGPU_OK;
}

mgpu_status mgpu_tensors_set_metadata(mgpu_tensors *contents, const char *key, const char *value) {
    if (!contents->metadata)
        contents->metadata = json_object();
    if (json_object_set_new(contents->metadata, key, mgpu_json_text(value)) != 0)
        return MGPU_OUT_OF_MEMORY("a file's metadata");
    return MGPU_OK;
}

const mgpu_array *mgpu_tensors_find(const mgpu_tensors *contents, const char *name) {
    for (int64_t i = 0; i < contents->count; i++)
        if (strcmp(contents->tensors[i].name, name) == 0)
            return &contents->tensors[i].array;
    return NULL;
}

const char *mgpu_tensors_metadata(const mgpu_tensors *contents, const char *key) {
    return json_string_value(json_object_get(contents->metadata, key));
}

void mgpu_tensors_free(mgpu_tensors *contents) {
    for (int64_t i = 0; i < contents->count; i++) {
        free(contents->tensors[i].name);
        mgpu_array_free(&contents->tensors[i].array);
    }
    free(contents->tensors);
    json_decref(contents->metadata);
    *contents = (mgpu_tensors){0};
}
