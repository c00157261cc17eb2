#include "host/checkpoint/description.h"

#include <string.h>

#include "host/checkpoint/checkpoint.h"
#include "host/checkpoint/nodes_json.h"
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

/* The widths say all that there is to say of a plain chain of dense layers. */
static bool add_layers(const mgpu_network *network, json_t *json) {
    const mgpu_image_shape image = mgpu_network_image(network);
    const char *layers = network->options.layers;
    if (network->options.is_plain && network->is_dense)
        return true;
    return (!layers || json_object_set_new(json, "layers", json_string(layers)) == 0) &&
           (!mgpu_image_is_given(image) ||
            json_object_set_new(json, "image",
                                json_pack("[I, I, i]", (json_int_t)image.height,
                                          (json_int_t)image.width, image.channels)) == 0) &&
           (network->options.is_plain || mgpu_nodes_to_json(network, json));
}

mgpu_status mgpu_description_write_network(const mgpu_network *network, const mgpu_model_info *info,
                                           const bool standardizes[MGPU_SIDES],
                                           mgpu_tensors *contents) {
    const bool is_plain = network->options.is_plain;
    const double weight = info->derivative_weight;
    /* clang-format off */
    json_t *json = json_pack("{s:o, s:s, s:s, s:f, s:s, s:s, s:f, s:s, s:f, s:f, s:o*, s:b, s:b}",
        "widths", is_plain ? widths_json(network)
            : json_pack("[I, I]", (json_int_t)network->inputs, (json_int_t)network->outputs),
        "activation", mgpu_activation_name(network->options.activation),
        "output_activation", mgpu_activation_name(network->options.output_activation),
        "dropout_keep_prob", (double)network->options.dropout_keep_prob,
        "scope", network->scope,
        "name", network->name,
        "input_scale", (double)info->input_scale,
        "loss", mgpu_loss_name(info->loss),
        "leaky_slope", (double)network->options.leaky_slope,
        "huber_delta", (double)info->huber_delta,
        "derivative_weight", weight > 0 ? json_real(weight) : NULL,
        "standardize_inputs", standardizes[MGPU_SIDE_INPUTS],
        "standardize_targets", standardizes[MGPU_SIDE_TARGETS]);
    /* clang-format on */
    if (!add_layers(network, json)) {
        json_decref(json);
        return MGPU_OUT_OF_MEMORY("the model's description");
    }
    MGPU_TRY(mgpu_checkpoint_set_json(contents, "model", json));
    return mgpu_checkpoint_set_version(contents, is_plain ? 1 : 2);
}

mgpu_status mgpu_description_write(const mgpu_model *model, mgpu_tensors *contents) {
    const bool standardizes[MGPU_SIDES] = {mgpu_model_standardizes(model, MGPU_SIDE_INPUTS),
                                           mgpu_model_standardizes(model, MGPU_SIDE_TARGETS)};
    return mgpu_description_write_network(&model->network, &model->owner->info, standardizes,
                                          contents);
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

static bool read_words(const json_t *layers, mgpu_description *d) {
    d->is_dense = !layers && !d->has_nodes;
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
    double leaky_slope = d->options.leaky_slope, huber_delta = 1, weight = 0;
    int inputs = 0, targets = 0;
    if (json_unpack(json, "{s?F, s?F, s?F, s?b, s?b}", "derivative_weight", &weight, "leaky_slope",
                    &leaky_slope, "huber_delta", &huber_delta, "standardize_inputs", &inputs,
                    "standardize_targets", &targets) != 0 ||
        weight < 0 || weight > FLT_MAX)
        return false;
    d->options.leaky_slope = (float)leaky_slope;
    d->options.standardize_inputs = inputs;
    d->options.standardize_targets = targets;
    d->info.derivative_weight = (float)weight;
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
           mgpu_activation_named(mgpu_text_of(activation), &d->options.activation) &&
           mgpu_activation_named(mgpu_text_of(output_activation), &d->options.output_activation) &&
           mgpu_loss_named(loss, &d->info.loss);
}

mgpu_status mgpu_description_from_json(json_t *json, const char *path, mgpu_description *d) {
    *d = (mgpu_description){0};
    mgpu_model_options_init(&d->options, sizeof d->options);
    d->options.layers = d->layers;
    d->options.scope = d->scope;
    d->options.name = d->name;
    d->has_nodes = json_object_get(json, "nodes") != NULL;
    const json_int_t members =
        d->has_nodes ? json_integer_value(json_object_get(json, "members")) : 1;
    d->info.members = (int)mgpu_max(1, mgpu_min(MGPU_MAX_MEMBERS, members));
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

static mgpu_status network_of_nodes(const json_t *json, const mgpu_description *d,
                                    mgpu_network *n) {
    const size_t count = json_array_size(json_object_get(json, "nodes"));
    MGPU_REQUIRE(count <= MGPU_MAX_NODES, "it has %zu nodes, and a network may have %d", count,
                 MGPU_MAX_NODES);
    MGPU_TRY(mgpu_network_begin(n, d->info.inputs, (int)count, &d->options));
    n->options = mgpu_layer_options_in(&d->options);
    n->is_from_file = true;
    if (json_object_get(json, "layers") && !(n->options.layers = strdup(d->layers)))
        return MGPU_OUT_OF_MEMORY("the layers");
    MGPU_TRY(mgpu_nodes_from_json(json, n));
    MGPU_REQUIRE(n->outputs == d->info.outputs, "its nodes do not give its number of outputs");
    return MGPU_OK;
}

/* In format 1, a word such as "norm" was a user's own layer, and must not pass for ours. */
static mgpu_status network_of_layers(const mgpu_description *d, mgpu_network *n) {
    MGPU_TRY(mgpu_network_from_options(n, d->info.inputs, d->info.outputs, &d->options));
    MGPU_REQUIRE(
        n->options.is_plain || d->is_dense,
        "the layers '%.200s' hold one of a program's own, which is not among the layer types",
        d->layers);
    return MGPU_OK;
}

mgpu_status mgpu_description_json_network(json_t *json, const char *path,
                                          const mgpu_layer_type *types, mgpu_network *network) {
    *network = (mgpu_network){0};
    mgpu_description d;
    MGPU_TRY(mgpu_description_from_json(json, path, &d));
    d.options.layer_types = types;
    if (!d.has_nodes)
        return network_of_layers(&d, network);
    const mgpu_status status = network_of_nodes(json, &d, network);
    return status == MGPU_OK
               ? status
               : MGPU_FAIL(status, "the network of %s cannot be made: %s", path, mgpu_last_error());
}

mgpu_status mgpu_description_network(const mgpu_tensors *contents, const char *path,
                                     const mgpu_layer_type *types, mgpu_network *network) {
    json_t *json = mgpu_checkpoint_json(contents, "model");
    const mgpu_status status = mgpu_description_json_network(json, path, types, network);
    json_decref(json);
    return status;
}

mgpu_status mgpu_description_read(const mgpu_tensors *contents, const char *path,
                                  mgpu_description *d) {
    json_t *json = mgpu_checkpoint_json(contents, "model");
    const mgpu_status status = mgpu_description_from_json(json, path, d);
    json_decref(json);
    return status;
}
