#include "host/formats/tensors.h"

#include <stdlib.h>
#include <string.h>

#include "host/core/buffer.h"
#include "host/core/sizes.h"
#include "host/formats/json.h"

static bool note_place(mgpu_tensors *contents, const char *name, int64_t place) {
    if (!contents->places)
        contents->places = json_object();
    return json_object_get(contents->places, name) ||
           json_object_set_new_nocheck(contents->places, name, json_integer(place)) == 0;
}

mgpu_status mgpu_tensors_add(mgpu_tensors *contents, const char *name, const mgpu_array *like,
                             void **data) {
    mgpu_tensor *tensors = mgpu_list_grow(contents->tensors, contents->count, sizeof *tensors);
    if (!tensors)
        return MGPU_OUT_OF_MEMORY(name);
    contents->tensors = tensors;
    mgpu_tensor tensor = {strdup(name), *like};
    tensor.array.data = malloc((size_t)mgpu_max(1, mgpu_array_bytes(like)));
    if (!tensor.name || !tensor.array.data || !note_place(contents, name, contents->count)) {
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

mgpu_status mgpu_tensors_remove(mgpu_tensors *contents, int64_t place) {
    mgpu_tensor *t = &contents->tensors[place];
    free(t->name);
    mgpu_array_free(&t->array);
    memmove(t, t + 1, (size_t)(--contents->count - place) * sizeof *t);
    json_object_clear(contents->places);
    for (int64_t i = 0; i < contents->count; i++)
        if (!note_place(contents, contents->tensors[i].name, i))
            return MGPU_OUT_OF_MEMORY(contents->tensors[i].name);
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
    const json_t *place = json_object_get(contents->places, name);
    return place ? &contents->tensors[json_integer_value(place)].array : NULL;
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
    json_decref(contents->places);
    *contents = (mgpu_tensors){0};
}
