/* The biases of a file whose names do not say "kernel" and "bias". */
#ifndef MGPU_HOST_CONVERT_PAIRING_H
#define MGPU_HOST_CONVERT_PAIRING_H

#include "host/convert/found_layers.h"

/* For names such as "Variable_3", or "W1" and "b1": the nth vector goes with the nth matrix, by
 * name. Unless names and shapes bear out every pair, no layer gets a bias. */
void mgpu_pair_biases(mgpu_layers *layers);

#endif
