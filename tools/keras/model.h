/* A Keras model, translated to an ONNX graph for the importer. */
#ifndef MGPU_TOOLS_KERAS_MODEL_H
#define MGPU_TOOLS_KERAS_MODEL_H

#include "tools/common/isolated.h"

/* An isolated_job, which adds the bytes of an ONNX file to `onnx`. */
mgpu_status keras_to_onnx(isolated_child *child, const void *path, mgpu_buffer *onnx);

#endif
