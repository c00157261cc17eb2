#include "tools/datafiles/netcdf_columns.h"

#include <inttypes.h>

#include "host/core/sizes.h"
#include "host/core/text.h"
#include "tools/mgpu_netcdf/plugin.h"

/* ---- What is wanted ---- */

/* A path from the root group names the same variable. */
static json_t *items_of(const char *list) {
    json_t *names = json_array();
    for (mgpu_text item; mgpu_next_item(&list, &item);) {
        const size_t skipped = item.length > 0 && *item.start == '/';
        if (item.length > 0)
            json_array_append_new(
                names, json_stringn_nocheck(item.start + skipped, item.length - skipped));
    }
    return names;
}

static json_t *names_of(const json_t *variables) {
    json_t *names = json_array();
    for (size_t i = 0; i < json_array_size(variables); i++)
        json_array_append_new(
            names, json_string(mgpu_json_string_at(json_array_get(variables, i), "name")));
    return names;
}

typedef struct side_choice {
    const char *typed, *option;
    const json_t *recorded; /* variables */
    const json_t *columns;  /* their names, which stand for those where a table was trained on */
    bool keeps_dims;
} side_choice;

static mgpu_status add_wanted(side_choice c, json_t *list) {
    json_t *known = c.recorded ? names_of(c.recorded) : json_deep_copy(c.columns);
    json_t *names = c.typed ? items_of(c.typed) : json_incref(known);
    const bool pairs = c.keeps_dims && json_array_size(names) == json_array_size(c.recorded);
    for (size_t i = 0; i < json_array_size(names); i++)
        json_array_append_new(
            list, json_pack("{s:O, s:O*}", "name", json_array_get(names, i), "dims",
                            pairs ? json_object_get(json_array_get(c.recorded, i), "dims") : NULL));
    const mgpu_status status =
        c.typed ? mgpu_names_require_places(names, known, c.option) : MGPU_OK;
    json_decref(names);
    json_decref(known);
    return status;
}

mgpu_status mgpu_netcdf_wanted(const mgpu_column_choice *choice, json_t **selection) {
    static const mgpu_schema none;
    const mgpu_schema *schema = choice->schema ? choice->schema : &none;
    json_t *known = json_object_get(schema->variables, "feature_dims");
    json_t *features = choice->feature_dims ? items_of(choice->feature_dims) : json_incref(known);
    *selection = json_pack("{s:o*, s:[], s:[]}", "feature_dims", features, "inputs", "targets");
    if (!*selection)
        return MGPU_OUT_OF_MEMORY("the names of variables");
    MGPU_TRY(mgpu_names_require_places(features, known, "feature-dims"));
    const bool keeps_dims = json_equal(features, known);
    MGPU_TRY(add_wanted((side_choice){choice->inputs, "input-columns",
                                      json_object_get(schema->variables, "inputs"),
                                      schema->features, keeps_dims},
                        json_object_get(*selection, "inputs")));
    if (choice->inputs_only)
        return MGPU_OK;
    return add_wanted((side_choice){choice->targets, "label-column",
                                    json_object_get(schema->variables, "targets"), schema->targets,
                                    keeps_dims},
                      json_object_get(*selection, "targets"));
}

/* ---- Columns ---- */

int64_t mgpu_netcdf_variable_columns(const json_t *variable) {
    const json_t *features = json_object_get(variable, "features");
    int64_t columns = 1;
    for (size_t i = 0; i < json_array_size(features); i++)
        columns = mgpu_size_mul(
            columns, mgpu_max(netcdf_integer_at(json_array_get(features, i), "size"), 0));
    return columns;
}

int64_t mgpu_netcdf_columns(const json_t *variables) {
    int64_t columns = 0;
    for (size_t i = 0; i < json_array_size(variables); i++)
        columns =
            mgpu_size_add(columns, mgpu_netcdf_variable_columns(json_array_get(variables, i)));
    return columns;
}

const char *mgpu_netcdf_variable_at(const json_t *variables, int64_t column) {
    size_t i = 0;
    while ((column -= mgpu_netcdf_variable_columns(json_array_get(variables, i))) >= 0)
        i++;
    return mgpu_json_string_at(json_array_get(variables, i), "name");
}

static json_t *column_name(const json_t *variable, int64_t column) {
    const json_t *features = json_object_get(variable, "features");
    char indices[21 * MGPU_MAX_RANK + 1] = "", *end = indices;
    int64_t stride = mgpu_netcdf_variable_columns(variable);
    for (size_t i = 0; i < json_array_size(features); i++) {
        const int64_t size = netcdf_integer_at(json_array_get(features, i), "size");
        stride /= size;
        end += sprintf(end, "_%" PRId64, column / stride % size);
    }
    return json_sprintf("%s%s", mgpu_json_string_at(variable, "name"), indices);
}

static json_t *column_names(const json_t *variables) {
    json_t *names = json_array();
    for (size_t i = 0; i < json_array_size(variables); i++) {
        const json_t *variable = json_array_get(variables, i);
        for (int64_t column = 0; column < mgpu_netcdf_variable_columns(variable); column++)
            json_array_append_new(names, column_name(variable, column));
    }
    return names;
}

mgpu_status mgpu_netcdf_record(const json_t *selection, mgpu_schema *s) {
    const json_t *inputs = json_object_get(selection, "inputs"),
                 *targets = json_object_get(selection, "targets");
    const int64_t outputs = mgpu_netcdf_columns(targets);
    s->inputs = mgpu_netcdf_columns(inputs);
    s->variables = json_deep_copy(selection);
    json_object_del(s->variables, "row_dims");
    s->features = column_names(inputs);
    s->targets = column_names(targets);
    s->target_columns = json_array();
    for (int64_t i = 1; i <= outputs; i++)
        json_array_append_new(s->target_columns, json_integer(s->inputs + i));
    const bool is_whole = s->variables && mgpu_list_length(s->features) == s->inputs &&
                          mgpu_list_length(s->targets) == outputs &&
                          mgpu_list_length(s->target_columns) == outputs;
    return is_whole ? MGPU_OK : MGPU_OUT_OF_MEMORY("the names of the columns");
}
