/* libhdf5 trusts the lengths in a file, and can crash or corrupt its heap on a damaged one. So a
 * child process reads a Keras file. */
#ifndef MGPU_TOOLS_KERAS_ISOLATED_H
#define MGPU_TOOLS_KERAS_ISOLATED_H

#include "host/core/buffer.h"

/* As keras_to_onnx. */
mgpu_status keras_to_onnx_in_child(const char *path, mgpu_buffer *onnx);

#endif
