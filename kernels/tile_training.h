/* A network's forward pass, loss and backward pass as steps on the tile of kernels/tile_program.h.
 * host/executor/tile_training.c writes them. A *hidden row* is one past the batch's last, or one of
 * weight 0: its values stay finite and its gradients 0, so it adds nothing to any sum. */
#ifndef MGPU_KERNELS_TILE_TRAINING_H
#define MGPU_KERNELS_TILE_TRAINING_H

#include "kernels/chain.h"
#include "kernels/tile_program.h"

/* In these, `to`, `cols`, `from` and the weights' offsets are those of the step's `node`. */
typedef enum mgpu_training_kind {
    MGPU_TRAINING_LOAD_INPUTS,
    MGPU_TRAINING_LOAD_TARGETS,
    MGPU_TRAINING_NODE, /* as in inference, but of the activations it has only a dense ReLU */

    /* In place, at `to`. */
    MGPU_TRAINING_HIDE, /* hidden rows become zeros */
    MGPU_TRAINING_ACTIVATE,
    MGPU_TRAINING_DROPOUT,

    MGPU_TRAINING_LOSS, /* from outputs at from[0] and any targets at from[1], to dx, which may be
                           from[0] */
    MGPU_TRAINING_UNDO_ACTIVATION, /* multiplies dy by the slope, from what was saved at `to` */

    /* These add to the block's gradients: at `bias`, at `bias`, and at `kernel`. */
    MGPU_TRAINING_COLUMN_SUMS,
    MGPU_TRAINING_TOTAL, /* of all the columns of dy */
    MGPU_TRAINING_WEIGHT_GRADIENT,

    /* From dy, the gradient by the node's value, to dx, the gradient by its input. */
    MGPU_TRAINING_DENSE_GRADIENT,    /* with ReLU for its activation, it undoes that of from[0] */
    MGPU_TRAINING_FUNCTION_GRADIENT, /* by from[argument] */
    MGPU_TRAINING_ROW_GRADIENT,
    MGPU_TRAINING_GAMMA_TERMS, /* dx gets the terms whose column sums are the gradient by gamma */
    MGPU_TRAINING_CLEAR,       /* dx */
    /* Adds each column of dy to the place that the table lists from `first` on, if it is one. */
    MGPU_TRAINING_SCATTER
} mgpu_training_kind;

typedef struct mgpu_training_step {
    mgpu_tile_step node;
    uint8_t kind, argument;
    bool accumulates; /* into dx */
    bool joins_next;  /* which needs no barrier before it */
    int32_t dy, dx;
    mgpu_nonlinearity after; /* the node's, without seed, step or first row */
} mgpu_training_step;

typedef struct mgpu_tile_training {
    mgpu_tile_program tile; /* with `count`, but no steps of its own */
    const mgpu_training_step *steps;
    int32_t members;               /* each takes blocks of its own, and so `tile` has just one */
    int32_t begin, end;            /* the floats of a member's weights that span what is trained */
    int32_t layers, largest_layer; /* the dense nodes, and the most weights that one has */
} mgpu_tile_training;

/* Each standardises as a model does, or not at all. The first has the inputs' scale. */
typedef struct mgpu_batch_transforms {
    mgpu_column_transform inputs, targets;
} mgpu_batch_transforms;

/* As chain_gradients, but it gives zeros to what lies between the trained parameters. Inputs, and
 * targets other than labels, are MGPU_F32, MGPU_F64 or MGPU_U8 with any strides. */
typedef struct mgpu_tile_gradients_args {
    mgpu_tile_training program;
    mgpu_train_batch batch;
    mgpu_batch_transforms transforms;
    uint64_t seed; /* for dropout, as is the next */
    mgpu_counter step;
    float *gradients; /* flat */
    void *scratch;    /* 256-byte aligned; zeros at first, and then as the last call left it */
} mgpu_tile_gradients_args;

#endif
