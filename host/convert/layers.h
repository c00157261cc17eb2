/* The dense layers that a file's weights make, whichever framework wrote it. docs/warm-start.md has
 * the rules. */
#ifndef MGPU_HOST_CONVERT_LAYERS_H
#define MGPU_HOST_CONVERT_LAYERS_H

#include "host/convert/found_layers.h"

/* It fails only for hints that do not suit the file, and notes what stays uncertain. `described`:
 * mgpu wrote the file. After a failure too, `layers` must be freed. */
mgpu_status mgpu_layers_find(const mgpu_tensors *contents, const char *path, bool described,
                             mgpu_layer_hints hints, mgpu_layers *layers);

/* The same for the tensors whose names start with `scope`, which the weights' names leave out. */
mgpu_status mgpu_layers_find_within(const mgpu_tensors *contents, const char *path, bool described,
                                    const char *scope, mgpu_layer_hints hints, mgpu_layers *layers);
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
