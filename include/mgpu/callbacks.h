/* Custom layers and losses. docs/simulations.md has a whole layer.
 *
 *     static mgpu_status square(void *user, const mgpu_layer_call *call) {
 *         return MGPU_OK; // after launching your kernel from call->x to call->y on call->stream
 *     }
 *     mgpu_layer_type type;
 *     mgpu_layer_type_init(&type, sizeof type);
 *     type.name = "square";
 *     type.forward = square;
 *     mgpu_model_options options;
 *     mgpu_model_options_init(&options, sizeof options);
 *     options.layers = "64,square,64";
 *     options.layer_types = &type;
 *     mgpu_model *custom;
 *     mgpu_model_create(device, 784, 10, &options, &custom);
 *
 * Your functions are called on the thread that uses the device, for each batch. They get row-major
 * MGPU_F32 device memory, with a leading dimension of row_stride, standardised if the model
 * standardises. On a GPU they launch their work on `stream`, a cudaStream_t, and need not wait for
 * it. Any status but MGPU_OK ends the library's call with that status. */
#ifndef MGPU_CALLBACKS_H
#define MGPU_CALLBACKS_H

#include <stdbool.h>
#include <stddef.h>

#include "mgpu/matrix.h"
#include "mgpu/status.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The library fills it, and may add fields at its end. */
typedef struct mgpu_layer_call {
    void *stream;
    bool training;
    mgpu_matrix x, y;    /* [rows, inputs] and [rows, outputs] */
    mgpu_matrix kernel;  /* empty if the layer has none */
    mgpu_matrix dy;      /* in both backward calls: the gradient with respect to y */
    mgpu_matrix dx;      /* for backward_input to write */
    mgpu_matrix dkernel; /* for backward_weights to add to */
} mgpu_layer_call;

typedef mgpu_status (*mgpu_layer_fn)(void *user, const mgpu_layer_call *call);

/* A hidden layer that a model's `layers` may name, any number of times, as in "64,square,64". No
 * activation or dropout follows it. Such a model takes the layered executor, and on a GPU no bf16.
 */
typedef struct mgpu_layer_type {
    size_t size;
    const char *name; /* a letter, then up to 30 letters, digits or underscores */
    int64_t outputs;  /* 0: as many as its inputs */
    /* 0, 0: none. Else each such layer has the parameter "<layer>/kernel" of this shape, which is
     * Glorot-uniform at first, and is trained and saved as any other. */
    int64_t kernel_rows, kernel_cols;
    mgpu_layer_fn forward;                          /* writes y */
    mgpu_layer_fn backward_input, backward_weights; /* NULL, if training never needs it */
    void *user;
    const struct mgpu_layer_type *next; /* NULL; else another type */
} mgpu_layer_type;

MGPU_API void mgpu_layer_type_init(mgpu_layer_type *type, size_t size);

/* The library fills it, and may add fields at its end. It applies the rows' weights, and takes the
 * mean, afterwards. */
typedef struct mgpu_loss_call {
    void *stream;
    mgpu_matrix outputs, targets; /* both [rows, outputs] */
    float *row_losses;            /* to write: [rows] */
    mgpu_matrix gradient;         /* to write: d(row loss) / d(outputs) */
} mgpu_loss_call;

typedef mgpu_status (*mgpu_loss_fn)(void *user, const mgpu_loss_call *call);

#ifdef __cplusplus
}
#endif
#endif
