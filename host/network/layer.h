/* A layer, and the table through which the layered executor runs each kind of layer. */
#ifndef MGPU_HOST_NETWORK_LAYER_H
#define MGPU_HOST_NETWORK_LAYER_H

#include "host/core/image.h"
#include "host/device/device.h"
#include "host/network/parameters.h"
#include "kernels/spatial.h"
#include "mgpu/callbacks.h"

enum { MGPU_MAX_SCOPE = 128, MGPU_LAYER_WORD_BYTES = 32, MGPU_NO_PARAMETER = -1 };

typedef struct mgpu_layer_kind mgpu_layer_kind;

typedef struct mgpu_layer {
    const mgpu_layer_kind *kind;
    char word[MGPU_LAYER_WORD_BYTES];   /* as in a model's `layers`: "64" */
    char name[3 * MGPU_MAX_SCOPE + 32]; /* with its scopes */
    const struct mgpu_layer *below;     /* NULL for the first */
    int64_t in, out;
    mgpu_image_shape in_image, out_image; /* zeros where a row is no image */
    mgpu_image_shape kernel_image;    /* of a column of the kernel, if it slides over the input */
    int64_t kernel_rows, kernel_cols; /* 0 without a kernel */
    int kernel, bias;                 /* indices of its parameters, or MGPU_NO_PARAMETER */
    int64_t offset;                   /* in a flat buffer, of those and all later ones */
    mgpu_nonlinearity after;          /* as in training, less the seed and the step */
    mgpu_window_shape window_shape;   /* of a layer with a window */
    mgpu_layer_type own;              /* of a user's layer */
} mgpu_layer;

/* The batches that a layer is planned for. */
typedef struct mgpu_layer_job {
    mgpu_device *device;
    mgpu_precision precision;
    int64_t max_rows;
    bool trains, trains_kernel;
} mgpu_layer_job;

/* Layers share the workspace, and the scratch memory. */
typedef struct mgpu_layer_needs {
    mgpu_dense_needs gemm_context;
    int64_t scratch_bytes; /* for backward_weights */
} mgpu_layer_needs;

/* One batch at one layer. What does not apply is empty. The fields mean what those of the dense
 * operations in kernels/ops.h do. */
typedef struct mgpu_layer_pass {
    mgpu_device *device;
    const mgpu_layer *layer;
    bool training;
    mgpu_precision precision; /* this and the next are its job's */
    int64_t max_rows;
    mgpu_gemm_context gemm_context;
    mgpu_rows x;
    mgpu_matrix w, y;

    /* forward */
    const float *bias;
    const void *bias_bf16;
    mgpu_nonlinearity after;
    mgpu_matrix pre_activation;
    mgpu_relu_mask *mask; /* of this layer going forward, and of the one below going back */

    /* backward; dy is the gradient by what went into `after` */
    mgpu_matrix dy, dw, dx; /* dw has no rows if the kernel is frozen */
    float *dbias;
    bool accumulate; /* into dw and dbias */
    mgpu_finite_check finite_check;
    void *scratch;
    mgpu_nonlinearity before;
    mgpu_matrix before_saved; /* what the gradient of `before` is found from */
} mgpu_layer_pass;

struct mgpu_layer_kind {
    const char *name, *op; /* as TensorBoard's graph shows it: "dense", "Dense" */
    bool has_bias;         /* a column of the kernel each. The activation follows it. */
    bool has_dropout;      /* after that */
    bool calls_back; /* so its work cannot be recorded, and no finite check sees its gradient */

    /* Sets the layer's outputs and its kernel's shape from its input and its word, which it may
     * tidy. Gives MGPU_ERROR_NOT_FOUND, with no message, for a word of another kind. */
    mgpu_status (*parse)(mgpu_layer *layer, const mgpu_model_options *options);
    /* `found` starts as zeros. Fails if the device cannot run the layer. */
    mgpu_status (*needs)(const mgpu_layer *layer, const mgpu_layer_job *job,
                         mgpu_layer_needs *found);
    mgpu_status (*forward)(const mgpu_layer_pass *pass);
    mgpu_status (*backward_weights)(const mgpu_layer_pass *pass); /* if it has parameters */
    mgpu_status (*backward_input)(const mgpu_layer_pass *pass);
};

extern const mgpu_layer_kind mgpu_dense_layer, mgpu_custom_layer, mgpu_conv_layer, mgpu_pool_layer;

/* The leading dimension of a batch of a layer's inputs or outputs. Images have no gaps. */
static inline int64_t mgpu_batch_ld(int64_t cols, mgpu_image_shape image) {
    return mgpu_image_is_given(image) ? cols : mgpu_padded(cols);
}

/* For a kind whose backward_input leaves out the gradient of `before`: applies that to dx. */
static inline mgpu_status mgpu_layer_undo_before(const mgpu_layer_pass *p) {
    const mgpu_activation_backward_args args = {
        .y = p->before_saved, .dy = p->dx, .before = p->before, .dx = p->dx};
    if (p->before.activation == MGPU_ACTIVATION_NONE && !p->before.dropout)
        return MGPU_OK;
    return p->device->backend->activation_backward(p->device, &args);
}

#endif
