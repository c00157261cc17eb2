/* The layered executor's memory, which is its plan's state. */
#ifndef MGPU_HOST_EXECUTOR_BUFFERS_H
#define MGPU_HOST_EXECUTOR_BUFFERS_H

#include "host/executor/custom_loss.h"

/* All but the first are for the backward pass. */
typedef struct mgpu_saved_layer {
    mgpu_layer_needs needs;
    void *output;         /* the last layer's is always fp32 */
    void *pre_activation; /* optional; of the output's type */
    mgpu_relu_mask mask;
} mgpu_saved_layer;

typedef struct mgpu_layered_memory {
    mgpu_dtype type; /* of the activations, their gradients, and the weights as they are read */
    void *input;     /* optional: the batch, gathered once for both GEMMs that read it */
    void *spare[2];  /* layer i uses spare[i % 2]: for its gradient in training, else its output */
    void *scratch, *loss_scratch;
    mgpu_gemm_context gemm_context;
    mgpu_own_loss_memory own_loss;
    mgpu_saved_layer saved[];
} mgpu_layered_memory;

mgpu_status mgpu_layered_prepare(mgpu_plan *plan, mgpu_chain_fit unused);

#endif
