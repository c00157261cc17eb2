#include "host/data/schema.h"

#include "host/core/error.h"
#include "host/core/sizes.h"

json_t *mgpu_schema_to_json(const mgpu_schema *s) {
    /* clang-format off */
    return json_pack("{s:o*, s:o*, s:o*, s:o*, s:o*, s:o*, s:o*, s:o*, s:o*}",
        "features", json_deep_copy(s->features),
        "targets", json_deep_copy(s->targets),
        "classes", json_deep_copy(s->classes),
        "target_columns", json_deep_copy(s->target_columns),
        "ignored_columns", json_deep_copy(s->ignored_columns),
        "input_columns", json_deep_copy(s->input_columns),
        "variables", json_deep_copy(s->variables),
        "missing_values", json_deep_copy(s->missing_values),
        "drops_missing", s->drops_missing ? json_true() : NULL);
    /* clang-format on */
}

int64_t mgpu_schema_width(const mgpu_schema *s) {
    const int64_t targets = mgpu_list_length(s->target_columns);
    return targets > 0 ? s->inputs + targets + mgpu_list_length(s->ignored_columns) : 0;
}

static bool are_names(const json_t *list, int64_t count) {
    bool good = !list || mgpu_list_length(list) == count;
    for (int64_t i = 0; good && i < mgpu_list_length(list); i++)
        good = mgpu_name_at(list, i) != NULL;
    return good;
}

static bool are_columns(const json_t *list, int64_t width) {
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_int_t column = json_integer_value(json_array_get(list, i));
        if (column < 1 || column > width)
            return false;
    }
    return true;
}

mgpu_status mgpu_schema_from_json(const json_t *json, const char *path, mgpu_schema *s) {
    s->features = json_incref(json_object_get(json, "features"));
    s->targets = json_incref(json_object_get(json, "targets"));
    s->classes = json_incref(json_object_get(json, "classes"));
    s->target_columns = json_incref(json_object_get(json, "target_columns"));
    s->ignored_columns = json_incref(json_object_get(json, "ignored_columns"));
    s->input_columns = json_incref(json_object_get(json, "input_columns"));
    s->variables = json_incref(json_object_get(json, "variables"));
    s->missing_values = json_incref(json_object_get(json, "missing_values"));
    s->drops_missing = json_is_true(json_object_get(json, "drops_missing"));
    const int64_t width = mgpu_schema_width(s);
    if (are_names(s->features, s->inputs) && are_names(s->classes, mgpu_max(s->outputs, 2)) &&
        are_names(s->targets, mgpu_list_length(s->target_columns)) &&
        are_columns(s->target_columns, width) && are_columns(s->ignored_columns, width) &&
        are_columns(s->input_columns, width))
        return MGPU_OK;
    return MGPU_FAIL(MGPU_ERROR_DATA, "%s names columns or classes that do not fit its network",
                     path);
}

void mgpu_schema_free(mgpu_schema *s) {
    json_decref(s->features);
    json_decref(s->targets);
    json_decref(s->classes);
    json_decref(s->missing_values);
    json_decref(s->target_columns);
    json_decref(s->ignored_columns);
    json_decref(s->input_columns);
    json_decref(s->variables);
    *s = (mgpu_schema){0};
}
