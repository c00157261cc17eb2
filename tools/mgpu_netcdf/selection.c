#include "tools/mgpu_netcdf/selection.h"

#include <ctype.h>
#include <inttypes.h>

#include "host/data/schema.h"

/* ---- Describing ---- */

mgpu_status selection_direction(const variable *user, const dimension *d, int *direction) {
    variable coordinate;
    MGPU_TRY(variable_find_coordinate(user, d, &coordinate));
    *direction = 0;
    if (coordinate.id < 0 || coordinate.type > NC_STRING ||
        !mgpu_element_is_number(coordinate.element))
        return MGPU_OK;
    double ends[2];
    for (size_t i = 0; i < 2; i++) {
        const size_t index = i * (size_t)(d->size - 1);
        MGPU_TRY(file_check(user->file,
                            nc_get_var1_double(coordinate.group, coordinate.id, &index, &ends[i]),
                            coordinate.name));
    }
    *direction = (ends[1] > ends[0]) - (ends[1] < ends[0]);
    return MGPU_OK;
}

static json_t *text_or_null(const variable *v, const char *attribute) {
    const attribute_text text = variable_text(v, attribute);
    return *text.text ? mgpu_json_text(text.text) : NULL;
}

static mgpu_status add_field(const field *f, json_t *list) {
    const variable *v = &f->variable;
    json_t *features = json_array();
    /* clang-format off */
    if (json_array_append_new(list, json_pack("{s:o, s:o, s:o, s:o*, s:o*}",
            "name", mgpu_json_text(v->name),
            "dims", dimensions_names(&v->dims),
            "features", features,
            "units", text_or_null(v, "units"),
            "long_name", text_or_null(v, "long_name"))) != 0)
        return MGPU_OUT_OF_MEMORY(v->name);
    /* clang-format on */
    for (const dimension *d = f->features.list; d < f->features.list + f->features.count; d++) {
        int direction;
        MGPU_TRY(selection_direction(v, d, &direction));
        if (json_array_append_new(features,
                                  json_pack("{s:o, s:I, s:i}", "name", mgpu_json_text(d->name),
                                            "size", (json_int_t)d->size, "direction", direction)))
            return MGPU_OUT_OF_MEMORY(v->name);
    }
    return MGPU_OK;
}

mgpu_status selection_of(const layout *l, json_t **selection) {
    *selection = json_pack("{s:o, s:[], s:[], s:o}", "feature_dims", dimensions_names(&l->features),
                           "inputs", "targets", "row_dims", dimensions_names(&l->rows));
    for (const field *f = l->fields; f < l->fields + l->count; f++)
        MGPU_TRY(add_field(f, json_object_get(*selection, netcdf_side_key(f->side))));
    return MGPU_OK;
}

/* ---- Comparing ---- */

typedef struct comparison {
    const char *path, *other; /* the second is where the other variable is, for messages */
    bool joins;
} comparison;

/* m/s, m s-1 and m s^-1 are all "ms-1". */
static attribute_text plain_units(const char *units) {
    attribute_text plain = {""};
    char *to = plain.text;
    for (bool divides = false; *units && to + 4 < plain.text + sizeof plain.text; units++) {
        if (strchr(" *^.", *units) && !(*units == '.' && isdigit((unsigned char)units[1])))
            continue;
        if (*units == '/') {
            divides = true;
            continue;
        }
        *to++ = *units;
        if (divides && !isalpha((unsigned char)units[1])) {
            to =
                stpcpy(to, isdigit((unsigned char)units[1 + strspn(units + 1, "*^")]) ? "-" : "-1");
            divides = false;
        }
    }
    return plain;
}

static mgpu_status compare_units(const comparison *c, const json_t *ours, const json_t *theirs) {
    const char *is = mgpu_json_string_at(ours, "units"),
               *was = mgpu_json_string_at(theirs, "units");
    MGPU_REQUIRE(!*is || !*was || strcmp(plain_units(is).text, plain_units(was).text) == 0,
                 "%s: %s is in '%.80s', but in '%.80s' in %s; convert it, or correct its units "
                 "attribute if they are the same",
                 c->path, mgpu_json_string_at(ours, "name"), is, was, c->other);
    return MGPU_OK;
}

static bool have_same_dims(const json_t *ours, const json_t *theirs) {
    const json_t *is = json_object_get(ours, "dims"), *was = json_object_get(theirs, "dims");
    bool same = json_array_size(is) == json_array_size(was);
    for (size_t i = 0; same && i < json_array_size(is); i++)
        same = netcdf_list_has(was, json_array_get(is, i));
    return same;
}

/* "(time, lev=32)" */
static attribute_text dims_text(const json_t *described) {
    const json_t *dims = json_object_get(described, "dims"),
                 *features = json_object_get(described, "features");
    attribute_text result = {""};
    FILE *out = fmemopen(result.text, sizeof result.text / 2, "w");
    for (size_t i = 0; out && i < json_array_size(dims); i++) {
        const json_t *name = json_array_get(dims, i);
        fprintf(out, "%s%s", i ? ", " : "", json_is_string(name) ? json_string_value(name) : "");
        for (size_t j = 0; j < json_array_size(features); j++)
            if (json_equal(json_object_get(json_array_get(features, j), "name"), name))
                fprintf(out, "=%" PRId64, netcdf_integer_at(json_array_get(features, j), "size"));
    }
    if (out)
        fclose(out);
    return result;
}

static mgpu_status compare_dims(const comparison *c, const json_t *ours, const json_t *theirs) {
    const json_t *is = json_object_get(ours, "features"),
                 *was = json_object_get(theirs, "features");
    const char *name = mgpu_json_string_at(ours, "name");
    bool same = json_array_size(is) == json_array_size(was);
    for (size_t i = 0; same && i < json_array_size(is); i++) {
        const json_t *a = json_array_get(is, i), *b = json_array_get(was, i);
        same = netcdf_integer_at(a, "size") == netcdf_integer_at(b, "size");
        const int64_t direction = netcdf_integer_at(a, "direction");
        MGPU_REQUIRE(!same || direction == 0 || direction != -netcdf_integer_at(b, "direction"),
                     "%s: the coordinate %s %s, but runs the other way in %s; reverse that "
                     "dimension",
                     c->path, mgpu_json_string_at(a, "name"), direction > 0 ? "rises" : "falls",
                     c->other);
    }
    MGPU_REQUIRE(same && (!c->joins || have_same_dims(ours, theirs)),
                 "%s has %s(%s), but %s has %s(%s); %s", c->path, name, dims_text(ours).text,
                 c->other, mgpu_json_string_at(theirs, "name"), dims_text(theirs).text,
                 c->joins ? "join only files of one kind"
                          : "give it those sizes, and other names for them in --feature-dims");
    return MGPU_OK;
}

mgpu_status selection_require_like(const json_t *selection, const char *path, const json_t *other,
                                   const char *other_path) {
    const comparison c = {path, other_path ? other_path : "the training data", other_path != NULL};
    for (int side = 0; side < NETCDF_SIDES; side++) {
        const json_t *ours = json_object_get(selection, netcdf_side_key(side)),
                     *theirs = json_object_get(other, netcdf_side_key(side));
        if (json_array_size(ours) != json_array_size(theirs)) /* then only the columns count */
            continue;
        for (size_t i = 0; i < json_array_size(ours); i++) {
            MGPU_TRY(compare_dims(&c, json_array_get(ours, i), json_array_get(theirs, i)));
            MGPU_TRY(compare_units(&c, json_array_get(ours, i), json_array_get(theirs, i)));
        }
    }
    return MGPU_OK;
}
