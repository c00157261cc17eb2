/* A model: a network, its weights on a device, and the memory to run it without training. */
#ifndef MGPU_HOST_MODEL_MODEL_H
#define MGPU_HOST_MODEL_MODEL_H

#include "host/model/layered.h"
#include "host/model/tally.h"

struct mgpu_model {
    mgpu_device *device;
    mgpu_network network;
    float *weights; /* flat */
    mgpu_layered inference;
    mgpu_tally evaluation;
};

/* A zeroed buffer with the layout of the weights. */
mgpu_status mgpu_model_reserve_flat(const mgpu_model *model, const char *what, float **flat);

#endif
