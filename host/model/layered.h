/* The layered executor: an operation a layer and pass, for any network on any device. */
#ifndef MGPU_HOST_MODEL_LAYERED_H
#define MGPU_HOST_MODEL_LAYERED_H

#include "host/device/device.h"
#include "host/model/network.h"

typedef struct mgpu_layered {
    mgpu_device *device;
    const mgpu_network *network;
    int64_t max_rows;
    bool training;
    float **saved;   /* for training: each layer's output */
    float *spare[2]; /* used in turn, for gradients in training and for outputs otherwise */
    void *scratch;   /* for the weight gradients */
    int64_t bytes;   /* of all these */
} mgpu_layered;

/* One batch on its way through the network. */
typedef struct mgpu_pass {
    const float *weights; /* flat */
    mgpu_rows inputs;
    int64_t rows;
    uint64_t seed;     /* for dropout, which only an executor planned for training applies */
    mgpu_counter step; /* likewise */
} mgpu_pass;

/* Where the parameters' gradients go. */
typedef struct mgpu_gradient_sink {
    float *gradients;   /* flat */
    const bool *wanted; /* a parameter each */
    mgpu_guard guard;
} mgpu_gradient_sink;

/* After a failure too, the executor must be released. */
mgpu_status mgpu_layered_init(mgpu_layered *executor, mgpu_device *device,
                              const mgpu_network *network, int64_t max_rows, bool training);
void mgpu_layered_release(mgpu_layered *executor);

/* The executor's own buffers for the network's outputs, and for the gradient by them. */
mgpu_matrix mgpu_layered_outputs(const mgpu_layered *executor, int64_t rows);
mgpu_matrix mgpu_layered_output_gradient(const mgpu_layered *executor, int64_t rows);

/* For a backward pass to follow, `outputs` must be mgpu_layered_outputs(). */
mgpu_status mgpu_layered_forward(const mgpu_layered *executor, const mgpu_pass *pass,
                                 mgpu_matrix outputs);

/* From the gradient in mgpu_layered_output_gradient(), which it uses up. It stops at the lowest
 * layer with a wanted parameter. */
mgpu_status mgpu_layered_backward(const mgpu_layered *executor, const mgpu_pass *pass,
                                  const mgpu_gradient_sink *sink);

#endif
