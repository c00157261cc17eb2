#include "host/core/sizes.h"
#include "tests/fuzz/harness.h"
#include "tests/fuzz/modules/outlines.h"

enum { LONGEST = 16 };

static json_int_t size_in(const json_t *dims, const char *name) {
    return json_integer_value(json_object_get(dims, name)) % LONGEST;
}

/* As libnetcdf takes those of a type. A string fills the last dimension. */
typedef union cells {
    double numbers[MOST_ELEMENTS];
    const char *strings[MOST_ELEMENTS];
    char characters[MOST_ELEMENTS];
} cells;

static void fill(const json_t *values, size_t count, size_t width, cells *c) {
    for (size_t i = 0; i < count; i++) {
        if (outline_type(values) == NC_STRING)
            c->strings[i] = outline_text(values, i);
        else if (outline_type(values) != NC_CHAR)
            c->numbers[i] = outline_number(values, i);
        else if (i % width == 0)
            strncpy(c->characters + i, outline_text(values, i / width), width);
    }
}

static void put_attribute(int group, int id, const char *name, const json_t *values) {
    const int type = outline_type(values);
    const size_t count = (size_t)mgpu_min(MOST_ELEMENTS, (int64_t)outline_count(values));
    cells c;
    fill(values, count, 1, &c);
    const char *text = outline_text(values, 0);
    (void)(type == NC_CHAR     ? nc_put_att_text(group, id, name, strlen(text), text)
           : type == NC_STRING ? nc_put_att_string(group, id, name, count, c.strings)
                               : nc_put_att_double(group, id, name, type, count, c.numbers));
}

/* Makes the groups that `path` starts with, and leaves it at the name. */
static int group_of(int group, char **path) {
    while (strchr(*path, '/')) {
        const char *name = strsep(path, "/");
        if (nc_inq_grp_ncid(group, name, &group) != NC_NOERR)
            (void)nc_def_grp(group, name, &group);
    }
    return group;
}

typedef struct variable {
    int group, id, rank, dims[MOST_AXES];
    size_t shape[MOST_AXES], count;
} variable;

static bool find_shape(const json_t *sizes, const json_t *names, variable *v) {
    v->count = 1;
    for (; v->rank < mgpu_min(MOST_AXES, (int64_t)json_array_size(names)); v->rank++) {
        const char *name = json_string_value(json_array_get(names, (size_t)v->rank));
        if (!name || nc_inq_dimid(v->group, name, &v->dims[v->rank]) != NC_NOERR)
            return false;
        v->count *= v->shape[v->rank] = (size_t)llabs(size_in(sizes, name));
    }
    return v->count <= MOST_ELEMENTS;
}

static void define(variable *v, const json_t *outline) {
    size_t chunk[MOST_AXES];
    for (int i = 0; i < MOST_AXES; i++)
        chunk[i] = (size_t)llabs(size_in(outline, "chunk"));
    if (*chunk > 0 && v->rank > 0)
        (void)nc_def_var_chunking(v->group, v->id, NC_CHUNKED, chunk);
    json_t *attributes = json_object_get(outline, "attributes"), *values;
    const char *name;
    json_object_foreach(attributes, name, values) {
        put_attribute(v->group, v->id, name, values);
    }
}

static void put_variable(int file, const char *path, const json_t *sizes, const json_t *outline) {
    char copy[NC_MAX_NAME], *name = copy;
    snprintf(copy, sizeof copy, "%s", path);
    const json_t *values = json_object_get(outline, "values");
    const int type = outline_type(values);
    (void)nc_redef(file);
    variable v = {.group = group_of(file, &name)};
    if (!find_shape(sizes, json_object_get(outline, "dims"), &v) ||
        nc_def_var(v.group, name, type, v.rank, v.dims, &v.id) != NC_NOERR)
        return;
    define(&v, outline);
    if (nc_enddef(file) != NC_NOERR || outline_count(values) == 0 || v.count == 0)
        return;
    cells c;
    fill(values, v.count, v.rank > 0 ? v.shape[v.rank - 1] : 1, &c);
    const size_t start[MOST_AXES] = {0};
    (void)(type == NC_CHAR || type == NC_STRING
               ? nc_put_vara(v.group, v.id, start, v.shape, &c)
               : nc_put_vara_double(v.group, v.id, start, v.shape, c.numbers));
}

void write_netcdf(const char *path, int format, const json_t *outline) {
    int file, id;
    CHECK(nc_create(path, format, &file) == NC_NOERR);
    json_t *sizes = json_object_get(outline, "dims"),
           *variables = json_object_get(outline, "variables"), *value;
    const char *name;
    json_object_foreach(sizes, name, value) {
        (void)nc_def_dim(file, name, (size_t)mgpu_max(size_in(sizes, name), NC_UNLIMITED), &id);
    }
    json_object_foreach(variables, name, value) {
        put_variable(file, name, sizes, value);
    }
    const int code = nc_enddef(file); /* a close that fails leaves its id in use */
    (void)(code == NC_NOERR || code == NC_ENOTINDEFINE ? nc_close(file) : nc_abort(file));
}
