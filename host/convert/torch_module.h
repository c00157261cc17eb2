/* The nn.Sequential that a PyTorch export loads into, as Python. It is the export's metadata
 * "module", and all that one of release 0.1 says of itself. */
#ifndef MGPU_HOST_CONVERT_TORCH_MODULE_H
#define MGPU_HOST_CONVERT_TORCH_MODULE_H

#include "host/convert/layers.h"

/* From malloc, and NULL if there is no memory. */
char *mgpu_torch_module_text(const mgpu_found_layer *layers, int count,
                             const mgpu_model_options *options);

/* Sets the activations and the slope. False unless the text is such a module of these layers. */
bool mgpu_torch_module_read(const char *text, const mgpu_layers *layers,
                            mgpu_model_options *options);

#endif
