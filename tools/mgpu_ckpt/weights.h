/* What `diff --weights` compares, under the names of a model without a scope. */
#ifndef MGPU_TOOLS_CKPT_WEIGHTS_H
#define MGPU_TOOLS_CKPT_WEIGHTS_H

#include "host/tool_api/checkpoints.h"

/* Of our own checkpoint: the parameters of any kind of layer, and the statistics beside them. */
mgpu_status weights_as_saved(const mgpu_source *source, mgpu_tensors *out);

/* Of any: dense layers that include their standardising, as another framework's must. */
mgpu_status weights_as_exported(const mgpu_source *source, const mgpu_logger *logger,
                                mgpu_tensors *out);

#endif
