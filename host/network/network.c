#include "host/network/network.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "host/ops/checks.h"

#define ENTRY(name) &mgpu_##name##_op,
static const mgpu_op *const ops[] = {MGPU_NETWORK_OPS(ENTRY) NULL};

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

mgpu_status mgpu_network_begin(mgpu_network *n, int64_t inputs, int most_nodes,
                               const mgpu_model_options *o) {
    *n = (mgpu_network){.inputs = inputs,
                        .room = most_nodes,
                        .nodes = calloc((size_t)most_nodes, sizeof *n->nodes),
                        .values = calloc((size_t)most_nodes + 1, sizeof *n->values),
                        .parameters.list = calloc(2 * (size_t)most_nodes, sizeof(mgpu_parameter)),
                        .given_types = o->layer_types,
                        .is_dense = true};
    if (!n->nodes || !n->values || !n->parameters.list)
        return MGPU_OUT_OF_MEMORY("the layers");
    MGPU_REQUIRE(!mgpu_image_is_given(o->image) || mgpu_image_values(o->image) == inputs,
                 "the model's image is %s, but it has %" PRId64
                 " inputs, which must be the product of the three",
                 mgpu_image_text_of(o->image).text, inputs);
    n->values[0] = (mgpu_value){.cols = inputs, .image = o->image};
    MGPU_TRY(check_name("name", o->name ? o->name : "", false));
    snprintf(n->name, sizeof n->name, "%s", o->name);
    if (o->scope && *o->scope) {
        MGPU_TRY(check_name("scope", o->scope, true));
        snprintf(n->scope, sizeof n->scope, "%s", o->scope);
    }
    return MGPU_OK;
}

static mgpu_status connect(mgpu_network *n, mgpu_node *node, const int *inputs) {
    for (int i = 0; i < node->input_count; i++) {
        MGPU_REQUIRE(inputs[i] >= 0 && inputs[i] <= n->count,
                     "%s reads value %d, which no node before it makes", node->name, inputs[i]);
        mgpu_value *value = &n->values[inputs[i]];
        value->uses++;
        value->last_use = n->count;
        node->in[i] = value;
    }
    node->out = &n->values[n->count + 1];
    *node->out = (mgpu_value){.number = n->count + 1, .last_use = n->count};
    return MGPU_OK;
}

static mgpu_status find_op(mgpu_network *n, mgpu_node *node) {
    for (int i = 0; (node->op = ops[i]); i++) {
        const mgpu_status status = node->op->input_count == node->input_count
                                       ? node->op->infer(node, n)
                                       : MGPU_ERROR_NOT_FOUND;
        if (status != MGPU_ERROR_NOT_FOUND)
            return status;
    }
    return MGPU_FAIL(MGPU_ERROR_NOT_FOUND, "no operation with %d inputs is called '%s'",
                     node->input_count, node->word);
}

static void add_parameters(mgpu_parameters *parameters, mgpu_node *node) {
    node->offset = parameters->floats;
    node->kernel = node->bias = MGPU_NO_PARAMETER;
    if (node->kernel_rows > 0)
        node->kernel = mgpu_parameters_add(parameters, node->name, "kernel", 2, node->kernel_rows,
                                           node->kernel_cols);
    if (node->op->has_bias)
        node->bias = mgpu_parameters_add(parameters, node->name, "bias", 1, 1, node->kernel_cols);
}

mgpu_status mgpu_network_add(mgpu_network *n, const char *word, uint32_t key, const int *inputs,
                             int input_count) {
    MGPU_REQUIRE(n->count < n->room && input_count >= 1 && input_count <= MGPU_MAX_OPERANDS &&
                     strlen(word) < MGPU_WORD_BYTES,
                 "the network has no room for the node '%.40s'", word);
    for (int i = 0; i < n->count; i++)
        MGPU_REQUIRE(n->nodes[i].key != key, "two nodes have the key %" PRIu32, key);
    mgpu_node *node = &n->nodes[n->count];
    *node = (mgpu_node){.key = key, .input_count = input_count};
    strcpy(node->word, word); /* NOLINT(clang-analyzer-security.insecureAPI.strcpy): it fits */
    snprintf(node->name, sizeof node->name, "%s%s%s/%s_l%" PRIu32, n->scope, *n->scope ? "/" : "",
             n->name, n->name, key);
    MGPU_TRY(connect(n, node, inputs));
    MGPU_TRY(find_op(n, node));
    add_parameters(&n->parameters, node);
    n->is_dense &= node->op == &mgpu_dense_op;
    n->calls_back |= node->op->calls_back;
    n->count++;
    return mgpu_network_activate(n, MGPU_ACTIVATION_NONE, 0, 1);
}

mgpu_status mgpu_network_activate(mgpu_network *n, mgpu_activation activation, float leaky_slope,
                                  float keep_prob) {
    mgpu_node *node = &n->nodes[n->count - 1];
    MGPU_REQUIRE((node->op->has_bias || activation == MGPU_ACTIVATION_NONE) &&
                     (node->op->has_dropout || keep_prob == 1),
                 "that activation or dropout cannot follow '%s'", node->word);
    mgpu_activation_options options;
    mgpu_activation_options_init(&options, sizeof options);
    options.activation = activation;
    options.leaky_slope = leaky_slope;
    options.dropout_keep_prob = keep_prob;
    options.layer = (int)node->key;
    return mgpu_nonlinearity_from(&options, &node->after);
}

static mgpu_status check_uses(const mgpu_network *n, const mgpu_node *node) {
    MGPU_REQUIRE(node->out->uses > 0 || node == mgpu_network_last(n), "nothing reads %s",
                 node->name);
    for (int i = 0; i < node->input_count; i++)
        MGPU_REQUIRE(node->in[i]->uses == 1 || node->op->accumulates_dx,
                     "'%s' cannot share its input with another node", node->word);
    return MGPU_OK;
}

mgpu_status mgpu_network_end(mgpu_network *n) {
    MGPU_REQUIRE(n->count > 0 && n->parameters.count > 0, "the network has no parameters");
    const mgpu_value *output = mgpu_network_last(n)->out;
    MGPU_REQUIRE(!mgpu_image_is_given(output->image), "the network's output must be plain rows");
    for (int i = 0; i < n->count; i++)
        MGPU_TRY(check_uses(n, &n->nodes[i]));
    if (!mgpu_image_is_given(n->nodes[0].out->image))
        n->values[0].image = (mgpu_image_shape){0};
    n->outputs = output->cols;
    n->given_types = NULL;
    return MGPU_OK;
}

void mgpu_network_release(mgpu_network *network) {
    free(network->options.layers);
    free(network->nodes);
    free(network->values);
    free(network->parameters.list);
}
