#include "host/network/network.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "host/core/text.h"
#include "host/ops/checks.h"
#include "host/ops/names.h"

static const int64_t max_width = INT32_MAX; /* as for a dense layer */

/* A user's type comes before ours of the same name. */
static const mgpu_layer_kind *const kinds[] = {&mgpu_dense_layer, &mgpu_custom_layer,
                                               &mgpu_conv_layer, &mgpu_pool_layer};

static mgpu_status count_hidden_layers(const char *layers, int *count) {
    *count = 0;
    mgpu_text item;
    for (const char *rest = layers; mgpu_next_item(&rest, &item); ++*count) {
        const bool none =
            item.length == 0 || (item.length == 4 && strncmp(item.start, "none", 4) == 0);
        if (none && *count == 0 && !rest)
            break;
        MGPU_REQUIRE(*count < MGPU_MAX_LAYERS - 1, "a model has at most %d hidden layers",
                     MGPU_MAX_LAYERS - 1);
    }
    return MGPU_OK;
}

static mgpu_status parse_layer(mgpu_layer *layer, mgpu_text word, const mgpu_model_options *o) {
    const bool fits = word.length > 0 && word.length < sizeof layer->word;
    if (fits)
        memcpy(layer->word, word.start, word.length);
    for (size_t i = 0; fits && i < sizeof kinds / sizeof(mgpu_layer_kind *); i++) {
        layer->kind = kinds[i];
        const mgpu_status status = layer->kind->parse(layer, o);
        if (status != MGPU_ERROR_NOT_FOUND)
            return status;
    }
    return MGPU_FAIL(MGPU_ERROR_ARGUMENT,
                     "the layers '%.200s' hold '%.*s', which is not a width from 1 to %" PRId64
                     "%s, a convolution or a pooling; write them as in 256,128 or "
                     "conv32k3,pool2,conv64k5s2v,pool3s2,128, or none",
                     o->layers, (int)(word.length < 40 ? word.length : 40), word.start, max_width,
                     o->layer_types ? ", one of the layer types" : "");
}

/* TensorFlow's rule for names, so that they can serve in its checkpoints and in summary tags. */
static mgpu_status check_name(const char *what, const char *name, bool nested) {
    static const char allowed[] =
        "/abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-";
    const size_t length = strlen(name);
    MGPU_REQUIRE(length > 0 && length <= MGPU_MAX_SCOPE &&
                     strspn(name, nested ? allowed : allowed + 1) == length && name[0] != '/' &&
                     name[length - 1] != '/' && !strstr(name, "//"),
                 "the %s '%.200s' must be 1 to %d letters, digits or characters of _.-%s", what,
                 name, MGPU_MAX_SCOPE, nested ? ", with single slashes between its parts" : "");
    return MGPU_OK;
}

static mgpu_status nonlinearity(const mgpu_network *n, mgpu_activation activation, float keep_prob,
                                int layer, mgpu_nonlinearity *f) {
    mgpu_activation_options options;
    mgpu_activation_options_init(&options, sizeof options);
    options.activation = activation;
    options.leaky_slope = n->leaky_slope;
    options.dropout_keep_prob = keep_prob;
    options.layer = layer;
    return mgpu_nonlinearity_from(&options, f);
}

static void add_parameters(mgpu_parameters *parameters, mgpu_layer *layer) {
    layer->offset = parameters->floats;
    layer->kernel = layer->bias = MGPU_NO_PARAMETER;
    if (layer->kernel_rows > 0)
        layer->kernel = mgpu_parameters_add(parameters, layer->name, "kernel", 2,
                                            layer->kernel_rows, layer->kernel_cols);
    if (layer->kind->has_bias)
        layer->bias =
            mgpu_parameters_add(parameters, layer->name, "bias", 1, 1, layer->kernel_cols);
}

static mgpu_status add_layer(mgpu_network *n, int i, mgpu_text word, const mgpu_model_options *o) {
    mgpu_layer *layer = &n->layers[i];
    snprintf(layer->name, sizeof layer->name, "%s%s%.*s/%.*s_l%d", n->scope, *n->scope ? "/" : "",
             MGPU_MAX_SCOPE, o->name, MGPU_MAX_SCOPE, o->name, i);
    layer->below = i > 0 ? layer - 1 : NULL;
    layer->in = i > 0 ? layer->below->out : n->inputs;
    layer->in_image = i > 0 ? layer->below->out_image : o->image;
    MGPU_TRY(parse_layer(layer, word, o));
    if (i == 0 && mgpu_image_is_given(layer->out_image))
        n->image = o->image;
    add_parameters(&n->parameters, layer);
    n->is_dense &= layer->kind == &mgpu_dense_layer;
    n->calls_back |= layer->kind->calls_back;
    /* The hidden layers' options are checked even where no layer takes them. */
    MGPU_TRY(nonlinearity(n, n->activation, o->dropout_keep_prob, i, &layer->after));
    if (i == n->depth - 1)
        return nonlinearity(n, n->output_activation, 1, i, &layer->after);
    return nonlinearity(n, layer->kind->has_bias ? n->activation : MGPU_ACTIVATION_NONE,
                        layer->kind->has_dropout ? o->dropout_keep_prob : 1, i, &layer->after);
}

static mgpu_status add_layers(mgpu_network *n, const mgpu_model_options *o) {
    const char *rest = o->layers;
    mgpu_text word;
    char *end = n->words;
    for (int i = 0; i < n->depth - 1 && mgpu_next_item(&rest, &word); i++) {
        MGPU_TRY(add_layer(n, i, word, o));
        end += sprintf(end, "%s%s", i > 0 ? "," : "", n->layers[i].word);
    }
    char width[MGPU_LAYER_WORD_BYTES];
    word = (mgpu_text){width, (size_t)snprintf(width, sizeof width, "%" PRId64, n->outputs)};
    return add_layer(n, n->depth - 1, word, o);
}

mgpu_status mgpu_network_init(mgpu_network *n, int64_t inputs, int64_t outputs,
                              const mgpu_model_options *o) {
    *n = (mgpu_network){.activation = mgpu_activation_or(o->activation, MGPU_ACTIVATION_RELU),
                        .output_activation =
                            mgpu_activation_or(o->output_activation, MGPU_ACTIVATION_NONE),
                        .names_activation = o->activation != MGPU_ACTIVATION_DEFAULT,
                        .leaky_slope = o->leaky_slope,
                        .dropout_keep_prob = o->dropout_keep_prob,
                        .inputs = inputs,
                        .outputs = outputs,
                        .is_dense = true};
    MGPU_REQUIRE(inputs >= 1 && inputs <= max_width && outputs >= 1 && outputs <= max_width,
                 "the model has %" PRId64 " inputs and %" PRId64
                 " outputs, but needs from 1 to %" PRId64 " of each",
                 inputs, outputs, max_width);
    MGPU_REQUIRE(!mgpu_image_is_given(o->image) || mgpu_image_values(o->image) == inputs,
                 "the model's image is %s, but it has %" PRId64
                 " inputs, which must be the product of the three",
                 mgpu_image_text_of(o->image).text, inputs);
    MGPU_REQUIRE(mgpu_activation_name(n->output_activation), "unknown output_activation %d",
                 (int)o->output_activation);
    MGPU_TRY(check_name("name", o->name ? o->name : "", false));
    snprintf(n->name, sizeof n->name, "%s", o->name);
    if (o->scope && *o->scope) {
        MGPU_TRY(check_name("scope", o->scope, true));
        snprintf(n->scope, sizeof n->scope, "%s", o->scope);
    }
    MGPU_TRY(count_hidden_layers(o->layers, &n->depth));
    n->depth++;

    n->layers = calloc((size_t)n->depth, sizeof *n->layers);
    n->parameters.list = calloc(2 * (size_t)n->depth, sizeof *n->parameters.list);
    n->words = calloc((size_t)n->depth, MGPU_LAYER_WORD_BYTES);
    if (!n->words || !n->layers || !n->parameters.list)
        return MGPU_OUT_OF_MEMORY("the layers");
    return add_layers(n, o);
}

void mgpu_network_release(mgpu_network *network) {
    free(network->words);
    free(network->layers);
    free(network->parameters.list);
}
