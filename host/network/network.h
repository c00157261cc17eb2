/* A network is an array of nodes in running order, and the layout of their parameters. It holds no
 * device memory. Every network is made through the calls below:
 *
 *     mgpu_network_begin(&n, inputs, 2, options);
 *     mgpu_network_add(&n, &(mgpu_node_spec){"64", 0, {0}, 1});       value 1
 *     mgpu_network_activate(&n, MGPU_ACTIVATION_TANH, 0, 1);
 *     mgpu_network_add(&n, &(mgpu_node_spec){"3", 1, {1}, 1});        value 2, the output
 *     mgpu_network_end(&n);
 */
#ifndef MGPU_HOST_NETWORK_NETWORK_H
#define MGPU_HOST_NETWORK_NETWORK_H

#include "host/core/limits.h"
#include "host/network/node.h"
#include "host/ops/names.h"

/* The options that made a network from `layers`. */
typedef struct mgpu_layer_options {
    char *layers;  /* tidied; NULL for a network that was made otherwise */
    bool is_plain; /* checkpoint format 1 holds just these options, and that is enough for it */
    mgpu_activation activation, output_activation;
    bool names_activation; /* the options did, and did not leave it at its default */
    float leaky_slope, dropout_keep_prob;
} mgpu_layer_options;

/* None, or ranges that cover all the columns in order. */
typedef struct mgpu_column_ranges {
    mgpu_column_range *list;
    int count;
} mgpu_column_ranges;

struct mgpu_network {
    char scope[MGPU_MAX_SCOPE + 1], name[MGPU_MAX_SCOPE + 1];
    int64_t inputs, outputs;
    int count, room; /* of nodes */
    mgpu_node *nodes;
    mgpu_value *values;
    mgpu_parameters parameters; /* in the order of the nodes, but with the fixed ones last */
    int members;                /* of an ensemble, whose parameters follow each other; else 1 */
    int64_t member_floats;      /* from one's to the next's */
    mgpu_column_ranges ranges[MGPU_SIDES];
    int64_t gathered; /* columns, toward MGPU_MAX_GATHERED */
    mgpu_layer_options options;
    const mgpu_layer_type *given_types; /* the caller's, while it is built */
    const mgpu_layer_type *types;       /* those that its nodes use */
    bool is_dense;                      /* every node is */
    bool is_from_file; /* a list of nodes, which does not say how their parameters began */
    bool calls_back;   /* some node does */
};

/* Of the options it reads the scope, name, image and layer types. From here on, and after any
 * failure, the network must be released. */
mgpu_status mgpu_network_begin(mgpu_network *network, int64_t inputs, int most_nodes,
                               const mgpu_model_options *options);

/* For a node whose name no user needs. It gets a key from MGPU_FIRST_SPARE_KEY on. */
enum { MGPU_NO_KEY = -1, MGPU_FIRST_SPARE_KEY = 10000 };

typedef struct mgpu_node_spec {
    const char *word;
    int key;                                   /* no two nodes have the same */
    int inputs[MGPU_MAX_SOURCES], input_count; /* values */
    mgpu_attributes attributes;
} mgpu_node_spec;

/* Checks a node, and finds its shape. MGPU_ERROR_NOT_FOUND if no operation has the word and takes
 * so many inputs; the network is then as it was. */
mgpu_status mgpu_network_add(mgpu_network *network, const mgpu_node_spec *spec);

/* Follows the latest node by an activation, and then dropout, in place of any that it had. `alpha`
 * is the leaky slope, or as in mgpu_activation_options; other activations ignore it. */
mgpu_status mgpu_network_activate(mgpu_network *network, mgpu_activation activation, float alpha,
                                  float keep_prob);

/* Names the next `count` columns of the inputs or outputs. The name is UTF-8, and is copied. */
mgpu_status mgpu_network_name_columns(mgpu_network *network, mgpu_side side, const char *name,
                                      int64_t count);

/* The latest node's value is the output. Each other must have been used. Only now do the nodes get
 * their parameters. */
mgpu_status mgpu_network_end(mgpu_network *network);

/* After the end, makes it an ensemble, unless the number is 1. Member m's parameters are named
 * "member<m>/" and then as a single network's are. */
mgpu_status mgpu_network_set_members(mgpu_network *network, int members);

/* The index of a member's parameter, from a node's `kernel` or `bias`. */
static inline int mgpu_member_parameter(const mgpu_network *network, int member, int index) {
    return member * (network->parameters.count / network->members) + index;
}

void mgpu_network_release(mgpu_network *network);

/* Of the inputs, if a node takes them for images. */
static inline mgpu_image_shape mgpu_network_image(const mgpu_network *network) {
    return network->values[0].image;
}

static inline const mgpu_node *mgpu_network_last(const mgpu_network *network) {
    return &network->nodes[network->count - 1];
}

/* layers.c: the network that a model's options describe. It too must be released after a failure.
 */
mgpu_status mgpu_network_from_options(mgpu_network *network, int64_t inputs, int64_t outputs,
                                      const mgpu_model_options *options);

static inline mgpu_activation mgpu_activation_or(mgpu_activation given, mgpu_activation fallback) {
    return given == MGPU_ACTIVATION_DEFAULT ? fallback : given;
}

/* All but the text. */
mgpu_layer_options mgpu_layer_options_in(const mgpu_model_options *options);

#endif
