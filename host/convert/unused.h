/* The weights of a file that a model does not take, and whether it computes the same without them.
 */
#ifndef MGPU_HOST_CONVERT_UNUSED_H
#define MGPU_HOST_CONVERT_UNUSED_H

#include "host/convert/found_layers.h"
#include "host/core/log.h"

/* An array of these has a place for each of the file's weights. */
typedef enum mgpu_weight_use {
    MGPU_WEIGHT_UNUSED,
    MGPU_WEIGHT_EXCLUDED, /* it matches a parameter that is to keep its values */
    MGPU_WEIGHT_TAKEN
} mgpu_weight_use;

/* Fails unless every weight is the kernel or the bias of a layer. */
mgpu_status mgpu_unused_require_none(const mgpu_layers *layers);

/* Fails if an unused weight may act in, between or on the inputs of the layers that are taken. */
mgpu_status mgpu_unused_check(const mgpu_layers *layers, const mgpu_weight_use *uses);

void mgpu_unused_warn(const mgpu_layers *layers, const mgpu_weight_use *uses,
                      const mgpu_logger *logger);

#endif
