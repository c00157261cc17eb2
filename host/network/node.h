/* A node of a network, the values that it reads and makes, and the table that an operation fills in
 * to be a node. docs/architecture.md shows how to add one. */
#ifndef MGPU_HOST_NETWORK_NODE_H
#define MGPU_HOST_NETWORK_NODE_H

#include <float.h>

#include "host/core/image.h"
#include "host/core/limits.h"
#include "host/device/device.h"
#include "host/network/parameters.h"
#include "kernels/spatial.h"
#include "mgpu/callbacks.h"

enum { MGPU_NO_PARAMETER = -1, MGPU_ANY_INPUTS = -1 };

typedef struct mgpu_network mgpu_network;
typedef struct mgpu_op mgpu_op;

/* A matrix of [rows, cols]. Value 0 is the network's input, and node i makes value i + 1. */
typedef struct mgpu_value {
    int number;
    int64_t cols;
    mgpu_image_shape image; /* zeros where a row is no image */
    int uses, last_use;     /* how often nodes read it, and the last that does */
    bool is_constant;       /* it is a parameter, and the same in every row */
} mgpu_value;

/* What a node's word does not say. Each operation reads only its own. */
typedef struct mgpu_attributes {
    bool fixed_kernel, fixed_bias; /* never trained, as the bias of a layer that has none */
    float epsilon;                 /* of a norm */
    int64_t cols;                  /* of a constant or a gather */
    const int32_t *columns; /* a gather's, numbered through all its inputs; a node has a copy */
    mgpu_image_shape image; /* optional: that a gather's columns make */

    /* These shape only the initial weights, and are not stored. */
    float initial; /* of a constant, or a norm's gamma */
    /* A dense layer with a sine, whose two halves have the same frequencies, drawn from a normal
     * distribution. Its bias turns the second half into cosines. */
    bool is_fourier;
} mgpu_attributes;

typedef struct mgpu_node {
    const mgpu_op *op;
    char word[MGPU_WORD_BYTES];         /* the operation and its attributes: "64", "conv8k3" */
    uint32_t key;                       /* in its name; seeds its weights and its dropout */
    char name[3 * MGPU_MAX_SCOPE + 32]; /* with its scopes */
    const mgpu_value *in[MGPU_MAX_SOURCES];
    int input_count;
    mgpu_attributes attributes;
    mgpu_value *out;
    mgpu_nonlinearity after; /* as in training, less the seed and the step */

    int64_t kernel_rows, kernel_cols; /* 0 without a kernel */
    mgpu_image_shape kernel_image;    /* of a column of the kernel, if it slides over the input */
    int kernel, bias;                 /* indices of its parameters, or MGPU_NO_PARAMETER */
    int64_t offset;                   /* where those that are not fixed start in a flat buffer */

    mgpu_window_shape window_shape; /* of convolution and pooling */
    int64_t group_width;            /* of a function along a row */
    mgpu_layer_type custom;         /* of a user's layer */
} mgpu_node;

/* The batches that a node is planned for. */
typedef struct mgpu_op_job {
    mgpu_device *device;
    mgpu_precision precision;
    int64_t max_rows;
    bool trains, trains_kernel;
    int members; /* that a dense node takes in one launch */
} mgpu_op_job;

/* Nodes share the workspace, and the scratch memory. */
typedef struct mgpu_op_needs {
    mgpu_dense_needs gemm;
    int64_t scratch_bytes; /* for backward_weights */
    int64_t table_entries; /* for fill_table */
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
    mgpu_rows x[MGPU_MAX_SOURCES];
    mgpu_matrix w, y;
    const int32_t *table;      /* on the device */
    mgpu_member_batch members; /* only for a dense node */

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
    int input_count;                   /* or MGPU_ANY_INPUTS, for 1 to MGPU_MAX_SOURCES */
    /* If the node's kernel is a vector, which is read as fp32 in any precision, its name. */
    const char *vector_name;
    const char *bias_name;          /* if it has one, with a number for each column of the kernel */
    bool takes_activation;          /* which follows it in the same kernel */
    bool has_dropout;               /* after that */
    bool fuses_activation_gradient; /* backward_input applies `before` too, in the same kernel */
    bool accumulates_dx;            /* so its inputs may have other uses too */
    bool calls_back; /* so its work cannot be recorded, and no finite check sees its gradient */
    bool reads_constants;    /* as matrices with strides of 0 */
    bool needs_working_type; /* in bf16 its inputs are, while other operations take either type */
    bool is_in_format_1;     /* of checkpoints */
    bool is_elementwise;     /* so it has no passes: see host/executor/expressions.h */
    int function;            /* its mgpu_function or mgpu_row_function */

    /* The shape rule: sets node->out's shape and the kernel's from the inputs and the word, which
     * it may tidy. Gives MGPU_ERROR_NOT_FOUND, with no message, for another operation's word. */
    mgpu_status (*infer)(mgpu_node *node, mgpu_network *network);
    /* Optional. `found` starts as a need for plain inputs. Fails if the device cannot run the node.
     */
    mgpu_status (*needs)(const mgpu_node *node, const mgpu_op_job *job, mgpu_op_needs *found);
    /* For `table_entries` zeros on the host, which the plan then keeps on the device. */
    void (*fill_table)(const mgpu_node *node, const mgpu_op_job *job, int32_t *table);
    mgpu_status (*forward)(const mgpu_op_call *call);
    mgpu_status (*backward_weights)(const mgpu_op_call *call); /* if it has parameters */
    mgpu_status (*backward_input)(const mgpu_op_call *call);
};

/* All but the elementwise operations, which MGPU_FUNCTIONS lists. A user's layer comes before those
 * of ours that could have its word. */
/* clang-format off */
#define MGPU_NETWORK_OPS(X)                                                                        \
    X(dense) X(custom) X(conv) X(pool) X(constant) X(scalar) X(gather) X(norm) X(rms_norm)         \
    X(softmax) X(log_softmax) X(row_sum) X(row_mean) X(row_max)
/* clang-format on */
#define MGPU_DECLARE(name) extern const mgpu_op mgpu_##name##_op;
#define MGPU_DECLARE_FUNCTION(name, onnx, operands) MGPU_DECLARE(name)
MGPU_NETWORK_OPS(MGPU_DECLARE)
MGPU_FUNCTIONS(MGPU_DECLARE_FUNCTION)
#undef MGPU_DECLARE_FUNCTION
#undef MGPU_DECLARE

/* A parameter's name is its node's, a slash, and this or the operation's bias_name. */
static inline const char *mgpu_kernel_name(const mgpu_op *op) {
    return op->vector_name ? op->vector_name : "kernel";
}

/* Dense layers and convolutions. */
static inline bool mgpu_op_multiplies(const mgpu_op *op) {
    return op == &mgpu_dense_op || op == &mgpu_conv_op;
}

static inline bool mgpu_node_normalizes(const mgpu_node *node) {
    return node->op == &mgpu_norm_op || node->op == &mgpu_rms_norm_op;
}

/* Of a norm. A row of zeros, as a trainer makes of one of weight 0, must not give 0 / 0. */
static inline float mgpu_training_epsilon(const mgpu_node *node) {
    return node->attributes.epsilon < FLT_MIN ? FLT_MIN : node->attributes.epsilon;
}

/* A dense layer that is never trained encodes its inputs, as Fourier features do. High frequencies
 * would magnify their rounding, so it multiplies in fp32 whatever the precision. */
static inline bool mgpu_node_is_encoding(const mgpu_node *node) {
    return node->op == &mgpu_dense_op && node->attributes.fixed_kernel &&
           node->attributes.fixed_bias;
}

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
