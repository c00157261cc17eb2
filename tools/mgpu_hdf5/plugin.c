#include "tools/mgpu_hdf5/plugin.h"

#include <hdf5.h>
#include <stdlib.h>
#include <string.h>

#include "host/core/sizes.h"
#include "tools/mgpu_hdf5/storage.h"

static const char damaged[] = "is damaged", no_memory[] = "does not fit in memory";

static int64_t open_image(void *bytes, int64_t size) {
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    H5PLset_loading_state(0); /* a file may name a filter, which would be loaded as code */
    const hid_t access = H5Pcreate(H5P_FILE_ACCESS);
    hid_t file = -1;
    /* The name must be that of no real file. */
    if (H5Pset_fapl_core(access, 1 << 16, false) >= 0 &&
        H5Pset_file_image(access, bytes, (size_t)size) >= 0)
        file = H5Fopen("/dev/null/image", H5F_ACC_RDONLY, access);
    H5Pclose(access);
    return file;
}

static void close_image(int64_t file) {
    H5Fclose(file);
}

/* NOLINTBEGIN(readability-non-const-parameter): libhdf5 sets the signature. */
static herr_t refuse_link(const char *parent_file, const char *parent_group, const char *file,
                          const char *object, unsigned *flags, hid_t access, void *was_asked) {
    (void)parent_file, (void)parent_group, (void)file, (void)object, (void)flags, (void)access;
    *(bool *)was_asked = true;
    return -1;
}
/* NOLINTEND(readability-non-const-parameter) */

static const char *open_object(hid_t file, const char *path, hid_t *object) {
    bool is_external = false;
    const hid_t access = H5Pcreate(H5P_LINK_ACCESS);
    *object =
        H5Pset_elink_cb(access, refuse_link, &is_external) >= 0 ? H5Oopen(file, path, access) : -1;
    H5Pclose(access);
    if (is_external)
        return "is a link to another file, which mgpu does not follow";
    return *object < 0 ? "is missing" : NULL;
}

static const char *count_members(int64_t file, const char *group, int64_t *count) {
    hid_t object;
    const char *problem = open_object(file, group, &object);
    if (problem)
        return problem;
    H5G_info_t info = {0};
    problem = H5Gget_info(object, &info) < 0 ? damaged : NULL;
    *count = (int64_t)info.nlinks;
    H5Oclose(object);
    return problem;
}

/* ---- Strings ---- */

/* Each of the `count` cells is a pointer to a string, or else `width` bytes of one. */
static const char *join(void *cells, size_t width, bool are_pointers, int64_t count,
                        char **strings) {
    size_t bytes = 0;
    FILE *out = open_memstream(strings, &bytes);
    if (!out)
        return no_memory;
    for (int64_t i = 0; i < count; i++) {
        const char *text = are_pointers ? ((char **)cells)[i] : (char *)cells + (size_t)i * width;
        if (text)
            fwrite(text, 1, are_pointers ? strlen(text) : strnlen(text, width), out);
        fputc('\0', out);
    }
    return fclose(out) == 0 ? NULL : no_memory;
}

static const char *read_cells(hid_t attribute, hid_t type, int64_t count, char **strings) {
    const bool are_pointers = H5Tis_variable_str(type) > 0;
    const size_t width = are_pointers ? sizeof(char *) : H5Tget_size(type);
    if (count < 0 || count > MGPU_MAX_TENSORS || width > MGPU_MAX_SETTINGS_BYTES ||
        count * (int64_t)width > MGPU_MAX_SETTINGS_BYTES)
        return "has an attribute that is too large";
    if (count > 0 && H5Tget_class(type) != H5T_STRING) /* an empty list has floats */
        return damaged;
    void *cells = calloc((size_t)count + 1, width);
    if (!cells)
        return no_memory;
    const char *problem = count > 0 && H5Aread(attribute, type, cells) < 0
                              ? damaged
                              : join(cells, width, are_pointers, count, strings);
    for (int64_t i = 0; are_pointers && i < count; i++)
        H5free_memory(((char **)cells)[i]);
    free(cells);
    return problem;
}

static const char *read_strings(int64_t file, const char *path, const char *name, char **strings,
                                int64_t *count) {
    *strings = NULL;
    *count = 0;
    hid_t object;
    const char *problem = open_object(file, path, &object);
    if (problem)
        return problem;
    if (H5Aexists(object, name) != 0) {
        const hid_t attribute = H5Aopen(object, name, H5P_DEFAULT);
        const hid_t type = H5Aget_type(attribute), space = H5Aget_space(attribute);
        *count = H5Sget_simple_extent_npoints(space);
        problem = type < 0 ? damaged : read_cells(attribute, type, *count, strings);
        H5Sclose(space);
        H5Tclose(type);
        H5Aclose(attribute);
    }
    H5Oclose(object);
    return problem;
}

/* ---- Arrays ---- */

static const char *check_storage(hid_t dataset) {
    const hid_t properties = H5Dget_create_plist(dataset);
    if (properties < 0)
        return "is no array";
    const bool is_external = hdf5_is_stored_elsewhere(properties);
    H5Pclose(properties);
    if (is_external)
        return "is stored in another file, which mgpu does not open";
    const hid_t type = H5Dget_type(dataset);
    const bool is_float = H5Tget_class(type) == H5T_FLOAT && H5Tget_size(type) <= sizeof(double);
    H5Tclose(type);
    return is_float ? NULL : "is not of 16-, 32- or 64-bit IEEE floats";
}

static int64_t read_shape(hid_t dataset, mgpu_array *array) {
    _Static_assert(H5S_MAX_RANK <= MGPU_MAX_RANK, "any data set's shape fits");
    hsize_t shape[H5S_MAX_RANK];
    const hid_t space = H5Dget_space(dataset);
    array->rank = H5Sget_simple_extent_dims(space, shape, NULL);
    H5Sclose(space);
    int64_t bytes = array->type == MGPU_ELEMENT_F64 ? sizeof(double) : sizeof(float);
    for (int i = 0; i < array->rank; i++) {
        array->shape[i] = shape[i] > INT64_MAX ? INT64_MAX : (int64_t)shape[i];
        bytes = mgpu_size_mul(bytes, array->shape[i]);
    }
    return bytes;
}

static const char *read_elements(hid_t dataset, int64_t most_bytes, mgpu_array *array) {
    const int64_t bytes = read_shape(dataset, array);
    if (array->rank < 0)
        return damaged;
    if (bytes > most_bytes)
        return NULL;
    if (H5Dget_storage_size(dataset) == 0) /* it would read as zeros */
        return "holds no data";
    if (!(array->data = malloc((size_t)bytes + 1)))
        return no_memory;
    const hid_t type = array->type == MGPU_ELEMENT_F64 ? H5T_NATIVE_DOUBLE : H5T_NATIVE_FLOAT;
    return H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, array->data) < 0 ? damaged : NULL;
}

static const char *read_array(int64_t file, const char *path, int64_t most_bytes,
                              mgpu_array *array) {
    hid_t dataset;
    const char *problem = open_object(file, path, &dataset);
    if (problem)
        return problem;
    problem = check_storage(dataset);
    if (!problem)
        problem = read_elements(dataset, most_bytes, array);
    H5Oclose(dataset);
    return problem;
}

MGPU_API const hdf5_plugin mgpu_hdf5_plugin = {open_image, close_image, count_members, read_strings,
                                               read_array};
