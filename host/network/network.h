/* A network's layers and the layout of its parameters. It holds no device memory. */
#ifndef MGPU_HOST_NETWORK_NETWORK_H
#define MGPU_HOST_NETWORK_NETWORK_H

#include "host/core/limits.h"
#include "host/network/layer.h"

typedef struct mgpu_network {
    char scope[MGPU_MAX_SCOPE + 1], name[MGPU_MAX_SCOPE + 1];
    mgpu_activation activation, output_activation;
    bool names_activation; /* the options did, and did not leave it at its default */
    float leaky_slope, dropout_keep_prob;
    int64_t inputs, outputs;
    mgpu_image_shape image; /* of the inputs, if the first layer takes them for images */
    char *words;            /* those of the hidden layers, joined by commas */
    int depth;
    mgpu_layer *layers;
    mgpu_parameters parameters;
    bool is_dense;   /* every layer is */
    bool calls_back; /* some layer does */
} mgpu_network;

static inline mgpu_activation mgpu_activation_or(mgpu_activation given, mgpu_activation fallback) {
    return given == MGPU_ACTIVATION_DEFAULT ? fallback : given;
}

/* After a failure too, the network must be released. */
mgpu_status mgpu_network_init(mgpu_network *network, int64_t inputs, int64_t outputs,
                              const mgpu_model_options *options);
void mgpu_network_release(mgpu_network *network);

#endif
