#include "tools/mgpu_predict/netcdf_output.h"

#include "host/core/text.h"
#include "tools/datafiles/netcdf_columns.h"
#include "tools/datafiles/netcdf_jobs.h"

/* NULL unless they are the model's outputs: a classifier has several for its one label. */
static const json_t *target_variables(const mgpu_schema *schema) {
    const json_t *targets = json_object_get(schema->variables, "targets");
    bool fit = mgpu_netcdf_columns(targets) == schema->outputs;
    for (size_t i = 0; fit && i < json_array_size(targets); i++)
        fit = mgpu_netcdf_variable_columns(json_array_get(targets, i)) > 0;
    return fit ? targets : NULL;
}

mgpu_status netcdf_grid_write(const mgpu_staged_file *file, const mgpu_data *data,
                              const mgpu_schema *schema, json_t **grid) {
    const netcdf_grid_job job = {file, &data->paths, data->survey, target_variables(schema),
                                 data->test.inputs.shape[0]};
    return mgpu_netcdf_ask(NETCDF_WRITE_GRID, &job, file->path, grid);
}

/* ---- Describing the variables ---- */

static mgpu_status begin(netcdf_array *a, const mgpu_array *whole) {
    a->whole = (mgpu_array){whole->type, 2, .shape = {whole->shape[0], mgpu_array_columns(whole)}};
    a->store = mgpu_row_store_for("the predictions", mgpu_array_bytes(&a->whole), true);
    a->variables = json_array();
    return a->variables ? MGPU_OK : MGPU_OUT_OF_MEMORY("the predictions");
}

/* It takes the name's reference. `like` may be NULL. */
static mgpu_status add_variable(netcdf_array *a, json_t *name, int64_t first, const json_t *like) {
    /* clang-format off */
    json_t *variable = json_pack("{s:o, s:I, s:[], s:O*, s:{s:O*, s:O*}}",
        "name", name,
        "first", (json_int_t)first,
        "features",
        "dims", json_object_get(like, "dims"),
        "attributes", "units", json_object_get(like, "units"),
                      "long_name", json_object_get(like, "long_name"));
    /* clang-format on */
    return json_array_append_new(a->variables, variable) == 0
               ? MGPU_OK
               : MGPU_OUT_OF_MEMORY("the predictions");
}

static json_t *last_variable(const netcdf_array *a) {
    return json_array_get(a->variables, json_array_size(a->variables) - 1);
}

static mgpu_status add_feature(netcdf_array *a, mgpu_text name, int64_t size, int64_t stride) {
    json_t *feature = json_pack("{s:s%, s:I, s:I}", "name", name.start, name.length, "size",
                                (json_int_t)size, "stride", (json_int_t)stride);
    return json_array_append_new(json_object_get(last_variable(a), "features"), feature) == 0
               ? MGPU_OK
               : MGPU_OUT_OF_MEMORY("the predictions");
}

static mgpu_status add_members(netcdf_array *a, const mgpu_array *whole) {
    return whole->rank == 3
               ? add_feature(a, mgpu_text_of("member"), whole->shape[1], whole->shape[2])
               : MGPU_OK;
}

static mgpu_status add_features_of(netcdf_array *a, const json_t *target) {
    const json_t *features = json_object_get(target, "features");
    int64_t stride = mgpu_netcdf_variable_columns(target);
    for (size_t i = 0; i < json_array_size(features); i++) {
        const json_t *feature = json_array_get(features, i);
        const int64_t size = netcdf_integer_at(feature, "size");
        MGPU_TRY(add_feature(a, mgpu_text_of(mgpu_json_string_at(feature, "name")), size,
                             stride /= size));
    }
    return MGPU_OK;
}

mgpu_status netcdf_array_of_outputs(netcdf_array *a, const mgpu_array *whole,
                                    const mgpu_schema *schema, const json_t *names,
                                    const char *stem, const char *suffix) {
    MGPU_TRY(begin(a, whole));
    const int64_t outputs = whole->shape[whole->rank - 1];
    const json_t *targets =
        names == schema->targets && outputs == schema->outputs ? target_variables(schema) : NULL;
    if (!targets && (names == schema->classes || mgpu_list_length(names) != outputs ||
                     outputs > MGPU_MAX_NAMED_RANGES)) {
        MGPU_TRY(add_variable(a, json_sprintf("%s%s", stem, suffix), 0, NULL));
        MGPU_TRY(add_members(a, whole));
        return outputs > 1 ? add_feature(a, mgpu_text_of("output"), outputs, 1) : MGPU_OK;
    }
    for (int64_t i = 0, first = 0; first < outputs; i++) {
        const json_t *target = json_array_get(targets, (size_t)i);
        const char *name = targets ? mgpu_json_string_at(target, "name") : mgpu_name_at(names, i);
        MGPU_TRY(add_variable(a, json_sprintf("%s%s", *name ? name : stem, suffix), first, target));
        MGPU_TRY(add_features_of(a, target));
        MGPU_TRY(add_members(a, whole));
        first += mgpu_netcdf_variable_columns(target);
    }
    return MGPU_OK;
}

/* As CF has it, with no blank within a name. */
static mgpu_status add_meanings(netcdf_array *a, const json_t *classes) {
    json_t *attributes = json_object_get(last_variable(a), "attributes"), *values = json_array();
    mgpu_buffer names = {0};
    for (int64_t i = 0; i < mgpu_list_length(classes); i++) {
        json_array_append_new(values, json_integer(i));
        mgpu_buffer_print(&names, "%s", i ? " " : "");
        for (const char *c = mgpu_name_at(classes, i); *c; c++)
            mgpu_buffer_add(&names, *c == ' ' ? "_" : c, 1);
    }
    const bool added =
        json_object_set_new(attributes, "flag_values", values) == 0 && !names.failed &&
        json_object_set_new(attributes, "flag_meanings", json_stringn(names.data, names.bytes)) ==
            0;
    mgpu_buffer_free(&names);
    return added ? MGPU_OK : MGPU_OUT_OF_MEMORY("the names of the classes");
}

mgpu_status netcdf_array_of_classes(netcdf_array *a, int64_t rows, const mgpu_schema *schema,
                                    bool numbers) {
    MGPU_TRY(begin(a, &(mgpu_array){MGPU_ELEMENT_F64, 1, .shape = {rows}}));
    a->as_integers = true;
    const json_t *label = json_array_get(json_object_get(schema->variables, "targets"), 0);
    const char *name =
        label ? mgpu_json_string_at(label, "name") : mgpu_name_at(schema->targets, 0);
    MGPU_TRY(add_variable(a, json_string(name && *name ? name : "label"), 0, label));
    return numbers ? MGPU_OK : add_meanings(a, schema->classes);
}

/* ---- The end ---- */

mgpu_status netcdf_array_write(netcdf_array *a, const mgpu_staged_file *file, const json_t *grid) {
    MGPU_TRY(mgpu_row_store_finish(&a->store, &a->whole));
    const netcdf_write_job job = {file, grid, a->variables, &a->whole, a->as_integers};
    mgpu_buffer nothing = {0};
    const mgpu_status status = mgpu_netcdf_run(NETCDF_WRITE_VARIABLES, &job, file->path, &nothing);
    mgpu_buffer_free(&nothing);
    return status;
}

void netcdf_array_free(netcdf_array *a) {
    json_decref(a->variables);
    mgpu_row_store_free(&a->store);
    mgpu_array_free(&a->whole);
    a->variables = NULL;
}
