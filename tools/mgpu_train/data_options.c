#include "tools/mgpu_train/data_options.h"

#include "host/tool_api/checkpoints.h"
#include "tools/mgpu_train/parse_options.h"

static void set_standardizing(train_options *options, mgpu_standardizing sides) {
    options->standardize = (flag_value){.set = true, .integer = sides};
}

static mgpu_status standardize_as(const mgpu_tensors *contents, const char *path,
                                  train_options *options) {
    mgpu_saved_statistics saved[MGPU_SIDES];
    MGPU_TRY(mgpu_statistics_find(contents, path, saved));
    set_standardizing(options, saved[MGPU_SIDE_INPUTS].standardized    ? MGPU_STANDARDIZE_ALL
                               : saved[MGPU_SIDE_TARGETS].standardized ? MGPU_STANDARDIZE_TARGETS
                                                                       : MGPU_STANDARDIZE_NONE);
    return MGPU_OK;
}

/* A note that lacks --missing-value is from a release that took every number as data, and one that
 * lacks --derivative-weight from a release that ignored derivatives. */
static mgpu_status keep_as_noted(const json_t *config, train_options *options) {
    json_t *missing_value = json_object_get(config, "missing_value");
    json_t *weight = json_object_get(config, "derivative_weight");
    json_t *values = json_pack(
        "{s:o, s:O*, s:o}", "derivative_weight", weight ? json_incref(weight) : json_real(0),
        "standardize", json_object_get(config, "standardize"), "missing_value",
        missing_value ? json_incref(missing_value) : json_string(MGPU_NO_FILL_VALUES));
    const mgpu_status status =
        values ? options_adopt(options, values) : MGPU_OUT_OF_MEMORY("the options");
    json_decref(values);
    return status;
}

mgpu_status data_options_inherit(const start_point *o) {
    train_options *options = o->options;
    const json_t *config = json_object_get(o->note, "config");
    if (config)
        MGPU_TRY(keep_as_noted(config, options));
    if (options->standardize.set)
        return MGPU_OK;
    if (o->newest.step >= 0)
        return standardize_as(&o->newest.contents, o->newest.path.text, options);
    if (o->tf_run.found)
        set_standardizing(options, MGPU_STANDARDIZE_NONE);
    else if (options->warm_start_from.set)
        return as_bad_input(standardize_as(&o->warm.contents, o->warm.path.text, options));
    return MGPU_OK;
}

void data_options_take_from_data(train_options *options, const mgpu_data *data) {
    if (!options->standardize.set)
        set_standardizing(options, data->standardizing);
    if (!options->input_scale.set) {
        const bool bytes = data->train.inputs.type == MGPU_ELEMENT_U8;
        options->input_scale = (flag_value){.set = true, .real = bytes ? 1.0 / 255 : 1};
    }
}

mgpu_status data_options_weigh_derivatives(train_options *options, const mgpu_data *data) {
    flag_value *weight = &options->derivative_weight;
    if (data->train.has_jacobians && !weight->set)
        *weight = (flag_value){.set = true, .real = 1};
    if (data->train.has_jacobians || data->ignores_jacobians)
        return MGPU_OK;
    const bool is_for_other_data =
        weight->from_file && options->data.given && !options->data.from_file;
    MGPU_REQUIRE(weight->real == 0 || is_for_other_data,
                 "--derivative-weight %s has no effect, as %s has no derivatives; drop it, or give "
                 "NumPy data that has dydx_train beside x_train and y_train",
                 weight->text, options->data.text);
    *weight = (flag_value){0};
    return MGPU_OK;
}
