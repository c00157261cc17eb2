/* Every header is checked before any row is read, so a bad file is found in good time. */
#include "host/data/schema.h"
#include "tools/mgpu_netcdf/jobs.h"
#include "tools/mgpu_netcdf/reply.h"
#include "tools/mgpu_netcdf/selection.h"

typedef struct surveyor {
    const netcdf_survey_job *job;
    json_t *first, *stamps, *file_rows, *doubt;
    int64_t rows, chunk_bytes;
    netcdf_value_type types[NETCDF_SIDES];
} surveyor;

static mgpu_status require_names(const surveyor *s, const netcdf_file *file) {
    const bool has_inputs = json_array_size(json_object_get(s->job->wanted, "inputs")) > 0;
    const bool has_targets =
        s->job->inputs_only || json_array_size(json_object_get(s->job->wanted, "targets")) > 0;
    if (has_inputs && has_targets)
        return MGPU_OK;
    return variables_refuse(file,
                            "needs %s%s%s to name its variables, and --feature-dims for any "
                            "dimensions that make columns",
                            has_inputs ? "" : "--input-columns",
                            has_inputs || has_targets ? "" : " and ",
                            has_targets ? "" : "--label-column");
}

/* Inputs alone may lack those of the targets. */
static mgpu_status require_features(const surveyor *s, const netcdf_file *file, const layout *l) {
    for (int i = 0; !s->job->inputs_only && i < l->features.count; i++) {
        const char *name = l->features.list[i].name;
        if (!layout_side_has(l, NETCDF_INPUTS, name) && !layout_side_has(l, NETCDF_TARGETS, name))
            return variables_refuse(
                file, "has no dimension '%s', of --feature-dims, in the chosen variables", name);
    }
    return MGPU_OK;
}

/* Of a dimension that makes rows, but may have been meant to make columns. */
static const char *doubt_about(const surveyor *s, const layout *l, int axis) {
    const dimension *d = &l->rows.list[axis];
    if (s->job->inputs_only || d->size < 2)
        return NULL;
    if (!layout_side_has(l, NETCDF_INPUTS, d->name))
        return "the inputs are repeated along";
    if (!layout_side_has(l, NETCDF_TARGETS, d->name))
        return "the labels are repeated along";
    const bool are_matrices = l->rows.count == 2 && axis == 1 && dimension_is_unnamed(d) &&
                              !json_object_get(s->job->wanted, "feature_dims");
    return are_matrices ? "there is a row for each element along" : NULL;
}

static json_t *first_doubt(const surveyor *s, const layout *l, const char *path) {
    for (int i = 0; i < l->rows.count; i++) {
        const char *doubt = doubt_about(s, l, i);
        mgpu_path text;
        if (doubt &&
            mgpu_path_format(&text, "%.1024s: %s %s", path, doubt, l->rows.list[i].name) == MGPU_OK)
            return mgpu_json_text(text.text);
    }
    return NULL;
}

static netcdf_value_type wider(netcdf_value_type a, netcdf_value_type b) {
    const bool mixes = (a == NETCDF_INTEGERS && b == NETCDF_FLOATS) ||
                       (b == NETCDF_INTEGERS && a == NETCDF_FLOATS);
    return mixes ? NETCDF_DOUBLES : a > b ? a : b;
}

static mgpu_status add_types(surveyor *s, const layout *l, bool is_first) {
    for (const field *f = l->fields; f < l->fields + l->count; f++) {
        const variable *v = &f->variable;
        const bool is_text = f->encoding.type == NETCDF_TEXTS;
        MGPU_REQUIRE(!is_text || l->columns[f->side] == 1,
                     "%s: %s holds texts, so it must be the only label, with one for each row",
                     v->file->path, v->name);
        MGPU_REQUIRE(is_first || is_text == (s->types[f->side] == NETCDF_TEXTS),
                     "%s: %s holds %s, unlike in the files before it; join only files of one kind",
                     v->file->path, v->name, is_text ? "texts" : "numbers");
        s->types[f->side] = wider(s->types[f->side], f->encoding.type);
    }
    return MGPU_OK;
}

static mgpu_status take_first(surveyor *s, const netcdf_file *file, layout *l) {
    MGPU_TRY(require_names(s, file));
    MGPU_TRY(layout_make(file, s->job->wanted, s->job->as_arrays, l));
    MGPU_TRY(require_features(s, file, l));
    MGPU_TRY(selection_of(l, &s->first));
    s->doubt = first_doubt(s, l, file->path);
    return selection_require_like(s->first, file->path, s->job->of_model, NULL);
}

static mgpu_status take_later(const surveyor *s, const netcdf_file *file, layout *l) {
    MGPU_TRY(layout_make(file, s->first, false, l));
    json_t *selection;
    mgpu_status status = selection_of(l, &selection);
    if (status == MGPU_OK)
        status = selection_require_like(selection, file->path, s->first, s->job->paths->names[0]);
    json_decref(selection);
    return status;
}

static mgpu_status survey_file(surveyor *s, const netcdf_file *file, layout *l) {
    const bool is_first = !s->first;
    MGPU_TRY(is_first ? take_first(s, file, l) : take_later(s, file, l));
    const int64_t rows = dimensions_product(&l->rows, 0);
    s->rows = mgpu_size_add(s->rows, rows);
    for (int i = 0; i < l->count; i++)
        s->chunk_bytes = mgpu_max(s->chunk_bytes, variable_chunk_bytes(&l->fields[i].variable));
    if (json_array_append_new(s->file_rows, json_integer(rows)) != 0 ||
        json_array_append(s->stamps, file->stamp) != 0)
        return MGPU_OUT_OF_MEMORY(file->path);
    return add_types(s, l, is_first);
}

mgpu_status survey(isolated_child *child, const void *argument, mgpu_buffer *reply) {
    surveyor s = {.job = argument, .stamps = json_array(), .file_rows = json_array()};
    mgpu_status status = MGPU_OK;
    for (int i = 0; status == MGPU_OK && i < s.job->paths->count; i++) {
        netcdf_file file;
        layout l = {0};
        status = file_open(child, s.job->paths->names[i], &file);
        if (status == MGPU_OK)
            status = survey_file(&s, &file, &l);
        layout_free(&l);
        status = file_close(&file, status);
    }
    /* clang-format off */
    json_t *result = json_pack("{s:o*, s:I, s:o*, s:I, s:[i, i], s:o*, s:o*}",
        "selection", s.first,
        "rows", (json_int_t)s.rows,
        "file_rows", s.file_rows,
        "chunk_bytes", (json_int_t)s.chunk_bytes,
        "types", (int)s.types[NETCDF_INPUTS], (int)s.types[NETCDF_TARGETS],
        "stamps", s.stamps,
        "doubt", s.doubt);
    /* clang-format on */
    return reply_with(reply, result, status);
}
