/* Exporters store equal tensors once, and in a network that has not been trained the biases, the
 * norms' scales and PReLU's slopes are equal without being tied. PyTorch's two leave a record of
 * the parameters that they merged, and each of those gets a tensor of its own again. */
#ifndef MGPU_HOST_CONVERT_ONNX_MERGED_PARAMETERS_H
#define MGPU_HOST_CONVERT_ONNX_MERGED_PARAMETERS_H

#include "host/convert/onnx/nd.h"

typedef struct mgpu_initializer {
    const Mgpu__Onnx__Tensor *stored;
    const mgpu_nd *first; /* as it was first read; NULL until then */
    json_t *copies;       /* by the name of a parameter; NULL until one has taken `first` */
} mgpu_initializer;

/* The tensor that a node gets for the initializer, as that one of its inputs. `reader` may be NULL.
 */
const mgpu_nd *mgpu_initializer_read(mgpu_importer *im, mgpu_initializer *initializer,
                                     const Mgpu__Onnx__Node *reader, size_t input);

#endif
