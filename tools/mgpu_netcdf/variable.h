/* A variable of a file, and its attributes. */
#ifndef MGPU_TOOLS_MGPU_NETCDF_VARIABLE_H
#define MGPU_TOOLS_MGPU_NETCDF_VARIABLE_H

#include "host/formats/array.h"
#include "tools/mgpu_netcdf/dimensions.h"
#include "tools/mgpu_netcdf/file.h"

typedef struct variable {
    const netcdf_file *file;
    char name[MGPU_NAME_BYTES]; /* after its groups, as in "ocean/sst" */
    int group, id;
    nc_type type;
    mgpu_element element; /* STRING for characters too; OTHER if mgpu cannot read it */
    dimensions dims;
} variable;

/* Sets `id` to -1 if there is none. */
mgpu_status variable_find(const netcdf_file *file, const char *name, variable *v);

/* As CF finds a coordinate: in the group of `user`, or the nearest around it. */
mgpu_status variable_find_near(const variable *user, const char *name, variable *v);

/* The variable that has only this dimension of `user`, and its name. */
mgpu_status variable_find_coordinate(const variable *user, const dimension *d, variable *v);

/* Calls `visit` for each variable of every group. */
typedef mgpu_status (*variable_visitor)(const variable *v, void *user);
mgpu_status variables_visit(const netcdf_file *file, variable_visitor visit, void *user);

/* The failure "<file> <fault>; it has <its variables, with their dimensions>". */
mgpu_status variables_refuse(const netcdf_file *file, const char *fault, ...) MGPU_PRINTF(2, 3);

/* As stored, before any compression. */
int64_t variable_element_bytes(const variable *v);
int64_t variable_bytes(const variable *v);

/* The extents of its chunks; false if it has none. */
bool variable_chunks(const variable *v, size_t *extents);

/* 0 if it has none. */
int64_t variable_chunk_bytes(const variable *v);

/* Refuses one whose chunks do not fit in memory. It adds its bytes to `total`, which the file's
 * size must allow. */
mgpu_status variable_check_size(const variable *v, int64_t *total);

/* "" if there is no such attribute. A long one is cut short. */
typedef struct attribute_text {
    char text[1024];
} attribute_text;

attribute_text variable_text(const variable *v, const char *attribute);

#endif
