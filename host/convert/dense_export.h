/* A checkpoint's network as any framework can hold it: dense layers of F32, in the user's units. */
#ifndef MGPU_HOST_CONVERT_DENSE_EXPORT_H
#define MGPU_HOST_CONVERT_DENSE_EXPORT_H

#include "host/checkpoint/statistics.h"
#include "host/convert/source.h"

/* It borrows the source, and must not move. */
typedef struct mgpu_plain {
    const mgpu_source *source;
    mgpu_description description;
    mgpu_found_layer layers[MGPU_MAX_LAYERS];
    int layer_count;
    bool allow_rounding;
    mgpu_saved_statistics saved[MGPU_SIDES];
} mgpu_plain;

typedef enum mgpu_naming {
    MGPU_NAMING_OURS,  /* of a model without a scope */
    MGPU_NAMING_TORCH, /* the even places of an nn.Sequential, with kernels as [out, in] */
    MGPU_NAMING_KEPT   /* the source's, whose layers must all have a bias */
} mgpu_naming;

/* Refuses a network that has no such form. `given` is as for mgpu_source_describe, or NULL if
 * only the weights matter. */
mgpu_status mgpu_plain_read(const mgpu_source *source, const mgpu_model_options *given,
                            bool allow_rounding, mgpu_plain *plain);

/* Gives `out`, which is empty, each layer's kernel and bias, with the statistics folded in. */
mgpu_status mgpu_plain_add_layers(const mgpu_plain *plain, mgpu_naming naming,
                                  const mgpu_logger *logger, mgpu_tensors *out);

/* What lets mgpu read the layers back as the same function. */
mgpu_status mgpu_plain_add_provenance(const mgpu_plain *plain, bool as_tensor, mgpu_tensors *out);

/* The scale is not folded in, so whoever takes the layers must hear of it. */
void mgpu_plain_log_input_scale(const mgpu_plain *plain, const mgpu_logger *logger);

#endif
