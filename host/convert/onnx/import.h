/* Turns an ONNX model into a checkpoint of ours, in memory. docs/onnx.md says what it takes.
 *
 *   graph.c, ops_*.c   run the file's nodes on tensors whose elements are symbols (nd.h)
 *   terms.c            records the arithmetic that this asks for, and folds that of constants
 *   patterns.c         replaces a spelled-out activation, norm or softmax as it is recorded
 *   fuse.c             moves biases and activations into layers
 *   scalings.c         turns the scalings at either end into statistics
 *   emit.c             makes the nodes and their parameters
 */
#ifndef MGPU_HOST_CONVERT_ONNX_IMPORT_H
#define MGPU_HOST_CONVERT_ONNX_IMPORT_H

#include "host/formats/tensors.h"

/* `path` is for messages, and its folder is where external data must lie. The result is of format
 * 2, and is left empty on failure: MGPU_ERROR_UNSUPPORTED for what mgpu cannot compute, and
 * MGPU_ERROR_DATA for a file that is damaged or passes a limit. */
mgpu_status mgpu_onnx_import(const void *bytes, int64_t size, const char *path,
                             mgpu_tensors *contents);
mgpu_status mgpu_onnx_import_file(const char *path, mgpu_tensors *contents);

/* Whether the file's name ends, or its contents begin, as an ONNX model's do. */
bool mgpu_onnx_is_file(const char *path);

#endif
