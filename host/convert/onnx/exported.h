/* What an export of mgpu's says of itself beside its graph: see host/convert/provenance.h. */
#ifndef MGPU_HOST_CONVERT_ONNX_EXPORTED_H
#define MGPU_HOST_CONVERT_ONNX_EXPORTED_H

#include "host/convert/onnx/terms.h"

/* Gives `info` the loss and the input scale, which it takes out of the inputs' statistics, and
 * `contents` the task and the names. It does nothing for any other file. */
void mgpu_exported_read(mgpu_importer *im, mgpu_scaling *inputs, mgpu_model_info *info,
                        mgpu_tensors *contents);

#endif
