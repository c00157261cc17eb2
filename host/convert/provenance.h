/* What a file that mgpu wrote says of itself, in one form for checkpoints and exports.
 *
 * It is a JSON object: "model" is the description, "classifies" says that it was trained on labels,
 * and "schema", "data", "digest", "seed" and "input_bounds", where known, are those of the run. An
 * export stores just that: ONNX and safetensors as metadata, and a TensorFlow bundle, which has
 * none, as a vector of bytes. */
#ifndef MGPU_HOST_CONVERT_PROVENANCE_H
#define MGPU_HOST_CONVERT_PROVENANCE_H

#include "host/convert/layers.h"
#include "host/formats/json.h"

#define MGPU_EXPORT_KEY "mgpu_export"

/* The result is the caller's, and NULL for bare weights. A bundle's vector becomes metadata. */
mgpu_status mgpu_provenance_read(mgpu_tensors *contents, const char *path, json_t **provenance);

/* Puts all but the description where mgpu_provenance_read finds it in a checkpoint. */
mgpu_status mgpu_provenance_to_checkpoint(const json_t *provenance, mgpu_tensors *contents);

/* For bare weights, from what `options` says of them. NULL if there is no memory. */
json_t *mgpu_provenance_of_chain(const mgpu_layers *layers, const mgpu_model_options *options);

/* For an export, whose layers include any standardising. */
mgpu_status mgpu_provenance_write(const json_t *provenance, bool as_tensor, mgpu_tensors *out);

#endif
