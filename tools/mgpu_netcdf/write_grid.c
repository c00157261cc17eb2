/* The dimensions and coordinates of a file of predictions. */
#include "host/data/schema.h"
#include "tools/mgpu_netcdf/coordinates.h"
#include "tools/mgpu_netcdf/define.h"
#include "tools/mgpu_netcdf/jobs.h"
#include "tools/mgpu_netcdf/layout.h"
#include "tools/mgpu_netcdf/reply.h"
#include "tools/mgpu_netcdf/selection.h"

typedef struct writer {
    isolated_child *child;
    const netcdf_grid_job *job;
    netcdf_file output;
    dimensions first_rows; /* those of the first file */
    dimensions rows;       /* of the output */
    dimensions all;        /* and the targets' features */
    joint joint;
    json_t *coordinates; /* their names in the inputs */
    json_t *attributes;  /* for each variable */
} writer;

/* ---- The dimensions ---- */

/* Files that each have the same latitudes, say, and no time, cannot be joined along those. */
static mgpu_status repeats_first_dimension(const writer *w, const layout *l, bool *repeats) {
    *repeats = l->rows.count == 0;
    if (*repeats || l->rows.list->is_unlimited)
        return MGPU_OK;
    variable ours, theirs;
    MGPU_TRY(variable_find_coordinate(&l->fields->variable, l->rows.list, &ours));
    if (ours.id < 0)
        return MGPU_OK;
    netcdf_file second;
    mgpu_status status = file_open_surveyed(w->child, w->job->paths, w->job->survey, 1, &second);
    if (status == MGPU_OK)
        status = variable_find(&second, ours.name, &theirs);
    if (status == MGPU_OK)
        status = coordinates_compare(&ours, &theirs, repeats);
    return file_close(&second, status);
}

static mgpu_status choose_rows(writer *w, const layout *l) {
    const int files = w->job->paths->count;
    w->first_rows = l->rows;
    if (files > 1)
        MGPU_TRY(repeats_first_dimension(w, l, &w->joint.is_new));
    if (w->joint.is_new)
        MGPU_TRY(dimensions_add(&w->rows, dimension_called("file", files)));
    for (int i = 0; i < l->rows.count; i++) {
        dimension d = l->rows.list[i];
        d.is_unlimited &= w->rows.count == 0;
        MGPU_TRY(dimensions_add(&w->rows, d));
    }
    if (!w->joint.is_new)
        w->rows.list->size = w->job->rows / mgpu_max(dimensions_product(&w->rows, 1), 1);
    w->joint.along = *w->rows.list;
    w->all = w->rows;
    return MGPU_OK;
}

/* The outputs are in the order of training, and get this file's coordinate. */
static mgpu_status add_feature(writer *w, const layout *l, const json_t *feature) {
    const dimension d =
        dimension_called(mgpu_json_string_at(feature, "name"), netcdf_integer_at(feature, "size"));
    for (const field *f = l->fields; f < l->fields + l->count; f++) {
        int direction;
        MGPU_TRY(selection_direction(&f->variable, &d, &direction));
        MGPU_REQUIRE(
            direction == 0 || direction != -netcdf_integer_at(feature, "direction"),
            "%s: the coordinate %s %s, but runs the other way in the labels that the model "
            "was trained on; reverse that dimension",
            f->variable.file->path, d.name, direction > 0 ? "rises" : "falls");
    }
    return dimensions_add(&w->all, d);
}

static mgpu_status add_features_of_targets(writer *w, const layout *l) {
    for (size_t i = 0; i < json_array_size(w->job->targets); i++) {
        const json_t *features = json_object_get(json_array_get(w->job->targets, i), "features");
        for (size_t j = 0; j < json_array_size(features); j++)
            MGPU_TRY(add_feature(w, l, json_array_get(features, j)));
    }
    return MGPU_OK;
}

/* ---- Which coordinates ---- */

static bool is_on_grid(const writer *w, const variable *v) {
    bool on_grid = v->id >= 0;
    for (int i = 0; on_grid && i < v->dims.count - (v->type == NC_CHAR); i++) {
        const dimension *d = &v->dims.list[i];
        const int axis = dimensions_find(&w->all, d->name);
        on_grid = axis >= 0 &&
                  (d->size == w->all.list[axis].size || strcmp(d->name, w->joint.along.name) == 0);
    }
    return on_grid;
}

static bool is_to_copy(const writer *w, const variable *v) {
    int id;
    return v->id >= 0 && v->type <= NC_STRING && v->element != MGPU_ELEMENT_OTHER &&
           nc_inq_varid(w->output.id, mgpu_path_base(v->name), &id) != NC_NOERR;
}

static mgpu_status add_one(writer *w, const variable *v) {
    if (json_array_append_new(w->coordinates, json_string_nocheck(v->name)) != 0)
        return MGPU_OUT_OF_MEMORY(v->name);
    return coordinate_define(v, &w->output, &w->joint);
}

static mgpu_status add_with_bounds(writer *w, const variable *v) {
    MGPU_TRY(add_one(w, v));
    variable bounds;
    MGPU_TRY(variable_find_near(v, variable_text(v, "bounds").text, &bounds));
    return is_to_copy(w, &bounds) ? add_one(w, &bounds) : MGPU_OK;
}

/* Those that an attribute of an input names. `names` gets each that is added. */
static mgpu_status add_named(writer *w, const variable *input, const char *attribute,
                             mgpu_buffer *names) {
    attribute_text list = variable_text(input, attribute);
    for (char *rest = list.text; rest;) {
        variable v;
        MGPU_TRY(variable_find_near(input, strsep(&rest, " "), &v));
        if (!is_to_copy(w, &v) || !is_on_grid(w, &v))
            continue;
        MGPU_TRY(add_with_bounds(w, &v));
        mgpu_buffer_print(names, "%s%s", names->bytes ? " " : "", mgpu_path_base(v.name));
    }
    return MGPU_OK;
}

static mgpu_status add_attribute(writer *w, const layout *l, const char *attribute) {
    mgpu_buffer names = {0};
    mgpu_status status = MGPU_OK;
    for (int i = 0; status == MGPU_OK && i < l->count; i++)
        status = add_named(w, &l->fields[i].variable, attribute, &names);
    if (names.bytes > 0)
        json_object_set_new(w->attributes, attribute, json_stringn(names.data, names.bytes));
    mgpu_buffer_free(&names);
    return status;
}

static mgpu_status define_coordinates(writer *w, const layout *l) {
    for (int i = w->joint.is_new; i < w->all.count; i++) {
        const int axis = dimensions_find(&l->rows, w->all.list[i].name);
        for (const field *f = l->fields; f < l->fields + l->count; f++) {
            variable v;
            MGPU_TRY(variable_find_coordinate(
                &f->variable, axis < 0 ? &w->all.list[i] : &l->rows.list[axis], &v));
            if (is_to_copy(w, &v))
                MGPU_TRY(add_with_bounds(w, &v));
        }
    }
    MGPU_TRY(add_attribute(w, l, "coordinates"));
    return add_attribute(w, l, "grid_mapping");
}

/* ---- Copying ---- */

static mgpu_status copy_from(writer *w, const netcdf_file *file, const layout *l, bool is_first) {
    if (is_first) {
        MGPU_TRY(choose_rows(w, l));
        MGPU_TRY(add_features_of_targets(w, l));
        MGPU_TRY(define_coordinates(w, l));
    }
    for (int i = !w->joint.is_new; i < l->rows.count; i++) {
        mgpu_path what;
        MGPU_TRY(mgpu_path_format(&what, "the length of %s", l->rows.list[i].name));
        if (l->rows.list[i].size != w->first_rows.list[i].size)
            return coordinates_refuse(file, what.text);
    }
    for (int64_t i = 0; i < mgpu_list_length(w->coordinates); i++) {
        variable v;
        MGPU_TRY(variable_find(file, mgpu_name_at(w->coordinates, i), &v));
        MGPU_TRY(coordinate_copy(&v, &w->output, &w->joint, is_first));
    }
    w->joint.start += w->joint.is_new ? 1 : l->rows.list->size;
    return MGPU_OK;
}

static mgpu_status copy_from_all(writer *w) {
    const netcdf_grid_job *job = w->job;
    for (int i = 0; i < job->paths->count; i++) {
        netcdf_file file;
        layout l = {0};
        mgpu_status status = file_open_surveyed(w->child, job->paths, job->survey, i, &file);
        if (status == MGPU_OK)
            status = layout_make(&file, json_object_get(job->survey, "selection"), false, &l);
        if (status == MGPU_OK)
            status = copy_from(w, &file, &l, i == 0);
        layout_free(&l);
        MGPU_TRY(file_close(&file, status));
    }
    return MGPU_OK;
}

static json_t *describe(const dimensions *dims) {
    json_t *list = json_array();
    for (const dimension *d = dims->list; d < dims->list + dims->count; d++)
        json_array_append_new(list,
                              json_pack("{s:o, s:I, s:b}", "name", mgpu_json_text(d->name), "size",
                                        (json_int_t)d->size, "unlimited", d->is_unlimited));
    return list;
}

mgpu_status write_grid(isolated_child *child, const void *argument, mgpu_buffer *reply) {
    writer w = {
        .child = child, .job = argument, .coordinates = json_array(), .attributes = json_object()};
    mgpu_status status = file_open_output(child, w.job->output, false, &w.output);
    if (status == MGPU_OK)
        status = w.job->survey ? copy_from_all(&w)
                               : dimensions_add(&w.rows, dimension_called("row", w.job->rows));
    status = file_close(&w.output, status);
    json_decref(w.coordinates);
    return reply_with(
        reply, json_pack("{s:o, s:o}", "dims", describe(&w.rows), "attributes", w.attributes),
        status);
}
