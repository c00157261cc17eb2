/* The memory of the layered executor of derivatives, which is its plan's state. */
#ifndef MGPU_HOST_EXECUTOR_DERIVATIVES_STACKS_H
#define MGPU_HOST_EXECUTOR_DERIVATIVES_STACKS_H

#include "host/executor/derivatives/setup.h"

typedef struct mgpu_value_stacks {
    /* Where they start, in floats for each row of a pass. Values take turns in the shared ones. A
     * plan that goes backward keeps each value in its own, and has the gradient in the shared. */
    int64_t own, shared;
    bool has_tangents, leads_to_weights;
    void *table; /* of the node that makes it */
} mgpu_value_stacks;

typedef struct mgpu_stacks {
    mgpu_derivative_setup setup;
    int64_t pass_rows;
    bool keeps_values;
    float *memory;

    /* For training. */
    mgpu_gemm_context gemm_context;
    void *scratch;
    void *loss_scratch, *loss_sums, *row_losses, *output_gradient;

    mgpu_value_stacks of[]; /* each of the primitives' values */
} mgpu_stacks;

mgpu_status mgpu_stacks_prepare(mgpu_plan *plan, mgpu_chain_fit unused);

#endif
