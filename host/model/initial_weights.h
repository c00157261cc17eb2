#ifndef MGPU_HOST_MODEL_INITIAL_WEIGHTS_H
#define MGPU_HOST_MODEL_INITIAL_WEIGHTS_H

#include "host/network/network.h"

/* Into a flat buffer of zeros on the device. They depend on the seed and each node's key alone. */
mgpu_status mgpu_draw_weights(mgpu_device *device, const mgpu_network *network, uint64_t seed,
                              float *weights);

#endif
