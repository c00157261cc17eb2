/* Columns of predictions as variables on a grid. */
#include <ctype.h>
#include <math.h>

#include "tools/mgpu_netcdf/define.h"
#include "tools/mgpu_netcdf/jobs.h"
#include "tools/mgpu_netcdf/plugin.h"

enum { SLAB_ELEMENTS = 1 << 18, LONGEST_NAME = NC_MAX_NAME - 32 };

typedef struct writer {
    const netcdf_write_job *job;
    netcdf_file file;
    dimensions rows;
    /* Of the variable in hand. */
    variable variable;
    int64_t first, strides[MGPU_MAX_RANK]; /* in the job's values, for each of its dimensions */
    int64_t offsets[SLAB_ELEMENTS];
    double values[SLAB_ELEMENTS];
} writer;

/* ---- Dimensions ---- */

static dimension dimension_from(const json_t *json) {
    dimension d =
        dimension_called(mgpu_json_string_at(json, "name"), netcdf_integer_at(json, "size"));
    d.is_unlimited = json_is_true(json_object_get(json, "unlimited"));
    return d;
}

static mgpu_status add_dimension(writer *w, dimension d, int64_t stride) {
    MGPU_TRY(dimensions_add(&w->variable.dims, d));
    w->strides[w->variable.dims.count - 1] = stride;
    return MGPU_OK;
}

static mgpu_status add_row_dimension(writer *w, int index) {
    return add_dimension(w, w->rows.list[index],
                         dimensions_product(&w->rows, index + 1) * w->job->values->shape[1]);
}

/* The input may have another of that name, such as its own "member". */
static mgpu_status add_feature(writer *w, const json_t *feature) {
    dimension d = dimension_from(feature);
    while (dimensions_have(&w->rows, d.name) || dimensions_have(&w->variable.dims, d.name) ||
           !dimension_fits(&w->file, &d)) {
        const size_t length = strlen(d.name);
        MGPU_REQUIRE(length < NC_MAX_NAME, "the name of the dimension %s is too long", d.name);
        memcpy(d.name + length, "_", 2);
    }
    return add_dimension(w, d, netcdf_integer_at(feature, "stride"));
}

static const json_t *feature_named(const json_t *features, const json_t *name) {
    for (size_t i = 0; i < json_array_size(features); i++)
        if (json_equal(json_object_get(json_array_get(features, i), "name"), name))
            return json_array_get(features, i);
    return NULL;
}

/* Features keep the places that they had in training, as lev does in (time, lev, lat, lon), unless
 * there are now fewer rows' dimensions. Those that it did not have come last. */
static mgpu_status choose_dimensions(writer *w, const json_t *described) {
    const json_t *features = json_object_get(described, "features"),
                 *places = json_object_get(described, "dims");
    int row = 0, row_places = 0;
    for (size_t i = 0; i < json_array_size(places); i++)
        row_places += !feature_named(features, json_array_get(places, i));
    for (; row < w->rows.count - row_places || (row < w->rows.count && w->rows.count < row_places);
         row++)
        MGPU_TRY(add_row_dimension(w, row));
    for (size_t i = 0; i < json_array_size(places); i++) {
        const json_t *feature = feature_named(features, json_array_get(places, i));
        if (feature || row < w->rows.count)
            MGPU_TRY(feature ? add_feature(w, feature) : add_row_dimension(w, row++));
    }
    for (size_t i = 0; i < json_array_size(features); i++)
        if (!netcdf_list_has(places, json_object_get(json_array_get(features, i), "name")))
            MGPU_TRY(add_feature(w, json_array_get(features, i)));
    return MGPU_OK;
}

/* ---- Names and attributes ---- */

/* A table's header may be any text. */
static void make_legal(char *name) {
    for (char *c = name; *c; c++)
        if (*c == '/' || iscntrl((unsigned char)*c) || (*c == ' ' && !c[1]) ||
            (c == name && isascii(*c) && !isalnum((unsigned char)*c)))
            *c = '_';
}

/* Only a variable from NetCDF has groups. A coordinate may have its name already. */
static mgpu_status choose_name(writer *w, const json_t *described) {
    variable *v = &w->variable;
    char path[sizeof v->name], *rest = path;
    snprintf(path, sizeof path, "%s", mgpu_json_string_at(described, "name"));
    while (json_object_get(described, "dims") && strchr(rest, '/')) {
        const char *group = strsep(&rest, "/");
        if (nc_inq_grp_ncid(v->group, group, &v->group) != NC_NOERR)
            MGPU_TRY(file_check(v->file, nc_def_grp(v->group, group, &v->group), group));
    }
    make_legal(rest);
    int id;
    const bool is_taken = nc_inq_varid(v->group, rest, &id) == NC_NOERR ||
                          nc_inq_dimid(v->group, rest, &id) == NC_NOERR ||
                          dimensions_have(&v->dims, rest);
    snprintf(v->name, sizeof v->name, "%.*s%s", LONGEST_NAME, rest, is_taken ? "_predicted" : "");
    return MGPU_OK;
}

static int put_attribute(const variable *v, const char *name, const json_t *value) {
    if (json_is_string(value))
        return nc_put_att_text(v->group, v->id, name, json_string_length(value),
                               json_string_value(value));
    const size_t count = json_array_size(value);
    int *numbers = calloc(count + 1, sizeof *numbers);
    for (size_t i = 0; numbers && i < count; i++)
        numbers[i] = (int)json_integer_value(json_array_get(value, i));
    const int code =
        numbers ? nc_put_att_int(v->group, v->id, name, NC_INT, count, numbers) : NC_ENOMEM;
    free(numbers);
    return code;
}

static mgpu_status put_attributes(const variable *v, const json_t *owner) {
    json_t *all = json_object_get(owner, "attributes");
    for (void *at = json_object_iter(all); at; at = json_object_iter_next(all, at))
        MGPU_TRY(file_check(v->file,
                            put_attribute(v, json_object_iter_key(at), json_object_iter_value(at)),
                            v->name));
    return MGPU_OK;
}

static double fill_of(const variable *v) {
    return v->type == NC_INT ? NC_FILL_INT : NC_FILL_DOUBLE;
}

static mgpu_status define(writer *w, const json_t *described) {
    variable *v = &w->variable;
    *v = (variable){.file = &w->file,
                    .group = w->file.id,
                    .type = w->job->as_integers                        ? NC_INT
                            : w->job->values->type == MGPU_ELEMENT_F64 ? NC_DOUBLE
                                                                       : NC_FLOAT};
    w->first = netcdf_integer_at(described, "first");
    MGPU_TRY(choose_dimensions(w, described));
    MGPU_TRY(choose_name(w, described));
    MGPU_TRY(variable_define(v));
    const double fill = fill_of(v);
    MGPU_TRY(file_check(
        v->file, nc_put_att_double(v->group, v->id, "_FillValue", v->type, 1, &fill), v->name));
    MGPU_TRY(put_attributes(v, w->job->grid));
    return put_attributes(v, described);
}

/* ---- Values, in the order of the file ---- */

static mgpu_status write_values(writer *w) {
    const variable *v = &w->variable;
    int64_t sizes[MGPU_MAX_RANK];
    for (int i = 0; i < v->dims.count; i++)
        sizes[i] = v->dims.list[i].size;
    for (slab s = slab_first(&v->dims, SLAB_ELEMENTS); s.rows > 0; slab_next(&s)) {
        box_offsets(v->dims.count, sizes, w->strides, s.first_row, s.rows, w->offsets);
        for (int64_t i = 0; i < s.rows; i++) {
            const double value = mgpu_array_get(w->job->values, w->first + w->offsets[i]);
            w->values[i] = isnan(value) ? fill_of(v) : value;
        }
        const slab_part part = slab_part_of(&s, &v->dims);
        MGPU_TRY(file_check(v->file,
                            nc_put_vara_double(v->group, v->id, part.start, part.count, w->values),
                            v->name));
    }
    return MGPU_OK;
}

static mgpu_status write_all(writer *w) {
    const json_t *dims = json_object_get(w->job->grid, "dims");
    for (size_t i = 0; i < json_array_size(dims); i++)
        MGPU_TRY(dimensions_add(&w->rows, dimension_from(json_array_get(dims, i))));
    for (size_t i = 0; i < json_array_size(w->job->variables); i++) {
        MGPU_TRY(define(w, json_array_get(w->job->variables, i)));
        MGPU_TRY(write_values(w));
    }
    return MGPU_OK;
}

mgpu_status write_variables(isolated_child *child, const void *argument, mgpu_buffer *reply) {
    (void)reply;
    writer *w = calloc(1, sizeof *w);
    if (!w)
        return MGPU_OUT_OF_MEMORY("the predictions");
    w->job = argument;
    mgpu_status status = file_open_output(child, w->job->output, true, &w->file);
    if (status == MGPU_OK)
        status = write_all(w);
    status = file_close(&w->file, status);
    free(w);
    return status;
}
