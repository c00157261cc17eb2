/* A file's inputs and outputs, as ranges of columns: each is flattened, and they lie side by side
 * in the file's order. */
#ifndef MGPU_HOST_CONVERT_ONNX_COLUMNS_H
#define MGPU_HOST_CONVERT_ONNX_COLUMNS_H

#include "host/convert/onnx/nd.h"

/* Makes the inputs' term, begins im->network, and gives the inputs for mgpu_graph_run. */
const mgpu_nd **mgpu_columns_of_inputs(mgpu_importer *im);

/* Names them in im->network too. */
mgpu_view mgpu_columns_of_outputs(mgpu_importer *im, const mgpu_nd **inputs,
                                  const mgpu_nd **outputs);

#endif
