/* A network, written with only the nodes that derivatives have rules for. Those are the linear ones
 * (dense layers without an activation, gathers and sums along a row), and elementwise functions,
 * among which an activation is a node of its own. Norms and softmax are spelled out in these. A
 * maximum along a row remains, but counts as a constant. */
#ifndef MGPU_HOST_EXECUTOR_DERIVATIVES_PRIMITIVES_H
#define MGPU_HOST_EXECUTOR_DERIVATIVES_PRIMITIVES_H

#include "host/network/network.h"

/* The list of parameters starts with those of the original's first member, at their own offsets.
 * Each further one is a literal: a scalar node whose value is its `attributes.initial`. The list
 * has room for another for each dense node, and for three more. After a failure too, `primitives`
 * must be released. */
mgpu_status mgpu_primitives_of(const mgpu_network *network, bool trains, mgpu_network *primitives);

static inline bool mgpu_is_literal(const mgpu_node *node, const mgpu_network *original) {
    return node->kernel >= original->parameters.count / original->members;
}

/* Of an elementwise node. */
static inline mgpu_instruction mgpu_instruction_of(const mgpu_node *node) {
    const mgpu_activation f = node->after.activation;
    return (mgpu_instruction){.function =
                                  (uint8_t)(f ? MGPU_FUNCTION_ACTIVATION : node->op->function),
                              .activation = (uint8_t)f,
                              .count = (uint8_t)node->input_count,
                              .alpha = node->after.alpha};
}

#endif
