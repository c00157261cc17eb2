/* Some rows on their way through the primitives, a node at a time. */
#ifndef MGPU_HOST_EXECUTOR_DERIVATIVES_PASSES_H
#define MGPU_HOST_EXECUTOR_DERIVATIVES_PASSES_H

#include "host/executor/derivatives/stacks.h"

typedef struct mgpu_tangent_pass {
    const mgpu_plan *plan;
    const mgpu_stacks *stacks;
    int64_t rows;
    int member;
    const mgpu_train_batch *batch; /* NULL for a prediction */
} mgpu_tangent_pass;

/* A value with its tangents, and the gradient by them. */
mgpu_stack mgpu_pass_values(const mgpu_tangent_pass *pass, int value);
mgpu_stack mgpu_pass_gradients(const mgpu_tangent_pass *pass, int value);

static inline mgpu_stack mgpu_stack_from(mgpu_stack stack, int channel) {
    stack.first.data = mgpu_stack_at(&stack, channel, 0, 0);
    return stack;
}

typedef enum mgpu_forward_part {
    MGPU_VALUES_ALONE,
    MGPU_TANGENTS_ALONE, /* after the values */
    MGPU_VALUES_AND_TANGENTS
} mgpu_forward_part;

/* From the inputs' stack to the outputs'. */
mgpu_status mgpu_pass_forward(const mgpu_tangent_pass *pass, mgpu_forward_part part);

/* Reverse mode: from a gradient by the outputs for each direction, to one by the inputs. */
mgpu_status mgpu_pass_reverse(const mgpu_tangent_pass *pass);

/* From the gradient by each channel of the outputs, to the optimizer's gradients. */
mgpu_status mgpu_pass_backward(const mgpu_tangent_pass *pass);

#endif
