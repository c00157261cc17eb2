/* The layered executor's memory, which is its plan's state. */
#ifndef MGPU_HOST_EXECUTOR_BUFFERS_H
#define MGPU_HOST_EXECUTOR_BUFFERS_H

#include "host/executor/custom_loss.h"
#include "host/executor/expressions.h"

/* Of node i, and of value i + 1, which it makes. */
typedef struct mgpu_node_buffers {
    mgpu_op_needs needs;
    int fused_end; /* the node after a run that starts here and takes one launch; else 0 */
    mgpu_elementwise_run elementwise; /* that ends here, if its expression has a length */
    bool is_in_run;  /* the value stays within a run of either kind, and so has no buffer */
    int last_read;   /* the node at whose launch the value is last read */
    mgpu_dtype type; /* of the value */
    void *table;     /* optional: its operation's */
    /* For the value in inference, and its gradient in training. It is shared among values that are
     * never needed at the same time. */
    void *shared;

    /* Only in training. */
    bool
        leads_to_weights; /* the value's gradient does: this node or one that feeds it is trained */
    void *output;
    void *pre_activation; /* optional; of the output's type */
    mgpu_relu_mask mask;
} mgpu_node_buffers;

typedef struct mgpu_buffers {
    mgpu_dtype type; /* the working type: of what GEMMs read, and of all gradients by values */
    mgpu_dtype input_type;
    int members; /* that go through a node together; a buffer has the rows of each in turn */
    void *input; /* optional: the batch, gathered once for all that read it */
    void *scratch, *loss_scratch;
    void *fused_floats[2]; /* in bf16: a fused run's input and output, which are fp32 */
    int fused_tail;        /* the first node of a fused run that finds the loss too; else 0 */
    mgpu_gemm_context gemm_context;
    mgpu_own_loss_memory own_loss;
    mgpu_node_buffers of[];
} mgpu_buffers;

static inline bool mgpu_leads_to_weights(const mgpu_buffers *buffers, const mgpu_value *value) {
    return value->number > 0 && buffers->of[value->number - 1].leads_to_weights;
}

/* Whether the node's value is read from memory that holds nothing else. */
static inline bool mgpu_is_stored(const mgpu_buffers *buffers, const mgpu_value *value) {
    return !value->is_constant && !buffers->of[value->number - 1].is_in_run;
}

mgpu_status mgpu_layered_prepare(mgpu_plan *plan, mgpu_chain_fit unused);

/* The node's table on the device, if it needs one. */
mgpu_status mgpu_make_table(mgpu_plan *plan, const mgpu_node *node, const mgpu_op_job *job,
                            mgpu_op_needs needs, void **table);

#endif
