#include "host/network/ops/elementwise.h"

mgpu_status mgpu_elementwise_infer(mgpu_node *node, mgpu_network *network) {
    (void)network;
    if (strcmp(node->word, node->op->name) != 0)
        return MGPU_ERROR_NOT_FOUND;
    const mgpu_value *first = node->in[0];
    for (int i = 1; i < node->input_count; i++)
        MGPU_REQUIRE(node->in[i]->cols == first->cols,
                     "'%s' needs inputs of one width, not %s and %s", node->word,
                     mgpu_value_text(first).text, mgpu_value_text(node->in[i]).text);
    node->out->cols = first->cols;
    return MGPU_OK;
}

mgpu_elementwise_args mgpu_elementwise_args_of(const mgpu_op_call *c) {
    const bool backward = c->dy.data != NULL;
    return (mgpu_elementwise_args){.x = {c->x[0].source, c->x[c->node->input_count - 1].source},
                                   .dy = c->dy,
                                   .by = c->input,
                                   .to = backward ? c->dx : c->y,
                                   .accumulate = c->accumulate};
}
