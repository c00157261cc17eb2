/* The order in which a file's layers run, which the file itself does not record. */
#ifndef MGPU_HOST_CONVERT_LAYER_ORDER_H
#define MGPU_HOST_CONVERT_LAYER_ORDER_H

#include "host/convert/found_layers.h"

/* Looks for chains in which each layer takes what the one before it gives, and numbered layers
 * keep the order of their numbers. `list` comes in the order of the names, and is left in that of
 * the first chain, if one is found. */
mgpu_layer_order mgpu_layer_order_infer(mgpu_found_layer *list, int count);

/* Keeps the layers that `names` lists, in that order. */
mgpu_status mgpu_layer_order_apply(mgpu_layers *layers, const char *names);

#endif
