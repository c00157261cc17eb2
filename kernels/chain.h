/* Operations on a chain of dense layers at once, for chains small enough to keep on chip. A back
 * end may offer any of the three, for the shapes and precisions that it chooses. They compute what
 * the operations of kernels/ops.h would, layer by layer, but for the order of their sums. */
#ifndef MGPU_KERNELS_CHAIN_H
#define MGPU_KERNELS_CHAIN_H

#include "kernels/ops.h"

/* X(name) has the arguments mgpu_<name>_args. */
#define MGPU_CHAIN_OPERATIONS(X)                                                                   \
    X(chain_forward)                                                                               \
    X(chain_gradients)                                                                             \
    X(chain_train)

enum { MGPU_MAX_CHAIN_DEPTH = 32 };

/* The kernel is [in, ld] and the bias [ld], at these offsets in a flat buffer. Both offsets and ld
 * are multiples of 8, and the columns from `out` on hold zeros. */
typedef struct mgpu_chain_layer {
    int32_t in, out, ld;
    int32_t kernel, bias;
    bool trains_kernel, trains_bias;
} mgpu_chain_layer;

typedef struct mgpu_chain {
    int depth;
    mgpu_chain_layer layers[MGPU_MAX_CHAIN_DEPTH];
    mgpu_nonlinearity hidden; /* after every layer but the last, whose index is added to `layer` */
    mgpu_activation output;   /* after the last */
    float output_alpha;
    mgpu_row_score score; /* of the training batches to come, so that a back end can decline it */
    bool is_inner; /* other nodes feed it, so its inputs lack the targets' index and first row */
    mgpu_precision precision;
    float *weights;           /* flat */
    const void *weights_bf16; /* the same, rounded; only where bf16 is stored */
    /* That chain_train takes together, as chain_gradients does on a back end that
     * `batches_members`. Each has the dropout of mgpu_member_seed. */
    mgpu_members members;
} mgpu_chain;

typedef enum mgpu_chain_use {
    MGPU_CHAIN_FORWARD,
    MGPU_CHAIN_GRADIENTS,
    MGPU_CHAIN_TRAIN
} mgpu_chain_use;

/* A back end's answer for one use of a chain, on batches of up to some number of rows. */
typedef struct mgpu_chain_fit {
    const char *why_not; /* NULL if it can serve; else as in "it needs bf16" */
    bool preferred;      /* to going layer by layer */
    int64_t scratch_bytes;
} mgpu_chain_fit;

/* The network's outputs, for any number of rows. There is no dropout. The inputs are MGPU_F32 or
 * MGPU_U8, and the outputs row-major floats. But where the back end's `chains_take_any_arrays`,
 * these four are as in mgpu_prediction. */
typedef struct mgpu_chain_forward_args {
    mgpu_chain chain;
    mgpu_rows inputs;
    mgpu_matrix outputs;
    mgpu_column_transform in, out;
} mgpu_chain_forward_args;

/* What a training step is to learn from. */
typedef struct mgpu_train_batch {
    mgpu_rows inputs, targets; /* with the same `index` and `first`, unless the chain is inner */
    int64_t rows;              /* at least 1 */
    mgpu_row_score score;
    mgpu_loss_terms terms;
    mgpu_step_state *state;
    float gradient_limit; /* a larger gradient, or a loss that is not finite, sets the non-finite
                             flag */

    /* Where the batch is shared among ranks: the rows that the others have, and those of them that
     * come before ours. Executors pass the latter on in their nonlinearities. */
    int64_t other_rows, first_row;

    bool summed;     /* the gradients are those of the sum of the rows' losses, and not the mean */
    bool accumulate; /* add to the gradients and to state->batch */
} mgpu_train_batch;

/* Turns the gradient of a row's loss into its part of the mean's. */
MGPU_INLINE float mgpu_train_batch_scale(const mgpu_train_batch *train_batch) {
    return train_batch->summed ? 1.0f : 1.0f / (float)(train_batch->rows + train_batch->other_rows);
}

/* Writes or adds to state->batch, and the loss's gradients by the parameters that are trained. It
 * leaves the rest of `gradients`, padding included, as it is. */
typedef struct mgpu_chain_gradients_args {
    mgpu_chain chain;
    mgpu_train_batch train_batch;
    float *gradients; /* flat */
    void *scratch;    /* 256-byte aligned, not cleared */
} mgpu_chain_gradients_args;

/* Whole steps, up to the first in which any member sets the non-finite flag. The step and the place
 * in the data are the state's, whatever the counters in `chain` and `train_batch` say. The training
 * batch has no weights, is not summed and does not accumulate. */
typedef struct mgpu_chain_train_args {
    mgpu_chain chain;
    mgpu_train_batch train_batch;
    mgpu_optimizer_options rule;
    float *m, *v; /* flat */
    int64_t steps, epoch_rows;
    void *scratch;           /* 256-byte aligned, not cleared */
    mgpu_step_bounds bounds; /* only with one step */
} mgpu_chain_train_args;

/* The lowest layer with a parameter that is trained, or the depth if there is none. */
MGPU_INLINE int mgpu_chain_lowest_trained(const mgpu_chain *chain) {
    int i = 0;
    while (i < chain->depth && !chain->layers[i].trains_kernel && !chain->layers[i].trains_bias)
        i++;
    return i;
}

#endif
