/* A node for each function of kernels/expression.h. They have no passes of their own, since the
 * executor evaluates neighbouring ones as one expression. */
#include "host/network/node.h"

static mgpu_status infer(mgpu_node *node, mgpu_network *network) {
    (void)network;
    if (strcmp(node->word, node->op->name) != 0)
        return MGPU_ERROR_NOT_FOUND;
    const mgpu_value *first = node->in[0];
    for (int i = node->input_count - 1; i >= 0; i--) {
        MGPU_REQUIRE(node->in[i]->cols == first->cols,
                     "'%s' needs inputs of one width, not %s and %s", node->word,
                     mgpu_value_text(first).text, mgpu_value_text(node->in[i]).text);
        if (mgpu_image_is_given(node->in[i]->image))
            node->out->image = node->in[i]->image;
    }
    node->out->cols = first->cols;
    return MGPU_OK;
}

#define DEFINE(word, onnx, operands)                                                               \
    const mgpu_op mgpu_##word##_op = {.name = #word,                                               \
                                      .tensorboard_op = (onnx),                                    \
                                      .input_count = (operands),                                   \
                                      .takes_activation = true,                                    \
                                      .accumulates_dx = true,                                      \
                                      .reads_constants = true,                                     \
                                      .is_elementwise = true,                                      \
                                      .function = MGPU_FUNCTION_##word,                            \
                                      .infer = infer};
MGPU_FUNCTIONS(DEFINE)
