/* Runs the nodes of a model's graph, with its local functions and branches in place. */
#ifndef MGPU_HOST_CONVERT_ONNX_GRAPH_H
#define MGPU_HOST_CONVERT_ONNX_GRAPH_H

#include "host/convert/onnx/nd.h"

/* `inputs` has one for each of the graph's, which is NULL where that is an initializer. Gives one
 * for each of its outputs. */
const mgpu_nd **mgpu_graph_run(mgpu_importer *im, const mgpu_nd **inputs);

#endif
