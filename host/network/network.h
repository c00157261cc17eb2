/* A network is an array of nodes in running order, and the layout of their parameters. It holds no
 * device memory. Every network is made through the calls below:
 *
 *     mgpu_network_begin(&n, inputs, 2, options);
 *     mgpu_network_add(&n, "64", 0, (int[]){0}, 1);       value 1
 *     mgpu_network_activate(&n, MGPU_ACTIVATION_TANH, 0, 1);
 *     mgpu_network_add(&n, "3", 1, (int[]){1}, 1);        value 2, the output
 *     mgpu_network_end(&n);
 */
#ifndef MGPU_HOST_NETWORK_NETWORK_H
#define MGPU_HOST_NETWORK_NETWORK_H

#include "host/core/limits.h"
#include "host/network/node.h"

/* The options that made a chain of layers: all that checkpoint format 1 says of a network. */
typedef struct mgpu_layer_options {
    char *layers; /* tidied; NULL for a network that was made otherwise */
    mgpu_activation activation, output_activation;
    bool names_activation; /* the options did, and did not leave it at its default */
    float leaky_slope, dropout_keep_prob;
} mgpu_layer_options;

struct mgpu_network {
    char scope[MGPU_MAX_SCOPE + 1], name[MGPU_MAX_SCOPE + 1];
    int64_t inputs, outputs;
    int count, room; /* of nodes */
    mgpu_node *nodes;
    mgpu_value *values;
    mgpu_parameters parameters;
    mgpu_layer_options options;
    const mgpu_layer_type *given_types; /* the caller's, while it is built */
    const mgpu_layer_type *types;       /* those that its nodes use */
    bool is_dense;                      /* every node is */
    bool calls_back;                    /* some node does */
};

/* Of the options it reads the scope, name, image and layer types. From here on, and after any
 * failure, the network must be released. */
mgpu_status mgpu_network_begin(mgpu_network *network, int64_t inputs, int most_nodes,
                               const mgpu_model_options *options);

/* Checks a node that reads these values, and finds its shape. MGPU_ERROR_NOT_FOUND if no operation
 * has the word. No two nodes have one key. */
mgpu_status mgpu_network_add(mgpu_network *network, const char *word, uint32_t key,
                             const int *inputs, int input_count);

/* Follows the latest node by an activation, and then dropout. */
mgpu_status mgpu_network_activate(mgpu_network *network, mgpu_activation activation,
                                  float leaky_slope, float keep_prob);

/* The latest node's value is the output. Each other must have been used. */
mgpu_status mgpu_network_end(mgpu_network *network);
void mgpu_network_release(mgpu_network *network);

/* Of the inputs, if a node takes them for images. */
static inline mgpu_image_shape mgpu_network_image(const mgpu_network *network) {
    return network->values[0].image;
}

static inline const mgpu_node *mgpu_network_last(const mgpu_network *network) {
    return &network->nodes[network->count - 1];
}

/* layers.c: the chain that a model's options describe. It too must be released after a failure. */
mgpu_status mgpu_network_from_options(mgpu_network *network, int64_t inputs, int64_t outputs,
                                      const mgpu_model_options *options);

static inline mgpu_activation mgpu_activation_or(mgpu_activation given, mgpu_activation fallback) {
    return given == MGPU_ACTIVATION_DEFAULT ? fallback : given;
}

#endif
