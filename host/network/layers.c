/* From a model's options to a chain of nodes: one for each word of `layers`, and the output layer.
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "host/network/network.h"
#include "host/ops/names.h"

static const int64_t max_width = INT32_MAX; /* as for a dense layer */

static mgpu_status count_hidden_layers(const char *layers, int *count) {
    *count = 0;
    mgpu_text item;
    for (const char *rest = layers; mgpu_next_item(&rest, &item); ++*count) {
        const bool none = item.length == 0 || mgpu_text_equal(item, mgpu_text_of("none"));
        if (none && *count == 0 && !rest)
            break;
        MGPU_REQUIRE(*count < MGPU_MAX_LAYERS - 1, "a model has at most %d hidden layers",
                     MGPU_MAX_LAYERS - 1);
    }
    return MGPU_OK;
}

static mgpu_status add_layer(mgpu_network *n, mgpu_text item, const mgpu_model_options *o) {
    char word[MGPU_WORD_BYTES] = "";
    if (item.length < sizeof word)
        memcpy(word, item.start, item.length);
    const int below = n->count;
    const mgpu_status status =
        *word ? mgpu_network_add(n, word, (uint32_t)below, &below, 1) : MGPU_ERROR_NOT_FOUND;
    MGPU_REQUIRE(status != MGPU_ERROR_NOT_FOUND,
                 "the layers '%.200s' hold '%.*s', which is not a width from 1 to %" PRId64
                 "%s, a convolution or a pooling; write them as in 256,128 or "
                 "conv32k3,pool2,conv64k5s2v,pool3s2,128, or none",
                 o->layers, (int)(item.length < 40 ? item.length : 40), item.start, max_width,
                 o->layer_types ? ", one of the layer types" : "");
    return status;
}

static mgpu_status add_hidden_layers(mgpu_network *n, int count, const mgpu_model_options *o) {
    const char *rest = o->layers;
    mgpu_text item;
    char *end = n->options.layers;
    for (int i = 0; i < count && mgpu_next_item(&rest, &item); i++) {
        MGPU_TRY(add_layer(n, item, o));
        const mgpu_op *op = n->nodes[i].op;
        MGPU_TRY(mgpu_network_activate(n,
                                       op->has_bias ? n->options.activation : MGPU_ACTIVATION_NONE,
                                       o->leaky_slope, op->has_dropout ? o->dropout_keep_prob : 1));
        end += sprintf(end, "%s%s", i > 0 ? "," : "", n->nodes[i].word);
    }
    return MGPU_OK;
}

static mgpu_status add_output_layer(mgpu_network *n, int64_t outputs, const mgpu_model_options *o) {
    char width[MGPU_WORD_BYTES];
    snprintf(width, sizeof width, "%" PRId64, outputs);
    MGPU_TRY(add_layer(n, mgpu_text_of(width), o));
    /* The hidden layers' options are checked even where no layer takes them. */
    MGPU_TRY(mgpu_network_activate(n, n->options.activation, o->leaky_slope, o->dropout_keep_prob));
    MGPU_REQUIRE(mgpu_activation_name(n->options.output_activation), "unknown output_activation %d",
                 (int)o->output_activation);
    return mgpu_network_activate(n, n->options.output_activation, o->leaky_slope, 1);
}

mgpu_status mgpu_network_from_options(mgpu_network *n, int64_t inputs, int64_t outputs,
                                      const mgpu_model_options *o) {
    *n = (mgpu_network){0};
    MGPU_REQUIRE(inputs >= 1 && inputs <= max_width && outputs >= 1 && outputs <= max_width,
                 "the model has %" PRId64 " inputs and %" PRId64
                 " outputs, but needs from 1 to %" PRId64 " of each",
                 inputs, outputs, max_width);
    int hidden;
    MGPU_TRY(count_hidden_layers(o->layers, &hidden));
    MGPU_TRY(mgpu_network_begin(n, inputs, hidden + 1, o));
    n->options = (mgpu_layer_options){
        .layers = calloc((size_t)hidden + 1, MGPU_WORD_BYTES),
        .activation = mgpu_activation_or(o->activation, MGPU_ACTIVATION_RELU),
        .output_activation = mgpu_activation_or(o->output_activation, MGPU_ACTIVATION_NONE),
        .names_activation = o->activation != MGPU_ACTIVATION_DEFAULT,
        .leaky_slope = o->leaky_slope,
        .dropout_keep_prob = o->dropout_keep_prob};
    if (!n->options.layers)
        return MGPU_OUT_OF_MEMORY("the layers");
    MGPU_TRY(add_hidden_layers(n, hidden, o));
    MGPU_TRY(add_output_layer(n, outputs, o));
    return mgpu_network_end(n);
}
