/* A node of a network, the values that it reads and makes, and the table that an operation fills in
 * to be a node. docs/architecture.md shows how to add one. */
#ifndef MGPU_HOST_NETWORK_NODE_H
#define MGPU_HOST_NETWORK_NODE_H

#include "host/core/image.h"
#include "host/core/limits.h"
#include "host/device/device.h"
#include "host/network/parameters.h"
#include "kernels/spatial.h"
#include "mgpu/callbacks.h"

enum { MGPU_NO_PARAMETER = -1 };

typedef struct mgpu_network mgpu_network;
typedef struct mgpu_op mgpu_op;

/* A matrix of [rows, cols]. Value 0 is the network's input, and node i makes value i + 1. */
typedef struct mgpu_value {
    int number;
    int64_t cols;
    mgpu_image_shape image; /* zeros where a row is no image */
    int uses, last_use;     /* how often nodes read it, and the last that does */
} mgpu_value;

typedef struct mgpu_node {
    const mgpu_op *op;
    char word[MGPU_WORD_BYTES];         /* the operation and its attributes: "64", "conv8k3" */
    uint32_t key;                       /* in its name; seeds its weights and its dropout */
    char name[3 * MGPU_MAX_SCOPE + 32]; /* with its scopes */
    const mgpu_value *in[MGPU_MAX_OPERANDS];
    int input_count;
    mgpu_value *out;
    mgpu_nonlinearity after; /* as in training, less the seed and the step */

    int64_t kernel_rows, kernel_cols; /* 0 without a kernel */
    mgpu_image_shape kernel_image;    /* of a column of the kernel, if it slides over the input */
    int kernel, bias;                 /* indices of its parameters, or MGPU_NO_PARAMETER */
    int64_t offset;                   /* where they start in a flat buffer */

    mgpu_window_shape window_shape; /* of convolution and pooling */
    mgpu_layer_type custom;         /* of a user's layer */
} mgpu_node;

/* The batches that a node is planned for. */
typedef struct mgpu_op_job {
    mgpu_device *device;
    mgpu_precision precision;
    int64_t max_rows;
    bool trains, trains_kernel;
} mgpu_op_job;

/* Nodes share the workspace, and the scratch memory. */
typedef struct mgpu_op_needs {
    mgpu_dense_needs gemm;
    int64_t scratch_bytes; /* for backward_weights */
} mgpu_op_needs;

/* One batch at one node. What does not apply is empty. The fields mean what those of the dense
 * operations in kernels/ops.h do. */
typedef struct mgpu_op_call {
    mgpu_device *device;
    const mgpu_node *node;
    bool training;
    mgpu_precision precision; /* this and the next are its job's */
    int64_t max_rows;
    mgpu_gemm_context gemm_context;
    mgpu_rows x[MGPU_MAX_OPERANDS];
    mgpu_matrix w, y;

    /* forward */
    const float *bias;
    const void *bias_bf16;
    mgpu_nonlinearity after;
    mgpu_matrix pre_activation;
    mgpu_relu_mask *mask; /* of this node going forward, and of its input's going back */

    /* backward; dy is the gradient by what went into `after` */
    mgpu_matrix dy, dw, dx; /* dw has no rows if the kernel is frozen */
    int input;              /* which of the node's inputs dx is the gradient by */
    float *dbias;
    bool accumulate; /* into dw and dbias, or into dx */
    mgpu_finite_check finite_check;
    void *scratch;
    mgpu_nonlinearity before; /* the input's activation, whose gradient is to be applied */
    mgpu_matrix before_saved; /* what the gradient of `before` is found from */
} mgpu_op_call;

struct mgpu_op {
    const char *name, *tensorboard_op; /* "dense", and "Dense" as TensorBoard's graph shows it */
    int input_count;
    bool has_bias;                  /* a column of the kernel each. An activation may follow it. */
    bool has_dropout;               /* after that */
    bool fuses_activation_gradient; /* backward_input applies `before` too, in the same kernel */
    bool accumulates_dx;            /* so its inputs may have other uses too */
    bool calls_back; /* so its work cannot be recorded, and no finite check sees its gradient */

    /* The shape rule: sets node->out's shape and the kernel's from the inputs and the word, which
     * it may tidy. Gives MGPU_ERROR_NOT_FOUND, with no message, for another operation's word. */
    mgpu_status (*infer)(mgpu_node *node, mgpu_network *network);
    /* Optional. `found` starts as a need for plain inputs. Fails if the device cannot run the node.
     */
    mgpu_status (*needs)(const mgpu_node *node, const mgpu_op_job *job, mgpu_op_needs *found);
    mgpu_status (*forward)(const mgpu_op_call *call);
    mgpu_status (*backward_weights)(const mgpu_op_call *call); /* if it has parameters */
    mgpu_status (*backward_input)(const mgpu_op_call *call);
};

/* The word of an elementwise operation is its name. A user's layer comes before those of ours that
 * could have its word. */
#define MGPU_NETWORK_OPS(X) X(dense) X(custom) X(conv) X(pool) MGPU_ELEMENTWISE_OPERATIONS(X)
#define MGPU_DECLARE(name) extern const mgpu_op mgpu_##name##_op;
MGPU_NETWORK_OPS(MGPU_DECLARE)
#undef MGPU_DECLARE

/* "28x28x1", or the width. */
static inline mgpu_image_text mgpu_value_text(const mgpu_value *value) {
    mgpu_image_text shape = mgpu_image_text_of(value->image);
    if (!mgpu_image_is_given(value->image))
        snprintf(shape.text, sizeof shape.text, "%" PRId64, value->cols);
    return shape;
}

/* A batch of the value, in the library's own buffers. Images have no gaps. */
static inline mgpu_matrix mgpu_value_in(const mgpu_value *value, const void *data, mgpu_dtype type,
                                        int64_t rows) {
    const int64_t ld = mgpu_image_is_given(value->image) ? value->cols : mgpu_padded(value->cols);
    return mgpu_matrix_strided(data, type, rows, value->cols, ld);
}

#endif
