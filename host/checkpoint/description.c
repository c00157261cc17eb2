#include "host/checkpoint/description.h"

#include <string.h>

#include "host/checkpoint/checkpoint.h"
#include "host/formats/json.h"
#include "host/model/model.h"

/* The inputs, and then each layer's outputs. */
static json_t *widths_json(const mgpu_network *network) {
    json_t *widths = json_pack("[I]", (json_int_t)network->inputs);
    for (int i = 0; i < network->count; i++) {
        if (json_array_append_new(widths, json_integer(network->nodes[i].out->cols)) != 0) {
            json_decref(widths);
            return NULL;
        }
    }
    return widths;
}

/* The widths say all that there is to say of dense layers. */
static bool add_other_layers(const mgpu_network *network, json_t *json) {
    const mgpu_image_shape image = mgpu_network_image(network);
    if (network->is_dense)
        return true;
    return json_object_set_new(json, "layers", json_string(network->options.layers)) == 0 &&
           (!mgpu_image_is_given(image) ||
            json_object_set_new(json, "image",
                                json_pack("[I, I, i]", (json_int_t)image.height,
                                          (json_int_t)image.width, image.channels)) == 0);
}

mgpu_status mgpu_description_write(const mgpu_model *model, mgpu_tensors *contents) {
    const mgpu_network *network = &model->network;
    if (!network->options.layers)
        return MGPU_FAIL(MGPU_ERROR_UNSUPPORTED, "a checkpoint holds only a chain of layers");
    /* clang-format off */
    json_t *json = json_pack("{s:o, s:s, s:s, s:f, s:s, s:s, s:f, s:s, s:f, s:f, s:b, s:b}",
        "widths", widths_json(network),
        "activation", mgpu_activation_name(network->options.activation),
        "output_activation", mgpu_activation_name(network->options.output_activation),
        "dropout_keep_prob", (double)network->options.dropout_keep_prob,
        "scope", network->scope,
        "name", network->name,
        "input_scale", (double)model->owner->info.input_scale,
        "loss", mgpu_loss_name(model->owner->info.loss),
        "leaky_slope", (double)network->options.leaky_slope,
        "huber_delta", (double)model->owner->info.huber_delta,
        "standardize_inputs", mgpu_model_standardizes(model, MGPU_SIDE_INPUTS),
        "standardize_targets", mgpu_model_standardizes(model, MGPU_SIDE_TARGETS));
    /* clang-format on */
    if (!add_other_layers(network, json)) {
        json_decref(json);
        return MGPU_OUT_OF_MEMORY("the model's description");
    }
    return mgpu_checkpoint_set_json(contents, "model", json);
}

json_t *mgpu_description_of_chain(json_t *widths, const mgpu_model_options *o) {
    /* clang-format off */
    return json_pack("{s:o, s:s, s:s, s:f, s:s, s:s, s:f, s:s, s:f}",
        "widths", widths,
        "activation", mgpu_activation_name(mgpu_activation_or(o->activation, MGPU_ACTIVATION_RELU)),
        "output_activation",
            mgpu_activation_name(mgpu_activation_or(o->output_activation, MGPU_ACTIVATION_NONE)),
        "dropout_keep_prob", 1.0,
        "scope", "",
        "name", "mlp",
        "input_scale", (double)o->input_scale,
        "loss", mgpu_loss_name(MGPU_LOSS_CROSS_ENTROPY),
        "leaky_slope", (double)o->leaky_slope);
    /* clang-format on */
}

static bool read_activation(const char *name, mgpu_activation *activation) {
    for (*activation = 0; mgpu_activation_name(*activation); ++*activation)
        if (strcmp(mgpu_activation_name(*activation), name) == 0)
            return true;
    return false;
}

static bool read_loss(const char *name, mgpu_loss_kind *loss) {
    for (*loss = 0; mgpu_loss_name(*loss); ++*loss)
        if (strcmp(mgpu_loss_name(*loss), name) == 0)
            return true;
    return false;
}

static bool read_words(const json_t *layers, mgpu_description *d) {
    d->is_dense = !layers;
    return !layers ||
           (json_is_string(layers) && snprintf(d->layers, sizeof d->layers, "%s",
                                               json_string_value(layers)) < (int)sizeof d->layers);
}

static bool read_image(json_t *image, mgpu_description *d) {
    json_int_t height = 0, width = 0;
    int channels = 0;
    if (image && json_unpack(image, "[I, I, i!]", &height, &width, &channels) != 0)
        return false;
    d->info.image = d->options.image = (mgpu_image_shape){height, width, channels};
    return !image || mgpu_image_values(d->info.image) == d->info.inputs;
}

static bool read_widths(const json_t *widths, mgpu_description *d) {
    const size_t count = json_array_size(widths);
    if (count < 2 || count > MGPU_MAX_LAYERS + 1)
        return false;
    char *end = d->layers;
    for (size_t i = 0; i < count; i++) {
        const json_int_t width = json_integer_value(json_array_get(widths, i));
        if (width < 1 || width > INT32_MAX)
            return false;
        if (i == 0)
            d->info.inputs = width;
        else if (i == count - 1)
            d->info.outputs = width;
        else
            end += sprintf(end, "%s%d", i > 1 ? "," : "", (int)width);
    }
    return true;
}

/* Those that a file may lack. */
static bool read_settings(json_t *json, mgpu_description *d) {
    double leaky_slope = d->options.leaky_slope, huber_delta = 1;
    int inputs = 0, targets = 0;
    if (json_unpack(json, "{s?F, s?F, s?b, s?b}", "leaky_slope", &leaky_slope, "huber_delta",
                    &huber_delta, "standardize_inputs", &inputs, "standardize_targets",
                    &targets) != 0)
        return false;
    d->options.leaky_slope = (float)leaky_slope;
    d->options.standardize_inputs = inputs;
    d->options.standardize_targets = targets;
    d->info.huber_delta = (float)huber_delta;
    return true;
}

static bool read_fields(json_t *json, mgpu_description *d) {
    json_t *widths;
    const char *activation, *output_activation, *scope, *name, *loss;
    double keep_prob, input_scale;
    if (json_unpack(json, "{s:o, s:s, s:s, s:F, s:s, s:s, s:F, s:s}", "widths", &widths,
                    "activation", &activation, "output_activation", &output_activation,
                    "dropout_keep_prob", &keep_prob, "scope", &scope, "name", &name, "input_scale",
                    &input_scale, "loss", &loss) != 0)
        return false;
    d->options.dropout_keep_prob = (float)keep_prob;
    d->info.input_scale = (float)input_scale;
    return snprintf(d->scope, sizeof d->scope, "%s", scope) < (int)sizeof d->scope &&
           snprintf(d->name, sizeof d->name, "%s", name) < (int)sizeof d->name &&
           read_widths(widths, d) && read_words(json_object_get(json, "layers"), d) &&
           read_image(json_object_get(json, "image"), d) &&
           read_activation(activation, &d->options.activation) &&
           read_activation(output_activation, &d->options.output_activation) &&
           read_loss(loss, &d->info.loss);
}

mgpu_status mgpu_description_from_json(json_t *json, const char *path, mgpu_description *d) {
    *d = (mgpu_description){0};
    mgpu_model_options_init(&d->options, sizeof d->options);
    d->options.layers = d->layers;
    d->options.scope = d->scope;
    d->options.name = d->name;
    const bool good = read_fields(json, d) && read_settings(json, d);
    const size_t widths = json_array_size(json_object_get(json, "widths"));
    if (good)
        return MGPU_OK;
    if (widths > MGPU_MAX_LAYERS + 1)
        return MGPU_FAIL(MGPU_ERROR_DATA, "%s describes %zu layers, and a model may have %d", path,
                         widths - 1, MGPU_MAX_LAYERS);
    return MGPU_FAIL(MGPU_ERROR_UNSUPPORTED,
                     "%s describes a model that mgpu %s cannot make; use the mgpu that wrote it",
                     path, mgpu_version());
}

mgpu_status mgpu_description_network(mgpu_description *d, const mgpu_layer_type *types,
                                     mgpu_network *network) {
    d->options.layer_types = types;
    return mgpu_network_from_options(network, d->info.inputs, d->info.outputs, &d->options);
}

mgpu_status mgpu_description_read(const mgpu_tensors *contents, const char *path,
                                  mgpu_description *d) {
    json_t *json = mgpu_checkpoint_json(contents, "model");
    const mgpu_status status = mgpu_description_from_json(json, path, d);
    json_decref(json);
    return status;
}
