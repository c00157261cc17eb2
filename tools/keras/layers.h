/* Keras's layers and operations, as ONNX's nodes. */
#ifndef MGPU_TOOLS_KERAS_LAYERS_H
#define MGPU_TOOLS_KERAS_LAYERS_H

#include "tools/keras/call.h"

enum { KERAS_OPSET = 23 }; /* the first with RMSNormalization */

/* Sets c->y. It refuses any class, option or weight that it does not know. */
mgpu_status keras_write_layer(keras_call *c);

#endif
