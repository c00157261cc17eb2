/* A Keras file: the JSON that describes its model, and its layers' weights.
 *
 * An archive (.keras) is a zip or a folder of config.json, metadata.json and model.weights.h5. It
 * finds a weight by its layer's class and by counting. The older .h5 has all in one HDF5 file, and
 * finds a weight by name. Keras 2 and 3 write both. */
#ifndef MGPU_TOOLS_KERAS_FILE_H
#define MGPU_TOOLS_KERAS_FILE_H

#include "host/core/files.h"
#include "host/core/text.h"
#include "host/formats/json.h"
#include "tools/common/isolated.h"
#include "tools/mgpu_hdf5/plugin.h"

typedef struct keras_file {
    const char *path;
    bool is_archive;
    int64_t version; /* Keras's major one */
    json_t *model;   /* with plain lists for Python's tuples */
    const hdf5_plugin *hdf5;
    int64_t handle, bytes_left; /* for weights */
    json_t *constants;          /* by weight: the address of its name, which the graph owns */
} keras_file;

/* Judges by the contents. Any HDF5 file counts. */
bool keras_is_file(const char *path);

/* It borrows `path`. After a failure too, the file must be closed. */
mgpu_status keras_file_open(isolated_child *child, const char *path, keras_file *file);
void keras_file_close(keras_file *file);

/* Where a layer's weights are. Zeroed, it stands for the whole model. */
typedef struct keras_place {
    char group[1024];
    const char *layer;
    int depth; /* 1 for a layer of the outermost model */
} keras_place;

/* For each layer of the model at `outer`, in turn. `counts` is an object that starts empty. */
mgpu_status keras_place_next(const keras_file *file, const keras_place *outer, const char *layer,
                             const char *class_name, json_t *counts, keras_place *place);

mgpu_status keras_count_weights(const keras_file *file, const keras_place *place, int64_t *count);

/* The layer's weight of this number and name, such as 1 and "bias". `array` has the type to read it
 * as and the shape that it must have, and gets data that is the caller's even after a failure. */
mgpu_status keras_read_weight(keras_file *file, const keras_place *place, int64_t number,
                              const char *name, mgpu_array *array);

/* Keras's rule: "LeakyReLU" gives "leaky_re_lu". */
typedef struct keras_word {
    char text[128];
} keras_word;

keras_word keras_snake_case(const char *class_name);

static inline bool keras_has_class(const json_t *object, const char *class_name) {
    return strcmp(mgpu_json_string_at(object, "class_name"), class_name) == 0;
}

#endif
