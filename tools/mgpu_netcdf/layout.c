#include "tools/mgpu_netcdf/layout.h"

#include <inttypes.h>

#include "host/data/schema.h"

bool layout_side_has(const layout *l, int side, const char *name) {
    for (const field *f = l->fields; f < l->fields + l->count; f++)
        if (f->side == side && dimensions_have(&f->variable.dims, name))
            return true;
    return false;
}

/* ---- The variables ---- */

/* libnetcdf numbers them anew in each file, so they are known by their places. */
static mgpu_status name_as_before(variable *v, const json_t *names) {
    if (!names || v->dims.count == 0 || !dimension_is_unnamed(v->dims.list))
        return MGPU_OK;
    MGPU_REQUIRE(mgpu_list_length(names) == v->dims.count,
                 "%s: %s has %d dimensions, where it had %" PRId64
                 " in the first file or in training; give it the same",
                 v->file->path, v->name, v->dims.count, mgpu_list_length(names));
    for (int i = 0; i < v->dims.count; i++)
        v->dims.list[i] = dimension_called(mgpu_name_at(names, i), v->dims.list[i].size);
    return MGPU_OK;
}

static mgpu_status take_field(const netcdf_file *file, const json_t *wanted, field *f) {
    variable *v = &f->variable;
    const char *name = mgpu_json_string_at(wanted, "name");
    MGPU_TRY(variable_find(file, name, v));
    const char *fault = mgpu_json_string_at(file->faults, v->name);
    MGPU_REQUIRE(!*fault, "%s: %s %s", file->path, v->name, fault);
    if (v->id < 0)
        return variables_refuse(file, "has no variable '%.200s'", name);
    MGPU_REQUIRE(
        v->element != MGPU_ELEMENT_OTHER,
        "%s: %s is of a compound or other type that mgpu does not read; save it as numbers",
        file->path, v->name);
    MGPU_REQUIRE(v->element != MGPU_ELEMENT_STRING || f->side == NETCDF_TARGETS,
                 "%s: %s holds texts, which only labels may be; leave it out of the inputs",
                 file->path, v->name);
    return encoding_of(v, &f->encoding);
}

static mgpu_status take_fields(const netcdf_file *file, const json_t *selection, layout *l) {
    int64_t bytes = 0;
    for (int side = 0; side < NETCDF_SIDES; side++) {
        const json_t *list = json_object_get(selection, netcdf_side_key(side));
        for (size_t i = 0; i < json_array_size(list); i++) {
            field *f = &l->fields[l->count++];
            variable *v = &f->variable;
            f->side = side;
            MGPU_TRY(take_field(file, json_array_get(list, i), f));
            MGPU_TRY(variable_check_size(v, &bytes));
            if (v->type == NC_CHAR)
                f->text_bytes = v->dims.count > 0 ? v->dims.list[--v->dims.count].size : 1;
            MGPU_TRY(name_as_before(v, json_object_get(json_array_get(list, i), "dims")));
            for (const field *other = l->fields; other < f; other++)
                MGPU_REQUIRE(strcmp(other->variable.name, v->name) != 0,
                             "the variable %s of %s is chosen twice", v->name, file->path);
        }
    }
    return MGPU_OK;
}

/* ---- Unnamed dimensions ---- */

static bool is_unnamed_row(const layout *l, const dimension *d) {
    return dimension_is_unnamed(d) && !dimensions_have(&l->features, d->name);
}

/* Each group has its own, which are one if their lengths are. */
static void unify_with(const layout *l, field *f, const field *earlier) {
    dimensions *mine = &f->variable.dims;
    const dimensions *theirs = &earlier->variable.dims;
    for (dimension *d = mine->list; d < mine->list + mine->count; d++)
        for (const dimension *e = theirs->list; e < theirs->list + theirs->count; e++)
            if (is_unnamed_row(l, d) && is_unnamed_row(l, e) && d->size == e->size &&
                !dimensions_have(theirs, d->name) && !dimensions_have(mine, e->name))
                *d = *e;
}

static void unify_groups(layout *l) {
    for (int i = 1; i < l->count; i++)
        for (int earlier = i - 1; earlier >= 0; earlier--)
            unify_with(l, &l->fields[i], &l->fields[earlier]);
}

/* How many dimensions all the variables start with, if all are unnamed; else 0. */
static int shared_unnamed_start(const layout *l) {
    const dimensions *first = &l->fields->variable.dims;
    int shared = first->count;
    for (const field *f = l->fields; f < l->fields + l->count; f++) {
        const dimensions *dims = &f->variable.dims;
        int same = 0;
        while (same < shared && dimensions_find(dims, first->list[same].name) == same &&
               dimension_is_unnamed(&dims->list[same]))
            same++;
        shared = same;
    }
    return shared;
}

static bool sides_differ(const layout *l) {
    for (const field *f = l->fields; f < l->fields + l->count; f++)
        for (int i = 0; i < f->variable.dims.count; i++)
            if (!layout_side_has(l, !f->side, f->variable.dims.list[i].name))
                return l->fields[l->count - 1].side == NETCDF_TARGETS;
    return false;
}

/* x[rows, 5] and y[rows, 2] from h5py mean what they do in NumPy. */
static mgpu_status guess_features(layout *l, bool as_arrays) {
    const int shared = shared_unnamed_start(l);
    if (shared == 0 || !(as_arrays || sides_differ(l)))
        return MGPU_OK;
    for (const field *f = l->fields; f < l->fields + l->count; f++)
        for (int i = as_arrays ? 1 : shared; i < f->variable.dims.count; i++)
            MGPU_TRY(dimensions_add(&l->features, f->variable.dims.list[i]));
    return MGPU_OK;
}

static mgpu_status require_no_twins(const layout *l, const variable *v) {
    for (const dimension *d = v->dims.list; d < v->dims.list + v->dims.count; d++)
        for (const dimension *e = l->rows.list; e < l->rows.list + l->rows.count; e++)
            MGPU_REQUIRE(!is_unnamed_row(l, d) || !dimension_is_unnamed(e) || d->size != e->size ||
                             dimensions_have(&v->dims, e->name),
                         "%s does not name its dimensions, and two have the length %" PRId64
                         ", so %s could lie along either; attach dimension scales, or give one in "
                         "--feature-dims",
                         v->file->path, d->size, v->name);
    return MGPU_OK;
}

/* ---- Rows and columns ---- */

static mgpu_status find_columns(layout *l, field *f, const char *path) {
    const variable *v = &f->variable;
    for (int i = 0; i < v->dims.count; i++)
        MGPU_REQUIRE(dimensions_find(&v->dims, v->dims.list[i].name) == i,
                     "%s: %s has the dimension %s twice; rename one", path, v->name,
                     v->dims.list[i].name);
    for (int i = 0; i < l->features.count; i++) {
        const int axis = dimensions_find(&v->dims, l->features.list[i].name);
        if (axis >= 0)
            MGPU_TRY(dimensions_add(&f->features, v->dims.list[axis]));
    }
    f->first_column = l->columns[f->side];
    f->columns = dimensions_product(&f->features, 0);
    l->columns[f->side] = mgpu_size_add(f->first_column, f->columns);
    MGPU_REQUIRE(f->columns > 0, "%s: %s is empty along --feature-dims; leave it out", path,
                 v->name);
    MGPU_REQUIRE(l->columns[f->side] <= MGPU_MAX_COLUMNS,
                 "%s: %s makes more than the %d columns that there may be; give fewer "
                 "--feature-dims",
                 path, v->name, MGPU_MAX_COLUMNS);
    return MGPU_OK;
}

static mgpu_status add_row_dims(layout *l, const variable *v) {
    for (const dimension *d = v->dims.list; d < v->dims.list + v->dims.count; d++) {
        if (dimensions_have(&l->features, d->name))
            continue;
        MGPU_TRY(dimensions_add(&l->rows, *d));
        const int64_t size = l->rows.list[dimensions_find(&l->rows, d->name)].size;
        MGPU_REQUIRE(size == d->size,
                     "%s: %s has %" PRId64 " along %s, and another variable has %" PRId64
                     "; choose variables on one grid",
                     v->file->path, v->name, d->size, d->name, size);
    }
    return MGPU_OK;
}

static int row_rank(const field *f) {
    return f->variable.dims.count - f->features.count;
}

/* The first of the rows' dimensions along which it is repeated, or NULL. */
static const dimension *repeated_along(const layout *l, const field *f) {
    for (const dimension *d = l->rows.list; d < l->rows.list + l->rows.count; d++)
        if (d->size > 1 && !dimensions_have(&f->variable.dims, d->name))
            return d;
    return NULL;
}

/* Else every point of one grid would meet every point of another, as on a staggered one. Inputs
 * alone may be just the coordinates of a grid to predict on. */
static mgpu_status require_one_grid(const layout *l, const field *widest) {
    for (const field *f = l->fields; f < l->fields + l->count; f++)
        if (!repeated_along(l, f) || l->columns[NETCDF_TARGETS] == 0)
            return MGPU_OK;
    return variables_refuse(
        widest->variable.file,
        "has the chosen variables on different grids, since %.200s lacks %.80s; "
        "put them on one, or give the dimensions that differ in --feature-dims",
        widest->variable.name, repeated_along(l, widest)->name);
}

/* The first variable that has most of them gives their order, unless `order` does. */
static mgpu_status find_rows(layout *l, const json_t *order) {
    const field *widest = l->fields;
    for (const field *f = l->fields; f < l->fields + l->count; f++)
        widest = row_rank(f) > row_rank(widest) ? f : widest;
    MGPU_TRY(add_row_dims(l, &widest->variable));
    for (const field *f = l->fields; f < l->fields + l->count; f++)
        MGPU_TRY(add_row_dims(l, &f->variable));
    for (int i = 0; i < mgpu_min(l->rows.count, mgpu_list_length(order)); i++) {
        const int place = dimensions_find(&l->rows, mgpu_name_at(order, i));
        const dimension displaced = l->rows.list[i];
        if (place > i) {
            l->rows.list[i] = l->rows.list[place];
            l->rows.list[place] = displaced;
        }
    }
    if (l->rows.count > row_rank(widest) && dimension_is_unnamed(&l->rows.list[l->rows.count - 1]))
        return variables_refuse(
            widest->variable.file,
            "has other lengths in %s than in the other chosen variables; give each a row "
            "for every sample, and its other dimensions in --feature-dims",
            widest->variable.name);
    for (const field *f = l->fields; !order && f < l->fields + l->count; f++)
        MGPU_TRY(require_no_twins(l, &f->variable));
    return require_one_grid(l, widest);
}

mgpu_status layout_make(const netcdf_file *file, const json_t *selection, bool as_arrays,
                        layout *l) {
    const size_t inputs = json_array_size(json_object_get(selection, "inputs")),
                 targets = json_array_size(json_object_get(selection, "targets"));
    *l = (layout){0};
    MGPU_REQUIRE(inputs + targets <= MGPU_MAX_NAMED_RANGES,
                 "at most %d variables of %s may be chosen; join them along a dimension",
                 MGPU_MAX_NAMED_RANGES, file->path);
    if (!(l->fields = calloc(inputs + targets + 1, sizeof *l->fields)))
        return MGPU_OUT_OF_MEMORY(file->path);
    MGPU_TRY(take_fields(file, selection, l));
    MGPU_REQUIRE(l->count > 0, "no variable of %s is chosen; give --input-columns", file->path);
    const json_t *features = json_object_get(selection, "feature_dims"),
                 *order = json_object_get(selection, "row_dims");
    for (int64_t i = 0; i < mgpu_list_length(features); i++)
        MGPU_TRY(dimensions_add(&l->features, dimension_called(mgpu_name_at(features, i), 0)));
    if (!order)
        unify_groups(l);
    if (!features)
        MGPU_TRY(guess_features(l, as_arrays));
    for (int i = 0; i < l->count; i++)
        MGPU_TRY(find_columns(l, &l->fields[i], file->path));
    return find_rows(l, order);
}

void layout_free(layout *l) {
    free(l->fields);
    l->fields = NULL;
}
