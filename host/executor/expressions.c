#include "host/executor/expressions.h"

static bool is_inner(const mgpu_elementwise_run *run, const mgpu_value *value) {
    return value->number > run->first && !value->is_constant;
}

static int operand_slot(const mgpu_elementwise_run *run, const mgpu_value *value) {
    int slot = 0;
    while (slot < run->expression.operands && run->operands[slot] != value)
        slot++;
    return slot;
}

/* An activation alone is an identity node with that activation. */
static bool needs_instruction(const mgpu_node *node) {
    return node->op != &mgpu_identity_op || node->after.activation == MGPU_ACTIVATION_NONE;
}

static int instructions_of(const mgpu_node *node) {
    return node->op->is_elementwise
               ? needs_instruction(node) + (node->after.activation != MGPU_ACTIVATION_NONE)
               : 0;
}

/* Adds the node's operands, and counts its instructions. False if they do not fit. */
static bool make_room(mgpu_elementwise_run *run, const mgpu_node *node) {
    mgpu_expression *e = &run->expression;
    for (int j = 0; j < node->input_count; j++) {
        if (is_inner(run, node->in[j]) || operand_slot(run, node->in[j]) < e->operands)
            continue;
        if (e->operands == MGPU_MAX_OPERANDS)
            return false;
        run->operands[e->operands++] = node->in[j];
    }
    e->length += instructions_of(node);
    return e->length <= MGPU_MAX_INSTRUCTIONS;
}

static int slot_of(const mgpu_network *n, const mgpu_elementwise_run *run,
                   const mgpu_value *value) {
    if (!is_inner(run, value))
        return operand_slot(run, value);
    int slot = run->expression.operands - 1;
    for (int i = run->first; i < value->number; i++)
        slot += instructions_of(&n->nodes[i]);
    return slot;
}

static void write_code(const mgpu_network *n, mgpu_elementwise_run *run) {
    mgpu_instruction *next = run->expression.code;
    for (const mgpu_node *node = &n->nodes[run->first]; node <= &n->nodes[run->last]; node++) {
        if (!node->op->is_elementwise)
            continue;
        mgpu_instruction own = {.function = (uint8_t)node->op->function,
                                .count = (uint8_t)node->input_count};
        for (int j = 0; j < node->input_count; j++)
            own.arguments[j] = (uint8_t)slot_of(n, run, node->in[j]);
        uint8_t result = own.arguments[0];
        if (needs_instruction(node)) {
            result = (uint8_t)(run->expression.operands + (next - run->expression.code));
            *next++ = own;
        }
        if (node->after.activation != MGPU_ACTIVATION_NONE)
            *next++ = (mgpu_instruction){MGPU_FUNCTION_ACTIVATION,
                                         (uint8_t)node->after.activation,
                                         1,
                                         {result},
                                         node->after.alpha};
    }
}

mgpu_elementwise_run mgpu_longest_elementwise_run(const mgpu_network *n, int first) {
    mgpu_elementwise_run run = {.first = first}, longest = run;
    int last_inner_use = first;
    for (run.last = first; run.last < n->count; run.last++) {
        const mgpu_node *node = &n->nodes[run.last];
        if (node->out->is_constant)
            continue;
        if (!node->op->is_elementwise || !make_room(&run, node))
            break;
        if (last_inner_use <= run.last)
            longest = run;
        last_inner_use = (int)mgpu_max(last_inner_use, node->out->last_use);
    }
    write_code(n, &longest);
    return longest;
}
