#include <hdf5.h>

#include "host/core/buffer.h"
#include "host/core/sizes.h"
#include "tests/fuzz/harness.h"
#include "tests/fuzz/modules/outlines.h"

/* The caller closes it. */
static hid_t type_of(const json_t *values) {
    const hid_t types[] = {
        [NC_BYTE] = H5T_STD_I8LE,   [NC_CHAR] = H5T_C_S1,        [NC_SHORT] = H5T_STD_I16BE,
        [NC_INT] = H5T_STD_I32LE,   [NC_FLOAT] = H5T_IEEE_F32LE, [NC_DOUBLE] = H5T_IEEE_F64LE,
        [NC_UBYTE] = H5T_STD_U8LE,  [NC_USHORT] = H5T_STD_U16LE, [NC_UINT] = H5T_STD_U32LE,
        [NC_INT64] = H5T_STD_I64LE, [NC_UINT64] = H5T_STD_U64LE, [NC_STRING] = H5T_C_S1};
    const int kind = outline_type(values);
    const hid_t type = H5Tcopy(types[kind]);
    if (kind == NC_CHAR || kind == NC_STRING)
        H5Tset_size(type, kind == NC_STRING ? H5T_VARIABLE : strlen(outline_text(values, 0)) + 1);
    return type;
}

/* Gives the type that they have in `cells`. */
static hid_t fill(const json_t *values, hid_t type, size_t count, mgpu_buffer *cells) {
    const int kind = outline_type(values);
    for (size_t i = 0; i <= count; i++) {
        const char *text = outline_text(values, i);
        if (kind == NC_CHAR)
            strncpy(mgpu_buffer_grow(cells, H5Tget_size(type)), text, H5Tget_size(type));
        else if (kind == NC_STRING)
            mgpu_buffer_add(cells, &text, sizeof text);
        else
            mgpu_buffer_add(cells, &(double){outline_number(values, i)}, sizeof(double));
    }
    return kind == NC_CHAR || kind == NC_STRING ? type : H5T_NATIVE_DOUBLE;
}

static void write_attribute(hid_t object, const char *name, const json_t *values) {
    const hsize_t count = outline_count(values);
    const hid_t type = type_of(values), space = json_is_string(values)
                                                    ? H5Screate(H5S_SCALAR)
                                                    : H5Screate_simple(1, &count, NULL);
    const hid_t attribute = H5Acreate2(object, name, type, space, H5P_DEFAULT, H5P_DEFAULT);
    mgpu_buffer cells = {0};
    const hid_t in_memory = fill(values, type, count, &cells);
    H5Awrite(attribute, in_memory, cells.data);
    mgpu_buffer_free(&cells);
    H5Aclose(attribute);
    H5Sclose(space);
    H5Tclose(type);
}

static hid_t write_dataset(hid_t file, const char *path, hid_t links, const json_t *outline) {
    const json_t *sizes = json_object_get(outline, "shape"),
                 *values = json_object_get(outline, "values");
    const int rank = (int)mgpu_min(MOST_AXES, (int64_t)json_array_size(sizes));
    hsize_t shape[MOST_AXES], count = 1;
    for (int i = 0; i < rank; i++)
        count *= shape[i] = (uint8_t)json_integer_value(json_array_get(sizes, (size_t)i));
    if (count > MOST_ELEMENTS)
        return -1;
    const hid_t type = type_of(values), space = H5Screate_simple(rank, shape, NULL);
    const hid_t dataset = H5Dcreate2(file, path, type, space, links, H5P_DEFAULT, H5P_DEFAULT);
    mgpu_buffer cells = {0};
    const hid_t in_memory = fill(values, type, count, &cells);
    if (values)
        H5Dwrite(dataset, in_memory, H5S_ALL, H5S_ALL, H5P_DEFAULT, cells.data);
    mgpu_buffer_free(&cells);
    H5Sclose(space);
    H5Tclose(type);
    return dataset;
}

static void write_object(hid_t file, const char *path, hid_t links, const json_t *outline) {
    hid_t object = json_object_get(outline, "shape")
                       ? write_dataset(file, path, links, outline)
                       : H5Gcreate2(file, path, links, H5P_DEFAULT, H5P_DEFAULT);
    object = object < 0 ? H5Oopen(file, path, H5P_DEFAULT) : object;
    json_t *attributes = json_object_get(outline, "attributes"), *values;
    const char *name;
    json_object_foreach(attributes, name, values) {
        write_attribute(object, name, values);
    }
    H5Oclose(object);
}

void write_hdf5(const char *path, json_t *objects) {
    H5Eset_auto2(H5E_DEFAULT, NULL, NULL);
    const hid_t file = H5Fcreate(path, H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT);
    const hid_t links = H5Pcreate(H5P_LINK_CREATE);
    CHECK(file >= 0 && H5Pset_create_intermediate_group(links, 1) >= 0);
    const char *name;
    json_t *outline;
    json_object_foreach(objects, name, outline) {
        write_object(file, name, links, outline);
    }
    H5Pclose(links);
    CHECK(H5Fclose(file) >= 0);
}
