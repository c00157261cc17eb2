/* Runs of elementwise nodes, as expressions that take one pass over memory. */
#ifndef MGPU_HOST_EXECUTOR_EXPRESSIONS_H
#define MGPU_HOST_EXECUTOR_EXPRESSIONS_H

#include "host/network/network.h"

/* Constants may lie among the nodes. Only the last node's value is read outside the run. */
typedef struct mgpu_elementwise_run {
    int first, last; /* nodes */
    mgpu_expression expression;
    const mgpu_value *operands[MGPU_MAX_OPERANDS];
} mgpu_elementwise_run;

/* The longest that starts with this elementwise node, and fits in one expression. */
mgpu_elementwise_run mgpu_longest_elementwise_run(const mgpu_network *network, int first);

#endif
