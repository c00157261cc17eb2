/* A checkpoint's network as any framework can hold it: dense layers of F32, in the user's units. */
#ifndef MGPU_HOST_CHECKPOINT_PLAIN_H
#define MGPU_HOST_CHECKPOINT_PLAIN_H

#include "host/checkpoint/source.h"
#include "host/checkpoint/statistics.h"

/* It borrows the source, and must not move. */
typedef struct mgpu_plain {
    const mgpu_source *source;
    mgpu_description description; /* the defaults, for another framework's file */
    mgpu_saved_statistics saved[MGPU_SIDES];
} mgpu_plain;

typedef enum mgpu_naming {
    MGPU_NAMING_OURS,  /* of a model without a scope */
    MGPU_NAMING_TORCH, /* the even places of an nn.Sequential, with kernels as [out, in] */
    MGPU_NAMING_KEPT   /* the source's, whose layers must all have a bias */
} mgpu_naming;

/* Refuses a network that has no such form. */
mgpu_status mgpu_plain_read(const mgpu_source *source, mgpu_plain *plain);

/* Gives `out`, which is empty, each layer's kernel and bias, with the statistics folded in. */
mgpu_status mgpu_plain_add_layers(const mgpu_plain *plain, mgpu_naming naming,
                                  const mgpu_logger *logger, mgpu_tensors *out);

/* The scale is not folded in, so whoever takes the layers must hear of it. */
void mgpu_plain_log_input_scale(const mgpu_plain *plain, const mgpu_logger *logger);

#endif
