/* The arguments of convolution and max pooling. A matrix of images has one in each row, in NHWC
 * order, with no gaps between rows either. Those of one call are all MGPU_F32 or all MGPU_BF16,
 * and have at least one row. */
#ifndef MGPU_KERNELS_SPATIAL_H
#define MGPU_KERNELS_SPATIAL_H

#include "kernels/ops.h"

/* X(name) has the arguments mgpu_<name>_args. */
#define MGPU_SPATIAL_OPERATIONS(X)                                                                 \
    X(conv_forward) X(conv_backward_weights) X(conv_backward_input) X(pool_forward) X(pool_backward)

/* A square window that slides over an image with `pad` zeros on every side. Pooling has no padding,
 * and as many channels out as in. An image, in or out, has at most INT32_MAX elements. */
typedef struct mgpu_window_shape {
    int32_t height, width, channels;
    int32_t size, stride, pad;
    int32_t out_height, out_width, out_channels; /* (height + 2 pad - size) / stride + 1, ... */
} mgpu_window_shape;

/* What the three operations of a convolution share. */
typedef struct mgpu_conv {
    mgpu_window_shape window_shape;
    mgpu_precision precision;
    int64_t max_rows; /* as planned; a call may have fewer */
    void *workspace;  /* of the planned size, 256-byte aligned, not cleared */
} mgpu_conv;

/* y = after(the cross-correlation of x and w, + bias). `after` has no dropout. */
typedef struct mgpu_conv_forward_args {
    mgpu_conv conv;
    mgpu_matrix x;
    /* [size * size * channels, out_channels] with a leading dimension, as TensorFlow's filters lie.
     * It has the type of the images. */
    mgpu_matrix w;
    const float *bias;
    mgpu_nonlinearity after;
    mgpu_matrix y;
    mgpu_matrix pre_activation; /* optional */
} mgpu_conv_forward_args;

/* As for a dense layer. dw is MGPU_F32 and laid out as w; with no rows, only dbias is found. */
typedef struct mgpu_conv_backward_weights_args {
    mgpu_conv conv;
    mgpu_matrix x, dy, dw;
    float *dbias; /* optional */
    bool accumulate;
    mgpu_finite_check finite_check;
} mgpu_conv_backward_weights_args;

/* Overwrites dx with the gradient of `before`, applied to the gradient by x. */
typedef struct mgpu_conv_backward_input_args {
    mgpu_conv conv;
    mgpu_matrix dy, w;
    mgpu_nonlinearity before; /* with no dropout */
    mgpu_matrix before_saved; /* shaped as dx; needed only if `before` has an activation */
    mgpu_matrix dx;
} mgpu_conv_backward_input_args;

/* The maximum passes NaN on. */
typedef struct mgpu_pool_forward_args {
    mgpu_window_shape window_shape;
    mgpu_matrix x, y;
} mgpu_pool_forward_args;

/* As for a convolution's input. Of equal maxima, one gets the gradient: always the same one. */
typedef struct mgpu_pool_backward_args {
    mgpu_window_shape window_shape;
    mgpu_matrix x, y, dy;
    mgpu_nonlinearity before;
    mgpu_matrix before_saved;
    mgpu_matrix dx;
} mgpu_pool_backward_args;

#endif
