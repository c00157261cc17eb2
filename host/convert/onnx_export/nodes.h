/* A network's nodes as ONNX's, of opset 13. */
#ifndef MGPU_HOST_CONVERT_ONNX_EXPORT_NODES_H
#define MGPU_HOST_CONVERT_ONNX_EXPORT_NODES_H

#include "host/formats/onnx/writer.h"
#include "mgpu/model.h"

/* From `inputs` to `outputs`, which are both floats of [batch, columns] in the network's units. */
mgpu_status mgpu_onnx_write_network(mgpu_onnx_writer *w, mgpu_model *model, const char *inputs,
                                    const char **outputs);

#endif
