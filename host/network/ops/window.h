/* What the operations that slide a window over an image share. */
#ifndef MGPU_HOST_NETWORK_OPS_WINDOW_H
#define MGPU_HOST_NETWORK_OPS_WINDOW_H

#include "host/device/backend.h"
#include "host/network/network.h"

/* If the text goes on with `prefix` and a number from 1 to INT32_MAX, takes both off it. */
bool mgpu_take_number(const char **text, const char *prefix, int32_t *number);

/* Sets the layer's window shape and outputs from the size, stride, padding and output channels of
 * `window`. Fails unless the layer's input is an image that the window fits. */
mgpu_status mgpu_window_place(mgpu_node *node, const mgpu_network *network,
                              mgpu_window_shape window);

#endif
