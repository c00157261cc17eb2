#include "host/network/logits.h"

#include <stdlib.h>

static bool is_softmax(const mgpu_node *node) {
    return node->op == &mgpu_softmax_op || node->op == &mgpu_log_softmax_op;
}

static bool is_sigmoid(const mgpu_node *node) {
    return node->after.activation == MGPU_ACTIVATION_SIGMOID;
}

/* The last that does more than copy its input, or take the logarithm of a softmax. */
static const mgpu_node *deciding_node(const mgpu_network *n) {
    const mgpu_node *node = mgpu_network_last(n);
    while (node > n->nodes && node->after.activation == MGPU_ACTIVATION_NONE &&
           (node->op == &mgpu_identity_op ||
            (node->op == &mgpu_log_op && node[-1].op == &mgpu_softmax_op)))
        node--;
    return node;
}

/* As scikit-learn's 1 - p beside p is, or a clipped p. A sigmoid that gates a value is not. */
static bool passes_on_probabilities(const mgpu_node *node, const bool *is_probability) {
    bool any = false, all = true;
    for (int i = 0; i < node->input_count; i++) {
        any |= is_probability[node->in[i]->number];
        all &= is_probability[node->in[i]->number] || node->in[i]->is_constant;
    }
    return any && (node->op == &mgpu_gather_op ||
                   (all && node->op->is_elementwise && node->op != &mgpu_log_op));
}

bool mgpu_gives_probabilities(const mgpu_network *n) {
    bool is_probability[MGPU_MAX_NODES + 1] = {false};
    for (const mgpu_node *node = n->nodes; node < n->nodes + n->count; node++)
        is_probability[node->out->number] = node->op == &mgpu_softmax_op || is_sigmoid(node) ||
                                            passes_on_probabilities(node, is_probability);
    return is_probability[n->count];
}

mgpu_ending mgpu_network_ending(const mgpu_network *n) {
    const mgpu_node *node = deciding_node(n);
    if (is_sigmoid(node))
        return MGPU_ENDS_IN_SIGMOID;
    if (!is_softmax(node))
        return mgpu_gives_probabilities(n) ? MGPU_ENDS_AFTER_EITHER : MGPU_ENDS_OTHERWISE;
    /* The logits must be a node's plain rows. */
    const bool has_logits =
        node > n->nodes && node[-1].window_shape.size == 0 && node->group_width == n->outputs;
    return has_logits ? MGPU_ENDS_IN_SOFTMAX : MGPU_ENDS_AFTER_EITHER;
}

mgpu_status mgpu_logits_are_needed(const mgpu_network *n, mgpu_loss_kind loss, bool *needed) {
    const bool of_softmax = mgpu_score_takes_labels((mgpu_row_score)loss);
    *needed = false;
    if (!of_softmax && loss != MGPU_LOSS_SIGMOID_CROSS_ENTROPY)
        return MGPU_OK;
    const mgpu_ending ending = mgpu_network_ending(n);
    /* An output_activation before a softmax is its user's own choice, as in TensorFlow 1. */
    if (ending == MGPU_ENDS_OTHERWISE || (of_softmax && n->options.layers))
        return MGPU_OK;
    const char *name = mgpu_loss_name(loss), *own = of_softmax ? "softmax" : "sigmoid";
    MGPU_REQUIRE(ending != MGPU_ENDS_AFTER_EITHER,
                 "the loss %s applies a %s, but the network's outputs are made from probabilities "
                 "already, and hide their logits; export it up to its logits, or regress on them "
                 "with the loss mse",
                 name, own);
    MGPU_REQUIRE(of_softmax == (ending == MGPU_ENDS_IN_SOFTMAX),
                 "the loss %s applies a %s, but the network ends in a %s; use %s, or regress with "
                 "the loss mse",
                 name, own, of_softmax ? "sigmoid" : "softmax",
                 of_softmax ? "sigmoid cross-entropy" : "cross-entropy");
    *needed = true;
    return MGPU_OK;
}

mgpu_status mgpu_logits_network(const mgpu_network *n, mgpu_network *logits) {
    const mgpu_node *end = deciding_node(n);
    const int count = (int)(end - n->nodes) + is_sigmoid(end);
    *logits = *n;
    logits->count = logits->room = count;
    logits->nodes = malloc((size_t)count * sizeof *n->nodes);
    logits->values = malloc((size_t)(count + 1) * sizeof *n->values);
    if (!logits->nodes || !logits->values)
        return MGPU_OUT_OF_MEMORY("the layers");
    memcpy(logits->values, n->values, (size_t)(count + 1) * sizeof *n->values);
    logits->values[count] =
        (mgpu_value){.number = count, .cols = n->outputs, .last_use = count - 1};
    logits->is_dense = true;
    for (int i = 0; i < count; i++) {
        mgpu_node *node = memcpy(&logits->nodes[i], &n->nodes[i], sizeof *node);
        node->out = &logits->values[i + 1];
        for (int j = 0; j < node->input_count; j++)
            node->in[j] = &logits->values[node->in[j]->number];
        logits->is_dense &= node->op == &mgpu_dense_op;
    }
    if (is_sigmoid(end))
        logits->nodes[count - 1].after.activation = MGPU_ACTIVATION_NONE;
    return MGPU_OK;
}

void mgpu_logits_release(mgpu_network *logits) {
    free(logits->nodes);
    free(logits->values);
    *logits = (mgpu_network){0};
}
