/* The dense layers that a file's weights make, whichever framework wrote it. docs/warm-start.md has
 * the rules. */
#ifndef MGPU_HOST_CONVERT_LAYERS_H
#define MGPU_HOST_CONVERT_LAYERS_H

#include "host/checkpoint/name_index.h"
#include "host/convert/weights.h"
#include "mgpu/model.h"

typedef struct mgpu_found_layer {
    const mgpu_weight *kernel, *bias; /* the bias may be NULL */
    int64_t in, out;
} mgpu_found_layer;

/* What the caller knows of a file, as in mgpu_model_options. Zeros say nothing. */
typedef struct mgpu_layer_hints {
    const char *order, *ignored;
    mgpu_kernel_layout layout;
} mgpu_layer_hints;

typedef enum mgpu_layer_order {
    MGPU_ORDER_BROKEN,   /* no order makes one chain, so the list is in that of the names */
    MGPU_ORDER_OPEN,     /* several may */
    MGPU_ORDER_INFERRED, /* just one does */
    MGPU_ORDER_GIVEN     /* by the caller, or by mgpu as it wrote the file; it may be no chain */
} mgpu_layer_order;

/* It borrows the tensors, and the path, which is for messages. */
typedef struct mgpu_layers {
    const char *path;
    mgpu_weight *weights; /* by name, with "9" before "10" */
    int64_t weight_count;
    mgpu_name_index by_name, by_layer; /* of the weights */
    mgpu_found_layer *list;            /* from the input on */
    int count;
    mgpu_layer_order order;
} mgpu_layers;

/* It fails only for hints that do not suit the file, and notes what stays uncertain. `described`:
 * mgpu wrote the file. After a failure too, `layers` must be freed. */
mgpu_status mgpu_layers_find(const mgpu_tensors *contents, const char *path, bool described,
                             mgpu_layer_hints hints, mgpu_layers *layers);
void mgpu_layers_free(mgpu_layers *layers);

/* As mgpu_model_create takes them. */
typedef struct mgpu_widths {
    int64_t inputs, outputs;
    char hidden[21 * MGPU_MAX_LAYERS]; /* "256,128" or "none" */
} mgpu_widths;

/* Fails unless all the weights make one chain of layers, of a certain order and layout. */
mgpu_status mgpu_layers_widths(const mgpu_layers *layers, mgpu_widths *widths);

/* These always fail, and say what the caller must give. */
mgpu_status mgpu_layers_refuse_order(const mgpu_layers *layers);
mgpu_status mgpu_layers_refuse_layout(const mgpu_layers *layers, const mgpu_weight *kernel);

#endif
