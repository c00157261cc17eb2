/* All that the tools need of libhdf5, in a module of its own. Only a Keras file then loads that
 * library and the dozens that it links, and the tools run where it is not installed. */
#ifndef MGPU_TOOLS_MGPU_HDF5_PLUGIN_H
#define MGPU_TOOLS_MGPU_HDF5_PLUGIN_H

#include "host/formats/array.h"

/* A `const char *` result is NULL, or else what is wrong, as in "is missing". No function opens
 * another file, whatever this one refers to. */
typedef struct hdf5_plugin {
    /* Copies the bytes of a file. Gives its handle, or a negative number. */
    int64_t (*open)(void *bytes, int64_t size);
    void (*close)(int64_t file);

    const char *(*count_members)(int64_t file, const char *group, int64_t *count);

    /* The attribute's strings, each with its closing zero, in one block from malloc. That is NULL
     * if there is no such attribute. */
    const char *(*read_strings)(int64_t file, const char *object, const char *attribute,
                                char **strings, int64_t *count);

    /* Into an array whose type, F32 or F64, is set. It gets its shape, and data from malloc if it
     * has at most `most_bytes`. */
    const char *(*read_array)(int64_t file, const char *dataset, int64_t most_bytes,
                              mgpu_array *array);
} hdf5_plugin;

#define HDF5_PLUGIN_SYMBOL "mgpu_hdf5_plugin"

#endif
