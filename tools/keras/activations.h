/* Keras's functions of one tensor, as ONNX's nodes. Each is applied to c->y. */
#ifndef MGPU_TOOLS_KERAS_ACTIVATIONS_H
#define MGPU_TOOLS_KERAS_ACTIVATIONS_H

#include "tools/keras/call.h"

/* The layer's option `activation`. */
mgpu_status keras_activation(keras_call *c);

/* An operation that has no parameter, such as "exp". False if there is none of that name. */
bool keras_function(keras_call *c, const char *name);

/* The layers and operations of these names. */
mgpu_status keras_relu(keras_call *c);
mgpu_status keras_leaky_relu(keras_call *c);
mgpu_status keras_elu(keras_call *c);
mgpu_status keras_gelu(keras_call *c);
mgpu_status keras_prelu(keras_call *c);
mgpu_status keras_softmax(keras_call *c);

#endif
