/* What layers.c finds in a file's weights, for the files that help it to. */
#ifndef MGPU_HOST_CONVERT_FOUND_LAYERS_H
#define MGPU_HOST_CONVERT_FOUND_LAYERS_H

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
    bool is_export; /* mgpu wrote the file, for another framework */
    bool has_nodes; /* it is a checkpoint of format 2, or a network that was imported */
} mgpu_layers;

/* The weight that one of a model's parameters takes. */
typedef struct mgpu_match {
    const mgpu_weight *weight; /* NULL: the parameter keeps its values */
    const char *rule;          /* what found the weight, such as "layer order" */
    bool excluded;
    bool by_place; /* nothing but its layer's place in the file speaks for the weight */
} mgpu_match;

#endif
