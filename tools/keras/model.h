/* A Keras model, translated to an ONNX graph for the importer. */
#ifndef MGPU_TOOLS_KERAS_MODEL_H
#define MGPU_TOOLS_KERAS_MODEL_H

#include "host/core/buffer.h"

/* Adds the bytes of an ONNX file to `onnx`. */
mgpu_status keras_to_onnx(const char *path, mgpu_buffer *onnx);

#endif
