/* What the elementwise operations share. Each is a file that names its kernel:
 *
 *     MGPU_ELEMENTWISE_OP(add, "Add", 2)
 */
#ifndef MGPU_HOST_NETWORK_OPS_ELEMENTWISE_H
#define MGPU_HOST_NETWORK_OPS_ELEMENTWISE_H

#include "host/network/node.h"

mgpu_status mgpu_elementwise_infer(mgpu_node *node, mgpu_network *network);
mgpu_elementwise_args mgpu_elementwise_args_of(const mgpu_op_call *call);

#define MGPU_ELEMENTWISE_OP(word, in_graph, inputs)                                                \
    static mgpu_status run(const mgpu_op_call *call) {                                             \
        const mgpu_elementwise_args args = mgpu_elementwise_args_of(call);                         \
        return call->device->backend->word(call->device, &args);                                   \
    }                                                                                              \
    const mgpu_op mgpu_##word##_op = {.name = #word,                                               \
                                      .tensorboard_op = (in_graph),                                \
                                      .input_count = (inputs),                                     \
                                      .accumulates_dx = true,                                      \
                                      .infer = mgpu_elementwise_infer,                             \
                                      .forward = run,                                              \
                                      .backward_input = run};

#endif
