#include "tools/mgpu_netcdf/coordinates.h"

#include "tools/mgpu_netcdf/define.h"

mgpu_status coordinates_refuse(const netcdf_file *file, const char *what) {
    return MGPU_FAIL(MGPU_ERROR_DATA,
                     "%s differs from the first file in %.300s, so one NetCDF file cannot hold the "
                     "predictions for both; predict for each on its own, or write .npy",
                     file->path, what);
}

/* ---- Whole variables, as they are stored ---- */

static mgpu_status read_whole(const variable *v, mgpu_array *bytes) {
    int64_t total = 0;
    MGPU_TRY(variable_check_size(v, &total));
    *bytes = (mgpu_array){MGPU_ELEMENT_U8, 1, .shape = {variable_bytes(v)}};
    MGPU_TRY(mgpu_array_allocate(bytes, v->name));
    file_guard(v->file, total);
    return file_check(v->file, nc_get_var(v->group, v->id, bytes->data), v->name);
}

static bool have_same_form(const variable *a, const variable *b, const char *but_along) {
    bool same = a->id >= 0 && b->id >= 0 && a->type == b->type && a->dims.count == b->dims.count;
    for (int i = 0; same && i < a->dims.count; i++) {
        const dimension *d = &a->dims.list[i];
        same = dimensions_find(&b->dims, d->name) == i &&
               (d->size == b->dims.list[i].size || strcmp(d->name, but_along) == 0);
    }
    return same;
}

static bool have_same_texts(char *const *a, char *const *b, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (strcmp(a[i] ? a[i] : "", b[i] ? b[i] : "") != 0)
            return false;
    return true;
}

/* The texts of an NC_STRING are left to the end of the process. */
mgpu_status coordinates_compare(const variable *a, const variable *b, bool *are_equal) {
    if (!(*are_equal = have_same_form(a, b, "")))
        return MGPU_OK;
    mgpu_array first = {0}, second = {0};
    mgpu_status status = read_whole(a, &first);
    if (status == MGPU_OK)
        status = read_whole(b, &second);
    if (status == MGPU_OK)
        *are_equal = a->type == NC_STRING
                         ? have_same_texts(first.data, second.data, dimensions_product(&a->dims, 0))
                         : memcmp(first.data, second.data, (size_t)variable_bytes(a)) == 0;
    mgpu_array_free(&first);
    mgpu_array_free(&second);
    return status;
}

/* ---- Copying ---- */

static variable as_joined(const variable *from, const joint *j) {
    variable v = *from;
    if (j->is_new && v.dims.count == 0)
        v.dims.list[v.dims.count++] = dimension_called(j->along.name, 1);
    return v;
}

/* The terms of a formula are data, which the output lacks. */
static mgpu_status copy_attributes(const variable *from, const variable *to) {
    int count;
    MGPU_TRY(file_check(from->file, nc_inq_varnatts(from->group, from->id, &count), from->name));
    for (int i = 0; i < count; i++) {
        char name[NC_MAX_NAME + 1];
        MGPU_TRY(
            file_check(from->file, nc_inq_attname(from->group, from->id, i, name), from->name));
        if (strcmp(name, "formula_terms") != 0) /* and one of a user's type cannot be copied */
            (void)nc_copy_att(from->group, from->id, name, to->group, to->id);
    }
    return MGPU_OK;
}

mgpu_status coordinate_define(const variable *from, const netcdf_file *output, const joint *j) {
    variable to = as_joined(from, j);
    to.file = output;
    to.group = output->id;
    for (dimension *d = to.dims.list; d < to.dims.list + to.dims.count; d++)
        *d = strcmp(d->name, j->along.name) == 0 ? j->along : dimension_called(d->name, d->size);
    file_guard(from->file, 0);
    MGPU_TRY(variable_define(&to));
    return copy_attributes(from, &to);
}

static mgpu_status write_part(const variable *from, const variable *to, const joint *j) {
    size_t start[MGPU_MAX_RANK], count[MGPU_MAX_RANK];
    for (int i = 0; i < from->dims.count; i++) {
        start[i] = strcmp(from->dims.list[i].name, j->along.name) == 0 ? (size_t)j->start : 0;
        count[i] = (size_t)from->dims.list[i].size;
    }
    mgpu_array bytes = {0};
    mgpu_status status = read_whole(from, &bytes);
    file_guard(to->file, 0);
    if (status == MGPU_OK)
        status = file_check(to->file, nc_put_vara(to->group, to->id, start, count, bytes.data),
                            to->name);
    mgpu_array_free(&bytes);
    return status;
}

/* CF has two names for several, and a default. */
static attribute_text calendar_of(const variable *v) {
    static const char *const names[] = {"standard, gregorian", "noleap, 365_day",
                                        "all_leap, 366_day"};
    attribute_text calendar = variable_text(v, "calendar");
    for (char *c = calendar.text; *c; c++)
        *c = mgpu_lower(*c);
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (!*calendar.text || mgpu_is_one_of(mgpu_text_of(calendar.text), names[i]))
            snprintf(calendar.text, sizeof calendar.text, "%s", names[i]);
    return calendar;
}

/* Times since another date or in another calendar, or numbers that are packed in another way, would
 * change their meaning. */
static bool have_same_meaning(const variable *a, const variable *b) {
    static const char *const numbers[] = {"scale_factor", "add_offset"};
    bool same = strcmp(variable_text(a, "units").text, variable_text(b, "units").text) == 0 &&
                strcmp(calendar_of(a).text, calendar_of(b).text) == 0;
    for (size_t i = 0; same && i < sizeof numbers / sizeof *numbers; i++) {
        double values[2] = {0};
        const variable *const both[] = {a, b};
        for (int k = 0; k < 2; k++) {
            size_t length;
            if (nc_inq_attlen(both[k]->group, both[k]->id, numbers[i], &length) == NC_NOERR &&
                length == 1)
                (void)nc_get_att_double(both[k]->group, both[k]->id, numbers[i], &values[k]);
        }
        same = values[0] == values[1];
    }
    return same;
}

mgpu_status coordinate_copy(const variable *from, const netcdf_file *output, const joint *j,
                            bool is_first) {
    const variable joined = as_joined(from, j);
    variable to;
    MGPU_TRY(variable_find(output, mgpu_path_base(from->name), &to));
    const bool is_along = dimensions_have(&joined.dims, j->along.name);
    bool fits = have_same_form(&joined, &to, j->along.name);
    if (fits && !is_first && !is_along)
        MGPU_TRY(coordinates_compare(from, &to, &fits));
    if (fits && (is_first || have_same_meaning(from, &to)))
        return is_first || is_along ? write_part(&joined, &to, j) : MGPU_OK;
    mgpu_path what;
    MGPU_TRY(
        mgpu_path_format(&what, "the %scoordinate %s", fits ? "units of the " : "", from->name));
    return coordinates_refuse(from->file, what.text);
}
